// Postings is an example of a consumer in Go. It posts each statement's net movement to a ledger exactly once, even
// across crashes, because it writes in the transaction that acknowledges the changes.
//
//	psql "$DATABASE_URL" -f examples/postings/ledger.sql
//	go run ./examples/postings
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/feed"
)

func main() {
	pageSize := flag.Int("page", 1000, "maximum number of changes to post in one transaction")
	flag.Parse()

	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal("DATABASE_URL is not a PostgreSQL URL; set it to one such as postgres://user@host/database")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = feed.Consumer{DB: pool, Name: "postings", Handle: postChanges, PageSize: *pageSize}.Run(ctx)
	stop()
	pool.Close()
	if err != nil {
		log.Fatal(err)
	}
}

const insertPosting = `
	INSERT INTO postings (statement_id, version, reversal, business_date, account, currency, amount)
	VALUES ($1, $2, false, $3, $4, $5, $6)`

// insertReversal reverses the posting of the previous version. It inserts no row if that version precedes the
// consumer's start position.
const insertReversal = `
	INSERT INTO postings (statement_id, version, reversal, business_date, account, currency, amount)
	SELECT statement_id, $2::integer, true, business_date, account, currency, -amount
	FROM postings
	WHERE statement_id = $1 AND version = $2 - 1 AND NOT reversal`

// postChanges writes a page's postings in one round trip.
func postChanges(ctx context.Context, tx pgx.Tx, page []feed.Change) error {
	var batch pgx.Batch
	for _, change := range page {
		s := change.Statement
		if change.Kind == feed.Replaced || change.Kind == feed.Removed {
			batch.Queue(insertReversal, s.ID, change.Version)
		}
		if change.Kind == feed.Recorded || change.Kind == feed.Replaced {
			batch.Queue(insertPosting, s.ID, change.Version, s.Date, s.Account, s.Currency, s.Credits.Sub(s.Debits))
		}
	}
	return tx.SendBatch(ctx, &batch).Close()
}
