package workflows

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// Alarm logs and counts an alarm, and posts it to the webhook, retrying for up to an hour. It is a separate workflow so
// that a slow or failing receiver can neither delay nor fail the run that raised the alarm.
func (w workflowSet) Alarm(ctx workflow.Context, in alarm.Alarm) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout:    10 * time.Second,
		ScheduleToCloseTimeout: time.Hour,
		RetryPolicy:            &temporal.RetryPolicy{MaximumInterval: time.Minute},
	})
	logged := workflow.ExecuteActivity(ctx, activities.LogAlarmName, in)
	sent := workflow.ExecuteActivity(ctx, activities.SendAlarmName, in)
	if err := logged.Get(ctx, nil); err != nil {
		return err
	}
	return sent.Get(ctx, nil)
}

// alarmRaiser starts Alarm workflows for one day, and tracks them until they have started.
type alarmRaiser struct {
	workflowSet
	date statement.Date
	// workflowID is the workflow that the alarms refer to. It defaults to the day's workflow ID.
	workflowID string
	raised     []workflow.ChildWorkflowFuture
}

// raiseAlarm starts an Alarm child workflow, which continues after its parent has closed or been cancelled. text
// completes a sentence that begins with the date, such as "has 2 new exceptions".
func (a *alarmRaiser) raiseAlarm(ctx workflow.Context, kind alarm.Kind, text string) {
	runID := workflow.GetInfo(ctx).WorkflowExecution.RunID
	text = alarm.FormatText(a.date, text)
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	id := fmt.Sprintf("alarm-%s-%s-%d-%d", a.date, kind, workflow.Now(ctx).UnixMilli(), len(a.raised))
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:          id,
		TaskQueue:           Queue,
		WorkflowTaskTimeout: a.timeouts.WorkflowTask,
		ParentClosePolicy:   enums.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary:       string(kind),
	})
	subjectID := cmp.Or(a.workflowID, model.FormatWorkflowID(a.date))
	a.raised = append(a.raised, workflow.ExecuteChildWorkflow(ctx, AlarmName,
		alarm.Alarm{Kind: kind, Date: a.date, WorkflowID: subjectID, RunID: runID, Text: text}))
}

// awaitAlarms waits until the alarms have started, because a child workflow is lost if its parent closes before then.
func (a *alarmRaiser) awaitAlarms(ctx workflow.Context) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	for _, child := range a.raised {
		// Ignoring this error is safe: the start fails only if the same alarm has already been started.
		_ = child.GetChildWorkflowExecution().Get(ctx, nil)
	}
}

// checkFeed raises an alarm if the day has ended with fewer statements than expected.
func (a *alarmRaiser) checkFeed(ctx workflow.Context, d model.Day) {
	if d.Unlisted && predatesChange(ctx, changeUnlistedDayIsNotShort) {
		d.Unlisted = false
	}
	if missing := d.DescribeMissingFeed(); missing != "" && !d.Ahead && d.HasEnded(workflow.Now(ctx)) {
		a.raiseAlarm(ctx, alarm.MissingFeed, "looks incomplete: "+missing+". Check the feeders and the source")
	}
}
