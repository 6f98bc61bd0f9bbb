package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/extract"
	"github.com/daybook/daybook/statement"
)

// closeBooks closes the days up to and including through, and returns the seal.
func (d *deployment) closeBooks(through string, flags ...string) string {
	d.T.Helper()
	args := append([]string{"close", through, "--reason", "month end", "--json"}, flags...)
	closed := decodeJSON[struct {
		ClosedThrough string `json:"closed_through"`
		Seal          string `json:"seal"`
	}](d, d.runStarter(exitOK, args...).Stdout)
	d.Equal(through, closed.ClosedThrough)
	return closed.Seal
}

// acceptBreaks checks the continuity of dates, and accepts their breaks. The balances of sample pools do not chain.
func (d *deployment) acceptBreaks(dates ...statement.Date) {
	d.T.Helper()
	d.NoError(d.DB.CheckContinuity(d.Ctx, statement.Date{}))
	for _, date := range dates {
		d.runStarter(exitOK, "breaks", "accept", date.String(), "--all", "--reason", "sample data", "--by", "on-call")
	}
}

// useRole makes later commands and workers use a login that has only role. The role "nobody" has no privileges.
func (d *deployment) useRole(role string) {
	login := d.Name + "_" + role
	if !d.QueryValue[bool](`SELECT to_regrole($1) IS NOT NULL`, login) {
		d.Exec(fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD 'test'`, login))
		if role != "nobody" {
			d.Exec(fmt.Sprintf(`GRANT daybook_%s TO %s`, role, login))
		}
	}
	d.Env = append(d.Env,
		fmt.Sprintf("DATABASE_URL=postgres://%s:test@%s/%s?sslmode=disable", login, d.Stack.Postgres.Address, d.Name))
}

func TestRoles(t *testing.T) {
	t.Parallel()

	t.Run("separate_duties_in_month_end_close", func(t *testing.T) {
		d := newDeploymentWithRoles(t, "continuity = true")
		r := d.startWebhookReceiver()
		w := d.startDefaultWorker("eu", r.env)
		pool := sample.Pool{Date: testDate, Statements: 20, Invalid: 1}
		d.LoadPool(pool)
		const first, last = "2026-01-01", "2026-01-31"

		d.useRole("operator")
		d.runDay(exitOpenExceptions, testDate)
		d.useRole("controller")
		d.Contains(
			d.runStarter(exitFailure, "close", last, "--reason", "too soon").Stdout,
			"2026-01-15 has 1 open exception",
		)
		d.useRole("operator")
		d.runStarter(exitOK, "exceptions", "dismiss", "--date", testDate.String(), "--reason", "a test row")
		d.useRole("controller")
		seal := d.closeBooks(last)
		d.Equal(seal, d.closeBooks(last))
		d.Contains(d.waitForAlarm(r, alarm.Closed), seal)
		d.Equal(seal, r.listAlarms(alarm.Closed)[0].Seal)

		t.Log("a late row does not change the auditor's totals")
		d.useRole("auditor")
		reported := d.runStarter(exitOK, "totals", first, last, "--json").Stdout
		d.True(decodeJSON[extract.RangeTotals](d, reported).Closed)
		d.useRole("operator")
		late := d.writeTempFile(
			"late.csv",
			"id,business_date,account,currency,opening,credits,debits\nlate,2026-01-15,a,EUR,0,1,0\n",
		)
		d.Contains(d.runStarter(exitOK, "import", late).Stderr, "2026-01-15 is closed")
		d.runDay(exitOpenExceptions, testDate)
		d.Contains(
			d.runStarter(exitBadInput, "void", pool.BuildStatement(0).ID, "--reason", "a test").Stderr,
			"starter reopen 2026-01-15",
		)
		d.useRole("auditor")
		d.Equal(reported, d.runStarter(exitOK, "totals", first, last, "--json").Stdout)
		d.WaitForQuery(`SELECT daybook.count_breaks($1) IS NOT NULL`, testDate)
		d.runStarter(exitOK, "verify", first, last, "--seal", seal, "--continuity")
		d.runStarter(exitBadInput, "verify", first, last, "--seal", "")

		t.Log("the day is reopened for the late row")
		d.useRole("controller")
		d.Contains(
			d.runStarter(exitOK, "reopen", testDate.String(), "--reason", "a late row").Stdout,
			"starter run 2026-01-15 --again",
		)
		d.waitForAlarm(r, alarm.Reopened)
		d.useRole("operator")
		d.Equal(model.Counts{Recorded: 21, Exceptions: 1}, d.runDay(exitOK, testDate, "--again").Counts)
		d.useRole("controller")
		renewed := d.closeBooks(last)
		d.WaitUntil("the new seal is received", func() bool { return len(r.listAlarms(alarm.Closed)) == 2 })
		d.Equal(renewed, r.listAlarms(alarm.Closed)[1].Seal, "the repeated close must not send an alarm")
		d.NotRegexp(`"level":"error".*(are closed|reopened)`, w.Log())

		d.useRole("auditor")
		d.Contains(
			d.runStarter(exitFailure, "verify", first, last, "--seal", seal).Stderr,
			"2026-01-15 is the first day that differs",
		)
		var acts []string
		for _, act := range decodeJSON[[]db.AuditEvent](d, d.runStarter(exitOK, "audit", "--json").Stdout) {
			if role, ok := strings.CutPrefix(*act.Login, d.Name+"_"); ok {
				acts = append(acts, role+" "+act.Action)
			}
		}
		d.Equal([]string{
			"operator dismiss", "controller close", "operator import", "controller reopen", "controller close",
		}, acts)
		d.Contains(d.runStarter(exitOK, "audit").Stdout, seal)
		d.Equal("[]\n", d.runStarter(exitOK, "audit", "--from", "9999-01-01", "--json").Stdout)

		t.Log("the seal survives a dump and restore, and another session's settings")
		d.Env = append(d.Env, "DATABASE_URL="+d.dumpAndRestore(), "PGTZ=Asia/Tokyo")
		d.runStarter(exitOK, "verify", first, last, "--seal", renewed)
	})

	t.Run("controller_updates_continuity_check_when_closing", func(t *testing.T) {
		d := newDeploymentWithRoles(t, "continuity = false")
		w := d.startDefaultWorker("eu")
		d.InsertPoolRows(testDate, `'a', 'acct', 'EUR', 1, 0, 0, NULL`, `'b', 'acct', 'EUR', 2, 0, 0, NULL`)
		d.runDay(exitOK, testDate)
		w.Kill()
		d.updateSettings("continuity = true")

		d.useRole("controller")
		refused := d.runStarter(exitFailure, "close", testDate.String(), "--reason", "month end")
		d.Contains(refused.Stdout, "2026-01-15 has 1 continuity break")
		d.useRole("operator")
		d.runStarter(exitOK, "breaks", "accept", testDate.String(), "b", "--reason", "the account was reopened")
		d.useRole("controller")
		d.closeBooks(testDate.String())
	})

	t.Run("each_command_requires_its_role", func(t *testing.T) {
		d := newDeploymentWithRoles(t)
		d.startDefaultWorker("eu")
		d.InsertPoolRows(
			testDate,
			`'a', 'acct', 'EUR', 1, 0, 0, NULL`,
			`'a', 'acct', 'EUR', 2, 0, 0, NULL`,
			`'b', 'b', 'EUR', 1, 0, 0, NULL`,
		)
		d.runDay(exitOpenExceptions, testDate)
		d.runRestate(exitOK, "preview", testDate.String())
		d.runStarter(exitOK, "consumers", "add", "ledger")
		tryCommand := func(command string) (status int, stderr string) {
			result := d.tryStarter(strings.Fields(strings.ReplaceAll(command, "DATE", testDate.String()))...)
			return result.Status, result.Stderr
		}
		requireRefused := func(command, requiredRole string) {
			status, stderr := tryCommand(command)
			d.Equal(exitFailure, status, "%s: %s", command, stderr)
			d.Regexp(`needs a login that has the role [a-z_, ]*daybook_`+requiredRole, stderr, command)
		}

		before := d.dumpSchema("--data-only", "--exclude-table", "daybook.gauges")
		for _, command := range []string{
			"audit", "breaks list DATE", "consumers list", "exceptions list", "exceptions show 2", "exceptions summary",
			"export DATE", "export --account acct", "flags history", "flags status", "restate list", "restate show 1",
			"show a", "status", "status DATE", "totals DATE", "verify DATE", "verify DATE DATE",
		} {
			d.useRole("nobody")
			requireRefused(command, "auditor")
			d.useRole("auditor")
			status, stderr := tryCommand(command)
			d.Equal(exitOK, status, "%s: %s", command, stderr)
		}
		d.Contains(
			d.runStarter(exitOpenExceptions, "status", "--check").Stdout,
			"1 open exception",
			"the auditor role is sufficient for monitoring",
		)
		for _, role := range []string{"auditor", "controller"} {
			d.useRole(role)
			for _, command := range []string{
				"exceptions keep 2 --reason r", "exceptions replace --date DATE --reason r", "void a --reason r",
				"restate preview DATE", "restate apply 1 --reason r", "restate discard 1", "repair DATE --reason r",
				"breaks accept DATE --all --reason r", "flags set marked --percent 1", "expect DATE 1", "prune --apply",
				"import ../examples/pool.csv", "consumers add another", "consumers drop ledger", "changes ledger",
				"run DATE --again", "run --pending", "backfill DATE DATE", "housekeep",
				"erase --id b --reason r --apply",
			} {
				requireRefused(command, "operator")
			}
		}
		for _, role := range []string{"auditor", "operator"} {
			d.useRole(role)
			requireRefused("close DATE --reason r", "controller")
			requireRefused("reopen DATE --reason r", "controller")
		}
		d.useRole("feeder")
		requireRefused("expect DATE 1", "operator")
		d.useRole("nobody")
		d.Contains(d.runStarter(exitFailure, "doctor").Stdout, "the role daybook_operator")
		d.waitForLog(d.launchWorker("worker", "us"), "needs the role daybook_worker")
		d.useRole("operator")
		d.Contains(d.runStarter(exitFailure, "setup").Stderr, "the login that owns the schema")
		d.Equal(before, d.dumpSchema("--data-only", "--exclude-table", "daybook.gauges"))
	})

	t.Run("setup_warns_without_createrole_and_grants_later", func(t *testing.T) {
		markParallel(t)
		d := newEmptyDeployment(t, startServers(t, dedicatedServers{postgres: true}, nil)) // roles belong to the server
		for _, role := range []string{"feeder", "reader", "worker", "operator", "consumer"} {
			d.Exec(`CREATE ROLE daybook_` + role)
		}
		d.useRole("nobody")
		d.Exec(fmt.Sprintf(`GRANT CREATE ON DATABASE %s TO %[1]s_nobody`, d.Name))
		d.Contains(d.runStarter(exitOK, "setup", "--roles", "--cron", neverCron).Stderr,
			"may not create daybook_auditor and daybook_controller")

		d.Exec(`CREATE ROLE daybook_auditor; CREATE ROLE daybook_controller`)
		d.runSetup()
		d.useRole("controller")
		d.closeBooks(testDate.String())
	})
}
