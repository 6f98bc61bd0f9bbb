package db_test

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/retention"
	"github.com/daybook/daybook/statement"
)

// secret is the text that the erasure tests put into details.
const secret = "Zebulon"

// newFeeStatement returns a statement for testDate whose details contain secret, and a fee for
// [fixture.setFeeProcessor].
func newFeeStatement(id, account string, fee int) statement.Statement {
	s := statement.Statement{ID: id, Date: testDate, Details: fmt.Appendf(nil, `{"name": %q, "fee": %d}`, secret, fee)}
	populateStatement(&s, "100")
	s.Account = account
	return s
}

// setFeeProcessor sets a Processor that reads each statement's debits from its details. It rejects a negative fee with
// a reason that quotes the details.
func (f *fixture) setFeeProcessor() {
	f.setProcessor(func(s *statement.Statement) {
		var details struct{ Fee int }
		_ = json.Unmarshal(s.Details, &details) // without details there is no fee
		if s.Debits = statement.MustAmount(fmt.Sprint(details.Fee)); details.Fee < 0 {
			s.Reject("cannot charge " + string(s.Details))
		}
	})
}

func newFeed(rows ...statement.Statement) func(db.AddRowFunc) error {
	return func(add db.AddRowFunc) (err error) {
		for i := 0; i < len(rows) && err == nil; i++ {
			err = add(&rows[i], "")
		}
		return err
	}
}

func (f *fixture) importStatements(rows ...statement.Statement) {
	f.NoError(f.DB.ImportRows(f.Ctx, newFeed(rows...)))
}

// importAndRun imports rows, and runs testDate.
func (f *fixture) importAndRun(rows ...statement.Statement) model.Day {
	f.importStatements(rows...)
	return f.runIncrementalPass(testDate)
}

func (f *fixture) insertSourceStatements(r model.Restatement, rows []statement.Statement) {
	f.NoError(f.DB.InsertSourceRows(
		f.Ctx, model.ReconciledDay{Restatement: r, Date: testDate}, ledgerOrigin, newUTCLister(newFeed(rows...))))
}

// openReconciliationWithRows opens a reconciliation of testDate, for which the source returns rows.
func (f *fixture) openReconciliationWithRows(rows ...statement.Statement) model.Restatement {
	r := f.openReconciliation(db.StatementFilter{From: testDate, To: testDate})
	f.insertSourceStatements(r, rows)
	return r
}

// reconcileAsHousekeeping reconciles testDate as the housekeeping run runID. The source returns rows.
func (f *fixture) reconcileAsHousekeeping(runID string, rows ...statement.Statement) []model.Differences {
	r, err := f.DB.OpenScheduledReconciliation(
		f.Ctx, model.ScheduledReconciliation{RunID: runID, First: testDate, Last: testDate})
	f.NoError(err)
	f.insertSourceStatements(r, rows)
	f.finishReconciliation(r)
	differences, err := f.DB.ReviewReconciliations(f.Ctx, runID)
	f.NoError(err)
	return differences
}

func (f *fixture) tryEraseAccount(account string) retention.EraseResult {
	result, err := retention.EraseDetails(
		f.Ctx,
		f.newDeployment(),
		retention.EraseInput{Account: account, Apply: true, Author: privacyOfficerAuthor},
	)
	f.NoError(err)
	return result
}

var privacyOfficerAuthor = model.Author{Actor: "privacy", Reason: "a request"}

func (f *fixture) eraseAccount(account string) { f.Empty(f.tryEraseAccount(account).Problems) }

// findTablesContaining returns the tables that have this text anywhere in a row.
func (f *fixture) findTablesContaining(text string) []string {
	return f.QueryValue[[]string](`
		SELECT ARRAY(
		    SELECT relname::text
		    FROM pg_class
		    WHERE relnamespace = 'daybook'::regnamespace
		      AND CASE WHEN relkind = 'r' THEN query_to_xml(
		          format('SELECT 1 FROM %s AS t WHERE strpos(t::text, %L) > 0', oid::regclass, $1::text), true, true, ''
		      )::text <> '' END
		    ORDER BY 1
		)`, text)
}

// describeDebits returns the debits of all statements, in the order of their IDs.
func (f *fixture) describeDebits() string {
	return f.QueryValue[string](
		`SELECT string_agg(id || ' ' || trim_scale(debits), ', ' ORDER BY id) FROM daybook.statements`,
	)
}

// runExpiry sets the retention period to 30 days, and runs housekeeping's expiry. It returns the expired days, and the
// blockers of the next day.
func (f *fixture) runExpiry() (expired []statement.Date, blockers string) {
	f.Exec(`UPDATE daybook.settings SET keep_statements = '30d'`)
	for more := true; more; {
		step, err := retention.ExpireDueDays(f.Ctx, f.newDeployment(), f.T.Name()+f.now.String())
		f.NoError(err)
		expired, more = append(expired, step.Expired...), step.HasMore
		for _, message := range step.Blocked {
			blockers = strings.TrimSpace(fmt.Sprintf("%s\n%s %s", blockers, message.Date, message.Text))
		}
	}
	return expired, blockers
}

// closeAndExpire closes the books through a date, and requires that every day up to it expires.
func (f *fixture) closeAndExpire(through statement.Date) {
	f.closeBooks(through)
	expired, blockers := f.runExpiry()
	f.Contains(expired, through, blockers)
}

// listProblemKinds returns the kind of each problem and warning of "starter status --check".
func (f *fixture) listProblemKinds() (kinds []check.ProblemKind) {
	f.Exec(`UPDATE daybook.settings SET since = current_date + 2`) // so that no empty day is due across midnight
	health, err := check.GetHealth(f.Ctx, f.newDeployment(), 0)
	f.NoError(err)
	for _, problem := range append(health.Problems, health.Warnings...) {
		kinds = append(kinds, problem.Kind)
	}
	return kinds
}
