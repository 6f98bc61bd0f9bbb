package activities

import (
	"context"

	"go.temporal.io/sdk/activity"
	"go.uber.org/zap"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// minStalledAttempt is the first attempt number at which a failing check is reported as stalled. Earlier attempts may
// have failed only because of lock contention.
const minStalledAttempt = 5

// CheckContinuityInput is the input of [Activities.CheckContinuity].
type CheckContinuityInput struct {
	// CanReconcile is true if the workflow would reconcile the ranges in the result.
	CanReconcile bool `json:"can_reconcile"`
}

// CheckContinuityResult is the result of [Activities.CheckContinuity].
type CheckContinuityResult struct {
	model.NewBreaks
	// Reconcile holds date ranges whose reconciliation may repair the new breaks. If it is not empty, NewBreaks is.
	Reconcile []model.DateRange `json:"reconcile,omitempty"`
}

// CheckContinuity checks every changed day, and returns the breaks for which no alarm has been raised. A retry within
// the same workflow run returns the same breaks, so a lost result does not suppress the alarm.
func (a *Activities) CheckContinuity(ctx context.Context, in CheckContinuityInput) (CheckContinuityResult, error) {
	return runAttempt(ctx, a, a.Logger, func(ctx context.Context) (CheckContinuityResult, error) {
		result, err := a.checkContinuity(ctx, in)
		if err != nil && ctx.Err() == nil && getAttemptNumber(ctx) >= minStalledAttempt {
			if err := a.reportStalledCheck(ctx, db.RedactError(err)); err != nil {
				a.Logger.Warn("failed to report the stalled continuity check", zap.Error(err))
			}
		}
		return result, err
	})
}

func (a *Activities) checkContinuity(
	ctx context.Context, in CheckContinuityInput,
) (result CheckContinuityResult, err error) {
	if settings, err := a.DB.GetSettings(ctx); err != nil || !settings.Continuity {
		return result, err
	}
	if err := a.DB.CheckContinuity(ctx, statement.Date{}); err != nil {
		return result, err
	}
	if in.CanReconcile {
		if result.Reconcile, err = a.DB.ListRangesBeforeBreaks(ctx); err != nil || len(result.Reconcile) > 0 {
			return result, err
		}
	}
	result.NewBreaks, err = a.DB.ClaimNewBreaks(ctx, getRunID(ctx))
	return result, err
}

// reportStalledCheck stores cause for "starter status --check", and raises at most one alarm per run.
//
// The workflow cannot do this, because it receives no error until the retries are exhausted, hours later.
func (a *Activities) reportStalledCheck(ctx context.Context, cause string) error {
	if err := a.DB.RecordContinuityError(ctx, cause); err != nil {
		return err
	}
	failure, err := a.DB.GetContinuityFailure(ctx)
	if err != nil || failure == nil {
		return err
	}
	return a.RaiseAlarmOnce(ctx, alarm.Alarm{
		Kind:       alarm.ContinuityStalled,
		Date:       failure.LastDay,
		WorkflowID: activity.GetInfo(ctx).WorkflowExecution.ID,
		RunID:      getRunID(ctx),
		Text: alarm.FormatText(
			failure.LastDay,
			"may have continuity breaks that go unnoticed, because the check keeps "+
				"failing: "+cause+". The workers continue to retry",
		),
	})
}
