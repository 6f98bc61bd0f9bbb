package correct

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/workflows"
)

// MaxReconciledDays limits the range of a reconciliation, which queries the source once per day, even for empty days.
const MaxReconciledDays = 366

// ReconcileInput selects the stored statements to compare with the source.
type ReconcileInput struct {
	model.DateRange
	// Account limits the result to one account's statements, unless it is "".
	Account string
	Actor   string
}

// Validate checks the range.
func (in ReconcileInput) Validate() error {
	if limit := in.First.AddDays(MaxReconciledDays - 1); in.Last.After(limit) {
		return operations.InputErrorf(
			"a reconciliation can have at most %d days; reconcile %s to %s first, and then the rest",
			MaxReconciledDays,
			in.First,
			limit,
		)
	}
	return operations.ValidateDateRange(in.DateRange)
}

// ReconcileDays is [RunReconciliation] for a range that a user has chosen. It warns of days that never settled.
func ReconcileDays(ctx context.Context, d operations.Deployment, in ReconcileInput) (PreviewResult, error) {
	result, err := RunReconciliation(ctx, d, in)
	if err == nil {
		warnOfNeverSettled(ctx, d, in.DateRange)
	}
	return result, err
}

// RunReconciliation creates a reconciliation, starts its workflow and waits for it. A failed reconciliation has no
// findings.
func RunReconciliation(
	ctx context.Context,
	d operations.Deployment,
	in ReconcileInput,
) (result PreviewResult, err error) {
	if err := in.Validate(); err != nil {
		return result, err
	}
	// Connect first, so that an unreachable Temporal leaves no unfinished restatement behind.
	starter, err := d.NewStarter(ctx)
	if err != nil {
		return result, err
	}
	filter := db.StatementFilter{From: in.First, To: in.Last, Account: in.Account}
	restatement, err := d.DB.OpenReconciliation(ctx, filter, in.Actor)
	if err != nil {
		return result, err
	}
	run, err := starter.StartReconciliation(ctx, restatement, in.First, in.Last)
	if err != nil {
		return result, newStartError(restatement, err)
	}
	if d.WatchRun != nil {
		defer operations.StartWatcher(ctx, func(ctx context.Context) { d.WatchRun(ctx, run.GetID()) })()
	}
	return waitForPreview(ctx, d, starter, restatement, run,
		newReconcileWorkerCheck(starter.Temporal), newReconcileRetryCheck(d, restatement))
}

// warnOfNeverSettled warns that all rows of a day that never settled may be reported as added.
func warnOfNeverSettled(ctx context.Context, d operations.Deployment, days model.DateRange) {
	// The error is ignored, because the result does not depend on the warning.
	unsettled, _ := d.DB.ListNeverSettledDates(ctx, days.First, days.Last)
	if len(unsettled) > 0 {
		d.Reportf(`Warning: %s in this range never settled, the first being %s. Whatever the source has for them and `+
			`Daybook has not recorded is reported as added. To record such days as usual, run "starter backfill".`,
			operations.FormatCount(len(unsettled), "day"), unsettled[0])
	}
}

// newReconcileWorkerCheck returns a check that warns if no worker with a source is polling.
func newReconcileWorkerCheck(c client.Client) operations.WarningCheck {
	noListingWorker := operations.NewWorkerCheck(
		c,
		workflows.ReconcileListQueue,
		temporalclient.ListReconciliationRegions,
	)
	return func(ctx context.Context) string {
		if noListingWorker(ctx) == "" {
			return ""
		}
		return "No worker that has a source is polling. The reconciliation will wait until you start one."
	}
}

// newReconcileRetryCheck returns a check that warns if an activity of reconciliation r is being retried.
func newReconcileRetryCheck(d operations.Deployment, r model.Restatement) operations.WarningCheck {
	return func(ctx context.Context) string {
		restatement, err := d.DB.GetRestatement(ctx, r.Number)
		if err != nil || restatement.Cause == "" {
			return ""
		}
		return fmt.Sprintf(
			"Restatement %d encountered an error, and retries it if it is transient: %s",
			r.Number,
			restatement.Cause,
		)
	}
}
