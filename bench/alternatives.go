package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/internal/demo/incident"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/statement"
)

const (
	// lockJobTasks is the number of statements that the lock-based job processes concurrently.
	lockJobTasks = 24
	// perStatementQueue is the Temporal task queue of the design that has an activity for each statement.
	perStatementQueue = "per-statement"
	// maxAttempts is the number of failed attempts of a Temporal activity or River batch job that fails the scenario.
	maxAttempts = 3
)

// benchmarkAlternatives compares Daybook with other designs: the River job queue, the legacy lock-based job, and
// Temporal without batches. The designs that store one statement at a time are slow, so they use smaller pools. They
// also run in this process, which avoids some of the overhead of separate worker processes.
func benchmarkAlternatives(ctx context.Context, b *bench) (err error) {
	pools := []sample.Pool{{Statements: *statements}, {Statements: *statements / 20}, {Statements: *statements / 1000}}
	for i := range pools {
		if pools[i], err = b.loadPool(ctx, pools[i]); err != nil {
			return err
		}
	}
	full, smaller, smallest := &pools[0], &pools[1], &pools[2]
	if err := incident.CreateTables(ctx, b.SQL); err != nil {
		return err
	}
	queue, err := b.startRiver(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, queue.stopClient()) }()
	temporalWorker := worker.New(b.Temporal, perStatementQueue, worker.Options{MaxConcurrentActivityTaskPollers: 8})
	temporalWorker.RegisterWorkflow(storeStatementsWorkflow)
	temporalWorker.RegisterActivity(&statementWriter{b})
	if err := temporalWorker.Start(); err != nil {
		return err
	}
	defer temporalWorker.Stop()

	storeWithLockJob := func(insertFirst bool) step {
		return func(ctx context.Context) error { return b.newLockJob(insertFirst).Run(ctx, smaller.Date) }
	}
	return b.compareVariants(
		ctx,
		b.newDaybookVariant("Daybook", full),
		b.newBaselineVariant(full),
		b.newStoreVariant(
			"River, a job per batch, with Daybook's plan and write",
			full,
			queue.storeWithBatchJobs(full.Date),
		),
		b.newStoreVariant("the lock, a task per statement, insert first", smaller, storeWithLockJob(true)),
		b.newStoreVariant("the lock, a task per statement, query first", smaller, storeWithLockJob(false)),
		b.newStoreVariant("River, a job per statement", smaller, queue.storeWithStatementJobs(smaller.Date)),
		b.newStoreVariant("Temporal, an activity per statement", smallest, b.storeWithActivities(smallest.Date)),
	)
}

// newLockJob returns the legacy lock-based job, configured to read and write Daybook's tables.
func (b *bench) newLockJob(insertFirst bool) *incident.LockJob {
	return &incident.LockJob{
		SQL:         b.SQL,
		SourceTable: pgx.Identifier{"daybook", "pool"},
		TargetTable: pgx.Identifier{"daybook", "statements"},
		Concurrency: lockJobTasks,
		InsertFirst: insertFirst,
	}
}

// poolRow is the argument of a task that stores one statement.
type poolRow struct {
	Date statement.Date
	Seq  int64
}

// statementWriter implements the per-statement task for both Temporal and River.
type statementWriter struct{ bench *bench }

// Store reads one pool row, validates it and inserts it as a statement.
func (t *statementWriter) Store(ctx context.Context, row poolRow) error {
	s := statement.Statement{Date: row.Date}
	err := t.bench.SQL.QueryRow(ctx, `
		SELECT id, account, currency, region, opening::text, credits::text, debits::text
		FROM daybook.pool
		WHERE business_date = $1 AND seq = $2`, row.Date, row.Seq).
		Scan(&s.ID, &s.Account, &s.Currency, &s.Region, &s.Opening, &s.Credits, &s.Debits)
	if err != nil {
		return fmt.Errorf("reading pool row %d: %w", row.Seq, err)
	}
	return t.bench.newLockJob(true).StoreStatement(ctx, &s)
}

// storeWithActivities returns a step that stores a day by running storeStatementsWorkflow.
func (b *bench) storeWithActivities(date statement.Date) step {
	return func(ctx context.Context) error {
		first, last, err := b.querySeqRange(ctx, date)
		if err != nil {
			return err
		}
		options := client.StartWorkflowOptions{TaskQueue: perStatementQueue}
		run, err := b.Temporal.ExecuteWorkflow(ctx, options, storeStatementsWorkflow, date, first, last)
		if err != nil {
			return err
		}
		return run.Get(ctx, nil)
	}
}

// storeStatementsWorkflow runs one activity for each pool row with a seq from first to last.
func storeStatementsWorkflow(ctx workflow.Context, date statement.Date, first, last int64) error {
	const maxPending = 500
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Minute,
		// Temporal's default retry policy is unlimited, so a poison row would hang the benchmark.
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: maxAttempts},
	})
	var pending []workflow.Future
	for seq := first; seq <= last || len(pending) > 0; pending = pending[1:] {
		for ; seq <= last && len(pending) < maxPending; seq++ {
			pending = append(pending, workflow.ExecuteActivity(ctx, "Store", poolRow{date, seq}))
		}
		if err := pending[0].Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}
