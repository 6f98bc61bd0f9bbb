package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/temporalclient"
)

// connectServers waits for PostgreSQL and its schema, and then for Temporal and the namespace. It performs no writes,
// since the database may belong to another deployment.
func connectServers(
	ctx context.Context,
	o Options,
	database *db.DB,
	metrics *telemetry.Metrics,
) (client.Client, error) {
	err := waitForDependency(ctx, o.Logger, "PostgreSQL", func(ctx context.Context) error {
		_, err := database.CheckReadiness(ctx, o.Processor != nil)
		return err
	})
	if err != nil {
		return nil, err
	}

	var temporalClient client.Client
	options := buildClientOptions(o, metrics)
	err = waitForDependency(ctx, o.Logger, "Temporal", func(ctx context.Context) error {
		if temporalClient, err = client.DialContext(ctx, options); err != nil {
			return err
		}
		err = temporalclient.Ping(ctx, temporalClient) // the namespace may not have been created yet
		if err == nil {
			err = checkBinding(ctx, temporalClient, database)
		}
		if err != nil {
			temporalClient.Close()
		}
		return err
	})
	return temporalClient, err
}

// buildClientOptions returns o.Temporal with the worker's identity, logger and metrics.
func buildClientOptions(o Options, metrics *telemetry.Metrics) client.Options {
	options := o.Temporal
	host, _ := os.Hostname() // the host name is informational, so it may be empty
	// temporalclient.ListPollingRegions reads the region from the identity.
	options.Identity = fmt.Sprintf("%s@%s:%d", o.Region, host, os.Getpid())
	options.Logger, options.MetricsHandler = telemetry.NewTemporalLogger(o.Logger), metrics.SDK

	// The default reconnect backoff grows to ten seconds, a sixth of a day's default deadline.
	reconnectBackoff := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{
			BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second,
		},
		MinConnectTimeout: 5 * time.Second,
	})
	dialOptions := options.ConnectionOptions.DialOptions
	options.ConnectionOptions.DialOptions = slices.Concat(dialOptions, []grpc.DialOption{reconnectBackoff})
	return options
}

// enableRequirements enables the deployment's Processor and source settings, if this worker has them. It must be called
// after [connectServers], so that a worker configured with the wrong database changes no setting there.
func enableRequirements(ctx context.Context, o Options, hasSource bool, database *db.DB) error {
	return waitForDependency(ctx, o.Logger, "PostgreSQL", func(ctx context.Context) error {
		if o.Processor != nil {
			if err := database.RequireProcessor(ctx); err != nil {
				return err
			}
		}
		if !hasSource {
			return nil
		}
		first, err := database.RequireSource(ctx)
		if err == nil {
			o.Logger.Info("source is enabled", zap.Stringer("first_date", first))
		}
		return err
	})
}

// checkBinding returns an error if the namespace belongs to another database.
func checkBinding(ctx context.Context, temporal client.Client, database *db.DB) error {
	identity, err := database.GetIdentity(ctx)
	if err != nil {
		return err
	}
	err = temporalclient.CheckBinding(ctx, temporal, identity)
	if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
		return nil // a worker need not have permission to read schedules, and without it the check is skipped
	}
	return err
}

// watchBinding checks the binding at each interval. It returns when the namespace is bound to another database, or ctx
// is done.
func watchBinding(ctx context.Context, temporal client.Client, database *db.DB, interval time.Duration) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
		checkCtx, cancel := context.WithTimeout(ctx, 20*time.Second)
		err := checkBinding(checkCtx, temporal, database)
		cancel()
		if isPermanentError(err) {
			return err
		}
	}
}

// isPermanentError reports whether err is non-retryable: an operator must change the worker's build or configuration.
func isPermanentError(err error) bool {
	permanent := []error{db.ErrURLSetting, db.ErrNewerSchema, db.ErrNeedsProcessor, temporalclient.ErrAnotherDatabase}
	return slices.ContainsFunc(permanent, func(target error) bool { return errors.Is(err, target) })
}

// waitForDependency calls probe every 500 ms until it succeeds, it returns a permanent error, or ctx is done. It logs
// the dependency and the latest error every ten seconds.
func waitForDependency(
	ctx context.Context,
	logger *zap.Logger,
	dependency string,
	probe func(context.Context) error,
) error {
	var loggedAt time.Time
	for {
		attemptCtx, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := probe(attemptCtx)
		cancel()
		if err == nil || ctx.Err() != nil || isPermanentError(err) {
			return err
		}
		if db.IsPermissionError(err) {
			err = errors.New(db.RedactError(err)) // this message names the role that a worker needs
		}
		if time.Since(loggedAt) > 10*time.Second {
			loggedAt = time.Now()
			logger.Warn("waiting for "+dependency, zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
	}
}
