package feed_test

import (
	"context"
	"errors"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/feed"
)

var errHandler = errors.New("handler failed")

func TestConsumer(t *testing.T) {
	t.Parallel()
	t.Run("rolls_back_and_redelivers_failed_page", func(t *testing.T) {
		f := newFixture(t)
		f.recordStatements(5)
		faults := []func(context.Context, pgx.Tx) error{
			func(context.Context, pgx.Tx) error { return errHandler },
			func(ctx context.Context, tx pgx.Tx) error { // an error that the handler does not return
				_, _ = tx.Exec(ctx, `SELECT 1 / 0`)
				return nil
			},
			func(ctx context.Context, tx pgx.Tx) error {
				_, err := tx.Exec(ctx, `SELECT pg_terminate_backend(pg_backend_pid())`)
				return err
			},
			func(ctx context.Context, tx pgx.Tx) error { // class 42 from the handler is retryable
				_, err := tx.Exec(ctx, `TABLE undefined_table`)
				return err
			},
		}
		var failures, recoveries int
		stop, done := f.startConsumer(feed.Consumer{
			PageSize: 2, MaxBackoff: time.Millisecond,
			Handle: func(ctx context.Context, tx pgx.Tx, page []feed.Change) error {
				if err := insertSeenRows(ctx, tx, page); err != nil || failures == len(faults) {
					return err
				}
				return faults[failures](ctx, tx)
			},
			OnError:   func(error) error { failures++; return nil },
			OnRecover: func() { recoveries++ },
		})
		f.WaitForQuery(`SELECT lag = 0 FROM daybook.consumers`)
		stop()
		f.NoError(<-done)
		f.Equal([]int{len(faults), 1}, []int{failures, recoveries})
		f.Equal([]int{6, 6}, f.QueryValue[[]int](`SELECT ARRAY[count(*), count(DISTINCT id)] FROM seen`))
	})

	t.Run("replaces_read_only_connection", func(t *testing.T) {
		f := newFixture(t)
		f.recordStatements(1)
		pool, err := pgxpool.New(f.Ctx, f.URL()+"&pool_max_conns=1")
		f.NoError(err)
		defer pool.Close()
		_, err = pool.Exec(f.Ctx, `SET default_transaction_read_only = on`)
		f.NoError(err)

		var failures int
		stop, done := f.startConsumer(
			feed.Consumer{DB: pool, Handle: insertSeenRows, OnError: func(error) error { failures++; return nil }},
		)
		f.WaitForQuery(`SELECT lag = 0 FROM daybook.consumers`)
		stop()
		f.NoError(<-done)
		f.Equal(1, failures)
	})

	t.Run("returns_permanent_error_or_on_error_result", func(t *testing.T) {
		f := newFixture(t)
		f.recordStatements(1)
		failing := feed.Consumer{
			DB: f.SQL, Name: "c",
			Handle:  func(context.Context, pgx.Tx, []feed.Change) error { return errHandler },
			OnError: func(err error) error { return err },
		}
		f.ErrorIs(failing.Run(f.Ctx), errHandler)
		f.ErrorIs(failing.CatchUp(f.Ctx), errHandler)
		f.Equal(2, f.getLag())

		f.ErrorContains(feed.Consumer{DB: f.SQL, Name: "c"}.Run(f.Ctx), "DB, Name and Handle are required")
		unknown := feed.Consumer{DB: f.SQL, Name: "unknown", Handle: insertSeenRows}
		f.ErrorContains(unknown.Run(f.Ctx), `there is no consumer "unknown"`)
		f.Exec(`ALTER SCHEMA daybook RENAME TO renamed`)
		f.ErrorContains(unknown.Run(f.Ctx), `schema "daybook" does not exist`)
	})

	t.Run("shutdown_finishes_only_in_flight_page", func(t *testing.T) {
		f := newFixture(t)
		f.recordStatements(5)
		stopDuringFirstPage := func(run func(feed.Consumer, context.Context) error) error {
			ctx, stop := context.WithCancel(f.Ctx)
			defer stop()
			handle := func(ctx context.Context, tx pgx.Tx, page []feed.Change) error {
				stop()
				return insertSeenRows(ctx, tx, page)
			}
			return run(feed.Consumer{DB: f.SQL, Name: "c", PageSize: 2, Handle: handle}, ctx)
		}
		f.NoError(stopDuringFirstPage(feed.Consumer.Run))
		f.Equal([]int{2, 4}, []int{f.QueryValue[int](`SELECT count(*) FROM seen`), f.getLag()})

		f.ErrorIs(stopDuringFirstPage(feed.Consumer.CatchUp), context.Canceled, "unread changes remain")
		f.Equal([]int{4, 2}, []int{f.QueryValue[int](`SELECT count(*) FROM seen`), f.getLag()})
	})

	t.Run("shutdown_cancels_handler_after_timeout", func(t *testing.T) {
		f := newFixture(t)
		f.recordStatements(1)
		ctx, stop := context.WithCancel(f.Ctx)
		consumer := feed.Consumer{
			DB: f.SQL, Name: "c", ShutdownTimeout: time.Millisecond,
			Handle: func(ctx context.Context, _ pgx.Tx, _ []feed.Change) error {
				stop()
				<-ctx.Done()
				return errHandler
			},
		}
		f.ErrorIs(consumer.Run(ctx), errHandler)
		f.Equal(2, f.getLag())
	})

	t.Run("session_timeouts_apply_to_handler_but_not_lock_wait", func(t *testing.T) {
		f := newFixture(t)
		f.recordStatements(1)
		lockHolder := f.BeginTx()
		_, err := lockHolder.Exec(f.Ctx, `SELECT daybook.next_changes('c')`)
		f.NoError(err)
		pool, err := pgxpool.New(f.Ctx, f.URL()+"&lock_timeout=1ms&statement_timeout=1h")
		f.NoError(err)
		defer pool.Close()

		timeouts := make(chan []string, 1)
		consumer := feed.Consumer{
			DB: pool, OnError: func(err error) error { return err },
			Handle: func(ctx context.Context, tx pgx.Tx, _ []feed.Change) error {
				var settings []string
				const query = `SELECT ARRAY[current_setting('lock_timeout'), current_setting('statement_timeout')]`
				err := tx.QueryRow(ctx, query).Scan(&settings)
				timeouts <- settings
				return err
			},
		}
		stopFirst, first := f.startConsumer(consumer)
		stopSecond, second := f.startConsumer(consumer)
		f.WaitForQuery(
			`SELECT count(*) = 2 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`,
		)
		stopFirst()
		f.NoError(<-first, "an instance that is blocked on the lock stops immediately")

		f.NoError(lockHolder.Rollback(f.Ctx))
		f.Equal([]string{"1ms", "1h"}, <-timeouts)
		stopSecond()
		f.NoError(<-second)
	})
}

func TestImportsExcludeTemporal(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps").Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "github.com/jackc/pgx/v5")
	require.NotContains(t, string(packages), "temporal")
}
