package db_test

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
)

func TestIncrementalPass(t *testing.T) {
	t.Parallel()

	// An incremental pass is any pass that is not a full pass. This test counts the rows of each large table that it
	// reads or updates to record one late row.
	t.Run("reads_only_new_rows", func(t *testing.T) {
		f := newFixture(t)
		const size = 2000
		f.LoadPool(sample.Pool{Date: testDate, Statements: size})
		// These rows are incomplete, so they become retryable exceptions.
		f.Exec(`INSERT INTO daybook.pool (id, business_date) SELECT generate_series(1, $2), $1`, testDate, size)
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 2*size, model.Author{Actor: "feeder"}))
		f.EqualValues(size, f.runFullPass(testDate).OpenExceptions)
		f.insertPoolRow(testDate, "late", "acct")
		f.Exec(`ANALYZE`)

		countRowsAccessed := func(sql string, args ...any) (rows map[string]int) {
			tx := f.BeginTx()
			const counts = `
				SELECT jsonb_object_agg(relname, seq_tup_read + n_tup_upd + (
				    SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index WHERE indrelid = relid))
				FROM pg_stat_xact_user_tables
				WHERE relname IN ('pool', 'statements', 'exceptions')`
			var before map[string]int // a session's counts may not have been flushed since its last transaction
			f.NoError(tx.QueryRow(f.Ctx, counts).Scan(&before))
			_, err := tx.Exec(f.Ctx, sql, args...)
			f.NoError(err)
			f.NoError(tx.QueryRow(f.Ctx, counts).Scan(&rows))
			f.NoError(tx.Rollback(f.Ctx))
			f.Len(rows, 3)
			for table := range rows {
				rows[table] -= before[table]
			}
			return rows
		}
		const plan = `SELECT daybook.plan_pass($1, 'run', now() + interval '1 minute', $2, false, NULL)`
		f.Greater(countRowsAccessed(plan, testDate, false)["pool"], size, "a re-run")
		for _, table := range []string{"pool", "statements"} {
			f.Less(countRowsAccessed(plan, testDate, true)[table], 100, table)
		}

		planned := f.planRequest(model.PassRequest{Date: testDate, IfUnsettled: true})
		f.EqualValues(1, planned.Rows)
		f.writeBatch(f.readBatch(testDate, planned, 1))
		const settle = `SELECT daybook.settle_pass($1, $2, $3)`
		for table, rows := range countRowsAccessed(settle, testDate, planned.PassNumber, planned.Token) {
			f.Less(rows, 100, table)
		}
	})

	t.Run("retries_exceptions_only_after_interrupted_rerun", func(t *testing.T) {
		f := newPooledFixture(t)
		f.rejectAccount("odd")
		f.insertPoolRow(testDate, "a", "odd")
		f.runIncrementalPass(testDate)
		f.rejectAccount("none")
		f.insertPoolRow(testDate, "b", "acct")
		f.EqualValues(1, f.runIncrementalPass(testDate).OpenExceptions)

		f.planFullPass(testDate)
		f.NoError(f.DB.FailPass(f.Ctx, testDate, f.now, "cancelled"))
		f.Zero(f.runIncrementalPass(testDate).OpenExceptions)
		f.insertPoolRow(testDate, "c", "acct")
		f.True(f.planRequest(model.PassRequest{Date: testDate, IfUnsettled: true}).OnlyNew)
	})

	t.Run("detects_every_kind_of_deletion", func(t *testing.T) {
		f := newPooledFixture(t)
		for i, deletion := range []string{
			`DELETE FROM daybook.statements WHERE id = '%s'`,
			`SET LOCAL session_replication_role = replica; DELETE FROM daybook.statements WHERE id = '%s'`,
			`UPDATE daybook.statements SET id = 'renamed' WHERE id = '%s'`,
			`TRUNCATE daybook.statements -- with %s`,
		} {
			date, id := testDate.AddDays(i), fmt.Sprint(i)
			f.insertPoolRow(date, id, "first")
			f.runIncrementalPass(date)
			f.Exec(fmt.Sprintf(deletion, id))
			f.insertPoolRow(date, id, "second")
			f.EqualValues(1, f.runIncrementalPass(date).OpenExceptions, deletion)
			f.Equal("first 0", f.describeStatement(id), deletion)
		}
	})

	t.Run("detects_concurrent_deletion_in_next_pass", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate, "a", "acct")
		f.insertPoolRow(testDate, "b", "acct")
		f.runIncrementalPass(testDate)
		f.deleteStatement("b")
		open := f.BeginTx()
		_, err := open.Exec(f.Ctx, `DELETE FROM daybook.statements WHERE id = 'a'`)
		f.NoError(err)
		f.insertPoolRow(testDate, "c", "acct")
		f.runIncrementalPass(testDate)
		f.NoError(open.Commit(f.Ctx))

		f.insertPoolRow(testDate, "d", "acct")
		f.runIncrementalPass(testDate)
		f.Empty(f.verifyDay(testDate))
	})

	t.Run("closes_corrected_and_repeated_exceptions", func(t *testing.T) {
		f := newPooledFixture(t)
		f.rejectAccount("odd")
		for id := range 10 {
			f.insertPoolRow(testDate, fmt.Sprint(id), "odd")
		}
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 12, model.Author{Actor: "feeder"}))
		f.runIncrementalPass(testDate)
		f.insertPoolRow(testDate, "1", "acct")
		f.insertPoolRow(testDate, "2", "odd")
		f.insertPoolRow(testDate, "new", "odd")
		d := f.runIncrementalPass(testDate)
		f.EqualValues(10, d.OpenExceptions)
		f.EqualValues(1, d.Shortfall)
		closed := f.QueryValue[string](
			`SELECT string_agg(id || ' ' || resolution, ', ' ORDER BY id) FROM daybook.exceptions`,
		)
		f.Equal("1 corrected, 2 repeated", closed)
	})

	t.Run("finds_late_commit_in_any_seq_gap", func(t *testing.T) {
		f := newPooledFixture(t)
		for i, gapCount := range []int{3, 1100} {
			date := testDate.AddDays(2 * i)
			f.insertPoolRow(date, fmt.Sprint("first", i), "acct")
			slow := f.BeginTx()
			_, err := slow.Exec(f.Ctx, `INSERT INTO daybook.pool (id, business_date) VALUES ('slow', $1)`, date)
			f.NoError(err)
			f.Exec(`
				INSERT INTO daybook.pool (id, business_date)
				SELECT n, $1::date + n % 2
				FROM generate_series(1, 2 * $2) AS n`, date, gapCount)
			f.Equal(model.Settled, f.runIncrementalPass(date).State)
			// SettlePass stores the set of handled rows only if it has few gaps, and this test must cover both cases.
			stored := f.QueryValue[bool](`SELECT handled_through > 0 FROM daybook.day_totals WHERE business_date = $1`,
				date)
			f.Equal(gapCount < 1000, stored)

			f.NoError(slow.Commit(f.Ctx))
			f.EqualValues(1, f.QueryValue[int](`SELECT waiting FROM daybook.days WHERE business_date = $1`, date))
			f.EqualValues(gapCount+2, f.runIncrementalPass(date).Pool)
		}
	})
}
