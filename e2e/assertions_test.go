package e2e

import (
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

// requireRecordedOnce requires the result of a fault-free run: the counts that pool specifies, and each of its
// statements stored once and unchanged.
func (d *deployment) requireRecordedOnce(pool sample.Pool) {
	d.T.Helper()
	actual := d.getStatus(pool.Date)
	d.Equal(model.Settled, actual.State)
	d.Equal(model.Counts{
		Recorded:   int64(pool.Statements),
		Duplicates: int64(pool.Duplicates),
		Exceptions: int64(pool.Conflicts + pool.Invalid),
	}, actual.Counts)
	d.Equal(actual.Exceptions, actual.OpenExceptions)
	var handled int64
	for _, rows := range actual.Regions {
		handled += rows
	}
	d.Equal(actual.Pool, handled)

	var sent []statement.Statement
	for i := range pool.Statements {
		sent = append(sent, pool.BuildStatement(i))
	}
	d.requireStored(pool.Date, sent)
}

func (d *deployment) requireStored(date statement.Date, expected []statement.Statement) {
	d.T.Helper()
	formatStatement := func(s *statement.Statement) string {
		return fmt.Sprintln(s.Account, s.Currency, s.Region, s.Opening, s.Credits, s.Debits, s.Closing)
	}
	// Query the table directly, so that the check does not depend on the export code.
	rows := d.QueryValue[[]statement.Statement](`
		SELECT coalesce(json_agg(json_build_object(
		    'id', id, 'account', account, 'currency', currency, 'region', region,
		    'opening', opening::text, 'credits', credits::text, 'debits', debits::text, 'closing', closing::text
		)), '[]')
		FROM daybook.statements
		WHERE business_date = $1`, date)
	stored := map[string]string{}
	for i := range rows {
		stored[rows[i].ID] = formatStatement(&rows[i])
	}
	d.Equal(len(expected), len(rows))
	for i := range expected {
		d.Equal(formatStatement(&expected[i]), stored[expected[i].ID], expected[i].ID)
	}
	verification, err := check.VerifyDay(d.Ctx, d.newOperations(), check.VerifyInput{First: date})
	d.NoError(err)
	if verification.Err() != nil { // log each affected statement's history
		const selectDamagedIDs = `SELECT array_agg(coalesce(id, '')) FROM daybook.verify_day($1)`
		for _, id := range d.QueryValue[[]string](selectDamagedIDs, date) {
			d.T.Log(d.tryStarter("show", id).Stdout)
		}
	}
	d.NoError(verification.Err())
}

// listFailedChecks runs doctor, and returns the names of the failed checks. On the shared PostgreSQL server, which has
// fsync off, it requires that the durability check fails and omits it.
func (d *deployment) listFailedChecks() (names []string) {
	d.T.Helper()
	result := d.tryStarter("doctor", "--json")
	checks := decodeJSON[[]struct {
		Check string
		OK    bool
	}](d, result.Stdout)
	d.NotEmpty(checks)
	for _, check := range checks {
		if !check.OK {
			names = append(names, check.Check)
		}
	}
	expectedStatus := exitOK
	if len(names) > 0 {
		expectedStatus = exitFailure
	}
	d.Equal(expectedStatus, result.Status, result.Stdout)
	if d.Stack.Postgres == testutil.Shared.Postgres {
		d.Contains(names, "durability")
		names = slices.DeleteFunc(names, func(name string) bool { return name == "durability" })
	}
	return names
}

// listProblems runs "status --check", and returns each problem as its date and its kind.
func (d *deployment) listProblems(flags ...string) (found []string) {
	d.T.Helper()
	result := d.tryStarter(append([]string{"status", "--check", "--json"}, flags...)...)
	check := decodeJSON[struct{ Problems []struct{ Date, Kind string } }](d, result.Stdout)
	d.Equal(len(check.Problems) == 0, result.Status == exitOK, result.Stderr)
	for _, problem := range check.Problems {
		found = append(found, problem.Date+" "+problem.Kind)
	}
	return found
}
