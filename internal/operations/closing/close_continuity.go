package closing

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
)

// listContinuityProblems brings the continuity check up to date through period.Through, and returns a problem for each
// day of period that has open breaks. It does nothing while the check is disabled.
func listContinuityProblems(
	ctx context.Context, d operations.Deployment, period db.ClosingPeriod,
) (problems []check.Problem, err error) {
	settings, err := d.DB.GetSettings(ctx)
	if err != nil || !settings.Continuity {
		return nil, err
	}
	if err := updateContinuityCheck(ctx, d, period); err != nil {
		return nil, fmt.Errorf("nothing was closed, because the continuity check failed: %w", err)
	}
	days, err := d.DB.ListDaysWithBreaks(ctx)
	for _, day := range days {
		if day.Date.After(period.PreviousClosing.ClosedThrough) && !day.Date.After(period.Through) {
			problems = append(problems, check.NewContinuityProblem(day))
		}
	}
	return problems, err
}

// updateContinuityCheck checks each day up to period.Through that has changed since its last check. A day with external
// statements gets a full check, because inserting one does not mark the day as changed.
func updateContinuityCheck(ctx context.Context, d operations.Deployment, period db.ClosingPeriod) error {
	operations.ReportActiveRun(ctx, d)
	if err := d.DB.CheckContinuity(ctx, period.Through); err != nil {
		return err
	}
	for _, day := range period.Days {
		if day.HasExternalStatements {
			if _, err := d.DB.VerifyContinuity(ctx, day.Date); err != nil {
				return err
			}
		}
	}
	return nil
}
