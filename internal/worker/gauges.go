package worker

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/timeouts"
)

// watchGauges reads the deployment's gauges at each interval until ctx is done, so that no scrape waits for PostgreSQL.
func watchGauges(ctx context.Context, a *activities.Activities, timeoutConfig timeouts.Config) {
	for failing := false; ctx.Err() == nil; {
		attemptCtx, cancel := context.WithTimeout(ctx, timeoutConfig.GaugeTimeout)
		counts, err := a.DB.GetGauges(attemptCtx)
		delay := timeoutConfig.GaugeInterval
		if attemptCtx.Err() != nil && a.Health.Err() == nil {
			// PostgreSQL is up, so the query itself timed out. Back off, since an early retry would only add load.
			delay = 10 * timeoutConfig.GaugeTimeout
		}
		cancel()
		if ctx.Err() != nil {
			return
		}
		a.Metrics.SetGauges(counts)
		if err != nil && !failing {
			a.Logger.Warn("cannot read the deployment's gauges; /metrics omits them until they can be read",
				zap.Error(err))
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}
