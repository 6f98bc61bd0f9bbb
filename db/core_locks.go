package db

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/db/migrate"
)

// maxLockAttempts is the attempt limit of [retryOnLockError].
const maxLockAttempts = 10

// retryOnLockError runs call, which acquires an advisory lock, and retries it after a deadlock or a lock timeout. The
// lock holder's client may be frozen, so it terminates such sessions before each retry.
func retryOnLockError[T any](ctx context.Context, db *DB, call func() (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		result, err := call()
		switch code := GetSQLState(err); {
		case code == codeReadOnly: // the server may have become a standby
			db.ResetConnections()
			return result, err
		case code != codeLockTimeout && code != codeDeadlock, attempt == maxLockAttempts:
			return result, err
		}
		if terminateErr := db.exec(ctx, `SELECT daybook.terminate_idle_lock_holders()`); terminateErr != nil {
			return result, fmt.Errorf("another session holds a required lock: %w; terminating idle lock holders "+
				"also failed: %w; retry, and if the error recurs, find the session in pg_stat_activity",
				err, terminateErr)
		}
	}
}

// queryValueWithRetry is [queryValue] inside [retryOnLockError].
func queryValueWithRetry[T any](ctx context.Context, db *DB, sql string, args ...any) (T, error) {
	return retryOnLockError(ctx, db, func() (T, error) { return queryValue[T](ctx, db.pool, sql, args...) })
}

// execWithRetry is [DB.exec] inside [retryOnLockError].
func (db *DB) execWithRetry(ctx context.Context, sql string, args ...any) error {
	_, err := retryOnLockError(ctx, db, func() (struct{}, error) { return struct{}{}, db.exec(ctx, sql, args...) })
	return err
}

// HasRunWithinDeadline reports whether any pass is running and still within its deadline.
func (db *DB) HasRunWithinDeadline(ctx context.Context) (bool, error) {
	return queryValue[bool](ctx, db.pool, `daybook.has_pass_within_deadline()`)
}

// WaitForRuns waits until no pass is running within its deadline. Expensive work that has no deadline calls it before
// each step, so that it does not delay a run.
func (db *DB) WaitForRuns(ctx context.Context) error {
	for tick := time.Tick(250 * time.Millisecond); ; <-tick {
		if isRunning, err := db.HasRunWithinDeadline(ctx); err != nil || !isRunning {
			return err
		}
	}
}

// HasFirstRunWithinDeadline is [DB.HasRunWithinDeadline] restricted to a day's first settling run, such as the nightly
// one.
func (db *DB) HasFirstRunWithinDeadline(ctx context.Context) (bool, error) {
	return queryValue[bool](ctx, db.pool, `
		EXISTS (
		    SELECT
		    FROM daybook.passes, daybook.settings
		    WHERE state = 'running'
		      AND started_at > now() - deadline
		      AND requested_at >= daybook.day_end(business_date)
		      AND NOT daybook.is_settled_since_cutoff(business_date)
		)`)
}

// execAfterRuns is [DB.execWithRetry] after [DB.WaitForRuns].
func (db *DB) execAfterRuns(ctx context.Context, sql string, args ...any) error {
	if err := db.WaitForRuns(ctx); err != nil {
		return err
	}
	return db.execWithRetry(ctx, sql, args...)
}

// queryValueAfterRuns is [queryValueWithRetry] after [DB.WaitForRuns].
func queryValueAfterRuns[T any](ctx context.Context, db *DB, sql string, args ...any) (result T, err error) {
	if err := db.WaitForRuns(ctx); err != nil {
		return result, err
	}
	return queryValueWithRetry[T](ctx, db, sql, args...)
}

// LockWait is a lock that this program is waiting for, and the session that holds it.
type LockWait struct {
	// Lock is a human-readable description of the lock.
	Lock string
	// Session is the holder's process ID.
	Session            int
	Login, Application string
}

func (w LockWait) String() string {
	return fmt.Sprintf("%s, which is held by session %d (login %s, application %q)",
		w.Lock, w.Session, w.Login, w.Application)
}

// selectLockWaits decodes the keys of the advisory locks that functions/core/locks.sql and [DB.Setup] acquire.
const selectLockWaits = `
	SELECT CASE
	           WHEN l.relation IS NOT NULL THEN 'a lock on ' || l.relation::regclass
	           WHEN l.locktype <> 'advisory' THEN 'the lock of a row, or of a transaction'
	           WHEN l.objsubid = 1 THEN 'the lock of another setup'
	           WHEN l.classid = x'64617963'::integer THEN 'the lock of the closing date'
	           WHEN l.objid::integer IN (-1, -2) THEN 'the lock of the continuity check'
	           WHEN l.objid::integer = -2147483648 THEN 'the lock of an erasure'
	           WHEN l.objid::integer = -2147483647 THEN 'the lock of an expiry'
	           WHEN l.objid::integer < 0 THEN 'the lock of restatement ' || -2 - l.objid::integer
	           ELSE 'the lock of the day ' || to_char('0001-01-01'::date + l.objid::integer, 'YYYY-MM-DD')
	       END AS lock,
	       holder.pid AS session,
	       coalesce(holder.usename, '') AS login,
	       holder.application_name AS application
	FROM pg_stat_activity AS own
	JOIN pg_locks AS l ON l.pid = own.pid AND NOT l.granted
	JOIN pg_stat_activity AS holder ON holder.pid = ANY (pg_blocking_pids(own.pid)) AND holder.pid <> pg_backend_pid()
	WHERE own.wait_event_type = 'Lock'
	  AND own.datname = current_database()
	  AND own.application_name = current_setting('application_name')
	  AND holder.application_name <> own.application_name -- its own sessions wait for each other as a matter of course`

// hasLockWait is much cheaper than [selectLockWaits], which reads the server's whole lock table.
const hasLockWait = `
	EXISTS (
	    SELECT
	    FROM pg_stat_get_activity(NULL)
	    WHERE wait_event_type = 'Lock' AND application_name = current_setting('application_name')
	)`

// WatchLocks reports each [LockWait] once, until ctx is done. It identifies this program's sessions by the application
// name passed to [OpenWithApplicationName].
func (db *DB) WatchLocks(ctx context.Context, report func(LockWait)) {
	reported := map[LockWait]bool{}
	// The poll interval is shorter than migrate.LockTimeout, so that it detects even Setup's waits.
	for tick := time.Tick(migrate.LockTimeout * 7 / 10); ctx.Err() == nil; <-tick {
		// Ignoring these errors is safe: if the server is unreachable, the monitored operation reports that.
		if isWaiting, _ := queryValue[bool](ctx, db.probe, hasLockWait); !isWaiting {
			continue
		}
		waits, _ := queryRows[LockWait](ctx, db.probe, selectLockWaits)
		for _, wait := range waits {
			if !reported[wait] {
				reported[wait] = true
				report(wait)
			}
		}
	}
}
