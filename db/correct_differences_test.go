package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
)

func TestSourceDifference(t *testing.T) {
	t.Parallel()

	t.Run("is_open_until_applied", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1 A", "b 1 B"})
		number := f.reconcileLedger(ledger{"a 2 A", ""}).Number
		f.Equal([]int{number, number}, f.listDifferingRestatements())

		f.NoError(f.applyRestatement(number))
		f.Equal([]int{number}, f.listDifferingRestatements(), "the statement that is gone still differs")
		f.NoError(f.applyAndVoid(number))
		f.Empty(f.listDifferingRestatements())
	})

	t.Run("clears_when_any_later_reconciliation_agrees", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordRecentDays(ledger{"a 1"})
		f.runScheduledReconciliation("run", ledger{"a 2"})
		f.Len(f.listDifferingRestatements(), 1)

		date := getRecentDate(f, 0)
		r := f.openReconciliation(db.StatementFilter{From: date, To: date})
		day := model.ReconciledDay{Restatement: r, Date: date}
		f.NoError(f.DB.InsertSourceRows(f.Ctx, day, ledgerOrigin, ledger{"a 1"}.newListerFrom(date, date)))
		f.Len(f.listDifferingRestatements(), 1, "an incomplete reconciliation has no result")
		f.finishReconciliation(r)
		f.Empty(f.listDifferingRestatements())
	})

	t.Run("survives_discard", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1", "b 1"})
		number := f.reconcileLedger(ledger{"a 2", "b 1"}).Number
		f.NoError(f.DB.DiscardRestatement(f.Ctx, number, onCallAuthor))
		expected := []db.DifferingDay{{Date: testDate, Restatement: number, IsDiscarded: true, IsListed: true}}
		days, err := f.DB.ListDifferingDays(f.Ctx)
		f.NoError(err)
		f.Equal(expected, days)

		f.reconcileWithFilter(db.StatementFilter{From: testDate, To: testDate, Account: "other"}, ledger{"a 2"})
		f.Equal([]int{number}, f.listDifferingRestatements(), "another account's result does not concern it")
		f.reconcileLedger(ledger{"a 1"})
		f.Empty(f.listDifferingRestatements())
	})

	t.Run("rejected_row_is_not_hidden_by_earlier_exception", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1, b -1"})
		f.NoError(f.decideOldest("dismissed"))
		f.NoError(f.applyRestatement(f.reconcileLedger(ledger{"a 2, b -1"}).Number))
		f.Empty(f.listDifferingRestatements())

		for _, source := range []ledger{{"a -2, b -1"}, {"a 2, b -2"}} {
			number := f.reconcileLedger(source).Number
			f.Equal([]int{number}, f.listDifferingRestatements(), source)
		}
	})

	t.Run("dismissed_row_stays_dismissed_under_new_processor", func(t *testing.T) {
		f := newPooledFixture(t)
		f.rejectAccount("B")
		f.recordLedger(ledger{"a 1, b 1 B"})
		f.NoError(f.decideOldest("dismissed"))
		f.rejectAccount("none")
		f.Equal("1 unchanged, 1 decided", formatCounts(f.reconcileLedger(ledger{"a 1, b 1 B"})))
	})
}

func TestAcceptDifferences(t *testing.T) {
	t.Parallel()

	t.Run("holds_until_source_changes_again", func(t *testing.T) {
		f := newPooledFixture(t)
		recorded := ledger{"changed 1, gone 1, rejected 1"}
		f.recordLedger(recorded)
		source := ledger{"added 1, changed 2, rejected -1"}
		number := f.reconcileLedger(source).Number
		accepted, err := f.acceptDifferences(number)
		f.NoError(err)
		f.EqualValues(4, accepted)
		f.Empty(f.listDifferingRestatements())
		f.NoError(f.applyAndVoid(number))
		f.Equal(recorded, f.readLedger(1))
		f.Equal([]string{"added: added", "changed: changed", "gone: gone", "rejected: rejected"},
			f.QueryValue[[]string](`
				SELECT array_agg(subject ORDER BY subject)
				FROM daybook.audit_log
				WHERE (act, who, reason) = ('accept difference', $1, $2)`, onCallAuthor.Actor, onCallAuthor.Reason))

		f.Equal("4 decided", formatCounts(f.reconcileLedger(source)))
		f.Empty(f.listDifferingRestatements())
		f.Equal("1 added, 1 changed, 1 rejected, 1 decided",
			formatCounts(f.reconcileLedger(ledger{"added 2, changed 3, rejected -2"})))
	})

	t.Run("lapses_when_statement_is_replaced", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1"})
		_, err := f.acceptDifferences(f.reconcileLedger(ledger{"a 2"}).Number)
		f.NoError(err)
		f.NoError(f.applyRestatement(f.reconcileLedger(ledger{"a 3"}).Number))
		f.Equal("1 changed", formatCounts(f.reconcileLedger(ledger{"a 2"})))
	})

	t.Run("selects_by_id", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1, b 1"})
		number := f.reconcileLedger(ledger{"a 2, b 2"}).Number
		_, err := f.acceptDifferences(number, "a", "mistyped")
		f.ErrorContains(err, `no difference with the ID "mistyped"`)
		_, err = f.acceptDifferences(number, "b")
		f.NoError(err)
		f.NoError(f.applyRestatement(number))
		f.Equal(ledger{"a 2, b 1"}, f.readLedger(1))
	})

	t.Run("requires_current_reconciliation", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		_, err := f.acceptDifferences(f.runPreview().Number)
		f.ErrorContains(err, "is not a reconciliation")

		superseded := f.reconcileLedger(ledger{"new 1"}).Number
		f.reconcileLedger(ledger{"new 2"})
		_, err = f.acceptDifferences(superseded)
		f.ErrorContains(err, "is superseded")
	})
}

func TestSupersede(t *testing.T) {
	t.Parallel()

	t.Run("refuses_apply_after_newer_agreement", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 0"})
		older := f.reconcileLedger(ledger{"a 9999"}).Number
		f.reconcileLedger(ledger{"a 0"})
		f.ErrorContains(f.applyRestatement(older), "is superseded by restatement 2")
		f.Equal(ledger{"a 0"}, f.readLedger(1))
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.source_rows`))
	})

	t.Run("affects_only_shared_days", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 0, gone 1, moved 1", "b 0"})
		older := f.reconcileLedger(ledger{"a 9999, new 1", "b 5, moved 1"}).Number
		f.reconcileLedger(ledger{"a 0, gone 1, moved 1"})
		f.NoError(f.applyAndVoid(older))
		f.Equal(ledger{"a 0, gone 1, moved 1", "b 5"}, f.readLedger(2))
		f.EqualValues(4, f.getReport(older).Superseded)
	})

	t.Run("affects_only_compared_account", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 0 A, b 0 B"})
		older := f.reconcileLedger(ledger{"a 9999 A, b 5 B"}).Number
		f.reconcileWithFilter(db.StatementFilter{From: testDate, To: testDate, Account: "A"}, ledger{"a 0 A, b 5 B"})
		f.NoError(f.applyRestatement(older))
		f.Equal(ledger{"a 0 A, b 5 B"}, f.readLedger(1))
	})

	t.Run("refuses_late_void", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1"})
		older := f.reconcileLedger(ledger{""}).Number
		f.NoError(f.applyRestatement(older))
		f.reconcileLedger(ledger{"a 1"})
		f.ErrorContains(f.applyAndVoid(older), "is superseded")
		f.Equal(ledger{"a 1"}, f.readLedger(1))
	})

	t.Run("orders_by_listing_time", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 0"})
		filter := db.StatementFilter{From: testDate, To: testDate}
		listedLast, listedFirst := f.openReconciliation(filter), f.openReconciliation(filter)
		f.NoError(f.insertSourceRows(listedFirst, testDate, ledger{"a 9999"}))
		f.NoError(f.insertSourceRows(listedLast, testDate, ledger{"a 0"}))
		f.finishReconciliation(listedLast)
		f.finishReconciliation(listedFirst)
		f.ErrorContains(f.applyRestatement(listedFirst.Number), "is superseded")
		f.Empty(f.listDifferingRestatements())
	})
}

func TestPossibleMove(t *testing.T) {
	t.Parallel()

	for name, source := range map[string]ledger{
		"same_account": {"", "0116-a 6 A"},
		"same_amounts": {"", "0116-a 5 B"},
	} {
		t.Run("refuses_addition_with_"+name, func(t *testing.T) {
			f := newPooledFixture(t)
			recorded := ledger{"0115-a 5 A", ""}
			f.recordLedger(recorded)
			number := f.reconcileLedger(source).Number
			f.ErrorContains(f.applyRestatement(number), `"0116-a" may be the new ID of "0115-a"`)
			f.Equal(recorded, f.readLedger(2))
			f.Equal("previewed", f.getReport(number).State)

			f.NoError(f.applyAndVoid(number))
			f.Equal(source, f.readLedger(2))
		})
	}

	t.Run("matches_other_reconciliation_until_accepted", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"0115-a 5 A", ""})
		source, second := ledger{"", "0116-a 5 A"}, testDate.AddDays(1)
		gone := f.reconcileLedger(source[:1]).Number
		added := f.reconcileWithFilter(db.StatementFilter{From: second, To: second}, source).Number
		f.ErrorContains(f.applyAndVoid(added), "may be the new ID of")

		_, err := f.acceptDifferences(gone)
		f.NoError(err)
		f.NoError(f.applyRestatement(added))
		f.Equal(ledger{"0115-a 5 A", "0116-a 5 A"}, f.readLedger(2))
	})

	t.Run("refuses_resumed_apply_without_void", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"b 1 B", "", "0117-a 5 A"})
		number := f.reconcileLedger(ledger{"b 2 B", "0116-a 5 A", ""}).Number
		f.Exec(`SELECT daybook.apply_restatement($1, true, 'applier', 'a test')`, number)
		f.ErrorContains(f.applyRestatement(number), "may be the new ID of")
		f.Equal(ledger{"b 2 B", "", "0117-a 5 A"}, f.readLedger(3))
	})
}
