package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/retention"
)

// beginExpiry closes and expires testDate, without deleting its rows.
func (f *fixture) beginExpiry() {
	f.closeBooks(testDate)
	f.Exec(`UPDATE daybook.settings SET keep_statements = '30d'`)
	f.True(f.QueryValue[bool](`SELECT daybook.expire_day($1)`, testDate))
}

func TestErasureConcurrency(t *testing.T) {
	t.Parallel()

	t.Run("does_not_mask_new_damage", func(t *testing.T) {
		f := newPooledFixture(t)
		f.importAndRun(newFeeStatement("a", "private", 1))
		number, err := f.DB.BeginErasure(f.Ctx, db.ErasureScope{IDs: []string{"a"}}, privacyOfficerAuthor)
		f.NoError(err)
		f.Exec(`UPDATE daybook.statements SET credits = 1`)
		f.ErrorIs(f.DB.EraseIDs(f.Ctx, number, []string{"a"}), db.ErrRefused)
		f.ElementsMatch([]check.ProblemKind{check.ProblemDamaged, check.ProblemErasureUnfinished}, f.listProblemKinds())

		f.repairDay(testDate)
		_, err = retention.EraseDetails(
			f.Ctx,
			f.newDeployment(),
			retention.EraseInput{ID: "a", Apply: true, Author: privacyOfficerAuthor},
		)
		f.NoError(err)
		f.Empty(f.listProblemKinds())
		f.Empty(f.findTablesContaining(secret))
	})

	t.Run("covers_in_flight_write", func(t *testing.T) {
		f := newPooledFixture(t)
		f.importAndRun(newFeeStatement("a", "private", 1))
		report := f.finishReconciliation(
			f.openReconciliationWithRows(newFeeStatement("a", "private", 1), newFeeStatement("b", "private", 2)),
		)
		f.Equal("1 added, 1 unchanged", formatCounts(report))
		number, err := f.DB.BeginErasure(f.Ctx, db.ErasureScope{IDs: []string{"b"}}, privacyOfficerAuthor)
		f.NoError(err)

		applying := f.execUncommitted(`SELECT daybook.apply_restatement(1, false, 'applier', 'a test')`)
		f.NoError(f.commitWhileBlocked(applying, func() error { return f.DB.EraseIDs(f.Ctx, number, []string{"b"}) }))
		f.Equal([]string{"a"},
			f.QueryValue[[]string](`SELECT array_agg(id) FROM daybook.statements WHERE details IS NOT NULL`))
	})

	t.Run("concurrent_writers_store_no_details", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("other 1")
		report := f.finishReconciliation(f.openReconciliationWithRows(newFeeStatement("applied", "private", 1)))
		_, err := f.DB.BeginErasure(f.Ctx, db.ErasureScope{Account: "private", IDs: []string{"applied"}},
			controllerAuthor)
		f.NoError(err)
		f.importStatements(newFeeStatement("written", "private", 1))
		plan := f.planFullPass(testDate)
		batch := f.readBatch(testDate, plan, 1)

		marking := f.execUncommitted(`SELECT daybook.erase_ids(1, '{applied, written}')`)
		f.NoError(f.commitWhileBlocked(marking, func() error {
			_, err := f.DB.WriteBatch(f.Ctx, batch, "eu")
			return err
		}))
		f.writeAndSettle(testDate, model.Plan{PassID: plan.PassID})
		f.NoError(f.applyRestatement(report.Number))
		f.Equal("applied 0, other 0, written 0", f.describeDebits())
		f.Empty(f.findTablesContaining(secret))
	})

	t.Run("new_row_keeps_details_until_processed", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setFeeProcessor()
		f.importAndRun(newFeeStatement("a", "private", 1))
		number, err := f.DB.BeginErasure(f.Ctx, db.ErasureScope{IDs: []string{"a"}}, privacyOfficerAuthor)
		f.NoError(err)
		f.importStatements(newFeeStatement("a", "private", 7))
		f.NoError(f.DB.EraseIDs(f.Ctx, number, []string{"a"}))

		f.runFullPass(testDate)
		f.EqualValues(1, f.replaceAllConflicts())
		f.Equal("a 7", f.describeDebits())
		f.Empty(f.findTablesContaining(secret))
	})

	t.Run("waits_for_preview_batch", func(t *testing.T) {
		f := newPooledFixture(t)
		f.importAndRun(newFeeStatement("a", "private", 1))
		f.runPreview()
		number, err := f.DB.BeginErasure(f.Ctx, db.ErasureScope{IDs: []string{"a"}}, privacyOfficerAuthor)
		f.NoError(err)

		previewing := f.execUncommitted(`
			SELECT daybook.lock_preview(number, token, _shared => true) FROM daybook.restatements;
			INSERT INTO daybook.previewed_changes (restatement, batch, version, was, processed_row)
			SELECT 1, 1, 1, daybook.convert_to_processed_row(s), daybook.convert_to_processed_row(s)
			FROM daybook.statements AS s`)
		f.NoError(f.commitWhileBlocked(previewing, func() error { return f.DB.EraseIDs(f.Ctx, number, []string{"a"}) }))
		f.Empty(f.findTablesContaining(secret))
	})
}

func TestExpiryConcurrency(t *testing.T) {
	t.Parallel()

	t.Run("detects_in_flight_blocker", func(t *testing.T) {
		t.Parallel()
		for name, sql := range map[string]string{
			"a consumer":  `SELECT daybook.subscribe('ledger', '2026-01-01')`,
			"a reopening": `SELECT daybook.reopen_days('2026-01-15', 'controller', 'a test')`,
			"a plan":      `SELECT daybook.plan_pass('2026-01-15', 'run', now() + '1 day', false, false, NULL)`,
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				f.recordLedger(ledger{"a 1"})
				f.closeBooks(testDate)
				f.Exec(`UPDATE daybook.settings SET keep_statements = '30d'`)
				f.NoError(f.commitWhileBlocked(f.execUncommitted(sql), func() error {
					_, err := f.DB.ExpireDay(f.Ctx, testDate)
					return err
				}))
				f.False(f.GetDay(testDate).Expired)
			})
		}
	})

	t.Run("rerun_records_id_reused_before_deletion", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1"})
		f.beginExpiry()
		f.EqualValues(1, f.listAndRun(nextDay, ledger{"", "a 2"}.newLister(nextDay)).OpenExceptions)
		f.runExpiry()
		f.Zero(f.runFullPass(nextDay).OpenExceptions)
		f.Equal(ledger{"", "a 2"}, f.readLedger(2))
	})

	t.Run("deletes_rows_of_concurrent_erasure", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`
			INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
			SELECT n, $1, 'other', 'EUR', 0, 0, 0, 0
			FROM generate_series(1, daybook.get_expiry_batch_size()) AS n`, testDate)
		f.importAndRun(newFeeStatement("a", "private", 1))
		f.beginExpiry()
		for !f.QueryValue[bool](`SELECT is_at_statements FROM daybook.expired_days`) {
			f.True(f.QueryValue[bool](`SELECT daybook.delete_expired_batch()`))
		}
		f.eraseAccount("private")
		f.Contains(f.findTablesContaining("private"), "versions")
		f.runExpiry()
		f.Equal([]string{"erasures"}, f.findTablesContaining("private"))
	})

	t.Run("preserves_concurrent_replacement_of_voided_id", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("a 1")
		f.NoError(f.voidStatements("a"))
		f.beginExpiry()
		for f.QueryValue[bool](`SELECT EXISTS (SELECT FROM daybook.pool)`) { // the versions are next
			f.True(f.QueryValue[bool](`SELECT daybook.delete_expired_batch()`))
		}
		f.listAndRun(nextDay, ledger{"", "a 2"}.newLister(nextDay))

		replacing := f.execUncommitted(`
			SELECT daybook.resolve_exceptions(business_date, ARRAY[seq], true, 'replaced',
			                                  NULL, 'on-call', 'a test', NULL)
			FROM daybook.exceptions`)
		f.NoError(f.commitWhileBlocked(replacing, func() error {
			_, err := retention.ExpireDueDays(f.Ctx, f.newDeployment(), "run")
			return err
		}))
		f.Equal(ledger{"", "a 2"}, f.readLedger(2))
		f.Equal([]int{1, 2, 3}, f.QueryValue[[]int](`SELECT array_agg(version ORDER BY version) FROM daybook.versions`))
	})
}
