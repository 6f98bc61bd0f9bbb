package retention

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/statement"
)

func TestPrunePool(t *testing.T) {
	t.Parallel()

	t.Run("prunes_oldest_first_up_to_limit_when_applied", func(t *testing.T) {
		f := optest.NewFixture(t)
		lastEnded, err := f.Deployment.ResolveDate(f.Ctx, statement.Date{})
		f.NoError(err)
		oldest, old, recent := lastEnded.AddDays(-41), lastEnded.AddDays(-40), lastEnded.AddDays(-5)
		for _, date := range []statement.Date{oldest, old, recent} {
			f.RecordPool(sample.Pool{Date: date, Statements: 3})
		}
		prune := func(limit int64, apply bool) []operations.DayRowCount {
			result, err := PrunePool(f.Ctx, f.Deployment, PruneInput{OlderThanDays: 30, Limit: limit, Apply: apply})
			f.NoError(err)
			return result.Days
		}
		f.Equal([]operations.DayRowCount{{Date: oldest, Rows: 3}, {Date: old, Rows: 3}}, prune(100, false))
		f.Empty(f.GetReports())
		f.Equal([]operations.DayRowCount{{Date: oldest, Rows: 3}, {Date: old, Rows: 1}}, prune(4, true))
		f.Contains(f.GetReports(), "The limit of 4 rows was reached")
		f.Equal([]operations.DayRowCount{{Date: old, Rows: 2}}, prune(100, true))
	})

	t.Run("reports_lagging_consumer", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.NoError(f.DB.InsertConsumer(f.Ctx, db.Subscription{Consumer: "ledger", From: optest.Jan15}, model.Author{}))
		f.RecordPool(sample.Pool{Date: optest.Jan15, Statements: 1})
		result, err := PrunePool(f.Ctx, f.Deployment, PruneInput{OlderThanDays: 1, Limit: 100, Apply: true})
		f.NoError(err)
		f.Zero(result.Rows)
		f.Contains(f.GetReports(), "2026-01-15 is kept until it has been read by ledger")
	})
}
