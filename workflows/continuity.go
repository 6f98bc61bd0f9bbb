package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
)

// Continuity checks the days that have changed, and raises one alarm for all the new continuity breaks.
//
// PostgreSQL records the reported breaks by run ID. Each run therefore performs a single check, and continues as new if
// another was requested in the meantime.
func (w workflowSet) Continuity(ctx workflow.Context) (breaks model.NewBreaks, err error) {
	requests := workflow.GetSignalChannel(ctx, CheckSignal)
	drainRequests := func() (received bool) {
		for requests.ReceiveAsync(nil) {
			received = true
		}
		return received
	}

	drainRequests() // the check below covers all requests received so far
	breaks, err = w.findNewBreaks(ctx)
	if breaks.Breaks > 0 {
		a := alarmRaiser{workflowSet: w, date: breaks.Last}
		a.raiseAlarm(ctx, alarm.Continuity, describeBreaks(breaks))
		a.awaitAlarms(ctx)
	}
	if drainRequests() && ctx.Err() == nil {
		return breaks, workflow.NewContinueAsNewError(ctx, ContinuityName)
	}
	return breaks, err
}

// maxReconcileRounds limits the reconciliations of one Continuity run. Each round can reach --reconcile-days further
// back than the one before.
const maxReconcileRounds = 10

// findNewBreaks runs the check. With --auto-apply it first reconciles the days before any new break, as housekeeping
// does, and repeats the check. If a reconciliation fails, it returns the breaks as they are.
func (w workflowSet) findNewBreaks(ctx workflow.Context) (model.NewBreaks, error) {
	execution := workflow.GetInfo(ctx).WorkflowExecution
	reconciler := &housekeepingRun{workflowSet: w, workflowID: execution.ID}
	defer reconciler.awaitAlarms(ctx)

	in := activities.CheckContinuityInput{CanReconcile: true}
	for round := 1; ; round++ {
		var result activities.CheckContinuityResult
		activityCtx := w.withBackgroundOptions(ctx, "check the days that have changed")
		err := workflow.ExecuteActivity(activityCtx, activities.CheckContinuityName, in).Get(ctx, &result)
		if err != nil || len(result.Reconcile) == 0 {
			return result.NewBreaks, err
		}
		reconciler.runID, reconciler.plan.Reconcile = fmt.Sprint(execution.RunID, "-", round), result.Reconcile
		in.CanReconcile = reconciler.reconcileDays(ctx) == nil && round < maxReconcileRounds
	}
}

// describeBreaks returns the alarm's text, which follows the date of the last day that has a break.
func describeBreaks(breaks model.NewBreaks) string {
	verb := "has"
	if breaks.First != breaks.Last {
		verb = fmt.Sprintf("and earlier days back to %s have", breaks.First)
	}
	return fmt.Sprintf(
		`%s %s, where an opening balance differs from the previous closing balance. For details, run "%s"`,
		verb, formatCount(breaks.Breaks, "new continuity break", "new continuity breaks"),
		"starter verify "+breaks.Last.String()+" --continuity")
}
