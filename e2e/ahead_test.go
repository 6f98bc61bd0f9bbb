package e2e

import (
	"strings"
	"testing"

	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
)

// endDayNow moves the cutoff of the open day to the next whole second, which is a schedule's resolution, and waits for
// it.
func (d *deployment) endDayNow(open statement.Date) {
	d.Exec(`INSERT INTO daybook.day_cutoffs VALUES ($1, date_trunc('second', now()) + '1 s')`, open)
	d.WaitForQuery(`SELECT now() >= daybook.day_end($1)`, open)
}

func (d *deployment) triggerSchedule(schedule string) {
	d.NoError(d.Temporal.ScheduleClient().GetHandle(d.Ctx, schedule).Trigger(d.Ctx, client.ScheduleTriggerOptions{}))
}

func (d *deployment) waitUntilRecordedAhead(open statement.Date, statements int64) {
	d.WaitUntil("the day is recorded ahead", func() bool {
		actual, err := d.DB.GetDay(d.Ctx, open)
		d.NoError(err)
		return actual.Ahead && actual.Recorded == statements && !d.isOpen(open)
	})
}

func TestRecordAhead(t *testing.T) {
	t.Parallel()

	t.Run("settles_only_after_cutoff", func(t *testing.T) {
		d := newDeployment(t, "deadline = '1ms'")
		open, r := d.setCutoffInHours(3), d.startWebhookReceiver()
		d.startWorker("eu", r.env)
		d.Exec(`SELECT daybook.subscribe('ledger')`)
		d.runStarter(exitOK, "expect", open.String(), "400")
		countChangeKinds := func() map[string]int {
			return d.QueryValue[map[string]int](`
			SELECT jsonb_object_agg(kind, count)
			FROM (SELECT kind, count(*) FROM daybook.next_changes('ledger') GROUP BY kind) AS k`)
		}

		d.runSetup("--ahead", everySecondCron)
		for i := range 2 {
			d.LoadPool(sample.Pool{Date: open, Statements: 100, Seed: uint64(i)})
			d.waitUntilRecordedAhead(open, int64(100*i+100))
		}
		fired, passes := d.countWorkflows("WorkflowType = 'Midnight'"), len(d.getStatus(open).Passes)
		d.waitForWorkflowCount(fired+2, completedMidnightsQuery)
		d.LessOrEqual(len(d.getStatus(open).Passes), passes+1, "one firing may have seen the last pass running")
		d.runStarter(exitOK, "schedule", "pause")
		d.Contains(d.runStarter(exitOK, "run", open.String()).Stderr, "has not ended")
		d.Equal("waiting", d.QueryValue[string](`SELECT state FROM daybook.days WHERE business_date = $1`, open))
		d.Equal(map[string]int{"recorded": 200}, countChangeKinds())
		d.runStarter(exitOK, "status", "--check")
		d.Empty(d.listRaisedAlarms())

		d.LoadPool(sample.Pool{Date: open, Statements: 10, Seed: 2})
		d.endDayNow(open)
		d.Contains(d.listProblems(), open.String()+" missed")
		d.triggerSchedule(temporalclient.MidnightSchedule)
		d.waitUntilSettled(open)
		d.Equal(map[string]int{"recorded": 10, "settled": 1}, countChangeKinds())
		d.Len(d.hook.listProcessedIDs(), 210)
		d.waitForAlarm(r, alarm.Late)
		d.Contains(d.waitForAlarm(r, alarm.MissingFeed), "210 of 400")

		d.runSetup("--ahead", "")
		d.NotContains(d.runStarter(exitOK, "schedule", "show").Stdout, temporalclient.AheadSchedule)
	})

	t.Run("settles_day_that_ends_mid_run", func(t *testing.T) {
		d := newDeployment(t, "ahead = '"+neverCron+"'", "deadline = '1s'")
		open, r := d.setCutoffInHours(3), d.startWebhookReceiver()
		s := d.startSource(sample.Pool{Date: open, Statements: 30, Seed: 1})
		d.updateSettings("source = true, source_from = '" + open.String() + "'")
		d.startWorker("eu", r.env, s.buildEnv("eu"))
		d.LoadPool(sample.Pool{Date: open, Statements: 100})
		h := d.blockCalls(matchAllCalls)
		d.triggerSchedule(temporalclient.AheadSchedule)
		d.waitForBlockedCalls(h, "eu")

		d.LoadPool(sample.Pool{Date: open, Statements: 5, Seed: 2})
		d.endDayNow(open)
		d.triggerSchedule(temporalclient.MidnightSchedule)
		d.Contains(d.waitForAlarm(r, alarm.Late), "0 of 1 batch done")
		h.release()
		d.waitUntilSettled(open)
		d.NoError(d.Temporal.GetWorkflow(d.Ctx, model.FormatWorkflowID(open), "").Get(d.Ctx, nil))

		actual := d.getStatus(open)
		d.EqualValues(135, actual.Recorded)
		d.Len(actual.Passes, 2)
		d.EqualValues("ahead", actual.Passes[0].State)
	})
}

func TestRerunRetriesAfterConcurrentRun(t *testing.T) {
	d := newDeployment(t)
	w := d.startWorker("eu")
	d.runStarter(exitOK, "flags", "set", "faulty", "--percent", "100")
	d.LoadPool(sample.Pool{Date: testDate, Statements: 3})
	d.runDay(exitOpenExceptions, testDate)
	d.runStarter(exitOK, "flags", "set", "faulty", "--percent", "0")
	d.LoadPool(sample.Pool{Date: testDate, Statements: 2, Seed: 1})
	h := d.blockCalls(matchAllCalls)
	d.startDay(testDate)
	d.waitForBlockedCalls(h, w.Region)

	rerun := d.startStarter("run", testDate.String(), "--again")
	d.waitForLog(&rerun.stderr, "\n")
	firstLine, _, _ := strings.Cut(rerun.stderr.Log(), "\n")
	d.Contains(firstLine, model.AlreadyRunning)
	h.release()
	d.NoError(rerun.wait().Err())
	d.Zero(d.getStatus(testDate).OpenExceptions)
}
