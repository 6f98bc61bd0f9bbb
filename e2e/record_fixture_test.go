package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

var fixtureDirectory = flag.String("record-fixture", "",
	"a `directory` to write a database fixture to, such as ../db/testdata/format-4")

// TestRecordFixture records a release's database fixture: it exercises every feature, and then dumps the database.
func TestRecordFixture(t *testing.T) {
	if *fixtureDirectory == "" {
		t.Skip("-record-fixture is not set")
	}
	markParallel(t)
	d := newEmptyDeployment(t, testutil.Shared)
	d.Env = append(d.Env, "TZ=UTC", "DAYBOOK_RELEASE="+filepath.Base(*fixtureDirectory))
	d.runSetup("--cron", neverCron, "--sweep", neverCron, "--ahead", neverCron, "--housekeeping", neverCron,
		"--zone", "America/New_York", "--day-ends", "17:00", "--batch-rows", "5", "--deadline", "90s",
		"--routing", "region", "--patience", "100ms", "--source-from", testDate.String(), "--by", "on-call")
	s := d.startSource(expiredDay, closedDay, reopenedDay, mixedOutcomeDay, prunedDay, inProgressDay)
	eu := d.startWorker("eu", "DAYBOOK_CONCURRENCY=1", s.buildEnv("eu"))

	d.recordExpiredDay()
	seal := d.recordClosedDays(s)
	d.recordPrunedDay()
	d.runStarter(exitOK, "consumers", "add", "ledger")
	d.Exec(`CREATE ROLE billing_team; GRANT billing_team TO ` + testdeploy.Owner)
	d.runStarter(exitOK, "consumers", "add", "billing", "--owner", "billing_team", "--by", "on-call")
	d.recordMixedOutcomeDay()
	d.recordCorrections()
	d.recordUnappliedReconciliation(s)
	d.Exec(`INSERT INTO daybook.pool (id, business_date) VALUES ('typo', '2062-01-15')`)
	d.runAudited("exceptions", "set-aside", "2062-01-15")
	d.WaitForQuery(`SELECT cardinality(daybook.unchecked_days('infinity')) = 0`)
	d.recordPassInProgress(eu)
	d.WaitUntil("the consumer is in the middle of an event", func() bool {
		d.Exec(`SELECT FROM daybook.next_changes('ledger', 1)`)
		return d.QueryValue[bool](`SELECT current_offset > 0 FROM daybook.subscriptions WHERE name = 'ledger'`)
	})
	d.saveFixture(seal)
}

func (d *deployment) runAudited(args ...string) {
	d.runStarter(exitOK, append(args, "--by", "on-call", "--reason", "for the fixture")...)
}

func (d *deployment) recordExpiredDay() {
	d.runDay(exitOK, expiredDay.Date)
	d.closeBooks(expiredDay.Date.String(), "--skip-reconcile")
	d.runSetup("--keep-statements", "30d", "--by", "on-call")
	d.Equal([]statement.Date{expiredDay.Date}, d.runHousekeeping(exitOK).Expired)
	d.runSetup("--keep-statements", "", "--by", "on-call")
}

// recordClosedDays creates a closed day with a replaced, a void and an erased statement, followed by a reopened day. It
// returns the seal of the closed day.
func (d *deployment) recordClosedDays(s *fakeSource) (seal string) {
	s.updateLocked(func() {
		s.days[closedDay.Date][0].Details = json.RawMessage(`{"name": "to be erased"}`)
		s.days[closedDay.Date][1].Details = json.RawMessage(`{"html": "<a>&", "separator": "\u2028", "n": 1.50e3}`)
	})
	d.runDay(exitOK, closedDay.Date)
	d.runDay(exitOK, reopenedDay.Date)
	corrected := closedDay.BuildStatement(2)
	corrected.Region = "corrected"
	d.importStatements([]statement.Statement{corrected})
	d.runDay(exitOpenExceptions, closedDay.Date)
	d.runAudited("exceptions", "replace", "--date", closedDay.Date.String())
	d.runAudited("void", closedDay.BuildStatement(3).ID)

	// A closing's reconciliation would change the numbers of the restatements that follow.
	d.acceptBreaks(closedDay.Date, reopenedDay.Date)
	seal = d.closeBooks(closedDay.Date.String(), "--skip-reconcile")
	d.closeBooks(reopenedDay.Date.String(), "--skip-reconcile")
	d.runAudited("reopen", reopenedDay.Date.String())
	d.runAudited("erase", "--id", closedDay.BuildStatement(0).ID, "--apply")
	return seal
}

// recordUnappliedReconciliation creates restatement 3, which has added, changed and gone statements.
func (d *deployment) recordUnappliedReconciliation(s *fakeSource) {
	s.updateLocked(func() {
		s.days[reopenedDay.Date][0].ID = "added"
		s.days[reopenedDay.Date][1].Region = "changed"
	})
	d.runReconcile(reopenedDay.Date, reopenedDay.Date, "--by", "on-call")
}

func (d *deployment) recordPrunedDay() {
	d.runDay(exitOK, prunedDay.Date)
	d.runStarter(exitOK, "prune", "--apply")
}

// recordMixedOutcomeDay lists a day, and adds rows of every outcome by SQL and by import.
func (d *deployment) recordMixedOutcomeDay() {
	d.runAudited("expect", testDate.String(), "60")
	d.runAudited("flags", "set", "marked", "--percent", "50", "--regions", "eu,us", "--max-amount", "15000", "--guard",
		"90")
	d.Exec(`INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
	        VALUES ('foreign', $1, 'foreign', 'EUR', 1, 0, 0, 1)`, testDate)
	for _, id := range []string{"foreign", "replaced", "kept", "restored", "written-off", "failing"} {
		d.InsertPoolRows(testDate, fmt.Sprintf(`'%s', '%[1]s', 'EUR', 1, 0, 0, NULL`, id))
	}
	d.InsertPoolRows(
		testDate,
		rowWithDetails,
		replacementRow,
		`'kept', 'kept', 'EUR', 2, 0, 0, NULL`,
		`'dismissed', NULL, 'EUR', 1, 0, 0, NULL`,
		`'panics', 'panics', 'EUR', 1, 0, 0, NULL`,
		`'panics', 'panics', 'EUR', 1, 0, 0, NULL`,
	)

	// The account "gap" has a closing balance of 5 on one day, and an opening balance of 7 on the next.
	command := d.newStarterProcess("import", "-", "--by", "night shift")
	command.Stdin = strings.NewReader("id,business_date,account,currency,opening,credits,debits\n" +
		"before,2026-01-14,gap,EUR,5.00,0.00,0.00\n" +
		"broken,2026-01-15,gap,EUR,7.00,0.00,0.00\n")
	d.NoError(testdeploy.RunCommand(command).Err())
	d.runDay(exitOK, testDate.AddDays(-1))
	d.failOnIDs(func(context.Context) error { return errors.New("no such entry") }, "failing")
	d.runDay(exitOpenExceptions, testDate)
}

// recordCorrections creates versions of every kind, an applied restatement and a previewed restatement.
func (d *deployment) recordCorrections() {
	decide := func(verb, id string) {
		d.runAudited("exceptions", verb,
			d.QueryValue[string](`SELECT max(seq)::text FROM daybook.exceptions WHERE id = $1`, id))
	}
	decide("replace", "replaced")
	decide("keep", "kept")
	decide("dismiss", "dismissed")
	d.Exec(`DELETE FROM daybook.statements WHERE id = 'restored'`)
	d.runDay(exitOpenExceptions, testDate, "--again")
	d.runAudited("flags", "set", "faulty", "--percent", "100", "--guard", "off")
	d.Exec(`DELETE FROM daybook.statements WHERE id = 'written-off'`)
	d.runDay(exitOpenExceptions, testDate, "--again")
	decide("dismiss", "written-off")
	d.runAudited("flags", "unset", "faulty")

	d.runStarter(exitOK, "restate", "preview", testDate.String(), "--flag", "marked=on", "--by", "on-call")
	d.runAudited("restate", "apply", "1")
	d.runStarter(exitOK, "restate", "preview", testDate.String(), "--flag", "marked=off", "--by", "on-call")
}

// recordPassInProgress creates a running pass with two of its four batches written.
func (d *deployment) recordPassInProgress(eu *testdeploy.Worker) {
	d.runSetup("--window", "1", "--routing", "load")
	first := d.hook.countCalls()
	h := d.blockCalls(func(c processorCall) bool { return c.number > first+2 })
	wait := d.startDay(inProgressDay.Date)
	d.waitForBlockedCalls(h, "eu")
	eu.Kill()
	d.runTemporalCLI("workflow", "terminate", "-w", model.FormatWorkflowID(inProgressDay.Date))
	wait(exitFailure)
}

// saveFixture dumps the database, and then records the output of each command. Only the last command modifies data.
func (d *deployment) saveFixture(seal string) {
	const heading = `-- Written by "go test ./e2e -run RecordFixture -record-fixture DIRECTORY": do not edit.` + "\n\n"
	schema := heading + "SET LOCAL check_function_bodies = off;\n\n" + d.dumpSchema("--schema-only")
	rows := heading + "SET LOCAL session_replication_role = replica;\n\n" + d.dumpSchema("--data-only", "--inserts")

	commands := []string{
		"setup", "exceptions list --all", "exceptions summary", "flags history", "consumers list",
		"restate list", "restate show 1", "restate show 2", "restate show 3", "status 2062-01-15", "audit",
		fmt.Sprint("totals ", expiredDay.Date, " ", inProgressDay.Date),
		fmt.Sprint("verify ", expiredDay.Date, " ", closedDay.Date, " --seal ", seal),
	}
	for _, pool := range []sample.Pool{expiredDay, closedDay, reopenedDay, mixedOutcomeDay, prunedDay, inProgressDay} {
		for _, command := range []string{"status", "verify", "flags status", "export"} {
			commands = append(commands, command+" "+pool.Date.String())
		}
	}
	for _, e := range d.listExceptions("--all") {
		commands = append(commands, fmt.Sprint("exceptions show ", e.Row))
	}
	for _, id := range []string{
		"replaced", "restored", "written-off", "broken",
		mixedOutcomeDay.BuildStatement(0).ID, prunedDay.BuildStatement(0).ID,
		closedDay.BuildStatement(0).ID, closedDay.BuildStatement(2).ID, closedDay.BuildStatement(3).ID,
	} {
		commands = append(commands, "show "+id)
	}
	var results []string
	for _, command := range append(commands, "changes ledger") {
		line, err := json.Marshal(d.captureCommandResult(command + " --json"))
		d.NoError(err)
		results = append(results, string(line))
	}
	d.NoError(os.MkdirAll(*fixtureDirectory, 0o755))
	for name, text := range map[string]string{
		"schema.sql": schema, "rows.sql": rows, "answers.json": "[\n" + strings.Join(results, ",\n") + "\n]\n",
		"roles.sql": readFile(d.T, "../db/roles.sql"),
	} {
		d.NoError(os.WriteFile(filepath.Join(*fixtureDirectory, name), []byte(text), 0o600))
	}
}
