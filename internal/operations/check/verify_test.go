package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
)

func TestVerificationErr(t *testing.T) {
	require.NoError(t, Verification{Waiting: 1, Breaks: []db.Break{}}.Err())
	for substring, v := range map[string]Verification{
		"missing 2 pool rows":            {Day: model.Day{Waiting: -2}},
		"1 statement missing or altered": {Findings: make([]db.DamagedStatement, 1)},
		"previous closing balance":       {Breaks: make([]db.Break, 1)},
	} {
		require.ErrorContains(t, v.Err(), substring)
	}
}
