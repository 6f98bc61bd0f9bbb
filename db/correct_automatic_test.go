package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
)

func (f *fixture) setAutoApply(percent float64) {
	f.Exec(`UPDATE daybook.settings SET auto_apply = $1`, percent)
}

func TestApplyAutomatically(t *testing.T) {
	t.Parallel()

	t.Run("records_only_new_ids_by_default", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.recordLedger(ledger{"changed 1 A, gone 2 B"})
		f.addConsumer("late", fromNow)
		report := f.reconcileAndApplyAutomatically(ledger{"changed 5 A, new 3 C"})
		f.Equal(ledger{"changed 1 A, gone 2 B, new 3 C"}, f.readLedger(1))
		f.Equal([]string{"recorded new 1", "settled"}, f.describeChanges("late"))
		f.Equal([]int64{1, 1, 1}, []int64{report.AppliedAutomatically, report.NotApplied, report.NotVoided})
		f.Equal([]int{report.Number}, f.listDifferingRestatements())

		f.NoError(f.applyAndVoid(report.Number))
		f.Equal(ledger{"changed 5 A, new 3 C"}, f.readLedger(1))
		f.NotContains(f.describeChanges("late"), "settled")
		f.requireConsistent(1)
	})

	t.Run("skips_possible_new_id_of_gone_statement", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setAutoApply(100)
		f.recordLedger(ledger{"0115-a 5 A", ""})
		f.reconcileAndApplyAutomatically(ledger{"", "0116-a 5 A, 0116-b 1 B"})
		f.Equal(ledger{"0115-a 5 A", "0116-b 1 B"}, f.readLedger(2))
	})

	t.Run("applies_changes_within_share_of_each_day", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.setAutoApply(25)
		f.recordLedger(ledger{"a 1, b 1, c 1, d 1", "e 1, f 1, g 1, h 1"})
		report := f.reconcileAndApplyAutomatically(ledger{"a 2, b 1, c 1, d 1", "e 2, f 2, g 1, h 1"})
		f.Equal(ledger{"a 2, b 1, c 1, d 1", "e 1, f 1, g 1, h 1"}, f.readLedger(2))
		f.Equal("previewed", report.State)

		history, err := f.DB.GetHistory(f.Ctx, "a")
		f.NoError(err)
		f.Len(history.Versions, 2)
		f.Equal("the source has changed, within --auto-apply 25", history.Versions[1].Reason)
		f.Equal([]string{"daybook"}, f.QueryValue[[]string](
			`SELECT array_agg(who) FROM daybook.audit_log WHERE act = 'apply'`))

		f.setAutoApply(50)
		f.Equal("applied", f.reconcileAndApplyAutomatically(ledger{"a 2, b 1, c 1, d 1", "e 2, f 2, g 1, h 1"}).State)
		f.Empty(f.listDifferingRestatements())
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.source_rows WHERE restatement = 2`))
		f.requireConsistent(2)
	})

	t.Run("never_voids_or_overrides_decision", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setAutoApply(100)
		f.deliverRows([]string{"source: dismissed -1"}, false)
		f.NoError(f.decideOldest("dismissed"))
		f.recordLedger(ledger{"accepted 1, gone 7 other, kept 1, plain 1, replaced 1, voided 1"})
		f.deliverRows([]string{"file: replaced 5", "replace", "file: kept 5"}, false)
		f.NoError(f.decideOldest("kept"))
		f.NoError(f.voidStatements("voided"))
		_, err := f.acceptDifferences(f.reconcileLedger(ledger{"accepted 2"}).Number, "accepted")
		f.NoError(err)

		f.reconcileAndApplyAutomatically(ledger{"accepted 3, dismissed 3, kept 3, plain 3, replaced 3, voided 3"})
		f.Equal(ledger{"accepted 1, gone 7 other, kept 1, plain 3, replaced 5"}, f.readLedger(1))
	})

	t.Run("skips_change_behind_bare_id", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setAutoApply(100)
		f.setLookupProcessor(ledger{"a 1"})
		f.recordLedger(ledger{"a"})
		f.setLookupProcessor(ledger{"a 2, new 3"})
		report := f.reconcileAndApplyAutomatically(ledger{"a, new"})
		f.Equal(ledger{"a 1, new 3"}, f.readLedger(1))
		f.EqualValues(1, report.UnknownCauseCount)
		f.Equal([]int{report.Number}, f.listDifferingRestatements())
	})

	t.Run("skips_closed_and_unlisted_days", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setAutoApply(100)
		f.recordLedger(ledger{"a 1", "b 1"})
		f.closeBooks(testDate)
		f.reconcileAndApplyAutomatically(ledger{"a 2, new-a 1", "b 2", "new-c 1"})
		f.Equal(ledger{"a 1", "b 2", ""}, f.readLedger(3))
	})

	t.Run("skips_move_from_uncompared_day", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setAutoApply(100)
		f.recordLedger(ledger{"a 1", "b 1"})
		second := testDate.AddDays(1)
		report := f.reconcileWithFilter(db.StatementFilter{From: second, To: second}, ledger{"", "a 1, b 1"})
		f.NoError(f.DB.ApplyAutomatically(f.Ctx, []int{report.Number}))
		f.Equal(ledger{"a 1", "b 1"}, f.readLedger(2))

		f.reconcileAndApplyAutomatically(ledger{"", "a 1, b 1"})
		f.Equal(ledger{"", "a 1, b 1"}, f.readLedger(2))
	})

	t.Run("housekeeping_counts_applied_statements", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordRecentDays(ledger{"a 1"})
		_, found := f.runScheduledReconciliation("run", ledger{"a 1, b 1"})
		f.Equal([]model.Differences{{Restatement: 1, Applied: 1}}, found)
		f.Empty(f.listDifferingRestatements())
	})

	t.Run("housekeeping_applies_nothing_after_failed_range", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordRecentDays(ledger{"a 1"})
		failed, err := f.DB.OpenScheduledReconciliation(f.Ctx,
			model.ScheduledReconciliation{RunID: "run", First: testDate, Last: testDate})
		f.NoError(err)
		f.NoError(f.DB.AbandonReconciliation(f.Ctx, failed))
		_, found := f.runScheduledReconciliation("run", ledger{"a 1, b 1"})
		f.Equal([]model.Differences{{Restatement: 2, First: getRecentDate(f, 0), Count: 1, New: 1}}, found)
	})
}
