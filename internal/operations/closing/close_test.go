package closing

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/extract"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/statement"
)

// recordDay records ten statements with unique IDs on the day n days after jan15. The balances of such days do not
// chain, so it disables the continuity check.
func (f *fixture) recordDay(n int) {
	f.Exec(`UPDATE daybook.settings SET continuity = false WHERE continuity`)
	f.RecordPool(sample.Pool{Date: optest.Jan15.AddDays(n), Statements: 10, Seed: uint64(n)})
}

func (f *fixture) closeDays(through statement.Date) Result {
	result, err := CloseDays(f.Ctx, f.Deployment, Input{Through: through, Author: optest.OnCall})
	f.NoError(err)
	return result
}

// listCloseBlockers attempts a closing that must fail, and returns the date and kind of each problem.
func (f *fixture) listCloseBlockers(through statement.Date) (blockers []string) {
	result := f.closeDays(through)
	for _, problem := range result.Problems {
		blockers = append(blockers, fmt.Sprint(problem.Date, " ", problem.Kind))
	}
	f.Error(result.Err())
	f.Empty(result.Seal)
	return blockers
}

func (f *fixture) reopenDays(first statement.Date) ReopenResult {
	result, err := ReopenDays(f.Ctx, f.Deployment, first, optest.OnCall)
	f.NoError(err)
	return result
}

// execWithoutTriggers executes sql as a superuser with triggers disabled, so that the change is not recorded.
func (f *fixture) execWithoutTriggers(sql string) {
	f.Exec(`SET LOCAL session_replication_role = replica; ALTER TABLE daybook.statements DISABLE TRIGGER USER;` + sql)
}

func TestCloseDays(t *testing.T) {
	t.Parallel()

	t.Run("lists_all_blockers_and_closes_nothing", func(t *testing.T) {
		f := newFixture(t)
		for n := range 5 {
			f.recordDay(n)
		}
		f.LoadPool(sample.Pool{Date: optest.Jan15.AddDays(1), Statements: 1, Seed: 100})
		f.NoError(f.DB.SetExpectedCount(f.Ctx, optest.Jan15.AddDays(2), 11, model.Author{Actor: "feeder", Reason: ""}))
		f.RecordPool(sample.Pool{Date: optest.Jan15.AddDays(3), Statements: 1, Invalid: 1, Seed: 101})
		f.execWithoutTriggers(`UPDATE daybook.statements SET credits = credits + 1 WHERE business_date = '2026-01-19'`)
		f.NoError(
			f.DB.SetExpectedCount(
				f.Ctx,
				optest.Jan15.AddDays(6),
				0,
				model.Author{Actor: "feeder", Reason: "it has no rows and was never due"},
			),
		)
		f.Exec(`UPDATE daybook.settings SET since = '2026-01-25'`)

		f.Equal([]string{
			"2026-01-16 waiting", "2026-01-17 missing_feed", "2026-01-18 exceptions", "2026-01-19 damaged",
			"2026-01-25 missed", "2026-01-25 missing_feed",
		}, f.listCloseBlockers(optest.Jan15.AddDays(10)))
		f.False(f.GetDay(optest.Jan15).Closed)
		f.NoError(f.closeDays(optest.Jan15).Err(), "only the days up to the date count")
	})

	t.Run("rejects_unended_or_running_day", func(t *testing.T) {
		f := newFixture(t)
		maxDate, err := statement.ParseDate("9999-12-31")
		f.NoError(err)
		f.Equal([]string{"9999-12-31 not_ended"}, f.listCloseBlockers(maxDate))

		f.Exec(
			`INSERT INTO daybook.passes (business_date, pass_number, run_id, requested_at)
			 VALUES ($1, 1, 'run', now())`,
			optest.Jan15,
		)
		f.Equal([]string{"2026-01-15 running"}, f.listCloseBlockers(optest.Jan15))

		_, err = CloseDays(f.Ctx, f.Deployment, Input{Through: optest.Jan15, Author: model.Author{Actor: "controller"}})
		optest.RequireInputError(f.Assertions, err, "--reason")
	})

	t.Run("returns_period_totals_and_is_idempotent", func(t *testing.T) {
		f := newFixture(t)
		for n := range 3 {
			f.recordDay(n)
		}
		getTotals := func(first, last int) extract.RangeTotals {
			sums, err := extract.GetTotals(
				f.Ctx,
				f.Deployment,
				model.DateRange{First: optest.Jan15.AddDays(first), Last: optest.Jan15.AddDays(last)},
			)
			f.NoError(err)
			return sums
		}
		first := f.closeDays(optest.Jan15)
		f.Equal(getTotals(0, 0).Totals, first.Totals)
		f.Equal(
			[]bool{true, false, false},
			[]bool{getTotals(-5, 0).Closed, getTotals(0, 1).Closed, getTotals(1, 2).Closed},
		)
		f.Contains(f.GetReports(), "the webhook was not notified")

		second := f.closeDays(optest.Jan15.AddDays(4))
		f.NotEmpty(second.Totals)
		f.Equal(Result{
			ClosedThrough: new(
				optest.Jan15.AddDays(4),
			),
			Seal:     second.Seal,
			From:     optest.Jan15.AddDays(1),
			Totals:   getTotals(1, 2).Totals,
			Problems: []check.Problem{},
		}, second)
		second.AlreadyClosed = true
		f.Equal(second, f.closeDays(optest.Jan15.AddDays(4)))
		f.Equal(second, f.closeDays(optest.Jan15), "an earlier date does not move the closing date back")
	})

	t.Run("seal_is_independent_of_intermediate_closings", func(t *testing.T) {
		f := newFixture(t)
		f.recordDay(0)
		f.recordDay(2)
		through := optest.Jan15.AddDays(3)
		first := f.closeDays(through).Seal

		f.Equal(
			ReopenResult{ClosedThrough: new(optest.Jan15.AddDays(-1)), HeldDays: []statement.Date{}},
			f.reopenDays(optest.Jan15),
		)
		f.True(f.reopenDays(optest.Jan15).AlreadyOpen)
		_, err := CloseDays(f.Ctx, f.Deployment, Input{Through: optest.Jan15.AddDays(-2), Author: optest.OnCall})
		optest.RequireInputError(f.Assertions, err, "closed through 2026-01-14")
		f.NotEqual(f.closeDays(optest.Jan15).Seal, f.closeDays(optest.Jan15.AddDays(1)).Seal)
		f.Equal(first, f.closeDays(through).Seal)

		f.Nil(f.reopenDays(check.ComputeFirstOpenDay(statement.Date{})).ClosedThrough)
		f.Equal(first, f.closeDays(through).Seal)
	})

	t.Run("held_row_blocks_closing_until_recorded", func(t *testing.T) {
		f := newFixture(t)
		f.recordDay(0)
		f.recordDay(1)
		late := optest.Jan15.AddDays(1)
		old := f.closeDays(late).Seal
		f.RecordPool(sample.Pool{Date: late, Statements: 1, Seed: 100})
		f.Equal([]string{"2026-01-16 exceptions"}, f.listCloseBlockers(optest.Jan15.AddDays(5)))

		f.Equal([]statement.Date{late}, f.reopenDays(late).HeldDays)
		f.NoError(f.RunPass(late))
		f.Equal(model.Counts{Recorded: 11}, f.GetDay(late).Counts)
		newSeal := f.closeDays(late).Seal
		f.NoError(f.verifyAgainstSeal(newSeal).Err())

		f.ErrorContains(f.verifyAgainstSeal(old).Err(), "2026-01-16 is the first day that differs from the seal "+
			"(in: totals, statements); it has been reopened since")
	})

	t.Run("rejects_rewritten_hash_chain", func(t *testing.T) {
		f := newFixture(t)
		f.recordDay(0)
		savedSeal := f.closeDays(optest.Jan15).Seal
		f.execWithoutTriggers(`UPDATE daybook.sealed_days SET statements_hash = versions_hash`)
		_, err := CloseDays(f.Ctx, f.Deployment, Input{Through: optest.Jan15.AddDays(1), Author: optest.OnCall})
		f.ErrorContains(err, "rewritten")

		f.reopenDays(optest.Jan15)
		f.Equal(savedSeal, f.closeDays(optest.Jan15).Seal, "reopening and closing recomputes the day's hash")
	})

	t.Run("warns_of_unapplied_restatements", func(t *testing.T) {
		f := newFixture(t)
		f.recordDay(0)
		f.recordDay(1)
		_, err := f.DB.OpenRestatement(
			f.Ctx,
			db.RestatementScope{From: optest.Jan15.AddDays(1), To: optest.Jan15.AddDays(1)},
			"on-call",
		)
		f.NoError(err)
		f.Exec(`UPDATE daybook.restatements SET applied_by = 'on-call'`)

		f.NoError(f.closeDays(optest.Jan15).Err())
		f.NotContains(f.GetReports(), "2026-01-16")
		f.NotContains(f.GetReports(), "restatement 1")
		f.NoError(f.closeDays(optest.Jan15.AddDays(1)).Err())
		f.Contains(f.GetReports(), "Warning: restatement 1 has changes that have not been applied")
	})

	t.Run("rejects_unlisted_day_that_source_owes", func(t *testing.T) {
		f := newFixture(t)
		f.recordDay(0)
		f.recordDay(1)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = '2026-01-16'`)

		f.Equal([]string{"2026-01-16 missed", "2026-01-17 missed"}, f.listCloseBlockers(optest.Jan15.AddDays(2)))

		in := Input{Through: optest.Jan15.AddDays(1), SkipReconcile: true, Author: optest.OnCall}
		result, err := CloseDays(f.Ctx, f.Deployment, in)
		f.NoError(err)
		f.Len(result.Problems, 1, "--skip-reconcile does not waive the listing")
	})
}
