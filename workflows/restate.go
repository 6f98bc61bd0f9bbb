package workflows

import (
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
)

// RestateInput is the input of Restate. It identifies a restatement that the CLI has created in PostgreSQL.
type RestateInput struct {
	model.Restatement
	// BatchesDone is the number of batches previewed before the workflow continued as new.
	BatchesDone int `json:"done,omitempty"`
}

// Restate previews a restatement. It stores the previewed changes in PostgreSQL, where "starter restate show" reads
// them.
func (w workflowSet) Restate(ctx workflow.Context, in RestateInput) error {
	var plan activities.PreviewPlan
	activityCtx := w.withBackgroundOptions(ctx, "split the days into batches")
	err := workflow.ExecuteActivity(activityCtx, activities.PlanPreviewName, in.Restatement).Get(ctx, &plan)
	if err == nil {
		err = w.previewBatches(ctx, &in, plan, func() {
			workflow.SetCurrentDetails(
				ctx,
				fmt.Sprintf("%d of %s previewed.", in.BatchesDone, formatBatchCount(plan.Batches)),
			)
		})
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		message := fmt.Sprintf(`the preview failed: %s. For details, run "starter restate show %d"`,
			getErrorMessage(err), in.Number)
		return temporal.NewNonRetryableApplicationError(message, "PreviewFailed", nil)
	case in.BatchesDone < plan.Batches:
		return workflow.NewContinueAsNewError(ctx, RestateName, in)
	}
	return nil
}

// previewBatches previews batches, and counts them in in.BatchesDone, until none remains or the history reaches its
// event limit. A failed batch cancels the others, because an incomplete preview cannot be applied.
func (w workflowSet) previewBatches(
	parent workflow.Context, in *RestateInput, plan activities.PreviewPlan, showProgress func(),
) error {
	ctx, cancel := workflow.WithCancel(parent)
	defer cancel()
	limits, policy := w.buildBatchLimits(plan.Settings)

	var failure error
	running := workflow.NewWaitGroup(ctx)
	batches := batchGroup{Last: plan.Batches, Next: in.BatchesDone + 1}
	batches.startBatches(
		ctx,
		running,
		plan.Window,
		w.timeouts.MaxHistoryEvents,
		func(ctx workflow.Context, number int) {
			ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
				Summary:             fmt.Sprintf("%d of %d", number, plan.Batches),
				StartToCloseTimeout: plan.BatchTimeout + maxOutage, // it first waits for any days that are running
				HeartbeatTimeout:    w.timeouts.Heartbeat,
				RetryPolicy:         policy,
			})
			batch := activities.PreviewInput{
				Restatement: in.Restatement, Batch: number,
				Limits: limits,
			}
			if err := workflow.ExecuteActivity(ctx, activities.PreviewName, batch).Get(ctx, nil); err == nil {
				in.BatchesDone++
				showProgress()
			} else if failure == nil {
				failure = err
				cancel()
			}
		},
	)
	running.Wait(parent)
	return failure
}
