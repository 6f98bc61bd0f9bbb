package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// LockTimeout is the lock_timeout of each attempt of [Migrator.ExecScript].
const LockTimeout = 100 * time.Millisecond

const (
	codeUndefinedTable = "42P01"
	codeLockTimeout    = "55P03"
)

// Migrator upgrades one database to one release's schema.
type Migrator struct {
	// Version is the release's schema version.
	Version int
	// Acquire acquires a connection from a pool. [Migrator.Lock] holds one, so an upgrade needs two.
	Acquire func(context.Context) (*pgxpool.Conn, error)
	// RetryInterval is the delay between a lock timeout and the next attempt of [Migrator.ExecScript].
	RetryInterval time.Duration
}

// Lock acquires the advisory lock that serializes setups, and holds it until unlock is called.
func (m Migrator) Lock(ctx context.Context) (unlock func(), err error) {
	// Each attempt times out after one second. A waiting statement holds a snapshot, which would block a concurrent
	// index build by the setup that holds the lock.
	for {
		if unlock, err := m.tryLock(ctx); !hasSQLState(err, codeLockTimeout) {
			return unlock, err
		}
	}
}

// tryLock acquires the lock in a transaction that stays open, because PgBouncer does not preserve session-level locks.
func (m Migrator) tryLock(ctx context.Context) (unlock func(), err error) {
	conn, err := m.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	unlock = func() {
		// Ignoring this error is safe: Release closes a connection that is still in a transaction.
		_, _ = conn.Exec(ctx, `ROLLBACK`)
		conn.Release()
	}
	// The key is "daybook2" in ASCII. It must not change, or the setups of two releases could run at once.
	_, err = conn.Exec(ctx, `
		BEGIN ISOLATION LEVEL READ COMMITTED;`+DisableTimeouts+`;
		SET LOCAL idle_in_transaction_session_timeout = 0;
		SET LOCAL lock_timeout = '1s';
		SELECT pg_advisory_xact_lock(x'646179626f6f6b32'::bigint)`)
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// ExecScript runs a script as one transaction, in one round trip.
//
// A session that waits for a table lock blocks every later request for that table. The script therefore aborts after
// [LockTimeout], and is retried until it acquires its locks.
//
// The script runs as the owner of the tables. Daybook's functions run as that owner, and could not use objects owned by
// a superuser who ran the upgrade.
func (m Migrator) ExecScript(ctx context.Context, script string) error {
	preamble := fmt.Sprintf(`
		SET TRANSACTION ISOLATION LEVEL READ COMMITTED;`+DisableTimeouts+`;
		SET LOCAL lock_timeout = %d;
		%s;
		SELECT set_config('role', pg_get_userbyid(relowner), true)
		FROM pg_class
		WHERE oid = to_regclass('daybook.pool');
		`, LockTimeout.Milliseconds(), FormatVersionDeclaration(m.Version))
	for {
		if err := m.exec(ctx, preamble+script); !hasSQLState(err, codeLockTimeout) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(m.RetryInterval):
		}
	}
}

func (m Migrator) exec(ctx context.Context, script string) error {
	conn, err := m.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	_, err = conn.Exec(ctx, script)
	return err
}

// queryRow scans a query's only row, regardless of the login's default isolation level and timeouts.
func (m Migrator) queryRow(ctx context.Context, sql string, destinations ...any) error {
	conn, err := m.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	batch := new(pgx.Batch)
	batch.Queue(`SET transaction_isolation = 'read committed'`)
	batch.Queue(DisableTimeouts)
	batch.Queue(sql).QueryRow(func(row pgx.Row) error { return row.Scan(destinations...) })
	return conn.SendBatch(ctx, batch).Close()
}

// hasSQLState reports whether err is a PostgreSQL error with the SQLSTATE code.
func hasSQLState(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == code
}
