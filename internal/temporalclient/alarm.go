package temporalclient

import (
	"context"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/workflows"
)

// RaiseOnce starts the workflow that logs and sends an alarm, unless it has been started for the same kind and run.
func (s Starter) RaiseOnce(ctx context.Context, a alarm.Alarm) error {
	return s.startAlarm(ctx, fmt.Sprintf("alarm-%s-%s", a.Kind, a.RunID), a,
		enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE)
}

// SendNotice starts the alarm workflow for a notice, with the ID notice.WorkflowID. It is a no-op if that workflow is
// running or has succeeded.
func (s Starter) SendNotice(ctx context.Context, notice alarm.Alarm) error {
	return s.startAlarm(ctx, notice.WorkflowID, notice, enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY)
}

func (s Starter) startAlarm(ctx context.Context, id string, a alarm.Alarm, reuse enums.WorkflowIdReusePolicy) error {
	// When Temporal rejects a duplicate, the SDK returns the earlier run and no error.
	_, err := s.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                    id,
		TaskQueue:             workflows.Queue,
		WorkflowTaskTimeout:   s.Timeouts.WorkflowTask,
		WorkflowIDReusePolicy: reuse,
		StaticSummary:         string(a.Kind),
	}, workflows.AlarmName, a)
	return err
}
