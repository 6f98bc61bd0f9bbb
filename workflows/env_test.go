package workflows

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/statement"
)

var (
	maxHistory = timeouts.NewDefaultConfig().MaxHistoryEvents
	midnight   = time.Date(2026, 1, 16, 0, 0, 0, 0, time.UTC)
	date       = statement.DateOf(midnight).AddDays(-1)

	errStale = temporal.NewNonRetryableApplicationError("this pass is stale", activities.StaleError, nil)
)

// testEnv wraps the SDK's time-skipping test environment, with stub activities that record their inputs. Each batch
// records ten rows. A test may set the fields above mutex before it runs a workflow.
//
// The tests use durations of minutes, because the simulated clock advances in real time while an activity runs.
type testEnv struct {
	*require.Assertions
	env *testsuite.TestWorkflowEnvironment

	groups   []model.BatchGroup
	settings model.Settings
	// alreadySettled makes the plan skip the day.
	alreadySettled bool
	mustList       bool
	aheadUntil     time.Time
	day            model.Day
	// batchDuration returns a batch's duration on a queue, and batchError the error that it completes with.
	batchDuration func(batch model.Batch, queue string) time.Duration
	batchError    func(batch model.Batch, queue string) error

	mutex        sync.Mutex
	planInputs   []model.PassRequest
	batches      []batchAttempt
	settleInputs []activities.SettleInput
	failInputs   []activities.FailInput
	alarms       []alarm.Alarm
}

// batchAttempt is one call of the Batch stub.
type batchAttempt struct {
	model.Batch
	queue string
	// startOffset is the attempt's start time relative to midnight.
	startOffset time.Duration
}

func newTestEnv(t *testing.T) *testEnv {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(telemetry.NewTemporalLogger(zap.NewNop()))
	e := &testEnv{
		Assertions: require.New(t),
		env:        suite.NewTestWorkflowEnvironment(),
		groups:     []model.BatchGroup{{First: 1, Last: 6}},
		settings: model.Settings{
			Window:                2,
			Attempts:              1,
			RegionFallbackTimeout: 5 * time.Minute,
			BatchTimeout:          24 * time.Hour,
		},
		day:           model.Day{Date: date, State: model.Settled},
		batchDuration: func(model.Batch, string) time.Duration { return time.Minute },
		batchError:    func(model.Batch, string) error { return nil },
	}
	e.env.SetStartTime(midnight)
	e.env.SetTestTimeout(time.Minute)
	Register(e.env, timeouts.NewDefaultConfig())

	stubActivity(e, activities.ReadSettingsName, func(model.PassRequest) activities.ReadSettingsResult {
		return activities.ReadSettingsResult{Deadline: time.Hour, MustList: e.mustList, AheadUntil: e.aheadUntil}
	})
	stubActivity(e, activities.PlanName, func(in model.PassRequest) activities.PlanResult {
		e.planInputs = append(e.planInputs, in)
		if e.alreadySettled {
			return activities.PlanResult{Settings: e.settings}
		}
		return activities.PlanResult{PassID: newPassID(len(e.planInputs)), Groups: e.groups, Settings: e.settings}
	})
	stubActivity(e, activities.SettleName, func(in activities.SettleInput) activities.SettleResult {
		e.settleInputs = append(e.settleInputs, in)
		return activities.SettleResult{Day: e.day}
	})
	stubActivity(e, activities.ReadDayName, func(activities.ReadDayInput) activities.ReadDayResult {
		return activities.ReadDayResult{Day: e.day}
	})
	stubActivity(
		e,
		activities.FailName,
		func(in activities.FailInput) bool { e.failInputs = append(e.failInputs, in); return true },
	)
	e.env.RegisterActivityWithOptions(e.runBatchStub, activity.RegisterOptions{Name: activities.BatchName})

	// The environment stops with the workflow under test, so record an alarm when its child workflow starts.
	recordAlarm := func(child *workflow.Info, _ workflow.Context, input converter.EncodedValues) {
		if child.WorkflowType.Name != AlarmName {
			return
		}
		var raised alarm.Alarm
		e.NoError(input.Get(&raised))
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.alarms = append(e.alarms, raised)
	}
	e.env.SetOnChildWorkflowStartedListener(recordAlarm)
	stubActivity(e, activities.LogAlarmName, func(alarm.Alarm) bool { return true })
	stubActivity(e, activities.SendAlarmName, func(alarm.Alarm) bool { return true })
	return e
}

func newPassID(passNumber int) model.PassID {
	return model.PassID{PassNumber: passNumber, Token: new(fmt.Sprint("token ", passNumber))}
}

// stubActivity registers an activity that calls body while holding env.mutex, and never fails.
func stubActivity[In, Out any](e *testEnv, name string, body func(In) Out) {
	e.env.RegisterActivityWithOptions(func(in In) (Out, error) {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		return body(in), nil
	}, activity.RegisterOptions{Name: name})
}

// runBatchStub is the stub for Batch. It completes after batchDuration of simulated time, and reports its queue name as
// the region.
func (e *testEnv) runBatchStub(ctx context.Context, batch model.Batch) (activities.BatchResult, error) {
	info := activity.GetInfo(ctx)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.batches = append(e.batches, batchAttempt{batch, info.TaskQueue, e.env.Now().Sub(midnight)})
	e.env.RegisterDelayedCallback(func() {
		receipt := model.Receipt{Region: info.TaskQueue, Recorded: 10}
		result := activities.BatchResult{Receipt: receipt}
		e.NoError(e.env.CompleteActivity(info.TaskToken, result, e.batchError(batch, info.TaskQueue)))
	}, e.batchDuration(batch, info.TaskQueue))
	return activities.BatchResult{}, activity.ErrResultPending
}

func (e *testEnv) runDay(in DayInput) (result DayResult, err error) {
	e.env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: model.FormatWorkflowID(date)})
	e.env.ExecuteWorkflow(StatementDayName, in)
	if err := e.env.GetWorkflowError(); err != nil {
		return result, err
	}
	e.NoError(e.env.GetWorkflowResult(&result))
	return result, nil
}

func (e *testEnv) queryProgress() (p Progress) {
	response, err := e.env.QueryWorkflow(ProgressQuery)
	e.NoError(err)
	e.NoError(response.Get(&p))
	return p
}

// listStartedBatches returns the sorted numbers of the first pass's batches that started on queue.
func (e *testEnv) listStartedBatches(queue string) (numbers []int) {
	for _, a := range e.batches {
		if a.PassNumber == 1 && a.queue == queue {
			numbers = append(numbers, a.Number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func (e *testEnv) listAlarmKinds() (kinds []alarm.Kind) {
	for _, a := range e.alarms {
		kinds = append(kinds, a.Kind)
	}
	return kinds
}
