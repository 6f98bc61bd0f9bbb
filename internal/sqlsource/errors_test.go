package sqlsource_test

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/statement"
)

// startClosingServer starts a server that closes every connection immediately, and returns its address.
func startClosingServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestErrorClassification(t *testing.T) {
	t.Run("query_errors", func(t *testing.T) {
		f := newFixture(t, `
		CREATE FUNCTION raise_idle_timeout() RETURNS text
		LANGUAGE plpgsql AS 'BEGIN RAISE idle_in_transaction_session_timeout; END'`)
		reader := f.createReaderURL("pg_catalog.pg_am")
		editURL := func(edit func(*url.URL)) string {
			changed := *reader
			edit(&changed)
			return changed.String()
		}
		atConnectionLimit := f.createReaderURL("pg_catalog.pg_am")
		f.Exec(`ALTER ROLE ` + atConnectionLimit.User.Username() + ` CONNECTION LIMIT 0`)

		wrongPassword := url.UserPassword(reader.User.Username(), "hunter2")
		const validQuery = `SELECT 1 AS id`
		type kind struct{ unreachable, permanent bool }
		outage, permanent, retryable := kind{unreachable: true}, kind{permanent: true}, kind{}
		for _, c := range []struct {
			url, sql string
			expected kind
		}{
			{editURL(func(u *url.URL) { u.Host = startClosingServer(t) }), validQuery, outage},
			{atConnectionLimit.String(), validQuery, outage},
			{editURL(func(u *url.URL) { u.User = wrongPassword }), validQuery, permanent},
			{editURL(func(u *url.URL) { u.Path = "/undefined_database" }), validQuery, permanent},
			{f.URL(), `SELECT 1 AS id, 2 AS amount`, permanent},
			{f.URL(), `SELECT undefined_column AS id`, permanent},
			{f.URL(), `SELECT 1 / 0 AS id, $1 AS business_date`, permanent},
			{f.URL(), `SELECT pg_terminate_backend(pg_backend_pid()) AS id, pg_sleep(60) AS account,
			                  $1 AS business_date`, retryable},
			{f.URL(), `SELECT raise_idle_timeout() AS id, $1 AS business_date`, retryable},
			{f.URL() + "&statement_timeout=500", `SELECT pg_sleep(60) AS id, $1 AS business_date`, retryable},
		} {
			_, err := f.listStatements(f.newQuery(c.url, c.sql))
			f.Error(err)
			f.Equal(c.expected, kind{sqlsource.IsUnreachable(err), sqlsource.IsPermanent(err)}, err)
			f.NotContains(err.Error(), "hunter2")
		}
	})

	t.Run("custom_source_errors", func(t *testing.T) {
		for err, expected := range map[error]bool{
			fmt.Errorf("status 503: %w", statement.ErrUnreachable):                       true,
			&url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: &net.DNSError{}}}:   true,
			&url.Error{Op: "Get", Err: &net.OpError{Op: "read", Err: errors.New("EOF")}}: false,
			&pgconn.PgError{Code: "42703"}:                                               false,
		} {
			require.Equal(t, expected, sqlsource.IsUnreachable(err), err)
			require.False(t, sqlsource.IsPermanent(err), "errors of a custom source are always retried")
		}
	})
}
