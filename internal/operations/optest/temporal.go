package optest

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// FakeTemporal is a Temporal client that runs a day's pass in process when the day's workflow is started.
type FakeTemporal struct {
	client.Client
	fixture *Fixture
	// FailingDate is a day whose run fails without running a pass.
	FailingDate statement.Date

	mutex sync.Mutex
	// Started holds the last workflow input of each started day.
	Started map[statement.Date]workflows.DayInput
}

// UseFakeTemporal connects f.Deployment to a new [FakeTemporal], and returns it.
func (f *Fixture) UseFakeTemporal() *FakeTemporal {
	fake := &FakeTemporal{fixture: f, Started: map[statement.Date]workflows.DayInput{}}
	f.Deployment.Connect = func(context.Context) (operations.Temporal, error) {
		return operations.Temporal{Client: fake}, nil
	}
	return fake
}

// ExecuteWorkflow records the input of a day's workflow, and runs its pass synchronously.
func (c *FakeTemporal) ExecuteWorkflow(
	ctx context.Context, options client.StartWorkflowOptions, _ any, args ...any,
) (client.WorkflowRun, error) {
	date, isDay := model.ParseWorkflowID(options.ID)
	input, isDayInput := args[0].(workflows.DayInput)
	if !isDay || !isDayInput {
		return nil, fmt.Errorf("%s is not a day's workflow", options.ID)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.Started[date] = input
	if date == c.FailingDate {
		return c.GetWorkflow(ctx, options.ID, ""), nil
	}
	return fakeRun{}, c.fixture.RunPass(date)
}

// GetWorkflow returns a closed run, which has failed if id is the workflow of FailingDate.
func (c *FakeTemporal) GetWorkflow(_ context.Context, id, _ string) client.WorkflowRun {
	if id == model.FormatWorkflowID(c.FailingDate) {
		return fakeRun{err: temporal.NewApplicationError("the ledger is down", "")}
	}
	return fakeRun{}
}

// DescribeWorkflow returns NotFound, which means that there is no open run.
func (c *FakeTemporal) DescribeWorkflow(context.Context, string, string) (*client.WorkflowExecutionDescription, error) {
	return nil, serviceerror.NewNotFound("no such workflow")
}

// DescribeTaskQueueEnhanced is called only if a wait exceeds one second. Its error suppresses the no-worker warning.
func (c *FakeTemporal) DescribeTaskQueueEnhanced(
	context.Context, client.DescribeTaskQueueEnhancedOptions,
) (client.TaskQueueDescription, error) {
	return client.TaskQueueDescription{}, errors.ErrUnsupported
}

type fakeRun struct {
	client.WorkflowRun
	err error
}

func (r fakeRun) GetRunID() string { return "run" }

func (r fakeRun) Get(context.Context, any) error { return r.err }
