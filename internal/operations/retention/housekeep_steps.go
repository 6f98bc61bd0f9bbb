package retention

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/statement"
)

// Workers register the exported functions in this file as activities of the Housekeeping workflow. Each is idempotent
// and yields to runs.

// cleanupStepDuration is the time budget of one pruning or expiry activity. The activity then returns, so that the web
// UI shows progress.
const cleanupStepDuration = time.Minute

// pruneBatchSize is the maximum number of pool rows that one transaction prunes.
const pruneBatchSize = 50_000

// PlanHousekeeping chooses the days to verify and to reconcile.
func PlanHousekeeping(ctx context.Context, d operations.Deployment) (plan model.HousekeepingPlan, err error) {
	settings, err := d.DB.GetSettings(ctx)
	if err != nil {
		return plan, err
	}
	plan.VerifyBudget = settings.VerifyBudget
	if plan.LastEnded, err = d.DB.GetLastEndedDayWithLag(ctx, 0); err != nil {
		return plan, err
	}
	if plan.Verify, err = d.DB.ListDaysToVerify(ctx); err != nil {
		return plan, err
	}
	plan.Reconcile, err = d.DB.ListRangesToReconcile(ctx)
	return plan, err
}

// VerifyRetainedDay verifies date as "starter verify" does, and stores the result for [check.GetHealth]. damage
// completes a sentence that begins with the date, and is "" if the verification passed.
func VerifyRetainedDay(ctx context.Context, d operations.Deployment, date statement.Date) (damage string, err error) {
	var v check.Verification
	verify := func(ctx context.Context) (err error) {
		v, err = check.VerifyDay(ctx, d, check.VerifyInput{First: date})
		return err
	}
	err = operations.RunWhenIdle(ctx, d, verify)
	if err == nil && !v.OK {
		// The day may have been reopened and corrected while it was being compared with its seal.
		err = operations.RunWhenIdle(ctx, d, verify)
	}
	if err != nil {
		return "", err
	}
	damage = describeFailure(v)

	// Missing or altered statements are recorded individually, and those records are cleared when they are repaired.
	persistentDamage := damage
	if len(v.Findings) > 0 {
		persistentDamage = ""
	}
	return damage, d.DB.RecordVerification(ctx, date, persistentDamage)
}

// describeFailure completes a sentence about a day that has failed its verification. It returns "" for any other.
func describeFailure(v check.Verification) string {
	switch failure := v.Err(); {
	case failure == nil:
		return ""
	case v.SealCheck.HasChanged(v.Date):
		return fmt.Sprintf(`differs from its seal; run "starter verify %s" to see what to do`, v.Date)
	case v.SealCheck.Err() != nil:
		return "cannot be compared with its seal, because " + failure.Error()
	default:
		return strings.TrimPrefix(failure.Error(), v.Date.String()+" ")
	}
}

// PruneDueDays prunes the days older than the PoolRetention setting, oldest first.
func PruneDueDays(ctx context.Context, d operations.Deployment) (step model.CleanupStep, err error) {
	days, err := listDaysToPrune(ctx, d)
	if err != nil {
		return step, err
	}
	stopAt := time.Now().Add(cleanupStepDuration)
	for _, due := range days {
		for rows := int64(pruneBatchSize); rows == pruneBatchSize; step.Pruned += rows {
			// Every step starts with the days that cannot be pruned, so it may stop only after it has made progress.
			if step.HasMore = step.Pruned > 0 && time.Now().After(stopAt); step.HasMore {
				return step, nil
			}
			if rows, err = d.DB.PruneDayIfDue(ctx, due.Date, pruneBatchSize); err != nil {
				return step, err
			}
		}
	}
	step.Blocked, err = listPruningBlockers(ctx, d, days)
	return step, err
}

func listDaysToPrune(ctx context.Context, d operations.Deployment) ([]db.PrunableDay, error) {
	settings, err := d.DB.GetSettings(ctx)
	if err != nil {
		return nil, err
	}
	return d.DB.ListDaysToPrune(ctx, settings.PoolRetention)
}

// listPruningBlockers returns a message for the first of days that a consumer has not read, if there is one.
func listPruningBlockers(
	ctx context.Context,
	d operations.Deployment,
	days []db.PrunableDay,
) ([]model.DayMessage, error) {
	for _, due := range days {
		consumers, err := d.DB.ListLaggingConsumers(ctx, due.Date)
		if err != nil || len(consumers) > 0 {
			text := "is not pruned until it has been read by " + strings.Join(consumers, ", ")
			return []model.DayMessage{{Date: due.Date, Text: text}}, err
		}
	}
	return nil, nil
}

// ExpireDueDays expires the days older than the StatementRetention setting, oldest first, until one is blocked. It
// first completes any expiry that an earlier call began, regardless of the current setting.
func ExpireDueDays(ctx context.Context, d operations.Deployment, runID string) (step model.CleanupStep, err error) {
	for stopAt := time.Now().Add(cleanupStepDuration); time.Now().Before(stopAt); {
		switch more, err := d.DB.DeleteExpiredRows(ctx); {
		case err != nil:
			return step, err
		case more:
			continue
		}
		next, blockers, err := findNextDayToExpire(ctx, d)
		if err != nil {
			return step, err
		}
		if next.IsZero() || len(blockers) > 0 {
			step.Blocked = blockers
			return step, resummarizeIndexes(ctx, d, runID)
		}
		switch expired, err := d.DB.ExpireDay(ctx, next); {
		case err != nil:
			return step, err
		case expired:
			step.Expired = append(step.Expired, next)
		}
	}
	step.HasMore = true
	return step, nil
}

// findNextDayToExpire returns the oldest day that is due to expire, or zero if there is none, and its blockers.
func findNextDayToExpire(
	ctx context.Context,
	d operations.Deployment,
) (next statement.Date, blockers []model.DayMessage, err error) {
	due, err := listDaysToExpire(ctx, d)
	if len(due) == 0 {
		return next, nil, err
	}
	blockers, err = check.ListExpiryBlockers(ctx, d, due[0])
	return due[0], blockers, err
}

func listDaysToExpire(ctx context.Context, d operations.Deployment) ([]statement.Date, error) {
	settings, err := d.DB.GetSettings(ctx)
	if err != nil || settings.StatementRetention == "" {
		return nil, err
	}
	return d.DB.ListDaysToExpire(ctx, settings.StatementRetention)
}

func resummarizeIndexes(ctx context.Context, d operations.Deployment, runID string) error {
	for {
		if more, err := d.DB.ResummarizeDateIndex(ctx, runID); err != nil || !more {
			return err
		}
	}
}
