package temporalclient

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// ContinuityID is the ID of the singleton workflow that checks continuity.
const ContinuityID = "continuity"

// RequestContinuityCheck signals or starts the continuity workflow, unless the check is disabled. It does not wait for
// the result. A failed request needs no retry, because the next check covers every day that has changed.
func (s Starter) RequestContinuityCheck(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if settings, err := s.DB.GetSettings(ctx); err != nil || !settings.Continuity {
		return err
	}
	options := client.StartWorkflowOptions{
		TaskQueue:           workflows.BackgroundQueue,
		WorkflowTaskTimeout: s.Timeouts.WorkflowTask,
		StaticSummary:       "Check that each statement's opening balance equals the previous closing balance",
	}
	_, err := s.Temporal.SignalWithStartWorkflow(
		ctx, ContinuityID, workflows.CheckSignal, nil, options, workflows.ContinuityName)
	return err
}

// StartPreview starts the workflow that previews a restatement.
func (s Starter) StartPreview(ctx context.Context, r model.Restatement) (client.WorkflowRun, error) {
	options := s.buildRestatementOptions("restate", r)
	options.StaticSummary = "Preview how the current Processor would change recorded statements"
	return s.Temporal.ExecuteWorkflow(ctx, options, workflows.RestateName, workflows.RestateInput{Restatement: r})
}

// StartReconciliation starts the workflow that reconciles the days from first to last.
func (s Starter) StartReconciliation(
	ctx context.Context, r model.Restatement, first, last statement.Date,
) (client.WorkflowRun, error) {
	options := s.buildRestatementOptions("reconcile", r)
	options.StaticSummary = fmt.Sprintf("Compare the statements of %s to %s with the source", first, last)
	in := workflows.ReconcileInput{Restatement: r, From: first, To: last}
	return s.Temporal.ExecuteWorkflow(ctx, options, workflows.ReconcileName, in)
}

const housekeepingSummary = "Verify, expire, prune and reconcile"

// StartHousekeeping starts the workflow Housekeeping, or returns the open run that an earlier call started.
func (s Starter) StartHousekeeping(ctx context.Context) (client.WorkflowRun, error) {
	return s.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                       "housekeeping",
		TaskQueue:                workflows.BackgroundQueue,
		WorkflowTaskTimeout:      s.Timeouts.WorkflowTask,
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		StaticSummary:            housekeepingSummary,
	}, workflows.HousekeepingName)
}

// buildRestatementOptions returns start options with the workflow ID "<prefix>-<r.Number>", such as "restate-7".
func (s Starter) buildRestatementOptions(prefix string, r model.Restatement) client.StartWorkflowOptions {
	return client.StartWorkflowOptions{
		ID:                  fmt.Sprintf("%s-%d", prefix, r.Number),
		TaskQueue:           workflows.BackgroundQueue,
		WorkflowTaskTimeout: s.Timeouts.WorkflowTask,
		// The ID can be in use only if a failover rolled back a restatement and its number was reissued. The existing
		// workflow is then obsolete.
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
	}
}
