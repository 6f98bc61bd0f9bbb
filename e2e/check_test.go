package e2e

import (
	"testing"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/workflows"
)

// These tests run "starter status --check", as a monitor would, on days that are settled but incorrect.

func TestStatusCheck(t *testing.T) {
	t.Parallel()

	t.Run("fails_on_unusually_small_day", func(t *testing.T) {
		d := newDeployment(t)
		r := d.startWebhookReceiver()
		_, baseURL := d.startWorkerWithHTTP(r.env)
		for weeks := range 2 {
			pool := sample.Pool{Date: testDate.AddDays(-7 - 7*weeks), Statements: 300, Seed: uint64(1 + weeks)}
			d.LoadPool(pool)
			d.runDay(exitOK, pool.Date)
		}
		d.LoadPool(sample.Pool{Date: testDate, Statements: 3})
		d.runDay(exitOK, testDate)
		d.Equal([]string{"2026-01-15 missing_feed"}, d.listProblems())
		d.Contains(d.waitForAlarm(r, alarm.MissingFeed), "Daybook: 2026-01-15 looks incomplete: its size is 3, where")
		d.waitForMetrics(baseURL, `daybook_short_days{region="eu"} 1`)
		var result workflows.DayResult
		d.NoError(d.getLatestRun().Get(d.Ctx, &result))
		d.False(result.UnusuallyEmpty)

		d.runSetup("--name", "payments <eu>")
		d.InsertPoolRows(testDate, `'bad', 'acct', '???', 1, 0, 0, NULL`)
		d.runDay(exitOpenExceptions, testDate)
		d.Contains(d.waitForAlarm(r, alarm.Exceptions), "Daybook (payments &lt;eu&gt;): 2026-01-15 has 1 new exception")
		d.Equal("payments <eu>", r.listAlarms(alarm.Exceptions)[0].Deployment)

		d.runStarter(exitOK, "expect", testDate.String(), "--acknowledge")
		d.Equal([]string{"2026-01-15 exceptions"}, d.listProblems())
	})

	t.Run("fails_on_empty_first_listing", func(t *testing.T) {
		d := newDeployment(t)
		r := d.startWebhookReceiver()
		d.startWorker("eu", r.env, d.startSource().buildEnv("eu"))
		d.runDay(exitOK, testDate)
		d.Equal([]string{"2026-01-15 missing_feed"}, d.listProblems())
		d.Contains(d.waitForAlarm(r, alarm.MissingFeed), "the source listed nothing")
		d.runStarter(exitOK, "expect", testDate.String(), "--acknowledge")
		d.Empty(d.listProblems())
	})

	t.Run("fails_until_deleted_statements_are_restored", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.LoadPool(cleanPool)
		before := d.runDay(exitOK, testDate)
		d.Exec(`DELETE FROM daybook.statements`)
		d.Equal([]string{"2026-01-15 damaged"}, d.listProblems())
		d.Greater(d.getStatus(testDate).Revision, before.Revision)

		d.fireSchedule(testDate)
		d.waitUntilSettled(testDate)
		d.requireRecordedOnce(cleanPool)
		d.Empty(d.listProblems())
	})

	t.Run("fails_until_altered_statement_is_repaired", func(t *testing.T) {
		d := newDeployment(t)
		_, baseURL := d.startWorkerWithHTTP()
		d.InsertPoolRows(testDate, `'edited', 'acct', 'EUR', 1, 2, 0, NULL`)
		d.runDay(exitOK, testDate)
		d.Exec(`UPDATE daybook.statements SET credits = 999`)
		d.runDay(exitOK, testDate, "--again")
		d.Equal([]string{"2026-01-15 damaged"}, d.listProblems())
		d.waitForMetrics(baseURL, `daybook_damaged_statements{region="eu"} 1`)

		d.runStarter(exitBadInput, "repair", testDate.String())
		d.Contains(
			d.runStarter(exitOK, "repair", testDate.String(), "--reason", "a stray UPDATE").Stdout,
			"restored 1 statement",
		)
		d.Empty(d.listProblems())
		d.runStarter(exitOK, "verify", testDate.String())
		d.Regexp(`(?s)is stored.*a stray UPDATE.*credits 999`, d.runStarter(exitOK, "show", "edited").Stdout)
	})

	t.Run("stalled_continuity_is_warning_and_open_break_is_problem", func(t *testing.T) {
		d := newDeployment(t, "continuity = true")
		r := d.startWebhookReceiver()
		_, baseURL := d.startWorkerWithHTTP(r.env)
		d.Exec(`ALTER TABLE daybook.links ADD CONSTRAINT broken CHECK (false)`)
		d.InsertPoolRows(testDate, `'a', 'SECRET', 'EUR', 1, 0, 0, NULL`, `'b', 'SECRET', 'EUR', 2, 0, 0, NULL`)
		d.runDay(exitOK, testDate)
		d.Contains(d.waitForAlarm(r, alarm.ContinuityStalled), "violates the constraint broken")
		d.waitForMetrics(baseURL, `daybook_continuity_stalled{region="eu"} 1`)
		d.Contains(d.runStarter(exitOK, "status", "--check").Stderr, "the workers' check keeps failing")
		d.runStarter(exitFailure, "status", "--check", "--strict")

		d.Exec(`ALTER TABLE daybook.links DROP CONSTRAINT broken`)
		d.waitForContinuityCheck(1)
		d.NotContains(d.dumpHistories(), "SECRET")
		d.Contains(d.runStarter(exitFailure, "status", "--check").Stdout, "has 1 continuity break")

		d.runStarter(exitBadInput, "breaks", "accept", testDate.String(), "--reason", "it names no break")
		d.Contains(
			d.runStarter(exitOK, "breaks", "accept", testDate.String(), "b", "--reason", "reopened").Stdout,
			"leaving 0 open",
		)
		d.Empty(d.runStarter(exitOK, "status", "--check", "--strict").Stderr)
		d.Len(d.listBreaks(exitOK, testDate.String()), 1)
		d.Contains(d.runStarter(exitOK, "breaks", "list", testDate.String()).Stdout, "reopened")
	})
}

func TestProcessorPanicOnEveryRowFailsDay(t *testing.T) {
	d := newDeployment(t, "batch_attempts = 2")
	d.startWorker("eu")
	d.runStarter(exitOK, "consumers", "add", "ledger")
	d.Exec(
		`INSERT INTO daybook.pool (id, business_date, account) SELECT generate_series(1, 50), $1, 'panics'`,
		testDate,
	)
	failed := d.runDay(exitFailure, testDate)
	d.Equal(model.Failed, failed.State)
	d.Zero(failed.Exceptions)
	d.Contains(d.getStatus(testDate).Cause, "the Processor panicked")
	d.Empty(d.readChanges("ledger"))
}
