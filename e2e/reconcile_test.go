package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

func (d *deployment) runReconcile(first, last statement.Date, flags ...string) db.RestatementReport {
	d.T.Helper()
	args := append([]string{"reconcile", first.String(), last.String(), "--json"}, flags...)
	return decodeJSON[db.RestatementReport](d, d.runStarter(exitOK, args...).Stdout)
}

// startReconcile reconciles testDate in the background. wait blocks until the command exits, and requires success.
func (d *deployment) startReconcile() (wait func() db.RestatementReport) {
	command := d.startStarter("reconcile", testDate.String(), "--json")
	return func() db.RestatementReport {
		d.T.Helper()
		result := command.wait()
		d.NoError(result.Err())
		return decodeJSON[db.RestatementReport](d, result.Stdout)
	}
}

// reconcileCounts are the fields of "starter reconcile --json" that scripts depend on.
type reconcileCounts struct{ Restatement, Added, Changed, Gone, Unchanged, Rejected int }

func TestReconcile(t *testing.T) {
	t.Parallel()

	t.Run("apply_updates_pruned_day", func(t *testing.T) {
		markParallel(t)
		for name, c := range map[string]struct {
			start func(*deployment)
			// debits is the SQL expression for the debits that the source and the Processor compute from a ledger row.
			debits string
		}{
			"query": {debits: "debits", start: func(d *deployment) {
				d.startDefaultWorker("eu", `DAYBOOK_SOURCE_QUERY=
				SELECT id, account, currency, opening, credits, debits FROM ledger WHERE booked_on = $1`)
			}},
			"bare_ids_and_processor": {debits: "debits + fees", start: func(d *deployment) {
				d.runStarter(exitOK, "flags", "set", "charge-fees", "--percent", "100")
				d.startExampleWorker()
			}},
		} {
			t.Run(name, func(t *testing.T) {
				d := newDeployment(t, "batch_rows = 200")
				first, last := testDate.AddDays(1), testDate.AddDays(2)
				d.Exec(
					readFile(
						d.T,
						"../examples/ledger/ledger.sql",
					) + testdeploy.MirrorSQL + `SELECT daybook.subscribe('mirror')`,
				)
				d.Exec(`UPDATE ledger SET booked_on = $1 WHERE credits > 900`, last)
				c.start(d)
				d.runStarter(exitOK, "backfill", first.String(), last.String())

				change := func(sql string, expected reconcileCounts) {
					d.requireMirrored()
					d.runStarter(exitOK, "prune", "--apply")
					d.Zero(d.QueryValue[int](`SELECT count(*) FROM daybook.pool WHERE id = 'ledger-500'`))
					d.Exec(sql)
					before := d.getStatus(first).Day
					d.Equal(
						expected,
						decodeJSON[reconcileCounts](
							d,
							d.runStarter(exitOK, "reconcile", first.String(), last.String(), "--json").Stdout,
						),
					)
					d.Equal(before, d.getStatus(first).Day)

					d.runRestate(
						exitOK,
						"apply",
						fmt.Sprint(expected.Restatement),
						"--void",
						"--reason",
						"the ledger has changed",
					)
					d.requireMirrored()
					const differing = `
					WITH expected AS (SELECT id, booked_on, account, opening, credits, %s FROM ledger),
					     stored AS (SELECT id, business_date, account, opening, credits, debits FROM daybook.statements)
					SELECT array_agg(id)
					FROM ((TABLE expected EXCEPT TABLE stored) UNION (TABLE stored EXCEPT TABLE expected)) AS either`
					d.Empty(d.QueryValue[[]string](fmt.Sprintf(differing, c.debits)))
					d.runStarter(exitOK, "verify", first.String())
					d.runStarter(exitOK, "verify", last.String())
				}
				change(`
				INSERT INTO ledger VALUES ('backdated', 'ACCT-new', 'EUR', 0, 5, 0, 1, '2026-01-16');
				UPDATE ledger SET credits = credits + 7 WHERE id = 'ledger-1';
				DELETE FROM ledger WHERE id = 'ledger-2';
				UPDATE ledger SET booked_on = '2026-01-17' WHERE id = 'ledger-3'`,
					reconcileCounts{Restatement: 1, Added: 1, Changed: 2, Gone: 1, Unchanged: 997})
				change(`
				DELETE FROM ledger WHERE id = 'backdated';
				UPDATE ledger SET credits = credits - 7 WHERE id = 'ledger-1';
				INSERT INTO ledger VALUES ('ledger-2', 'ACCT-2', 'EUR', 1000, 2, 20, 1.50, '2026-01-16');
				UPDATE ledger SET booked_on = '2026-01-16' WHERE id = 'ledger-3'`,
					reconcileCounts{Restatement: 2, Added: 1, Changed: 2, Gone: 1, Unchanged: 997})

				d.runStarter(exitOK, "backfill", first.String(), last.String(), "--relist")
				d.Contains(
					d.runStarter(exitOK, "reconcile", first.String(), last.String()).Stdout,
					"Daybook agrees with the source.",
				)
				d.EqualValues(1, d.runReconcile(first, last, "--account", "ACCT-3").Unchanged)
			})
		}
	})

	t.Run("survives_killed_workers", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 200")
		d.useShortTimeouts()
		pool := sample.Pool{Date: testDate, Statements: 4000}
		s := d.startSource(pool)
		first := d.startSourceWorkers(s, "eu")["eu"]
		d.runDay(exitOK, testDate)
		d.startWorker("us")

		s.updateLocked(func() {
			for i := range s.days[testDate] { // only a changed row is copied and compared in a batch
				s.days[testDate][i].Account = "SECRET-account"
			}
			s.days[testDate][1].ID = "SECRET-id"
			s.onMidpoint = func(ctx context.Context, call int) error {
				if call == 2 {
					<-ctx.Done()
				}
				return nil
			}
		})
		end := d.startReconcile()
		d.WaitForQuery(
			`SELECT count(*) > 0 FROM pg_stat_progress_copy
			 WHERE datname = current_database() AND tuples_processed > 0`,
		)
		d.Equal("listing", operations.QueryProgress(d.Ctx, d.Temporal, "reconcile-1").Phase)
		first.Kill()

		barrier := d.blockCalls(func(c processorCall) bool { return c.number > 25 })
		second := d.startSourceWorkers(s, "ap")["ap"]
		d.waitForBlockedCalls(barrier, "ap", "us")
		d.WaitUntil("the workflow shows its progress", func() bool {
			p := operations.QueryProgress(d.Ctx, d.Temporal, "reconcile-1")
			return p.Phase == "comparing" && p.Date == testDate && p.BatchesDone > 0 && p.Batches == 21
		})
		second.Kill()
		barrier.release()

		found := end()
		d.Equal([]int64{1, 3999, 1, 0}, []int64{found.Added, found.Changed, found.Gone, found.Unchanged})
		d.Equal([]string{"eu", "eu", "ap"}, s.listCallers())
		d.waitForWorkflowCount(1, "WorkflowType = 'Reconcile'")
		d.NotContains(d.dumpHistories(), "SECRET")
	})

	t.Run("source_failure_discards_result", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 2")
		d.Contains(d.runStarter(exitBadInput, "reconcile", testDate.String()).Stderr, "has no source")
		next := testDate.AddDays(1)
		s := d.startSource(sample.Pool{Date: testDate, Statements: 10}, sample.Pool{Date: next, Statements: 10})
		d.startSourceWorkers(s, "eu")
		d.runStarter(exitBadInput, "reconcile", testDate.AddDays(-366).String(), testDate.String())

		s.updateLocked(func() {
			s.onMidpoint = func(_ context.Context, call int) error {
				if call == 1 {
					return nil
				}
				return errors.New("no luck with SECRET")
			}
		})
		failed := d.runStarter(exitFailure, "reconcile", testDate.String(), next.String(), "--json")
		d.Empty(failed.Stdout)
		d.Contains(failed.Stderr, "the source failed")
		d.Contains(failed.Stderr, "2 days in this range never settled")
		d.Len(s.listCallers(), 3)

		found := d.runRestate(exitOK, "show", "1")
		d.Equal("discarded", found.State)
		d.Zero(found.Added)
		d.Contains(found.Cause, "2026-01-16: the source failed: no luck with SECRET")
		d.Zero(
			d.QueryValue[int](
				`SELECT (SELECT count(*) FROM daybook.source_rows) + (SELECT count(*) FROM daybook.previewed_changes)`,
			),
		)

		d.runDay(exitOK, testDate.AddDays(2)) // the histories below must include a day's
		d.waitForWorkflowCount(1, "WorkflowType = 'Reconcile'")
		d.NotContains(d.dumpHistories(), "SECRET")
	})

	t.Run("yields_to_running_day", func(t *testing.T) {
		d := newDeployment(t, "deadline = '1h'")
		next := testDate.AddDays(1)
		s := d.startSource(sample.Pool{Date: testDate, Statements: 10}, sample.Pool{Date: next, Statements: 10})
		d.startSourceWorkers(s, "eu")
		run := d.blockCalls(func(c processorCall) bool { return !c.preview })
		waitForRun := d.startDay(testDate)
		d.waitForBlockedCalls(run, "eu")

		waitForReconcile := d.startReconcile()
		d.WaitForQuery(`
		SELECT count(*) > 0 FROM pg_stat_activity
		WHERE datname = current_database() AND pid <> pg_backend_pid()
		  AND query LIKE '%(daybook.has_pass_within_deadline())%' AND application_name = 'daybook'`)
		d.Len(s.listCallers(), 1)

		// After the run ends, the reconciliation's listing starts, and blocks while the next day runs.
		released, release := context.WithCancel(d.Ctx)
		defer release()
		s.updateLocked(func() {
			s.onMidpoint = func(_ context.Context, call int) error {
				if call == 2 {
					<-released.Done()
				}
				return nil
			}
		})
		run.release()
		waitForRun(exitOK)
		d.WaitUntil("the reconciliation calls the source", func() bool { return len(s.listCallers()) == 2 })
		d.EqualValues(10, d.runDay(exitOK, next).Recorded)
		release()
		d.EqualValues(10, waitForReconcile().Unchanged)
	})

	t.Run("output_suggests_reconcile_and_void", func(t *testing.T) {
		d := newDeployment(t, "continuity = true")
		pool := sample.Pool{Date: testDate, Statements: 4}
		s := d.startSource(pool)
		d.startSourceWorkers(s, "eu")
		d.runDay(exitOK, testDate)
		gone, voided := pool.BuildStatement(0).ID, pool.BuildStatement(1).ID
		s.updateLocked(func() { s.days[testDate] = slices.Delete(s.days[testDate], 0, 1) })

		d.Contains(d.runStarter(exitOK, "run", testDate.String(), "--relist").Stderr, `run "starter reconcile"`)
		d.Contains(
			d.runStarter(exitOK, "restate", "preview", testDate.String()).Stdout,
			`"starter reconcile 2026-01-15 2026-01-15"`,
		)

		d.runStarter(exitBadInput, "void", voided)
		d.Contains(
			d.runStarter(exitBadInput, "void", voided, "a typo", "--reason", "a test").Stderr,
			"nothing was voided",
		)
		d.Regexp(
			voided+` +voided +2026-01-15`,
			d.runStarter(exitOK, "void", voided, "--reason", "a test posting").Stdout,
		)
		d.WaitForQuery(`SELECT count(*) = 3 FROM daybook.links`)
		history := d.runStarter(exitOK, "show", voided).Stdout
		d.Contains(history, voided+" is void.")
		d.Regexp(`Version 2 voided the statement\. It was decided by .*: a test posting`, history)

		report := d.runStarter(exitOK, "reconcile", testDate.String()).Stdout
		for _, text := range []string{
			gone, voided, "moved to a day outside", "stays as decided", "unless you add --void",
		} {
			d.Contains(report, text)
		}
		d.Contains(
			d.runStarter(exitOK, "restate", "apply", "2", "--reason", "a test").Stdout,
			"To void the 1 statement gone",
		)
		d.Len(d.listStoredIDs(testDate), 3)
		d.runStarter(exitOK, "restate", "apply", "2", "--reason", "it was deleted", "--void")
		d.Contains(d.runStarter(exitOK, "show", gone).Stdout, "which was gone from the source")
		d.Len(d.listStoredIDs(testDate), 2)
		d.runStarter(exitOK, "verify", testDate.String())
	})
}
