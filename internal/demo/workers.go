package demo

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/temporalclient"
)

// StartWorkers runs a worker for each of [localstack.Regions] inside this process, and returns when all of them are
// polling. The schema must already be installed. Call stop to shut the workers down gracefully and wait for them.
func StartWorkers(
	ctx context.Context, stack *localstack.Stack, temporal client.Client, options daybook.Options,
) (stop func() error, err error) {
	workerCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	group, workerCtx := errgroup.WithContext(workerCtx)
	stop = func() error { cancel(); return group.Wait() }
	options.DatabaseURL, options.Temporal = stack.Postgres.URL("daybook"), stack.Temporal.NewClientOptions(
		client.DefaultNamespace,
	)
	for _, region := range localstack.Regions {
		regionOptions := options
		regionOptions.Region = region
		group.Go(func() error { return daybook.Run(workerCtx, regionOptions) })
	}
	for {
		pollingRegions, err := temporalclient.ListPollingRegions(ctx, temporal)
		if err != nil || workerCtx.Err() != nil {
			return nil, errors.Join(err, stop())
		}
		if len(pollingRegions) >= len(localstack.Regions) {
			return stop, nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}
