package correct

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestDecideDay(t *testing.T) {
	t.Parallel()

	t.Run("amount_filter_includes_closing_and_dry_run_is_read_only", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.RecordPool(sample.Pool{Date: optest.Jan15, Statements: 10, Conflicts: 2, Invalid: 1})
		decide := func(field string, dryRun bool) [2]int64 {
			result, err := DecideDay(f.Ctx, f.Deployment, DecideDayInput{
				Decision:        model.Decision{Resolution: model.Kept, Author: optest.OnCall},
				ExceptionFilter: db.ExceptionFilter{Date: optest.Jan15, OnlyDiffers: []string{field}},
				DryRun:          dryRun,
			})
			f.NoError(err)
			return [2]int64{result.Closed, result.Open}
		}
		// The conflicts differ in credits and closing.
		f.Equal([2]int64{0, 3}, decide("details", true))
		f.Equal([2]int64{2, 1}, decide("credits", true))
		f.EqualValues(3, f.GetDay(optest.Jan15).OpenExceptions)
		f.Equal([2]int64{2, 1}, decide("credits", false))
		f.EqualValues(1, f.GetDay(optest.Jan15).OpenExceptions)
	})
}
