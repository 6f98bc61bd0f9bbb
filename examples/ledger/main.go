// Ledger is an example of a custom worker that replaces a team's nightly batch job. Its Source lists the day's IDs from
// the team's ledger table (see ledger.sql). Its Processor populates the statements for those IDs, with one query per
// batch. LEDGER_URL is the PostgreSQL URL of the database that contains the table. To see a day's IDs without storing
// them, run it with --trial 2026-01-16.
//
// It also demonstrates a staged rollout: a statement's debits include the account's fees only if the runtime flag
// charge-fees is enabled for that statement.
package main

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/statement"
)

func main() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("LEDGER_URL"))
	if err != nil {
		log.Fatal("LEDGER_URL is not a PostgreSQL URL; set it to one such as postgres://user@host/database")
	}
	l := ledger{pool}
	daybook.Main(daybook.Options{Source: l.List, Processor: l})
}

type ledger struct{ pool *pgxpool.Pool }

// List is the Source. It sets only the ID of each statement; Process populates the other fields.
//
// booked_on is the ledger's own business date. To select by a timestamp instead, use [statement.DayBounds].
func (l ledger) List(ctx context.Context, date statement.Date, add func(*statement.Statement) error) error {
	var s statement.Statement
	rows, _ := l.pool.Query(ctx, `SELECT id FROM ledger WHERE booked_on = $1`, date) // ForEachRow returns any error
	_, err := pgx.ForEachRow(rows, []any{&s.ID}, func() error { return add(&s) })
	return err // after an error, Daybook discards this listing and calls List again
}

type entry struct {
	ID, Account, Currency          string
	Opening, Credits, Debits, Fees statement.Amount
}

// Process populates each statement of a batch from its ledger entry.
func (l ledger) Process(ctx context.Context, batch []*statement.Statement) error {
	entries, err := l.fetchEntries(ctx, batch)
	if err != nil {
		return err // Daybook retries the batch
	}
	for _, s := range batch {
		e, found := entries[s.ID]
		if !found {
			s.Reject("not in the ledger") // becomes an exception; rerunning the day retries it
			continue
		}
		s.Account, s.Currency = e.Account, e.Currency
		s.Opening, s.Credits, s.Debits = e.Opening, e.Credits, e.Debits
		if statement.Flag(ctx, "charge-fees", s) {
			s.Debits = s.Debits.Add(e.Fees)
		}
	}
	return nil
}

// fetchEntries returns the ledger entries of a batch, by ID.
func (l ledger) fetchEntries(ctx context.Context, batch []*statement.Statement) (map[string]entry, error) {
	ids := make([]string, len(batch))
	for i, s := range batch {
		ids[i] = s.ID
	}
	const query = `
		SELECT id, account, currency, opening, credits, debits, fees
		FROM ledger
		WHERE id = ANY ($1)`
	rows, _ := l.pool.Query(ctx, query, ids) // CollectRows returns any error
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[entry])
	entries := make(map[string]entry, len(found))
	for _, e := range found {
		entries[e.ID] = e
	}
	return entries, err
}
