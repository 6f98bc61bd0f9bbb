package workflows

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
)

var threeDayInput = ReconcileInput{From: date, To: date.AddDays(2)}

// runReconcile runs a reconciliation in which the first day has six batches, the second none and the third two. It
// returns the activity calls other than Preview, in order.
func (e *testEnv) runReconcile(in ReconcileInput) (steps []string, err error) {
	stubActivity(e, activities.ListSourceRowsName, func(in model.ReconciledDay) activities.PreviewPlan {
		steps = append(steps, in.Date.String())
		if in.Date == threeDayInput.To {
			return activities.PreviewPlan{Batches: 8, Settings: e.settings}
		}
		return activities.PreviewPlan{Batches: 6, Settings: e.settings}
	})
	for _, name := range []string{activities.FinishReconciliationName, activities.AbandonReconciliationName} {
		stubActivity(e, name, func(model.Restatement) bool { steps = append(steps, name); return true })
	}
	e.stubPreview()
	e.env.ExecuteWorkflow(ReconcileName, in)
	return steps, e.env.GetWorkflowError()
}

func (e *testEnv) stubPreview() {
	preview := func(ctx context.Context, in activities.PreviewInput) (activities.BatchResult, error) {
		return e.runBatchStub(ctx, model.Batch{Number: in.Batch})
	}
	e.env.RegisterActivityWithOptions(preview, activity.RegisterOptions{Name: activities.PreviewName})
}

func TestReconcile(t *testing.T) {
	t.Run("resumes_after_continue_as_new", func(t *testing.T) {
		for _, c := range []struct {
			historyLimitAfter time.Duration
			batches           [][]int
			steps             []string
		}{
			{90 * time.Second, [][]int{{1, 2, 3, 4}, {5, 6, 7, 8}}, []string{"2026-01-15", "2026-01-16", "2026-01-17"}},
			{150 * time.Second, [][]int{{1, 2, 3, 4, 5, 6}, {7, 8}}, []string{"2026-01-16", "2026-01-17"}},
		} {
			first := newTestEnv(t)
			first.env.RegisterDelayedCallback(
				func() { first.env.SetCurrentHistoryLength(maxHistory) },
				c.historyLimitAfter,
			)
			steps, err := first.runReconcile(threeDayInput)
			first.Equal([]string{"2026-01-15"}, steps)
			continued, ok := errors.AsType[*workflow.ContinueAsNewError](err)
			first.True(ok)
			var in ReconcileInput
			first.NoError(converter.GetDefaultDataConverter().FromPayloads(continued.Input, &in))

			second := newTestEnv(t)
			steps, err = second.runReconcile(in)
			second.NoError(err)
			second.Equal(append(c.steps, activities.FinishReconciliationName), steps)
			second.Equal(c.batches, [][]int{first.listPreviewedBatches(), second.listPreviewedBatches()})
		}
	})

	t.Run("discards_results_on_failure_or_cancellation", func(t *testing.T) {
		abandoned := []string{"2026-01-15", activities.AbandonReconciliationName}
		e := newTestEnv(t)
		e.batchError = failBatch(2)
		steps, err := e.runReconcile(threeDayInput)
		e.ErrorContains(err, "the reconciliation failed: no ledger")
		e.Equal(abandoned, steps)

		e = newTestEnv(t)
		e.env.RegisterDelayedCallback(e.env.CancelWorkflow, 90*time.Second)
		steps, err = e.runReconcile(threeDayInput)
		e.True(temporal.IsCanceledError(err))
		e.Equal(abandoned, steps)
	})
}
