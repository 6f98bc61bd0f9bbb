package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// Each of these directories has a release's schema, the rows that its programs wrote, and its starter's recorded
// output.
const (
	formatOne   = "../db/testdata/format-1/"
	formatTwo   = "../db/testdata/format-2/"
	formatThree = "../db/testdata/format-3/"
)

// The days of the fixtures. The first three exist in format 3 and later.
var (
	expiredDay      = sample.Pool{Date: testDate.AddDays(-5), Statements: 5}
	closedDay       = sample.Pool{Date: testDate.AddDays(-4), Statements: 5}
	reopenedDay     = sample.Pool{Date: testDate.AddDays(-3), Statements: 5}
	mixedOutcomeDay = sample.Pool{Date: testDate, Statements: 20, Duplicates: 2, Conflicts: 3, Invalid: 2}
	prunedDay       = sample.Pool{Date: testDate.AddDays(1), Statements: 10, Duplicates: 1}
	inProgressDay   = sample.Pool{Date: testDate.AddDays(2), Statements: 20}
)

// commandResult is the exit status and the output of a starter command.
type commandResult struct {
	Command string `json:"command"`
	Status  int    `json:"status"`
	// Output has the JSON values that it printed.
	Output []json.RawMessage `json:"output"`
}

func (d *deployment) captureCommandResult(command string) commandResult {
	result := d.tryStarter(strings.Fields(command)...)
	a := commandResult{Command: command, Status: result.Status}
	for values := json.NewDecoder(strings.NewReader(result.Stdout)); values.More(); {
		var value json.RawMessage
		d.NoError(values.Decode(&value), command)
		a.Output = append(a.Output, value)
	}
	return a
}

// requireJSONSubset requires that actual contains every value of expected. A later release may add fields.
func (d *deployment) requireJSONSubset(expected, actual any, path string) {
	switch expected := expected.(type) {
	case map[string]any:
		for key, value := range expected {
			d.Contains(actual, key, path)
			if key == "cause" { // a message, whose wording may change
				d.NotEmpty(actual.(map[string]any)[key], path)
				continue
			}
			if key == "reconcile_days" { // the fixtures have never set it, so the upgrade applies the default
				value = float64(model.DefaultSettings().ReconcileDays)
			}
			d.requireJSONSubset(value, actual.(map[string]any)[key], path+"."+key)
		}
	case []any:
		d.Len(actual, len(expected), path)
		for i, value := range expected {
			d.requireJSONSubset(value, actual.([]any)[i], fmt.Sprintf("%s[%d]", path, i))
		}
	default:
		d.Equal(expected, actual, path)
	}
}

func (d *deployment) dumpSchema(flags ...string) string {
	dump, err := testdeploy.DumpSchema(d.Ctx, d.Stack.Postgres, d.Name, flags...)
	d.NoError(err)
	return dump
}

// newUpgradedDeployment loads a release's database and runs the current setup on it. It requires that the statements
// are unchanged, and that the current starter reproduces every result that the release recorded.
func newUpgradedDeployment(t *testing.T, schema, directory string) *deployment {
	d := newEmptyDeployment(t, testutil.Shared)
	d.NoError(testdeploy.ExecFilesAsOwner(d.Ctx, d.SQL, schema))
	d.NoError(testdeploy.ExecFiles(d.Ctx, d.SQL, directory+"rows.sql"))
	statements := d.dumpStatements()
	d.NotEmpty(statements)
	d.Contains(d.runStarter(exitFailure, "status").Stderr, `run "starter setup"`)
	d.runSetup()
	d.Equal(statements, d.dumpStatements())

	results := decodeJSON[[]commandResult](d, readFile(d.T, directory+"answers.json"))
	d.NotEmpty(results)
	for _, expected := range results {
		actual := d.captureCommandResult(expected.Command)
		d.Equal(expected.Status, actual.Status, expected.Command)
		d.Len(actual.Output, len(expected.Output), expected.Command)
		for i := range expected.Output {
			d.requireJSONSubset(
				decodeJSON[any](d, string(expected.Output[i])),
				decodeJSON[any](d, string(actual.Output[i])),
				expected.Command,
			)
		}
	}
	return d
}

// finishRunningPass writes the last two of the four batches of a fixture's running pass, and settles it.
func (d *deployment) finishRunningPass() {
	pass := model.PassID{
		PassNumber: 1,
		Token:      d.QueryValue[*string](`SELECT token FROM daybook.passes WHERE state = 'running'`),
	}
	var batch db.Batch
	for number := 1; number <= 4; number++ {
		receipt, err := d.DB.ReadBatch(
			d.Ctx,
			model.Batch{Date: inProgressDay.Date, PassID: pass, Number: number},
			&batch,
		)
		d.NoError(err)
		d.Equal(number <= 2, receipt != nil)
		if receipt == nil {
			batch.Processed = true
			_, err = d.DB.WriteBatch(d.Ctx, &batch, "eu")
			d.NoError(err)
		}
	}
	_, err := d.DB.SettlePass(d.Ctx, inProgressDay.Date, pass)
	d.NoError(err)
	d.requireRecordedOnce(inProgressDay)
}

func TestUpgrade(t *testing.T) {
	t.Parallel()

	t.Run("from_format_1", func(t *testing.T) {
		markParallel(t)
		d := newUpgradedDeployment(t, formatOne+"migrations/*.sql", formatOne)

		d.runStarter(exitOK, "consumers", "add", "all", "--from", testDate.String())
		d.Contains(d.runStarter(exitFailure, "changes", "all").Stderr, "is missing")

		d.finishRunningPass()

		// The lost statement is restored against its old fingerprint, and no decision is undone.
		d.startWorker("eu")
		decided := d.listExceptions("--all")
		d.runStarter(exitFailure, "verify", testDate.String())
		d.runDay(exitOpenExceptions, testDate, "--again")
		d.runStarter(exitOK, "verify", testDate.String())
		d.Subset(
			d.listExceptions("--all"),
			slices.DeleteFunc(decided, func(e db.Exception) bool { return e.Resolution == "" }),
		)

		statements := d.dumpStatements()
		before := d.getStatus(testDate).Counts
		d.InsertPoolRows(testDate, rowWithDetails, replacementRow)
		before.Duplicates += 2
		d.Equal(before, d.runDay(exitOpenExceptions, testDate).Counts)
		d.LoadPool(prunedDay)
		d.Equal(model.Counts{Recorded: 10, Duplicates: 12}, d.runDay(exitOK, prunedDay.Date).Counts)
		d.Equal(statements, d.dumpStatements())

		// A consumer receives every change that format 1 stored, in order.
		var events, ids []string
		for _, c := range d.readChanges("all") {
			if c.Kind == "recorded" {
				ids = append(ids, c.ID)
			}
			if c.Version > 1 || c.ID == "replaced" {
				events = append(
					events,
					fmt.Sprint(c.Kind, " ", c.ID, " ", c.Version, " ", c.Opening, " ", c.Previous != nil),
				)
			}
		}
		d.Equal(
			[]string{"recorded replaced 1 1.00 false", "replaced replaced 2 2.00 true", "removed written-off 2  false"},
			events,
		)
		d.ElementsMatch(
			d.QueryValue[[]string](`SELECT array_agg(id) FROM daybook.statements WHERE pool_seq IS NOT NULL`),
			ids,
		)
		d.Len(decodeJSON[db.History](d, d.runStarter(exitOK, "show", "replaced", "--json").Stdout).Versions, 2)
	})

	t.Run("from_format_2", func(t *testing.T) {
		markParallel(t)
		// The last recorded result is the rest of the feed, for a consumer that had read part of an event.
		d := newUpgradedDeployment(t, formatTwo+"schema.sql", formatTwo)
		d.Empty(d.readChanges("ledger"))
		d.finishRunningPass()
		d.Len(d.readChanges("ledger"), 11, "two batches of five, and that the day has settled")

		// The preview is applied as it was shown, though no worker runs.
		preview := d.runRestate(exitOK, "show", "2")
		d.Equal("previewed", preview.State)
		d.Positive(preview.Changed)
		d.Equal(preview.Changed, d.runRestate(exitOK, "apply", "2", "--reason", "after the upgrade").Applied)
		replaced := slices.DeleteFunc(d.readChanges("ledger"), func(c db.Change) bool { return c.Kind != "replaced" })
		d.Len(replaced, int(preview.Changed))

		// A listed day is not listed again, no decision is undone, and resent rows match their digests.
		s := d.startSource(mixedOutcomeDay, prunedDay)
		d.startWorker("eu", s.buildEnv("eu"))
		decided := slices.DeleteFunc(d.listExceptions("--all"), func(e db.Exception) bool { return e.Resolution == "" })
		d.NotEmpty(decided)
		before := d.runDay(exitOpenExceptions, testDate, "--again").Counts
		d.Empty(s.listCallers())
		d.True(d.QueryValue[bool](`SELECT count(*) = 1 FROM daybook.statements WHERE id = 'failing'`),
			"its exception was retried")
		statements := d.dumpStatements()
		d.Equal(before, d.runDay(exitOpenExceptions, testDate, "--relist").Counts)
		d.InsertPoolRows(testDate, rowWithDetails, replacementRow)
		before.Duplicates += 2
		d.Equal(before, d.runDay(exitOpenExceptions, testDate).Counts)
		d.LoadPool(prunedDay)
		d.Equal(model.Counts{Recorded: 10, Duplicates: 12}, d.runDay(exitOK, prunedDay.Date).Counts)
		d.Equal(statements, d.dumpStatements())
		d.Subset(d.listExceptions("--all"), decided)
		d.runStarter(exitOK, "verify", testDate.String())

		// The break persists until a correction repairs it.
		breaks := d.listBreaks(exitFailure, testDate.String())
		d.Len(breaks, 1)
		d.InsertPoolRows(testDate, `'broken', 'gap', 'EUR', 5, 0, 0, NULL`)
		d.runDay(exitOpenExceptions, testDate)
		row := d.QueryValue[string](`SELECT seq::text FROM daybook.exceptions WHERE id = 'broken'`)
		d.runStarter(exitOK, "exceptions", "replace", row, "--reason", "after the upgrade")
		d.Empty(d.listBreaks(exitOK, testDate.String()))
	})

	t.Run("from_format_3", func(t *testing.T) {
		markParallel(t)
		// One of the recorded results is that of "starter verify --seal", with the seal that the release printed.
		d := newUpgradedDeployment(t, formatThree+"schema.sql", formatThree)
		seal := d.QueryValue[string](`SELECT seal FROM daybook.closings WHERE number = 2`)
		d.runStarter(exitOK, "verify", expiredDay.Date.String(), closedDay.Date.String(), "--seal", seal)
		d.finishRunningPass()
		d.Len(d.readChanges("ledger"), 11, "two batches of five, and that the day has settled")

		t.Log("the reconciliation is applied as it was shown, and the reopened day closes again")
		found := d.runRestate(exitOK, "show", "3")
		d.Equal("previewed", found.State)
		d.Equal(found.Added+found.Changed+found.Gone,
			d.runRestate(exitOK, "apply", "3", "--void", "--reason", "after the upgrade").Applied)
		d.Equal(
			[]string{"added"},
			d.QueryValue[[]string](`SELECT array_agg(id) FROM daybook.statements WHERE id = ANY ($1)`,
				[]string{"added", reopenedDay.BuildStatement(0).ID}),
		)
		d.startWorker("eu", d.startSource().buildEnv("eu"))
		d.acceptBreaks(reopenedDay.Date)
		d.closeBooks(reopenedDay.Date.String(), "--skip-reconcile") // this source is empty
		d.runStarter(exitOK, "verify", expiredDay.Date.String(), closedDay.Date.String(), "--seal", seal)

		t.Log("resent rows match their digests, and neither a closed nor an expired day changes")
		statements := d.dumpStatements()
		before := d.getStatus(testDate).Counts
		d.InsertPoolRows(testDate, rowWithDetails, replacementRow)
		before.Duplicates += 2
		d.Equal(before, d.runDay(exitOpenExceptions, testDate).Counts)
		erased := closedDay.BuildStatement(0)
		erased.Details = json.RawMessage(`{"name": "to be erased"}`)
		d.importStatements([]statement.Statement{erased})
		d.runDay(exitOK, closedDay.Date)
		d.Empty(d.searchDump("to be erased"))
		d.LoadPool(expiredDay)
		d.EqualValues(expiredDay.Statements, d.runDay(exitOK, expiredDay.Date).Discarded)
		d.Equal(statements, d.dumpStatements())
	})

	// Format 3 has separate task queues for reconciliations and for housekeeping.
	t.Run("terminates_workflows_on_removed_queues", func(t *testing.T) {
		d := newDeployment(t, "source = true, source_from = '2026-01-15'")
		unfinished, err := d.DB.OpenReconciliation(d.Ctx, db.StatementFilter{From: testDate, To: testDate}, "on-call")
		d.NoError(err)
		in := workflows.ReconcileInput{Restatement: unfinished, From: testDate, To: testDate}
		start := func(id, queue, name string, args ...any) {
			_, err := d.Temporal.ExecuteWorkflow(
				d.Ctx,
				client.StartWorkflowOptions{ID: id, TaskQueue: queue},
				name,
				args...)
			d.NoError(err)
		}
		start("reconcile-1", "daybook-reconciliations", workflows.ReconcileName, in)
		start("housekeeping", "daybook-housekeeping", workflows.HousekeepingName)
		start("on-a-polled-queue", workflows.BackgroundQueue, workflows.HousekeepingName)
		d.waitForWorkflowCount(3, "ExecutionStatus = 'Running'")

		report := d.runStarter(exitOK, "setup").Stderr
		d.Regexp(`Terminated the workflow reconcile-1: .* run "starter reconcile"`, report)
		d.Regexp(`Terminated the workflow housekeeping: .* run "starter housekeep"`, report)
		for id, expected := range map[string]enums.WorkflowExecutionStatus{
			"reconcile-1":       enums.WORKFLOW_EXECUTION_STATUS_TERMINATED,
			"housekeeping":      enums.WORKFLOW_EXECUTION_STATUS_TERMINATED,
			"on-a-polled-queue": enums.WORKFLOW_EXECUTION_STATUS_RUNNING,
		} {
			described, err := d.Temporal.DescribeWorkflow(d.Ctx, id, "")
			d.NoError(err)
			d.Equal(expected, described.Status, id)
		}
		d.Equal(
			"discarded",
			d.QueryValue[string](`SELECT daybook.get_restatement_state(r) FROM daybook.restatements AS r`),
		)
		d.NotContains(d.runStarter(exitOK, "setup").Stderr, "Terminated")
	})
}

// Rows of mixedOutcomeDay that are resent after the upgrade.
const (
	rowWithDetails = `'details', 'acct é', 'KWD', -0.125, 1000, 0, '{"n": 1.50, "to": ["x\ny"]}'`
	replacementRow = `'replaced', 'acct', 'EUR', 2, 0, 0, '{"v": 2}'`
)
