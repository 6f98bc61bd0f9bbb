package e2e

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// largePool is large enough that a worker has flushed part of its COPY to PostgreSQL at the midpoint of a listing.
var largePool = sample.Pool{Date: testDate, Statements: 6000, Duplicates: 3}

func TestListing(t *testing.T) {
	t.Parallel()

	t.Run("runs_once_for_concurrent_triggers", func(t *testing.T) {
		d := newDeployment(t)
		s := d.startSource(mixedPool)
		d.startSourceWorkers(s, "eu", "us")
		d.InsertPoolRows(testDate, `'fed', 'acct', 'EUR', 1, 0, 0, NULL`)

		var waits []func(int) dayReport
		for range 5 {
			waits = append(waits, d.startDay(testDate))
		}
		for _, wait := range waits {
			wait(exitOpenExceptions)
		}
		actual := d.runDay(exitOpenExceptions, testDate, "--again")
		d.runTemporalCLI(
			"workflow",
			"execute",
			"--task-queue",
			"daybook",
			"--type",
			"StatementDay",
			"-w",
			model.FormatWorkflowID(testDate),
		)

		d.Equal(model.Counts{Recorded: 1961, Duplicates: 20, Exceptions: 20}, actual.Counts)
		d.Equal([]int64{2000}, d.listListingSizes(testDate))
		d.Len(s.listCallers(), 1)
	})

	t.Run("reports_progress_and_survives_reset", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 2000", "deadline = '1s'")
		s := d.startSource(largePool)
		workers := d.startSourceWorkers(s, "eu")
		release, wait := d.startBlockedListing(s, testDate)

		actual := d.getStatus(testDate)
		d.Equal(model.Running, actual.State)
		d.Zero(actual.Pool)
		d.Contains(d.runStarter(exitOK, "status", testDate.String()).Stdout, "not finished")
		d.Contains(
			d.runTemporalCLI(
				"workflow",
				"query",
				"-w",
				model.FormatWorkflowID(testDate),
				"--type",
				workflows.ProgressQuery,
			),
			`"listing"`,
		)
		d.waitForLog(workers["eu"], "has missed its deadline")

		reset := func() {
			d.runTemporalCLI(
				"workflow",
				"reset",
				"-w",
				model.FormatWorkflowID(testDate),
				"--type",
				"FirstWorkflowTask",
				"--reason",
				"test",
			)
			d.NoError(d.Temporal.GetWorkflow(d.Ctx, model.FormatWorkflowID(testDate), "").Get(d.Ctx, nil))
		}
		reset()
		release()
		wait(exitOK)
		reset()
		d.requireListedOnce(largePool)
		d.Len(s.listCallers(), 2)

		d.runDay(exitOK, testDate, "--relist")
		reset()
		d.requireRecordedOnce(largePool)
		d.Len(s.listCallers(), 3)
	})

	t.Run("survives_killed_worker", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 2000")
		d.useShortTimeouts()
		s := d.startSource(largePool)
		workers := d.startSourceWorkers(s, "eu", "us")
		_, wait := d.startBlockedListing(s, testDate)
		workers[s.listCallers()[0]].Kill()
		wait(exitOK)
		d.requireListedOnce(largePool)
	})

	t.Run("frozen_worker_holds_no_lock_and_adds_no_rows", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 2000")
		d.useShortTimeouts()
		s := d.startSource(largePool)
		workers := d.startSourceWorkers(s, "eu", "us")
		release, wait := d.startBlockedListing(s, testDate)
		frozen := workers[s.listCallers()[0]]
		d.sendSignal(frozen, syscall.SIGSTOP)
		release()

		d.LoadPool(sample.Pool{Date: testDate.AddDays(1), Statements: 10})
		wait(exitOK)
		d.Exec(
			`ALTER TABLE daybook.pool SET (fillfactor = 100); BEGIN; LOCK daybook.pool; COMMIT`,
		) // as a migration does
		d.runStarter(exitOK, "prune", "--apply")

		d.sendSignal(frozen, syscall.SIGCONT)
		d.waitForLog(frozen, "attempt failed")
		d.requireListedOnce(largePool)
	})

	t.Run("retries_failing_source_then_fails_day", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 2000", "batch_attempts = 2")
		s := d.startSource(largePool)
		s.onMidpoint = func(_ context.Context, call int) error {
			if call <= 5 {
				return errors.New("the ledger has lost ACCT-7")
			}
			return nil
		}
		d.startSourceWorkers(s, "eu")

		failed := d.runDay(exitFailure, testDate)
		d.Contains(failed.Cause, "the source failed")
		d.Equal(model.Failed, failed.State)
		d.Zero(failed.Pool)
		d.Contains(d.getStatus(testDate).Cause, "the ledger has lost ACCT-7")
		d.NotContains(d.dumpHistories(), "ACCT-7")

		// The day precedes source_from, so a sweep could otherwise settle it with no rows.
		d.runStarter(exitFailure, "run", "--pending")
		d.runDay(exitOK, testDate)
		d.requireListedOnce(largePool)
	})

	t.Run("skips_open_day", func(t *testing.T) {
		d := newDeployment(t)
		open := d.setCutoffInHours(6)
		pool := sample.Pool{Date: open, Statements: 100}
		s := d.startSource(pool)
		d.startSourceWorkers(s, "eu")
		d.LoadPool(sample.Pool{Date: open, Statements: 10, Seed: 1})

		early := d.runDay(exitOK, open)
		d.Equal(model.Waiting, early.State)
		d.EqualValues(10, early.Recorded)
		d.Nil(early.SettledAt)
		d.Contains(d.runStarter(exitBadInput, "run", open.String(), "--relist").Stderr, "until it has ended")
		d.Empty(s.listCallers())

		d.Exec(`INSERT INTO daybook.day_cutoffs VALUES ($1, now())`, open)
		d.runStarter(exitOK, "run", "--pending")
		d.Equal(model.Settled, d.getStatus(open).State)
		d.Equal([]int64{100}, d.listListingSizes(open))
	})

	t.Run("waits_for_worker_with_source", func(t *testing.T) {
		d := newDeployment(t)
		date := d.setCutoffInHours(6).AddDays(-2)
		d.startWorker("eu")
		d.runSetup("--source", "--source-from", date.String())
		d.Equal([]string{"source"}, d.listFailedChecks())

		output, wait := d.startAndCaptureStderr("run", date.String())
		d.waitForLog(output, "no worker that has a source is polling")
		d.NotEqual(model.Settled, d.getStatus(date).State)

		pool := sample.Pool{Date: date, Statements: 10}
		d.startSourceWorkers(d.startSource(pool), "us")
		wait()
		d.requireListedOnce(pool)
		d.WaitUntil("doctor reports the new poller", func() bool {
			return strings.Contains(d.tryStarter("doctor").Stdout, "it applies from "+date.String()+", and is in us")
		})

		d.runSetup("--source=false")
		d.Equal(model.Settled, d.runDay(exitOK, date.AddDays(1)).State)
		d.Empty(d.listListingSizes(date.AddDays(1)))
	})

	t.Run("source_enabled_mid_run_lists_before_settling", func(t *testing.T) {
		d := newDeployment(t, "source_from = '"+testDate.String()+"'")
		d.startWorker("eu")
		release, wait := d.startBlockedRun(sample.Pool{Date: testDate, Statements: 600, Seed: 1})
		d.startSourceWorkers(d.startSource(sample.Pool{Date: testDate, Statements: 100}), "us")
		release()
		d.Equal(model.Counts{Recorded: 700}, wait(exitOK).Counts)
	})

	t.Run("relist_adds_new_rows_and_conflicts", func(t *testing.T) {
		d := newDeployment(t)
		d.Contains(d.runStarter(exitBadInput, "run", testDate.String(), "--relist").Stderr, "needs a source")
		s := d.startSource(mixedPool)
		d.startSourceWorkers(s, "eu")
		before := d.runDay(exitOpenExceptions, testDate).Counts
		d.Equal(
			before,
			d.runDay(exitOpenExceptions, testDate, "--relist").Counts,
			"a relist must not repeat duplicates or exceptions",
		)

		const last = 1998 // a row with a unique ID
		original := s.days[testDate][last-2]
		s.updateLocked(func() {
			s.days[testDate][last-2].Account = "moved"
			s.days[testDate] = append(s.days[testDate], mixedPool.BuildStatement(9999))
		})
		d.Equal(before, d.runDay(exitOpenExceptions, testDate, "--again").Counts)
		d.Equal(
			model.Counts{
				Recorded:   before.Recorded + 1,
				Duplicates: before.Duplicates,
				Exceptions: before.Exceptions + 1,
			},
			d.runDay(exitOpenExceptions, testDate, "--relist").Counts,
		)
		conflict := d.QueryValue[string](`SELECT seq::text FROM daybook.exceptions WHERE id = $1 AND kind = 'conflict'`,
			original.ID)
		d.runStarter(exitOK, "exceptions", "replace", conflict, "--reason", "it has moved")

		s.updateLocked(func() { s.days[testDate][last-2] = original })
		d.Equal(
			before.Exceptions+2,
			d.runDay(exitOpenExceptions, testDate, "--relist").Exceptions,
			"a reverted row is a new conflict",
		)
	})

	t.Run("days_before_source_from_are_listed_only_on_demand", func(t *testing.T) {
		d := newDeployment(t)
		first := d.setCutoffInHours(6).AddDays(-4)
		d.updateSettings("source_from = '" + first.AddDays(3).String() + "'")
		var pools []sample.Pool
		for i := range 4 {
			pools = append(pools, sample.Pool{Date: first.AddDays(i), Statements: 20})
		}
		s := d.startSource(pools...)
		d.startSourceWorkers(s, "eu")
		d.InsertPoolRows(first, `'fed', 'acct', 'EUR', 1, 0, 0, NULL`)
		d.LoadPool(sample.Pool{Date: first.AddDays(3), Statements: 1, Seed: 1})

		d.runStarter(exitOK, "run", "--pending")
		d.Equal([]int64{20}, d.listListingSizes(first.AddDays(3)))
		d.InsertPoolRows(first, `'late', 'acct', 'EUR', 1, 0, 0, NULL`)
		d.Equal(model.Counts{Recorded: 2}, d.runDay(exitOK, first).Counts)

		d.executeWorkflow(first.AddDays(1), workflows.NewDayInput(model.StartInput{Date: first.AddDays(1)}))
		d.Empty(d.listListingSizes(first.AddDays(1)), "a scheduled start settles the day empty")
		d.Contains(d.runStarter(exitOK, "backfill", first.String(), first.AddDays(3).String()).Stderr, "would double")
		d.Empty(d.listListingSizes(first))
		d.requireListedOnce(pools[1])
		d.requireListedOnce(pools[2])

		d.runStarter(exitOK, "backfill", first.String(), first.AddDays(1).String(), "--relist")
		d.Equal(model.Counts{Recorded: 22}, d.getStatus(first).Counts)
		d.requireRecordedOnce(pools[1])
	})

	t.Run("schedule_lists_owed_days_before_setup", func(t *testing.T) {
		d := newDeployment(t)
		first := d.setCutoffInHours(6).AddDays(-3)
		var pools []sample.Pool
		for i := range 3 {
			pools = append(pools, sample.Pool{Date: first.AddDays(i), Statements: 20})
		}
		d.startWorker("eu")
		d.runDay(exitOK, first) // settles without a listing
		d.startSourceWorkers(d.startSource(pools...), "us")
		d.runSetup("--source-from", first.String())
		problems := d.runStarter(exitFailure, "status", "--check").Stdout
		d.Contains(problems, first.String()+" has never been listed")
		d.Contains(problems, first.AddDays(1).String()+" was missed")

		d.NoError(temporalclient.TriggerSchedule(d.Ctx, d.Temporal))
		for _, pool := range pools {
			d.waitUntilSettled(pool.Date)
			d.requireListedOnce(pool)
		}
		d.runStarter(exitOK, "status", "--check")
	})

	t.Run("evaluates_flags_at_cutoff", func(t *testing.T) {
		d := newDeployment(t)
		s := d.startSource()
		for i := range 2 {
			row := sample.Pool{Date: testDate.AddDays(i)}.BuildStatement(0)
			row.Account = "checks-flag"
			s.days[row.Date] = []statement.Statement{row}
		}
		d.startSourceWorkers(s, "eu")
		d.Exec(`INSERT INTO daybook.flag_changes (name, percent, changed_by, reason, changed_at)
	        VALUES ('to-daybook', 100, 'test', '', daybook.day_end($1) + interval '1 s'),
	               ('to-daybook', NULL, 'test', '', daybook.day_end($1 + 1) + interval '1 s')`, testDate)
		d.Zero(d.runDay(exitOK, testDate).Recorded, "the flag was off at the cutoff")
		d.EqualValues(1, d.runDay(exitOK, testDate.AddDays(1)).Recorded, "the flag was on at the cutoff")
	})
}
