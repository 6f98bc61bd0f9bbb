package db_test

import (
	"testing"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/retention"
	"github.com/daybook/daybook/statement"
)

func TestScheduledVerification(t *testing.T) {
	t.Parallel()

	t.Run("covers_every_day", func(t *testing.T) {
		f := newPooledFixture(t)
		const days = 300
		f.Exec(`
			INSERT INTO daybook.passes (business_date, pass_number, run_id, requested_at, state)
			SELECT $1::date + n, 1, 'run', now(), 'settled' FROM generate_series(0, $2 - 1) AS n`, testDate, days)
		newest, failing := testDate.AddDays(days-1), testDate.AddDays(100)
		f.NoError(f.DB.RecordVerification(f.Ctx, failing, "differs from its seal"))

		verified := map[statement.Date]bool{}
		for range 30 {
			due, err := f.DB.ListDaysToVerify(f.Ctx)
			f.NoError(err)
			f.Len(due, 2+days/30)
			f.Equal([]statement.Date{newest, failing}, due[:2])
			for _, d := range due[2:] {
				verified[d] = true
				f.NoError(f.DB.RecordVerification(f.Ctx, d, ""))
			}
		}
		f.Len(verified, days-2)
	})

	t.Run("repair_clears_reported_damage", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("a 1")
		f.closeBooks(testDate)
		f.execWithGuardDisabled(`UPDATE daybook.statements SET credits = 2; DELETE FROM daybook.damage`)
		f.Empty(f.listProblemKinds())

		damage, err := retention.VerifyRetainedDay(f.Ctx, f.newDeployment(), testDate)
		f.NoError(err)
		f.Contains(damage, "differs from its seal")
		f.Equal([]check.ProblemKind{check.ProblemDamaged}, f.listProblemKinds())
		f.repairDay(testDate)
		f.Empty(f.listProblemKinds())
	})
}

func TestScheduledPruning(t *testing.T) {
	f := newPooledFixture(t)
	f.recordLedger(ledger{"a 1, b 1", "c 1"})
	prune := func() model.CleanupStep {
		step, err := retention.PruneDueDays(f.Ctx, f.newDeployment())
		f.NoError(err)
		return step
	}
	f.Zero(prune())
	f.Zero(f.QueryValue[int](`SELECT daybook.prune_day_if_due($1, 10)`, testDate))

	f.Exec(`UPDATE daybook.settings SET keep_pool = (daybook.get_last_ended_day(now()) - $1) || 'd'`, testDate)
	f.addConsumer("ledger", testDate)
	f.Equal(
		[]model.DayMessage{{Date: testDate, Text: "is not pruned until it has been read by ledger"}},
		prune().Blocked,
	)
	f.readChanges("ledger", 10)
	planned, err := retention.PreviewHousekeeping(f.Ctx, f.newDeployment())
	f.NoError(err)
	f.EqualValues(2, planned.Pruned)
	f.Equal(model.CleanupStep{Pruned: 2}, prune())
	f.Zero(f.QueryValue[int](`SELECT daybook.prune_day_if_due($1, 10)`, nextDay))
	f.Contains(
		f.listAuditEvents()[len(f.listAuditEvents())-1],
		"daybook: prune 2 of its pool rows (pool rows are kept for",
	)
}

// setReconcileStart makes housekeeping reconcile every day from first onward.
func (f *fixture) setReconcileStart(first statement.Date) {
	f.Exec(`UPDATE daybook.settings SET source_from = $1, reconcile_days = daybook.get_last_ended_day(now()) - $2 + 1`,
		getRecentDate(f, 0), first)
}

// getRecentDate returns day n of last week, counting from 0. testDate is too old for housekeeping to reconcile.
func getRecentDate(f *fixture, n int) statement.Date {
	return f.QueryValue[statement.Date](`SELECT since - 7 + $1::integer FROM daybook.settings`, n)
}

// runScheduledReconciliation performs housekeeping's reconciliation steps. l is the source's contents for the recent
// days.
func (f *fixture) runScheduledReconciliation(
	runID string,
	l ledger,
) (ranges []model.DateRange, found []model.Differences) {
	ranges, err := f.DB.ListRangesToReconcile(f.Ctx)
	f.NoError(err)
	for _, days := range ranges {
		r, err := f.DB.OpenScheduledReconciliation(f.Ctx, model.ScheduledReconciliation{RunID: runID, DateRange: days})
		f.NoError(err)
		repeated, err := f.DB.OpenScheduledReconciliation(
			f.Ctx,
			model.ScheduledReconciliation{RunID: runID, DateRange: days},
		)
		f.NoError(err)
		f.Equal(r, repeated)
		for d := days.First; !d.After(days.Last); d = d.AddDays(1) {
			f.NoError(
				f.DB.InsertSourceRows(f.Ctx, model.ReconciledDay{Restatement: r, Date: d}, ledgerOrigin,
					l.newListerFrom(getRecentDate(f, 0), d)),
			)
		}
		f.finishReconciliation(r)
	}
	found, err = f.DB.ReviewReconciliations(f.Ctx, runID)
	f.NoError(err)
	retried, err := f.DB.ReviewReconciliations(f.Ctx, runID)
	f.NoError(err)
	f.Equal(found, retried)
	return ranges, found
}

func (f *fixture) recordRecentDays(l ledger) {
	for n := range l {
		f.listAndRun(getRecentDate(f, n), l.newListerFrom(getRecentDate(f, 0), getRecentDate(f, n)))
	}
	f.setReconcileStart(getRecentDate(f, 0))
}

func (f *fixture) describeRestatementStates() string {
	return f.QueryValue[string](`
		SELECT string_agg(number || ' ' || daybook.get_restatement_state(r), ', ' ORDER BY number)
		FROM daybook.restatements AS r`)
}

func TestScheduledReconciliation(t *testing.T) {
	t.Parallel()

	t.Run("difference_is_new_once_and_open_until_applied", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordRecentDays(ledger{"a 1", "b 1", "c 1"})
		first, last := getRecentDate(f, 0), getRecentDate(f, 2)
		_, found := f.runScheduledReconciliation("run 1", ledger{"a 1", "b 1", "c 1"})
		f.Empty(found)

		_, found = f.runScheduledReconciliation("run 2", ledger{"a 2", "b 1", "c 1"})
		f.Equal([]model.Differences{{Restatement: 2, First: first, Count: 1, New: 1}}, found)
		f.Equal("2 previewed", f.describeRestatementStates(), "a reconciliation without differences must be deleted")

		f.setReconcileStart(last)
		ranges, found := f.runScheduledReconciliation("run 3", ledger{"a 2", "b 9", "c 5"})
		f.Equal([]model.DateRange{{First: first, Last: first}, {First: last, Last: last}}, ranges)
		f.Equal([]model.Differences{
			{Restatement: 3, First: first, Count: 1}, {Restatement: 4, First: last, Count: 1, New: 1},
		}, found)
		f.Equal("2 discarded, 3 previewed, 4 previewed", f.describeRestatementStates())
		f.Equal("a 0, b 0, c 0", f.describeDebits(), "nothing has been applied")

		f.Equal([]int{3, 4}, f.listDifferingRestatements())
		f.NoError(f.applyRestatement(3))
		f.Equal([]int{4}, f.listDifferingRestatements())

		ranges, found = f.runScheduledReconciliation("run 4", ledger{"a 2", "b 9", "c 6"})
		f.Equal([]model.DateRange{{First: last, Last: last}}, ranges)
		f.Equal([]model.Differences{{Restatement: 5, First: last, Count: 1, New: 1}}, found,
			"it differs in another way")
		f.Equal("2 discarded, 3 applied, 4 discarded, 5 previewed", f.describeRestatementStates())
	})

	t.Run("covers_last_seven_days_by_default", func(t *testing.T) {
		f := newPooledFixture(t)
		last := f.QueryValue[statement.Date](`SELECT daybook.get_last_ended_day(now())`)
		for n := range 8 {
			f.listAndRun(last.AddDays(-n), newUTCLister(newFeed()))
		}
		ranges, err := f.DB.ListRangesToReconcile(f.Ctx)
		f.NoError(err)
		f.Equal([]model.DateRange{{First: last.AddDays(-6), Last: last}}, ranges)
	})

	t.Run("precedes_break_alarm_once_with_auto_apply", func(t *testing.T) {
		f := newPooledFixture(t)
		source := ledger{"a 1", "b 1"} // both open at 0
		f.recordLedger(source)
		f.NoError(f.DB.CheckContinuity(f.Ctx, statement.Date{}))
		listRanges := func() []model.DateRange {
			ranges, err := f.DB.ListRangesBeforeBreaks(f.Ctx)
			f.NoError(err)
			return ranges
		}
		f.Empty(listRanges())
		f.setAutoApply(1)
		f.Equal([]model.DateRange{{First: testDate, Last: testDate}}, listRanges())
		f.reconcileLedger(source)
		f.Empty(listRanges())
	})

	t.Run("closed_day_does_not_block_open_days", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordRecentDays(ledger{"a 1", "b 1"})
		f.closeBooks(getRecentDate(f, 0))
		_, found := f.runScheduledReconciliation("run", ledger{"a 2", "b 2"})
		f.Len(found, 2)
		f.NoError(f.applyRestatement(found[1].Restatement))
	})

	t.Run("rejected_row_differs_until_it_has_exception", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordRecentDays(ledger{"a 1"})
		source := ledger{"a 1, invalid -1"}
		_, found := f.runScheduledReconciliation("run 1", source)
		f.Len(found, 1)
		f.recordRecentDays(source)
		_, found = f.runScheduledReconciliation("run 2", source)
		f.Empty(found)
	})

	t.Run("deletes_outdated_source_rows", func(t *testing.T) {
		f := newPooledFixture(t)
		f.listAndRun(testDate, newUTCLister(newFeed(newFeeStatement("a", "private", 1))))
		// The source's second row for the ID is stored at first, and is rejected only when the reconciliation finishes.
		for _, runID := range []string{"run 1", "run 2"} {
			f.reconcileAsHousekeeping(runID, newFeeStatement("a", "private", 1), newFeeStatement("a", "private", 2))
		}
		f.reconcileAsHousekeeping("run 3", newFeeStatement("a", "private", 1))
		f.Equal("1 discarded, 3 previewed", f.describeRestatementStates())
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.source_rows`))
	})

	t.Run("failed_run_preserves_differences", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordRecentDays(ledger{"a 1", "b 1"})
		f.closeBooks(getRecentDate(f, 0))
		ranges, _ := f.runScheduledReconciliation("run 1", ledger{"a 2", "b 2"})

		failed, err := f.DB.OpenScheduledReconciliation(
			f.Ctx,
			model.ScheduledReconciliation{RunID: "run 2", DateRange: ranges[1]},
		)
		f.NoError(err)
		f.NoError(f.DB.AbandonReconciliation(f.Ctx, failed))
		_, err = f.DB.ReviewReconciliations(f.Ctx, "run 2")
		f.NoError(err)
		f.Equal("1 previewed, 2 previewed, 3 discarded", f.describeRestatementStates())
		f.Equal([]int{1, 2}, f.listDifferingRestatements())
	})

	t.Run("preserves_manual_reconciliation", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordRecentDays(ledger{"a 1"})
		f.reconcileLedger(ledger{"b 1"})
		f.runScheduledReconciliation("run 1", ledger{"a 1"})
		f.runScheduledReconciliation("run 2", ledger{"a 1"})
		f.Equal("1 previewed, 3 previewed", f.describeRestatementStates())
	})
}
