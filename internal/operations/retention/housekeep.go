package retention

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/workflows"
)

// HousekeepingResult is the result of [RunHousekeeping].
type HousekeepingResult struct {
	model.HousekeepingResult
	// Cause is the failure message, or "" on success. After a failure the other fields are empty, even if some steps
	// completed.
	Cause string `json:"cause,omitempty"`
}

// Err returns an error if housekeeping has failed or has found damage.
func (r HousekeepingResult) Err() error {
	switch {
	case r.Cause != "":
		return fmt.Errorf("%s\nOnce the cause is fixed, repeat the command", r.Cause)
	case len(r.Damaged) > 0:
		return fmt.Errorf("%s %s", r.Damaged[0].Date, r.Damaged[0].Text)
	}
	return nil
}

// RunHousekeeping starts the Housekeeping workflow and waits for it. If a run started by an earlier call is still open,
// it waits for that run instead.
func RunHousekeeping(ctx context.Context, d operations.Deployment) (result HousekeepingResult, err error) {
	result.HousekeepingResult = model.NewHousekeepingResult()
	if err := d.DB.AssertCanStartRun(ctx); err != nil {
		return result, err
	}
	starter, err := d.NewStarter(ctx)
	if err != nil {
		return result, err
	}
	run, err := starter.StartHousekeeping(ctx)
	if err != nil {
		return result, fmt.Errorf(`cannot start housekeeping: %w; run "starter doctor" to check the deployment`, err)
	}
	d.Reportf("%s: running. It continues if you interrupt this command.", run.GetID())
	operations.ReportActiveRun(ctx, d)

	defer operations.StartWatcher(ctx, func(ctx context.Context) {
		operations.ReportFirstWarning(
			ctx,
			d,
			operations.NewWorkerCheck(
				starter.Temporal,
				workflows.BackgroundQueue,
				temporalclient.ListBackgroundRegions,
			),
		)
	})()
	result.Cause, err = operations.WaitForWorkflow(
		ctx,
		d,
		starter.Temporal,
		run.GetID(),
		run.GetRunID(),
		&result.HousekeepingResult,
	)
	return result, err
}

// PreviewHousekeeping returns what housekeeping would do now. It is read-only and needs only PostgreSQL.
func PreviewHousekeeping(ctx context.Context, d operations.Deployment) (result HousekeepingResult, err error) {
	result.HousekeepingResult = model.NewHousekeepingResult()
	result.DryRun = true
	plan, err := PlanHousekeeping(ctx, d)
	if err != nil {
		return result, err
	}
	result.Verified, result.Reconciled = plan.Verify, plan.Reconcile
	if err := previewExpiry(ctx, d, &result.Cleanup); err != nil {
		return result, err
	}
	return result, previewPruning(ctx, d, &result.Cleanup)
}

func previewExpiry(ctx context.Context, d operations.Deployment, c *model.Cleanup) error {
	due, err := listDaysToExpire(ctx, d)
	if err != nil {
		return err
	}
	for _, date := range due {
		blockers, err := check.ListExpiryBlockers(ctx, d, date)
		if err != nil || len(blockers) > 0 {
			c.Add(model.Cleanup{Blocked: blockers})
			return err
		}
		c.Expired = append(c.Expired, date)
	}
	return nil
}

// previewPruning adds the prunable rows to c, excluding the days in c.Expired.
func previewPruning(ctx context.Context, d operations.Deployment, c *model.Cleanup) error {
	days, err := listDaysToPrune(ctx, d)
	if err != nil {
		return err
	}
	days = slices.DeleteFunc(days, func(due db.PrunableDay) bool { return slices.Contains(c.Expired, due.Date) })
	for _, due := range days {
		rows, err := d.DB.PruneDay(ctx, due.Date, math.MaxInt32, false, model.Author{})
		if err != nil {
			return err
		}
		c.Pruned += rows
	}
	blockers, err := listPruningBlockers(ctx, d, days)
	c.Add(model.Cleanup{Blocked: blockers})
	return err
}
