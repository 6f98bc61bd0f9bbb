package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/statement"
)

// benchmarkSource times a run that lists its day from a SQL query, and the same run with the listing worker killed near
// the end of the listing.
func benchmarkSource(ctx context.Context, b *bench) error {
	healthy, _, err := b.newSourceVariant(ctx, *statements)
	if err != nil {
		return err
	}
	var region string
	nearlyListed := func(ctx context.Context) (bool, error) {
		const query = `
			SELECT region
			FROM daybook.listings, pg_stat_progress_copy
			WHERE tuples_processed > $1`
		err := b.SQL.QueryRow(ctx, query, *statements*9/10).Scan(&region)
		if errors.Is(err, pgx.ErrNoRows) {
			return false, nil
		}
		return err == nil, err
	}
	killed := healthy
	killed.name = "the listing region killed nine tenths of the way in"
	killed.run = withFault(healthy.run, nearlyListed, func() error { return b.killWorker(region) })
	return b.compareVariants(ctx, healthy, killed)
}

// benchmarkLargeSource times a run that lists 10 times -statements rows from a SQL query.
func benchmarkLargeSource(ctx context.Context, b *bench) error {
	v, _, err := b.newSourceVariant(ctx, 10**statements)
	if err != nil {
		return err
	}
	defer b.printPeakMemory()
	return b.compareVariants(ctx, v)
}

// newSourceVariant copies a generated pool into the ledger table, which simulates an external data source, and enables
// the source. It returns the date, and a variant that starts from an empty pool, lists the day from that table and
// settles it.
func (b *bench) newSourceVariant(ctx context.Context, size int) (variant, statement.Date, error) {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: size})
	if err != nil {
		return variant{}, pool.Date, err
	}
	const columns = `id, account, currency, region, opening, credits, debits, closing`
	const query = `SELECT ` + columns + ` FROM ledger WHERE business_date = $1`
	v := b.newDaybookVariant("listed by a query, and settled", &pool)
	v.prepare = chainSteps(b.resetTables, b.truncatePool, b.startWorkers("DAYBOOK_SOURCE_QUERY="+query))
	return v, pool.Date, chainSteps(
		b.execSQL(`CREATE TABLE ledger AS SELECT business_date, `+columns+` FROM daybook.pool`),
		b.execSQL(`VACUUM ANALYZE ledger`),
		b.runStarter("setup", "--source-from", pool.Date.String()),
	)(ctx)
}

func (b *bench) killWorker(region string) error {
	for _, w := range b.workers {
		if w.Region == region {
			w.Kill()
			return nil
		}
	}
	return fmt.Errorf("no worker to kill in region %q", region)
}
