package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/internal/alarm"
)

// watchDeadline raises an alarm when the deadline passes, unless stop is called first. It does not stop the run.
func (r *dayRun) watchDeadline(ctx workflow.Context) (stop func()) {
	ctx, stop = workflow.WithCancel(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		r.awaitDayEnd(ctx)
		remaining := r.Progress.Deadline.Sub(workflow.Now(ctx))
		timer := workflow.NewTimerWithOptions(ctx, remaining, workflow.TimerOptions{Summary: "deadline"})
		if timer.Get(ctx, nil) == nil && ctx.Err() == nil {
			r.reportMissedDeadline(ctx)
		}
	})
	return stop
}

// checkDeadline raises the alarm for a run that finishes after its deadline, but before the timer has fired.
func (r *dayRun) checkDeadline(ctx workflow.Context) {
	if r.hasDeadline() && workflow.Now(ctx).After(r.Progress.Deadline) {
		r.reportMissedDeadline(ctx)
	}
}

// reportMissedDeadline raises the alarm, unless it has been raised already.
func (r *dayRun) reportMissedDeadline(ctx workflow.Context) {
	p := &r.Progress
	if !p.DeadlineMet {
		return
	}
	p.DeadlineMet = false
	status := fmt.Sprintf("the run goes on, with %d of %s done", p.BatchesDone, formatBatchCount(p.Batches))
	switch {
	case p.ListingError != "":
		status = "its listing is being retried, because " + p.ListingError
	case p.Phase == "listing":
		status = "the run is still waiting for the source's listing"
	}
	r.raiseAlarm(
		ctx,
		alarm.Late,
		fmt.Sprintf(`has missed its deadline of %s; %s. To follow it, run "starter status %s"`,
			p.Deadline.Sub(r.DeadlineStart), status, r.date),
	)
	r.setPhase(ctx, p.Phase)
}
