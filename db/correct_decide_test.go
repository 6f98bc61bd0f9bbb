package db_test

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

func TestDecideExceptions(t *testing.T) {
	t.Parallel()

	t.Run("equal_resend_opens_no_second_exception", func(t *testing.T) {
		f := newPooledFixture(t)
		invalid := `
			INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
			VALUES ('bad', $1, $2, '???', 0, 0, 0)`
		f.insertPoolRow(testDate, "a", "first")
		f.insertPoolRow(testDate, "a", "second")
		f.insertPoolRow(testDate, "a", "third")
		f.Exec(invalid, testDate, "acct")
		f.EqualValues(3, f.runFullPass(testDate).OpenExceptions)

		f.insertPoolRow(testDate, "a", "second")
		f.Exec(invalid, testDate, "acct")
		plan := f.planFullPass(testDate)
		f.writeBatch(f.readBatch(testDate, plan, 1))
		raised, err := f.DB.SettlePass(f.Ctx, testDate, plan.PassID)
		f.NoError(err)
		f.Zero(raised, "a repeat must not raise an alarm")
		f.Exec(invalid, testDate, "another")
		d := f.runFullPass(testDate)
		f.Equal([]int64{6, 4}, []int64{d.Exceptions, d.OpenExceptions})

		closed, err := f.DB.DecideMatchingExceptions(f.Ctx, newDecision("replaced"), db.ExceptionFilter{Date: testDate})
		f.NoError(err)
		f.EqualValues(2, closed, "an invalid row cannot replace anything")
		f.Equal("second 0", f.describeStatement("a"), "it was sent last")
	})

	t.Run("retry_completes_partial_decision", func(t *testing.T) {
		f := newPooledFixture(t)
		for _, account := range []string{"first", "second"} {
			f.insertPoolRow(testDate, "a", account)
			f.insertPoolRow(testDate, "b", account)
		}
		f.runFullPass(testDate)
		f.NoError(f.decideRow(3, "replaced"))
		done, err := f.DB.DecideExceptions(f.Ctx, newDecision("replaced"), 3, 4, 4)
		f.NoError(err)
		f.Equal(3, done)
		f.Equal(4, f.QueryValue[int](`SELECT count(*) FROM daybook.versions`))
		f.ErrorContains(f.decideRow(3, "kept"), "already closed, as replaced")
		f.ErrorContains(f.decideRow(1, "kept"), "has no exception")
	})

	t.Run("locks_exclusively_only_during_pass", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate, "a", "first")
		f.insertPoolRow(testDate, "a", "second")
		f.runFullPass(testDate)
		getLockMode := func() string {
			tx, err := f.SQL.Begin(f.Ctx)
			f.NoError(err)
			defer func() { f.NoError(tx.Rollback(f.Ctx)) }()
			_, err = tx.Exec(f.Ctx,
				`SELECT daybook.resolve_exceptions('2026-01-15', '{2}', true, 'kept', NULL, 'on-call', 'a test', 0)`)
			f.NoError(err)
			session := tx.Conn().PgConn().PID()
			return f.QueryValue[string](`SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = $1`, session)
		}
		f.Equal("ShareLock", getLockMode())
		f.planFullPass(testDate)
		f.Equal("ExclusiveLock", getLockMode())
	})

	t.Run("bulk_preserves_earlier_decisions_and_matches_dry_run", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setProcessorCredits("1")
		for _, account := range []string{"first", "right", "typo", "right"} {
			f.insertPoolRow(testDate, "a", account)
		}
		f.insertPoolRow(testDate, "lost", "first")
		f.runFullPass(testDate)
		f.NoError(f.decideRow(2, "replaced"))
		f.deleteStatement("lost")
		f.setProcessorCredits("2")
		f.insertPoolRow(testDate, "lost", "waits for the loss to be decided")
		f.runFullPass(testDate)

		groups, err := f.DB.ListExceptionGroups(f.Ctx, db.ExceptionFilter{Date: testDate}, "replaced")
		f.NoError(err)
		f.Len(groups, 1)
		closed, err := f.DB.DecideMatchingExceptions(f.Ctx, newDecision("replaced"), db.ExceptionFilter{Date: testDate})
		f.NoError(err)
		f.Equal(groups[0].Exceptions, closed)
		f.Equal([]string{"right 1", "first 2"}, []string{f.describeStatement("a"), f.describeStatement("lost")})
	})

	t.Run("merged_exceptions_do_not_mask_new_one", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate, "a", "acct")
		f.insertPoolRow(testDate, "a", "acct")
		requests := 0
		f.setProcessor(
			func(s *statement.Statement) { requests++; s.Reject(fmt.Sprint("no answer to request ", requests)) },
		)
		f.EqualValues(2, f.runFullPass(testDate).OpenExceptions)

		f.setProcessor(func(s *statement.Statement) { s.Reject("not in the ledger") })
		f.insertPoolRow(testDate, "new", "acct")
		plan := f.planFullPass(testDate)
		f.writeBatch(f.readBatch(testDate, plan, 1))
		raised, err := f.DB.SettlePass(f.Ctx, testDate, plan.PassID)
		f.NoError(err)
		f.EqualValues(1, raised)
	})
}
