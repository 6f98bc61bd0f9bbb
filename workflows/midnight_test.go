package workflows

import (
	"testing"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// runMidnight runs Midnight, and returns its StartDay inputs. The StartDay stub returns outcome. The ListUnsettled stub
// returns the last requested day and the day before it.
func (e *testEnv) runMidnight(in MidnightInput, outcome model.StartOutcome) (started []model.StartInput) {
	resolveDate := func(date statement.Date, endedBy time.Time) statement.Date {
		if endedBy.IsZero() {
			return date
		}
		return statement.DateOf(endedBy).AddDays(-1)
	}
	stubActivity(e, activities.StartDayName, func(in model.StartInput) model.StartResult {
		started = append(started, in)
		return model.StartResult{Date: resolveDate(in.Date, in.EndedBy), Outcome: outcome}
	})
	stubActivity(
		e,
		activities.ListUnsettledName,
		func(in activities.ListUnsettledInput) activities.ListUnsettledResult {
			last := resolveDate(in.Last, in.EndedBy)
			return activities.ListUnsettledResult{Dates: []statement.Date{last, last.AddDays(-1)}}
		},
	)
	e.env.ExecuteWorkflow(MidnightName, in)
	e.NoError(e.env.GetWorkflowError())
	return started
}

func TestMidnight(t *testing.T) {
	t.Run("starts_ended_day_first_with_scheduled_deadline", func(t *testing.T) {
		e := newTestEnv(t)
		expected := []model.StartInput{
			{EndedBy: midnight, ScheduledAt: midnight},
			{Date: date.AddDays(-1)},
			{Date: date.AddDays(-2)},
		}
		e.Equal(expected, e.runMidnight(MidnightInput{}, model.Started))
	})

	t.Run("sweep_starts_only_unsettled_days", func(t *testing.T) {
		e := newTestEnv(t)
		e.Equal(
			[]model.StartInput{{Date: date}, {Date: date.AddDays(-1)}},
			e.runMidnight(MidnightInput{Sweep: true}, model.Started),
		)
	})

	t.Run("checks_feed_of_day_settled_before_cutoff", func(t *testing.T) {
		e := newTestEnv(t)
		e.day.UnusuallyEmpty = true
		e.runMidnight(MidnightInput{}, model.AlreadySettled)
		e.Equal([]alarm.Kind{alarm.MissingFeed}, e.listAlarmKinds())
		e.Equal(date, e.alarms[0].Date)
	})

	t.Run("ahead_starts_only_open_day", func(t *testing.T) {
		e := newTestEnv(t)
		e.Equal(
			[]model.StartInput{{EndedBy: midnight, Ahead: true}},
			e.runMidnight(MidnightInput{Ahead: true}, model.Started),
		)
	})

	t.Run("waits_for_cutoff_when_fired_early", func(t *testing.T) {
		e := newTestEnv(t)
		cutoff := midnight.Add(time.Hour)
		var started []model.StartInput
		stubActivity(e, activities.StartDayName, func(in model.StartInput) activities.StartDayResult {
			if !in.EndedBy.IsZero() {
				return activities.StartDayResult{Date: date, Cutoff: cutoff}
			}
			e.False(e.env.Now().Before(cutoff))
			started = append(started, in)
			return activities.StartDayResult{Date: in.Date, Outcome: model.Started}
		})
		stubActivity(
			e,
			activities.ListUnsettledName,
			func(activities.ListUnsettledInput) (none activities.ListUnsettledResult) {
				return none
			},
		)
		e.env.ExecuteWorkflow(MidnightName, MidnightInput{})

		var result MidnightResult
		e.NoError(e.env.GetWorkflowResult(&result))
		e.Equal([]model.StartResult{{Date: date, Outcome: model.Started}}, result.Days)
		e.Equal([]model.StartInput{{Date: date, ScheduledAt: cutoff}}, started)
	})

	t.Run("raises_unlisted_day_alarm_only_in_default_version", func(t *testing.T) {
		for version, expected := range map[workflow.Version][]alarm.Kind{
			workflow.DefaultVersion: {alarm.MissingFeed},
			1:                       nil,
		} {
			e := newTestEnv(t)
			e.day.UnusuallyEmpty, e.day.Unlisted = true, true
			e.env.OnGetVersion(changeUnlistedDayIsNotShort, workflow.DefaultVersion, 1).Return(version)
			e.runMidnight(MidnightInput{}, model.AlreadySettled)
			e.Equal(expected, e.listAlarmKinds(), version)
		}
	})
}
