package db_test

import (
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
)

func TestPruneDay(t *testing.T) {
	t.Parallel()

	t.Run("deletes_only_final_rows_of_append_only_pool", func(t *testing.T) {
		f := newPooledFixture(t)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 10})
		for _, sql := range []string{
			`UPDATE daybook.pool SET credits = 0`, `DELETE FROM daybook.pool`, `TRUNCATE daybook.pool`,
		} {
			_, err := f.SQL.Exec(f.Ctx, sql)
			f.ErrorContains(err, "append-only")
		}
		f.writeBatch(f.readBatch(testDate, f.planFullPass(testDate), 1))
		f.Zero(f.pruneDay(testDate), "the day is running")
		f.runFullPass(testDate)
		f.Exec(`UPDATE daybook.statements SET closing = closing + 1 WHERE pool_seq = 1`)
		f.EqualValues(9, f.pruneDay(testDate))
	})

	t.Run("skips_damaged_statements_and_respects_limit", func(t *testing.T) {
		f := newPooledFixture(t)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 8})
		f.runFullPass(testDate)
		f.Exec(`
			UPDATE daybook.statements SET account = 'forged' WHERE pool_seq = 1;
			DELETE FROM daybook.statements WHERE pool_seq = 2;
			UPDATE daybook.statements SET pool_seq = 7 - pool_seq WHERE pool_seq IN (3, 4)`)
		for _, expected := range []int64{3, 1, 0} {
			rows, err := f.DB.PruneDay(f.Ctx, testDate, 3, true, model.Author{})
			f.NoError(err)
			f.Equal(expected, rows)
		}
		f.Equal([]int64{1, 2, 3, 4}, f.QueryValue[[]int64](`SELECT array_agg(seq ORDER BY seq) FROM daybook.pool`))
		f.Len(f.verifyDay(testDate), 4)
	})
}
