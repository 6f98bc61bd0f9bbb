package db_test

import (
	"testing"
	"time"

	"github.com/daybook/daybook/internal/model"
)

func (f *fixture) recomputeGauges() model.Gauges {
	f.Exec(`UPDATE daybook.gauges SET counted_at = '2000-01-01'`) // invalidates the cached counts
	gauges, err := f.DB.GetGauges(f.Ctx)
	f.NoError(err)
	return *gauges
}

func TestGaugeValues(t *testing.T) {
	f := newPooledFixture(t)
	f.recordRecentDays(ledger{"a 1"})
	first := getRecentDate(f, 0)
	// Whether it failed, failed verifications, whether the source differs, unfinished erasures, days overdue.
	readValues := func() []float64 {
		g := f.recomputeGauges()
		return []float64{
			g.HousekeepingFailed, g.FailedVerifications, g.SourceDiffers, g.UnfinishedErasures, g.ExpiryOverdueDays,
		}
	}
	before := f.recomputeGauges()
	f.Equal([]float64{0, 0, 0, 0, 0}, readValues())
	f.Zero(before.ClosedUntil)

	f.NoError(f.DB.RecordHousekeeping(f.Ctx, "a test"))
	f.Equal([]float64{1, 0, 0, 0, 0}, readValues())
	f.True(f.recomputeGauges().HousekeepingEndedAt.After(before.HousekeepingEndedAt))

	f.NoError(f.DB.RecordVerification(f.Ctx, first, "differs from its seal"))
	f.Equal([]float64{1, 1, 0, 0, 0}, readValues())

	f.runScheduledReconciliation("run 1", ledger{"a 2"})
	f.Equal([]float64{1, 1, 1, 0, 0}, readValues())

	f.Exec(`SELECT daybook.begin_erasure(NULL, '{a}', 'privacy', 'a request')`)
	f.Equal([]float64{1, 1, 1, 1, 0}, readValues())

	f.insertPoolRow(first.AddDays(-100), "old", "acct")
	f.runFullPass(first.AddDays(-100))
	f.Exec(`UPDATE daybook.settings SET keep_statements = '30d'`)
	f.InDelta(76, f.recomputeGauges().ExpiryOverdueDays, 1,
		"it is 106 days before yesterday, or 107 if midnight has passed")

	f.closeBooks(first.AddDays(-100))
	f.WithinDuration(first.AddDays(-99).Time(), f.recomputeGauges().ClosedUntil, time.Duration(0))
}
