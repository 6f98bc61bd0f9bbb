package db_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/statement"
)

func (f *fixture) getListingScope(date statement.Date) model.ListingScope {
	scope, err := f.DB.GetListingScope(f.Ctx, date)
	f.NoError(err)
	return scope
}

// newQueryLister lists a day with the built-in SQL source, on the test's database.
func (f *fixture) newQueryLister(date statement.Date, sql string) db.Lister {
	query, err := sqlsource.New("the URL", f.SQL.Config().ConnString(), sql)
	f.NoError(err)
	return func(add db.AddRowFunc) (string, error) {
		return query.List(f.Ctx, f.getListingScope(date), func(s *statement.Statement) error {
			s.Date = date
			return add(s, s.Rejection())
		})
	}
}

// boundsConditions are the two documented predicates that select a day by its bounds.
var boundsConditions = []string{
	`booked_at >= daybook.day_end($1 - 1) AND booked_at < daybook.day_end($1)`,
	`booked_at >= current_setting('daybook.day_start')::timestamptz
	 AND booked_at < current_setting('daybook.day_end')::timestamptz`,
}

func TestListingScope(t *testing.T) {
	t.Parallel()

	t.Run("assigns_each_row_to_one_day_across_cutoff_changes", func(t *testing.T) {
		t.Parallel()
		const days = 7
		zones := []string{
			"UTC", "America/New_York", "America/Santiago", "Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe",
			"Pacific/Kiritimati", "Pacific/Pago_Pago",
		}
		cutoffs := []string{"00:00", "02:15", "11:45", "12:00", "17:00", "23:45"}
		// Each of these weeks has a daylight saving transition in some of the zones.
		weeks := []string{"2026-03-05", "2026-03-26", "2026-04-02", "2025-09-04", "2025-10-02", "2025-10-24"}

		for seed := range 6 * *caseMultiplier {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				f, random := newPooledFixture(t), rand.New(rand.NewPCG(uint64(seed), 0))
				first, err := statement.ParseDate(weeks[random.IntN(len(weeks))])
				f.NoError(err)
				// Every possible boundary has a row. Its details show the time zone that the query ran in.
				ledger := fmt.Sprintf(`
					SELECT extract(epoch FROM booked_at)::bigint AS id, 'acct' AS account, 'EUR' AS currency,
					       0 AS opening, 0 AS credits, 0 AS debits, to_jsonb(booked_at) AS details
					FROM generate_series('%s 00:00Z'::timestamptz, '%s 00:00Z', '15 minutes') AS booked_at`,
					first.AddDays(-3), first.AddDays(days+3))
				run := func(n int) {
					query := ledger + " WHERE " + boundsConditions[random.IntN(len(boundsConditions))]
					f.listAndRun(first.AddDays(n), f.newQueryLister(first.AddDays(n), query))
				}

				// Each day is run once, in any order, and then two of them again.
				for _, n := range append(random.Perm(days), random.Perm(days)[:2]...) {
					if random.IntN(3) > 0 {
						f.Exec(`UPDATE daybook.settings SET zone = $1, day_ends = $2`,
							zones[random.IntN(len(zones))], cutoffs[random.IntN(len(cutoffs))])
					}
					run(n)
				}

				start, end := f.getListingScope(first).StartsAt, f.getListingScope(first.AddDays(days-1)).EndsAt
				var expected []int64
				for at := start; at.Before(end); at = at.Add(15 * time.Minute) {
					expected = append(expected, at.Unix())
				}
				f.Greater(len(expected), 96*(days-3))
				f.Equal(expected, f.QueryValue[[]int64](`SELECT array_agg(id::bigint ORDER BY id) FROM daybook.pool`))
				f.Equal(len(expected), f.QueryValue[int](`
					SELECT count(*)
					FROM daybook.statements
					WHERE to_timestamp(id::bigint) <@ tstzrange(daybook.day_end(business_date - 1),
					                                            daybook.day_end(business_date))`))
			})
		}
	})

	t.Run("concurrent_cutoff_change_preserves_bounds", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1`, testDate)
		before := f.getListingScope(testDate)
		listing := f.BeginTx()
		_, err := listing.Exec(f.Ctx,
			`SELECT daybook.begin_listing($1, 'run', now(), false, NULL, 'eu')`, testDate)
		f.NoError(err)

		changed := make(chan error, 1)
		go func() {
			_, err := f.SQL.Exec(f.Ctx, `UPDATE daybook.settings SET day_ends = '17:00'`)
			changed <- err
		}()
		f.waitForBlockOrResult(changed)
		f.NoError(listing.Commit(f.Ctx))
		f.NoError(<-changed)
		after := f.getListingScope(testDate)
		f.Equal([]time.Time{before.StartsAt, before.EndsAt}, []time.Time{after.StartsAt, after.EndsAt})
	})

	t.Run("preserves_listed_zone_or_server_default", func(t *testing.T) {
		f := newPooledFixture(t)
		f.relistAndRun("a 1")
		f.Exec(`UPDATE daybook.settings SET zone = 'Asia/Tokyo'`)
		f.Equal([]string{"UTC", "Asia/Tokyo"},
			[]string{f.getListingScope(testDate).ResolveZone(), f.getListingScope(testDate.AddDays(1)).ResolveZone()})

		old := testDate.AddDays(-1)
		_, pass := f.beginListingForDate(old)
		f.Equal("Asia/Tokyo", f.getListingScope(old).ResolveZone(), "an unfinished listing must not fix the zone")
		f.Exec(`SELECT daybook.finish_listing($1, $2, $3, 'eu', 'a query', NULL, _zone => NULL)`, old, pass.PassNumber,
			pass.Token)
		f.Equal(
			[]string{"", "UTC", ""},
			[]string{
				f.getListingScope(old).ResolveZone(),
				f.getListingScope(testDate).ResolveZone(),
				f.getListingScope(testDate.AddDays(1)).ResolveZone(),
			},
		)
	})
}
