package db_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func TestPass(t *testing.T) {
	t.Parallel()

	t.Run("lowest_valid_seq_wins_for_any_batch_split", func(t *testing.T) {
		f := newPooledFixture(t)
		for seed := range 8 * *caseMultiplier {
			random, date := rand.New(rand.NewPCG(uint64(seed), 0)), testDate.AddDays(seed)
			batchRows, routing := 1+random.IntN(70), []string{"load", "region"}[random.IntN(2)]
			f.Exec(`UPDATE daybook.settings SET batch_rows = $1, routing = $2`, batchRows, routing)
			var expected model.Counts
			winners, ids := map[string]string{}, 1+random.IntN(200)
			if seed%4 == 3 {
				ids = 1e9 // so that no ID repeats
			}
			f.NoError(f.DB.ImportRows(f.Ctx, func(add db.AddRowFunc) error {
				for range 150 {
					s := sample.Pool{Date: date}.BuildStatement(random.IntN(ids))
					s.Region = []string{"eu", "us", ""}[random.IntN(3)]
					winner, exists := winners[s.ID]
					invalid := ""
					switch {
					case random.IntN(5) == 0:
						invalid = "marked"
						expected.Exceptions++
					case !exists:
						winners[s.ID] = s.Region
						expected.Recorded++
					case winner == s.Region:
						expected.Duplicates++
					default:
						expected.Exceptions++
					}
					f.NoError(add(&s, invalid))
				}
				return nil
			}))

			f.Equal(expected, f.runFullPass(date).Counts, "seed %d", seed)
			stored := map[string]string{}
			f.NoError(
				f.DB.ExportStatements(
					f.Ctx,
					db.StatementFilter{From: date, To: date},
					func(s *statement.Statement) error {
						stored[s.ID] = s.Region
						return nil
					},
				),
			)
			f.Equal(winners, stored, "seed %d", seed)
		}
	})

	t.Run("limits_batches_by_rows_and_bytes", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`UPDATE daybook.settings SET batch_rows = 1000, batch_bytes = 1000000`)
		f.Exec(`INSERT INTO daybook.pool (id, business_date, details)
		        SELECT CASE WHEN n % 3 = 0 THEN 'the same' ELSE n::text END, $1,
		               CASE WHEN n BETWEEN 5000 AND 5030 THEN to_jsonb(repeat('x', 300000)) END
		        FROM generate_series(1, 9000) AS n`, testDate)
		f.EqualValues(9000, f.planFullPass(testDate).Rows)
		largest := f.QueryValue[[]int](`
			SELECT ARRAY[max(count), max(sum)]
			FROM daybook.batches,
			     LATERAL (SELECT count(*), sum(size) FROM daybook.list_pool_rows(business_date, seqs)) AS batch`)
		f.Less(largest[0], 1100)
		f.Less(largest[1], 1_400_000)
	})

	t.Run("plan_is_idempotent_and_rejects_older_request", func(t *testing.T) {
		f := newPooledFixture(t)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 10})
		first := f.planFullPass(testDate)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 10, Seed: 1})
		repeated, err := f.DB.PlanPass(f.Ctx, "run", model.PassRequest{Date: testDate, RequestedAt: f.now})
		f.NoError(err)
		f.Equal(first, repeated)

		old := f.now
		f.runFullPass(testDate)
		_, err = f.DB.PlanPass(f.Ctx, "run", model.PassRequest{Date: testDate, RequestedAt: old})
		f.ErrorIs(err, db.ErrStale)
		late := model.PassRequest{Date: testDate, RequestedAt: f.now.Add(time.Second), IfUnsettled: true}
		loser, err := f.DB.PlanPass(f.Ctx, "another", late)
		f.NoError(err)
		f.Zero(loser.PassNumber)
		f.Equal(2, f.QueryValue[int](`SELECT count(*) FROM daybook.passes`))
	})

	t.Run("retried_write_returns_first_receipt", func(t *testing.T) {
		f := newPooledFixture(t)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 100, Duplicates: 1})
		plan := f.planFullPass(testDate)
		first, second := f.readBatch(testDate, plan, 1), f.readBatch(testDate, plan, 1)
		receipt := f.writeBatch(first)
		f.Equal(model.Counts{Recorded: 100, Duplicates: 1}, receipt.Counts)

		written, err := f.DB.WriteBatch(f.Ctx, second, "us")
		f.NoError(err)
		f.Equal(receipt, written.Receipt)
		stored, err := f.DB.ReadBatch(f.Ctx, first.Batch, second)
		f.NoError(err)
		f.Equal(&receipt, stored)
	})

	t.Run("write_superseded_in_flight_stores_nothing", func(t *testing.T) {
		f := newPooledFixture(t)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 100})
		batch := f.readBatch(testDate, f.planFullPass(testDate), 1)

		successor := f.BeginTx()
		_, err := successor.Exec(f.Ctx, `SELECT daybook.plan_pass($1, 'successor', $2, false, false, NULL)`, testDate,
			f.now.Add(time.Second))
		f.NoError(err)
		wrote := make(chan error, 1)
		go func() { _, err := f.DB.WriteBatch(f.Ctx, batch, "eu"); wrote <- err }()
		f.waitForBlockOrResult(wrote)
		f.NoError(successor.Commit(f.Ctx))

		f.ErrorIs(<-wrote, db.ErrStale)
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.statements`))
	})

	t.Run("settle_requires_receipt_for_every_batch", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET batch_rows = 10`)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 20})
		plan := f.planFullPass(testDate)
		f.writeBatch(f.readBatch(testDate, plan, 1))
		_, err := f.DB.SettlePass(f.Ctx, testDate, plan.PassID)
		f.ErrorIs(err, db.ErrStale)

		short := f.readBatch(testDate, plan, 2)
		short.Rows, short.Flags = short.Rows[1:], nil
		_, err = f.DB.WriteBatch(f.Ctx, short, "eu")
		f.ErrorIs(err, db.ErrChanged)
	})

	t.Run("in_flight_retry_does_not_override_decision", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`
			INSERT INTO daybook.pool (id, business_date, currency, opening, credits, debits)
			VALUES ('a', $1, 'EUR', 1, 1, 1)`, testDate)
		f.runFullPass(testDate)
		plan := f.planFullPass(testDate)
		retry := f.readBatch(testDate, plan, 1)
		retry.Rows[0].Invalid, retry.Rows[0].Statement.Account = "", "filled in by a Processor"
		f.NoError(f.decideRow(retry.Rows[0].Seq, "dismissed"))

		_, err := f.DB.WriteBatch(f.Ctx, retry, "eu")
		f.ErrorIs(err, db.ErrChanged)
		f.Equal(model.Counts{}, f.writeBatch(f.readBatch(testDate, plan, 1)).Counts)
		_, err = f.DB.SettlePass(f.Ctx, testDate, plan.PassID)
		f.NoError(err)
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.statements`))
	})
}
