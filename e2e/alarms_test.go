package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/workflows"
)

// webhookReceiver is an HTTP endpoint that records the alarms that workers post.
type webhookReceiver struct {
	env    string
	mutex  sync.Mutex
	alarms []alarm.Alarm
}

func (d *deployment) startWebhookReceiver() *webhookReceiver {
	r := new(webhookReceiver)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var a alarm.Alarm
		if json.NewDecoder(request.Body).Decode(&a) == nil {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			r.alarms = append(r.alarms, a)
		}
	}))
	d.T.Cleanup(server.Close)
	r.env = "DAYBOOK_WEBHOOK_URL=" + server.URL
	return r
}

// listAlarms returns the received alarms of kind.
func (r *webhookReceiver) listAlarms(kind alarm.Kind) []alarm.Alarm {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(r.alarms), func(a alarm.Alarm) bool { return a.Kind != kind })
}

// waitForAlarm waits for an alarm of kind, and returns the text of the first one.
func (d *deployment) waitForAlarm(r *webhookReceiver, kind alarm.Kind) string {
	d.T.Helper()
	d.WaitUntil("the alarm "+string(kind)+" is received", func() bool { return len(r.listAlarms(kind)) > 0 })
	return r.listAlarms(kind)[0].Text
}

func TestAlarm(t *testing.T) {
	t.Parallel()

	t.Run("raised_while_late_day_is_running", func(t *testing.T) {
		d := newDeployment(t, "deadline = '1s'")
		r := d.startWebhookReceiver()
		w, baseURL := d.startWorkerWithHTTP(r.env)
		d.LoadPool(smallMixedPool)
		h := d.blockCalls(matchAllCalls)
		wait := d.startDay(testDate)

		d.waitForBlockedCalls(h, "eu")
		d.Contains(d.waitForAlarm(r, alarm.Late), "2026-01-15 has missed its deadline of 1s")
		d.Equal(model.Running, d.getStatus(testDate).State)
		h.release()
		wait(exitOpenExceptions)
		d.requireRecordedOnce(smallMixedPool)
		var result workflows.DayResult
		d.NoError(d.getLatestRun().Get(d.Ctx, &result))
		d.False(result.DeadlineMet)

		d.Contains(d.waitForAlarm(r, alarm.Exceptions), "2 new exceptions")
		d.WaitUntil("the metrics count both alarms", func() bool {
			_, metrics := d.fetchURL(baseURL + "/metrics")
			return strings.Contains(metrics, `daybook_alarms_total{kind="late",region="eu"} 1`) &&
				strings.Contains(metrics, `daybook_alarms_total{kind="exceptions",region="eu"} 1`)
		})
		d.Regexp(`"level":"error".*"alarm":"late"`, w.Log())
	})

	t.Run("raised_for_failed_day", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 1")
		d.runSetup()
		r := d.startWebhookReceiver()
		d.startWorker("eu", r.env)
		d.LoadPool(sample.Pool{Date: testDate, Statements: 10})
		d.hook.setHandler(func(context.Context, processorCall) error { return errors.New("down") })
		d.runDay(exitFailure, testDate)
		d.Contains(d.waitForAlarm(r, alarm.Failed), "2026-01-15 failed: 1 of 1 batch")
		d.waitForWorkflowCount(1, "DaybookOutcome = 'failed'")
	})

	t.Run("names_deployment_when_database_is_unavailable", func(t *testing.T) {
		d := newDeployment(t, "name = 'payments'")
		r := d.startWebhookReceiver()
		proxy := d.mustStartProxy(d.StartPostgresProxy)
		_, baseURL := d.startWorkerWithHTTP(r.env, proxy.Env)
		d.waitForMetrics(baseURL, `daybook_database_up{region="eu"} 1`)
		d.NoError(proxy.DropAllTraffic())

		starter := temporalclient.Starter{Temporal: d.Temporal, Timeouts: d.timeouts}
		for range 2 {
			d.NoError(
				starter.RaiseOnce(
					d.Ctx,
					alarm.Alarm{Kind: alarm.Late, RunID: "run", Text: alarm.FormatText(testDate, "is late")},
				),
			)
			d.NoError(d.Temporal.GetWorkflow(d.Ctx, "alarm-late-run", "").Get(d.Ctx, nil))
		}
		d.Equal([]alarm.Alarm{
			{Kind: alarm.Late, RunID: "run", Text: "Daybook (payments): 2026-01-15 is late", Deployment: "payments"},
		}, r.listAlarms(alarm.Late))
	})

	t.Run("webhook_failure_does_not_affect_run", func(t *testing.T) {
		markParallel(t)
		for name, handler := range map[string]http.HandlerFunc{
			"hanging": func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				<-r.Context().Done()
			},
			"aborting": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		} {
			t.Run(name, func(t *testing.T) {
				server := httptest.NewServer(handler)
				t.Cleanup(server.Close)
				d := newDeployment(t, "deadline = '1ms'")
				w := d.startWorker("eu", "DAYBOOK_WEBHOOK_URL="+server.URL+"/SECRET")
				d.LoadPool(smallMixedPool)
				d.runDay(exitOpenExceptions, testDate)
				d.requireRecordedOnce(smallMixedPool)
				d.waitForLog(w, "webhook request failed")
				d.NotContains(w.Log()+d.dumpHistories(), "SECRET")
			})
		}
	})
}

func TestCheckReportsMissedDays(t *testing.T) {
	d := newDeployment(t)
	d.runSetup()
	d.startDefaultWorker("eu")
	d.runStarter(exitOK, "status", "--check")
	d.runStarter(exitOK, "schedule", "pause")
	d.runSetup("--cron", everySecondCron)
	pool := sample.Pool{Date: getYesterday(), Statements: 100}
	d.LoadPool(pool)
	empty := pool.Date.AddDays(-1)
	d.Exec(`UPDATE daybook.settings SET since = $1`, empty)

	missed := []string{pool.Date.String() + " missed", empty.String() + " missed"}
	d.Subset(d.listProblems("--grace", "1ms"), missed)

	d.runStarter(exitOK, "schedule", "resume")
	d.waitUntilSettled(pool.Date)
	d.waitUntilSettled(empty)
	d.requireRecordedOnce(pool)
	for _, problem := range d.listProblems() {
		d.NotContains(missed, problem)
	}
}

func TestMissingFeed(t *testing.T) {
	t.Parallel()

	t.Run("fails_check_until_filled_or_acknowledged", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 1000")
		r := d.startWebhookReceiver()
		d.startWorker("eu", r.env)
		d.Exec(`SELECT daybook.expect('2026-01-15', 1000)`)
		d.LoadPool(sample.Pool{Date: testDate, Statements: 900, Duplicates: 100})
		d.runDay(exitOK, testDate)
		d.Contains(d.waitForAlarm(r, alarm.MissingFeed), "900 of 1000")
		d.Contains(d.runStarter(exitFailure, "status", "--check").Stdout, "2026-01-15 is short: 900 of 1000")

		d.LoadPool(sample.Pool{Date: testDate, Statements: 100, Seed: 1})
		d.runDay(exitOK, testDate)
		d.runStarter(exitOK, "status", "--check")

		next := testDate.AddDays(1)
		d.runDay(exitOK, next)
		d.Contains(d.runStarter(exitFailure, "status", "--check").Stdout, "2026-01-16 is short: the pool is empty")
		d.runStarter(exitOK, "expect", next.String(), "--acknowledge", "--reason", "a holiday")
		d.runStarter(exitOK, "status", "--check")

		d.runDay(exitOK, next.AddDays(7))
		d.runStarter(exitOK, "status", "--check") // that weekday is usually empty
	})

	t.Run("checked_at_cutoff_for_day_run_early", func(t *testing.T) {
		d := newDeployment(t)
		r := d.startWebhookReceiver()
		d.startWorker("eu", r.env)
		d.LoadPool(sample.Pool{Date: testDate, Statements: 1})
		d.runDay(exitOK, testDate)
		d.runStarter(exitOK, "expect", testDate.String(), "5")
		d.fireSchedule(testDate)
		d.Contains(d.waitForAlarm(r, alarm.MissingFeed), "1 of 5")
	})
}
