package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/retention"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// privateText is the text that the erasure tests store in details.
const privateText = "Zebulon Quillfeather"

// runHousekeeping runs "starter housekeep", and requires the exit status expectedStatus.
func (d *deployment) runHousekeeping(expectedStatus int, flags ...string) retention.HousekeepingResult {
	d.T.Helper()
	return decodeJSON[retention.HousekeepingResult](
		d,
		d.runStarter(expectedStatus, append([]string{"housekeep", "--json"}, flags...)...).Stdout,
	)
}

// listWarnings runs "status --check", and returns the kind of each warning.
func (d *deployment) listWarnings() (kinds []check.ProblemKind) {
	for _, warning := range decodeJSON[check.Health](d, d.tryStarter("status", "--check", "--json").Stdout).Warnings {
		kinds = append(kinds, warning.Kind)
	}
	return kinds
}

// searchDump returns the lines of the database's pg_dump output that contain text.
func (d *deployment) searchDump(text string) []string {
	lacksText := func(line string) bool { return !strings.Contains(line, text) }
	return slices.DeleteFunc(strings.Split(d.dumpSchema(), "\n"), lacksText)
}

func TestErase(t *testing.T) {
	t.Parallel()

	t.Run("removes_details_everywhere_permanently", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 3", "source = true, source_from = '2026-01-15'")
		pool := sample.Pool{Date: testDate, Statements: 12}
		s := d.startSource(pool)
		private := s.days[testDate][:3]
		for i := range private {
			private[i].Account, private[i].Details = "private", fmt.Appendf(nil, `{"name": %q}`, privateText)
		}
		replaced, failing := private[0], private[1]
		d.startWorker("eu", s.buildEnv("eu"), "TEST_FEE=1")
		d.Exec(testdeploy.MirrorSQL + `SELECT daybook.subscribe('mirror'), daybook.subscribe('unread')`)
		returnPrivateError := func(context.Context) error { return errors.New("cannot look up " + privateText) }

		t.Log("a Processor's errors, of a whole pass and then of one row")
		d.hook.setHandler(func(ctx context.Context, _ processorCall) error { return returnPrivateError(ctx) })
		d.Contains(d.runDay(exitFailure, testDate).Cause, "failed")
		d.Contains(d.getStatus(testDate).Cause, privateText)
		d.failOnIDs(returnPrivateError, failing.ID)
		d.runDay(exitOpenExceptions, testDate)
		d.Contains(d.listExceptions()[0].Reason, privateText)

		t.Log("a conflict, a replacement and a preview")
		replaced.Credits, replaced.Closing = statement.MustAmount("5"), statement.Amount{}
		d.importStatements([]statement.Statement{replaced})
		d.runDay(exitOpenExceptions, testDate)
		d.Contains(
			d.runStarter(exitFailure, "erase", "--account", "private", "--reason", "r", "--apply").Stdout,
			"2 open exceptions",
		)
		d.runStarter(exitOK, "exceptions", "replace", "--date", testDate.String(), "--reason", "a correction")
		d.runStarter(exitOK, "exceptions", "dismiss", "--date", testDate.String(), "--reason", "it cannot be looked up")
		d.EqualValues(11, d.runRestate(exitOK, "preview", testDate.String(), "--flag", "new-fees=on").Changed)
		d.requireMirrored()
		seal, totals := d.closeBooks(testDate.String()), d.runStarter(exitOK, "totals", testDate.String()).Stdout

		dryRun := d.runStarter(exitOK, "erase", "--account", "private")
		d.Contains(dryRun.Stdout, "would erase the details of 3 IDs")
		d.NotEmpty(d.searchDump(privateText))
		d.runStarter(exitOK, "erase", "--account", "private", "--reason", "a request", "--apply")
		requireGone := func(after string) {
			t.Helper()
			d.Empty(d.searchDump(privateText), "after "+after)
			verified := d.runStarter(exitOK, "verify", testDate.String(), "--seal", seal).Stdout
			d.Regexp("the details have been erased +"+replaced.ID, verified)
			d.Equal(totals, d.runStarter(exitOK, "totals", testDate.String()).Stdout)
		}
		d.requireMirrored() // the consumer's copy is in the dump too
		requireGone("the erasure")
		unread := d.runStarter(exitOK, "changes", "unread").Stdout
		d.Contains(unread, replaced.ID)
		d.NotContains(unread, privateText)

		d.importStatements(append([]statement.Statement{replaced}, private...))
		d.runDay(exitOpenExceptions, testDate)
		requireGone("a resend")
		d.EqualValues(1, d.runReconcile(testDate, testDate).Rejected)
		requireGone("a reconciliation")
		d.runDay(exitOpenExceptions, testDate, "--again", "--relist")
		requireGone("a re-run")
		d.NotContains(d.dumpHistories(), privateText)
	})

	t.Run("erasure_and_expiry_resume_after_crash", func(t *testing.T) {
		d := newDeploymentWithRoles(t, "batch_rows = 4000", "continuity = true")
		d.useShortTimeouts()
		d.Contains(d.runStarter(exitOK, "setup", "--keep-statements", "30d").Stderr, "(id, business_date, version)")
		d.useRole("worker")
		workerLogin := d.Env[len(d.Env)-1]
		w := d.startWorker("eu")
		d.Exec(`
		INSERT INTO daybook.pool (business_date, id, account, currency, opening, credits, debits, details)
		SELECT $1, to_char(n, 'FM00000'), CASE WHEN n <= 1200 THEN 'private' ELSE 'ACCT-' || n END, 'EUR', 0, 0, 0,
		       CASE WHEN n <= 1200 THEN to_jsonb($2::text) END
		FROM generate_series(1, 8000) AS n`, testDate, privateText)
		d.useRole("operator")
		d.runDay(exitOK, testDate)
		d.useRole("controller")
		seal := d.closeBooks(testDate.String())

		requireUndamaged := func() {
			t.Helper()
			d.useRole("auditor")
			d.Empty(d.listProblems())
			d.runStarter(exitOK, "verify", testDate.String(), "--seal", seal)
			d.useRole("operator")
		}
		// crashDuring runs the starter with args, kills it, the worker and PostgreSQL while the write of id is blocked,
		// and returns the number of remaining statements.
		crashDuring := func(id string, args ...string) int {
			t.Helper()
			waitUntilBlocked, resume := d.blockStatementWrite(id)
			command := d.newStarterProcess(args...)
			d.NoError(command.Start())
			waitUntilBlocked()
			requireUndamaged()
			w.Kill()
			d.NoError(command.Process.Kill())
			d.Error(command.Wait())
			d.NoError(d.Stack.Postgres.Crash())
			resume()
			d.NoError(d.Stack.Postgres.Start(d.Ctx))
			d.resetConnections()
			requireUndamaged()
			remaining := d.QueryValue[int](`SELECT count(*) FROM daybook.statements`)
			d.Positive(remaining)
			w = d.startWorker("eu", workerLogin)
			return remaining
		}

		erase := []string{"erase", "--account", "private", "--reason", "a request", "--apply"}
		d.useRole("operator")
		crashDuring("00700", erase...)
		d.EqualValues(
			700,
			d.QueryValue[int](`SELECT count(details) FROM daybook.statements`),
			"the erasure must be incomplete",
		)
		d.Contains(d.listWarnings(), check.ProblemErasureUnfinished)
		d.runStarter(exitOK, erase...)
		d.Empty(d.searchDump(privateText))
		d.Empty(d.listWarnings())
		requireUndamaged()

		d.Equal([]statement.Date{testDate}, d.runHousekeeping(exitOK, "--dry-run").Expired)
		const lastDeletedSQL = `SELECT id FROM daybook.statements WHERE id > '01200' ORDER BY ctid DESC LIMIT 1`
		d.Less(crashDuring(d.QueryValue[string](lastDeletedSQL), "housekeep"), 6800, "the expiry must be incomplete")
		d.Empty(d.runHousekeeping(exitOK).Damaged)
		d.Empty(d.searchDump("ACCT-"))
		d.Zero(d.QueryValue[int](`SELECT count(*) FROM daybook.statements`))
		requireUndamaged()
		d.EqualValues(1, d.QueryValue[int](`SELECT count(*) FROM daybook.audit_log WHERE act = 'expire'`))
	})
}

// blockStatementWrite blocks every update or deletion of the statement id before commit, until resume is called.
func (d *deployment) blockStatementWrite(id string) (waitUntilBlocked, resume func()) {
	d.Exec(fmt.Sprintf(`
		CREATE OR REPLACE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
		    $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
		CREATE OR REPLACE TRIGGER stall AFTER UPDATE OR DELETE ON daybook.statements
		    FOR EACH ROW WHEN (OLD.id = '%s') EXECUTE FUNCTION stall()`, id))
	tx := d.BeginTx()
	_, err := tx.Exec(d.Ctx, `SELECT pg_advisory_xact_lock(1)`)
	d.NoError(err)
	return func() {
			d.WaitForQuery(`SELECT count(*) > 0 FROM pg_locks WHERE objid = 1 AND objsubid = 1 AND NOT granted`)
		},
		func() { _ = tx.Rollback(d.Ctx) }
}

func TestHousekeepingVerifiesReconcilesAndExpires(t *testing.T) {
	d := newDedicatedDeployment(t, dedicatedServers{postgres: true}) // roles belong to the server
	yesterday := d.getLastEndedDate()
	old, recent := sample.Pool{Date: testDate, Statements: 10}, sample.Pool{Date: yesterday, Statements: 10}
	s, r := d.startSource(old, recent), d.startWebhookReceiver()
	d.runSetup("--roles", "--source", "--source-from", yesterday.String())
	owner := d.Env
	d.useRole("worker")
	d.startWorker("eu", s.buildEnv("eu"), r.env)
	d.Env = owner
	d.runDay(exitOK, testDate)
	d.runDay(exitOK, yesterday)
	d.closeBooks(testDate.String())

	t.Log("by default housekeeping deletes nothing")
	d.Exec(`UPDATE daybook.housekeeping SET ended_at = now() - interval '3 days'`)
	d.Equal([]check.ProblemKind{check.ProblemHousekeepingStopped}, d.listWarnings())
	before := d.dumpSchema("--data-only", "--table", "daybook.(pool|statements)")
	d.triggerSchedule(temporalclient.HousekeepingSchedule)
	d.WaitUntil("housekeeping has run", func() bool { return len(d.listWarnings()) == 0 })
	d.Equal(before, d.dumpSchema("--data-only", "--table", "daybook.(pool|statements)"))

	t.Log("a closed day and its digests are updated with the triggers disabled")
	const change = `
		ALTER TABLE daybook.statements DISABLE TRIGGER USER;
		UPDATE daybook.statements SET region = reverse(region) WHERE business_date = '2026-01-15';
		UPDATE daybook.statements AS s SET row_digest = daybook.compute_row_digest(s);
		ALTER TABLE daybook.statements ENABLE TRIGGER USER`
	d.Exec(change)
	d.Contains(d.runStarter(exitOK, "setup", "--keep-statements", "30d").Stderr, "delete 10 statements permanently")
	d.Contains(d.runHousekeeping(exitFailure).Blocked[0].Text, "is damaged")
	d.Contains(d.waitForAlarm(r, alarm.Damaged), "2026-01-15 differs from its seal")
	d.Equal([]string{"2026-01-15 damaged"}, d.listProblems())
	d.Exec(change) // the second reversal restores the rows

	t.Log("the source changes")
	s.updateLocked(func() { s.days[yesterday] = s.days[yesterday][1:] })
	d.useRole("operator")
	first := d.runHousekeeping(exitOK)
	d.Equal([]statement.Date{testDate}, first.Expired)
	differs := []string{yesterday.String() + " source_differs"}
	d.Equal(differs, d.listProblems())
	d.Contains(
		d.waitForAlarm(r, alarm.SourceDiffers),
		fmt.Sprint("starter restate show ", first.Differences[0].Restatement),
	)
	second := d.runHousekeeping(exitOK).Differences[0]
	d.Equal(model.Differences{Restatement: second.Restatement, First: yesterday, Count: 1}, second)
	d.Equal("discarded", d.runRestate(exitOK, "show", fmt.Sprint(first.Differences[0].Restatement)).State)
	d.Equal(differs, d.listProblems())
	d.runRestate(exitOK, "apply", fmt.Sprint(second.Restatement), "--void", "--reason", "a test")
	d.Empty(d.listProblems())

	t.Log("the worker's login records a new ID")
	s.updateLocked(func() { s.days[yesterday] = append(s.days[yesterday], recent.BuildStatement(10)) })
	d.EqualValues(1, d.runHousekeeping(exitOK).Applied)
	d.Contains(d.listStoredIDs(yesterday), recent.BuildStatement(10).ID)
	d.Empty(d.listProblems())

	t.Log("the expired day")
	d.Contains(d.runStarter(exitOK, "status", testDate.String()).Stdout, "has expired")
	d.Contains(d.runStarter(exitOK, "verify", testDate.String()).Stdout, "the day has expired")
	d.Contains(d.runStarter(exitOK, "export", testDate.String()).Stderr, "has expired")
	d.Contains(d.runStarter(exitBadInput, "run", testDate.String(), "--relist").Stderr, "has expired")
	d.LoadPool(old)
	d.EqualValues(10, d.runDay(exitOK, testDate).Discarded)
	d.Contains(d.waitForAlarm(r, alarm.Expired), "10 rows")
	d.Len(r.listAlarms(alarm.SourceDiffers), 1)

	t.Log("the source fails")
	s.updateLocked(func() { s.onMidpoint = func(context.Context, int) error { return errors.New("no such table") } })
	d.updateSettings("batch_attempts = 1")
	d.Contains(d.runHousekeeping(exitFailure).Cause, "housekeeping failed in reconciling")
	d.waitForAlarm(r, alarm.HousekeepingFailed)
	d.Equal([]check.ProblemKind{check.ProblemHousekeepingFailed}, d.listWarnings())
}
