package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/operations/closing"
)

// startLedgerDays records 15 and 16 January from a table, in which each day has the statements of accounts A and B.
// Later commands use the owner's login.
func (d *deployment) startLedgerDays() {
	d.Exec(`
		CREATE TABLE ledger (account text, booked_on date, credits numeric);
		INSERT INTO ledger
		SELECT account, '2026-01-15'::date + n, 1 FROM unnest('{A, B}'::text[]) AS account, generate_series(0, 1) AS n;
		GRANT SELECT ON ledger TO PUBLIC`)
	d.startDefaultWorker("eu", `DAYBOOK_SOURCE_QUERY=
		SELECT booked_on || '-' || account AS id, account, 'EUR' AS currency, 0 AS opening, credits, 0 AS debits
		FROM ledger
		WHERE booked_on = $1`)
	d.runStarter(exitOK, "backfill", "2026-01-15", "2026-01-16")
}

// runClose closes the days up to through, and returns the result with the date and kind of each problem.
func (d *deployment) runClose(status int, through string) (result closing.Result, problems []string) {
	d.T.Helper()
	output := d.runStarter(status, "close", through, "--reason", "month end", "--json").Stdout
	result = decodeJSON[closing.Result](d, output)
	for _, problem := range result.Problems {
		problems = append(problems, fmt.Sprint(problem.Date, " ", problem.Kind))
	}
	return result, problems
}

func TestCloseReconciles(t *testing.T) {
	t.Parallel()

	t.Run("records_new_id_and_refuses_until_change_is_accepted", func(t *testing.T) {
		d := newDeploymentWithRoles(t)
		d.startLedgerDays()
		d.Exec(`INSERT INTO ledger VALUES ('C', '2026-01-15', 100);
		        UPDATE ledger SET credits = 5 WHERE (account, booked_on) = ('A', '2026-01-16')`)

		d.useRole("controller")
		_, problems := d.runClose(exitFailure, "2026-01-16")
		d.Equal([]string{"2026-01-16 source_differs"}, problems)
		d.Equal(problems, d.listProblems())
		accept := []string{"restate", "accept", "1", "2026-01-16-A", "--reason", "the ledger is wrong"}
		d.Contains(d.runStarter(exitFailure, accept...).Stderr, "permission denied")

		d.useRole("operator")
		d.runStarter(exitBadInput, "restate", "accept", "1", "--reason", "no ID")
		d.Contains(d.runStarter(exitOK, accept...).Stderr, "Accepted 1 difference")
		d.Empty(d.listProblems())

		d.useRole("controller")
		closed, _ := d.runClose(exitOK, "2026-01-16")
		d.Equal("104.00", closed.Totals[0].Credits)
		d.False(closed.SkippedReconcile)
	})

	t.Run("refuses_unlisted_day_of_first_month", func(t *testing.T) {
		d := newDeployment(t)
		d.startLedgerDays()
		d.Exec(`INSERT INTO ledger VALUES ('A', '2026-01-03', 100)`)
		result, problems := d.runClose(exitFailure, "2026-01-16")
		d.Equal([]string{"2026-01-03 source_differs"}, problems)
		d.Contains(result.Problems[0].Text, "was never listed")

		d.runStarter(exitOK, "backfill", "2026-01-03", "2026-01-03")
		closed, _ := d.runClose(exitOK, "2026-01-16")
		d.Equal("104.00", closed.Totals[0].Credits)
	})

	t.Run("skip_is_audited_and_covers_only_its_own_days", func(t *testing.T) {
		d := newDeployment(t)
		d.startLedgerDays()
		d.Exec(`DELETE FROM ledger`)
		_, problems := d.runClose(exitFailure, "2026-01-16")
		d.Equal([]string{"2026-01-15 source_differs", "2026-01-16 source_differs"}, problems)

		skipped := d.runStarter(exitOK, "close", "2026-01-15", "--skip-reconcile", "--reason", "archived")
		d.Contains(skipped.Stdout, "have not been compared with the source")
		d.Contains(skipped.Stderr, "2026-01-15 is known to differ")
		repeated, _ := d.runClose(exitOK, "2026-01-15")
		d.True(repeated.SkippedReconcile)
		d.True(slices.ContainsFunc(strings.Split(d.runStarter(exitOK, "audit").Stdout, "\n"), func(line string) bool {
			return strings.Contains(line, "skip reconcile") && strings.Contains(line, "archived")
		}))
		d.Equal([]string{"2026-01-16 source_differs"}, d.listProblems())

		d.runStarter(exitOK, "reopen", "2026-01-15", "--reason", "a test")
		d.Equal(problems, d.listProblems())
	})

	t.Run("closes_nothing_if_source_fails", func(t *testing.T) {
		d := newDeployment(t)
		d.startLedgerDays()
		d.Exec(`DROP TABLE ledger`)
		d.Contains(d.runStarter(exitFailure, "close", "2026-01-16", "--reason", "month end").Stderr, "--skip-reconcile")
		d.False(d.getStatus(testDate).Closed)
	})
}
