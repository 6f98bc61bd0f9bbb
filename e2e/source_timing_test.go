package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/sdk/v1"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// buildDailyCron returns a cron expression that fires daily at the time of day that is hours from now.
func buildDailyCron(hours time.Duration) string {
	return time.Now().UTC().Add(hours*time.Hour).Format("04 15") + " * * *"
}

// executeWorkflow starts a day's workflow directly, as tctl and the web UI do, and waits for it.
func (d *deployment) executeWorkflow(date statement.Date, input ...any) {
	options := client.StartWorkflowOptions{ID: model.FormatWorkflowID(date), TaskQueue: workflows.Queue}
	run, err := d.Temporal.ExecuteWorkflow(d.Ctx, options, workflows.StatementDayName, input...)
	d.NoError(err)
	d.NoError(run.Get(d.Ctx, nil))
}

// startAndCaptureStderr starts a starter command in the background. wait blocks until it exits, and requires success.
func (d *deployment) startAndCaptureStderr(args ...string) (stderr *testdeploy.LogBuffer, wait func()) {
	command := d.startStarter(args...)
	return &command.stderr, func() { d.NoError(command.wait().Err()) }
}

func TestListingTrigger(t *testing.T) {
	t.Parallel()

	t.Run("sweep_does_not_list_before_cron", func(t *testing.T) {
		d := newDeployment(t)
		ended := d.setCutoffInHours(6, "--cron", buildDailyCron(3), "--sweep", neverCron).AddDays(-1) // 18 hours ago
		d.updateSettings("since = '" + ended.String() + "'")
		d.Exec(createLedgerSQL)
		d.startDefaultWorker("eu", buildLedgerQueryEnv(byBounds))
		d.InsertPoolRows(testDate, `'late', 'acct', 'EUR', 1, 0, 0, NULL`)

		d.triggerSchedule(temporalclient.SweepSchedule)
		d.waitUntilSettled(testDate) // the sweep processes this day last
		d.False(d.isOpen(ended))
		d.Zero(d.QueryValue[int](`SELECT count(*) FROM daybook.listings`))

		d.Exec(`INSERT INTO ledger VALUES ('slow', daybook.day_end($1) - interval '1 s')`, ended)
		d.runSetup("--cron", buildDailyCron(-3))
		d.waitForWorkflowCount(1, completedMidnightsQuery)
		d.triggerSchedule(temporalclient.SweepSchedule)
		d.waitUntilSettled(ended)
		d.Equal([]string{"slow"}, d.listStoredIDs(ended))
	})

	t.Run("ahead_run_does_not_list_ended_day", func(t *testing.T) {
		d := newDeployment(t, "ahead = '"+neverCron+"'", "source_from = '"+testDate.String()+"'")
		d.Exec(createLedgerSQL)
		d.startDefaultWorker("eu", buildLedgerQueryEnv(byBounds))
		d.executeWorkflow(testDate, workflows.NewDayInput(model.StartInput{Date: testDate, Ahead: true}))
		d.Zero(d.QueryValue[int](`SELECT count(*) FROM daybook.passes`))

		d.Exec(`INSERT INTO ledger VALUES ('slow', '2026-01-15 23:59Z')`)
		d.runDay(exitOK, testDate)
		d.Equal([]string{"slow"}, d.listStoredIDs(testDate))
	})

	t.Run("manual_start_lists_unsettled_day_before_source_from", func(t *testing.T) {
		d := newDeployment(t)
		d.Exec(createLedgerSQL)
		d.Exec(`INSERT INTO ledger VALUES ('a', '2026-01-15 12:00Z'), ('b', '2026-01-16 12:00Z')`)
		d.startDefaultWorker("eu", buildLedgerQueryEnv(byBounds))
		d.executeWorkflow(testDate)
		d.Equal([]string{"a"}, d.listStoredIDs(testDate))

		next := testDate.AddDays(1)
		d.executeWorkflow(next, workflows.NewDayInput(model.StartInput{Date: next})) // as a schedule starts it
		d.executeWorkflow(next)
		d.Empty(d.listStoredIDs(next))
		d.Contains(d.runStarter(exitOK, "run", next.String()).Stderr, "the source has never listed this day")
	})

	t.Run("relist_waits_for_running_pass", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 2000")
		s := d.startSource(largePool)
		d.startSourceWorkers(s, "eu")
		release, wait := d.startBlockedListing(s, testDate)
		added := sample.Pool{Date: testDate, Seed: 1}.BuildStatement(0)
		s.updateLocked(func() { s.days[testDate] = append(s.days[testDate], added) })

		stderr, waitForRelist := d.startAndCaptureStderr("run", testDate.String(), "--relist")
		d.waitForLog(stderr, "already running")
		release()
		wait(exitOK)
		waitForRelist()
		d.Contains(d.listStoredIDs(testDate), added.ID)
		d.Equal(1, strings.Count(stderr.Log(), "the source listed"), "it reports only its own listing")
	})
}

func TestScheduleBeforeCutoff(t *testing.T) {
	t.Parallel()

	t.Run("skips_no_day_and_fails_doctor", func(t *testing.T) {
		d := newDeployment(t)
		open := d.setCutoffInHours(6, "--cron", "")
		d.startWorker("eu")
		d.NotContains(d.listFailedChecks(), "cutoffs")

		// Simulate a Temporal server whose time zone data is off by one hour.
		cutoff := d.QueryValue[time.Time](`SELECT daybook.day_end($1::date - 1)`, open)
		early := cutoff.Add(-time.Hour).UTC()
		d.NoError(d.Temporal.ScheduleClient().GetHandle(d.Ctx, temporalclient.MidnightSchedule).Update(d.Ctx,
			client.ScheduleUpdateOptions{DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
				in.Description.Schedule.Spec = &client.ScheduleSpec{
					CronExpressions: []string{early.Format("04 15 * * *")},
				}
				return &client.ScheduleUpdate{Schedule: &in.Description.Schedule}, nil
			}}))

		d.backfillSchedule(early.Add(-time.Minute), early)
		d.waitForWorkflowCount(1, completedMidnightsQuery)
		d.waitUntilSettled(open.AddDays(-1))
		d.Contains(d.listFailedChecks(), "cutoffs")

		// A firing before the cutoff must wait for the cutoff.
		d.Exec(`INSERT INTO daybook.day_cutoffs VALUES ($1, now() + '3 s')`, open)
		d.triggerSchedule(temporalclient.MidnightSchedule)
		d.waitUntilSettled(open)
		d.True(
			d.QueryValue[bool](
				`SELECT min(requested_at) >= daybook.day_end($1) FROM daybook.passes WHERE business_date = $1`,
				open,
			),
		)
	})
}

// createUnreachableLedger returns the environment for a ledger in another database, which refuses connections until
// allowConnections is called.
func (d *deployment) createUnreachableLedger() (env []string, allowConnections func()) {
	other := d.createEmptyDatabase()
	other.Exec(createLedgerSQL)
	other.Exec(`INSERT INTO ledger VALUES ('a', '2026-01-15 12:00Z')`)
	allow := func(allowed bool) { d.Exec(fmt.Sprintf(`ALTER DATABASE %s ALLOW_CONNECTIONS %t`, other.Name, allowed)) }
	allow(false)
	return []string{buildLedgerQueryEnv(byLocalDate), "DAYBOOK_SOURCE_URL=" + other.URL()}, func() { allow(true) }
}

// waitForWorkflowDetails waits until the current details of testDate's workflow, which the web UI shows, contain text.
func (d *deployment) waitForWorkflowDetails(text string) {
	d.WaitUntil("the workflow details contain "+text, func() bool {
		handler, err := d.Temporal.QueryWorkflow(
			d.Ctx,
			model.FormatWorkflowID(testDate),
			"",
			"__temporal_workflow_metadata",
		)
		var metadata sdk.WorkflowMetadata
		return err == nil && handler.Get(&metadata) == nil && strings.Contains(metadata.GetCurrentDetails(), text)
	})
}

func TestSourceOutage(t *testing.T) {
	t.Parallel()

	t.Run("is_retried_and_reported", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 1", "deadline = '1s'")
		d.runStarter(exitOK, "expect", testDate.String(), "1")
		env, allowConnections := d.createUnreachableLedger()
		r := d.startWebhookReceiver()
		w := d.startDefaultWorker("eu", append(env, r.env)...)

		stderr, wait := d.startAndCaptureStderr("run", testDate.String())
		d.WaitUntil("the listing is retried or fails", func() bool {
			return strings.Count(w.Log(), `"attempt failed"`) > 1 || strings.Contains(stderr.Log(), "failed")
		})
		d.True(d.isOpen(testDate))
		d.waitForAlarm(r, alarm.Late)
		d.waitForWorkflowDetails("the source is unreachable")
		d.waitForLog(stderr, "the source is unreachable")
		d.Contains(d.runStarter(exitOK, "status", testDate.String()).Stdout, "The source has been unreachable since")
		check := d.runStarter(exitFailure, "status", "--check").Stdout
		d.Contains(check, "unreachable")
		d.NotContains(check, "acknowledge")

		allowConnections()
		wait()
		d.Equal([]string{"a"}, d.listStoredIDs(testDate))
		d.NotContains(d.runStarter(exitOK, "status", testDate.String(), "--json").Stdout, "unreachable")
	})
}
