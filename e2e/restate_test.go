package e2e

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/statement"
)

func (d *deployment) runRestate(expectedStatus int, args ...string) db.RestatementReport {
	d.T.Helper()
	return decodeJSON[db.RestatementReport](
		d,
		d.runStarter(expectedStatus, append([]string{"restate", "--json"}, args...)...).Stdout,
	)
}

// startPreview previews testDate in the background. wait blocks until the command exits, and requires expectedStatus.
func (d *deployment) startPreview() (wait func(expectedStatus int) db.RestatementReport) {
	command := d.startStarter("restate", "preview", testDate.String(), "--json")
	return func(expectedStatus int) db.RestatementReport {
		d.T.Helper()
		result := command.wait()
		d.Equal(expectedStatus, result.Status, result.Stderr)
		return decodeJSON[db.RestatementReport](d, result.Stdout)
	}
}

// applyFee returns the statements of pool as a test worker with TEST_FEE=fee records them.
func applyFee(pool sample.Pool, fee string) (statements []statement.Statement) {
	for i := range pool.Statements {
		s := pool.BuildStatement(i)
		s.Debits = s.Debits.Add(statement.MustAmount(fee))
		s.Closing = s.Balance()
		statements = append(statements, s)
	}
	return statements
}

func TestRestate(t *testing.T) {
	t.Parallel()

	t.Run("preview_and_apply_survive_kills", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 200")
		d.useShortTimeouts()
		pool := sample.Pool{Date: testDate, Statements: 4000}
		d.LoadPool(pool)
		faultyWorker := d.startWorker("eu", "TEST_FEE=4")
		d.runDay(exitOK, testDate)
		d.drainWorker(faultyWorker)
		d.runStarter(exitOK, "consumers", "add", "ledger")

		workers := d.startRegionWorkers("TEST_FEE=2")
		barrier := d.blockCalls(func(c processorCall) bool { return c.number > 25 })
		wait := d.startPreview()
		d.waitForBlockedCalls(barrier, "eu")
		workers[0].Kill()
		barrier.release()
		found := wait(exitOK)
		d.Equal([]int64{4000, 0, 0}, []int64{found.Changed, found.Unchanged, found.Rejected})
		euros := found.Differences[0]
		d.Equal([]string{"EUR", "debits", strconv.FormatInt(-2*euros.Statements, 10) + ".00"},
			[]string{euros.Currency, euros.Field, *euros.Down})
		d.requireStored(testDate, applyFee(pool, "4"))
		d.Empty(d.readChanges("ledger"))

		// A row lock on one statement blocks one of the twenty batches of the apply.
		tx := d.BeginTx()
		_, err := tx.Exec(
			d.Ctx,
			`SELECT FROM daybook.statements WHERE id = $1 FOR UPDATE`,
			pool.BuildStatement(2100).ID,
		)
		d.NoError(err)
		apply := d.newStarterProcess("restate", "apply", "1", "--reason", "the fee was doubled")
		d.NoError(apply.Start())
		d.WaitForQuery(`SELECT sum(applied) = 3800 FROM daybook.restatement_batches`)
		workers[1].Kill()
		d.NoError(apply.Process.Kill())
		d.Error(apply.Wait())
		d.Equal("partly applied", d.runRestate(exitOK, "show", "1").State)
		d.NoError(tx.Rollback(d.Ctx))

		for range 2 {
			applied := d.runRestate(exitOK, "apply", "1", "--reason", "the fee was doubled")
			d.Equal("applied", applied.State)
			d.EqualValues(4000, applied.Applied)
		}
		d.requireStored(testDate, applyFee(pool, "2"))
		replaced := slices.DeleteFunc(d.readChanges("ledger"), func(c db.Change) bool { return c.Kind == "settled" })
		d.Equal(4000, len(replaced))
		d.False(slices.ContainsFunc(replaced, func(c db.Change) bool { return c.Kind != "replaced" || c.Version != 2 }))

		d.LoadPool(pool)
		d.EqualValues(4000, d.runDay(exitOK, testDate).Duplicates)
	})

	t.Run("preview_reports_changes_caused_by_flag", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu", "TEST_FEE=2")
		d.LoadPool(cleanPool)
		before := d.runDay(exitOK, testDate)
		d.EqualValues(2000, d.runRestate(exitOK, "preview", testDate.String()).Unchanged)

		text := d.runStarter(
			exitOK,
			"restate",
			"preview",
			testDate.AddDays(-1).String(),
			testDate.String(),
			"--flag",
			"new-fees=on",
			"--flag",
			"new-fess=off",
		).Stdout
		d.Regexp(`previewed +2026-01-14 +2026-01-15 +new-fees=on new-fess=off +0 +2000 +0 +0 +0`, text)
		d.Regexp(`JPY +debits +\d+ +\d+ +0\n`, text)
		d.Contains(text, "never evaluated new-fess.")
		d.EqualValues(2000, d.runRestate(exitOK, "preview", testDate.String(), "--flag", "faulty=on").Rejected)

		d.requireStored(testDate, applyFee(cleanPool, "2"))
		after := d.getStatus(testDate)
		d.Equal(before.Revision, after.Revision)
		d.Len(after.Passes, 1)
		d.Equal([]string{"insert-first"}, d.QueryValue[[]string](`SELECT array_agg(name) FROM daybook.flag_changes`))

		d.Equal("discarded", d.runRestate(exitOK, "discard", "2").State)
		d.runStarter(exitBadInput, "restate", "apply", "2", "--reason", "a test")
		d.runStarter(exitBadInput, "restate", "apply", "1")
		d.runStarter(exitBadInput, "restate", "preview", testDate.String(), "--flag", "new-fees")
		d.Len(decodeJSON[[]db.Restatement](d, d.runStarter(exitOK, "restate", "list", "--json").Stdout), 3)
	})

	t.Run("yields_to_running_day", func(t *testing.T) {
		d := newDeployment(t, "deadline = '1h'", "batch_rows = 200")
		d.startWorker("eu")
		d.LoadPool(cleanPool)
		d.runDay(exitOK, testDate)

		// Occupy every activity slot that previews can use.
		previews := d.blockCalls(func(c processorCall) bool { return c.preview })
		waitForPreview := d.startPreview()
		d.WaitUntil("two batches of the preview are blocked", func() bool { return d.hook.countCalls() == 12 })
		d.LoadPool(sample.Pool{Date: testDate, Statements: 100, Seed: 1})
		d.EqualValues(2100, d.runDay(exitOK, testDate).Recorded)

		// While a run is within its deadline, those two batches finish and no other starts.
		run := d.blockCalls(func(c processorCall) bool { return !c.preview })
		d.LoadPool(sample.Pool{Date: testDate.AddDays(1), Statements: 1})
		waitForRun := d.startDay(testDate.AddDays(1))
		d.waitForBlockedCalls(run, "eu")
		previews.release()
		d.WaitForQuery(`SELECT count(changed) = 2 FROM daybook.restatement_batches`)
		d.Contains(d.runStarter(exitBadInput, "restate", "discard", "9").Stderr, "there is no restatement")
		d.WaitForQuery(`
		SELECT count(*) > 0 FROM pg_stat_activity
		WHERE datname = current_database() AND pid <> pg_backend_pid()
		  AND query LIKE '%(daybook.has_pass_within_deadline())%'
		  AND query_start > (SELECT max(started_at) + interval '1 s' FROM daybook.passes)`)
		d.Equal(2, d.QueryValue[int](`SELECT count(changed) FROM daybook.restatement_batches`))
		run.release()
		waitForRun(exitOK)
		d.EqualValues(2000, waitForPreview(exitOK).Unchanged)
	})

	t.Run("preview_rejects_poison_row_and_fails_in_outage", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 3", "batch_rows = 50")
		d.startWorker("eu")
		d.LoadPool(sample.Pool{Date: testDate, Statements: 100})
		d.runDay(exitOK, testDate)

		failing := sample.Pool{Date: testDate}.BuildStatement(70).ID
		d.hook.setHandler(func(_ context.Context, c processorCall) error {
			if slices.Contains(c.ids, failing) {
				return errors.New("no such account")
			}
			return nil
		})
		found := d.runRestate(exitOK, "preview", testDate.String())
		d.Equal(
			[]db.Rejection{{Reason: db.FailingMark + "no such account", Statements: 1, ID: failing}},
			found.Rejections,
		)
		d.EqualValues(99, found.Unchanged)

		d.hook.setHandler(func(context.Context, processorCall) error { return errors.New("the ledger is down") })
		found = d.runRestate(exitFailure, "preview", testDate.String())
		d.Contains(found.Cause, "the ledger is down")
		d.Contains(d.runStarter(exitBadInput, "restate", "apply", "2", "--reason", "a test").Stderr, "is unfinished")
		d.NotContains(d.dumpHistories(), "the ledger is down")
	})
}
