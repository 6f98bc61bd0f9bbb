package closing

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/internal/seal"
)

// recordBalance records a statement of one account that opens and closes at balance, dayOffset days after Jan15.
func (f *fixture) recordBalance(dayOffset, balance int) {
	date := optest.Jan15.AddDays(dayOffset)
	f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
	        VALUES ($1, $2, 'acct', 'EUR', $3, 0, 0)`, date.String(), date, balance)
	f.NoError(f.RunPass(date))
}

func TestCloseContinuity(t *testing.T) {
	t.Parallel()
	jan16 := optest.Jan15.AddDays(1)

	t.Run("unchecked_break_blocks_closing_until_accepted", func(t *testing.T) {
		f := newFixture(t)
		f.recordBalance(0, 10)
		f.recordBalance(1, 99)

		f.Equal([]string{"2026-01-16 continuity"}, f.listCloseBlockers(jan16))
		f.NoError(f.closeDays(optest.Jan15).Err(), "the break is after the closing date")
		_, err := f.DB.AcceptBreaks(f.Ctx, jan16, nil, optest.OnCall)
		f.NoError(err)
		f.NoError(f.closeDays(jan16).Err())
	})

	t.Run("stale_break_does_not_block_closing", func(t *testing.T) {
		f := newFixture(t)
		f.recordBalance(0, 10)
		f.recordBalance(2, 99)
		f.NoError(f.DB.CheckContinuity(f.Ctx, jan16.AddDays(1)))
		f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
		        VALUES ('late', $1, 'acct', 'EUR', 10, 89, 0)`, jan16)
		f.NoError(f.RunPass(jan16))

		f.NoError(f.closeDays(jan16.AddDays(1)).Err())
	})

	t.Run("checks_external_statement_inserted_after_check", func(t *testing.T) {
		f := newFixture(t)
		f.recordBalance(0, 10)
		f.recordBalance(1, 10)
		f.NoError(f.DB.CheckContinuity(f.Ctx, jan16))
		f.Exec(`INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
		        VALUES ('external', $1, 'acct', 'EUR', 99, 0, 0, 99)`, jan16)

		f.Equal([]string{"2026-01-16 continuity"}, f.listCloseBlockers(jan16))
	})

	t.Run("ignores_break_while_disabled_or_in_closed_day", func(t *testing.T) {
		f := newFixture(t)
		f.recordBalance(0, 10)
		f.recordBalance(1, 99)
		f.Exec(`UPDATE daybook.settings SET continuity = false`)
		f.NoError(f.closeDays(jan16).Err())

		f.Exec(`UPDATE daybook.settings SET continuity = true`)
		f.NoError(f.closeDays(jan16.AddDays(1)).Err())
	})

	t.Run("database_rejects_stale_check_and_open_break", func(t *testing.T) {
		f := newFixture(t)
		f.recordBalance(0, 10)
		f.recordBalance(1, 99)
		days, err := f.DB.ListDaysToClose(f.Ctx, jan16)
		f.NoError(err)
		period := db.ClosingPeriod{Through: jan16, Days: days, Sealed: []seal.Day{}, Seal: seal.Compute(nil, jan16)}

		_, err = f.DB.CloseDays(f.Ctx, period, optest.OnCall)
		f.ErrorIs(err, db.ErrChanged, "the check is stale")

		f.NoError(f.DB.CheckContinuity(f.Ctx, jan16))
		_, err = f.DB.CloseDays(f.Ctx, period, optest.OnCall)
		f.ErrorIs(err, db.ErrChanged, "the break is open")

		_, err = f.DB.AcceptBreaks(f.Ctx, jan16, nil, optest.OnCall)
		f.NoError(err)
		_, err = f.DB.CloseDays(f.Ctx, period, optest.OnCall)
		f.NoError(err)
	})
}
