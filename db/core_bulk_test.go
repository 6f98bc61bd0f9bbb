package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
)

// prepareBulkLimit lowers the byte limit of one bulk step to the size of three large statements, so that a test does
// not need gigabytes of data. It then records the IDs "1" to "9", and sends a conflict for each. largeStored and
// largeSent select which of the two sets has large details.
func (f *fixture) prepareBulkLimit(largeStored, largeSent bool) {
	f.Exec(`CREATE OR REPLACE FUNCTION daybook.get_bulk_byte_limit() RETURNS bigint IMMUTABLE RETURN 300000;
	        UPDATE daybook.settings SET batch_bytes = 100000`)
	const send = `
		INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits, details)
		SELECT n, $1, $2, 'EUR', 0, 0, 0, CASE WHEN $3 THEN to_jsonb(repeat('x', 100000)) END -- it compresses well
		FROM generate_series(1, 9) AS n`
	f.Exec(send, testDate, "first", largeStored)
	f.Exec(send, testDate, "second", largeSent)
	f.EqualValues(9, f.runFullPass(testDate).OpenExceptions)
}

// getLargestEventSize returns the maximum number of versions that one transaction has stored.
func (f *fixture) getLargestEventSize() int {
	return f.QueryValue[int](`SELECT max(changes) FROM daybook.events WHERE kind = 'versions'`)
}

func TestBulkByteLimit(t *testing.T) {
	t.Parallel()

	t.Run("splits_decision_by_date", func(t *testing.T) {
		f := newFixture(t)
		f.prepareBulkLimit(false, true)
		closed, err := f.DB.DecideMatchingExceptions(f.Ctx, newDecision("replaced"), db.ExceptionFilter{Date: testDate})
		f.NoError(err)
		f.EqualValues(9, closed)
		f.LessOrEqual(f.getLargestEventSize(), 3)
	})

	t.Run("counts_stored_statements_in_decision_by_row", func(t *testing.T) {
		f := newFixture(t)
		f.prepareBulkLimit(true, false)
		done, err := f.DB.DecideExceptions(
			f.Ctx,
			newDecision("replaced"),
			f.QueryValue[[]int64](`SELECT array_agg(seq) FROM daybook.exceptions`)...)
		f.NoError(err)
		f.Equal(9, done)
		f.Equal(3, f.getLargestEventSize())
	})

	t.Run("splits_feed_page", func(t *testing.T) {
		f := newFixture(t)
		f.addConsumer("c", fromNow)
		f.prepareBulkLimit(true, false)
		f.Equal(3, f.QueryValue[int](`SELECT count(*) FROM daybook.next_changes('c')`))
		f.Len(f.readChanges("c", 10_000), 7, "the other six changes and the settled event")
	})

	t.Run("splits_repair", func(t *testing.T) {
		f := newFixture(t)
		f.prepareBulkLimit(true, false)
		f.Exec(`UPDATE daybook.statements SET details = NULL`)
		f.EqualValues(9, f.repairDay(testDate).Restored)
		f.Equal(3, f.QueryValue[int](`SELECT count(DISTINCT xmin::text) FROM daybook.repairs`))
	})

	t.Run("splits_versions_of_reinserted_statements", func(t *testing.T) {
		f := newFixture(t)
		f.prepareBulkLimit(true, false)
		f.Exec(`
			CREATE TABLE backup AS TABLE daybook.statements;
			DELETE FROM daybook.statements;
			UPDATE backup SET row_digest = 'another';
			INSERT INTO daybook.statements TABLE backup;
			SELECT daybook.reclaim_deleted_ids(ARRAY(SELECT id FROM backup))`)
		f.Equal(3, f.getLargestEventSize())
	})
}
