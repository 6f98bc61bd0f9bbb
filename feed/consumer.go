package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
)

// DB begins transactions in Daybook's database. Use a *pgxpool.Pool, which opens a new connection when one is lost.
type DB interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

// Consumer passes a named consumer's changes to a handler. DB, Name and Handle are required.
type Consumer struct {
	// DB is the database to read from. If its URL names several hosts, add target_session_attrs=read-write, so that a
	// new connection finds the primary.
	DB DB
	// Name is the name of an existing consumer. Create it with "starter consumers add", or daybook.subscribe in SQL.
	Name string
	// Handle is called for each page, which is never empty. If it returns nil, tx is committed, which acknowledges the
	// page. If it returns an error, tx is rolled back and the changes are redelivered. It must not commit or roll back
	// tx.
	Handle func(ctx context.Context, tx pgx.Tx, page []Change) error

	// PageSize is the maximum number of changes in a page. Reduce it if the handler is slow, since a failure redelivers
	// the whole page. A page of large statements contains fewer changes. Defaults to 10,000.
	PageSize int
	// PollInterval is how long [Consumer.Run] waits after an empty page. Defaults to 500 ms.
	PollInterval time.Duration
	// MaxBackoff caps the retry delay, which starts at 100 ms and doubles with each consecutive failure. Defaults to 30
	// s.
	MaxBackoff time.Duration
	// ShutdownTimeout is the grace period for the in-flight page after the context is done. The handler's context is
	// cancelled when it expires. Keep it below the process's termination grace period. Defaults to 20 s.
	ShutdownTimeout time.Duration

	// OnError is called by [Consumer.Run] after each failure that it would retry. To stop instead, return an error,
	// which Run then returns. Defaults to logging the failure with [slog], and retrying.
	OnError func(err error) error
	// OnRecover, if it is set, is called after the first success that follows a failure.
	OnRecover func()
}

const initialBackoff = 100 * time.Millisecond

// Run polls for changes and handles them. It retries a failed page indefinitely, after handler errors and connection
// errors alike.
//
// When ctx is done, Run finishes the in-flight page and returns nil, or that page's error. It returns earlier only if
// OnError returns an error, the consumer does not exist, or the login lacks permission to read it.
func (c Consumer) Run(ctx context.Context) error {
	if err := c.applyDefaults(); err != nil {
		return err
	}
	var backoff time.Duration // 0 unless the last attempt failed
	for {
		count, err := c.handlePage(ctx)
		if _, permanent := errors.AsType[permanentError](err); permanent || ctx.Err() != nil {
			return err
		}
		if err != nil {
			if err := c.OnError(err); err != nil {
				return err
			}
			backoff = min(max(2*backoff, initialBackoff), c.MaxBackoff)
			sleepContext(ctx, backoff-rand.N(backoff/4+1)) // jitter, so that instances do not retry simultaneously
			continue
		}
		if backoff > 0 && c.OnRecover != nil {
			c.OnRecover()
		}
		backoff = 0
		if count == 0 {
			sleepContext(ctx, c.PollInterval)
		}
	}
}

// CatchUp handles all pending changes and returns nil when none remain. It does not retry. When ctx is done, it
// finishes the in-flight page and returns ctx.Err().
func (c Consumer) CatchUp(ctx context.Context) error {
	if err := c.applyDefaults(); err != nil {
		return err
	}
	for {
		count, err := c.handlePage(ctx)
		if err := cmp.Or(err, ctx.Err()); err != nil || count == 0 {
			return err
		}
	}
}

// applyDefaults validates the fields and sets the unset ones to their defaults.
func (c *Consumer) applyDefaults() error {
	if c.DB == nil || c.Name == "" || c.Handle == nil {
		return errors.New("feed.Consumer.DB, Name and Handle are required")
	}
	if c.PageSize < 0 || min(c.PollInterval, c.MaxBackoff, c.ShutdownTimeout) < 0 {
		return fmt.Errorf("feed.Consumer.PageSize (%d), PollInterval (%s), MaxBackoff (%s) and ShutdownTimeout (%s) "+
			"must not be negative", c.PageSize, c.PollInterval, c.MaxBackoff, c.ShutdownTimeout)
	}
	c.PageSize = cmp.Or(c.PageSize, 10_000)
	c.PollInterval = cmp.Or(c.PollInterval, 500*time.Millisecond)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, 30*time.Second)
	c.ShutdownTimeout = cmp.Or(c.ShutdownTimeout, 20*time.Second)
	if c.OnError == nil {
		c.OnError = func(err error) error {
			slog.Error("failed to handle Daybook changes; retrying",
				"consumer", c.Name, "error", err)
			return nil
		}
	}
	return nil
}

// handlePage reads, handles and acknowledges one page, and returns its number of changes. If ctx is done before the
// page has been read, it returns 0 and no error.
func (c Consumer) handlePage(ctx context.Context) (count int, err error) {
	// At a stricter isolation level, an instance that waited for the consumer's lock would get a serialization failure.
	tx, err := c.DB.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return 0, ignoreIfDone(ctx, err)
	}
	graceCtx, cancel := withGracePeriod(ctx, c.ShutdownTimeout)
	defer cancel()
	defer func() { _ = tx.Rollback(graceCtx) }() // if this fails, pgx closes the connection

	rows, err := db.ReadNextChanges(ctx, tx, c.Name, c.PageSize)
	switch {
	case db.IsSessionError(err):
		// The session is still open on a server that is now a standby. Close it so that the pool does not reuse it.
		_ = tx.Conn().Close(graceCtx)
		return 0, ignoreIfDone(ctx, err)
	case isPermanentError(err):
		return 0, permanentError{err}
	case err != nil:
		return 0, ignoreIfDone(ctx, err)
	}
	if len(rows) > 0 {
		if err := c.Handle(graceCtx, tx, convertChanges(rows)); err != nil {
			return 0, err
		}
	}
	// Commit an empty page too: the read position may have advanced past rows that produced no change.
	if err := tx.Commit(graceCtx); err != nil {
		return 0, fmt.Errorf("acknowledging the changes: %w", err)
	}
	return len(rows), nil
}

// permanentError is an error from reading a page that no retry can fix: the program or its configuration must change.
type permanentError struct{ error }

func (r permanentError) Unwrap() error { return r.error }

// isPermanentError reports whether err is db.ErrRefused, a missing privilege or function (SQLSTATE class 42), or a
// missing schema (class 3F).
func isPermanentError(err error) bool {
	code := db.GetSQLState(err)
	return errors.Is(err, db.ErrRefused) || strings.HasPrefix(code, "42") || strings.HasPrefix(code, "3F")
}

// ignoreIfDone returns err, or nil if ctx is done, in which case err is attributed to the cancellation.
func ignoreIfDone(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// withGracePeriod returns a context that is cancelled gracePeriod after ctx is done.
func withGracePeriod(ctx context.Context, gracePeriod time.Duration) (context.Context, context.CancelFunc) {
	graceCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		sleepContext(graceCtx, gracePeriod)
		cancel()
	})
	return graceCtx, func() {
		stop()
		cancel()
	}
}

func sleepContext(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
