package db_test

import (
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func TestOwedDays(t *testing.T) {
	t.Parallel()
	nextDay := testDate.AddDays(1)
	listUnsettledDates := func(f *fixture) []statement.Date {
		dates, err := f.DB.ListUnsettledDates(f.Ctx, nextDay)
		f.NoError(err)
		return dates
	}

	t.Run("include_days_before_setup", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`UPDATE daybook.settings SET source_from = $1`, testDate)
		f.Empty(listUnsettledDates(f), "the source is disabled")

		f.Exec(`UPDATE daybook.settings SET source = true`)
		f.Equal([]statement.Date{nextDay, testDate}, listUnsettledDates(f))
		f.True(f.QueryValue[bool](`
			SELECT (daybook.count_gauges() -> 'unsettled_days')::integer = daybook.get_last_ended_day(now()) - $1 + 1`,
			testDate))

		f.listAndRun(testDate, newUTCLister(sample.Pool{Date: testDate, Statements: 2}.AddRows))
		f.Equal([]statement.Date{nextDay}, listUnsettledDates(f))
	})

	t.Run("include_day_that_settled_without_listing", func(t *testing.T) {
		f := newFixture(t)
		pool := sample.Pool{Date: testDate, Statements: 2}
		f.LoadPool(pool)
		f.runFullPass(testDate)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1`, nextDay)
		f.Equal(model.Settled, f.GetDay(testDate).State)

		f.Exec(`UPDATE daybook.settings SET source_from = $1`, testDate)
		f.Equal([]statement.Date{nextDay, testDate}, listUnsettledDates(f))
		isRequired, err := f.DB.IsListingRequired(f.Ctx, model.PassRequest{Date: testDate, RequestedAt: f.now})
		f.NoError(err)
		f.True(isRequired)

		listed := f.listAndRun(testDate, newUTCLister(pool.AddRows))
		f.Equal(model.Settled, listed.State)
		f.Equal(model.Counts{Recorded: 2, Duplicates: 2}, listed.Counts)
	})

	t.Run("include_closed_day_without_changing_it", func(t *testing.T) {
		f := newFixture(t)
		expectedSeal := f.closeBooks(testDate)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1`, testDate)
		f.Contains(listUnsettledDates(f), testDate)

		listed := f.listAndRun(testDate, newUTCLister(sample.Pool{Date: testDate, Statements: 2}.AddRows))
		f.Equal(model.Counts{Exceptions: 2}, listed.Counts)
		f.requireSealed(expectedSeal)
	})

	t.Run("exclude_day_before_setup_which_is_listed_if_started_empty", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1, since = $1`, nextDay)
		isListingRequired := func(date statement.Date) bool {
			isRequired, err := f.DB.IsListingRequired(f.Ctx, model.PassRequest{Date: date, RequestedAt: f.now})
			f.NoError(err)
			return isRequired
		}
		f.Equal([]statement.Date{nextDay}, listUnsettledDates(f))
		f.True(isListingRequired(testDate))
		f.False(isListingRequired(testDate.AddDays(-1)))

		f.LoadPool(sample.Pool{Date: testDate, Statements: 1})
		f.False(isListingRequired(testDate))
	})

	t.Run("are_not_scheduled_if_closed_or_filled", func(t *testing.T) {
		f := newFixture(t)
		emptyDate := nextDay.AddDays(1)
		f.closeBooks(testDate)
		f.LoadPool(sample.Pool{Date: nextDay, Statements: 2})
		f.runFullPass(nextDay)
		f.runFullPass(emptyDate)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1`, testDate)
		f.Equal([]statement.Date{nextDay, testDate}, listUnsettledDates(f))

		pending, err := f.DB.ListPendingDates(f.Ctx, emptyDate)
		f.NoError(err)
		f.Equal([]statement.Date{emptyDate}, pending)
	})

	t.Run("exclude_expired_days", func(t *testing.T) {
		f := newFixture(t)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 2})
		f.runFullPass(testDate)
		f.closeAndExpire(testDate)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1`, testDate.AddDays(-5))
		f.Equal([]statement.Date{nextDay}, listUnsettledDates(f))
	})
}

func TestDefaultSourceFrom(t *testing.T) {
	t.Parallel()
	// Offsets are days after the last ended day.
	for name, c := range map[string]struct {
		setupOffset, expectedOffset int
		settledOffsets, fedOffsets  []int
	}{
		"is_open_day_of_new_deployment":  {setupOffset: 1, expectedOffset: 1},
		"is_first_day_that_never_ran":    {setupOffset: -3, expectedOffset: -3},
		"follows_last_settled_day":       {setupOffset: -3, expectedOffset: -1, settledOffsets: []int{-2}},
		"follows_overdue_day_with_rows":  {setupOffset: -3, expectedOffset: 0, fedOffsets: []int{-1, 0}},
		"is_open_day_after_settled_days": {setupOffset: -3, expectedOffset: 1, settledOffsets: []int{0}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			// The cutoff is 12 hours away, so the last ended day cannot change during the test.
			f.Exec(`UPDATE daybook.settings SET day_ends = to_char(now() AT TIME ZONE 'UTC' + '12h', 'HH24:MI')`)
			lastEnded, err := f.DB.GetLastEndedDayWithLag(f.Ctx, 0)
			f.NoError(err)
			f.Exec(`UPDATE daybook.settings SET since = $1`, lastEnded.AddDays(c.setupOffset))
			for _, offset := range c.settledOffsets {
				f.Exec(`INSERT INTO daybook.passes (business_date, pass_number, run_id, requested_at, state, ended_at)
				        VALUES ($1, 1, 'run', now(), 'settled', now())`, lastEnded.AddDays(offset))
			}
			for _, offset := range c.fedOffsets {
				f.LoadPool(sample.Pool{Date: lastEnded.AddDays(offset), Statements: 1})
			}

			first, err := f.DB.RequireSource(f.Ctx)
			f.NoError(err)
			f.Equal(lastEnded.AddDays(c.expectedOffset), first)
		})
	}
}
