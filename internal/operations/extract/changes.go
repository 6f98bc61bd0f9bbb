package extract

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/feed"
	"github.com/daybook/daybook/internal/operations"
)

// ChangesInput selects the consumer whose changes [WriteChanges] writes.
type ChangesInput struct {
	Consumer string
	PageSize int
	// Follow polls until the context is done, and reconnects whenever the PostgreSQL session is lost.
	Follow bool
}

// Validate requires a non-empty Consumer and a positive PageSize.
func (in ChangesInput) Validate() error {
	switch {
	case in.Consumer == "":
		return operations.InputErrorf(`the consumer's name is empty; run "starter consumers list" to see their names`)
	case in.PageSize < 1:
		return operations.InputErrorf("invalid --page %d: expected at least 1", in.PageSize)
	}
	return nil
}

// PageWriter receives one page of changes as JSON Lines. The page is acknowledged after Flush returns nil.
type PageWriter interface {
	WriteLine(line []byte) error
	Flush() error
}

// WriteChanges writes a consumer's unread changes. It calls newWriter for each page, so that the buffered lines of a
// failed page are not written with the next page.
func WriteChanges(ctx context.Context, d operations.Deployment, in ChangesInput, newWriter func() PageWriter) error {
	if err := in.Validate(); err != nil {
		return err
	}
	disconnected := false
	consumer := feed.Consumer{
		DB: d.DB, Name: in.Consumer, PageSize: in.PageSize,
		Handle: func(ctx context.Context, tx pgx.Tx, page []feed.Change) error {
			return writePage(ctx, tx, page, newWriter())
		},
		MaxBackoff: time.Second, // each attempt tries another host first
		OnError: func(err error) error {
			if !db.IsSessionError(err) {
				return err
			}
			if !disconnected {
				d.Reportf("The session with PostgreSQL was lost: %v. Retrying until it is available.", err)
			}
			disconnected = true
			d.DB.SkipHost()
			return nil
		},
		OnRecover: func() {
			disconnected = false
			d.Reportf("Reconnected to PostgreSQL.")
		},
	}
	if !in.Follow {
		return consumer.CatchUp(ctx)
	}
	err := consumer.Run(ctx)
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil // cancellation is the normal way to stop following, and a failed page is redelivered
	}
	return err
}

// keepaliveInterval is how often writePage sends a query to reset the server's idle-in-transaction timeout.
const keepaliveInterval = 100 * time.Millisecond

// writePage writes page to w, and sends keepalive queries so that a slow writer retains the consumer lock. It stops
// writing as soon as a keepalive fails, because the lock is then lost.
func writePage(ctx context.Context, tx pgx.Tx, page []feed.Change, w PageWriter) error {
	var line bytes.Buffer
	lastKeepalive := time.Now()
	for _, change := range page {
		if time.Since(lastKeepalive) > keepaliveInterval {
			if _, err := tx.Exec(ctx, `SELECT`); err != nil {
				return err
			}
			lastKeepalive = time.Now()
		}
		line.Reset()
		if err := change.WriteJSON(&line); err != nil {
			return err
		}
		if err := w.WriteLine(line.Bytes()); err != nil {
			return err
		}
	}
	return w.Flush()
}
