package main

// The scenarios in this file time the addition of a small number of rows to a large day.

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
)

// benchmarkLateRows times each stage of a large day: its run, a second run for 1,000 late rows, verify and prune.
func benchmarkLateRows(ctx context.Context, b *bench) error {
	const lateRows = 1000
	pool := sample.Pool{Date: b.allocateDate(), Statements: 5 * *statements}
	allRows := pool.Statements + lateRows

	firstRun := b.newDaybookVariant("the day's run", &pool)
	firstRun.prepare = chainSteps(b.resetTables, b.truncatePool, b.addStatements(pool.Date, pool.Statements))
	secondRun := variant{
		name:    "starter run, for late rows",
		rows:    lateRows,
		prepare: b.addStatements(pool.Date, lateRows),
		run:     b.runStarter("run", pool.Date.String()),
		check:   b.expectDayCount(pool.Date, "recorded", allRows),
	}
	// verify needs no separate check, because it exits with an error if it finds a problem.
	verify := variant{name: "starter verify", rows: allRows, run: b.runStarter("verify", pool.Date.String())}
	prune := variant{
		name:  "starter prune --apply",
		rows:  allRows,
		run:   b.runStarter("prune", "--apply", "--limit", fmt.Sprint(allRows)),
		check: b.expectDayCount(pool.Date, "pruned", allRows),
	}
	defer b.printPeakMemory()
	return b.compareVariants(ctx, firstRun, secondRun, verify, prune)
}

// benchmarkAhead times a day whose rows were recorded ahead, except the last 10,000, from the midnight schedule's
// trigger until the day is settled. Before each repetition it moves the day's cutoff into the future, which reopens the
// day.
func benchmarkAhead(ctx context.Context, b *bench) error {
	const lastRows = 10_000
	date, recorded := statement.DateOf(time.Now()), 0
	setCutoffIn := func(interval string) step {
		return b.execSQL(`
			INSERT INTO daybook.day_cutoffs
			VALUES ($1, date_trunc('second', now()) + $2::text::interval)
			ON CONFLICT (business_date) DO UPDATE SET ended_at = excluded.ended_at`, date, interval)
	}
	recordAhead := func(count int) step {
		return chainSteps(setCutoffIn("1 day"), b.addStatements(date, count), func(ctx context.Context) error {
			recorded += count
			return b.runDay(ctx, model.StartInput{Date: date, Ahead: true}, model.Waiting)
		})
	}
	// The generated parts of the day share accounts and their balances are not continuous, so the continuity check
	// would report millions of breaks. It would start only after the timed section.
	setup := b.runStarter("setup", "--ahead", "* * * * *", "--continuity=false")
	if err := chainSteps(setup, b.runStarter("schedule", "pause"))(ctx); err != nil {
		return err
	}
	for range 10 {
		if err := recordAhead(*statements)(ctx); err != nil {
			return err
		}
	}

	defer b.printPeakMemory()
	return b.compareVariants(ctx, variant{
		name:    "midnight, with the rest recorded ahead",
		rows:    lastRows,
		prepare: chainSteps(recordAhead(1), b.addStatements(date, lastRows), setCutoffIn("0 s")),
		run: func(ctx context.Context) error {
			midnight := b.Temporal.ScheduleClient().GetHandle(ctx, temporalclient.MidnightSchedule)
			if err := midnight.Trigger(ctx, client.ScheduleTriggerOptions{}); err != nil {
				return err
			}
			return waitFor(ctx, "the day to settle", b.newQueryCondition(`SELECT daybook.is_settled($1)`, date))
		},
		check: func(ctx context.Context) error {
			if err := b.Temporal.GetWorkflow(ctx, model.FormatWorkflowID(date), "").Get(ctx, nil); err != nil {
				return err
			}
			recorded += lastRows
			return b.expectDayCount(date, "recorded", recorded)(ctx)
		},
	})
}
