package run

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestValidateInput(t *testing.T) {
	oneDay := model.DateRange{First: optest.Jan15, Last: optest.Jan15}
	reversed := model.DateRange{First: optest.Jan15.AddDays(1), Last: optest.Jan15}
	tooLong := model.DateRange{First: optest.Jan15, Last: optest.Jan15.AddDays(maxBackfillDays + 1)}
	for _, c := range []struct {
		input         interface{ Validate() error }
		expectedError string
	}{
		{BackfillInput{DateRange: reversed, Parallel: 1}, "is after"},
		{BackfillInput{DateRange: tooLong, Parallel: 1}, "check the years"},
		{BackfillInput{DateRange: oneDay}, "--parallel"},
	} {
		optest.RequireInputError(require.New(t), c.input.Validate(), c.expectedError)
	}
}
