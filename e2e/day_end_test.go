package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

func (d *deployment) getLastEndedDate() statement.Date {
	return d.QueryValue[statement.Date](`SELECT daybook.get_last_ended_day(now())`)
}

// setCutoffInHours runs setup with a cutoff that is hours from now, so that no day ends during the test, and returns
// the open day. setupFlags are additional flags for setup.
func (d *deployment) setCutoffInHours(hours time.Duration, setupFlags ...string) statement.Date {
	d.runSetup(append(setupFlags, "--day-ends", time.Now().UTC().Add(hours*time.Hour).Format("15:04"))...)
	return d.getLastEndedDate().AddDays(1)
}

func TestCutoff(t *testing.T) {
	t.Parallel()

	t.Run("runs_each_day_once_across_dst", func(t *testing.T) {
		markParallel(t)
		for name, c := range map[string]struct{ zone, ends, first string }{
			"skipped_cutoff":   {"America/New_York", "02:30", "2026-03-06"},
			"repeated_cutoff":  {"Europe/Berlin", "02:30", "2025-10-24"},
			"afternoon_cutoff": {"America/New_York", "17:00", "2026-03-07"},
		} {
			t.Run(name, func(t *testing.T) {
				d := newDeployment(t)
				d.runSetup("--zone", c.zone, "--day-ends", c.ends)
				d.runStarter(exitOK, "schedule", "pause")
				d.runSetup("--cron", "")
				d.Contains(d.runStarter(exitOK, "schedule", "show").Stdout, c.ends+" "+c.zone)
				d.startWorker("eu")

				// Backfill the schedule one day at a time, up to and including each cutoff.
				first := testutil.MustParseDate(c.first)
				for i := range 3 {
					date := first.AddDays(i)
					ends := d.QueryValue[[]time.Time](
						`SELECT ARRAY[daybook.day_end($1::date - 1), daybook.day_end($1)]`,
						date,
					)
					d.backfillSchedule(ends[0].Add(time.Second), ends[1])
					d.waitUntilSettled(date)
				}
				d.waitForWorkflowCount(3, completedMidnightsQuery)
				d.WaitUntil("no scheduled run is open", func() bool {
					return d.countWorkflows("WorkflowType = 'Midnight' AND ExecutionStatus = 'Running'") == 0
				})
				d.Equal(
					[]statement.Date{first, first.AddDays(1), first.AddDays(2)},
					d.QueryValue[[]statement.Date](
						`SELECT array_agg(business_date ORDER BY business_date) FROM daybook.passes`,
					),
				)
			})
		}
	})

	t.Run("commands_agree_on_last_ended_day", func(t *testing.T) {
		d := newDeployment(t)
		d.runSetup()
		d.startWorker("eu")
		// At any instant, the date in one of these zones differs from the UTC date.
		for _, zone := range []string{"Pacific/Pago_Pago", "Pacific/Kiritimati"} {
			location, err := time.LoadLocation(zone)
			d.NoError(err)
			end := model.Cutoff{Zone: zone, TimeOfDay: time.Now().In(location).Add(-2 * time.Hour).Format("15:04")}
			d.runSetup("--zone", end.Zone, "--day-ends", end.TimeOfDay)
			rule, err := end.Parse()
			d.NoError(err)
			ended := rule.ComputeLastEndedDate(time.Now())
			for i := -1; i <= 1; i++ {
				d.LoadPool(sample.Pool{Date: ended.AddDays(i), Statements: 5, Seed: uint64(len(zone))})
			}

			problems := fmt.Sprint(d.listProblems())
			d.Contains(problems, ended.String())
			d.NotContains(problems, ended.AddDays(1).String())
			d.NotContains(fmt.Sprint(d.listProblems("--grace", "3h")), ended.String())
			d.Equal(ended, decodeJSON[dayReport](d, d.runStarter(exitOK, "run", "--json").Stdout).Date)
			d.runStarter(exitOK, "run", "--pending")
			d.Equal(model.Settled, d.runDay(exitOK, ended.AddDays(1)).State, "the open day may be run early")
			d.Contains(d.runStarter(exitBadInput, "run", ended.AddDays(2).String()).Stderr, "in the future")
			prunable := d.runStarter(exitOK, "prune", "--older-than", "1d").Stdout
			d.Contains(prunable, ended.AddDays(-1).String())
			d.NotContains(prunable, ended.String())
		}
	})

	t.Run("change_skips_and_repeats_no_day", func(t *testing.T) {
		d := newDeployment(t)
		// Choose a zone in which the hour is 18, so that both 16:00 and 21:00 are on the current date.
		zone := d.QueryValue[string](`
		SELECT min(name) FROM pg_timezone_names
		WHERE name LIKE 'Etc/GMT_%' AND extract(hour FROM now() AT TIME ZONE name) = 18`)
		d.runSetup("--zone", zone, "--day-ends", "21:00", "--cron", "")
		open := d.getLastEndedDate().AddDays(1)
		s := d.startSource(sample.Pool{Date: open, Statements: 10})
		d.startSourceWorkers(s, "eu")

		d.Contains(d.runStarter(exitOK, "setup", "--day-ends", "16:00").Stderr, "so the schedule will start it now")
		d.waitUntilSettled(open)
		endedAt := d.getStatus(open).EndsAt

		d.runSetup("--day-ends", "21:00")
		d.Equal(endedAt, d.getStatus(open).EndsAt, "the next day begins where this one ended")
		d.NoError(temporalclient.TriggerSchedule(d.Ctx, d.Temporal))
		d.waitForWorkflowCount(2, completedMidnightsQuery)
		d.Equal(1, d.QueryValue[int](`SELECT count(*) FROM daybook.passes`))
		d.Len(s.listCallers(), 1)
	})

	t.Run("sets_schedule_unless_cron_is_set", func(t *testing.T) {
		markParallel(t)
		d := newDeploymentOnStack(t, testutil.Shared)
		getScheduleSpec := func(settings ...string) string {
			d.runSetup(settings...)
			output := d.runStarter(exitOK, "schedule", "show", "--json").Stdout
			return decodeJSON[[]struct{ When string }](d, output)[0].When
		}
		d.Equal("17:00 America/New_York", getScheduleSpec("--zone", "America/New_York", "--day-ends", "17:00"))
		d.Equal("0 0 * * *", getScheduleSpec("--zone", "UTC", "--day-ends", "00:00"))
		d.Equal("0 0 * * *", getScheduleSpec("--zone", "Asia/Tokyo", "--cron", "0 0 * * *"))
		d.Equal("0 0 * * *", getScheduleSpec("--day-ends", "01:00"))
		for flag, value := range map[string]string{"--zone": "CET", "--day-ends": "5pm", "--source-from": "soon"} {
			d.Contains(d.runStarter(exitBadInput, "setup", flag, value).Stderr, flag)
		}
	})

	t.Run("starts_day_when_database_is_unavailable", func(t *testing.T) {
		d := newDeployment(t)
		d.useShortTimeouts()
		d.runSetup("--zone", "America/New_York", "--day-ends", "17:00")
		proxy := d.mustStartProxy(d.StartPostgresProxy)
		d.startWorker("eu", proxy.Env)
		d.runStarter(exitOK, "schedule", "pause")
		d.runSetup("--cron", "")
		d.NoError(proxy.DropAllTraffic())

		end := time.Date(2026, 1, 15, 22, 0, 0, 0, time.UTC)
		d.backfillSchedule(end.Add(-time.Minute), end)
		d.WaitUntil("the day is started", func() bool { return d.isOpen(testDate) })
		d.NoError(proxy.ClearFaults())
		d.waitUntilSettled(testDate)
	})
}
