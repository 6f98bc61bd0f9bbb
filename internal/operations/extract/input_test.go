package extract

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestValidateInput(t *testing.T) {
	reversed := model.DateRange{First: optest.Jan15.AddDays(1), Last: optest.Jan15}
	for _, c := range []struct {
		input         interface{ Validate() error }
		expectedError string
	}{
		{StatementsInput{}, "nothing is selected"},
		{StatementsInput{Date: optest.Jan15, To: optest.Jan15}, "cannot be combined"},
		{StatementsInput{From: reversed.First, To: reversed.Last}, "is after"},
	} {
		optest.RequireInputError(require.New(t), c.input.Validate(), c.expectedError)
	}
}
