package run

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// WaitForDay waits for a day's run, and warns if no worker is polling. cause is the run's failure message, or "" on
// success. If watch is true, [operations.Deployment.WatchRun] runs for the duration of the wait.
func WaitForDay(
	ctx context.Context, d operations.Deployment, start model.StartResult, watch bool,
) (result workflows.DayResult, cause string, err error) {
	server, err := d.Connect(ctx)
	if err != nil {
		return result, "", err
	}
	id := model.FormatWorkflowID(start.Date)
	defer operations.StartWatcher(ctx, func(ctx context.Context) {
		operations.ReportFirstWarning(
			ctx,
			d,
			operations.NewWorkerCheck(server.Client, workflows.Queue, temporalclient.ListPollingRegions),
			newSourceWorkerCheck(d, server.Client, id),
			newListingRetryCheck(d, start.Date),
		)
	})()
	if watch && d.WatchRun != nil {
		defer operations.StartWatcher(ctx, func(ctx context.Context) { d.WatchRun(ctx, id) })()
	}
	cause, err = operations.WaitForWorkflow(ctx, d, server.Client, id, start.RunID, &result)
	return result, cause, err
}

// newSourceWorkerCheck returns a check that warns if the day is waiting for its listing and no worker has a source. It
// queries the workflow last, and only if necessary, because Temporal rejects an operator's query while another query is
// pending for the same run.
func newSourceWorkerCheck(d operations.Deployment, c client.Client, workflowID string) operations.WarningCheck {
	noListingWorker := operations.NewWorkerCheck(c, workflows.ListQueue, temporalclient.ListSourceRegions)
	return func(ctx context.Context) string {
		if settings, err := d.DB.GetSettings(ctx); err != nil || !settings.Source {
			return ""
		}
		if noListingWorker(ctx) == "" || operations.QueryProgress(ctx, c, workflowID).Phase != "listing" {
			return ""
		}
		return "The day must be listed, and no worker that has a source is polling. " +
			"The run will wait until you start one."
	}
}

// newListingRetryCheck returns a check that warns if the listing of date is being retried.
func newListingRetryCheck(d operations.Deployment, date statement.Date) operations.WarningCheck {
	return func(ctx context.Context) string {
		cause, err := d.DB.GetListingError(ctx, date)
		if err != nil || cause == "" {
			return ""
		}
		return fmt.Sprintf("%s: the listing is being retried, because %s", model.FormatWorkflowID(date), cause)
	}
}
