package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

func TestCloseSourceGuard(t *testing.T) {
	t.Parallel()
	firstOfMonth := testDate.AddDays(-14)

	t.Run("compares_source_days_and_empty_days_of_first_month", func(t *testing.T) {
		f := newPooledFixture(t)
		fedDate := testDate.AddDays(-2)
		f.insertPoolRow(fedDate, "fed", "acct")
		f.runFullPass(fedDate)
		dates, err := f.DB.ListDatesToCompare(f.Ctx, testDate)
		f.NoError(err)
		f.Empty(dates, "the deployment has no source")

		f.recordLedger(ledger{"a 1"})
		dates, err = f.DB.ListDatesToCompare(f.Ctx, testDate)
		f.NoError(err)
		f.Len(dates, 14)
		f.Equal([]statement.Date{firstOfMonth, testDate}, []statement.Date{dates[0], dates[13]})
		f.NotContains(dates, fedDate)
	})

	t.Run("requires_comparison_without_open_difference", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setContinuity(false)
		f.recordLedger(ledger{"a 1"})
		closeDays := func() error {
			days, err := f.DB.ListDaysToClose(f.Ctx, testDate)
			f.NoError(err)
			_, err = f.DB.CloseDays(f.Ctx, db.ClosingPeriod{Through: testDate, Days: days, Seal: "s"}, controllerAuthor)
			return err
		}
		f.reconcileEmptySource(firstOfMonth, testDate.AddDays(-1))
		f.reconcileWithFilter(db.StatementFilter{From: testDate, To: testDate, Account: "acct"}, ledger{"a 1"})
		f.ErrorIs(closeDays(), db.ErrChanged, "only one account has been compared")

		number := f.reconcileLedger(ledger{"a 2"}).Number
		f.ErrorIs(closeDays(), db.ErrChanged, "the day differs")
		f.NoError(f.applyRestatement(number))
		f.NoError(closeDays())
	})
}
