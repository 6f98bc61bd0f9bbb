package operations

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/workflows"
)

// WaitForWorkflow waits for a workflow to close, and retries through Temporal outages. cause is the workflow's failure
// message, or "" on success.
func WaitForWorkflow[T workflows.DayResult | model.HousekeepingResult | struct{}](
	ctx context.Context, d Deployment, c client.Client, id, runID string, result *T,
) (cause string, err error) {
	run := c.GetWorkflow(ctx, id, runID)
	for {
		err := run.Get(ctx, result)
		failure, failed := errors.AsType[*temporal.ApplicationError](err)
		_, ended := errors.AsType[*temporal.WorkflowExecutionError](err)
		_, deleted := errors.AsType[*serviceerror.NotFound](err)
		switch {
		case err == nil || deleted || ctx.Err() != nil:
			return "", err
		case failed:
			return failure.Message(), nil
		case temporal.IsCanceledError(err):
			return "the run was cancelled", nil
		case temporal.IsTerminatedError(err):
			// A reset terminates the run and starts another under the same workflow ID.
			latest := c.GetWorkflow(ctx, id, "")
			if latest.GetRunID() == run.GetRunID() {
				return "the run was terminated", nil
			}
			d.Reportf("%s: a new run has replaced this one; waiting for the new run", id)
			run = latest
		case ended:
			return err.Error(), nil
		default:
			d.Reportf("%s: Temporal is not responding; still waiting: %v", id, err)
			Sleep(ctx, 2*time.Second)
		}
	}
}

// WarningCheck returns a message that describes why a workflow is blocked, or "" if it finds no cause.
type WarningCheck func(context.Context) string

// ReportFirstWarning polls warnings every 5 seconds, until it has reported one message or ctx is done.
func ReportFirstWarning(ctx context.Context, d Deployment, warnings ...WarningCheck) {
	for wait := time.Second; Sleep(ctx, wait); wait = 5 * time.Second {
		for _, warningCheck := range warnings {
			if problem := warningCheck(ctx); problem != "" {
				d.Reportf("%s", problem)
				return
			}
		}
	}
}

// NewWorkerCheck returns a check that warns if no region is polling queue.
func NewWorkerCheck(
	c client.Client,
	queue string,
	regions func(context.Context, client.Client) ([]string, error),
) WarningCheck {
	return func(ctx context.Context) string {
		if polling, err := regions(ctx, c); err != nil || len(polling) > 0 {
			return ""
		}
		return "No worker is polling the task queue " + queue + ". The run will wait until you start one."
	}
}

// QueryProgress queries the progress of a day or reconciliation workflow. It returns the zero value if the query fails.
func QueryProgress(ctx context.Context, c client.Client, workflowID string) (progress workflows.Progress) {
	if response, err := c.QueryWorkflow(ctx, workflowID, "", workflows.ProgressQuery); err == nil {
		_ = response.Get(&progress) // an undecodable response is treated as a failed query
	}
	return progress
}
