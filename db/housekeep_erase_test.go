package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/retention"
	"github.com/daybook/daybook/statement"
)

func TestErasure(t *testing.T) {
	t.Parallel()

	t.Run("redacts_every_table_and_preserves_amounts", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.setFeeProcessor()
		noID := newFeeStatement("", "private", 1)
		f.listAndRun(testDate, newUTCLister(newFeed(
			newFeeStatement("replaced", "private", 1),
			newFeeStatement("voided", "private", 2),
			newFeeStatement("repaired", "private", 3),
			newFeeStatement("rejected", "private", -1),
			noID,
		)))
		f.importAndRun(newFeeStatement("replaced", "private", 4))
		f.EqualValues(1, f.replaceAllConflicts())
		f.NoError(f.decideOldest("dismissed"))
		f.NoError(f.decideOldest("dismissed"))
		f.NoError(f.voidStatements("voided"))
		f.Exec(`UPDATE daybook.statements SET credits = 0 WHERE id = 'repaired'`)
		f.repairDay(testDate)
		f.Exec(`
			INSERT INTO daybook.statements
			    (id, business_date, account, currency, opening, credits, debits, closing, details)
			VALUES ('foreign', $1, 'private', 'EUR', 0, 0, 0, 0, to_jsonb($2::text))`, testDate, secret)
		f.finishReconciliation(
			f.openReconciliationWithRows(newFeeStatement("replaced", "private", 5),
				newFeeStatement("new", "private", 6)),
		)
		failed := f.planFullPass(testDate)
		f.Exec(`UPDATE daybook.listings SET last_error = $1, pass_number = $2`, secret, failed.PassNumber)
		f.NoError(f.DB.FailPass(f.Ctx, testDate, f.now, "the listing failed"))
		f.Exec(`UPDATE daybook.restatements SET listing_error = $1`, secret)
		f.Exec(`INSERT INTO daybook.attempt_states (token, batch, last_error)
		        SELECT token, 1, $1 FROM daybook.restatements`, secret)
		f.runFullPass(testDate)
		expectedSeal, before := f.closeBooks(testDate), f.GetDay(testDate)
		f.Equal([]string{
			"attempt_states", "exceptions", "listings", "passes", "pool", "previewed_changes", "repairs",
			"restatements", "source_rows", "statements", "versions",
		}, f.findTablesContaining(secret))

		f.eraseAccount("private")
		f.Empty(f.findTablesContaining(secret))
		f.Equal("foreign 0, repaired 3, replaced 4", f.describeDebits())
		f.requireSealed(expectedSeal)
		f.requireConsistent(1)
		f.Empty(f.QueryValue[[]string](`SELECT ARRAY(SELECT id FROM mirror WHERE statement ->> 'details' IS NOT NULL)`))
		after := f.GetDay(testDate)
		f.Greater(after.Revision, before.Revision)
		before.Revision = after.Revision
		f.Equal(before, after)
		f.Contains(f.listAuditEvents(), "privacy: erase the account private, with 6 IDs (a request)")
		f.NotContains(f.listProblemKinds(), check.ProblemDamaged)

		verified, err := check.VerifyDay(f.Ctx, f.newDeployment(), check.VerifyInput{First: testDate})
		f.NoError(err)
		f.Equal([]string{"foreign", "repaired", "replaced", "voided"}, verified.ErasedIDs)

		f.reopenDays(testDate)
		f.Equal(expectedSeal, f.closeBooks(testDate), "a closing after the erasure gives the same seal")
	})

	t.Run("preserves_other_accounts", func(t *testing.T) {
		f := newPooledFixture(t)
		f.importAndRun(newFeeStatement("a", "private", 1), newFeeStatement("b", "other", 1),
			newFeeStatement("", "other", 1), newFeeStatement("", "private", 1))
		f.NoError(f.decideOldest("dismissed"))
		f.NoError(f.decideOldest("dismissed"))
		const withDetails = `
			SELECT ARRAY(SELECT account FROM daybook.statements WHERE details IS NOT NULL
			             UNION ALL SELECT account FROM daybook.pool WHERE details IS NOT NULL)`

		dryRun, err := retention.EraseDetails(f.Ctx, f.newDeployment(), retention.EraseInput{Account: "private"})
		f.NoError(err)
		f.Contains(dryRun.TableCounts, db.TableCount{Table: "pool", Rows: 2, WithDetails: 2})
		f.Len(f.QueryValue[[]string](withDetails), 6)
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.erasures`))

		f.eraseAccount("private")
		f.importAndRun(newFeeStatement("later", "private", 1))
		f.ElementsMatch([]string{"other", "other", "other", "private", "private"}, f.QueryValue[[]string](withDetails))

		_, err = retention.EraseDetails(
			f.Ctx,
			f.newDeployment(),
			retention.EraseInput{Account: "privat", Apply: true, Author: privacyOfficerAuthor},
		)
		f.ErrorContains(err, "nothing is stored")
	})

	t.Run("notifies_consumers_once", func(t *testing.T) {
		f := newPooledFixture(t)
		f.addConsumer("caught-up", statement.Date{})
		f.addConsumer("behind", statement.Date{})
		f.importAndRun(newFeeStatement("a", "private", 1))
		f.insertPoolRow(testDate, "plain", "private")
		f.runFullPass(testDate)
		f.readChanges("caught-up", 10)
		f.eraseAccount("private")
		f.eraseAccount("private")

		changes := func(consumer string) []string {
			return f.QueryValue[[]string](`
				SELECT ARRAY(
				    SELECT concat_ws(' ', kind, id, version, details, previous -> 'details')
				    FROM daybook.next_changes($1)
				    WHERE kind <> 'settled'
				)`, consumer)
		}
		f.Equal([]string{"replaced a 2 null"}, changes("caught-up"))
		f.Equal([]string{"recorded a 1", "recorded plain 1", "replaced a 2 null"}, changes("behind"))
	})

	t.Run("fails_while_blocked", func(t *testing.T) {
		t.Parallel()
		conflicting := newFeeStatement("a", "other", 2)
		for name, c := range map[string]struct {
			kind    check.ProblemKind
			prepare func(*fixture)
		}{
			"a waiting row":    {check.ProblemWaiting, func(f *fixture) { f.importStatements(conflicting) }},
			"an open conflict": {check.ProblemExceptions, func(f *fixture) { f.importAndRun(conflicting) }},
			"an invalid row with no ID": {
				check.ProblemExceptions, func(f *fixture) { f.importAndRun(newFeeStatement("", "private", 2)) },
			},
			"a missing statement": {check.ProblemDamaged, func(f *fixture) { f.deleteStatement("a") }},
			"an unnoticed loss":   {check.ProblemDamaged, func(f *fixture) { f.deleteWithoutCopy("a") }},
			"an altered statement": {
				check.ProblemDamaged, func(f *fixture) { f.Exec(`UPDATE daybook.statements SET credits = 1`) },
			},
			"an unfinished reconciliation": {
				retention.ProblemReconciling, func(f *fixture) { f.openReconciliationWithRows(conflicting) },
			},
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				f.importAndRun(newFeeStatement("a", "private", 1))
				c.prepare(f)
				before := f.findTablesContaining(secret)
				refused := f.tryEraseAccount("private")
				f.Len(refused.Problems, 1)
				f.Equal(c.kind, refused.Problems[0].Kind)
				f.Error(refused.Err())

				_, err := f.DB.BeginErasure(f.Ctx, db.ErasureScope{Account: "private", IDs: []string{"a"}},
					controllerAuthor)
				f.ErrorIs(err, db.ErrRefused, "the guard is in SQL too")
				f.Equal(before, f.findTablesContaining(secret))
				f.Empty(f.findTablesContaining("a request"))
			})
		}
	})

	t.Run("manual_redaction_is_damage", func(t *testing.T) {
		f := newPooledFixture(t)
		f.importAndRun(newFeeStatement("a", "private", 1), newFeeStatement("b", "other", 1))
		expectedSeal := f.closeBooks(testDate)
		f.eraseAccount("private")
		f.execWithGuardDisabled(`UPDATE daybook.statements SET details = NULL WHERE id = 'b'`)

		verified, err := check.VerifyDay(
			f.Ctx,
			f.newDeployment(),
			check.VerifyInput{First: testDate, Seal: expectedSeal},
		)
		f.NoError(err)
		f.Equal([]string{"a"}, verified.ErasedIDs)
		f.Len(verified.Findings, 1)
		f.Equal("b altered", *verified.Findings[0].ID+" "+verified.Findings[0].Condition)
		f.ErrorContains(verified.SealCheck.Err(), "differs from the seal")
	})

	t.Run("resent_rows_are_processed_then_redacted", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.setFeeProcessor()
		f.importAndRun(newFeeStatement("a", "private", 1), newFeeStatement("b", "private", -1))
		f.NoError(f.decideOldest("dismissed"))
		f.eraseAccount("private")

		erasedAtTheSender := newFeeStatement("a", "private", 1)
		erasedAtTheSender.Details, erasedAtTheSender.Debits = []byte(`{"fee": 1}`), statement.MustAmount("0")
		f.Equal(model.Counts{Recorded: 1, Duplicates: 2, Exceptions: 1},
			f.importAndRun(newFeeStatement("a", "private", 1), erasedAtTheSender).Counts)
		f.Empty(f.findTablesContaining(secret))

		f.importAndRun(newFeeStatement("a", "private", 7), newFeeStatement("a", "private", -2),
			newFeeStatement("b", "private", 9))
		f.Empty(f.findTablesContaining(secret))
		open := []string{
			"a conflict: a different statement is stored under this ID",
			"a invalid: its text has been erased",
		}
		f.Equal(open, f.describeOpenExceptions())
		f.runFullPass(testDate)
		f.Equal(open, f.describeOpenExceptions(), "a re-run retries neither, because their details are erased")

		f.EqualValues(1, f.replaceAllConflicts())
		f.Equal("a 7, b 9", f.describeDebits())
		f.Empty(f.findTablesContaining(secret))
		f.requireConsistent(1)
	})

	t.Run("relist_adds_only_changed_rows", func(t *testing.T) {
		t.Parallel()
		for name, pruned := range map[string]bool{"from the pool": false, "after a prune": true} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				f.setFeeProcessor()
				list := func(fee int) model.Day {
					return f.listAndRun(testDate, newUTCLister(newFeed(newFeeStatement("a", "private", fee))))
				}
				list(1)
				f.importAndRun(newFeeStatement("a", "private", 2))
				f.replaceAllConflicts()
				f.eraseAccount("private")
				if pruned {
					f.EqualValues(1, f.pruneDay(testDate))
				}
				f.EqualValues(2, list(1).Pool, "the source's row must not reappear as a conflict with the decision")
				f.EqualValues(1, list(3).OpenExceptions)
				f.Empty(f.findTablesContaining(secret))
			})
		}
	})

	t.Run("reconciliation_ignores_erased_details", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.setFeeProcessor()
		f.listAndRun(
			testDate,
			newUTCLister(
				newFeed(newFeeStatement("a", "private", 1), newFeeStatement("b", "private", 2),
					newFeeStatement("c", "private", 3)),
			),
		)
		f.eraseAccount("private")

		report := f.finishReconciliation(
			f.openReconciliationWithRows(newFeeStatement("a", "private", 1), newFeeStatement("b", "private", 5),
				newFeeStatement("c", "private", -1)),
		)
		f.Equal("1 changed, 1 unchanged, 1 rejected", formatCounts(report))
		f.Empty(f.findTablesContaining(secret))
		f.NoError(f.applyRestatement(report.Number))
		f.Equal("a 1, b 5, c 3", f.describeDebits())
		f.Empty(f.findTablesContaining(secret))
		f.requireConsistent(1)
	})

	t.Run("erasure_in_source_changes_no_amount", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setFeeProcessor()
		rows := []statement.Statement{
			newFeeStatement("no fee", "private", 0),
			newFeeStatement("with fee", "private", 3),
		}
		f.listAndRun(testDate, newUTCLister(newFeed(rows...)))
		f.eraseAccount("private")

		rows[0].Details, rows[1].Details = nil, nil
		report := f.finishReconciliation(f.openReconciliationWithRows(rows...))
		f.Equal("1 unchanged, 1 rejected", formatCounts(report))
		f.NoError(f.applyRestatement(report.Number))
		f.Equal([]string{"previewed_changes"}, f.findTablesContaining("no longer gets its erased details"))
		f.Equal("no fee 0, with fee 3", f.describeDebits())

		f.EqualValues(1, f.listAndRun(testDate, newUTCLister(newFeed(rows...))).OpenExceptions,
			"an operator must decide")
		f.Equal("no fee 0, with fee 3", f.describeDebits())
	})

	t.Run("preserves_open_differences", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.setFeeProcessor()
		renamed := newFeeStatement("renamed", "private", 3)
		f.listAndRun(
			testDate,
			newUTCLister(
				newFeed(newFeeStatement("changed", "private", 1), newFeeStatement("gone", "private", 2), renamed),
			),
		)
		renamed.Details = []byte(`{"fee": 3}`)
		report := f.reconcileAsHousekeeping("run", newFeeStatement("changed", "private", 5), renamed)
		f.EqualValues(3, report[0].Count)

		f.eraseAccount("private")
		f.Equal([]string{"changed", "gone"},
			f.QueryValue[[]string](`SELECT array_agg(id ORDER BY id) FROM daybook.list_open_differences()`))
		f.NoError(f.applyAndVoid(report[0].Restatement))
		f.Equal("changed 5, renamed 3", f.describeDebits())
		f.Empty(f.findTablesContaining(secret))
		f.requireConsistent(1)
	})

	t.Run("redacts_reconciliation_rejection_reasons", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setFeeProcessor()
		f.finishReconciliation(
			f.openReconciliationWithRows(newFeeStatement("", "private", -1), newFeeStatement("unknown", "private", -1)),
		)
		f.Equal([]string{"previewed_changes"}, f.findTablesContaining(secret))
		f.importAndRun(newFeeStatement("a", "private", 1))
		f.eraseAccount("private")
		f.Empty(f.findTablesContaining(secret))
	})

	t.Run("redacts_quarantined_row", func(t *testing.T) {
		f := newPooledFixture(t)
		s := newFeeStatement("a", "private", 1)
		f.importAndRun(s)
		f.eraseAccount("private")
		s.Date = testDate.AddDays(90_000)
		f.importStatements(s)
		_, err := f.DB.QuarantineRows(f.Ctx, s.Date, model.Author{Actor: "on-call", Reason: "a mistyped year"})
		f.NoError(err)
		f.Empty(f.findTablesContaining(secret))
	})

	t.Run("reconciliation_records_held_row", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setFeeProcessor()
		f.listAndRun(testDate, newUTCLister(newFeed(newFeeStatement("a", "private", -1))))
		f.NoError(f.decideOldest("dismissed"))
		f.closeBooks(testDate)
		f.eraseAccount("private")
		f.listAndRun(testDate, newUTCLister(newFeed(newFeeStatement("a", "private", 4))))
		f.ErrorContains(f.decideOldest("replaced"), "resend the row or reconcile the day")

		f.reopenDays(testDate)
		f.NoError(
			f.applyRestatement(
				f.finishReconciliation(f.openReconciliationWithRows(newFeeStatement("a", "private", 4))).Number,
			),
		)
		f.Equal("a 4", f.describeDebits())
		f.Empty(f.findTablesContaining(secret))
	})

	t.Run("preview_skips_erased_statements", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setFeeProcessor()
		f.importAndRun(newFeeStatement("a", "private", 1), newFeeStatement("b", "other", 2))
		var processed []string
		f.setProcessor(func(s *statement.Statement) {
			s.Debits, processed = statement.MustAmount("50"), append(processed, s.ID)
		})
		earlier := f.runPreview()
		f.eraseAccount("private")

		processed = nil
		f.Equal("1 changed, 1 skipped", formatCounts(f.runPreview()))
		f.Equal([]string{"b"}, processed)
		f.NoError(f.applyRestatement(earlier.Number))
		f.Equal("a 1, b 50", f.describeDebits())
	})

	t.Run("restores_statement_only_from_copy", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.setFeeProcessor()
		f.importAndRun(newFeeStatement("a", "private", 1))
		f.eraseAccount("private")
		f.setProcessor(func(*statement.Statement) { t.Error("the Processor was called") })
		for _, deleteStatement := range []func(string){f.deleteStatement, f.deleteWithoutCopy} {
			deleteStatement("a")
			f.runFullPass(testDate)
			f.Equal("a 1", f.describeDebits())
			f.requireConsistent(1)
		}

		f.deleteWithoutCopy("a")
		f.Exec(`DELETE FROM daybook.versions`)
		f.runFullPass(testDate)
		f.Equal([]string{"a invalid: its statement went missing, and cannot be restored: its text has been erased"},
			f.describeOpenExceptions())
	})

	t.Run("moved_statement_keeps_both_days_consistent", func(t *testing.T) {
		f := newMirroredFixture(t)
		moved := newFeeStatement("a", "private", 1)
		f.importAndRun(moved)
		moved.Date = testDate.AddDays(1)
		f.importStatements(moved)
		f.runFullPass(moved.Date)
		f.NoError(f.decideOldest("replaced"))
		f.eraseAccount("private")
		f.requireConsistent(2)
	})

	t.Run("redacts_error_after_resent_row_is_handled", func(t *testing.T) {
		f := newPooledFixture(t)
		f.importAndRun(newFeeStatement("a", "private", 1))
		f.eraseAccount("private")
		f.importStatements(newFeeStatement("a", "private", 1))
		failing := f.planFullPass(testDate)
		f.NoError(
			f.DB.NewBatchAttemptState(model.Batch{Date: testDate, PassID: failing.PassID, Number: 1}).
				RecordError(f.Ctx, secret),
		)
		f.NoError(f.DB.FailPass(f.Ctx, testDate, f.now, "a batch failed"))
		f.Equal([]string{"passes", "pool"}, f.findTablesContaining(secret))

		f.runFullPass(testDate)
		f.Empty(f.findTablesContaining(secret))
	})

	t.Run("redacted_row_is_not_probe_row", func(t *testing.T) {
		f := newPooledFixture(t)
		f.importAndRun(newFeeStatement("a", "private", 1))
		f.eraseAccount("private")
		rows, err := f.DB.FindProbeRow(f.Ctx, testDate)
		f.NoError(err)
		f.Empty(rows)
	})
}
