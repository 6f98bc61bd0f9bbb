// Package worker assembles and runs a worker. The root package's Main and Run are thin wrappers around it. It is
// not part of the supported API.
//
// [Run] performs these steps in order:
//
//  1. It validates its options, and starts serving /metrics, /healthz and /readyz.
//  2. It waits for PostgreSQL, the schema and Temporal. It retries indefinitely, unless the error is permanent.
//  3. It polls Temporal's task queues, while it watches PostgreSQL and the namespace's binding in the background.
//  4. When its context is done it drains: it stops polling, and waits for in-flight work.
package worker

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/statement"
)

const (
	// concurrentPlans is more than one so that a plan that is waiting for its day's lock does not block other days.
	concurrentPlans = 2
	// concurrentListings is more than one so that a backfill does not block the day that has just ended.
	concurrentListings = 2
	// reservedConnections are for listings, plans, settling, the continuity check, the gauges and a reconciliation's
	// listing, so that these can reach PostgreSQL while every batch slot is busy.
	reservedConnections = concurrentListings + concurrentPlans + 5
)

// Run implements daybook.Run.
func Run(ctx context.Context, options Options, timeoutConfig timeouts.Config) error {
	return runWithQuery(ctx, options, timeoutConfig, nil)
}

// runWithQuery implements [Run], with query as the source if it is not nil.
func runWithQuery(ctx context.Context, options Options, timeoutConfig timeouts.Config, query *sqlsource.Query) error {
	source, err := selectSource(options.Source, query)
	if err != nil {
		return fmt.Errorf("%w: %w", errInvalidOptions, err)
	}
	o, err := options.withDefaults()
	if err != nil {
		return fmt.Errorf("%w: %w", errInvalidOptions, err)
	}
	database, err := db.Open(o.DatabaseURL, o.Concurrency+reservedConnections)
	if err != nil {
		return fmt.Errorf("%w: %w", errInvalidOptions, err)
	}
	defer database.Close()
	database.Release = o.Release
	metrics, err := telemetry.NewMetrics(o.Region, o.Logger)
	if err != nil {
		return err
	}
	endpoints, err := serveEndpoints(o.Listen, metrics, o.Logger)
	if err != nil {
		return err
	}
	defer endpoints.close()

	temporal, err := connectServers(ctx, o, database, metrics)
	if err == nil {
		defer temporal.Close()
		err = enableRequirements(ctx, o, source != nil, database)
	}
	if err != nil {
		if ctx.Err() != nil { // being stopped while waiting is not a failure
			return nil
		}
		return err
	}

	caller := &isolate.Caller{Processor: o.Processor}
	starter := temporalclient.Starter{Temporal: temporal, DB: database, Timeouts: timeoutConfig}
	return pollUntilStopped(ctx, o, timeoutConfig, starter, endpoints, &activities.Activities{
		DB:                     database,
		Health:                 activities.NewHealth(database, caller, timeoutConfig, o.Logger, metrics),
		Temporal:               temporal,
		Region:                 o.Region,
		Source:                 source,
		InitialRetryInterval:   timeoutConfig.InitialRetryInterval,
		Caller:                 caller,
		PreviewCaller:          &isolate.Caller{Processor: o.Processor},
		Slots:                  activities.NewSlots(o.Concurrency),
		PlanSemaphore:          semaphore.NewWeighted(concurrentPlans),
		IsScheduledBetween:     starter.IsScheduledBetween,
		RequestContinuityCheck: starter.RequestContinuityCheck,
		RaiseAlarmOnce:         starter.RaiseOnce,
		Webhook:                alarm.Webhook(o.WebhookURL),
		Logger:                 o.Logger,
		Metrics:                metrics,
	})
}

// selectSource returns the worker's source, or nil if it has none.
func selectSource(custom statement.Source, query *sqlsource.Query) (*activities.Source, error) {
	switch {
	case query != nil && custom != nil:
		return nil, errors.New("Options.Source is already set in this worker: unset DAYBOOK_SOURCE_QUERY")
	case query != nil:
		return &activities.Source{Origin: query.BuildOrigin(), List: query.List}, nil
	case custom != nil:
		name := runtime.FuncForPC(reflect.ValueOf(custom).Pointer()).Name()
		return &activities.Source{
			Origin: db.Origin{Name: strings.TrimSuffix(name, "-fm")}, // the compiler adds "-fm" to a method value
			List: func(
				ctx context.Context, scope model.ListingScope, add func(*statement.Statement) error,
			) (string, error) {
				bounds, err := scope.ResolveBounds()
				if err != nil {
					return "", err
				}
				return scope.ResolveZone(), custom(statement.WithDayBounds(ctx, bounds), scope.Date, add)
			},
		}, nil
	}
	return nil, nil
}

// fatalError wraps an error that stops the worker, to distinguish it from cancellation by the caller.
type fatalError struct{ error }

// pollUntilStopped polls until ctx is done or a fatal error occurs, and then drains. It returns the fatal error, if
// any.
func pollUntilStopped(
	ctx context.Context, o Options, timeoutConfig timeouts.Config, starter temporalclient.Starter, endpoints *endpoints,
	a *activities.Activities,
) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	fail := func(err error) { cancel(fatalError{err}) }

	// The watchers outlive ctx, because a batch that is finishing during the drain may still lose PostgreSQL.
	watchCtx, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	go func() { fail(a.Health.WatchDatabase(watchCtx)) }()
	go func() { fail(watchBinding(watchCtx, a.Temporal, a.DB, timeoutConfig.BindingInterval)) }()
	if o.Listen != "" {
		go watchGauges(watchCtx, a, timeoutConfig)
	}

	// Temporal may have become unavailable since the worker connected. This wait fails only when ctx is done.
	var stopPolling func()
	err := waitForDependency(ctx, o.Logger, "Temporal", func(context.Context) (err error) {
		stopPolling, err = startPollers(a, starter, timeoutConfig, o.Concurrency, fail)
		return err
	})
	if err == nil {
		endpoints.activities.Store(a)
		o.Logger.Info("worker is ready", zap.Int("concurrency", o.Concurrency),
			zap.Bool("source", a.Source != nil), zap.Bool("processor", o.Processor != nil))

		<-ctx.Done()
		o.Logger.Info("draining")
		endpoints.activities.Store(nil)
		stopPolling()
	}
	o.Logger.Info("stopped")
	if failure, ok := errors.AsType[fatalError](context.Cause(ctx)); ok {
		return failure.error
	}
	return nil
}
