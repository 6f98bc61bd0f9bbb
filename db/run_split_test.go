package db_test

import (
	"testing"

	"github.com/daybook/daybook/internal/model"
)

// The pools have few repeated IDs and only small rows, so most rows are split by count, without summing their sizes.
func TestBatchSplitGroupsRowsByID(t *testing.T) {
	for _, c := range []struct {
		name, routing string
		// Each row whose number is a multiple of gapInterval belongs to the next day.
		gapInterval int
	}{
		{"contiguous", "load", 1e6},
		{"with gaps", "load", 7},
		{"by region", "region", 1e6},
		{"by region, with gaps", "region", 7},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newPooledFixture(t)
			f.Exec(`UPDATE daybook.settings SET batch_rows = 40, batch_bytes = 100000, routing = $1`, c.routing)
			// Fifteen IDs occur twice, in different regions. One occurs fifty times, which exceeds the batch size.
			f.Exec(`
				INSERT INTO daybook.pool (id, business_date, region, account, currency, opening, credits, debits)
				SELECT CASE WHEN n % 200 = 0 THEN n - 100 WHEN n % 60 = 1 THEN 1 ELSE n END,
				       $1::date + (n % $2 = 0)::integer, ('{eu, us, NULL}'::text[])[1 + n % 3], 'acct', 'EUR', 0, 0, 0
				FROM generate_series(1, 3000) AS n`, testDate, c.gapInterval)
			rows := f.QueryValue[int64](`SELECT count(*) FROM daybook.pool WHERE business_date = $1`, testDate)

			plan := f.planFullPass(testDate)
			f.Equal(rows, plan.Rows)
			const planned = `daybook.batches, daybook.list_pool_rows(business_date, seqs) AS p`
			f.Equal(rows, f.QueryValue[int64](`SELECT count(DISTINCT seq) FROM `+planned))
			f.LessOrEqual(f.QueryValue[int](`SELECT max(daybook.count_seqs(seqs)) FROM daybook.batches`), 42)
			f.Equal([]string{"1"}, f.QueryValue[[]string](`
				SELECT ARRAY(
				    SELECT id FROM `+planned+` GROUP BY id HAVING count(DISTINCT batch) > 1 OR bool_or(in_order)
				)`))
			f.Zero(f.QueryValue[int](`
				SELECT count(*)
				FROM `+planned+`
				WHERE preferred_region <> CASE WHEN $1 = 'region' THEN coalesce(region, '') ELSE '' END
				  AND (SELECT count(*) FROM daybook.pool WHERE id = p.id) = 1`, c.routing))
			next := 1
			for _, group := range plan.Groups {
				f.Equal(next, group.First, "the batches of a group are numbered consecutively")
				next = group.Last + 1
			}

			f.Equal(model.Settled, f.writeAndSettle(testDate, plan).State)
			f.Zero(f.QueryValue[int](`
				SELECT count(*)
				FROM (SELECT id, min(seq) AS seq FROM daybook.pool WHERE business_date = $1 GROUP BY id) AS first_rows
				FULL JOIN daybook.statements USING (id)
				WHERE seq IS DISTINCT FROM pool_seq`, testDate))
		})
	}
}
