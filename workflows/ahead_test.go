package workflows

import (
	"errors"
	"testing"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
)

// newAheadEnv returns a testEnv whose day has an empty pool and ends two hours after its run begins. The run takes six
// hours.
func newAheadEnv(t *testing.T) *testEnv {
	e := newTestEnv(t)
	e.aheadUntil = midnight.Add(2 * time.Hour)
	e.day = model.Day{Date: date, State: model.Waiting, Ahead: true, EndsAt: e.aheadUntil, UnusuallyEmpty: true}
	e.batchDuration = func(model.Batch, string) time.Duration { return 2 * time.Hour }
	return e
}

func (e *testEnv) scheduleEndedSignal(after time.Duration, scheduledAt time.Time) {
	e.env.RegisterDelayedCallback(func() { e.env.SignalWorkflow(EndedSignal, scheduledAt) }, after)
}

// runUntilContinueAsNew runs the day, asserts that it continues as new, and returns the next run's input.
func (e *testEnv) runUntilContinueAsNew(first DayInput) (in DayInput) {
	_, err := e.runDay(first)
	next, continued := errors.AsType[*workflow.ContinueAsNewError](err)
	e.True(continued, err)
	e.NoError(converter.GetDefaultDataConverter().FromPayloads(next.Input, &in))
	return in
}

func TestRecordAhead(t *testing.T) {
	t.Run("has_no_deadline_or_empty_pool_alarm", func(t *testing.T) {
		e := newAheadEnv(t)
		e.scheduleEndedSignal(time.Minute, time.Time{}) // simulates "starter run" before the cutoff
		result, err := e.runDay(DayInput{IfUnsettled: true})
		e.NoError(err)
		e.Contains(result.Summary, "has not ended")
		e.Equal("ahead", e.queryProgress().Phase)
		e.Empty(e.alarms)
	})

	t.Run("inherits_scheduled_start_and_deadline", func(t *testing.T) {
		e := newAheadEnv(t)
		e.scheduleEndedSignal(2*time.Hour, e.aheadUntil)
		e.Equal(
			DayInput{IfUnsettled: true, ScheduledAt: e.aheadUntil, DeadlineMissed: true},
			e.runUntilContinueAsNew(DayInput{IfUnsettled: true}),
		)
		e.Equal([]alarm.Kind{alarm.Late}, e.listAlarmKinds())
		e.Contains(e.alarms[0].Text, "deadline of 1h0m0s; the run goes on, with 2 of 6")
	})

	t.Run("continues_as_new_after_failure", func(t *testing.T) {
		e := newAheadEnv(t)
		e.batchError = func(model.Batch, string) error { return errors.New("no") }
		e.scheduleEndedSignal(330*time.Minute, time.Time{})
		e.False(e.runUntilContinueAsNew(DayInput{IfUnsettled: true}).DeadlineMissed)
		e.Equal([]alarm.Kind{alarm.Failed}, e.listAlarmKinds())
	})

	t.Run("inherits_scheduled_start_when_enabled_mid_run", func(t *testing.T) {
		first := newTestEnv(t)
		end := midnight.Add(time.Minute)
		first.scheduleEndedSignal(time.Minute, end)
		first.env.RegisterDelayedCallback(func() { first.env.SetCurrentHistoryLength(maxHistory) }, 90*time.Second)
		in := first.runUntilContinueAsNew(DayInput{})
		first.NotNil(in.Continued)

		e := newTestEnv(t)
		e.day = model.Day{Date: date, State: model.Waiting, Ahead: true, EndsAt: end}
		e.Equal(DayInput{IfUnsettled: true, ScheduledAt: end}, e.runUntilContinueAsNew(in))
	})

	t.Run("waits_for_cutoff_on_clock_skew", func(t *testing.T) {
		e := newTestEnv(t)
		e.aheadUntil = midnight.Add(time.Minute)
		_, err := e.runDay(DayInput{ScheduledAt: e.aheadUntil})
		e.NoError(err)
		e.False(e.planInputs[0].RequestedAt.Before(e.aheadUntil))
	})
}
