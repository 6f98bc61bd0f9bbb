package extract

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/optest"
)

// callbackWriter is a [PageWriter] that calls itself for each line and discards the line.
type callbackWriter func()

func (call callbackWriter) WriteLine([]byte) error { call(); return nil }
func (callbackWriter) Flush() error                { return nil }

// startConsumer writes the changes of consumer "c" in a goroutine, on a new session with each of settings set to 2s.
func (f *fixture) startConsumer(w callbackWriter, settings ...string) <-chan error {
	for _, setting := range settings {
		var exists bool
		f.NoError(f.SQL.QueryRow(f.Ctx, `SELECT current_setting($1, true) IS NOT NULL`, setting).Scan(&exists))
		if exists {
			f.Exec(fmt.Sprintf(`ALTER DATABASE %s SET %s = '2s'`, f.SQL.Config().ConnConfig.Database, setting))
		}
	}
	instance, err := db.Open(f.SQL.Config().ConnString(), 1)
	f.NoError(err)
	done := make(chan error, 1)
	go func() {
		defer instance.Close()
		done <- WriteChanges(f.Ctx, operations.Deployment{DB: instance}, consumerInput, func() PageWriter { return w })
	}()
	return done
}

var consumerInput = ChangesInput{Consumer: "c", PageSize: 10_000}

func (f *fixture) countChanges() (lines int) {
	f.NoError(
		WriteChanges(
			f.Ctx,
			f.Deployment,
			consumerInput,
			func() PageWriter { return callbackWriter(func() { lines++ }) },
		),
	)
	return lines
}

func TestWriteChanges(t *testing.T) {
	t.Parallel()

	t.Run("stalled_consumer_loses_lock_after_idle_timeout", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`SELECT daybook.subscribe('c')`)
		// The page exceeds the socket buffers, so a server that was still sending it would never become idle.
		f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits, details)
	        SELECT n, $1, 'acct', 'EUR', 0, 0, 0, to_jsonb(repeat('x', 1000000))
	        FROM generate_series(1, 12) AS n`, optest.Jan15)
		f.NoError(f.RunPass(optest.Jan15))

		blocked, unblock := make(chan struct{}, 100), make(chan struct{})
		first := f.startConsumer(func() {
			blocked <- struct{}{}
			<-unblock
		}, "idle_in_transaction_session_timeout")
		select {
		case <-blocked:
		case err := <-first:
			f.FailNow("the first instance received no change", "it returned %v", err)
		}
		f.Equal(13, f.countChanges())
		close(unblock)
		f.True(db.IsSessionError(<-first))
		f.Empty(blocked, "no line is written after the consumer lock is lost")
	})

	t.Run("slow_consumer_retains_lock", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`SELECT daybook.subscribe('c')`)
		f.RecordPool(sample.Pool{Date: optest.Jan15, Statements: 60})
		slowCallback := func() { time.Sleep(50 * time.Millisecond) }
		f.NoError(<-f.startConsumer(slowCallback, "idle_in_transaction_session_timeout", "transaction_timeout"))
		f.Zero(f.countChanges())
	})

	t.Run("canceled_follow_ignores_failed_page", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`SELECT daybook.subscribe('c')`)
		f.RecordPool(sample.Pool{Date: optest.Jan15, Statements: 1})
		follow := ChangesInput{Consumer: "c", PageSize: 10, Follow: true}
		f.ErrorIs(
			WriteChanges(f.Ctx, f.Deployment, follow, func() PageWriter { return brokenPipeWriter{func() {}} }),
			syscall.EPIPE,
		)

		ctx, interrupt := context.WithCancel(f.Ctx)
		defer interrupt()
		f.NoError(
			WriteChanges(
				ctx,
				f.Deployment,
				follow,
				func() PageWriter { return brokenPipeWriter{callbackWriter(interrupt)} },
			),
		)
		f.Equal(2, f.countChanges(), "the page was not acknowledged")
	})
}

// brokenPipeWriter is a [PageWriter] whose Flush fails with EPIPE.
type brokenPipeWriter struct{ callbackWriter }

func (brokenPipeWriter) Flush() error { return syscall.EPIPE }
