package workflows

import (
	"cmp"
	"fmt"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// maxHousekeepingAttempts is the attempt limit per activity. No deadline depends on housekeeping, and the next daily
// run retries the work.
const maxHousekeepingAttempts = 10

// maxCleanupSteps bounds the history size. A step takes a minute, and the next daily run resumes the remaining work.
const maxCleanupSteps = 600

// housekeepingRun is the state of one run of Housekeeping.
type housekeepingRun struct {
	alarmRaiser
	runID  string
	plan   model.HousekeepingPlan
	result model.HousekeepingResult
}

// Housekeeping maintains the recorded days: it verifies some, deletes data past its retention period, and reconciles
// the latest days with the source. A failed phase does not prevent the other phases from running.
func (w workflowSet) Housekeeping(ctx workflow.Context) (model.HousekeepingResult, error) {
	execution := workflow.GetInfo(ctx).WorkflowExecution
	h := &housekeepingRun{
		workflowSet: w, workflowID: execution.ID,
		runID:  execution.RunID,
		plan:   model.HousekeepingPlan{LastEnded: statement.DateOf(workflow.Now(ctx)).AddDays(-1)},
		result: model.NewHousekeepingResult(),
	}
	defer h.awaitAlarms(ctx)

	var failures []string
	runPhase := func(phase string, fn func(workflow.Context) error) (ok bool) {
		workflow.SetCurrentDetails(ctx, "**"+phase+".**")
		err := fn(ctx)
		if err != nil {
			failures = append(failures, phase+": "+getErrorMessage(err))
		}
		return err == nil
	}
	if runPhase("planning", h.loadPlan) {
		runPhase("verifying", h.verifyDays)
		runPhase("expiring", h.expireDays)
		runPhase("pruning", h.pruneDays)
		runPhase("reconciling", h.reconcileDays)
	}
	if ctx.Err() != nil {
		return h.result, ctx.Err()
	}
	runPhase("recording the result", func(ctx workflow.Context) error {
		activityCtx := h.withHousekeepingOptions(ctx, "record the result for the health check")
		return workflow.ExecuteActivity(activityCtx, activities.RecordHousekeepingName, strings.Join(failures, "; ")).
			Get(ctx, nil)
	})

	if len(failures) > 0 {
		cause := strings.Join(failures, "; ")
		h.raiseAlarmForDate(ctx, h.plan.LastEnded, alarm.HousekeepingFailed,
			"and the days before it are not being looked after, because housekeeping failed in "+cause+
				`. Once that is fixed, run "starter housekeep"`)
		return h.result, temporal.NewNonRetryableApplicationError(
			"housekeeping failed in "+cause,
			"HousekeepingFailed",
			nil,
		)
	}
	workflow.SetCurrentDetails(ctx, "**finished.**")
	return h.result, nil
}

func (h *housekeepingRun) loadPlan(ctx workflow.Context) error {
	activityCtx := h.withHousekeepingOptions(ctx, "choose the days to verify and to reconcile")
	return workflow.ExecuteActivity(activityCtx, activities.PlanHousekeepingName, struct{}{}).Get(ctx, &h.plan)
}

// verifyDays verifies the plan's days until VerifyBudget is exhausted, and raises one alarm for all damaged days. The
// first day is verified regardless of the budget. It continues after an error, and returns the first one.
func (h *housekeepingRun) verifyDays(ctx workflow.Context) (failure error) {
	stopAt := workflow.Now(ctx).Add(h.plan.VerifyBudget)
	for i, date := range h.plan.Verify {
		if i > 0 && !workflow.Now(ctx).Before(stopAt) {
			h.result.OverBudget = len(h.plan.Verify) - i
			break
		}
		var damage string
		activityCtx := h.withHousekeepingOptions(ctx, "verify "+date.String())
		if err := workflow.ExecuteActivity(activityCtx, activities.VerifyDayName, date).Get(ctx, &damage); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("%s: %s", date, getErrorMessage(err)))
			continue
		}
		h.result.Verified = append(h.result.Verified, date)
		if damage != "" {
			h.result.Damaged = append(h.result.Damaged, model.DayMessage{Date: date, Text: damage})
		}
	}
	if damaged := h.result.Damaged; len(damaged) > 0 {
		text := damaged[0].Text
		if len(damaged) > 1 {
			text += fmt.Sprintf(
				`. In total, %d days are damaged: run "starter status --check" to see them`,
				len(damaged),
			)
		}
		h.raiseAlarmForDate(ctx, damaged[0].Date, alarm.Damaged, text)
	}
	return failure
}

func (h *housekeepingRun) expireDays(ctx workflow.Context) error {
	return h.runCleanupSteps(ctx, func() workflow.Future {
		activityCtx := h.withHousekeepingOptions(ctx, "expire the days that are past --keep-statements")
		return workflow.ExecuteActivity(activityCtx, activities.ExpireName, h.runID)
	})
}

func (h *housekeepingRun) pruneDays(ctx workflow.Context) error {
	return h.runCleanupSteps(ctx, func() workflow.Future {
		activityCtx := h.withHousekeepingOptions(ctx, "prune the days that are past --keep-pool")
		return workflow.ExecuteActivity(activityCtx, activities.PruneName, struct{}{})
	})
}

// runCleanupSteps calls startStep repeatedly, until no work remains or maxCleanupSteps is reached.
func (h *housekeepingRun) runCleanupSteps(ctx workflow.Context, startStep func() workflow.Future) error {
	for range maxCleanupSteps {
		var stepResult model.CleanupStep
		err := startStep().Get(ctx, &stepResult)
		h.result.Add(stepResult.Cleanup)
		if err != nil || !stepResult.HasMore {
			return err
		}
		workflow.SetCurrentDetails(ctx, fmt.Sprintf(
			"**cleaning up.** So far, %s expired and %s pruned.",
			formatCount(
				int64(len(h.result.Expired)),
				"day",
				"days",
			),
			formatCount(h.result.Pruned, "pool row", "pool rows"),
		))
	}
	return nil
}

// reconcileDays reconciles the plan's date ranges and applies what needs no operator. It raises one alarm if other
// differences are new. It continues after a failed reconciliation, and returns the first error.
func (h *housekeepingRun) reconcileDays(ctx workflow.Context) error {
	if len(h.plan.Reconcile) == 0 {
		return nil
	}
	var failure error
	for _, days := range h.plan.Reconcile {
		in := ReconcileInput{From: days.First, To: days.Last}
		activityCtx := h.withHousekeepingOptions(
			ctx,
			fmt.Sprintf("open a reconciliation of %s to %s", days.First, days.Last),
		)
		reconciliation := model.ScheduledReconciliation{RunID: h.runID, DateRange: days}
		// Without this record of the attempt, ReviewReconciliations could not know that these days were not compared.
		err := workflow.ExecuteActivity(activityCtx, activities.OpenReconciliationName, reconciliation).
			Get(ctx, &in.Restatement)
		if err != nil {
			return err
		}
		if err := h.runReconciliation(ctx, in); err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		h.result.Reconciled = append(h.result.Reconciled, days)
	}
	var reviewed []model.Differences
	activityCtx := h.withHousekeepingOptions(ctx, "apply what needs no operator, and count the other differences")
	err := workflow.ExecuteActivity(activityCtx, activities.ReviewReconciliationsName, h.runID).Get(ctx, &reviewed)

	var first statement.Date
	var messages []string
	for _, differences := range reviewed {
		h.result.Applied += differences.Applied
		if differences.Count > 0 {
			h.result.Differences = append(h.result.Differences, differences)
		}
		if differences.New > 0 {
			if first.IsZero() {
				first = differences.First
			}
			messages = append(messages, fmt.Sprintf(`For %s, run "starter restate show %d"`,
				formatCount(differences.New, "new difference", "new differences"), differences.Restatement))
		}
	}
	if len(messages) > 0 {
		h.raiseAlarmForDate(
			ctx,
			first,
			alarm.SourceDiffers,
			"differs from the source, and later days may too. An operator must apply or accept that. "+strings.Join(
				messages,
				". ",
			),
		)
	}
	return cmp.Or(failure, err)
}

func (h *housekeepingRun) runReconciliation(ctx workflow.Context, in ReconcileInput) error {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:          fmt.Sprintf("reconcile-%d", in.Number),
		TaskQueue:           BackgroundQueue,
		WorkflowTaskTimeout: h.timeouts.WorkflowTask,
		// Cancellation lets the child discard the rows that it has fetched. Termination would leave them in PostgreSQL.
		ParentClosePolicy: enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		StaticSummary:     fmt.Sprintf("Compare the statements of %s to %s with the source", in.From, in.To),
	})
	return workflow.ExecuteChildWorkflow(ctx, ReconcileName, in).Get(ctx, nil)
}

func (h *housekeepingRun) raiseAlarmForDate(ctx workflow.Context, date statement.Date, kind alarm.Kind, text string) {
	h.date = date
	h.raiseAlarm(ctx, kind, text)
}

// withHousekeepingOptions returns ctx with the options for a housekeeping activity. The web UI shows summary.
func (h *housekeepingRun) withHousekeepingOptions(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              BackgroundQueue,
		Summary:                summary,
		ScheduleToCloseTimeout: maxOutage,
		HeartbeatTimeout:       h.timeouts.Heartbeat,
		RetryPolicy:            h.newRetryPolicy(maxHousekeepingAttempts),
	})
}
