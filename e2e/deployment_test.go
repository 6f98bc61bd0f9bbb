package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/statement"
)

// neverCron is a cron expression that does not fire during a test, even one that runs across midnight.
const neverCron = "0 0 1 1 * 2099"

var (
	testDate = testutil.MustParseDate("2026-01-15")
	// mixedPool has rows of every outcome, in four batches.
	mixedPool = sample.Pool{Date: testDate, Statements: 1960, Duplicates: 20, Conflicts: 10, Invalid: 10}
	cleanPool = sample.Pool{Date: testDate, Statements: 2000}
	// smallMixedPool has rows of every outcome, in one batch.
	smallMixedPool = sample.Pool{Date: testDate, Statements: 16, Duplicates: 2, Conflicts: 1, Invalid: 1}
)

// deployment is a [testutil.Fixture] that also runs starter commands and worker processes.
type deployment struct {
	*testutil.Fixture
	// baseEnv is the initial value of Env, to which a test appends its overrides.
	baseEnv []string
	hook    *processorHook
	workers []*testdeploy.Worker
	// timeouts configures the test workers that are launched after it is set.
	timeouts timeouts.Config
	// startedAt is the test's start time, and hasRunDay is whether the test has called "starter run".
	startedAt time.Time
	hasRunDay bool
	// deletedRunID is the ID of a run that the test has deleted from Temporal.
	deletedRunID string
}

// newDeployment marks the test as parallel, and returns a deployment with a schema, no schedules and no workers.
// settings are SQL assignments to columns of daybook.settings.
func newDeployment(t *testing.T, settings ...string) *deployment {
	markParallel(t)
	d := wrapDeployment(t, testutil.New(t))
	d.setDefaults(settings...)
	return d
}

// dedicatedServers selects the servers that a test cannot share, because it stops them or changes server-wide state.
type dedicatedServers struct{ postgres, temporal bool }

// newDedicatedDeployment is [newDeployment] on durable dedicated servers, with the schedules installed.
func newDedicatedDeployment(t *testing.T, dedicated dedicatedServers, settings ...string) *deployment {
	markParallel(t)
	d := newDeploymentOnStack(t, startServers(t, dedicated, testutil.TemporalTestConfig))
	d.runSetup("--cron", neverCron, "--housekeeping", neverCron)
	d.setDefaults(settings...)
	return d
}

// newDeploymentWithRoles is [newDedicatedDeployment] with the least-privilege roles. It needs a dedicated PostgreSQL
// server because roles are server-wide.
func newDeploymentWithRoles(t *testing.T, settings ...string) *deployment {
	markParallel(t)
	d := newEmptyDeployment(t, startServers(t, dedicatedServers{postgres: true}, nil))
	d.runSetup("--cron", neverCron, "--housekeeping", neverCron, "--roles")
	d.setDefaults(settings...)
	return d
}

// newDeploymentOnStack returns a deployment that still needs setup. On the shared PostgreSQL server it clones the
// template database, so that setup has no migrations to run.
func newDeploymentOnStack(t *testing.T, stack *localstack.Stack) *deployment {
	if stack.Postgres != testutil.Shared.Postgres {
		return newEmptyDeployment(t, stack)
	}
	return wrapDeployment(t, testutil.NewOnStack(t, stack))
}

// createEmptyDatabase creates a second database, with no schema and no namespace, on the deployment's server.
func (d *deployment) createEmptyDatabase() *testutil.Fixture {
	return testutil.NewFixtureFor(d.T, testutil.NewEmpty(d.T, &localstack.Stack{Postgres: d.Stack.Postgres}))
}

// createMigratedDatabase creates a second database with the current schema and no namespace, and returns its URL.
func (d *deployment) createMigratedDatabase() string {
	return testutil.NewOnStack(d.T, &localstack.Stack{Postgres: d.Stack.Postgres}).URL()
}

// startServers starts the dedicated servers, and returns a stack that uses the shared servers for the others.
func startServers(t *testing.T, dedicated dedicatedServers, temporalConfig []string) *localstack.Stack {
	started, err := localstack.Start(t.Context(), localstack.Options{
		NoPostgres: !dedicated.postgres, NoTemporal: !dedicated.temporal,
		DurableTemporal: true, NoUI: true, TemporalConfig: temporalConfig,
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, started.Close()) })
	return &localstack.Stack{
		Postgres: cmp.Or(started.Postgres, testutil.Shared.Postgres),
		Temporal: cmp.Or(started.Temporal, testutil.Shared.Temporal),
	}
}

// newEmptyDeployment returns a database and a namespace on which setup has not run.
func newEmptyDeployment(t *testing.T, stack *localstack.Stack) *deployment {
	return wrapDeployment(t, testutil.NewEmpty(t, stack))
}

// wrapDeployment returns the fixture for r. Its cleanup kills the workers and replays every workflow history.
func wrapDeployment(t *testing.T, r *testdeploy.Deployment) *deployment {
	r.BinDir = binDir
	d := &deployment{
		Fixture: testutil.NewFixtureFor(t, r), baseEnv: slices.Clone(r.Env),
		hook: startProcessorHook(t), timeouts: newTestTimeouts(), startedAt: time.Now(),
	}
	t.Cleanup(func() {
		for _, w := range d.workers {
			w.Kill()
			if log := w.Log(); t.Failed() {
				t.Logf("the end of the log of %s:\n%s", w.Region, log[max(0, len(log)-3000):])
			}
		}
		d.Ctx = context.WithoutCancel(d.Ctx) // the test's context is canceled before cleanup functions run
		if !t.Failed() && !t.Skipped() {
			d.replayHistories()
		}
		d.retireNamespace()
	})
	return d
}

// retireNamespace marks a finished test's namespace as deleted. That stops its schedules and the server's own workers
// for it, which would otherwise keep loading the shared server. A full deletion would cost more than it saves.
func (d *deployment) retireNamespace() {
	if d.Stack.Temporal != testutil.Shared.Temporal {
		return
	}
	_, err := d.Temporal.WorkflowService().UpdateNamespace(d.Ctx, &workflowservice.UpdateNamespaceRequest{
		Namespace: d.Name, UpdateInfo: &namespace.UpdateNamespaceInfo{State: enums.NAMESPACE_STATE_DELETED},
	})
	d.NoError(err)
}

func isNotFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}

// setDefaults sets a batch size that splits the test pools into several batches, and disables the continuity check. It
// also moves the first due day into the future, so that no day is reported as missed if the test runs across midnight.
func (d *deployment) setDefaults(settings ...string) {
	d.updateSettings("cron = '" + neverCron + "', housekeeping = '" + neverCron + "'")
	d.updateSettings("batch_rows = 500, continuity = false, since = current_date + 2")
	d.updateSettings(settings...)
}

// updateSettings assigns to columns of daybook.settings. It is much faster than "starter setup", but does not update
// the schedules.
func (d *deployment) updateSettings(settings ...string) {
	d.T.Helper()
	for _, assignment := range settings {
		d.Exec("UPDATE daybook.settings SET " + assignment)
	}
}

// runSetup runs "starter setup", which also installs the schedules and the search attributes.
func (d *deployment) runSetup(flags ...string) {
	d.T.Helper()
	d.runStarter(exitOK, append([]string{"setup"}, flags...)...)
}

// runTemporalCLI runs the temporal command, requires that it succeeds, and returns its standard output.
func (d *deployment) runTemporalCLI(args ...string) string {
	d.T.Helper()
	result := testdeploy.RunCommand(d.NewCommand(d.Ctx, d.Stack.Temporal.Binary, args...))
	d.NoError(result.Err(), result.Stdout)
	return result.Stdout
}

func decodeJSON[T any](d *deployment, text string) (value T) {
	d.T.Helper()
	d.NoError(json.Unmarshal([]byte(text), &value), text)
	return value
}

// dayReport is the output of "starter run --json".
type dayReport struct {
	model.Day
	Started bool
	Cause   string
}

// newOperations returns the operations that the starter's commands call, for a test that needs their typed results.
func (d *deployment) newOperations() operations.Deployment {
	return operations.Deployment{DB: d.DB, Connect: func(context.Context) (operations.Temporal, error) {
		return operations.Temporal{Client: d.Temporal, Namespace: d.Name}, nil
	}}
}

func (d *deployment) getStatus(date statement.Date) check.DayStatus {
	d.T.Helper()
	status, err := check.GetDayStatus(d.Ctx, d.newOperations(), date)
	d.NoError(err)
	return status
}

// startWorkflow starts a day's workflow as the schedule does, without waiting for it.
func (d *deployment) startWorkflow(in model.StartInput) {
	d.T.Helper()
	_, err := temporalclient.Starter{Temporal: d.Temporal, DB: d.DB, Timeouts: d.timeouts}.Start(d.Ctx, in)
	d.NoError(err)
}

// runDay runs "starter run", and requires the exit status expectedStatus.
func (d *deployment) runDay(expectedStatus int, date statement.Date, flags ...string) dayReport {
	d.T.Helper()
	return d.startDay(date, flags...)(expectedStatus)
}

// startDay runs "starter run" in the background. wait blocks until it exits, and requires expectedStatus.
func (d *deployment) startDay(date statement.Date, flags ...string) (wait func(expectedStatus int) dayReport) {
	d.hasRunDay = true
	command := d.startStarter(append([]string{"run", date.String(), "--json"}, flags...)...)
	return func(expectedStatus int) dayReport {
		d.T.Helper()
		result := command.wait()
		d.Equal(expectedStatus, result.Status, "starter run:\n%s%s", result.Stdout, result.Stderr)
		return decodeJSON[dayReport](d, result.Stdout)
	}
}
