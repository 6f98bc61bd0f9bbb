package db_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
)

func TestSchemaVersion(t *testing.T) {
	t.Parallel()

	t.Run("rejects_running_program_after_upgrade", func(t *testing.T) {
		f := newFixture(t)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 10})
		plan := f.planFullPass(testDate)
		batch := f.readBatch(testDate, plan, 1)
		f.NoError(f.openNextRelease(nil).runSetup())

		_, readyErr := f.DB.CheckReadiness(f.Ctx, false)
		for _, err := range []error{readyErr, f.DB.CheckSchema(f.Ctx), f.runSetup()} {
			f.ErrorIs(err, db.ErrNewerSchema)
		}
		_, planErr := f.DB.PlanPass(f.Ctx, "run", model.PassRequest{Date: testDate.AddDays(1), RequestedAt: f.now})
		_, writeErr := f.DB.WriteBatch(f.Ctx, batch, "eu")
		_, settleErr := f.DB.SettlePass(f.Ctx, testDate, plan.PassID)
		for _, err := range []error{planErr, writeErr, settleErr} {
			f.Error(err)
			f.Contains(db.RedactError(err), `deploy the release that last ran "starter setup"`)
		}
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.statements`))
	})

	// Like the programs of formats 1 to 3, the owner's session here declares no version.
	t.Run("is_required_by_every_write_function", func(t *testing.T) {
		f := newFixture(t)
		calls := f.QueryValue[[]string](`
			SELECT array_agg(format('SELECT %s(%s)', oid::regproc, (
			    SELECT string_agg('NULL', ', ') FROM generate_series(1, pronargs)
			)))
			FROM pg_proc
			WHERE pronamespace = 'daybook'::regnamespace
			  AND prosecdef AND provolatile = 'v' AND prorettype <> 'trigger'::regtype
			  -- Users call these in their own SQL.
			  AND proname NOT IN ('expect', 'subscribe', 'add_consumer', 'unsubscribe',
			                      'next_changes', 'peek_changes')`)
		f.Greater(len(calls), 50)
		session := f.connectAsOwner()
		for _, call := range calls {
			_, err := session.Exec(f.Ctx, call)
			assert.ErrorContains(t, err, "this program declares none", call)
		}
	})

	t.Run("is_not_required_for_user_sql", func(t *testing.T) {
		f := newFixture(t)
		f.insertPoolRow(testDate, "a", "acct")
		f.insertPoolRow(testDate, "b", "acct")
		f.runFullPass(testDate)
		_, err := f.connectAsOwner().Exec(f.Ctx, `
			INSERT INTO daybook.pool (id, business_date) VALUES ('c', '2026-01-16');
			SELECT daybook.expect('2026-01-16', 1), daybook.subscribe('ledger', '2026-01-01');
			SELECT FROM daybook.peek_changes('ledger');
			SELECT FROM daybook.next_changes('ledger');
			SELECT FROM daybook.days, daybook.consumers, daybook.audit_log;
			UPDATE daybook.settings SET name = 'by hand';
			UPDATE daybook.statements SET region = 'by hand' WHERE id = 'a';
			DELETE FROM daybook.statements WHERE id = 'b';
			TRUNCATE daybook.statements`)
		f.NoError(err)
	})

	t.Run("upgrade_waits_for_in_flight_write", func(t *testing.T) {
		f := newFixture(t)
		next := f.openNextRelease(map[string]string{"migrations/09001_table.sql": `CREATE TABLE daybook.added ();`})
		commit := f.execWithDeferredCommit(`SELECT daybook.record_housekeeping('in progress')`)
		done := make(chan error, 1)
		go func() { done <- next.runSetup() }()
		f.waitForBlockOrResult(done)

		f.False(f.QueryValue[bool](`SELECT to_regclass('daybook.added') IS NOT NULL`))
		f.ErrorIs(f.DB.CheckSchema(f.Ctx), db.ErrNewerSchema)
		commit()
		f.NoError(<-done)
	})
}
