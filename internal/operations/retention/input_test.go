package retention

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/operations/optest"
)

func TestValidateInput(t *testing.T) {
	for _, c := range []struct {
		input         interface{ Validate() error }
		expectedError string
	}{
		{PruneInput{Limit: 1}, "--older-than"},
		{PruneInput{OlderThanDays: 1}, "--limit"},
	} {
		optest.RequireInputError(require.New(t), c.input.Validate(), c.expectedError)
	}
}
