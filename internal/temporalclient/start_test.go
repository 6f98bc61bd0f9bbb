package temporalclient_test

import (
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/testsuite"
	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

var (
	midnight = time.Date(2026, 1, 16, 0, 0, 0, 0, time.UTC)
	date     = statement.DateOf(midnight).AddDays(-1)
)

func (f *fixture) newStarter() temporalclient.Starter {
	return temporalclient.Starter{Temporal: f.Temporal, DB: f.DB, Timeouts: timeouts.NewDefaultConfig()}
}

// newStarterWithClosedDB returns a starter whose every query fails.
func (f *fixture) newStarterWithClosedDB() temporalclient.Starter {
	closed, err := db.Open(f.URL(), 1)
	f.NoError(err)
	closed.Close()
	s := f.newStarter()
	s.DB = closed
	return s
}

// requireStartOutcome calls Start, asserts the expected outcome, and returns the run ID.
func (f *fixture) requireStartOutcome(expected model.StartOutcome, in model.StartInput) string {
	actual, err := f.newStarter().Start(f.Ctx, in)
	f.NoError(err)
	f.Equal(model.StartResult{Date: in.Date, Outcome: expected, RunID: actual.RunID}, actual)
	return actual.RunID
}

// settleDay plans and settles a day whose pool is empty, without a workflow.
func (f *fixture) settleDay(date statement.Date) {
	plan, err := f.DB.PlanPass(f.Ctx, "a run", model.PassRequest{Date: date, RequestedAt: time.Now()})
	f.NoError(err)
	_, err = f.DB.SettlePass(f.Ctx, date, plan.PassID)
	f.NoError(err)
}

func (f *fixture) insertPoolRow(date statement.Date) {
	f.NoError(
		f.DB.ImportRows(
			f.Ctx,
			func(add db.AddRowFunc) error { return add(&statement.Statement{ID: "a", Date: date}, "") },
		),
	)
}

func (f *fixture) terminateWorkflow(date statement.Date) {
	f.NoError(f.Temporal.TerminateWorkflow(f.Ctx, model.FormatWorkflowID(date), "", "a test"))
}

func (f *fixture) isOpen(date statement.Date) bool {
	open, err := temporalclient.IsOpen(f.Ctx, f.Temporal, date)
	f.NoError(err)
	return open
}

// getHistory returns the events of a workflow's latest run.
func (f *fixture) getHistory(id string) (events []*history.HistoryEvent) {
	all := f.Temporal.GetWorkflowHistory(f.Ctx, id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for all.HasNext() {
		event, err := all.Next()
		f.NoError(err)
		events = append(events, event)
	}
	f.NotEmpty(events)
	return events
}

// getDayInput returns the input of the day's latest run.
func (f *fixture) getDayInput(date statement.Date) workflows.DayInput {
	started := f.getHistory(model.FormatWorkflowID(date))[0].GetWorkflowExecutionStartedEventAttributes()
	return decodePayload[workflows.DayInput](f, started.GetInput().GetPayloads()[0])
}

func TestStart(t *testing.T) {
	t.Parallel()
	t.Run("concurrent_calls_share_one_run", func(t *testing.T) {
		f := newFixture(t)
		starts := make([]model.StartResult, 5)
		var group errgroup.Group
		for i := range starts {
			group.Go(func() (err error) {
				starts[i], err = f.newStarter().Start(f.Ctx, model.StartInput{Date: date})
				return err
			})
		}
		f.NoError(group.Wait())
		outcomeCounts := map[model.StartOutcome]int{}
		for _, start := range starts {
			outcomeCounts[start.Outcome]++
			f.Equal(starts[0].RunID, start.RunID)
		}
		f.Equal(map[model.StartOutcome]int{model.Started: 1, model.AlreadyRunning: 4}, outcomeCounts)
		f.Equal(workflows.DayInput{IfUnsettled: true}, f.getDayInput(date))
	})

	t.Run("signals_open_run_that_day_ended", func(t *testing.T) {
		f := newFixture(t)
		first := f.requireStartOutcome(model.Started, model.StartInput{Date: date})
		f.Equal(first, f.requireStartOutcome(model.AlreadyRunning, model.StartInput{Date: date, ScheduledAt: midnight}))

		events := f.getHistory(model.FormatWorkflowID(date))
		signal := events[len(events)-1].GetWorkflowExecutionSignaledEventAttributes()
		f.Equal(workflows.EndedSignal, signal.GetSignalName())
		f.Equal(midnight, decodePayload[time.Time](f, signal.GetInput().GetPayloads()[0]))
	})

	t.Run("restarts_unsettled_day_after_run_closes", func(t *testing.T) {
		f := newFixture(t)
		f.False(f.isOpen(date))
		first := f.requireStartOutcome(model.Started, model.StartInput{Date: date})
		f.True(f.isOpen(date))
		f.terminateWorkflow(date)
		f.False(f.isOpen(date))
		f.NotEqual(first, f.requireStartOutcome(model.Started, model.StartInput{Date: date}))
	})

	t.Run("reruns_settled_day_only_on_request_or_late_rows", func(t *testing.T) {
		f := newFixture(t)
		f.settleDay(date)
		f.Empty(f.requireStartOutcome(model.AlreadySettled, model.StartInput{Date: date}))
		f.False(f.isOpen(date))

		rerunID := f.requireStartOutcome(model.Started, model.StartInput{Date: date, Rerun: true})
		f.Equal(workflows.DayInput{}, f.getDayInput(date))
		f.Equal(rerunID, f.requireStartOutcome(model.AlreadyRunning, model.StartInput{Date: date, Rerun: true}))
		f.terminateWorkflow(date)

		f.requireStartOutcome(model.Started, model.StartInput{Date: date, Relist: true})
		f.Equal(workflows.DayInput{Relist: true}, f.getDayInput(date))
		f.terminateWorkflow(date)

		f.requireStartOutcome(model.AlreadySettled, model.StartInput{Date: date})
		f.insertPoolRow(date)
		f.requireStartOutcome(model.Started, model.StartInput{Date: date})
	})

	t.Run("skips_day_that_settles_concurrently", func(t *testing.T) {
		f := newFixture(t)
		f.requireStartOutcome(model.Started, model.StartInput{Date: date})

		// The run finishes after the second start has queried PostgreSQL, and before it calls Temporal.
		late, finished := f.newStarter(), false
		late.Temporal = f.newInterceptedClient("StartWorkflowExecution", func() error {
			if !finished {
				finished = true
				f.settleDay(date)
				f.terminateWorkflow(date)
			}
			return nil
		})
		actual, err := late.Start(f.Ctx, model.StartInput{Date: date})
		f.NoError(err)
		f.Equal(model.AlreadySettled, actual.Outcome)
		f.False(f.isOpen(date))
	})

	t.Run("ahead_requires_setting_and_pending_rows", func(t *testing.T) {
		f := newFixture(t)
		withRows, empty := model.StartInput{
			Date:  date,
			Ahead: true,
		}, model.StartInput{
			Date:  date.AddDays(1),
			Ahead: true,
		}
		f.insertPoolRow(withRows.Date)
		f.requireStartOutcome(model.NothingNew, withRows)

		f.NoError(f.DB.UpdateSettings(f.Ctx, model.Settings{}, model.Settings{Ahead: distantCron}, model.Author{}))
		f.requireStartOutcome(model.NothingNew, empty)
		f.requireStartOutcome(model.Started, withRows)
		f.Equal(workflows.DayInput{IfUnsettled: true, Ahead: true}, f.getDayInput(date))
	})

	t.Run("activity_computes_date_with_or_without_database", func(t *testing.T) {
		f := newFixture(t)
		// At 20:00 UTC on the 16th, the stored cutoff of midnight has ended the 15th, and one of 17:00 has ended the
		// 16th.
		in := model.StartInput{
			EndedBy: midnight.Add(20 * time.Hour),
			Cutoff:  model.Cutoff{Zone: "UTC", TimeOfDay: "17:00"},
		}
		f.Equal(date, f.startDay(f.newStarter(), in).Date)

		fallback := f.startDay(f.newStarterWithClosedDB(), in)
		f.Equal(date.AddDays(1), fallback.Date)
		f.Equal(model.Started, fallback.Outcome)

		in.Ahead = true
		f.Equal(date.AddDays(1), f.startDay(f.newStarter(), in).Date, "the open day")

		explicitDate := date.AddDays(-10)
		f.Equal(explicitDate, f.startDay(f.newStarter(), model.StartInput{Date: explicitDate}).Date)
	})
}

// startDay runs the activity StartDay.
func (f *fixture) startDay(s temporalclient.Starter, in model.StartInput) (start model.StartResult) {
	var suite testsuite.WorkflowTestSuite
	env := suite.NewTestActivityEnvironment()
	env.RegisterActivity(s.StartDay)
	result, err := env.ExecuteActivity(s.StartDay, in)
	f.NoError(err)
	f.NoError(result.Get(&start))
	return start
}

func TestRequestContinuityCheck(t *testing.T) {
	f := newFixture(t)
	f.NoError(f.newStarter().RequestContinuityCheck(f.Ctx))
	events := len(f.getHistory(temporalclient.ContinuityID))
	f.NoError(f.newStarter().RequestContinuityCheck(f.Ctx))
	f.Len(f.getHistory(temporalclient.ContinuityID), events+1, "a signal to the same run")

	f.NoError(f.DB.UpdateSettings(f.Ctx, model.Settings{Continuity: true}, model.Settings{}, model.Author{}))
	f.NoError(f.newStarter().RequestContinuityCheck(f.Ctx))
	f.Len(f.getHistory(temporalclient.ContinuityID), events+1)
}
