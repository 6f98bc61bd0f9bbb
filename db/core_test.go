package db_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func TestCutoffMatchesSQL(t *testing.T) {
	f := newPooledFixture(t)
	for _, zone := range []string{
		"UTC", "America/New_York", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe",
		"Pacific/Kiritimati", "Etc/GMT+12",
	} {
		for _, at := range []string{"00:00", "01:30", "02:00", "02:30", "11:59", "12:00", "23:30"} {
			f.Exec(`UPDATE daybook.settings SET zone = $1, day_ends = $2`, zone, at)
			rule, err := model.Cutoff{Zone: zone, TimeOfDay: at}.Parse()
			f.NoError(err)
			ends := f.QueryValue[[]time.Time](`
				SELECT array_agg(daybook.day_end($1::date - n) ORDER BY n)
				FROM generate_series(0, 365) AS n`, testDate)
			f.Len(ends, 366)
			for n, end := range ends {
				d := testDate.AddDays(-n)
				f.Equal(end.UTC(), rule.ComputeCutoff(d), "%s at %s %s", d, at, zone)
				f.Equal(d, rule.ComputeLastEndedDate(end))
				f.Equal(d.AddDays(-1), rule.ComputeLastEndedDate(end.Add(-time.Microsecond)))
			}
			f.True(f.QueryValue[bool](`
				SELECT daybook.get_last_ended_day($1) = $2
				   AND daybook.get_last_ended_day($1 - interval '1 us') = $2 - 1`, ends[0], testDate))
		}
	}
}

func TestFlagRuleMatchesSQL(t *testing.T) {
	f := newPooledFixture(t)
	for i, rule := range []flags.Rule{
		{Percent: 1}, {Percent: 3333}, {Percent: 0}, {Percent: flags.All},
		{Percent: 5000, Regions: []string{"eu", "ap"}},
		{Percent: flags.All, MaxAmount: statement.MustAmount("9000.5")},
	} {
		rule.Name, rule.GuardSample = fmt.Sprint("flag-", i), 1
		f.NoError(f.DB.SetFlag(f.Ctx, rule, model.Author{Actor: "test", Reason: "test"}))
		for n := range 40 * *caseMultiplier {
			s := sample.Pool{Date: testDate}.BuildStatement(n)
			switch n % 10 {
			case 0:
				s.Account, s.Region, s.Credits = "", "", statement.Amount{}
			case 1:
				s.Account += "é"
				s.Credits, s.Debits = statement.MustAmount("9000"), statement.MustAmount("0.50")
			}
			inSQL := f.QueryValue[bool](`SELECT daybook.flag_on($1, nullif($2, ''), nullif($3, ''), $4::text::numeric)`,
				rule.Name, s.Account, s.Region, s.Credits.Add(s.Debits))
			f.Equal(rule.IsEnabled(&s), inSQL, "%s for %+v", &rule, s)
		}
	}
	f.False(f.QueryValue[bool](`SELECT daybook.flag_on('flag-3', 'acct', as_of => now() - interval '1 hour')`))
}

func TestUpdateSettingsPreservesConcurrentChange(t *testing.T) {
	f := newPooledFixture(t)
	settings, err := f.DB.GetSettings(f.Ctx)
	f.NoError(err)
	f.LoadPool(sample.Pool{Date: testDate, Statements: 1})
	f.NoError(f.DB.RequireProcessor(f.Ctx))
	desired := settings
	desired.Window++
	f.NoError(f.DB.UpdateSettings(f.Ctx, settings, desired, model.Author{}))
	_, err = f.DB.WriteBatch(f.Ctx, f.readBatch(testDate, f.planFullPass(testDate), 1), "stock")
	f.ErrorIs(err, db.ErrNeedsProcessor)
}

func TestGaugeCache(t *testing.T) {
	f := newPooledFixture(t)
	readGauges := func() model.Gauges {
		counts, err := f.DB.GetGauges(f.Ctx)
		f.NoError(err)
		return *counts
	}
	f.Zero(readGauges().WaitingRows)
	f.insertPoolRow(testDate, "a", "acct")
	f.Exec(`UPDATE daybook.gauges SET counted_at = now() - interval '2 minutes', took = '1 minute'`)
	f.Zero(readGauges().WaitingRows, "the slower a count was, the longer it is reused")

	f.Exec(`UPDATE daybook.gauges SET took = '1 second'`)
	counting, err := f.SQL.Begin(f.Ctx)
	f.NoError(err)
	_, err = counting.Exec(f.Ctx, `SELECT daybook.read_gauges()`)
	f.NoError(err)
	f.Zero(readGauges().WaitingRows, "other callers get the old count and do not wait")
	f.NoError(counting.Commit(f.Ctx))
	f.EqualValues(1, readGauges().WaitingRows)
}

func TestPlanPassTerminatesFrozenLockHolder(t *testing.T) {
	f := newFixture(t)
	// A lock holder counts as frozen after 2 s. Planning checks for one after each of up to ten lock timeouts.
	f.Exec(`ALTER FUNCTION daybook.plan_pass SET lock_timeout = '400ms'`)
	frozen := f.connectAsOwner()
	wire := frozen.PgConn().Frontend()
	wire.Send(&pgproto3.Parse{Query: fmt.Sprintf(`SELECT daybook.lock_day('%s', true)`, testDate)})
	wire.Send(&pgproto3.Bind{})
	wire.Send(&pgproto3.Execute{})
	f.NoError(wire.Flush())
	const lockQuery = `SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND pid = $1`
	f.WaitForQuery(lockQuery, frozen.PgConn().PID())

	f.Equal(model.Settled, f.runFullPass(testDate).State)
	f.False(f.QueryValue[bool](lockQuery, frozen.PgConn().PID()))
}

func TestPlanPassRequiresReadCommitted(t *testing.T) {
	f := newFixture(t)
	f.Exec(`ALTER DATABASE ` + f.Name + ` SET default_transaction_isolation = serializable`)
	f.SQL.Reset()
	_, err := f.SQL.Exec(f.Ctx, `SELECT daybook.plan_pass($1, 'run', now(), false, false, NULL)`, testDate)
	f.ErrorContains(err, "READ COMMITTED")
}

func TestRecountDay(t *testing.T) {
	f := newPooledFixture(t)
	f.LoadPool(sample.Pool{Date: testDate, Statements: 5})
	f.runFullPass(testDate)
	f.Exec(`
		SET LOCAL session_replication_role = replica;
		DELETE FROM daybook.pool WHERE seq = 2;
		DELETE FROM daybook.statements WHERE pool_seq = 2`)
	d, err := f.DB.RecountDay(f.Ctx, testDate)
	f.NoError(err)
	f.EqualValues(-1, d.Waiting)
	f.Equal([]db.DamagedStatement{{Row: new(int64(2)), Condition: "missing"}}, f.verifyDay(testDate))
	pruned, err := f.DB.PruneDay(f.Ctx, testDate, 5, true, model.Author{})
	f.NoError(err)
	f.Zero(pruned)
}
