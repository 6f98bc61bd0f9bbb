package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/db/migrate"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// startStandby starts a streaming standby. The test must have a dedicated PostgreSQL server.
func (d *deployment) startStandby() *localstack.Standby {
	standby, err := d.Stack.Postgres.StartStandby(d.Ctx)
	d.NoError(err)
	d.T.Cleanup(func() { _ = standby.Close() })
	return standby
}

func (d *deployment) failOver(standby *localstack.Standby) {
	d.NoError(standby.FailOver(d.Ctx))
	d.resetConnections()
}

// resetConnections discards the test's pooled connections, after PostgreSQL has closed them.
func (d *deployment) resetConnections() {
	d.DB.ResetConnections()
	d.SQL.Reset()
}

func (d *deployment) importStatements(rows []statement.Statement) {
	d.NoError(d.DB.ImportRows(d.Ctx, func(add db.AddRowFunc) (err error) {
		for i := 0; i < len(rows) && err == nil; i++ {
			err = add(&rows[i], "")
		}
		return err
	}))
}

func TestFailover(t *testing.T) {
	t.Parallel()

	t.Run("fences_stale_worker_with_same_pass_number", func(t *testing.T) {
		d := newDedicatedDeployment(t, dedicatedServers{postgres: true}, "batch_rows = 100")
		proxy := d.mustStartProxy(d.StartTemporalProxy)
		eu := d.startWorker("eu", proxy.Env)
		standby := d.startStandby()
		d.NoError(standby.StopReplication(d.Ctx))

		pool := sample.Pool{Date: testDate, Statements: 1000}
		d.LoadPool(pool)
		first := d.blockCalls(matchAllCalls)
		wait := d.startDay(testDate)
		d.WaitUntil("eu has read two batches", func() bool { return d.hook.countCalls() == 2 })
		d.freezeProcess(eu)
		d.NoError(proxy.DropAllTraffic()) // so that eu does not receive the cancellation
		first.release()
		d.runTemporalCLI("workflow", "terminate", "-w", model.FormatWorkflowID(testDate))
		wait(exitFailure)
		d.failOver(standby)

		var resent []statement.Statement
		for i := range pool.Statements {
			resent = append(resent, pool.BuildStatement(i))
		}
		slices.Reverse(resent)
		d.importStatements(resent)
		second := d.blockCalls(matchAllCalls)
		d.startWorker("us")
		wait = d.startDay(testDate)
		d.waitForBlockedCalls(second, "us")
		d.sendSignal(eu, syscall.SIGCONT)
		d.WaitUntil("eu has attempted both writes", func() bool {
			return strings.Count(eu.Log(), "batch written")+strings.Count(eu.Log(), "attempt failed") >= 2
		})
		second.release()
		wait(exitOK)
		d.requireRecordedOnce(pool)
		d.Len(d.getStatus(testDate).Passes, 1)
	})

	t.Run("does_not_repeat_revision", func(t *testing.T) {
		d := newDedicatedDeployment(t, dedicatedServers{postgres: true})
		d.startDefaultWorker("eu")
		standby := d.startStandby()
		d.NoError(standby.StopReplication(d.Ctx))
		produceRevisions := func(account string) []int64 {
			d.InsertPoolRows(
				testDate,
				`'a', '`+account+`', 'EUR', 1, 0, 0, NULL`,
				`'a', '`+account+`', 'EUR', 2, 0, 0, NULL`,
			)
			recorded := d.runDay(exitOpenExceptions, testDate).Revision
			d.runStarter(exitOK, "exceptions", "replace", fmt.Sprint(d.listExceptions()[0].Row), "--reason", "a test")
			return []int64{recorded, d.getStatus(testDate).Revision}
		}
		seen := produceRevisions("before")
		d.failOver(standby)
		for _, revision := range produceRevisions("after") {
			d.NotContains(seen, revision)
		}
	})
}

func (d *deployment) resetSequences() {
	d.Exec(`SELECT setval(oid::regclass, 1, false) FROM pg_class
	        WHERE relnamespace = 'daybook'::regnamespace AND relkind = 'S' AND relname NOT LIKE 'migrations%'`)
}

func TestSequenceReset(t *testing.T) {
	t.Parallel()

	t.Run("preserves_decisions", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		pool := sample.Pool{Date: testDate, Statements: 20, Conflicts: 3, Invalid: 3}
		d.LoadPool(pool)
		d.runDay(exitOpenExceptions, testDate)
		for _, e := range d.listExceptions() {
			d.runStarter(exitOK, "exceptions", "dismiss", fmt.Sprint(e.Row), "--reason", "on record")
		}
		decided := d.listExceptions(testDate.String(), "--all")
		d.Len(decided, 6)
		d.resetSequences()
		d.Contains(d.runStarter(exitFailure, "doctor").Stdout, "sequence is behind")

		// These rows advance the sequence past the old rows again. Each conflict must still sort after its original.
		next := sample.Pool{Date: testDate.AddDays(1), Statements: 40, Conflicts: 30, Invalid: 10}
		d.LoadPool(next)
		d.Contains(d.runStarter(exitFailure, "doctor").Stdout, "[2026-01-16] have row numbers that were already used")
		d.Contains(d.runDay(exitFailure, next.Date).Cause, `run "starter setup"`)

		d.runSetup()
		d.Empty(d.listFailedChecks())
		d.runDay(exitOpenExceptions, next.Date)
		d.requireRecordedOnce(next)
		d.Equal(decided, d.listExceptions(testDate.String(), "--all"))
	})

	t.Run("hides_no_late_row_or_change", func(t *testing.T) {
		d := newDeployment(t)
		d.runSetup()
		d.startDefaultWorker("eu")
		d.LoadPool(sample.Pool{Date: testDate, Statements: 10})
		d.runDay(exitOK, testDate)
		d.runStarter(exitOK, "prune", "--apply")
		d.runStarter(exitOK, "expect", testDate.String(), "5")
		d.runStarter(exitOK, "expect", testDate.String(), "10")
		d.resetSequences()

		d.runStarter(exitOK, "expect", testDate.String(), "11")
		d.EqualValues(1, d.getStatus(testDate).Shortfall)
		d.runStarter(exitOK, "flags", "set", "insert-first", "--percent", "50")
		d.Equal(50, d.QueryValue[int](`SELECT percent::integer FROM daybook.flags`))

		d.InsertPoolRows(testDate, `'late', 'acct', 'EUR', 1, 0, 0, NULL`)
		d.Equal([]string{"sequence"}, d.listFailedChecks())
		d.runDay(exitFailure, testDate)
		d.runSetup()
		d.Empty(d.listFailedChecks())
		d.Equal(model.Counts{Recorded: 11}, d.runDay(exitOK, testDate).Counts)
		d.runStarter(exitOK, "verify", testDate.String())
	})
}

// dumpAndRestore returns the URL of a copy of the deployment's database, made by pg_dump with these flags.
func (d *deployment) dumpAndRestore(flags ...string) string {
	copied, file := d.createEmptyDatabase(), d.writeTempFile("dump", "")
	for _, args := range [][]string{
		append([]string{"pg_dump", "--file", file, d.SuperuserURL()}, flags...),
		{"psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", "--file", file, copied.SuperuserURL()},
	} {
		command, err := d.Stack.Postgres.NewToolCommand(d.Ctx, args[0], args[1:]...)
		d.NoError(err)
		d.NoError(testdeploy.RunCommand(command).Err())
	}
	return copied.URL()
}

func TestSetupRegrantsPermissionsAfterRestore(t *testing.T) {
	d := newDeploymentWithRoles(t)
	d.startDefaultWorker("eu")
	d.InsertPoolRows(testDate, `'a', 'acct', 'EUR', 1, 0, 0, NULL`, `'a', 'acct', 'EUR', 2, 0, 0, NULL`)
	d.runDay(exitOpenExceptions, testDate)
	url := d.dumpAndRestore("--no-acl")
	d.Env = append(d.Env, "DATABASE_URL="+url)
	d.Regexp(
		`FAILED +permissions +every login may call .*prune.*resolve_exceptions`,
		d.runStarter(exitFailure, "doctor").Stdout,
	)

	d.runSetup("--take-over")
	d.Regexp(`ok +permissions`, d.tryStarter("doctor").Stdout)
	conn, err := pgx.Connect(d.Ctx, url+"&user=daybook") // the superuser, who can SET ROLE to any role
	d.NoError(err)
	defer func() { _ = conn.Close(d.Ctx) }()
	execAsRole := func(role, sql string) error {
		_, err := conn.Exec(
			d.Ctx,
			migrate.FormatVersionDeclaration(db.SchemaVersion)+"; SET LOCAL ROLE daybook_"+role+";"+sql,
		)
		return err
	}
	for _, call := range []string{
		`resolve_exceptions('2026-01-15', '{2}', true, 'replaced', NULL, 'a', 'b', 0)`,
		`prune_day('2026-01-15', 1, true, NULL, NULL)`,
		`settle_pass('2026-01-15', 1, NULL)`,
	} {
		d.ErrorContains(execAsRole("reader", "SELECT daybook."+call), "permission denied for function")
	}
	d.NoError(execAsRole("reader", `TABLE daybook.days`))
	d.NoError(execAsRole("worker", `TABLE daybook.schema_version; SELECT daybook.enable_processor()`))

	_, err = conn.Exec(d.Ctx, `REVOKE ALL ON ALL FUNCTIONS IN SCHEMA daybook FROM daybook_worker`)
	d.NoError(err)
	d.Contains(d.runStarter(exitFailure, "doctor").Stdout, "roles have lost their permissions")
}

func TestNamespaceBinding(t *testing.T) {
	markParallel(t)
	for name, other := range map[string]func(*deployment) string{
		"second_deployment": (*deployment).createMigratedDatabase,
		"restored_copy":     func(d *deployment) string { return d.dumpAndRestore() },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeployment(t)
			d.runSetup()
			d.timeouts.BindingInterval = 500 * time.Millisecond
			originalWorker := d.startWorker("own", "TEST_NO_PROCESSOR=1")
			url := other(d)
			d.Env = append(d.Env, "DATABASE_URL="+url)
			mismatchPattern := fmt.Sprintf(`bound to the database "%s".* this is the database "%s"`, d.Name,
				regexp.MustCompile(`test_\w+`).FindString(url))

			d.Regexp(mismatchPattern, d.runStarter(exitFailure, "setup", "--cron", "0 1 * * *").Stderr)
			d.Contains(d.runStarter(exitOK, "schedule", "show").Stdout, neverCron)
			d.Regexp(mismatchPattern, d.runStarter(exitFailure, "doctor").Stdout)
			refused := d.launchWorker("testworker", "other")
			d.WaitUntil("the worker has exited", refused.HasExited)
			d.Regexp(mismatchPattern, refused.Log())
			d.Equal(exitFailure, refused.ProcessState.ExitCode())
			otherDatabase, err := db.Open(url, 1)
			d.NoError(err)
			defer otherDatabase.Close()
			settings, err := otherDatabase.GetSettings(d.Ctx)
			d.NoError(err)
			d.False(settings.Processor, "a worker that is refused must change nothing")

			d.runSetup("--take-over")
			d.WaitUntil("the first database's worker has exited", originalWorker.HasExited)
			d.Contains(originalWorker.Log(), "belongs to another database")
			d.startDefaultWorker("eu")
			d.runStarter(exitOK, "import", "../examples/pool.csv")
			d.Positive(d.runDay(exitOK, testDate).Recorded)
		})
	}
}
