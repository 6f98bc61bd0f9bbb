package db_test

import (
	"testing"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// recordStatements runs a day that has statementCount statements, each sent sendCount times.
func (f *fixture) recordStatements(date statement.Date, statementCount, sendCount int) model.Day {
	f.Exec(`
		INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
		SELECT $1::date || ' ' || n, $1, n, 'EUR', 0, 0, 0
		FROM generate_series(1, $2) AS n, generate_series(1, $3)`, date, statementCount, sendCount)
	return f.runIncrementalPass(date)
}

func TestDaySize(t *testing.T) {
	t.Parallel()

	t.Run("is_anomalous_below_half_of_weekday_median", func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct {
			// earlier maps a number of days before testDate to that day's size.
			earlier     map[int]int
			size, usual int
		}{
			"just under half":           {map[int]int{7: 200, 14: 200}, 99, 200},
			"exactly half":              {map[int]int{7: 200, 14: 200}, 100, 0},
			"the median, not the mean":  {map[int]int{7: 100, 14: 120, 21: 2000}, 60, 0},
			"one empty day":             {map[int]int{7: 0, 14: 200, 21: 220, 28: 240}, 1, 210},
			"only one such day":         {map[int]int{7: 200, 6: 200, 8: 200, 35: 200}, 1, 0},
			"a usual size of under 100": {map[int]int{7: 99, 28: 100}, 1, 0},
			"a usual size of 100":       {map[int]int{7: 100, 28: 100}, 1, 100},
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				f.recordStatements(testDate, c.size, 3) // first, as in a backfill; resends must not count
				for ago, size := range c.earlier {
					f.recordStatements(testDate.AddDays(-ago), size, 1)
				}
				if d := f.GetDay(testDate); c.usual == 0 {
					f.Nil(d.SizeAnomaly)
				} else {
					f.Equal(&model.SizeAnomaly{Statements: int64(c.size), Median: int64(c.usual)}, d.SizeAnomaly)
					f.False(d.UnusuallyEmpty)
				}
			})
		}
	})

	t.Run("respects_threshold_and_expected_count", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordStatements(testDate.AddDays(-14), 200, 1)
		f.recordStatements(testDate.AddDays(-7), 200, 1)
		f.Nil(f.recordStatements(testDate, 150, 1).SizeAnomaly)
		f.Exec(`UPDATE daybook.settings SET min_size_percent = 80`)
		f.NotNil(f.GetDay(testDate).SizeAnomaly)
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 150, model.Author{Actor: "feeder"}))
		f.Empty(f.GetDay(testDate).DescribeMissingFeed())
	})

	t.Run("empty_listing_is_anomalous_without_matching_history", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1`, testDate)
		listNothing := func(date statement.Date) model.Day {
			return f.listAndRun(date, newUTCLister(parseFeed()))
		}
		f.True(listNothing(testDate).EmptyListing)
		f.True(listNothing(testDate.AddDays(7)).EmptyListing, "a history of only empty listings must not count")

		f.insertPoolRow(testDate.AddDays(8), "a", "acct")
		f.True(listNothing(testDate.AddDays(8)).EmptyListing, "a feeder's row must not count as listed")
		f.Empty(listNothing(testDate.AddDays(14)).DescribeMissingFeed(), "only that weekday is usually empty")

		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 0, model.Author{Actor: "on-call", Reason: "a holiday"}))
		f.Empty(f.GetDay(testDate).DescribeMissingFeed())
	})

	t.Run("exempts_only_days_settled_before_upgrade", func(t *testing.T) {
		t.Parallel()
		f := newFormatTwoFixture(t)
		f.Exec(`UPDATE daybook.settings SET source = false, processor = false, ahead = ''`)
		old := testDate.AddDays(-700)
		f.Exec(`INSERT INTO daybook.passes (business_date, generation, run_id, requested_at, state, ended_at)
		        VALUES ($1, 1, 'run', now() - interval '2 hours', 'settled', now()),
		               ($1::date - 7, 1, 'run', now() - interval '2 hours', 'failed', now())`, old)
		f.NoError(f.runSetup())
		for ago := 14; ago <= 28; ago += 7 {
			f.recordStatements(old.AddDays(-ago), 100, 1)
		}
		f.NotNil(f.recordStatements(old.AddDays(-7), 1, 1).SizeAnomaly)
		f.Nil(f.recordStatements(old, 1, 1).SizeAnomaly, "even after another pass")
	})
}
