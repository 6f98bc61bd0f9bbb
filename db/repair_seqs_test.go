package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

func TestPassTokenFencesRolledBackPass(t *testing.T) {
	f := newFixture(t)
	f.LoadPool(sample.Pool{Date: testDate, Statements: 10})
	rolledBack := f.planFullPass(testDate)
	staleBatch := f.readBatch(testDate, rolledBack, 1)
	f.Exec(`TRUNCATE daybook.passes, daybook.batches`)
	plan := f.planFullPass(testDate)
	f.Equal(rolledBack.PassNumber, plan.PassNumber)

	_, err := f.DB.WriteBatch(f.Ctx, staleBatch, "eu")
	f.ErrorIs(err, db.ErrStale)
	f.writeBatch(f.readBatch(testDate, plan, 1))
	_, err = f.DB.ReadBatch(f.Ctx, staleBatch.Batch, new(db.Batch))
	f.ErrorIs(err, db.ErrStale, "the receipt belongs to the later pass")
	_, err = f.DB.SettlePass(f.Ctx, testDate, rolledBack.PassID)
	f.ErrorIs(err, db.ErrStale)
}

func TestReusedSeqs(t *testing.T) {
	t.Parallel()

	t.Run("concurrent_plans_overwrite_nothing", func(t *testing.T) {
		f := newFixture(t)
		next := testDate.AddDays(1)
		f.Exec(`INSERT INTO daybook.pool (id, business_date, seq) OVERRIDING SYSTEM VALUE
		        VALUES ('a', $1, 1), ('b', $2, 1)`, testDate, next)
		commit := f.execWithDeferredCommit(
			`SELECT daybook.plan_pass('2026-01-16', 'run', '2026-01-17', false, false, NULL)`,
		)
		f.runFullPass(testDate)
		commit()
		token := f.QueryValue[*string](`SELECT token FROM daybook.passes WHERE business_date = $1`, next)
		_, err := f.DB.WriteBatch(f.Ctx, f.readBatch(next, model.Plan{PassNumber: 1, Token: token}, 1), "eu")
		f.ErrorIs(err, db.ErrReusedSeqs)

		f.NoError(f.runSetup())
		f.EqualValues(1, f.runFullPass(next).OpenExceptions)
		f.Equal("a b", f.QueryValue[string](`SELECT string_agg(id, ' ' ORDER BY seq) FROM daybook.exceptions`))
	})

	t.Run("interleaved_days_are_not_reported", func(t *testing.T) {
		f := newPooledFixture(t)
		for range 2 {
			f.Exec(`INSERT INTO daybook.pool (id, business_date)
			        SELECT n, $1::date + n % 2 FROM generate_series(1, 10) AS n`, testDate)
			f.Equal(model.Settled, f.runFullPass(testDate).State)
			defects, err := f.DB.FindDefects(f.Ctx)
			f.NoError(err)
			f.Empty(defects.ReusedSeqs)
			f.False(defects.SequenceIsBehind)
			f.Equal(model.Settled, f.runFullPass(testDate.AddDays(1)).State)
		}
	})

	t.Run("detects_seqs_used_by_format_1", func(t *testing.T) {
		t.Parallel()
		f := newFormatOneFixture(t)
		f.NoError(testdeploy.ExecFiles(f.Ctx, f.SQL, "testdata/format-1/rows.sql"))
		f.NoError(f.runSetup())
		pruned, fresh := testDate.AddDays(1), testDate.AddDays(9)
		f.Exec(`INSERT INTO daybook.pool (id, business_date, seq) OVERRIDING SYSTEM VALUE
		        VALUES ('late', $1, (SELECT min(lower(recorded_seqs)) FROM daybook.receipts WHERE business_date = $1)),
		               ('new', $2, 1)`, pruned, fresh)
		defects, err := f.DB.FindDefects(f.Ctx)
		f.NoError(err)
		f.Equal([]statement.Date{pruned, fresh}, defects.ReusedSeqs)
	})

	t.Run("setup_renumbers_row_skipped_by_format_1", func(t *testing.T) {
		t.Parallel()
		for name, leftoverSQL := range map[string]string{
			"of a wholly pruned day": ``,
			"of a partly pruned day": `
				INSERT INTO daybook.pool (id, business_date, seq) OVERRIDING SYSTEM VALUE
				SELECT id, business_date, pool_seq
				FROM daybook.statements
				WHERE business_date = '2026-01-16'
				ORDER BY pool_seq DESC
				LIMIT 1;
				UPDATE daybook.day_totals SET pruned = pruned - 1 WHERE pruned > 0;`,
		} {
			f := newFormatOneFixture(t)
			f.NoError(testdeploy.ExecFiles(f.Ctx, f.SQL, "testdata/format-1/rows.sql"))
			f.Exec(leftoverSQL + `
				INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits, seq)
				OVERRIDING SYSTEM VALUE
				SELECT 'late', '2026-01-16', 'acct', 'EUR', 0, 0, 0, min(pool_seq)
				FROM daybook.statements
				WHERE business_date = '2026-01-16'`)
			f.NoError(f.runSetup())
			f.setProcessor(func(*statement.Statement) {})
			f.Equal(model.Counts{Recorded: 11, Duplicates: 1}, f.runFullPass(testDate.AddDays(1)).Counts, name)
			f.Empty(f.verifyDay(testDate.AddDays(1)), name)
		}
	})
}
