package workflows

import (
	"testing"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
)

func TestStatementDay(t *testing.T) {
	t.Run("limits_concurrency_and_settles", func(t *testing.T) {
		e := newTestEnv(t)
		result, err := e.runDay(DayInput{})
		e.NoError(err)
		e.Contains(result.Summary, "settled in 180.0 s, inside the deadline")
		e.Equal([]int{1, 2, 3, 4, 5, 6}, e.listStartedBatches(BatchQueue))
		e.Equal([]activities.SettleInput{{Date: date, PassID: newPassID(1)}}, e.settleInputs)
		e.Empty(e.alarms)
	})

	t.Run("skips_settled_day", func(t *testing.T) {
		e := newTestEnv(t)
		e.alreadySettled, e.day.Recorded, e.day.UnusuallyEmpty = true, 7, true
		result, err := e.runDay(DayInput{IfUnsettled: true})
		e.NoError(err)
		e.True(e.planInputs[0].IfUnsettled)
		e.Contains(result.Summary, "was already settled: 7 recorded")
		e.Empty(e.settleInputs)
		e.Empty(e.batches)
		e.Empty(e.alarms)
	})

	t.Run("replans_stale_pass", func(t *testing.T) {
		e := newTestEnv(t)
		e.batchError = func(batch model.Batch, _ string) error {
			if batch.PassNumber == 1 {
				return errStale
			}
			return nil
		}
		_, err := e.runDay(DayInput{})
		e.NoError(err)
		e.Equal([]int{1, 2}, e.listStartedBatches(BatchQueue))
		e.True(
			e.planInputs[1].RequestedAt.After(e.planInputs[0].RequestedAt),
			"an equal RequestedAt would identify a retry of the first plan",
		)
		e.Equal([]activities.SettleInput{{Date: date, PassID: newPassID(2)}}, e.settleInputs)
		e.EqualValues(60, e.queryProgress().Recorded)
	})

	t.Run("fails_after_max_stale_passes", func(t *testing.T) {
		e := newTestEnv(t)
		e.batchError = func(model.Batch, string) error { return errStale }
		_, err := e.runDay(DayInput{})
		e.ErrorContains(err, "failed: this pass is stale")
		e.Len(e.planInputs, maxPasses)
		e.Equal(e.planInputs[maxPasses-1].RequestedAt, e.failInputs[0].RequestedAt)
	})

	t.Run("preserves_state_on_continue_as_new", func(t *testing.T) {
		first := newTestEnv(t)
		first.env.RegisterDelayedCallback(func() { first.env.SetCurrentHistoryLength(maxHistory) }, 90*time.Second)
		in := first.runUntilContinueAsNew(DayInput{ScheduledAt: midnight})
		first.Equal([]int{1, 2, 3, 4}, first.listStartedBatches(BatchQueue))
		first.Empty(first.settleInputs)

		e := newTestEnv(t)
		e.env.SetStartTime(midnight.Add(2 * time.Minute))
		result, err := e.runDay(in)
		e.NoError(err)
		e.Empty(e.planInputs)
		e.Equal(newPassID(1), e.batches[0].PassID)
		e.Equal([]int{5, 6}, e.listStartedBatches(BatchQueue))
		e.EqualValues(60, e.queryProgress().Recorded)
		e.EqualValues(3, result.Seconds/60)
		e.Equal(midnight.Add(time.Hour), e.queryProgress().Deadline)
	})

	t.Run("raises_one_alarm_on_missed_deadline", func(t *testing.T) {
		e := newTestEnv(t)
		e.batchDuration = func(model.Batch, string) time.Duration { return 25 * time.Minute }
		result, err := e.runDay(DayInput{})
		e.NoError(err)
		e.False(result.DeadlineMet)
		e.Equal([]alarm.Kind{alarm.Late}, e.listAlarmKinds())
		e.Contains(e.alarms[0].Text, "with 4 of 6 batches done")
		e.Len(e.settleInputs, 1)
	})

	t.Run("measures_deadline_from_scheduled_time", func(t *testing.T) {
		e := newTestEnv(t)
		e.env.SetStartTime(midnight.Add(58 * time.Minute))
		result, err := e.runDay(DayInput{ScheduledAt: midnight})
		e.NoError(err)
		e.Contains(result.Summary, "settled in 3660.0 s, past the deadline")
	})

	t.Run("fails_pass_and_raises_alarm_on_cancellation", func(t *testing.T) {
		e := newTestEnv(t)
		e.env.RegisterDelayedCallback(e.env.CancelWorkflow, 90*time.Second)
		_, err := e.runDay(DayInput{})
		e.True(temporal.IsCanceledError(err), err)
		e.Equal([]int{1, 2, 3, 4}, e.listStartedBatches(BatchQueue))
		e.Empty(e.settleInputs)
		expected := activities.FailInput{
			Date:        date,
			RequestedAt: e.planInputs[0].RequestedAt,
			Cause:       "the run was cancelled",
		}
		e.Equal([]activities.FailInput{expected}, e.failInputs)
		e.Equal([]alarm.Kind{alarm.Failed}, e.listAlarmKinds())
	})
}
