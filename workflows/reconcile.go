package workflows

import (
	"errors"
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// ReconcileInput is the input of Reconcile. It identifies a reconciliation that already exists in PostgreSQL.
type ReconcileInput struct {
	RestateInput
	// From and To are the inclusive bounds of the days that remain to be compared.
	From statement.Date `json:"from"`
	To   statement.Date `json:"to"`
}

// Reconcile compares the stored statements with the source's current ones. It stores the differences in PostgreSQL,
// where "starter restate show" reads them. If it fails or is cancelled, it discards them.
func (w workflowSet) Reconcile(ctx workflow.Context, in ReconcileInput) error {
	r := &reconcileRun{workflowSet: w, in: in}
	getProgress := func() (Progress, error) { return r.progress, nil }
	if err := workflow.SetQueryHandler(ctx, ProgressQuery, getProgress); err != nil {
		return err
	}

	err := r.compareDays(ctx)
	if err == nil {
		r.setPhase(ctx, "finishing", r.in.BatchesDone)
		activityCtx := r.withBackgroundOptions(ctx, "complete the result")
		err = workflow.ExecuteActivity(activityCtx, activities.FinishReconciliationName, in.Restatement).Get(ctx, nil)
	}
	switch {
	case err == nil:
		r.setPhase(ctx, "finished", r.in.BatchesDone)
		return nil
	case errors.Is(err, errHistoryLimit) && ctx.Err() == nil:
		return workflow.NewContinueAsNewError(ctx, ReconcileName, r.in)
	}

	r.discardResults(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	message := fmt.Sprintf(`the reconciliation failed: %s. For details, run "starter restate show %d"`,
		getErrorMessage(err), in.Number)
	return temporal.NewNonRetryableApplicationError(message, "ReconciliationFailed", nil)
}

// reconcileRun is the state of one run of Reconcile.
type reconcileRun struct {
	workflowSet
	in       ReconcileInput
	progress Progress
}

// compareDays lists and compares the days sequentially, so that PostgreSQL holds the source rows of only one day at a
// time.
func (r *reconcileRun) compareDays(ctx workflow.Context) error {
	for ; !r.in.From.After(r.in.To); r.in.From = r.in.From.AddDays(1) {
		if workflow.GetInfo(ctx).GetCurrentHistoryLength() >= r.timeouts.MaxHistoryEvents {
			return errHistoryLimit
		}
		r.progress.Date = r.in.From

		r.setPhase(ctx, "listing", r.in.BatchesDone)
		var plan activities.PreviewPlan
		activityCtx := r.withListingOptions(ctx, ReconcileListQueue, "query the source for "+r.in.From.String())
		listing := model.ReconciledDay{Restatement: r.in.Restatement, Date: r.in.From}
		if err := workflow.ExecuteActivity(activityCtx, activities.ListSourceRowsName, listing).
			Get(ctx, &plan); err != nil {
			return err
		}

		showProgress := func() { r.setPhase(ctx, "comparing", plan.Batches) }
		showProgress()
		if err := r.previewBatches(ctx, &r.in.RestateInput, plan, showProgress); err != nil {
			return err
		}
		if r.in.BatchesDone < plan.Batches {
			return errHistoryLimit
		}
	}
	return nil
}

// discardResults discards the partial results, even if the run has been cancelled.
func (r *reconcileRun) discardResults(ctx workflow.Context) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	r.setPhase(ctx, "failed", r.progress.Batches)
	activityCtx := r.withBackgroundOptions(ctx, "discard the partial results")
	// Ignoring this error is safe: an unfinished reconciliation cannot be applied, and an operator can discard it.
	_ = workflow.ExecuteActivity(activityCtx, activities.AbandonReconciliationName, r.in.Restatement).Get(ctx, nil)
}

// setPhase sets the progress, and shows it on the workflow's page in the web UI.
func (r *reconcileRun) setPhase(ctx workflow.Context, phase string, batches int) {
	p := &r.progress
	p.Phase, p.BatchesDone, p.Batches = phase, r.in.BatchesDone, batches
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("**%s: %s.** %d of %s so far compared. The last day is %s.",
		p.Date, phase, p.BatchesDone, formatBatchCount(p.Batches), r.in.To))
}
