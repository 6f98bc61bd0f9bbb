package db_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

const (
	redactedConnectError    = "the worker could not connect to PostgreSQL; see the worker's log for details"
	redactedConnectionLost  = "the worker lost its connection to PostgreSQL; see the worker's log for details"
	redactedUnexpectedError = "there was an unexpected error; see the worker's log for details"
)

// listenOnLoopback returns a listener that accepts no connection until Accept is called, and closes at the end of the
// test.
func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() }) // the test may have closed it already
	return listener
}

// openAtAddress opens the fixture's database at address, with settings appended to the URL.
func (f *fixture) openAtAddress(address, settings string) *db.DB {
	url := strings.Replace(f.SQL.Config().ConnString(), testutil.Shared.Postgres.Address, address, 1)
	database, err := db.Open(url+settings, 1)
	f.NoError(err)
	f.T.Cleanup(database.Close)
	return database
}

// openViaProxy opens the fixture's database through a proxy that serves one connection. disconnect closes that
// connection without an error message from PostgreSQL, with a TCP reset if reset is set.
func (f *fixture) openViaProxy(t *testing.T, reset bool) (database *db.DB, disconnect func()) {
	listener := listenOnLoopback(t)
	database = f.openAtAddress(listener.Addr().String(), "")
	connected := make(chan error, 1)
	go func() { _, err := database.GetSettings(f.Ctx); connected <- err }()

	client, err := listener.Accept()
	f.NoError(err)
	f.NoError(listener.Close())
	server, err := net.Dial("tcp", testutil.Shared.Postgres.Address)
	f.NoError(err)
	// The copies end with an error when the connections are closed, which is the purpose of the proxy.
	go func() { _, _ = io.Copy(server, client) }()
	go func() { _, _ = io.Copy(client, server) }()
	if reset {
		f.NoError(client.(*net.TCPConn).SetLinger(0))
	}
	disconnect = sync.OnceFunc(func() { f.NoError(errors.Join(client.Close(), server.Close())) })
	t.Cleanup(disconnect)
	f.NoError(<-connected)
	return database, disconnect
}

func TestRedactError(t *testing.T) {
	t.Parallel()

	t.Run("connect_failure", func(t *testing.T) {
		f := newPooledFixture(t)
		listener := listenOnLoopback(t)
		_, err := f.openAtAddress(listener.Addr().String(), "&connect_timeout=1").GetSettings(f.Ctx)
		f.True(pgconn.Timeout(err), "the listener never responds: %v", err)
		f.Equal(redactedConnectError, db.RedactError(err))

		// Nothing listens on a client's local port, and no other program can bind it while the client is connected.
		client, err := net.Dial("tcp", listener.Addr().String())
		f.NoError(err)
		defer func() { f.NoError(client.Close()) }()
		_, err = f.openAtAddress(client.LocalAddr().String(), "").GetSettings(f.Ctx)
		f.ErrorIs(err, syscall.ECONNREFUSED)
		f.Equal(redactedConnectError, db.RedactError(err))

		_, err = f.openAtAddress(testutil.Shared.Postgres.Address, "&work_mem=secret").GetSettings(f.Ctx)
		f.ErrorContains(err, "secret")
		f.Equal(db.ErrURLSetting.Error(), db.RedactError(err))
	})

	t.Run("lost_connection", func(t *testing.T) {
		f := newFixture(t)
		for reset, cause := range map[bool]error{false: io.ErrUnexpectedEOF, true: syscall.ECONNRESET} {
			database, disconnect := f.openViaProxy(t, reset)
			holder := f.BeginTx()
			_, err := holder.Exec(f.Ctx, `LOCK daybook.settings`)
			f.NoError(err)
			failed := make(chan error, 1)
			go func() { _, err := database.GetSettings(f.Ctx); failed <- err }()
			f.waitForLockWaiter()
			disconnect()
			err = <-failed
			f.ErrorIs(err, cause)
			f.Equal(redactedConnectionLost, db.RedactError(err), "during a query: %v", err)
			f.NoError(holder.Rollback(f.Ctx))

			database, disconnect = f.openViaProxy(t, reset)
			err = database.ImportRows(f.Ctx, func(add db.AddRowFunc) error {
				disconnect()
				return sample.Pool{Date: testDate, Statements: 10}.AddRows(add)
			})
			f.Equal(redactedConnectionLost, db.RedactError(err), "during a COPY: %v", err)
		}

		conn, err := f.SQL.Acquire(f.Ctx)
		f.NoError(err)
		defer conn.Release()
		f.NoError(conn.Conn().Close(f.Ctx))
		f.Equal(redactedConnectionLost, db.RedactError(conn.Ping(f.Ctx)))
	})

	t.Run("distinguishes_timeout_from_cancellation", func(t *testing.T) {
		f := newFixture(t)
		conn, err := f.SQL.Acquire(f.Ctx)
		f.NoError(err)
		defer conn.Release()
		shortCtx, stop := context.WithTimeout(f.Ctx, 10*time.Millisecond)
		defer stop()
		_, err = conn.Exec(shortCtx, `SELECT pg_sleep(600)`)
		f.Equal("the attempt timed out while waiting for PostgreSQL", db.RedactError(err))
		_, err = f.DB.GetSettings(shortCtx)
		f.Equal("the attempt timed out", db.RedactError(err), "the deadline expired before the call")

		_, err = f.BeginTx().Exec(f.Ctx, `LOCK daybook.settings`)
		f.NoError(err)
		ctx, cancel := context.WithCancel(f.Ctx)
		defer cancel()
		failed := make(chan error, 1)
		go func() { _, err := f.DB.GetSettings(ctx); failed <- err }()
		f.waitForLockWaiter()
		cancel()
		f.Equal("the attempt was cancelled", db.RedactError(<-failed))

		_, err = pgconn.Connect(ctx, f.SQL.Config().ConnString())
		f.True(db.IsConnectError(err))
		f.Equal("the attempt was cancelled", db.RedactError(err), "a cancellation is not a connection failure")
	})

	t.Run("quotes_public_errors_and_no_statement_data", func(t *testing.T) {
		f := newPooledFixture(t)
		const secret = "ACCT-7"
		f.addConsumer("c", fromNow)
		f.insertPoolRow(testDate, secret, secret)
		f.runFullPass(testDate)

		// Each of these errors quotes the statement.
		sqlError := func(sql string) error { _, err := f.SQL.Exec(f.Ctx, sql); return err }
		for _, c := range []struct {
			err      error
			expected string
		}{
			{errors.New("cannot handle " + secret), redactedUnexpectedError},
			{
				f.DB.ExportStatements(f.Ctx, db.StatementFilter{}, func(s *statement.Statement) error {
					return fmt.Errorf("%s: %w", s.ID, syscall.ENOSPC) // an Errno implements net.Error
				}),
				redactedUnexpectedError,
			},
			{
				f.SQL.QueryRow(f.Ctx, `SELECT id FROM daybook.statements`).Scan(new(statement.Date)),
				redactedUnexpectedError,
			},
			{fmt.Errorf("%s: %w", secret, db.ErrChanged), db.ErrChanged.Error()},
			{
				fmt.Errorf("%s: %w", secret, f.decideRow(99, "kept")),
				`refused: pool row 99 has no exception; run "starter exceptions list" to find the row`,
			},
			{
				sqlError(`SELECT id::integer FROM daybook.statements`),
				"PostgreSQL refused the work (SQLSTATE 22P02); see the worker's log for details",
			},
			{
				sqlError(`DO $$ BEGIN RAISE 'ACCT-7' USING ERRCODE = 'disk_full'; END $$`),
				"PostgreSQL refused the work (SQLSTATE 53100); see the worker's log for details",
			},
		} {
			f.ErrorContains(c.err, secret)
			f.Equal(c.expected, db.RedactError(c.err), c.err)
		}

		f.Equal(
			`PostgreSQL: relation "nothing" does not exist (SQLSTATE 42P01)`,
			db.RedactError(sqlError(`TABLE nothing`)),
		)
		duplicate := sqlError(`INSERT INTO daybook.statements TABLE daybook.statements`)
		f.Equal("PostgreSQL refused a row that violates the constraint statements_pkey (SQLSTATE 23505); "+
			"see the worker's log for details", db.RedactError(duplicate))

		f.deleteWithoutCopy(secret)
		_, err := db.ReadNextChanges(f.Ctx, f.BeginTx(), "c", 1)
		f.ErrorContains(err, "is missing")
		f.Equal(err.Error(), db.RedactError(err), "the feed has stopped")
		f.NotContains(db.RedactError(err), secret)
	})
}
