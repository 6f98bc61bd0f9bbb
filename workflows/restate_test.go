package workflows

import (
	"errors"
	"slices"
	"testing"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
)

// runRestate runs a preview of six batches, whose durations and errors are set by batchDuration and batchError.
func (e *testEnv) runRestate(in RestateInput) error {
	stubActivity(e, activities.PlanPreviewName, func(model.Restatement) activities.PreviewPlan {
		return activities.PreviewPlan{Batches: 6, Settings: e.settings}
	})
	e.stubPreview()
	e.env.ExecuteWorkflow(RestateName, in)
	return e.env.GetWorkflowError()
}

func (e *testEnv) listPreviewedBatches() (numbers []int) {
	for _, a := range e.batches {
		numbers = append(numbers, a.Number)
	}
	return slices.Sorted(slices.Values(numbers))
}

func TestRestate(t *testing.T) {
	t.Run("resumes_after_continue_as_new", func(t *testing.T) {
		first := newTestEnv(t)
		first.env.RegisterDelayedCallback(func() { first.env.SetCurrentHistoryLength(maxHistory) }, 90*time.Second)
		continued, ok := errors.AsType[*workflow.ContinueAsNewError](first.runRestate(RestateInput{}))
		first.True(ok)
		var in RestateInput
		first.NoError(converter.GetDefaultDataConverter().FromPayloads(continued.Input, &in))

		second := newTestEnv(t)
		second.NoError(second.runRestate(in))
		second.Equal(
			[][]int{{1, 2, 3, 4}, {5, 6}},
			[][]int{first.listPreviewedBatches(), second.listPreviewedBatches()},
		)
	})

	t.Run("stops_at_failed_batch", func(t *testing.T) {
		e := newTestEnv(t)
		e.settings.Window, e.batchError = 1, failBatch(2)
		e.ErrorContains(e.runRestate(RestateInput{}), "the preview failed: no ledger")
		e.Equal([]int{1, 2}, e.listPreviewedBatches())
	})
}
