package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
)

// errHistoryLimit means that batches remain, and that the run must continue as new to run them.
var errHistoryLimit = errors.New("cannot start more batches: the workflow history has reached its event limit")

// batchGroup is one of the plan's batch groups, with its progress.
type batchGroup struct {
	model.BatchGroup
	// Next is the number of the next batch to start.
	Next int `json:"next"`
	// Fallback is set once the preferred region has stopped completing batches. Any region may then process them for
	// the rest of the pass. It is encoded as "away", for compatibility with recorded histories.
	Fallback bool `json:"away,omitempty"`

	// lastFinished is when the preferred region last finished a batch of this group.
	lastFinished time.Time
}

// hasMore reports whether the group has batches that have not been started.
func (g *batchGroup) hasMore() bool { return g.Next <= g.Last }

// hasPreferredRegion reports whether the group's batches are scheduled on the preferred region's queue first.
func (g *batchGroup) hasPreferredRegion() bool { return g.PreferredRegion != "" && !g.Fallback }

// runBatches runs the plan's batches with a concurrency of about Window. A failed batch does not cancel the others,
// unless its error is a stale pass.
func (r *dayRun) runBatches(parent workflow.Context) error {
	r.setPhase(parent, "recording")
	ctx, cancel := workflow.WithCancel(parent)
	defer cancel()

	var stale error
	running := workflow.NewWaitGroup(ctx)
	for _, g := range r.Groups {
		// The groups share Window, but each gets a concurrency of at least min(Window, 4).
		concurrency := max(r.Plan.Window/len(r.Groups), min(r.Plan.Window, 4))
		if g.InOrder {
			concurrency = 1
		}
		if g.hasPreferredRegion() && g.hasMore() {
			workflow.Go(ctx, func(ctx workflow.Context) { g.watchPreferredRegion(ctx, r.Plan.RegionFallbackTimeout) })
		}
		g.startBatches(ctx, running, concurrency, r.timeouts.MaxHistoryEvents, func(ctx workflow.Context, number int) {
			if result, err := r.runBatch(ctx, g, number); isStale(err) {
				stale = err
				cancel()
			} else if ctx.Err() == nil {
				r.recordOutcome(ctx, number, result, err)
				if err != nil && g.InOrder {
					// Skip the rest of the group, or a later row would be recorded under the ID of an earlier one.
					g.Next = g.Last + 1
				}
			}
		})
	}
	running.Wait(parent)

	switch {
	case parent.Err() != nil:
		return parent.Err()
	case stale != nil:
		return stale
	case slices.ContainsFunc(r.Groups, (*batchGroup).hasMore):
		return errHistoryLimit
	case r.Failure != "":
		return fmt.Errorf("%d of %s could not be written; %s",
			r.Progress.BatchesFailed, formatBatchCount(r.Progress.Batches), r.Failure)
	}
	return nil
}

// startBatches starts up to concurrency coroutines and adds them to running. Each calls runBatch for the group's next
// batch, until none remains, ctx is done or the history length reaches maxHistory.
func (g *batchGroup) startBatches(
	ctx workflow.Context, running workflow.WaitGroup, concurrency, maxHistory int,
	runBatch func(ctx workflow.Context, number int),
) {
	for range min(concurrency, g.Last-g.Next+1) {
		running.Add(1)
		workflow.Go(ctx, func(ctx workflow.Context) {
			defer running.Done()
			for g.hasMore() && ctx.Err() == nil && workflow.GetInfo(ctx).GetCurrentHistoryLength() < maxHistory {
				g.Next++
				runBatch(ctx, g.Next-1)
			}
		})
	}
}

// watchPreferredRegion sets Fallback once the preferred region has completed no batch for timeout. A per-batch timeout
// could not distinguish a busy region's backlog from an outage.
func (g *batchGroup) watchPreferredRegion(ctx workflow.Context, timeout time.Duration) {
	g.lastFinished = workflow.Now(ctx)
	for wait := timeout; wait > 0; wait = g.lastFinished.Add(timeout).Sub(workflow.Now(ctx)) {
		if workflow.Sleep(ctx, wait) != nil {
			return
		}
	}
	g.Fallback = true
}

// runBatch schedules a batch on its preferred region's queue, if it has one. If the batch fails there or the group
// falls back, it schedules the batch on the shared queue. The first activity is not cancelled, because its region may
// only be slow. The two can race safely, because the batch's receipt lets only one of them write.
func (r *dayRun) runBatch(ctx workflow.Context, g *batchGroup, number int) (result activities.BatchResult, err error) {
	ctx, cancelPending := workflow.WithCancel(ctx)
	defer cancelPending()

	done := false
	selector := workflow.NewSelector(ctx)
	if g.hasPreferredRegion() {
		preferred := r.enqueueBatch(ctx, number, FormatRegionQueue(g.PreferredRegion))
		if err := workflow.Await(ctx, func() bool { return preferred.IsReady() || g.Fallback }); err != nil {
			return result, err
		}
		if preferred.IsReady() {
			if err = preferred.Get(ctx, &result); err == nil || isStale(err) {
				g.lastFinished = workflow.Now(ctx)
				return result, err
			}
		}
		selector.AddFuture(preferred, func(f workflow.Future) {
			err = f.Get(ctx, &result)
			done = err == nil // another region may still succeed
		})
	}
	selector.AddFuture(r.enqueueBatch(ctx, number, BatchQueue), func(f workflow.Future) {
		err = f.Get(ctx, &result)
		done = true
	})
	for !done {
		selector.Select(ctx)
	}
	return result, err
}

// enqueueBatch schedules the activity for one batch on queue.
func (r *dayRun) enqueueBatch(ctx workflow.Context, number int, queue string) workflow.Future {
	limits, policy := r.buildBatchLimits(r.Plan.Settings)
	in := activities.BatchInput{Date: r.date, PassID: r.Plan.PassID, Number: number, Limits: limits}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		// An activity inherits its workflow's priority, but a run that began ahead of the cutoff was started with none.
		Priority:            ComputePriority(r.in.ScheduledAt),
		TaskQueue:           queue,
		Summary:             fmt.Sprintf("%d of %d", number, r.Progress.Batches),
		StartToCloseTimeout: r.Plan.BatchTimeout,
		HeartbeatTimeout:    r.timeouts.Heartbeat,
		RetryPolicy:         policy,
	})
	return workflow.ExecuteActivity(ctx, activities.BatchName, in)
}

// recordOutcome adds a finished batch to the progress, and raises one alarm for each flag whose guard has tripped.
func (r *dayRun) recordOutcome(ctx workflow.Context, number int, result activities.BatchResult, err error) {
	if err != nil {
		r.Progress.BatchesFailed++
		if r.Failure == "" {
			r.Failure = fmt.Sprintf("batch %d: %s", number, getErrorMessage(err))
		}
	} else {
		r.Progress.addReceipt(result.Receipt)
	}
	for _, name := range result.TrippedFlags {
		if !slices.Contains(r.TrippedFlags, name) {
			r.TrippedFlags = append(r.TrippedFlags, name)
			r.raiseAlarm(ctx, alarm.FlagTripped, fmt.Sprintf(
				"had too many exceptions where the flag %s was on, so its guard has switched it back to 0%%. "+
					`For details, run "starter flags status %s"`, name, r.date))
		}
	}
	r.setPhase(ctx, "recording")
}
