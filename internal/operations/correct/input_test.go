package correct

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestValidateInput(t *testing.T) {
	oneDay := model.DateRange{First: optest.Jan15, Last: optest.Jan15}
	reversed := model.DateRange{First: optest.Jan15.AddDays(1), Last: optest.Jan15}
	newDecideInput := func(filter db.ExceptionFilter) DecideDayInput {
		return DecideDayInput{ExceptionFilter: filter, DryRun: true}
	}
	for _, c := range []struct {
		input         interface{ Validate() error }
		expectedError string
	}{
		{QuarantineInput{DateRange: oneDay}, "--reason"},
		{QuarantineInput{DateRange: reversed, DryRun: true}, "is after"},
		{QuarantineInput{DateRange: oneDay, Author: model.Author{Reason: " "}}, "--reason"},
		{DecideDayInput{ExceptionFilter: db.ExceptionFilter{Date: optest.Jan15}}, "--reason"},
		{newDecideInput(db.ExceptionFilter{}), "--date is empty"},
		{newDecideInput(db.ExceptionFilter{Date: optest.Jan15, Kind: "conflicts"}), "--kind"},
		{newDecideInput(db.ExceptionFilter{Date: optest.Jan15, OnlyDiffers: []string{"credit"}}), `no field "credit"`},
		{PreviewInput{DateRange: reversed}, "is after"},
		{PreviewInput{DateRange: oneDay, Flags: []string{"fees"}}, "NAME=on or NAME=off"},
		{PreviewInput{DateRange: oneDay, Flags: []string{"fees=on", "fees=off"}}, "twice"},
	} {
		optest.RequireInputError(require.New(t), c.input.Validate(), c.expectedError)
	}
}
