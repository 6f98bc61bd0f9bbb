package main

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/internal/demo/sample"
)

// createBaselineTable creates the table that the baseline variant writes to. Its only index is the primary key. It is
// not derived from daybook.statements, so that the baseline does not change with Daybook's schema.
const createBaselineTable = `
	CREATE TABLE public.bare (
	    id            text COLLATE "C" PRIMARY KEY,
	    business_date date,
	    account       text,
	    currency      text,
	    region        text,
	    opening       numeric,
	    credits       numeric,
	    debits        numeric,
	    closing       numeric,
	    details       jsonb
	)`

const copyToBaselineTable = `
	INSERT INTO bare
	SELECT id, business_date, account, currency, region, opening, credits, debits, opening + credits - debits, details
	FROM daybook.pool
	WHERE business_date = $1 AND seq >= $2 AND seq < $3`

// newBaselineVariant returns the variant reported as "the floor", in which PostgreSQL copies the pool into the baseline
// table in batches on two connections. It has no validation, digests or receipts, and transfers no rows over the
// network.
func (b *bench) newBaselineVariant(pool *sample.Pool) variant {
	run := func(ctx context.Context) error {
		first, last, err := b.querySeqRange(ctx, pool.Date)
		if err != nil {
			return err
		}
		var connections errgroup.Group
		connections.SetLimit(2)
		for from := first; from <= last; from += batchRows {
			connections.Go(func() error { return b.execSQL(copyToBaselineTable, pool.Date, from, from+batchRows)(ctx) })
		}
		return connections.Wait()
	}
	check := func(ctx context.Context) error {
		const query = `SELECT count(*) FROM bare WHERE business_date = $1`
		return b.expectCount("statements", pool.Statements, query, pool.Date)(ctx)
	}
	return variant{name: "the floor", rows: pool.Statements, prepare: b.resetTables, run: run, check: check}
}
