package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/alarm"
)

func (d *deployment) listBreaks(expectedStatus int, date string) []db.Break {
	d.T.Helper()
	return decodeJSON[struct{ Breaks []db.Break }](d,
		d.runStarter(expectedStatus, "verify", date, "--continuity", "--json").Stdout).Breaks
}

// waitForContinuityCheck waits until testDate has breakCount breaks and the continuity workflow has completed.
func (d *deployment) waitForContinuityCheck(breakCount int) {
	d.T.Helper()
	d.WaitForQuery(`SELECT daybook.count_breaks($1) = $2`, testDate, breakCount)
	d.NoError(d.Temporal.GetWorkflow(d.Ctx, "continuity", "").Get(d.Ctx, nil))
}

func TestContinuity(t *testing.T) {
	t.Parallel()

	t.Run("break_raises_one_alarm_and_fails_verify", func(t *testing.T) {
		d := newDeployment(t, "continuity = true")
		r := d.startWebhookReceiver()
		d.startWorker("eu", r.env)
		d.Exec(`INSERT INTO daybook.pool (business_date, id, account, currency, opening, credits, debits)
	        VALUES ($1, 'before', 'acct', 'EUR', 0, 1314, 0)`, testDate.AddDays(-30))
		d.runDay(exitOK, testDate.AddDays(-30))
		d.InsertPoolRows(testDate, `'wrong', 'acct', 'EUR', 5000000, 0, 0, NULL`)
		d.runDay(exitOK, testDate)

		d.Contains(d.waitForAlarm(r, alarm.Continuity), "2026-01-15 has 1 new continuity break")
		d.Equal(new(int64(1)), d.getStatus(testDate).Breaks)
		d.Contains(d.runStarter(exitOK, "status", testDate.String()).Stdout, "has 1 continuity break")
		d.Contains(
			d.runStarter(exitFailure, "status", "--check", "--grace", "48h").Stdout,
			"2026-01-15 has 1 continuity break",
		)
		d.Contains(d.runStarter(exitOK, "breaks", "list").Stderr, "Other days have open breaks")
		d.NotContains(d.runStarter(exitOK, "breaks", "list", testDate.String()).Stderr, "Other days")
		d.runStarter(exitOK, "verify", testDate.String())
		found := d.listBreaks(exitFailure, testDate.String())
		d.Equal(
			[]string{"wrong", "acct", "1314.00"},
			[]string{found[0].ID, found[0].Account, *found[0].PreviousClosing},
		)
		d.NotContains(d.dumpHistories(), "acct")

		d.InsertPoolRows(testDate, `'wrong', 'acct', 'EUR', 1314, 0, 0, NULL`)
		d.runDay(exitOpenExceptions, testDate)
		d.waitForContinuityCheck(1)
		d.runStarter(exitOK, "exceptions", "replace", "--date", testDate.String(), "--reason", "the opening was wrong")
		d.waitForContinuityCheck(0)
		d.Empty(d.listBreaks(exitOK, testDate.String()))
		const alarms = "WorkflowId STARTS_WITH 'alarm-2026-01-15-continuity'"
		d.waitForWorkflowCount(1, alarms)
		d.EqualValues(1, d.countWorkflows(alarms))
	})

	t.Run("disabled_check_runs_only_on_demand", func(t *testing.T) {
		d := newDeployment(t, "continuity = false")
		d.startWorker("eu")
		d.InsertPoolRows(testDate, `'a', 'acct', 'EUR', 1, 0, 0, NULL`, `'b', 'acct', 'EUR', 2, 0, 0, NULL`)
		d.Nil(d.runDay(exitOK, testDate).Breaks)
		_, err := d.Temporal.DescribeWorkflow(d.Ctx, "continuity", "")
		d.ErrorContains(err, "not found")
		d.Len(d.listBreaks(exitFailure, testDate.String()), 1)
	})

	t.Run("detects_overlapping_bank_exports", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		const opening = ":20:X\n:25:acct\n:28C:1\n:60F:C260113EUR7,00\n:61:2601140114C3,00NTRFNONREF\n"
		d.runStarter(exitOK, "import", d.writeTempFile("first.sta", opening+":62F:C260114EUR10,00\n-\n"),
			d.writeTempFile("second.sta", opening+":61:2601150115D1,00NTRFNONREF\n:62F:C260115EUR9,00\n-\n"))
		d.runStarter(exitOK, "backfill", "2026-01-14", "2026-01-15")
		d.Empty(d.listBreaks(exitOK, "2026-01-14"))
		d.Len(d.listBreaks(exitFailure, "2026-01-15"), 1)
	})

	t.Run("detects_statement_sent_under_two_ids", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		writeDownload := func(id string) string {
			const amount = `<Amt Ccy="EUR">%d</Amt><CdtDbtInd>CRDT</CdtDbtInd>`
			const balance = `<Bal><Tp><Cd>%s</Cd></Tp>` + amount + `<Dt><Dt>2026-01-15</Dt></Dt></Bal>`
			return d.writeTempFile(
				id+".xml",
				fmt.Sprintf(`<BkToCstmrStmt><Stmt><Id>%s</Id><Acct><Id><IBAN>acct</IBAN></Id></Acct>`+
					balance+balance+`<Ntry>`+amount+`</Ntry></Stmt></BkToCstmrStmt>`, id, "OPBD", 7, "CLBD", 10, 3),
			)
		}
		d.runStarter(exitOK, "import", writeDownload("morning"), writeDownload("noon"))
		d.runDay(exitOK, testDate)
		d.Len(d.listBreaks(exitFailure, testDate.String()), 1)
	})
}

func TestExceptionsSummaryAndBulkDecisions(t *testing.T) {
	d := newDeployment(t, "batch_rows = 5000")
	d.startWorker("eu")
	const send = `INSERT INTO daybook.pool (business_date, id, account, currency, opening, credits, debits, details)
	              SELECT $1, n::text, n::text, 'EUR', 0, CASE WHEN n = 4321 THEN $2::integer ELSE 100 END, 0, $3
	              FROM generate_series(1, 6000) AS n`
	d.Exec(send, testDate, 100, nil)
	for range 2 {
		d.Exec(send, testDate, 100_000, `{"resent": true}`)
	}
	d.InsertPoolRows(testDate, `'bad', 'acct', 'EUR', 1.001, 0, 0, NULL`, `'worse', 'acct', 'EUR', 2.002, 0, 0, NULL`)
	d.EqualValues(6002, d.runDay(exitOpenExceptions, testDate).OpenExceptions)

	var lines []string
	summary := d.runStarter(exitOK, "exceptions", "summary", "--json").Stdout
	for _, g := range decodeJSON[[]db.ExceptionGroup](d, summary) {
		lines = append(
			lines,
			fmt.Sprint(g.Exceptions, " ", g.Kind, g.Differs, derefOrEmpty(g.LargestDifference), " ", g.Example),
		)
	}
	d.Equal(
		[]string{
			"5999 conflict[details]0.00 6001",
			"2 invalid[] 18001",
			"1 conflict[credits closing details]99900.00 10321",
		},
		lines,
	)

	decide := func(status int, line string) string {
		return d.runStarter(status, strings.Fields("exceptions --date "+testDate.String()+" "+line)...).Stdout
	}
	d.Contains(decide(exitOK, "replace --only-differs details --dry-run"),
		"5999 exceptions would be closed as replaced, and 3 would stay open")
	d.Contains(decide(exitOK, "replace --only-differs details --reason resent"),
		"closed 5999 exceptions as replaced, leaving 3 open")
	d.Contains(decide(exitOK, "replace --only-differs details --reason resent"), "closed 0 exceptions")
	d.Contains(
		decide(exitOK, "dismiss --kind invalid --reason junk"),
		"closed 2 exceptions as dismissed, leaving 1 open",
	)
	d.Equal([]string{"credits", "closing", "details"}, d.listExceptions()[0].Differs)
	for _, invalid := range []string{
		"keep", "keep 1 --reason x", "keep --kind odd --reason x",
		"keep --only-differs id --reason x", "keep --only-differs= --reason x",
	} {
		decide(exitBadInput, invalid)
	}
	d.Contains(decide(exitOK, "keep --only-differs credits,details --reason typo"),
		"closed 1 exception as kept, leaving 0 open")
	d.Equal(
		"600000.00 5999",
		d.QueryValue[string](`SELECT sum(credits) || ' ' || count(details) FROM daybook.statements`),
	)
	d.runStarter(exitOK, "verify", testDate.String())
}
