package e2e

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/workflows"
)

// temporalCLI has the runbook's commands for one command-line client, tctl or temporal.
type temporalCLI struct {
	run                                       func(d *deployment, args ...string) string
	start, describe, query, cancel, terminate string
	reset                                     string // has the placeholders RUN and EVENT
}

var temporalCLIs = map[string]temporalCLI{
	"temporal": {
		run:       (*deployment).runTemporalCLI,
		start:     "workflow start --task-queue daybook --type StatementDay -w statements-2026-01-15",
		describe:  "workflow describe -w statements-2026-01-15",
		query:     "workflow query -w statements-2026-01-15 --type progress",
		cancel:    "workflow cancel -w statements-2026-01-15",
		terminate: "workflow terminate -w statements-2026-01-15 --reason test",
		reset:     "workflow reset -w statements-2026-01-15 --reason test --run-id RUN --event-id EVENT",
	},
	"tctl": {
		run: func(d *deployment, args ...string) string {
			args = append([]string{"--address", d.Stack.Temporal.Address, "--namespace", d.Name}, args...)
			result := testdeploy.RunCommand(d.NewCommand(d.Ctx, "tctl", args...))
			d.NoError(result.Err(), result.Stdout)
			return result.Stdout
		},
		start:     "workflow start --tq daybook --wt StatementDay -w statements-2026-01-15",
		describe:  "workflow describe -w statements-2026-01-15",
		query:     "workflow query -w statements-2026-01-15 --qt progress",
		cancel:    "workflow cancel -w statements-2026-01-15",
		terminate: "workflow terminate -w statements-2026-01-15 --reason test",
		reset:     "workflow reset -w statements-2026-01-15 --reason test --run_id RUN --event_id EVENT",
	},
}

// runWithEachCLI runs test with temporal, and with tctl if it is installed.
func runWithEachCLI(t *testing.T, test func(d *deployment, c temporalCLI, runCLI func(string) string)) {
	markParallel(t)
	for name, c := range temporalCLIs {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath(name); name == "tctl" && err != nil {
				t.Skip("tctl is not on PATH")
			}
			d := newDeployment(t)
			d.startWorker("eu")
			test(d, c, func(command string) string { return c.run(d, strings.Fields(command)...) })
		})
	}
}

func (d *deployment) getLatestRun() client.WorkflowRun {
	return d.Temporal.GetWorkflow(d.Ctx, model.FormatWorkflowID(testDate), "")
}

// buildResetCommand returns the command that resets runID to the workflow task that follows its Plan activity.
func (d *deployment) buildResetCommand(c temporalCLI, runID string) string {
	completed := 0
	history := d.Temporal.GetWorkflowHistory(d.Ctx, model.FormatWorkflowID(testDate), runID, false, 0)
	for history.HasNext() {
		event, err := history.Next()
		d.NoError(err)
		if event.GetEventType() == enums.EVENT_TYPE_ACTIVITY_TASK_COMPLETED {
			completed++ // the settings, and then the plan
		}
		if completed == 2 && event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			return strings.NewReplacer("RUN", runID, "EVENT", strconv.FormatInt(event.GetEventId(), 10)).
				Replace(c.reset)
		}
	}
	d.FailNow("the run has no plan")
	return ""
}

func TestTemporalCLI(t *testing.T) {
	t.Parallel()

	t.Run("cancel_fails_day_until_rerun", func(t *testing.T) {
		runWithEachCLI(t, func(d *deployment, c temporalCLI, runCLI func(string) string) {
			release, wait := d.startBlockedRun(mixedPool)
			d.Contains(runCLI(c.describe), "StatementDay")
			d.Contains(runCLI(c.query), "recording")
			runCLI(c.cancel)
			cancelled := wait(exitFailure)
			d.Equal(model.Failed, cancelled.State)
			release()
			d.Contains(d.getStatus(testDate).Cause, "cancelled")

			runCLI(c.start)
			d.NoError(d.getLatestRun().Get(d.Ctx, nil))
			d.requireRecordedOnce(mixedPool)
			d.Equal(cancelled.Counts, d.getStatus(testDate).Passes[0].Counts, "a failed pass writes no more")
		})
	})

	t.Run("terminate_fails_day_until_rerun", func(t *testing.T) {
		runWithEachCLI(t, func(d *deployment, c temporalCLI, runCLI func(string) string) {
			release, wait := d.startBlockedRun(mixedPool)
			terminated := d.getLatestRun().GetRunID()
			runCLI(c.terminate)
			d.Contains(wait(exitFailure).Cause, "terminated")
			d.Equal(model.Failed, d.getStatus(testDate).State)
			d.runStarter(exitFailure, "status", "--check")

			wait = d.startDay(testDate)
			d.WaitForQuery(`SELECT count(*) = 2 FROM daybook.passes`)
			release()
			d.True(wait(exitOpenExceptions).Started)
			d.requireRecordedOnce(mixedPool)

			runCLI(d.buildResetCommand(c, terminated)) // to a run that a later one has superseded
			d.NoError(d.getLatestRun().Get(d.Ctx, nil))
			d.requireRecordedOnce(mixedPool)
		})
	})

	t.Run("reset_mid_run_and_after_completion", func(t *testing.T) {
		runWithEachCLI(t, func(d *deployment, c temporalCLI, runCLI func(string) string) {
			release, wait := d.startBlockedRun(mixedPool)
			runCLI(d.buildResetCommand(c, d.getLatestRun().GetRunID()))
			release()
			wait(exitOpenExceptions)
			d.requireRecordedOnce(mixedPool)
			before := d.dumpStatements()

			d.Error(d.Temporal.TerminateWorkflow(d.Ctx, model.FormatWorkflowID(testDate), "", "too late"))
			if err := d.Temporal.CancelWorkflow(d.Ctx, model.FormatWorkflowID(testDate), ""); !isNotFound(err) {
				d.NoError(err) // Temporal may accept it, and nothing happens
			}
			first := d.getLatestRun().GetRunID()
			runCLI(d.buildResetCommand(c, first))
			d.NoError(d.getLatestRun().Get(d.Ctx, nil))
			d.Len(d.getStatus(testDate).Passes, 1)

			runCLI(c.start)
			d.NoError(d.getLatestRun().Get(d.Ctx, nil))
			runCLI(d.buildResetCommand(c, first))
			d.NoError(d.getLatestRun().Get(d.Ctx, nil))
			d.requireRecordedOnce(mixedPool)
			d.Equal(before, d.dumpStatements())
		})
	})
}

func TestSearchAttributes(t *testing.T) {
	d := newDeployment(t)
	d.runSetup()
	d.startDefaultWorker("eu")
	d.LoadPool(smallMixedPool)
	d.runDay(exitOpenExceptions, testDate)
	d.waitForWorkflowCount(1, "DaybookDate = '2026-01-15' AND DaybookOutcome = 'exceptions'")
	var result workflows.DayResult
	d.NoError(d.getLatestRun().Get(d.Ctx, &result))
	d.Contains(result.Summary, "16 recorded, 2 duplicates, 2 exceptions")

	d.runTemporalCLI("operator", "search-attribute", "remove", "--name", "DaybookOutcome", "--yes")
	d.WaitUntil("a query that names the attribute is refused", func() bool {
		_, err := d.Temporal.CountWorkflow(d.Ctx,
			&workflowservice.CountWorkflowExecutionsRequest{Query: "DaybookOutcome = 'x'"})
		_, refused := errors.AsType[*serviceerror.InvalidArgument](err)
		return refused
	})
	d.True(d.runDay(exitOpenExceptions, testDate, "--again").Started, "a run works without its attributes")
}
