package workflows

import (
	"errors"
	"math"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
)

// maxOutage is how long an activity is retried while PostgreSQL, or a worker that can reach it, is unavailable. Its
// workflow then fails.
const maxOutage = 6 * time.Hour

// withActivityOptions returns ctx with the options for an activity on [Queue] that is retried until timeout has
// elapsed. The web UI shows summary. The backoff is short, because the next attempt may run on a healthy worker.
func (w workflowSet) withActivityOptions(ctx workflow.Context, summary string, timeout time.Duration) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              Queue,
		Summary:                summary,
		ScheduleToCloseTimeout: timeout,
		HeartbeatTimeout:       w.timeouts.Heartbeat,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: 200 * time.Millisecond,
			MaximumInterval: 2 * time.Second,
		},
	})
}

// withBackgroundOptions is like withActivityOptions, for an activity on [BackgroundQueue].
func (w workflowSet) withBackgroundOptions(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithTaskQueue(w.withActivityOptions(ctx, summary, maxOutage), BackgroundQueue)
}

// withListingOptions returns ctx with the options for an activity that calls the source.
func (w workflowSet) withListingOptions(ctx workflow.Context, queue, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              queue,
		Summary:                summary,
		ScheduleToCloseTimeout: maxOutage,
		HeartbeatTimeout:       w.timeouts.Heartbeat,
		RetryPolicy:            w.newRetryPolicy(0), // the activity limits its own attempts
	})
}

// buildBatchLimits returns the limits to send with a batch, and the matching retry policy.
//
// Without a Processor, the policy limits the attempts. With one, attempts that end during bisection may be uncounted,
// and only the activity can identify them. The activity then enforces the limit, and the policy allows
// MaxUncountedAttempts more.
func (w workflowSet) buildBatchLimits(s model.Settings) (activities.Limits, *temporal.RetryPolicy) {
	if !s.Processor {
		return activities.Limits{CallTimeout: s.CallTimeout}, w.newRetryPolicy(s.Attempts)
	}
	withUncounted := min(s.Attempts+activities.MaxUncountedAttempts, math.MaxInt32)
	return activities.Limits{CallTimeout: s.CallTimeout, Attempts: s.Attempts}, w.newRetryPolicy(withUncounted)
}

// newRetryPolicy returns the policy for an activity that calls user code. If attempts is zero, there is no limit.
func (w workflowSet) newRetryPolicy(attempts int) *temporal.RetryPolicy {
	return &temporal.RetryPolicy{
		InitialInterval: w.timeouts.InitialRetryInterval,
		MaximumInterval: 10 * w.timeouts.InitialRetryInterval,
		MaximumAttempts: int32(attempts),
	}
}

func isStale(err error) bool    { return hasErrorType(err, activities.StaleError) }
func isUnlisted(err error) bool { return hasErrorType(err, activities.UnlistedError) }

func hasErrorType(err error, errorType string) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.Type() == errorType
}

// getErrorMessage returns the message of an activity's error, without the IDs that the SDK wraps it in.
func getErrorMessage(err error) string {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return failure.Message()
	}
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		return "timed out (" + timeout.TimeoutType().String() + ")"
	}
	return err.Error()
}
