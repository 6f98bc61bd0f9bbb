package db_test

import (
	"testing"
	"time"

	"github.com/daybook/daybook/internal/model"
)

func TestExpectedCount(t *testing.T) {
	t.Parallel()

	t.Run("ignores_resends_and_corrections", func(t *testing.T) {
		f := newPooledFixture(t)
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 3, model.Author{Actor: "feeder"}))
		f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
		        SELECT id, $1, 'acct', currency, 0, 0, 0
		        FROM (VALUES ('a', 'ZZZ'), ('a', 'EUR'), ('a', 'EUR'), ('a', 'USD'), ('b', 'ZZZ'), ('b', 'ZZZ'))
		            AS sent (id, currency)`, testDate)
		f.EqualValues(1, f.runFullPass(testDate).Shortfall)
	})

	t.Run("counts_foreign_and_replaced_statements_once", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
		        SELECT unnest('{equal, other}'::text[]), $1, 'acct', 'EUR', 0, 0, 0, 0`, testDate)
		f.insertPoolRow(testDate, "equal", "acct")
		f.insertPoolRow(testDate, "equal", "acct")
		f.insertPoolRow(testDate, "other", "changed")
		f.insertPoolRow(testDate, "own", "acct")
		f.insertPoolRow(testDate, "own", "changed")
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 4, model.Author{Actor: "feeder"}))
		f.EqualValues(1, f.runFullPass(testDate).Shortfall)
		f.NoError(f.decideOldest("replaced"))
		f.NoError(f.decideOldest("replaced"))
		f.EqualValues(1, f.runFullPass(testDate).Shortfall)
	})

	t.Run("counts_id_recorded_after_deletion_once", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate, "a", "first")
		f.runIncrementalPass(testDate)
		_, err := f.DB.PruneDay(f.Ctx, testDate, 1, true, model.Author{})
		f.NoError(err)
		f.Exec(`TRUNCATE daybook.statements`) // stores no copy to restore from
		f.insertPoolRow(testDate, "a", "first")
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 2, model.Author{Actor: "feeder"}))
		d := f.runIncrementalPass(testDate)
		f.EqualValues(2, d.Recorded)
		f.EqualValues(1, d.Shortfall)
	})
}

func TestQuarantineRows(t *testing.T) {
	f := newPooledFixture(t)
	far := testDate.AddDays(36500)
	send := func(id string) {
		f.Exec(`
			INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
			VALUES ($1, $2, 'acct', 'XAU', 1.2345, 0, 0)`, id, far)
	}
	setAside := func() int64 {
		rows, err := f.DB.QuarantineRows(f.Ctx, far, model.Author{Actor: "me", Reason: "a mistake"})
		f.NoError(err)
		return rows
	}
	send("wrong")
	send("sent again")
	f.EqualValues(2, setAside())
	f.Zero(setAside())
	f.False(f.QueryValue[bool](`SELECT daybook.is_settled($1)`, far))

	f.Exec(`SELECT daybook.expect($1, 2)`, far)
	f.Equal(2, f.QueryValue[int](`SELECT shortfall FROM daybook.get_day($1)`, far),
		"quarantined rows must not count as arrived")

	send("sent again")
	f.now = time.Now()
	for _, d := range []model.Day{f.runIncrementalPass(far), f.runFullPass(far)} {
		f.Equal(model.Settled, d.State)
		f.Equal(model.Counts{Recorded: 1, Exceptions: 2}, d.Counts)
		f.Zero(d.OpenExceptions)
		f.EqualValues(1, d.Shortfall)
	}
	f.Equal("sent again 1.2345",
		f.QueryValue[string](`SELECT string_agg(id || ' ' || closing, ',') FROM daybook.statements`))
	f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.verify_day($1)`, far))
}
