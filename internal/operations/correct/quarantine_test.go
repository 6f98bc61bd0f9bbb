package correct

import (
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/statement"
)

func TestQuarantineRows(t *testing.T) {
	t.Parallel()

	t.Run("selects_future_days_and_skips_declared_days_in_range", func(t *testing.T) {
		f := optest.NewFixture(t)
		mistyped := f.GetFarFutureDate()
		before, declared := mistyped.AddDays(-1), mistyped.AddDays(1)
		for _, date := range []statement.Date{before, mistyped, declared} {
			f.LoadPool(sample.Pool{Date: date, Statements: 2})
		}
		err := f.DB.SetExpectedCount(f.Ctx, declared, 2, optest.OnCall)
		f.NoError(err)
		quarantineRows := func(in QuarantineInput) []operations.DayRowCount {
			done, err := QuarantineRows(f.Ctx, f.Deployment, in)
			f.NoError(err)
			return done
		}

		_, err = QuarantineRows(
			f.Ctx,
			f.Deployment,
			QuarantineInput{DateRange: model.DateRange{First: optest.Jan15, Last: declared}, Author: optest.OnCall},
		)
		optest.RequireInputError(f.Assertions, err, "has begun")

		dateRange := model.DateRange{First: mistyped, Last: declared}
		f.Equal(
			[]operations.DayRowCount{{Date: mistyped, Rows: 2}},
			quarantineRows(QuarantineInput{DateRange: dateRange, DryRun: true}),
		)
		f.EqualValues(2, f.GetDay(mistyped).Waiting)
		f.Equal(
			[]operations.DayRowCount{{Date: mistyped, Rows: 2}},
			quarantineRows(QuarantineInput{DateRange: dateRange, Author: optest.OnCall}),
		)
		f.Zero(f.GetDay(mistyped).Waiting)
		f.Contains(f.GetReports(), declared.String()+" is skipped")
		f.Equal(
			[]operations.DayRowCount{{Date: declared, Rows: 2}},
			quarantineRows(
				QuarantineInput{DateRange: model.DateRange{First: declared, Last: declared}, Author: optest.OnCall},
			),
		)
	})
}
