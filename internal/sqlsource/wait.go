package sqlsource

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/model"
)

const waitPollInterval = 100 * time.Millisecond

// waitForWrites blocks until the server's clock has reached the day's end, and the write transactions that are open at
// that time have ended. Their rows may have timestamps within the day, and an earlier snapshot would omit them.
//
// After scope.WaitTimeout it calls scope.OnWaitTimeout and returns nil. Every poll is a transaction of its own, so the
// wait holds no snapshot at any isolation level, and no server connection of a PgBouncer.
func (q Query) waitForWrites(ctx context.Context, conn *pgx.Conn, scope model.ListingScope) error {
	if scope.WaitTimeout <= 0 {
		return nil
	}
	w := writeWaiter{conn: conn, deadline: time.Now().Add(scope.WaitTimeout), onTimeout: scope.OnWaitTimeout}
	if ended, err := w.waitForClock(ctx, scope.EndsAt); err != nil || !ended {
		return err
	}
	// A standby has received more WAL if the clock was behind, and learns of a transaction only by replaying its WAL.
	state, err := readReplicationState(ctx, conn)
	if err != nil {
		return err
	}
	if !state.standby {
		return w.waitOnPrimary(ctx)
	}
	if err := waitForReplay(ctx, conn, state, q.stallTimeout); err != nil {
		return err
	}
	return w.waitOnStandby(ctx)
}

// writeWaiter polls the source server until one shared deadline.
type writeWaiter struct {
	conn      *pgx.Conn
	deadline  time.Time
	onTimeout func(reason string)
}

// pollUntilNull repeats sql, which selects the reason to keep waiting, until that is NULL or the deadline has passed.
func (w writeWaiter) pollUntilNull(ctx context.Context, sql string, arg any) (satisfied bool, err error) {
	for {
		var reason *string
		if err := w.conn.QueryRow(ctx, sql, arg).Scan(&reason); err != nil {
			return false, fmt.Errorf("waiting for open transactions: %w", err)
		}
		if reason == nil {
			return true, nil
		}
		remaining := time.Until(w.deadline)
		if remaining <= 0 {
			w.onTimeout(*reason)
			return false, nil
		}
		time.Sleep(min(waitPollInterval, remaining))
	}
}

func (w writeWaiter) waitForClock(ctx context.Context, endsAt time.Time) (ended bool, err error) {
	return w.pollUntilNull(ctx, `
		SELECT CASE WHEN now() < $1::timestamptz
		            THEN format('the source server''s clock is %s before the end of the day', $1::timestamptz - now())
		       END`, endsAt.Format(time.RFC3339Nano))
}

// listWriters selects the IDs of the open transactions, including prepared ones, that have written to a table of the
// current database, or locked its rows. Any login can read pg_locks, and a transaction keeps these locks until its
// commit is visible.
//
// Temporary tables and Daybook's own tables are no input of a source. Ignoring the latter excludes Daybook's
// transactions, whatever their login and application_name are.
const listWriters = `
	WITH locks AS MATERIALIZED (SELECT * FROM pg_locks),
	writers AS (
	    SELECT virtualtransaction
	    FROM locks
	    JOIN pg_class ON pg_class.oid = relation
	    JOIN pg_namespace ON pg_namespace.oid = relnamespace
	    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
	      AND mode NOT IN ('AccessShareLock', 'ShareUpdateExclusiveLock') -- reads, VACUUM and ANALYZE
	      AND nspname <> 'daybook'
	      AND NOT starts_with(nspname, 'pg_')
	)
	SELECT coalesce(array_agg(transactionid), '{}')::text
	FROM locks
	WHERE locktype = 'transactionid'
	  AND mode = 'ExclusiveLock'
	  AND granted
	  AND virtualtransaction IN (TABLE writers)`

// waitOnPrimary waits for the transactions that [listWriters] selects now. It tracks them by ID, which a transaction
// keeps when it is prepared.
func (w writeWaiter) waitOnPrimary(ctx context.Context) error {
	var xids string
	if err := w.conn.QueryRow(ctx, listWriters).Scan(&xids); err != nil || xids == "{}" {
		return err
	}
	_, err := w.pollUntilNull(ctx, `
		SELECT 'open transactions: ' || left(string_agg(
		           format('%s (%s)', transactionid, coalesce('pid ' || pid, 'prepared')), ', '), 500)
		FROM pg_locks
		WHERE transactionid = ANY ($1::xid[]) AND mode = 'ExclusiveLock' AND granted`, xids)
	return err
}

// waitOnStandby waits for every transaction of the primary that the standby knows of now. A standby has neither their
// locks nor their databases, so it cannot exclude any.
//
// A snapshot's xmax is only one past the latest completed transaction. age adds the later ones, because it measures
// from the next unassigned ID in a transaction that has none.
func (w writeWaiter) waitOnStandby(ctx context.Context) error {
	var nextXID int64
	err := w.conn.QueryRow(ctx, `
		SELECT xmax::text::bigint + age(xmax::xid)
		FROM pg_snapshot_xmax(pg_current_snapshot()) AS xmax`).Scan(&nextXID)
	if err != nil {
		return err
	}
	_, err = w.pollUntilNull(ctx, `
		SELECT CASE WHEN xmin::text::bigint < $1 THEN format('transaction %s is open on the primary', xmin::xid) END
		FROM pg_snapshot_xmin(pg_current_snapshot()) AS xmin`, nextXID)
	return err
}
