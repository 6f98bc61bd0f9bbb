package sqlsource_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/statement"
)

func TestStandby(t *testing.T) {
	t.Run("waits_for_wal_replay", func(t *testing.T) {
		f := newFixture(t, `CREATE TABLE ledger (id text); INSERT INTO ledger VALUES ('old')`)
		url := f.createReaderURL("ledger")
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
		query := f.newUndatedQuery(url.String(), `TABLE ledger`)

		waitForStandby(`SELECT count(*) > 0 FROM pg_stat_wal_receiver`)
		listed, err := f.listStatements(query)
		f.NoError(err, "an idle primary blocks nothing")
		f.Len(listed, 1)
		for login, hidden := range map[string]bool{url.String(): true, standby.URL(f.Name): false} {
			result, err := f.checkQuery(f.newQuery(login, `SELECT $1 AS id`))
			f.NoError(err)
			f.Equal(hidden, result.BacklogHidden)
		}

		f.NoError(standby.Exec(f.Ctx, `SELECT pg_wal_replay_pause()`))
		waitForStandby(`SELECT pg_get_wal_replay_pause_state() = 'paused'`)
		f.Exec(`SET LOCAL synchronous_commit = on; INSERT INTO ledger VALUES ('new')`)
		flushLSN := f.QueryValue[string](`SELECT pg_current_wal_flush_lsn()::text`)
		waitForStandby(`SELECT pg_last_wal_receive_lsn() >= $1::pg_lsn`, flushLSN)

		query.SetStallTimeout(time.Millisecond)
		_, err = f.listStatements(query)
		f.ErrorIs(err, sqlsource.ErrReplicationLag)
		f.ErrorContains(err, "replay is paused")
		f.False(
			sqlsource.IsUnreachable(err) || sqlsource.IsPermanent(err),
			"replication lag is an ordinary retryable error",
		)

		query.SetStallTimeout(time.Hour)
		shortCtx, cancel := context.WithTimeout(f.Ctx, 3*time.Second)
		defer cancel()
		_, err = query.List(shortCtx, scope, func(*statement.Statement) error { return nil })
		f.ErrorIs(err, sqlsource.ErrReplicationLag, "the lag is reported before the context's deadline")

		const sourceSessions = `FROM pg_stat_activity WHERE application_name = 'daybook source'`
		waitForStandby(`SELECT count(*) = 0 ` + sourceSessions)
		done := make(chan error, 1)
		go func() {
			listed, err = f.listStatements(query)
			done <- err
		}()
		waitForStandby(`SELECT count(*) > 0 ` + sourceSessions + ` AND query LIKE '%pg_stat_wal_receiver%'`)
		f.NoError(standby.Exec(f.Ctx, `SELECT pg_wal_replay_resume()`))
		f.NoError(<-done)
		f.Len(listed, 2)

		f.NoError(standby.StopReplication(f.Ctx))
		_, err = f.listStatements(query)
		f.ErrorIs(err, sqlsource.ErrNoReceiver)
		f.True(sqlsource.IsUnreachable(err))
	})

	t.Run("skips_wait_without_wal_positions", func(t *testing.T) {
		// These functions mock Aurora's, by shadowing pg_catalog in the search path.
		f := newFixture(t, `
		CREATE FUNCTION public.pg_is_in_recovery() RETURNS boolean RETURN true;
		CREATE FUNCTION public.pg_is_wal_replay_paused() RETURNS boolean
		LANGUAGE plpgsql AS 'BEGIN RAISE feature_not_supported; END'`)
		listed, err := f.listStatements(f.newQuery(f.URL()+"&search_path=public,pg_catalog", `SELECT $1 AS id`))
		f.NoError(err)
		f.Len(listed, 1)
	})
}
