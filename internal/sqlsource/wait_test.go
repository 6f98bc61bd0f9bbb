package sqlsource_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

const createPostingsSQL = `CREATE TABLE postings (id text)`

// listingResult has a listing's IDs, and the reason why its wait timed out, or "".
type listingResult struct {
	ids           []string
	timeoutReason string
	err           error
}

// startListing lists the table postings in the background. wait blocks until that has succeeded.
func (f *fixture) startListing(
	url string,
	scope model.ListingScope,
	timeout time.Duration,
) (wait func() listingResult) {
	query, done := f.newUndatedQuery(url, `SELECT id FROM postings ORDER BY id`), make(chan listingResult, 1)
	go func() {
		var r listingResult
		scope.WaitTimeout, scope.OnWaitTimeout = timeout, func(reason string) { r.timeoutReason = reason }
		_, r.err = query.List(f.Ctx, scope, func(s *statement.Statement) error {
			r.ids = append(r.ids, s.ID)
			return nil
		})
		done <- r
	}()
	return func() listingResult {
		r := <-done
		f.NoError(r.err)
		return r
	}
}

// isPollingSQL selects whether a listing's latest statement matches the regular expression $1.
const isPollingSQL = `
	SELECT count(*) > 0
	FROM pg_stat_activity
	WHERE datname = current_database() AND application_name = 'daybook source' AND query ~ $1`

// beginWith returns an open transaction that has executed sql.
func (f *fixture) beginWith(sql string) pgx.Tx {
	conn, err := pgx.Connect(f.Ctx, f.SuperuserURL())
	f.NoError(err)
	f.T.Cleanup(func() { _ = conn.Close(f.Ctx) })
	tx, err := conn.Begin(f.Ctx)
	f.NoError(err)
	_, err = tx.Exec(f.Ctx, sql)
	f.NoError(err)
	return tx
}

func TestWaitForWrites(t *testing.T) {
	t.Run("waits_only_for_earlier_writers_without_privileges", func(t *testing.T) {
		f := newFixture(t, createPostingsSQL)
		url := f.createReaderURL("postings")
		f.Exec(`ALTER ROLE ` + url.User.Username() + ` SET default_transaction_isolation = 'repeatable read'`)
		committed := f.beginWith(`SAVEPOINT s; INSERT INTO postings VALUES ('committed'); RELEASE s`)
		aborted := f.beginWith(`INSERT INTO postings VALUES ('aborted')`)
		later := f.beginWith(`TABLE postings`)

		wait := f.startListing(url.String(), scope, time.Hour)
		f.WaitForQuery(isPollingSQL, "open transactions")
		_, err := later.Exec(f.Ctx, `INSERT INTO postings VALUES ('later')`)
		f.NoError(err)
		f.NoError(aborted.Rollback(f.Ctx))
		f.NoError(committed.Commit(f.Ctx))
		f.Equal(listingResult{ids: []string{"committed"}}, wait())
	})

	t.Run("ignores_reports_other_databases_and_daybook", func(t *testing.T) {
		f := newFixture(t, createPostingsSQL, `CREATE SCHEMA daybook; CREATE TABLE daybook.pool (id text PRIMARY KEY)`)
		f.beginWith(`SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; TABLE postings`)
		f.beginWith(`CREATE TEMPORARY TABLE report AS TABLE postings`)
		f.beginWith(`INSERT INTO daybook.pool VALUES ('a')`)
		newFixture(t, createPostingsSQL).beginWith(`INSERT INTO postings VALUES ('a')`)
		f.Zero(f.startListing(f.URL(), scope, time.Nanosecond)())
	})

	t.Run("lists_after_timeout", func(t *testing.T) {
		f := newFixture(t, createPostingsSQL, `INSERT INTO postings VALUES ('committed')`)
		f.beginWith(`INSERT INTO postings VALUES ('open')`)
		actual := f.startListing(f.URL(), scope, time.Nanosecond)()
		f.Equal([]string{"committed"}, actual.ids)
		f.Regexp(`^open transactions: \d+ \(pid \d+\)$`, actual.timeoutReason)
		f.Empty(f.startListing(f.URL(), scope, 0)().timeoutReason, "a timeout of 0 disables the wait")
	})

	t.Run("waits_for_server_clock_and_then_for_writers", func(t *testing.T) {
		// This function mocks the server's clock, by shadowing pg_catalog in the search path.
		f := newFixture(t, createPostingsSQL, `
		CREATE TABLE clock AS SELECT '2026-01-15 23:59:58Z'::timestamptz AS moment;
		CREATE FUNCTION public.now() RETURNS timestamptz RETURN (TABLE clock)`)
		url := f.URL() + "&search_path=public,pg_catalog"
		f.Equal("the source server's clock is 00:00:02 before the end of the day",
			f.startListing(url, scope, time.Nanosecond)().timeoutReason)

		wait := f.startListing(url, scope, time.Hour)
		f.WaitForQuery(isPollingSQL, "clock is")
		tx := f.beginWith(`INSERT INTO postings VALUES ('last')`)
		f.Exec(`UPDATE clock SET moment = '2026-01-16 00:00Z'`)
		f.WaitForQuery(isPollingSQL, "open transactions")
		f.NoError(tx.Commit(f.Ctx))
		f.Equal(listingResult{ids: []string{"last"}}, wait())
	})

	t.Run("waits_for_prepared_transaction", func(t *testing.T) {
		ctx := testutil.NewContext(t)
		stack, err := localstack.Start(ctx, localstack.Options{NoTemporal: true, NoDurability: true})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, stack.Close()) })
		require.NoError(t, stack.Postgres.Exec(ctx, `ALTER SYSTEM SET max_prepared_transactions = 1`))
		require.NoError(t, stack.Postgres.Close())
		require.NoError(t, stack.Postgres.Start(ctx))
		f := &fixture{testutil.NewFixtureFor(t, testutil.NewEmpty(t, stack))}
		f.Exec(createPostingsSQL)
		f.beginWith(`INSERT INTO postings VALUES ('prepared'); PREPARE TRANSACTION 'transfer'`)

		wait := f.startListing(f.createReaderURL("postings").String(), scope, time.Hour)
		f.WaitForQuery(isPollingSQL, "open transactions")
		f.Exec(`COMMIT PREPARED 'transfer'`)
		f.Equal(listingResult{ids: []string{"prepared"}}, wait())
	})

	t.Run("waits_on_standby_for_writer_on_primary", func(t *testing.T) {
		f := newFixture(t, createPostingsSQL)
		url := f.createReaderURL("postings")
		standby, err := f.Stack.Postgres.StartStandby(f.Ctx)
		f.NoError(err)
		defer func() { f.NoError(standby.Close()) }()
		standbyConn, err := pgx.Connect(f.Ctx, standby.URL(f.Name))
		f.NoError(err)
		defer func() { f.NoError(standbyConn.Close(f.Ctx)) }()
		waitForStandby := func(sql string, args ...any) {
			f.WaitUntil(sql, func() (satisfied bool) {
				f.NoError(standbyConn.QueryRow(f.Ctx, sql, args...).Scan(&satisfied))
				return satisfied
			})
		}
		url.Host = standby.Address

		// No later transaction commits, so the standby's snapshot does not include this one.
		tx := f.beginWith(`SET LOCAL synchronous_commit = on; INSERT INTO postings VALUES ('late')`)
		waitForStandby(`SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn`,
			f.QueryValue[string](`SELECT pg_switch_wal()::text`))
		wait := f.startListing(url.String(), scope, time.Hour)
		waitForStandby(isPollingSQL, "open on the primary")
		f.NoError(tx.Commit(f.Ctx))
		f.Equal(listingResult{ids: []string{"late"}}, wait())
	})
}
