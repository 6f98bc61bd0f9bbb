package workflows

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"go.temporal.io/sdk/activity"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// housekeepingEnv is a testEnv whose housekeeping verifies five days, each of which takes an hour.
type housekeepingEnv struct {
	*testEnv
	budget time.Duration
	damage string
	// expiryResults holds the results of successive Expire calls. Further calls fail.
	expiryResults []model.CleanupStep
	events        []string
	// failingDate is a day whose verification and reconciliation fail.
	failingDate     statement.Date
	reconcileRanges []model.DateRange
}

func (e *housekeepingEnv) runHousekeeping() (result model.HousekeepingResult, err error) {
	stubActivity(e.testEnv, activities.PlanHousekeepingName, func(struct{}) model.HousekeepingPlan {
		days := []statement.Date{date, date.AddDays(-1), date.AddDays(-2), date.AddDays(-3), date.AddDays(-4)}
		return model.HousekeepingPlan{
			LastEnded:    date,
			Verify:       days,
			VerifyBudget: e.budget,
			Reconcile:    e.reconcileRanges,
		}
	})
	e.env.RegisterActivityWithOptions(func(ctx context.Context, d statement.Date) (string, error) {
		if d == e.failingDate {
			return "", errors.New("a page is corrupt")
		}
		token := activity.GetInfo(ctx).TaskToken
		e.env.RegisterDelayedCallback(func() { e.NoError(e.env.CompleteActivity(token, e.damage, nil)) }, time.Hour)
		return "", activity.ErrResultPending
	}, activity.RegisterOptions{Name: activities.VerifyDayName})
	e.env.RegisterActivityWithOptions(func(string) (activityCtx model.CleanupStep, err error) {
		if len(e.expiryResults) == 0 {
			return activityCtx, errors.New("the disk is full")
		}
		activityCtx, e.expiryResults = e.expiryResults[0], e.expiryResults[1:]
		return activityCtx, nil
	}, activity.RegisterOptions{Name: activities.ExpireName})
	stubActivity(e.testEnv, activities.PruneName, func(struct{}) model.CleanupStep {
		e.events = append(e.events, "pruned")
		return model.CleanupStep{}
	})
	stubActivity(e.testEnv, activities.RecordHousekeepingName, func(failure string) bool {
		e.events = append(e.events, failure)
		return true
	})

	e.env.ExecuteWorkflow(HousekeepingName)
	if err := e.env.GetWorkflowError(); err != nil {
		return result, err
	}
	e.NoError(e.env.GetWorkflowResult(&result))
	return result, nil
}

func TestHousekeeping(t *testing.T) {
	t.Run("verifies_days_within_time_budget", func(t *testing.T) {
		for budget, verified := range map[time.Duration]int{0: 1, 150 * time.Minute: 3, 24 * time.Hour: 5} {
			e := &housekeepingEnv{testEnv: newTestEnv(t), budget: budget, expiryResults: []model.CleanupStep{{}}}
			result, err := e.runHousekeeping()
			e.NoError(err)
			e.Len(result.Verified, verified)
			e.Equal(5-verified, result.OverBudget)
			e.Empty(e.alarms)
		}
	})

	t.Run("raises_one_alarm_for_all_damaged_days", func(t *testing.T) {
		e := &housekeepingEnv{
			testEnv:       newTestEnv(t),
			budget:        24 * time.Hour,
			damage:        "is wrong",
			expiryResults: []model.CleanupStep{{}},
		}
		result, err := e.runHousekeeping()
		e.NoError(err)
		e.Len(result.Damaged, 5)
		e.Equal([]alarm.Kind{alarm.Damaged}, e.listAlarmKinds())
		e.Contains(e.alarms[0].Text, "2026-01-15 is wrong. In total, 5 days are damaged")
	})

	t.Run("repeats_expiry_until_complete", func(t *testing.T) {
		newExpiryStep := func(d statement.Date, hasMore bool) model.CleanupStep {
			return model.CleanupStep{Expired: []statement.Date{d}, HasMore: hasMore}
		}
		e := &housekeepingEnv{
			testEnv:       newTestEnv(t),
			expiryResults: []model.CleanupStep{newExpiryStep(date, true), newExpiryStep(date.AddDays(1), false)},
		}
		result, err := e.runHousekeeping()
		e.NoError(err)
		e.Equal([]statement.Date{date, date.AddDays(1)}, result.Expired)
	})

	t.Run("raises_alarm_and_continues_after_failed_phase", func(t *testing.T) {
		e := &housekeepingEnv{testEnv: newTestEnv(t)}
		_, err := e.runHousekeeping()
		e.ErrorContains(err, "housekeeping failed in expiring: the disk is full")
		e.Equal([]string{"pruned", "expiring: the disk is full"}, e.events)
		e.Equal([]alarm.Kind{alarm.HousekeepingFailed}, e.listAlarmKinds())
	})

	t.Run("continues_after_failed_day", func(t *testing.T) {
		e := &housekeepingEnv{
			testEnv:       newTestEnv(t),
			budget:        24 * time.Hour,
			damage:        "is wrong",
			expiryResults: []model.CleanupStep{{}},
		}
		e.failingDate = date.AddDays(-1)
		e.reconcileRanges = []model.DateRange{{First: e.failingDate, Last: e.failingDate}, {First: date, Last: date}}
		stubActivity(
			e.testEnv,
			activities.OpenReconciliationName,
			func(reconciliation model.ScheduledReconciliation) model.Restatement {
				e.events = append(e.events, "reconciling "+reconciliation.First.String())
				return model.Restatement{Number: len(e.events)}
			},
		)
		e.env.OnWorkflow(ReconcileName, mock.Anything, mock.Anything).Return(errors.New("the source is down")).Once()
		e.env.OnWorkflow(ReconcileName, mock.Anything, mock.Anything).Return(nil)
		stubActivity(e.testEnv, activities.ReviewReconciliationsName, func(string) []model.Differences {
			return []model.Differences{{Restatement: 3, First: date, Count: 1, New: 1}}
		})

		_, err := e.runHousekeeping()
		e.ErrorContains(err, "verifying: 2026-01-14: a page is corrupt; reconciling: the source is down")
		e.Contains(e.events, "reconciling 2026-01-15")
		e.Equal([]alarm.Kind{alarm.Damaged, alarm.SourceDiffers, alarm.HousekeepingFailed}, e.listAlarmKinds())
		e.Contains(e.alarms[0].Text, "In total, 4 days are damaged")
	})
}
