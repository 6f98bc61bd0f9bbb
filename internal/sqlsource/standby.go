package sqlsource

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
)

// defaultStallTimeout is the maximum time that a standby's replay may make no progress before the attempt fails.
//
// It exceeds 15 seconds because an idle primary may have sent only part of its last WAL record, which cannot be
// replayed. The remainder is sent with the running-transactions record, which the primary logs within 15 seconds.
const defaultStallTimeout = 20 * time.Second

// replicationState is a server's standby status. received and replayed are WAL positions in bytes.
type replicationState struct {
	standby, receiving, paused bool
	received, replayed         int64
	// backlogHidden is true if the login cannot read how much WAL the primary has not sent to this standby yet.
	backlogHidden bool
}

// readReplicationState queries the server's standby status, which requires no special privilege. A login with
// pg_read_all_stats can also read latest_end_lsn, so received then includes all WAL that the primary has reported.
func readReplicationState(ctx context.Context, conn *pgx.Conn) (r replicationState, err error) {
	if err := conn.QueryRow(ctx, `SELECT pg_is_in_recovery()`).Scan(&r.standby); err != nil || !r.standby {
		return r, err
	}
	err = conn.QueryRow(ctx, `
		SELECT count(*) > 0,
		       pg_is_wal_replay_paused(),
		       (greatest(pg_last_wal_receive_lsn(), max(latest_end_lsn), '0/0') - '0/0')::bigint,
		       (pg_last_wal_replay_lsn() - '0/0')::bigint,
		       NOT pg_has_role('pg_read_all_stats', 'USAGE')
		FROM pg_stat_wal_receiver`).Scan(&r.receiving, &r.paused, &r.received, &r.replayed, &r.backlogHidden)
	const featureNotSupported = "0A000"
	if db.GetSQLState(err) == featureNotSupported {
		// An Aurora reader shares its writer's storage, and has no positions to compare.
		return replicationState{}, nil
	}
	return r, err
}

// waitForReplay blocks until a standby has replayed up to state.received, and returns immediately for a primary. It
// compares WAL positions, not timestamps, because an idle primary's last transaction may be hours old.
//
// It waits while the replay progresses, but for at most half of the time until ctx's deadline, so that the error
// reports the replication lag instead of a generic timeout.
func waitForReplay(
	ctx context.Context,
	conn *pgx.Conn,
	state replicationState,
	stallTimeout time.Duration,
) (err error) {
	if state.standby && !state.receiving {
		return ErrNoReceiver
	}

	startedAt, target := time.Now(), state.received
	deadline, hasDeadline := ctx.Deadline()
	for progressedAt := startedAt; state.standby && state.replayed < target; {
		if time.Since(progressedAt) > stallTimeout || hasDeadline && time.Since(startedAt) > time.Until(deadline) {
			return state.newLagError(target)
		}
		time.Sleep(50 * time.Millisecond)
		before := state.replayed
		if state, err = readReplicationState(ctx, conn); err != nil {
			return err
		}
		if state.replayed > before {
			progressedAt = time.Now()
		}
	}
	return nil
}

func (r replicationState) newLagError(target int64) error {
	advice := "check what blocks its replay"
	if r.paused {
		advice = "its replay is paused, so call pg_wal_replay_resume() there"
	}
	return fmt.Errorf("%w: %d bytes of received WAL are not replayed yet, so rows could be missing; %s, "+
		"or use the primary", ErrReplicationLag, target-r.replayed, advice)
}
