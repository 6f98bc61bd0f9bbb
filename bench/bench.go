package main

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// batchRows is Daybook's default batch size.
const batchRows = 10_000

// bench is the deployment on which one scenario runs. It has the default settings.
type bench struct {
	*testdeploy.Deployment
	// workerProgram is the name of the executable in Bin that startWorkers runs.
	workerProgram string
	workers       []*testdeploy.Worker
	// datesUsed and lastSeed are counters that make each generated date and each generated set of statements unique.
	datesUsed int
	lastSeed  uint64
}

// newBench sets up a deployment with its schedule paused and a worker in each region.
func newBench(ctx context.Context, stack *localstack.Stack, bin string) (*bench, error) {
	r, err := testdeploy.New(ctx, stack, testdeploy.EmptyTemplate)
	if err != nil {
		return nil, err
	}
	r.BinDir = bin
	b := &bench{Deployment: r, workerProgram: "worker"}
	return b, chainSteps(
		b.runStarter("setup"),
		b.runStarter("schedule", "pause"),
		b.execSQL(createBaselineTable),
		b.startWorkers(),
	)(ctx)
}

// runStarter returns a step that runs the starter command with args and fails on a nonzero exit status.
func (b *bench) runStarter(args ...string) step {
	return func(ctx context.Context) error { return b.RunStarter(ctx, args...).Err() }
}

// execSQL returns a step that executes query as the superuser.
func (b *bench) execSQL(query string, args ...any) step {
	return func(ctx context.Context) error {
		_, err := b.SQL.Exec(ctx, query, args...)
		return err
	}
}

// startWorkers returns a step that replaces the workers with a new process for each region. env has extra environment
// variables for them.
func (b *bench) startWorkers(env ...string) step {
	return func(ctx context.Context) error {
		for _, w := range b.workers {
			w.Kill()
		}
		b.workers = nil
		for _, region := range localstack.Regions {
			w, err := b.LaunchWorker(b.workerProgram, region, env...)
			if err != nil {
				return err
			}
			b.workers = append(b.workers, w)
			if err := w.WaitUntilReady(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// allocateDate returns the next date that the scenario has not used.
func (b *bench) allocateDate() statement.Date {
	b.datesUsed++
	return statement.DateOf(time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)).AddDays(b.datesUsed)
}

// loadPool imports a generated pool under a new date, and returns the pool with that date set.
func (b *bench) loadPool(ctx context.Context, pool sample.Pool) (sample.Pool, error) {
	pool.Date = b.allocateDate()
	return pool, b.DB.ImportRows(ctx, pool.AddRows)
}

// reloadPool returns a step that imports a pool of the same size under a new date, and updates pool.Date.
func (b *bench) reloadPool(pool *sample.Pool) step {
	return func(ctx context.Context) (err error) {
		*pool, err = b.loadPool(ctx, *pool)
		return err
	}
}

// addStatements returns a step that imports count statements for date. Each call of the step generates new IDs.
func (b *bench) addStatements(date statement.Date, count int) step {
	return func(ctx context.Context) error {
		b.lastSeed++
		return b.DB.ImportRows(ctx, sample.Pool{Date: date, Statements: count, Seed: b.lastSeed}.AddRows)
	}
}

// resetTables truncates the tables that previous runs wrote. It does not modify the pool.
func (b *bench) resetTables(ctx context.Context) error {
	// The replica role disables the triggers that protect closed days and the closing records.
	return b.execSQL(`
		SET LOCAL session_replication_role = replica;
		SET LOCAL search_path = daybook;
		TRUNCATE public.bare, statements, passes, batches, attempt_states, receipts, exceptions, flag_counts,
		         day_totals, listings, origins, events, versions, subscriptions, restatements, restatement_batches,
		         previewed_changes, links, linked_days, account_dates, breaks, deletions, damage,
		         missing_statement_claims, deleted_ids, source_rows, unlisted_ids, reconciled_days,
		         closings, sealed_days`)(ctx)
}

// truncatePool deletes all pool rows. The replica role disables the triggers that make the pool append-only.
func (b *bench) truncatePool(ctx context.Context) error {
	return b.execSQL(`SET LOCAL session_replication_role = replica; TRUNCATE daybook.pool`)(ctx)
}

// querySeqRange returns the lowest and the highest seq among a day's pool rows.
func (b *bench) querySeqRange(ctx context.Context, date statement.Date) (first, last int64, err error) {
	const query = `SELECT min(seq), max(seq) FROM daybook.pool WHERE business_date = $1`
	err = b.SQL.QueryRow(ctx, query, date).Scan(&first, &last)
	return first, last, err
}

// newStoreVariant returns a variant in which run stores the statements of pool. It starts from empty tables, and its
// check counts the stored statements. pool is a pointer because some scenarios change its date before each run.
func (b *bench) newStoreVariant(name string, pool *sample.Pool, run step) variant {
	check := func(ctx context.Context) error {
		const query = `SELECT count(*) FROM daybook.statements WHERE business_date = $1`
		return b.expectCount("statements", pool.Statements, query, pool.Date)(ctx)
	}
	// Some scenarios have several deployments, and [bench.measureVariant] waits only for the first one's continuity
	// check.
	return variant{
		name:    name,
		rows:    pool.Statements,
		prepare: b.resetTables,
		run:     run,
		check:   chainSteps(check, b.waitForCheck),
	}
}

// newDaybookVariant returns the variant in which Daybook stores a pool. It is timed from the start of the day's
// workflow to the workflow's result.
func (b *bench) newDaybookVariant(name string, pool *sample.Pool) variant {
	return b.newStoreVariant(name, pool, b.settleDay(pool))
}

// settleDay returns a step that runs or reruns the day of pool, and fails unless the resulting state is settled.
func (b *bench) settleDay(pool *sample.Pool) step {
	return func(ctx context.Context) error {
		return b.runDay(ctx, model.StartInput{Date: pool.Date, Rerun: true}, model.Settled)
	}
}

// runDay starts a day's workflow, waits for its result, and returns an error unless the day's state equals expected.
func (b *bench) runDay(ctx context.Context, in model.StartInput, expected model.State) error {
	start, err := b.newStarter().Start(ctx, in)
	if err != nil {
		return err
	}
	var result workflows.DayResult
	if err := b.Temporal.GetWorkflow(ctx, model.FormatWorkflowID(in.Date), start.RunID).Get(ctx, &result); err != nil {
		return err
	}
	if result.State != expected {
		return fmt.Errorf("day %s has state %s after its run, expected %s", in.Date, result.State, expected)
	}
	return nil
}

// newStarter returns a client that starts workflows from this process in the same way as the starter command.
func (b *bench) newStarter() temporalclient.Starter {
	return temporalclient.Starter{Temporal: b.Temporal, DB: b.DB, Timeouts: timeouts.NewDefaultConfig()}
}
