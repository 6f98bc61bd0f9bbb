package workflows

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/mock"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
)

func TestContinuity(t *testing.T) {
	t.Run("continues_as_new_when_signalled_during_check", func(t *testing.T) {
		for _, signalDuringCheck := range []bool{false, true} {
			e := newTestEnv(t)
			e.env.RegisterDelayedCallback(func() { e.env.SignalWorkflow(CheckSignal, nil) }, 0)
			e.env.RegisterActivityWithOptions(func() (model.NewBreaks, error) {
				if signalDuringCheck {
					e.env.SignalWorkflow(CheckSignal, nil)
				}
				return model.NewBreaks{Breaks: 3, First: date.AddDays(-1), Last: date}, nil
			}, activity.RegisterOptions{Name: activities.CheckContinuityName})
			e.env.ExecuteWorkflow(ContinuityName)
			e.Equal(signalDuringCheck, workflow.IsContinueAsNewError(e.env.GetWorkflowError()))
			e.Equal([]alarm.Kind{alarm.Continuity}, e.listAlarmKinds())
			e.Contains(e.alarms[0].Text, "2026-01-15 and earlier days back to 2026-01-14 have 3 new continuity breaks")
		}
	})

	t.Run("reconciles_before_alarm", func(t *testing.T) {
		for name, c := range map[string]struct {
			reconcileErr   error
			expectedRounds int
		}{"until_round_limit": {nil, maxReconcileRounds}, "until_failure": {errors.New("the source is down"), 1}} {
			t.Run(name, func(t *testing.T) {
				e := newTestEnv(t)
				stubActivity(e, activities.CheckContinuityName,
					func(in activities.CheckContinuityInput) activities.CheckContinuityResult {
						if in.CanReconcile {
							return activities.CheckContinuityResult{
								Reconcile: []model.DateRange{{First: date, Last: date}},
							}
						}
						return activities.CheckContinuityResult{Breaks: 1, First: date, Last: date}
					})
				runIDs := map[string]bool{}
				stubActivity(
					e,
					activities.OpenReconciliationName,
					func(r model.ScheduledReconciliation) model.Restatement {
						runIDs[r.RunID] = true
						return model.Restatement{Number: len(runIDs)}
					},
				)
				stubActivity(e, activities.ReviewReconciliationsName, func(string) []model.Differences { return nil })
				e.env.OnWorkflow(ReconcileName, mock.Anything, mock.Anything).Return(c.reconcileErr)

				e.env.ExecuteWorkflow(ContinuityName)
				e.NoError(e.env.GetWorkflowError())
				e.Len(runIDs, c.expectedRounds)
				e.Equal([]alarm.Kind{alarm.Continuity}, e.listAlarmKinds())
			})
		}
	})
}
