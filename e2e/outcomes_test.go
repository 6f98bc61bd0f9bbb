package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

func (d *deployment) listExceptions(flags ...string) []db.Exception {
	return decodeJSON[[]db.Exception](
		d,
		d.runStarter(exitOK, append([]string{"exceptions", "list", "--json"}, flags...)...).Stdout,
	)
}

// dumpStatements returns every column of every statement as text.
func (d *deployment) dumpStatements() string {
	return d.QueryValue[string](
		`SELECT coalesce(string_agg(s::text, E'\n' ORDER BY id), '') FROM daybook.statements AS s`,
	)
}

func (d *deployment) writeTempFile(name, content string) string {
	path := filepath.Join(d.T.TempDir(), name)
	d.NoError(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestRowOutcomes(t *testing.T) {
	t.Parallel()

	t.Run("repeated_import_yields_duplicates", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.runStarter(exitOK, "import", "../examples/pool.csv")
		first := d.runDay(exitOK, testDate)
		d.Positive(first.Recorded)
		before := d.dumpStatements()

		d.runStarter(exitOK, "import", "../examples/pool.csv", "../examples/pool.jsonl")
		for _, format := range []string{"csv", "jsonl"} {
			command := d.newStarterProcess("import", "-")
			command.Stdin = strings.NewReader(
				d.runStarter(exitOK, "export", testDate.String(), "--format", format).Stdout,
			)
			d.NoError(testdeploy.RunCommand(command).Err())
		}
		d.Equal(model.Waiting, d.getStatus(testDate).State)
		second := d.runDay(exitOK, testDate)
		d.Equal(model.Counts{Recorded: first.Recorded, Duplicates: 4 * first.Recorded}, second.Counts)
		d.Equal(first.Revision, second.Revision)
		d.Equal(before, d.dumpStatements())
	})

	t.Run("unparsable_file_imports_nothing", func(t *testing.T) {
		d := newDeployment(t)
		invalidFile := d.writeTempFile(
			"pool.csv",
			"id,business_date,credits\na,2026-01-15,1.00\nb,2026-01-15,\"12,3.4\"\n",
		)
		stderr := d.runStarter(exitBadInput, "import", "../examples/pool.csv", invalidFile).Stderr
		d.Contains(stderr, "line 3, column credits")
		d.Contains(stderr, "nothing was imported")
		d.Zero(d.getStatus(testDate).Pool)
	})

	t.Run("rerun_processes_only_retryable_rows", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		d.LoadPool(mixedPool)
		d.InsertPoolRows(testDate, `'poison', 'panics', 'EUR', 1, 1, 1, NULL`)
		first := d.runDay(exitOpenExceptions, testDate)
		d.EqualValues(mixedPool.Statements, first.Recorded, "a panic must affect only the poison row")
		d.Equal("the Processor panicked: cannot cope with poison",
			d.QueryValue[string](`SELECT reason FROM daybook.exceptions WHERE id = 'poison'`))
		seen := len(d.hook.listProcessedIDs())

		rerun := d.runDay(exitOpenExceptions, testDate, "--again")
		d.True(rerun.Started)
		d.Equal(first.Counts, rerun.Counts)
		d.Equal([]string{"poison"}, d.hook.listProcessedIDs()[seen:])
	})

	t.Run("failing_batch_fails_day_after_other_batches", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 3")
		d.startWorker("eu")
		d.LoadPool(cleanPool)
		failingID := cleanPool.BuildStatement(777).ID
		d.Exec(`
		CREATE FUNCTION reject() RETURNS trigger LANGUAGE plpgsql AS
		    $$ BEGIN RAISE 'the ledger has no %', NEW.id; END $$;
		CREATE TRIGGER reject BEFORE INSERT ON daybook.statements
		    FOR EACH ROW WHEN (NEW.id = '` + failingID + `') EXECUTE FUNCTION reject()`)

		failed := d.runDay(exitFailure, testDate)
		d.Equal(model.Failed, failed.State)
		d.InDelta(500, failed.Waiting, 5)
		d.Contains(failed.Cause, "PostgreSQL refused the work")
		d.Contains(d.getStatus(testDate).Cause, "the ledger has no "+failingID)
		d.Contains(d.runStarter(exitFailure, "status", "--check").Stdout, "2026-01-15 failed")

		d.Exec(`DROP TRIGGER reject ON daybook.statements`)
		d.True(d.runDay(exitOK, testDate).Started)
		d.requireRecordedOnce(cleanPool)
	})

	t.Run("late_rows_are_recorded_by_next_trigger", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		const insert = `INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
	                VALUES ($1, $2, 'acct', 'EUR', 1, 1, 1)`
		d.InsertPoolRows(testDate, `'first', 'acct', 'EUR', 1, 1, 1, NULL`)
		upstream := d.BeginTx()
		_, err := upstream.Exec(d.Ctx, insert, "low-seq", testDate)
		d.NoError(err)
		d.InsertPoolRows(testDate, `'third', 'acct', 'EUR', 1, 1, 1, NULL`)

		d.EqualValues(2, d.runDay(exitOK, testDate).Recorded, "an open transaction must not block the run")
		d.runStarter(exitOK, "prune", "--apply")
		d.NoError(upstream.Commit(d.Ctx))
		late := d.getStatus(testDate)
		d.Equal(model.Waiting, late.State)
		d.EqualValues(1, late.Waiting)
		d.Contains(d.runStarter(exitOK, "prune", "--apply").Stdout, "Removed 0 ")

		d.runSetup("--sweep", everySecondCron)
		d.waitUntilSettled(testDate)
		settled := d.getStatus(testDate)
		d.Equal(model.Counts{Recorded: 3}, settled.Counts)
		d.Greater(settled.Revision, late.Revision)
	})
}

func TestVerify(t *testing.T) {
	t.Parallel()

	t.Run("escapes_control_characters", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.InsertPoolRows(testDate, `E'escape\x1b[2J', 'acct', 'EUR', 1, 0, 0, NULL`)
		d.runDay(exitOK, testDate)
		d.Exec(`UPDATE daybook.statements SET debits = 1`)
		findings := d.runStarter(exitFailure, "verify", testDate.String()).Stdout
		d.Contains(findings, "escape")
		d.NotContains(findings, "\x1b")
	})

	t.Run("reports_missing_and_altered_statements", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		d.LoadPool(mixedPool)
		before := d.runDay(exitOpenExceptions, testDate)
		missing, altered := mixedPool.BuildStatement(49).ID, mixedPool.BuildStatement(6).ID
		d.Exec(`DELETE FROM daybook.statements WHERE id = $1`, missing)
		d.Exec(`UPDATE daybook.statements SET details = '{}' WHERE id = $1`, altered)

		found := map[string]string{}
		verification := d.runStarter(exitFailure, "verify", testDate.String(), "--json").Stdout
		for _, f := range decodeJSON[struct{ Findings []db.DamagedStatement }](d, verification).Findings {
			found[*f.ID] = f.Condition
		}
		d.Equal(map[string]string{missing: "missing", altered: "altered"}, found)

		d.Exec(`DELETE FROM daybook.statements WHERE id = $1`, altered)
		seen := len(d.hook.listProcessedIDs())
		d.Greater(d.runDay(exitOpenExceptions, testDate, "--again").Revision, before.Revision)
		d.ElementsMatch([]string{missing, altered}, d.hook.listProcessedIDs()[seen:])
		d.requireRecordedOnce(mixedPool)
	})
}

func TestPrunePreservesCountsAndReferencedRows(t *testing.T) {
	d := newDeployment(t)
	d.startDefaultWorker("eu")
	d.LoadPool(mixedPool)
	before := d.runDay(exitOpenExceptions, testDate)
	countPoolRows := func() int64 { return d.QueryValue[int64](`SELECT count(*) FROM daybook.pool`) }
	lost := mixedPool.BuildStatement(1900).ID
	d.Exec(`DELETE FROM daybook.statements WHERE id = $1`, lost)

	d.Contains(d.runStarter(exitOK, "prune").Stdout, "would remove 1979 ")
	d.runStarter(exitOK, "prune", "--apply", "--older-than", "36500d")
	d.Equal(before.Pool, countPoolRows())
	d.runStarter(exitOK, "prune", "--apply", "--limit", "100")
	d.Equal(before.Pool-100, countPoolRows())
	d.runStarter(exitOK, "prune", "--apply")
	d.Equal(before.Exceptions+1, countPoolRows())

	d.runDay(exitOpenExceptions, testDate, "--again")
	d.requireRecordedOnce(mixedPool)
	d.Equal(before.Pool, d.getStatus(testDate).Pool)

	resent := mixedPool.BuildStatement(3)
	d.NoError(d.DB.ImportRows(d.Ctx, func(add db.AddRowFunc) error { return add(&resent, "") }))
	d.InsertPoolRows(testDate, `'late', 'acct', 'EUR', 1, 1, 1, NULL`)
	after := d.runDay(exitOpenExceptions, testDate)
	d.Equal(
		model.Counts{Recorded: before.Recorded + 1, Duplicates: before.Duplicates + 1, Exceptions: before.Exceptions},
		after.Counts,
	)

	d.Exec(`DELETE FROM daybook.statements WHERE id = $1`, mixedPool.BuildStatement(1901).ID)
	d.Contains(d.runStarter(exitFailure, "verify", testDate.String()).Stdout, "its pool row is pruned")
}

func TestExceptionDecisions(t *testing.T) {
	t.Parallel()

	t.Run("are_audited_and_survive_reruns", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.InsertPoolRows(testDate, `'a', 'acct', 'EUR', 1, 0, 0, NULL`, `'b', 'acct', 'EUR', 1, 0, 0, NULL`,
			`'a', 'acct', 'EUR', 2, 0, 0, '{"v": 2.0}'`, `'b', 'acct', 'EUR', 2, 0, 0, NULL`, // rows 3 and 4
			`'c', NULL, 'EUR', 1, 0, 0, NULL`, `'d', 'acct', 'EUX', 1, 0, 0, NULL`)
		before := d.runDay(exitOpenExceptions, testDate)
		d.Regexp(`opening +1\.00 +2\.00 +differs`, d.runStarter(exitOK, "exceptions", "show", "3").Stdout)

		d.runStarter(exitBadInput, "exceptions", "replace", "3")
		d.runStarter(exitBadInput, "exceptions", "replace", "5", "--reason", "an invalid row cannot be stored")
		d.runStarter(exitOK, "exceptions", "replace", "3", "--reason", "the bank corrected it", "--by", "on-call")
		d.runStarter(exitBadInput, "exceptions", "keep", "3", "--reason", "it is closed")
		d.runStarter(exitOK, "exceptions", "keep", "4", "--reason", "sent in error")
		d.runStarter(exitOK, "exceptions", "dismiss", "5", "--reason", "a test row")
		decided := d.getStatus(testDate)
		d.Equal(before.Counts, decided.Counts)
		d.EqualValues(1, decided.OpenExceptions)
		d.Greater(decided.Revision, before.Revision)
		d.runStarter(exitOpenExceptions, "status", "--check")
		d.Regexp(`(?s)on-call.*the bank corrected it.*opening +1\.00 +2\.00`,
			d.runStarter(exitOK, "exceptions", "show", "3").Stdout)
		d.runStarter(exitOK, "verify", testDate.String())

		d.InsertPoolRows(testDate, `'d', 'acct', 'EUR', 1, 0, 0, NULL`, `'a', 'acct', 'EUR', 2, 0, 0, '{"v": 2}'`)
		d.Exec(`DELETE FROM daybook.statements WHERE id = 'a'`)
		d.Equal(model.Counts{Recorded: 3, Duplicates: 1, Exceptions: 4}, d.runDay(exitOK, testDate, "--again").Counts)
		d.Equal("a 2.00, b 1.00, d 1.00",
			d.QueryValue[string](`SELECT string_agg(id || ' ' || opening, ', ' ORDER BY id) FROM daybook.statements`))
		var resolutions []string
		for _, e := range d.listExceptions("--all") {
			resolutions = append(resolutions, e.Resolution)
		}
		d.Equal([]string{"replaced", "kept", "dismissed", "corrected"}, resolutions)
		d.runStarter(exitOK, "verify", testDate.String())
		d.runStarter(exitOK, "status", "--check")
	})
}
