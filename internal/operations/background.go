package operations

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

// StartWatcher runs watch in a goroutine. Calling stop cancels it, and waits for it to return.
func StartWatcher(ctx context.Context, watch func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { watch(ctx) })
	return func() { cancel(); watcher.Wait() }
}

// ReportLockWaits reports each lock of another session that blocks a call on d.DB, until stop is called.
func (d Deployment) ReportLockWaits(ctx context.Context) (stop func()) {
	return StartWatcher(ctx, func(ctx context.Context) {
		d.DB.WatchLocks(ctx, func(wait db.LockWait) { d.Reportf("Waiting for %s.", wait) })
	})
}

// ReportActiveRun reports that the command will block, if a run is in progress and within its deadline.
func ReportActiveRun(ctx context.Context, d Deployment) {
	// The error is ignored: if the server is unreachable, the caller's next query fails too.
	if isRunning, _ := d.DB.HasRunWithinDeadline(ctx); isRunning {
		d.Reportf("A day is running. This command waits until that run has finished or passed its deadline.")
	}
}

var errRunStarted = errors.New("a run has started")

// RunWhenIdle calls work after any run in progress has ended. If a day's first run starts meanwhile, it cancels work
// and retries it after that run. Other runs do not preempt work, because they may be frequent enough to starve it.
func RunWhenIdle(ctx context.Context, d Deployment, work func(context.Context) error) error {
	for {
		ReportActiveRun(ctx, d)
		if err := d.DB.WaitForRuns(ctx); err != nil {
			return err
		}
		workCtx, preempt := context.WithCancelCause(ctx)
		stopWatching := StartWatcher(ctx, func(watchCtx context.Context) {
			for Sleep(watchCtx, 250*time.Millisecond) {
				// The error is ignored: if the server is unreachable, work fails too.
				if started, _ := d.DB.HasFirstRunWithinDeadline(ctx); started {
					preempt(errRunStarted)
				}
			}
		})
		err := work(workCtx)
		stopWatching()
		preempt(nil)
		if err == nil || !errors.Is(context.Cause(workCtx), errRunStarted) {
			return err
		}
	}
}

// NewProgressReporter returns a function to call before each of dayCount days. It reports the first day, and then at
// most one day per second.
func NewProgressReporter(d Deployment, action string, dayCount int) func(statement.Date) {
	var startedCount int
	var reportedAt time.Time
	return func(date statement.Date) {
		if startedCount++; time.Since(reportedAt) >= time.Second {
			d.Reportf("%s %s (day %d of %d).", action, date, startedCount, dayCount)
			reportedAt = time.Now()
		}
	}
}

// RequestContinuityCheck triggers the workers' continuity check of changed statements. Errors are ignored, because the
// next run's check covers every changed day.
func RequestContinuityCheck(ctx context.Context, d Deployment) {
	connectCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if starter, err := d.NewStarter(connectCtx); err == nil {
		_ = starter.RequestContinuityCheck(ctx)
	}
}

// Sleep waits for the duration. It returns false if ctx is done first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
