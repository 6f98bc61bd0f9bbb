package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"go.uber.org/zap"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// statementJob is a River job that stores one statement. Each kind of job has a queue of the same name.
type statementJob struct{ poolRow }

func (statementJob) Kind() string { return "statement" }

// batchJob is a River job that writes one batch of Daybook's plan.
type batchJob struct{ model.Batch }

func (batchJob) Kind() string { return "batch" }

// riverQueue is the River job queue, on the same database as Daybook. Statement jobs run in this process. Batch jobs
// run in a separate process for each region, as Daybook's batches do.
type riverQueue struct {
	*bench
	client       *river.Client[pgx.Tx]
	batchWorkers []*testdeploy.Worker
	// results receives the outcome of each statement job.
	results chan error
}

var discardLogger = slog.New(slog.DiscardHandler)

// startRiverClient starts a client that runs up to concurrency jobs from queue at a time.
func startRiverClient(
	ctx context.Context, sql *pgxpool.Pool, queue string, concurrency int, workers *river.Workers,
) (*river.Client[pgx.Tx], error) {
	client, err := river.NewClient(riverpgxv5.New(sql), &river.Config{
		Logger:              discardLogger,
		Workers:             workers,
		FetchCooldown:       time.Millisecond,
		FetchPollInterval:   100 * time.Millisecond,
		Queues:              map[string]river.QueueConfig{queue: {MaxWorkers: concurrency}},
		SkipUnknownJobCheck: true,
	})
	if err != nil {
		return nil, err
	}
	return client, client.Start(ctx)
}

// startRiver creates River's tables and starts its workers. The batch workers are this same program, run with -region.
func (b *bench) startRiver(ctx context.Context) (*riverQueue, error) {
	migrator, err := rivermigrate.New(riverpgxv5.New(b.SQL), &rivermigrate.Config{Logger: discardLogger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := os.Symlink(self, filepath.Join(b.BinDir, "river")); err != nil {
		return nil, err
	}
	batches := &bench{Deployment: b.Deployment, workerProgram: "river"}
	if err := batches.startWorkers()(ctx); err != nil {
		return nil, err
	}

	q := &riverQueue{bench: b, batchWorkers: batches.workers, results: make(chan error, *statements)}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[statementJob]) error {
		q.results <- (&statementWriter{b}).Store(ctx, job.Args.poolRow)
		return nil
	}))
	q.client, err = startRiverClient(ctx, b.SQL, statementJob{}.Kind(), 500, workers)
	return q, err
}

func (q *riverQueue) stopClient() error { return q.client.Stop(context.Background()) }

// runRiverWorker is the main function of a process that runs batch jobs with the same concurrency as a Daybook worker.
// It returns an error once a job has failed maxAttempts times, because River would otherwise retry it for weeks.
func runRiverWorker(ctx context.Context) error {
	const concurrency = 2
	database, err := db.Open(os.Getenv("DATABASE_URL"), concurrency)
	sql, sqlErr := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err := errors.Join(err, sqlErr); err != nil {
		return err
	}
	slots, workers := activities.NewSlots(concurrency), river.NewWorkers()
	failed := make(chan error, concurrency)
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[batchJob]) error {
		buffer := <-slots
		defer func() { slots <- buffer }()
		err := writeBatch(ctx, database, job.Args.Batch, buffer)
		if err != nil && job.Attempt >= maxAttempts {
			failed <- fmt.Errorf("batch %d failed %d times: %w", job.Args.Number, job.Attempt, err)
		}
		return err
	}))
	if _, err := startRiverClient(ctx, sql, batchJob{}.Kind(), concurrency, workers); err != nil {
		return err
	}
	log.Print("worker is ready") // testdeploy waits for this line
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// listBatches lists the batches of a plan.
func listBatches(date statement.Date, plan model.Plan) (batches []model.Batch) {
	for _, group := range plan.Groups {
		for number := group.First; number <= group.Last; number++ {
			batches = append(batches, model.Batch{Date: date, PassID: plan.PassID, Number: number})
		}
	}
	return batches
}

// writeBatch reads a batch into buffer, processes it and writes it, with the same calls that a Daybook worker makes.
func writeBatch(ctx context.Context, database *db.DB, batch model.Batch, buffer *db.Batch) error {
	if _, err := database.ReadBatch(ctx, batch, buffer); err != nil {
		return err
	}
	if err := activities.ProcessBatch(ctx, new(isolate.Caller), buffer, isolate.Options{}, zap.NewNop()); err != nil {
		return err
	}
	_, err := database.WriteBatch(ctx, buffer, "river")
	return err
}

func (q *riverQueue) insertJobs(ctx context.Context, jobs []river.JobArgs) error {
	params := make([]river.InsertManyParams, len(jobs))
	for i, job := range jobs {
		params[i] = river.InsertManyParams{Args: job, InsertOpts: &river.InsertOpts{Queue: job.Kind()}}
	}
	_, err := q.client.InsertManyFast(ctx, params)
	return err
}

// storeWithStatementJobs returns a step that stores a day with one job for each statement.
func (q *riverQueue) storeWithStatementJobs(date statement.Date) step {
	return func(ctx context.Context) error {
		first, last, err := q.querySeqRange(ctx, date)
		if err != nil {
			return err
		}
		var jobs []river.JobArgs
		for seq := first; seq <= last; seq++ {
			jobs = append(jobs, statementJob{poolRow{date, seq}})
		}
		err = q.insertJobs(ctx, jobs)
		for i := 0; i < len(jobs) && err == nil; i++ {
			select {
			case err = <-q.results:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		return err
	}
}

// storeWithBatchJobs returns a step that plans a day as Daybook does, runs one job for each batch, and settles the day.
func (q *riverQueue) storeWithBatchJobs(date statement.Date) step {
	return func(ctx context.Context) error {
		plan, err := q.DB.PlanPass(ctx, "river", model.PassRequest{Date: date, RequestedAt: time.Now()})
		if err != nil {
			return err
		}
		var jobs []river.JobArgs
		for _, batch := range listBatches(date, plan) {
			jobs = append(jobs, batchJob{batch})
		}
		if err := q.insertJobs(ctx, jobs); err != nil {
			return err
		}
		if err := waitFor(ctx, "River to write the batches", q.newReceiptCountCondition(len(jobs))); err != nil {
			return err
		}
		_, err = q.DB.SettlePass(ctx, date, plan.PassID)
		return err
	}
}

// newReceiptCountCondition returns the condition that count batches have receipts. It fails if a batch worker has
// exited.
func (q *riverQueue) newReceiptCountCondition(count int) condition {
	return func(ctx context.Context) (bool, error) {
		for _, w := range q.batchWorkers {
			if w.HasExited() {
				return false, fmt.Errorf("the River worker in region %s has exited; its log is:\n%s", w.Region, w.Log())
			}
		}
		return q.newQueryCondition(`SELECT count(*) = $1 FROM daybook.receipts`, count)(ctx)
	}
}
