package e2e

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil"
)

func TestImport(t *testing.T) {
	t.Parallel()

	t.Run("prints_same_warnings_as_dry_run", func(t *testing.T) {
		d := newDeployment(t)
		file := d.writeTempFile("pool.csv",
			"id;business_date;account;currency;opening;credit;debit;scale\na;03.04.2062;Zo\xeb;KWD;1.000;0;0;3\n")
		dryRunOutput, importOutput := d.runStarter(
			exitOK,
			"import",
			"--dry-run",
			file,
		).Stdout, d.runStarter(
			exitOK,
			"import",
			file,
		).Stderr
		for _, warning := range []string{
			"--encoding", "--decimal", "--date-order", "no column for credits, debits",
			"1 statement would be invalid", "future (2062-04-03)", `"scale" looks as if it qualifies an amount`,
		} {
			d.Contains(dryRunOutput, warning)
			d.Contains(importOutput, warning)
		}
		d.Empty(d.runStarter(exitOK, "import", "../examples/pool.csv").Stderr)
	})

	t.Run("derived_opening_corrects_invalid_statement", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		file := d.writeTempFile("bank.sta", ":20:X\n:25:A\n:28C:7\n:61:260115C2,50NTRF\n:62F:C260115EUR12,50\n")
		d.Contains(d.runStarter(exitOK, "import", file).Stderr, "--derive-opening")
		d.runDay(exitOpenExceptions, testDate)
		d.Contains(d.runStarter(exitOK, "exceptions", "list").Stdout, "has no opening balance")
		d.Contains(d.runStarter(exitOK, "exceptions", "show", "1").Stdout, "--derive-opening")

		for range 2 {
			d.Contains(d.runStarter(exitOK, "import", "--derive-opening", file).Stderr, "always adds up")
			d.runDay(exitOK, testDate)
		}
		d.Equal(model.Counts{Recorded: 1, Duplicates: 1, Exceptions: 1}, d.getStatus(testDate).Counts)
		d.NotContains(d.runStarter(exitOK, "exceptions", "list").Stdout, "has no opening balance")
		d.Equal(1, d.QueryValue[int](`SELECT count(*) FROM daybook.statements WHERE opening = 10`))
	})
}

func TestSetAsideQuarantinesFarFutureRows(t *testing.T) {
	d := newDeployment(t)
	d.startDefaultWorker("eu")
	d.InsertPoolRows(testDate, `'real', 'acct', 'EUR', 1, 0, 0, NULL`)
	d.runDay(exitOK, testDate)
	d.Exec(`
		INSERT INTO daybook.pool (id, business_date)
		SELECT 'typo-' || n, date '2062-01-01' + n FROM generate_series(0, 19) AS n`)
	d.Exec(`INSERT INTO daybook.pool (id, business_date) VALUES ('soon', current_date + 3)`)

	listed := d.runStarter(exitOK, "status")
	d.Contains(listed.Stdout, testDate.String())
	d.Contains(listed.Stderr, "20 days far in the future, up to 2062-01-20")
	d.Equal(20, strings.Count(d.runStarter(exitFailure, "status", "--check").Stdout, "is far in the future"))

	d.runStarter(exitBadInput, "exceptions", "set-aside", "2062-01-01")
	d.Contains(
		d.runStarter(
			exitBadInput,
			"exceptions",
			"set-aside",
			testDate.String(),
			"2062-12-31",
			"--reason",
			"typo",
		).Stderr,
		"has begun",
	)
	d.runStarter(exitOK, "expect", "2062-01-20", "1")
	d.Equal(19,
		strings.Count(d.runStarter(exitOK, "exceptions", "set-aside", "2062-01-01", "2062-12-31", "--dry-run").Stdout,
			"would set aside"))
	d.runStarter(exitFailure, "status", "--check")
	d.runStarter(exitOK, "exceptions", "set-aside", "2062-01-01", "2062-12-31", "--reason", "a mistyped year", "--by",
		"night shift")
	d.EqualValues(1, d.getStatus(testutil.MustParseDate("2062-01-20")).Waiting)
	d.runStarter(exitOK, "status", "--check")

	d.Equal(model.Counts{Exceptions: 1}, d.getStatus(testutil.MustParseDate("2062-01-05")).Counts)
	shown := d.runStarter(exitOK, "show", "typo-4").Stdout
	d.Contains(shown, "a mistyped year")
	d.Contains(shown, "night shift")
	d.Equal(22, d.QueryValue[int](`SELECT count(*) FROM daybook.pool`))
}
