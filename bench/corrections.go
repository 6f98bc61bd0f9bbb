package main

// The scenarios in this file time the corrections that follow a day's run.

import (
	"context"

	"github.com/daybook/daybook/internal/demo/sample"
)

// benchmarkDecisions times the commands that summarize and resolve all of a day's exceptions, when every statement has
// a conflict.
func benchmarkDecisions(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements / 2})
	if err != nil {
		return err
	}
	err = b.execSQL(`
		INSERT INTO daybook.pool (id, business_date, account, currency, region, opening, credits, debits)
		SELECT id, business_date, account, currency, region, opening, credits + 1, debits
		FROM daybook.pool
		ORDER BY seq`)(ctx)
	if err != nil {
		return err
	}
	expectOpen := func(count int) step {
		return b.expectCount("open exceptions", count, `SELECT open_exceptions FROM daybook.get_day($1)`, pool.Date)
	}
	makeConflicts := chainSteps(b.resetTables, b.settleDay(&pool), expectOpen(pool.Statements))
	dayRun := b.newDaybookVariant("the day's run", &pool)
	dayRun.rows = 2 * pool.Statements
	summary := variant{
		name:    "starter exceptions summary",
		rows:    pool.Statements,
		prepare: expectOpen(pool.Statements),
		run:     b.runStarter("exceptions", "summary"),
	}
	newDecisionVariant := func(verb string, prepare step) variant {
		return variant{
			name:    "starter exceptions " + verb + " --date",
			rows:    pool.Statements,
			prepare: prepare,
			run:     b.runStarter("exceptions", verb, "--date", pool.Date.String(), "--reason", "a benchmark"),
			check:   expectOpen(0),
		}
	}
	// The summary leaves the conflicts open, so "keep" can use them.
	return b.compareVariants(
		ctx,
		dayRun,
		summary,
		newDecisionVariant("keep", expectOpen(pool.Statements)),
		newDecisionVariant("replace", makeConflicts),
	)
}

// benchmarkRestate records a day with a Processor that charges a fee. It times a preview that changes nothing, a
// preview in which the flag new-fees doubles the fee, and the apply of that second preview.
func benchmarkRestate(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	b.workerProgram = "testworker"
	if err := b.startWorkers("TEST_FEE=2")(ctx); err != nil {
		return err
	}
	// newPreview returns a variant that expects every statement to be counted in column of daybook.restatement_batches.
	newPreview := func(name, column string, flags ...string) variant {
		return variant{
			name: name,
			rows: pool.Statements,
			run:  b.runStarter(append([]string{"restate", "preview", pool.Date.String()}, flags...)...),
			check: b.expectCount(column+" statements", pool.Statements, `
				SELECT sum(`+column+`) FROM daybook.restatement_batches WHERE restatement = `+latestRestatement),
		}
	}
	apply := b.newApplyVariant("starter restate apply, everything changed", pool.Statements)
	apply.check = b.expectCount("replacements", pool.Statements,
		`SELECT count(*) FROM daybook.versions WHERE kind = 'replaced'`)
	return b.compareVariants(ctx,
		b.newDaybookVariant("the day's run", &pool),
		newPreview("starter restate preview, nothing changed", "unchanged"),
		newPreview("starter restate preview, everything changed", "changed", "--flag", "new-fees=on"),
		apply,
	)
}

const latestRestatement = `(SELECT max(number) FROM daybook.restatements)`

// newApplyVariant returns the variant that applies the latest restatement. rows is the number of rows that it changes.
func (b *bench) newApplyVariant(name string, rows int, flags ...string) variant {
	var number string
	return variant{
		name: name,
		rows: rows,
		prepare: func(ctx context.Context) error {
			return b.SQL.QueryRow(ctx, `SELECT `+latestRestatement+`::text`).Scan(&number)
		},
		run: func(ctx context.Context) error {
			return b.runStarter(
				append([]string{"restate", "apply", number, "--reason", "a benchmark"}, flags...)...)(
				ctx,
			)
		},
	}
}
