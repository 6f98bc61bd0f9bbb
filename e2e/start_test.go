package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

const (
	everySecondCron         = "@every 1s"
	completedMidnightsQuery = "WorkflowType = 'Midnight' AND ExecutionStatus = 'Completed'"
)

// getYesterday returns the previous UTC date. If midnight passes before the schedule fires, the date is still run.
func getYesterday() statement.Date { return statement.DateOf(time.Now()).AddDays(-1) }

// buildOneTimeCron returns a cron expression that matches only the second of instant.
func buildOneTimeCron(instant time.Time) string { return instant.UTC().Format("05 04 15 02 01 * 2006") }

// fireSchedule backfills the daily schedule for 00:00 UTC at the end of date.
func (d *deployment) fireSchedule(date statement.Date) {
	midnight := date.AddDays(1).Time()
	d.True(midnight.Before(time.Now()))
	d.runSetup("--cron", buildOneTimeCron(midnight)) // in the past, so only the backfill fires it
	d.backfillSchedule(midnight.Add(-time.Minute), midnight.Add(time.Minute))
}

// backfillSchedule fires the daily schedule for each of its scheduled times from start to end.
func (d *deployment) backfillSchedule(start, end time.Time) {
	schedule := d.Temporal.ScheduleClient().GetHandle(d.Ctx, temporalclient.MidnightSchedule)
	period := client.ScheduleBackfill{Start: start, End: end}
	d.NoError(schedule.Backfill(d.Ctx, client.ScheduleBackfillOptions{Backfill: []client.ScheduleBackfill{period}}))
}

func TestSchedule(t *testing.T) {
	t.Parallel()

	t.Run("runs_ended_and_earlier_unsettled_days", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		ended, tomorrow := sample.Pool{
			Date:       getYesterday(),
			Statements: 200,
		}, sample.Pool{
			Date:       getYesterday().AddDays(2),
			Statements: 10,
		}
		d.LoadPool(ended)
		d.LoadPool(tomorrow)
		d.LoadPool(smallMixedPool)
		missedDate := ended.Date.AddDays(-1)
		d.Exec(`UPDATE daybook.settings SET since = $1`, missedDate)

		d.runSetup("--cron", everySecondCron)
		d.waitUntilSettled(ended.Date)
		d.waitUntilSettled(missedDate)
		d.waitUntilSettled(smallMixedPool.Date)
		fired := d.countWorkflows("WorkflowType = 'Midnight'")
		d.waitForWorkflowCount(fired+2, completedMidnightsQuery)

		d.requireRecordedOnce(ended)
		d.requireRecordedOnce(smallMixedPool)
		d.Len(d.getStatus(ended.Date).Passes, 1)
		d.Empty(d.getStatus(tomorrow.Date).Passes)
	})

	t.Run("scheduled_time_determines_day", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		pool := sample.Pool{Date: testDate, Statements: 10}
		next := sample.Pool{Date: testDate.AddDays(1), Statements: 10}
		d.LoadPool(pool)
		d.LoadPool(next)

		d.fireSchedule(testDate)
		d.waitForWorkflowCount(1, completedMidnightsQuery)

		d.waitUntilSettled(testDate)
		d.requireRecordedOnce(pool)
		d.Empty(d.getStatus(next.Date).Passes)
	})

	t.Run("supports_cron_workflow", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		pool := sample.Pool{Date: getYesterday(), Statements: 100}
		d.LoadPool(pool)
		d.runTemporalCLI(
			"workflow",
			"start",
			"--task-queue",
			"daybook",
			"--type",
			"Midnight",
			"--workflow-id",
			"classic",
			"--cron",
			everySecondCron,
		)
		d.waitUntilSettled(pool.Date)
		d.requireRecordedOnce(pool)
		d.runTemporalCLI("workflow", "terminate", "--workflow-id", "classic")
	})
}

func TestRun(t *testing.T) {
	t.Parallel()

	t.Run("concurrent_triggers_start_one_execution", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.LoadPool(smallMixedPool)

		var waits []func(int) dayReport
		for range 20 {
			waits = append(waits, d.startDay(testDate))
		}
		started := 0
		for _, wait := range waits {
			if wait(exitOpenExceptions).Started {
				started++
			}
		}
		d.Equal(1, started)

		late := d.runStarter(exitOpenExceptions, "run", testDate.String(), "--json")
		d.False(decodeJSON[dayReport](d, late.Stdout).Started)
		d.Contains(late.Stderr, "already settled")
		d.waitForWorkflowCount(1, "WorkflowType = 'StatementDay' AND ExecutionStatus = 'Completed'")
		d.EqualValues(1, d.countWorkflows("WorkflowType = 'StatementDay'"))
		d.Len(d.getStatus(testDate).Passes, 1)
		d.requireRecordedOnce(smallMixedPool)
	})

	t.Run("skips_settled_day_after_workflow_deletion", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.LoadPool(smallMixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.deletedRunID = d.getLatestRun().GetRunID()
		d.runTemporalCLI("workflow", "delete", "--workflow-id", model.FormatWorkflowID(testDate))
		d.WaitUntil("the workflow is deleted", func() bool {
			_, err := d.Temporal.DescribeWorkflow(d.Ctx, model.FormatWorkflowID(testDate), "")
			return isNotFound(err)
		})

		d.False(d.runDay(exitOpenExceptions, testDate).Started)
		// A trigger that could not query PostgreSQL first stops at the planning step.
		d.Contains(d.runTemporalCLI(
			"workflow",
			"execute",
			"--task-queue",
			"daybook",
			"--type",
			"StatementDay",
			"--workflow-id",
			model.FormatWorkflowID(testDate),
			"--input",
			`{"ifUnsettled": true}`,
		), "was already settled")
		d.Len(d.getStatus(testDate).Passes, 1)
		d.requireRecordedOnce(smallMixedPool)
	})

	t.Run("settles_empty_day", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.Equal(model.Waiting, d.getStatus(testDate).State)
		actual := d.runDay(exitOK, testDate)
		d.Equal(model.Settled, actual.State)
		d.Zero(actual.Pool)
		d.False(d.runDay(exitOK, testDate).Started)
	})

	t.Run("rejects_future_day_and_invalid_workflow_id", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.Contains(d.runStarter(exitBadInput, "run", "2999-01-01").Stderr, "in the future")
		for id, expected := range map[string]string{
			"statements-2999-01-01": "in the future",
			"rerun-2026-01-15":      "start it as statements-2026-01-15",
		} {
			run, err := d.Temporal.ExecuteWorkflow(d.Ctx, client.StartWorkflowOptions{ID: id, TaskQueue: "daybook"},
				"StatementDay")
			d.NoError(err)
			d.ErrorContains(run.Get(d.Ctx, nil), expected)
		}
		d.Zero(d.QueryValue[int](`SELECT count(*) FROM daybook.passes`))
	})

	t.Run("reports_missing_workers", func(t *testing.T) {
		d := newDeployment(t)
		output, wait := d.startAndCaptureStderr("run", testDate.String())
		d.waitForLog(output, "No worker is polling")
		d.startDefaultWorker("eu")
		wait()
	})

	t.Run("fails_when_workers_use_other_database", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.Env = append(d.Env, "DATABASE_URL="+d.createMigratedDatabase())
		d.Contains(d.runStarter(exitFailure, "run", testDate.String()).Stderr, "not in this database")
	})

	t.Run("history_length_is_bounded", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 1", "batch_window = 4", "deadline = '1h'")
		d.timeouts.MaxHistoryEvents = 100
		d.startWorker("eu")
		pool := sample.Pool{Date: testDate, Statements: 60}
		d.LoadPool(pool)
		d.runDay(exitOK, testDate)
		d.requireRecordedOnce(pool)

		d.Equal(60, d.QueryValue[int](`SELECT count(*) FROM daybook.receipts WHERE pass_number = 1`))
		d.waitForWorkflowCount(3, "WorkflowType = 'StatementDay'")
		for _, e := range d.listExecutions() {
			d.Less(len(e.Events), 150)
		}
	})
}

func TestSetupConcurrency(t *testing.T) {
	markParallel(t)
	d := newEmptyDeployment(t, testutil.Shared)
	results := make([]testdeploy.Result, 5)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i] = testdeploy.RunCommand(d.newStarterProcess("setup", "--cron", neverCron)) })
	}
	group.Wait()
	for _, result := range results {
		d.NoError(result.Err())
	}

	d.runSetup("--deadline", "90s")
	d.runStarter(exitOK, "schedule", "pause", "--reason", "maintenance")
	d.Contains(d.runStarter(exitBadInput, "setup", "--cron", "at midnight").Stderr, "at midnight")
	settings := decodeJSON[model.Settings](d, d.runStarter(exitOK, "setup", "--json").Stdout)
	d.Equal(90*time.Second, settings.Deadline)
	d.Equal(neverCron, settings.Cron)
	d.Contains(d.runStarter(exitOK, "schedule", "show").Stdout, "maintenance")
	d.Contains(d.listFailedChecks(), "schedule")
	d.Contains(d.tryStarter("doctor").Stdout, "starter schedule resume")
}

func TestBackfill(t *testing.T) {
	t.Parallel()

	t.Run("skips_settled_days", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		for i := range 4 {
			d.LoadPool(sample.Pool{Date: testDate.AddDays(i), Statements: 20})
		}
		d.runDay(exitOK, testDate.AddDays(1))
		from, to := testDate.String(), testDate.AddDays(2).String()

		d.Len(decodeJSON[[]dayReport](d, d.runStarter(exitOK, "backfill", from, to, "--dry-run", "--json").Stdout), 2)
		d.Empty(d.getStatus(testDate).Passes)
		d.Len(
			decodeJSON[[]dayReport](d, d.runStarter(exitOK, "backfill", from, to, "--parallel", "1", "--json").Stdout),
			2,
		)
		d.Len(d.getStatus(testDate.AddDays(1)).Passes, 1)
		d.Equal(model.Waiting, d.getStatus(testDate.AddDays(3)).State)

		d.runStarter(exitOK, "run", "--pending")
		d.GreaterOrEqual(strings.Count(d.runStarter(exitOK, "status").Stdout, "settled"), 4)
		d.requireRecordedOnce(sample.Pool{Date: testDate.AddDays(3), Statements: 20})
	})

	t.Run("slow_plans_do_not_fail_health_probe", func(t *testing.T) {
		d := newDeployment(t)
		w := d.startWorker("eu")
		d.Exec(`
		CREATE TABLE public.resume_signal ();
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		    WHILE NOT EXISTS (SELECT FROM public.resume_signal) LOOP
		        PERFORM pg_sleep(0.05);
		    END LOOP;
		    RETURN NULL;
		END $$;
		CREATE TRIGGER stall AFTER INSERT ON daybook.passes FOR EACH ROW EXECUTE FUNCTION stall()`)
		const days = 14 // more than the worker has connections
		backfill := d.startStarter(
			"backfill",
			testDate.String(),
			testDate.AddDays(days-1).String(),
			"--parallel",
			fmt.Sprint(days),
		)
		d.WaitUntil("every day's plan has started", func() bool { return d.countStartedPlans(days) == days })

		// The worker's health probe succeeds twice in the meantime.
		for range 2 {
			d.WaitForQuery(`SELECT count(*) > 0 FROM pg_stat_activity
		             WHERE datname = $1 AND state = 'idle' AND query_start > $2 AND `+healthProbeCondition,
				d.Name, time.Now())
		}
		d.Less(
			d.QueryValue[int](
				`SELECT count(*) FROM pg_stat_activity WHERE datname = $1 AND wait_event = 'PgSleep'`,
				d.Name,
			),
			5,
		)
		d.Exec(`INSERT INTO public.resume_signal DEFAULT VALUES`)
		d.NoError(backfill.wait().Err())
		d.NotContains(w.Log(), unhealthyMessage)
	})
}

// countStartedPlans counts the started Plan activities of the dayCount days from testDate.
func (d *deployment) countStartedPlans(dayCount int) (count int) {
	for i := range dayCount {
		described, err := d.Temporal.DescribeWorkflow(d.Ctx, model.FormatWorkflowID(testDate.AddDays(i)), "")
		if isNotFound(err) {
			continue
		}
		d.NoError(err)
		for _, pending := range described.RawResponse.GetPendingActivities() {
			if pending.GetActivityType().GetName() == activities.PlanName &&
				pending.GetState() == enums.PENDING_ACTIVITY_STATE_STARTED {
				count++
			}
		}
	}
	return count
}
