package db_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// ledger is a source's contents for testDate and the following days. Each day is a list such as "a 100, b 5". Each row
// has an ID, its credits and an optional account, which defaults to "acct". A row may also be a bare ID.
type ledger []string

var ledgerOrigin = db.Origin{Name: "the ledger"}

func (l ledger) getLastDate() statement.Date { return testDate.AddDays(len(l) - 1) }

// newLister returns the source's listing of one day.
func (l ledger) newLister(listed statement.Date) db.Lister { return l.newListerFrom(testDate, listed) }

// newListerFrom is [ledger.newLister] for a ledger that begins on the date first.
func (l ledger) newListerFrom(first, listed statement.Date) db.Lister {
	return newUTCLister(func(add db.AddRowFunc) error {
		for row := range strings.SplitSeq(l[int(listed.Time().Sub(first.Time()).Hours())/24], ", ") {
			fields := strings.Fields(row)
			if len(fields) == 0 {
				continue
			}
			s := statement.Statement{ID: fields[0], Date: listed}
			if len(fields) > 1 {
				populateStatement(&s, fields[1])
			}
			if len(fields) > 2 {
				s.Account = fields[2]
			}
			if err := add(&s, ""); err != nil {
				return err
			}
		}
		return nil
	})
}

func populateStatement(s *statement.Statement, credits string) {
	zero := statement.MustAmount("0")
	s.Account, s.Currency, s.Opening, s.Credits, s.Debits = "acct", "EUR", zero, statement.MustAmount(credits), zero
}

// recordLedger lists and runs each of the ledger's days.
func (f *fixture) recordLedger(l ledger) {
	for i := range l {
		f.listAndRun(testDate.AddDays(i), l.newLister(testDate.AddDays(i)))
	}
}

func (f *fixture) openReconciliation(filter db.StatementFilter) model.Restatement {
	f.Exec(`UPDATE daybook.settings SET source = true`)
	r, err := f.DB.OpenReconciliation(f.Ctx, filter, "reconciler")
	f.NoError(err)
	return r
}

func (f *fixture) insertSourceRows(r model.Restatement, listed statement.Date, l ledger) error {
	return f.DB.InsertSourceRows(
		f.Ctx, model.ReconciledDay{Restatement: r, Date: listed}, ledgerOrigin, l.newLister(listed))
}

// compareListedBatches compares every batch that the reconciliation has so far.
func (f *fixture) compareListedBatches(r model.Restatement) {
	listed, err := f.DB.GetListingProgress(f.Ctx, r)
	f.NoError(err)
	for n := range listed.Batches {
		f.NoError(f.previewBatch(model.PreviewBatch{Restatement: r, Batch: n + 1}))
	}
}

func (f *fixture) finishReconciliation(r model.Restatement) db.RestatementReport {
	f.compareListedBatches(r)
	f.NoError(f.DB.FinishReconciliation(f.Ctx, r))
	return f.getReport(r.Number)
}

// reconcileWithFilter performs the steps of the workflow Reconcile.
func (f *fixture) reconcileWithFilter(filter db.StatementFilter, l ledger) db.RestatementReport {
	r := f.openReconciliation(filter)
	for listed := filter.From; !listed.After(filter.To); listed = listed.AddDays(1) {
		f.NoError(f.insertSourceRows(r, listed, l))
		f.compareListedBatches(r)
	}
	return f.finishReconciliation(r)
}

func (f *fixture) reconcileLedger(l ledger) db.RestatementReport {
	return f.reconcileWithFilter(db.StatementFilter{From: testDate, To: l.getLastDate()}, l)
}

func (f *fixture) applyAndVoid(number int) error {
	return f.DB.ApplyRestatement(f.Ctx, db.ApplyOptions{Number: number, Void: true, Actor: "applier", Reason: "a test"})
}

func (f *fixture) voidStatements(ids ...string) error {
	_, err := f.DB.VoidStatements(f.Ctx, ids, onCallAuthor)
	return err
}

// formatCounts formats the nonzero counts of a reconciliation, such as "1 added, 2 unchanged".
func formatCounts(f db.RestatementReport) string {
	counts := []string{
		fmt.Sprint(f.Added, " added"), fmt.Sprint(f.Changed, " changed"), fmt.Sprint(f.Gone, " gone"),
		fmt.Sprint(f.Unchanged, " unchanged"), fmt.Sprint(f.Rejected, " rejected"), fmt.Sprint(f.Decided, " decided"),
		fmt.Sprint(len(f.OverridingIDs), " overriding"), fmt.Sprint(f.Skipped, " skipped"),
	}
	return strings.Join(slices.DeleteFunc(counts, func(count string) bool { return count[0] == '0' }), ", ")
}

// readLedger returns the stored statements of dayCount days from testDate, as a ledger.
func (f *fixture) readLedger(dayCount int) ledger {
	return f.QueryValue[[]string](`
		SELECT array_agg((
		    SELECT coalesce(string_agg(described, ', ' ORDER BY id), '')
		    FROM daybook.statements, concat_ws(' ', id, trim_scale(credits), nullif(account, 'acct')) AS described
		    WHERE business_date = $1::date + n
		) ORDER BY n)
		FROM generate_series(0, $2 - 1) AS n`, testDate, dayCount)
}

// newMirroredFixture is [newPooledFixture] with a consumer named "mirror", which [fixture.requireConsistent] reads.
func newMirroredFixture(t *testing.T) *fixture {
	f := newPooledFixture(t)
	f.Exec(`SELECT daybook.subscribe('mirror')`)
	return f
}

// requireConsistent requires that the mirror equals the statements, and that each of dayCount days is settled, has no
// damage, and has counts that add up to its current and pruned pool rows.
func (f *fixture) requireConsistent(dayCount int) {
	f.Exec(`SELECT mirror_changes('mirror', 100000)`)
	f.Empty(f.QueryValue[[]string](`SELECT mirror_differs('mirror')`))
	for i := range dayCount {
		d := f.GetDay(testDate.AddDays(i))
		rows := f.QueryValue[int64](`SELECT count(*) FROM daybook.pool WHERE business_date = $1`, d.Date) + d.Pruned
		f.Equal([]int64{rows, rows}, []int64{d.Pool, d.Recorded + d.Duplicates + d.Exceptions})
		f.Equal(model.Settled, d.State)
		f.Empty(f.verifyDay(d.Date))
		f.True(
			f.QueryValue[bool](
				`SELECT daybook.count_arrived_from_receipts($1) = daybook.count_arrived_from_statements($1)
		                         OR (SELECT had_deletions FROM daybook.day_totals WHERE business_date = $1)`,
				d.Date,
			),
		)
	}
}

// dumpRows returns every row of some tables, by table. columns maps each table to the columns to read.
func (f *fixture) dumpRows(columns map[string]string) map[string][]string {
	rows := map[string][]string{}
	for table, names := range columns {
		rows[table] = f.QueryValue[[]string](
			`SELECT ARRAY(SELECT ROW(` + names + `)::text FROM ` + table + ` ORDER BY 1)`,
		)
	}
	return rows
}

// reconcileEmptySource reconciles the days from first to last with a source that has no rows.
func (f *fixture) reconcileEmptySource(first, last statement.Date) {
	r := f.openReconciliation(db.StatementFilter{From: first, To: last})
	for date := first; !date.After(last); date = date.AddDays(1) {
		day := model.ReconciledDay{Restatement: r, Date: date}
		f.NoError(f.DB.InsertSourceRows(f.Ctx, day, ledgerOrigin, newUTCLister(newFeed())))
	}
	f.finishReconciliation(r)
}

// listDifferingRestatements returns the reconciliation of each day that differs from the source, by date.
func (f *fixture) listDifferingRestatements() (numbers []int) {
	days, err := f.DB.ListDifferingDays(f.Ctx)
	f.NoError(err)
	for _, day := range days {
		numbers = append(numbers, day.Restatement)
	}
	return numbers
}

// acceptDifferences accepts the differences with the given IDs, or all of them if there are none.
func (f *fixture) acceptDifferences(number int, ids ...string) (int64, error) {
	return f.DB.AcceptDifferences(f.Ctx, number, ids, onCallAuthor)
}

// reconcileAndApplyAutomatically reconciles l, applies what needs no operator, and returns the resulting report.
func (f *fixture) reconcileAndApplyAutomatically(l ledger) db.RestatementReport {
	number := f.reconcileLedger(l).Number
	for range 2 { // a retry must change nothing
		f.NoError(f.DB.ApplyAutomatically(f.Ctx, []int{number}))
	}
	return f.getReport(number)
}
