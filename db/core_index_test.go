package db_test

import (
	"testing"
)

// A vacuum of daybook.statements cannot be paused. Each operator class of its BRIN indexes is therefore tested on a
// small table, with an index on a function that blocks on a lock at the last row.
func TestDateIndexWithConcurrentSummarization(t *testing.T) {
	f := newFixture(t)
	classes := f.QueryValue[[]string](`
		SELECT array_agg(opcname::text)
		FROM pg_index
		JOIN pg_opclass ON pg_opclass.oid = indclass[0]
		JOIN pg_am ON pg_am.oid = opcmethod
		WHERE indrelid = 'daybook.statements'::regclass AND amname = 'brin'`)
	f.NotEmpty(classes)
	f.Exec(`
		CREATE FUNCTION public.pausing(d date) RETURNS date LANGUAGE plpgsql IMMUTABLE AS $$
		BEGIN
		    PERFORM pg_advisory_xact_lock_shared(1) WHERE d = '2020-01-02';
		    RETURN d;
		END $$`)
	for _, class := range classes {
		f.Exec(`
			CREATE TABLE dates (d date, filling text DEFAULT repeat('x', 5000)); -- a page for each row
			ALTER TABLE dates ALTER filling SET STORAGE PLAIN;
			CREATE INDEX by_date ON dates USING brin (public.pausing(d) ` + class + `);
			INSERT INTO dates VALUES ('2020-01-01'), ('2020-01-02');
			SELECT brin_desummarize_range('by_date', 0)`)
		pause := f.BeginTx()
		_, err := pause.Exec(f.Ctx, `SELECT pg_advisory_xact_lock(1)`)
		f.NoError(err)
		summarised := make(chan error, 1)
		go func() { _, err := f.SQL.Exec(f.Ctx, `SELECT brin_summarize_range('by_date', 0)`); summarised <- err }()
		f.waitForLockWaiter()

		f.Exec(`UPDATE dates SET d = '2021-06-01', filling = '' WHERE d = '2020-01-01'`) // on a page already summarized
		f.NoError(pause.Commit(f.Ctx))
		f.NoError(<-summarised)

		search := f.BeginTx()
		_, err = search.Exec(f.Ctx, `SET LOCAL enable_seqscan = off`)
		f.NoError(err)
		found, err := search.Exec(f.Ctx, `SELECT FROM dates WHERE public.pausing(d) = '2021-06-01'`)
		f.NoError(err)
		f.EqualValues(1, found.RowsAffected(), class)
		f.NoError(search.Commit(f.Ctx))
		f.Exec(`DROP TABLE dates`)
	}
}
