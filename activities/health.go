package activities

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/timeouts"
)

// Health tracks whether the worker can write to PostgreSQL, so that it does not poll for batches while it cannot.
//
// A disconnected worker fails batches faster than healthy workers complete them. If it kept polling, it would receive
// most of the day's batches and exhaust their attempts.
type Health struct {
	db       *db.DB
	caller   *isolate.Caller
	timeouts timeouts.Config
	logger   *zap.Logger
	metrics  *telemetry.Metrics
	// latestPeriod is the current healthy period or, while the worker is unhealthy, the most recent one.
	latestPeriod atomic.Pointer[healthyPeriod]
	// cachedName is the deployment name that the last successful probe read.
	cachedName atomic.Pointer[string]
}

// healthyPeriod is a context that is cancelled when the worker loses PostgreSQL, with that error as its cause.
type healthyPeriod struct {
	context.Context
	cancel context.CancelCauseFunc
}

// NewHealth returns a Health that is initially healthy. Run [Health.WatchDatabase] to keep it updated.
func NewHealth(
	database *db.DB,
	caller *isolate.Caller,
	timeoutConfig timeouts.Config,
	logger *zap.Logger,
	metrics *telemetry.Metrics,
) *Health {
	h := &Health{db: database, caller: caller, timeouts: timeoutConfig, logger: logger, metrics: metrics}
	h.cachedName.Store(new(""))
	h.markHealthy()
	return h
}

// WatchDatabase probes PostgreSQL until ctx is done. It returns early on a permanent error: the schema has been
// upgraded, or the deployment requires a Processor and the worker has none.
func (h *Health) WatchDatabase(ctx context.Context) error {
	for {
		wasUnhealthy := h.Err() != nil
		switch err := h.probeDatabase(ctx); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			h.markUnhealthy(err)
			h.db.TryNextHost()
			if errors.Is(err, db.ErrNewerSchema) || errors.Is(err, db.ErrNeedsProcessor) {
				return err
			}
		case wasUnhealthy:
			h.logger.Info("PostgreSQL is writable again; resuming polling for batches")
			h.markHealthy()
		}
		select {
		case <-ctx.Done():
		case <-time.After(h.timeouts.ProbeInterval):
		}
	}
}

func (h *Health) probeDatabase(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.timeouts.ProbeTimeout)
	defer cancel()
	status, err := h.db.CheckReadiness(ctx, h.caller.Processor != nil)
	if err == nil {
		h.metrics.SetDatabaseUp(status.SettledUntil)
		h.cachedName.Store(&status.Name)
	}
	return err
}

// getDeploymentName returns the deployment's name. Alarms must work during a PostgreSQL outage, so it returns
// cachedName if the query fails or takes more than one second.
func (h *Health) getDeploymentName(ctx context.Context) string {
	ctx, stop := h.withHealthCancel(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if settings, err := h.db.GetSettings(ctx); err == nil {
		return settings.Name
	}
	return *h.cachedName.Load()
}

// markHealthy begins a healthy period.
func (h *Health) markHealthy() {
	ctx, cancel := context.WithCancelCause(context.Background())
	h.latestPeriod.Store(&healthyPeriod{ctx, cancel})
}

// markUnhealthy ends the healthy period, which cancels every running attempt.
func (h *Health) markUnhealthy(err error) {
	if h.Err() == nil {
		h.logger.Error("taking no batches until this worker can write to PostgreSQL again", zap.Error(err))
	}
	h.latestPeriod.Load().cancel(err)
	h.metrics.SetDatabaseDown()
}

// Err returns the error that prevents the worker from writing to PostgreSQL, or nil if it is healthy.
func (h *Health) Err() error { return context.Cause(h.latestPeriod.Load()) }

// WaitUntilReady blocks until ctx is done or the worker can accept a batch: it can write to PostgreSQL, and its
// abandoned Processor calls are within the limit.
func (h *Health) WaitUntilReady(ctx context.Context) error {
	for (h.Err() != nil || h.caller.Err() != nil) && ctx.Err() == nil {
		time.Sleep(h.timeouts.ProbeInterval / 10)
	}
	return ctx.Err()
}

// withHealthCancel returns a child of ctx that is also cancelled when the worker is or becomes unhealthy.
func (h *Health) withHealthCancel(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	period := h.latestPeriod.Load()
	stop := context.AfterFunc(period, func() { cancel(context.Cause(period)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
