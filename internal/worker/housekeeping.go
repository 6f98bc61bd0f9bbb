package worker

import (
	"context"
	"slices"

	sdkworker "go.temporal.io/sdk/worker"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/retention"
	"github.com/daybook/daybook/statement"
)

// registerHousekeeping registers the activities of the workflow Housekeeping. They call the same operations as the
// starter's commands, so verification and pruning each have a single implementation.
func registerHousekeeping(w sdkworker.Worker, a *activities.Activities) {
	d := operations.Deployment{DB: a.DB, Report: func(message string) { a.Logger.Debug(message) }}
	plan := func(ctx context.Context, _ struct{}) (model.HousekeepingPlan, error) {
		return retention.PlanHousekeeping(ctx, d)
	}
	verify := func(ctx context.Context, date statement.Date) (string, error) {
		return retention.VerifyRetainedDay(ctx, d, date)
	}
	expire := func(ctx context.Context, runID string) (model.CleanupStep, error) {
		return retention.ExpireDueDays(ctx, d, runID)
	}
	prune := func(ctx context.Context, _ struct{}) (model.CleanupStep, error) {
		return retention.PruneDueDays(ctx, d)
	}
	review := func(ctx context.Context, runID string) ([]model.Differences, error) {
		reviewed, err := a.DB.ReviewReconciliations(ctx, runID)
		if err == nil && slices.ContainsFunc(reviewed, func(d model.Differences) bool { return d.Applied > 0 }) {
			err = a.RequestContinuityCheck(ctx)
		}
		return reviewed, err
	}
	recordResult := func(ctx context.Context, failure string) (struct{}, error) {
		return struct{}{}, a.DB.RecordHousekeeping(ctx, failure)
	}

	register := w.RegisterActivityWithOptions
	register(activities.NewActivity(a, plan), withName(activities.PlanHousekeepingName))
	register(activities.NewActivity(a, verify), withName(activities.VerifyDayName))
	register(activities.NewActivity(a, expire), withName(activities.ExpireName))
	register(activities.NewActivity(a, prune), withName(activities.PruneName))
	register(activities.NewActivity(a, a.DB.OpenScheduledReconciliation), withName(activities.OpenReconciliationName))
	register(activities.NewActivity(a, review), withName(activities.ReviewReconciliationsName))
	register(activities.NewActivity(a, recordResult), withName(activities.RecordHousekeepingName))
}
