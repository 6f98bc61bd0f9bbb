package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/demo/sample"
)

// benchmarkClose times a day's run with and without an earlier closing date, the closing of that day, and the
// verification of its seal. It then repeats this for 30 days with the same total number of statements.
func benchmarkClose(ctx context.Context, b *bench) error {
	dayBefore := b.allocateDate()
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	afterClosing := b.newDaybookVariant("the same run, with the day before closed", &pool)
	afterClosing.prepare = chainSteps(
		b.resetTables,
		b.runStarter("close", dayBefore.String(), "--reason", "the benchmark"),
	)
	run := b.newDaybookVariant("a day's run", &pool)
	if err := b.compareClosing(ctx, []sample.Pool{pool}, run, afterClosing); err != nil {
		return err
	}

	if err := chainSteps(b.resetTables, b.truncatePool)(ctx); err != nil {
		return err
	}
	month := make([]sample.Pool, 30)
	var runs []step
	for i := range month {
		if month[i], err = b.loadPool(ctx, sample.Pool{Statements: *statements / len(month)}); err != nil {
			return err
		}
		runs = append(runs, b.settleDay(&month[i]))
	}
	// The continuity check would overlap and slow the next day's run, which would understate the relative cost of
	// closing.
	if err := b.runStarter("setup", "--continuity=false")(ctx); err != nil {
		return err
	}
	rows := len(month) * month[0].Statements
	runMonth := variant{name: "the runs of 30 days", rows: rows, prepare: b.resetTables, run: chainSteps(runs...)}
	return b.compareClosing(ctx, month, runMonth)
}

// compareClosing compares runs, the variants that record days, with closing those days and verifying their seal.
func (b *bench) compareClosing(ctx context.Context, days []sample.Pool, runs ...variant) error {
	first, last, rows := days[0].Date.String(), days[len(days)-1].Date.String(), runs[0].rows
	var memory []int
	closeDays := variant{
		name: "starter close",
		rows: rows,
		run: func(ctx context.Context) error {
			samples, err := b.sampleStarterMemory(ctx, "close", last, "--reason", "the benchmark")
			memory = append(memory, samples...)
			return err
		},
		check: b.expectCount("sealed statements", rows, `
			SELECT sum(statements)
			FROM daybook.sealed_days, jsonb_to_recordset(totals) AS (statements bigint)
			WHERE closing = daybook.get_last_closing_number()`),
	}
	verify := variant{name: "starter verify --seal", rows: rows, run: func(ctx context.Context) error {
		closings, err := b.DB.ListClosings(ctx)
		if err != nil {
			return err
		}
		return b.runStarter("verify", first, last, "--seal", string(closings[0].Seal))(ctx)
	}}
	if err := b.compareVariants(ctx, append(runs, closeDays, verify)...); err != nil {
		return err
	}
	if len(memory) > 0 {
		fmt.Printf("Peak memory of starter close: %d MB.\n\n", slices.Max(memory))
	}
	return nil
}
