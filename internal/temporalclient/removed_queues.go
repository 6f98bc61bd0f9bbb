package temporalclient

import (
	"context"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/workflows"
)

// removedQueuesQuery selects the open workflows on the task queues that format 3 has and no worker polls.
const removedQueuesQuery = `ExecutionStatus = 'Running' AND ` +
	`TaskQueue IN ('daybook-reconciliations', 'daybook-housekeeping')`

// TerminateOnRemovedQueues terminates the open workflows on removed task queues, and discards their unfinished
// reconciliations. For each workflow it calls report with a message that names the command to repeat the work.
//
// The workflows are not restarted on another queue: a running worker of the earlier release could receive their
// workflow tasks, and would schedule activities on the removed queues.
func (s Starter) TerminateOnRemovedQueues(ctx context.Context, report func(message string)) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: removedQueuesQuery}
	for more := true; more; more = len(request.NextPageToken) > 0 {
		page, err := s.Temporal.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, info := range page.GetExecutions() {
			run := workflow.Execution{ID: info.GetExecution().GetWorkflowId(), RunID: info.GetExecution().GetRunId()}
			command := "starter housekeep"
			if info.GetType().GetName() == workflows.ReconcileName {
				command = "starter reconcile"
				if err := s.abandonReconciliation(ctx, run); err != nil {
					return fmt.Errorf("cannot discard the reconciliation of the workflow %s: %w", run.ID, err)
				}
			}
			reason := fmt.Sprintf(`its task queue %s has been removed; to repeat its work, run "%s" `+
				"once the workers have been replaced", info.GetTaskQueue(), command)
			switch err := s.Temporal.TerminateWorkflow(ctx, run.ID, run.RunID, reason); {
			case err == nil:
				report(fmt.Sprintf("Terminated the workflow %s: %s.", run.ID, reason))
			case !isNotFound(err): // NotFound means that it has closed since it was listed
				return fmt.Errorf("cannot terminate the workflow %s: %w", run.ID, err)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
	}
	return nil
}

// abandonReconciliation discards the reconciliation of a run of Reconcile, unless it is complete.
func (s Starter) abandonReconciliation(ctx context.Context, run workflow.Execution) error {
	events := s.Temporal.GetWorkflowHistory(ctx, run.ID, run.RunID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	events.HasNext() // fetches the first page; Next returns its error
	started, err := events.Next()
	if err != nil {
		return err
	}
	var in workflows.ReconcileInput
	payloads := started.GetWorkflowExecutionStartedEventAttributes().GetInput()
	if err := converter.GetDefaultDataConverter().FromPayloads(payloads, &in); err != nil {
		return err
	}
	return s.DB.AbandonReconciliation(ctx, in.Restatement)
}
