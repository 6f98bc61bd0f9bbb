package main

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/daybook/daybook/internal/demo/sample"
)

// benchmarkFaults times runs in which one region's worker receives SIGKILL or SIGSTOP, and a run with network latency.
func benchmarkFaults(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	postgres, postgresErr := b.StartPostgresProxy()
	temporal, temporalErr := b.StartTemporalProxy()
	if err := errors.Join(postgresErr, temporalErr); err != nil {
		return err
	}
	if err := errors.Join(
		postgres.AddLatency(150*time.Millisecond),
		temporal.AddLatency(150*time.Millisecond),
	); err != nil {
		return err
	}

	healthy := b.newDaybookVariant("no fault", &pool)
	healthy.prepare = chainSteps(b.resetTables, b.startWorkers())
	highLatency := b.newDaybookVariant("every region 150 ms from both servers", &pool)
	highLatency.prepare = chainSteps(b.resetTables, b.startWorkers(postgres.Env, temporal.Env))

	oneThirdDone := b.newQueryCondition(
		`SELECT coalesce(sum(recorded), 0) > $1 FROM daybook.receipts`,
		pool.Statements/3,
	)
	signalsSent := 0
	newSignalVariant := func(name string, signal syscall.Signal) variant {
		v := healthy
		v.name = name
		v.run = withFault(healthy.run, oneThirdDone, func() error {
			signalsSent++ // selects the regions round-robin
			return b.workers[signalsSent%len(b.workers)].Process.Process.Signal(signal)
		})
		return v
	}
	return b.compareVariants(ctx,
		healthy,
		newSignalVariant("one region killed a third of the way in", syscall.SIGKILL),
		newSignalVariant("one region frozen a third of the way in", syscall.SIGSTOP),
		highLatency,
	)
}

// withFault returns a step that starts run, calls inject as soon as trigger is met, and waits for run to return. It
// fails if run returns first, because the measurement would not include the fault.
func withFault(run step, trigger condition, inject func() error) step {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		result := make(chan error, 1)
		go func() { result <- run(ctx) }()

		err := waitFor(ctx, "the fault injection trigger", func(ctx context.Context) (bool, error) {
			select {
			case err := <-result:
				return false, cmp.Or(
					err,
					errors.New("run finished before the fault was injected; increase -statements"),
				)
			default:
				return trigger(ctx)
			}
		})
		if err != nil {
			return err
		}
		if err := inject(); err != nil {
			return err
		}
		return <-result
	}
}
