package db_test

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/correct"
	"github.com/daybook/daybook/statement"
)

func TestClosedDay(t *testing.T) {
	t.Parallel()

	t.Run("holds_rows_until_rerun_after_reopening", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.feedAndRun("a 1", "b 1", "void 1")
		f.NoError(f.voidStatements("void"))
		first := f.closeBooks(testDate)

		f.Exec(`INSERT INTO daybook.pool (id, business_date, invalid) VALUES ('bad', $1, 'it is torn')`, testDate)
		late := f.feedAndRun("a 1", "void 1", "b 2", "new 1", "new 2")
		f.Equal(model.Counts{Recorded: 3, Duplicates: 2, Exceptions: 4}, late.Counts)
		f.True(late.Closed)
		for range 2 { // a re-run changes nothing either
			f.Equal([]string{
				"bad invalid: the day is closed; it is torn",
				"b conflict: the day is closed; a different statement is stored under this ID",
				"new closed: the day is closed",
				"new closed: the day is closed",
			}, f.describeOpenExceptions())
			f.Equal(ledger{"a 1, b 1"}, f.readLedger(1))
			f.requireSealed(first)
			f.requireConsistent(1)
			f.runFullPass(testDate)
		}

		f.reopenDays(testDate)
		f.Equal(model.Counts{Recorded: 4, Duplicates: 2, Exceptions: 3}, f.runFullPass(testDate).Counts)
		f.Equal(ledger{"a 1, b 1, new 1"}, f.readLedger(1))
		f.Equal([]string{
			"bad invalid: it is torn",
			"b conflict: a different statement is stored under this ID",
			"new conflict: a different statement is stored under this ID",
		}, f.describeOpenExceptions())
		f.requireConsistent(1)
	})

	t.Run("holds_rows_for_date_without_statements", func(t *testing.T) {
		f := newPooledFixture(t)
		expectedSeal := f.closeBooks(testDate.AddDays(5))
		f.Equal(model.Counts{Exceptions: 1}, f.feedAndRun("a 1").Counts)
		f.requireSealed(expectedSeal)
	})

	t.Run("trips_no_flag_guard_and_accepts_duplicates", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("a 1")
		f.closeBooks(testDate)
		f.NoError(f.DB.SetFlag(f.Ctx, flags.Rule{Name: "insert-first", GuardSample: 1}, onCallAuthor))
		f.Equal(model.Counts{Recorded: 1, Duplicates: 1, Exceptions: 1}, f.feedAndRun("a 1", "new 1").Counts)
		f.Zero(f.QueryValue[int](`SELECT sum(exceptions) FROM daybook.flag_counts`))
	})

	t.Run("held_row_can_be_dismissed_but_not_replace", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("a 1")
		expectedSeal := f.closeBooks(testDate)
		f.feedAndRun("a 2", "new 1")

		f.requireClosedError(f.decideOldest("replaced"))
		_, err := correct.DecideDay(f.Ctx, f.newDeployment(), correct.DecideDayInput{
			Resolution:      model.Replaced,
			Author:          controllerAuthor,
			ExceptionFilter: db.ExceptionFilter{Date: testDate},
		})
		f.requireClosedError(err)
		f.Zero(f.replaceAllConflicts())
		f.NoError(f.decideOldest("kept"))

		f.ErrorContains(f.decideOldest("replaced"), "arrived while its day was closed")
		f.NoError(f.decideOldest("dismissed"))
		f.requireSealed(expectedSeal)
		f.reopenDays(testDate)
		f.runFullPass(testDate)
		f.Equal(ledger{"a 1"}, f.readLedger(1), "a dismissal is final")
		f.Equal(expectedSeal, f.closeBooks(testDate))
	})

	t.Run("rejects_replacement_that_moves_statement_out", func(t *testing.T) {
		f := newPooledFixture(t)
		next := testDate.AddDays(1)
		f.recordLedger(ledger{"moves 1", "stays 1"})
		expectedSeal := f.closeBooks(testDate)
		f.listAndRun(next, ledger{"", "moves 1, stays 2"}.newLister(next))

		f.requireClosedError(f.decideOldest("replaced"))
		closed, err := f.DB.DecideMatchingExceptions(f.Ctx, newDecision("replaced"), db.ExceptionFilter{Date: next})
		f.NoError(err)
		f.EqualValues(1, closed)
		remaining, err := f.DB.ListConflictsWithClosedDays(f.Ctx, next)
		f.NoError(err)
		f.Len(remaining, 1)
		f.Equal(ledger{"moves 1", "stays 2"}, f.readLedger(2))
		f.requireSealed(expectedSeal)
	})

	t.Run("rejects_entire_void", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"closed 1", "open 1"})
		f.closeBooks(testDate)
		f.requireClosedError(f.voidStatements("open", "closed"))
		f.Equal(ledger{"closed 1", "open 1"}, f.readLedger(2))
		f.NoError(f.voidStatements("open"))
	})

	t.Run("voided_id_can_be_replaced_in_open_day", func(t *testing.T) {
		f := newMirroredFixture(t)
		next := testDate.AddDays(1)
		f.recordLedger(ledger{"a 1"})
		f.NoError(f.voidStatements("a"))
		expectedSeal := f.closeBooks(testDate)
		f.listAndRun(next, ledger{"", "a 2"}.newLister(next))
		f.NoError(f.decideOldest("replaced"))
		f.Equal(ledger{"", "a 2"}, f.readLedger(2))
		f.requireSealed(expectedSeal)
		f.requireConsistent(2)
	})

	t.Run("allows_preview_and_rejects_apply", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		expectedSeal := f.closeBooks(testDate)
		f.setProcessorCredits("2")
		report := f.runPreview()
		f.EqualValues(3, report.Changed)
		f.Equal(testDate, report.ClosedDay)

		f.requireClosedError(f.applyRestatement(report.Number))
		f.Equal("previewed", f.getReport(report.Number).State)
		f.requireSealed(expectedSeal)

		f.reopenDays(testDate)
		f.NoError(f.applyRestatement(report.Number))
		f.Equal(ledger{"a 2, b 2, c 2"}, f.readLedger(1))
		f.NotEqual(expectedSeal, f.closeBooks(testDate))
	})

	t.Run("allows_reconciliation_and_rejects_apply", func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct {
			source ledger
			report string
		}{
			"added":     {ledger{"a 1, new 1", "b 2"}, "1 added, 1 changed, 1 unchanged"},
			"changed":   {ledger{"a 2", "b 2"}, "2 changed"},
			"gone":      {ledger{"", "b 2"}, "1 changed, 1 gone"},
			"moved in":  {ledger{"a 1, b 1", ""}, "1 changed, 1 unchanged"},
			"moved out": {ledger{"", "A 1, a 1, b 2"}, "1 added, 2 changed"}, // A is in a batch before the move
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				f.recordLedger(ledger{"a 1", "b 1"})
				f.Exec(`UPDATE daybook.settings SET batch_rows = 1`)
				expectedSeal := f.closeBooks(testDate)
				report := f.reconcileLedger(c.source)
				f.Equal(c.report, formatCounts(report))

				f.requireClosedError(f.applyAndVoid(report.Number))
				f.Equal(ledger{"a 1", "b 1"}, f.readLedger(2))

				// An apply that began before the closing has already passed that check, so each batch must check again.
				f.Exec(`UPDATE daybook.restatements SET applied_by = 'someone', applied_reason = 'a test'`)
				f.requireClosedError(f.applyAndVoid(report.Number))
				f.requireSealed(expectedSeal)

				f.reopenDays(testDate)
				f.NoError(f.applyAndVoid(report.Number))
				f.Equal(c.source, f.readLedger(2))
			})
		}
	})

	t.Run("gone_statement_blocks_only_apply_with_void", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1", "b 1"})
		f.closeBooks(testDate)
		report := f.reconcileLedger(ledger{"", "b 2"})
		f.NoError(f.applyRestatement(report.Number))
		f.requireClosedError(f.applyAndVoid(report.Number))
		f.Equal(ledger{"a 1", "b 2"}, f.readLedger(2))
	})

	t.Run("rejects_external_writes", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"closed 1", "open 1"})
		expectedSeal := f.closeBooks(testDate)
		for _, sql := range []string{
			insertForeign,
			`UPDATE daybook.statements SET credits = 2`,
			`UPDATE daybook.statements SET business_date = '2026-01-16' WHERE id = 'closed'`,
			`UPDATE daybook.statements SET business_date = '2026-01-15' WHERE id = 'open'`,
			`DELETE FROM daybook.statements WHERE id = 'closed'`,
			`TRUNCATE daybook.statements`,
		} {
			_, err := f.SQL.Exec(f.Ctx, sql)
			f.ErrorContains(err, "2026-01-15 is closed", sql)
		}
		for _, table := range []string{"closings", "sealed_days", "audit_events"} {
			_, err := f.SQL.Exec(f.Ctx, `DELETE FROM daybook.`+table)
			f.ErrorContains(err, "append-only")
		}
		f.requireSealed(expectedSeal)

		// Another program can still write to open days, at any isolation level.
		f.Exec(`
			SET TRANSACTION ISOLATION LEVEL SERIALIZABLE;
			INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
			VALUES ('foreign', '2026-01-16', 'acct', 'EUR', 0, 1, 0, 1);
			DELETE FROM daybook.statements WHERE id = 'open'`)
	})

	t.Run("restores_missing_statement_from_copy", func(t *testing.T) {
		t.Parallel()
		for name, restore := range map[string]func(*fixture){
			"by a run":    func(*fixture) {},
			"by a repair": func(f *fixture) { f.EqualValues(2, f.repairDay(testDate).Restored) },
			"once pruned": func(f *fixture) { f.pruneDay(testDate) },
		} {
			t.Run(name, func(t *testing.T) {
				f := newMirroredFixture(t)
				setDetails := func(details string) {
					f.setProcessor(func(s *statement.Statement) { s.Details = []byte(details) })
				}
				setDetails(`{"processed": "then"}`)
				f.deliverRows([]string{"feeder: plain 1, replaced 1", "feeder: replaced 2", "replace"},
					name == "once pruned")
				expectedSeal, expected := f.closeBooks(testDate), f.dumpStatements()

				f.execWithGuardDisabled(`DELETE FROM daybook.statements`)
				setDetails(`{"processed": "now"}`)
				restore(f)
				f.runIncrementalPass(testDate)
				f.Equal(expected, f.dumpStatements())
				f.requireSealed(expectedSeal)
				f.requireConsistent(1)
			})
		}
	})

	t.Run("reserves_id_of_missing_statement", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("a 1")
		expectedSeal := f.closeBooks(testDate)
		f.execWithGuardDisabled(`DELETE FROM daybook.statements`)
		f.insertPoolRow(testDate.AddDays(1), "a", "another")
		f.Equal(model.Counts{Exceptions: 1}, f.runFullPass(testDate.AddDays(1)).Counts)
		f.runIncrementalPass(testDate)
		f.requireSealed(expectedSeal)
	})

	t.Run("repair_without_copy_requires_reopening", func(t *testing.T) {
		f := newFixture(t)
		f.feedAndRun("lost 1", "altered 1")
		expectedSeal := f.closeBooks(testDate)
		f.Exec(`
			ALTER TABLE daybook.statements DISABLE TRIGGER USER;
			DELETE FROM daybook.statements WHERE id = 'lost';
			UPDATE daybook.statements SET credits = 2`)
		f.NoError(f.runSetup()) // which enables the triggers again

		f.Zero(f.repairDay(testDate))
		f.runFullPass(testDate)
		f.Equal(ledger{"altered 2"}, f.readLedger(1))
		f.Equal([]string{"lost closed: its statement went missing, and cannot be restored: the day is closed"},
			f.describeOpenExceptions())
		f.requireClosedError(f.decideOldest("dismissed"))
		_, err := f.DB.AcceptLosses(f.Ctx, testDate, onCallAuthor)
		f.requireClosedError(err)

		f.reopenDays(testDate)
		f.EqualValues(1, f.repairDay(testDate).Deleted)
		f.runFullPass(testDate)
		f.Equal(expectedSeal, f.closeBooks(testDate))
	})

	t.Run("repair_reverts_updates_and_deletes_voided_statement", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("a 1", "void 1")
		f.NoError(f.voidStatements("void"))
		expectedSeal := f.closeBooks(testDate)
		f.execWithGuardDisabled(`
			UPDATE daybook.statements SET credits = 2;
			INSERT INTO daybook.statements
			SELECT kept.*
			FROM daybook.get_void_record('void'), jsonb_populate_record(NULL::daybook.statements, statement) AS kept`)
		f.Equal(db.RepairResult{Restored: 1, Deleted: 1}, f.repairDay(testDate))
		f.requireSealed(expectedSeal)
	})

	t.Run("is_unchanged_by_repair_of_open_day", func(t *testing.T) {
		t.Parallel()
		for name, releaseID := range map[string]func(*fixture){
			"its ID is void there":       func(f *fixture) { f.NoError(f.voidStatements("foreign")) },
			"its ID has a copy in there": func(f *fixture) { f.deleteStatement("foreign") },
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				f.recordLedger(ledger{"a 1", "foreign 2"})
				releaseID(f)
				f.Exec(insertForeign)
				expectedSeal := f.closeBooks(testDate)
				f.NotEmpty(f.verifyDay(testDate.AddDays(1)))
				f.Zero(f.repairDay(testDate.AddDays(1)))
				f.requireSealed(expectedSeal)
			})
		}
	})

	t.Run("does_not_restore_accepted_loss", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("foreign 2")
		f.deleteStatement("foreign")
		f.Exec(strings.Replace(insertForeign, "2026-01-15", "2026-01-20", 1))
		f.runFullPass(testDate)
		f.NoError(f.decideOldest("dismissed"))
		expectedSeal := f.closeBooks(testDate)

		f.deleteStatement("foreign")
		f.Zero(f.runIncrementalPass(testDate).Damaged)
		f.Zero(f.repairDay(testDate))
		f.requireSealed(expectedSeal)
	})

	t.Run("held_row_precedes_row_sent_after_reopening", func(t *testing.T) {
		f := newPooledFixture(t)
		f.closeBooks(testDate)
		f.feedAndRun("a 100")
		f.reopenDays(testDate)
		f.feedAndRun("a 200")
		f.Equal(ledger{"a 100"}, f.readLedger(1))
		f.replaceAllConflicts()
		f.Equal(ledger{"a 200"}, f.readLedger(1))
	})
}

const insertForeign = `
	INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
	VALUES ('foreign', '2026-01-15', 'acct', 'EUR', 0, 1, 0, 1)`
