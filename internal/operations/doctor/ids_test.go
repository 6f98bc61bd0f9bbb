package doctor

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestCheckIDs(t *testing.T) {
	t.Parallel()

	t.Run("warns_of_scattered_ids_when_index_exceeds_memory", func(t *testing.T) {
		t.Parallel()
		for _, c := range []struct {
			name string
			// id is an SQL expression of the day index d and the account number n.
			id        string
			scattered bool
		}{
			{"random", `md5(d || '/' || n)`, true},
			{"account first", `n || '-' || d`, true},
			{"date first", `d || '-' || md5(n::text)`, false},
			{"region, then date", `n % 2 || '-' || d || '-' || n`, false},
			{"random until the last day", `CASE WHEN d = 2 THEN '2-' ELSE '' END || md5(d || '/' || n)`, false},
		} {
			t.Run(c.name, func(t *testing.T) {
				f := optest.NewFixture(t)
				oversizedKey := db.KeySize{Bytes: 3 << 30, MemoryBytes: 1 << 30}
				f.Empty(checkIDSpread(f.Ctx, f.Deployment, oversizedKey), "no day has run")
				for d := range 3 {
					f.Exec(`
					INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
					SELECT `+c.id+`, $1::date + d, n, 'EUR', 0, 0, 0
					FROM (SELECT $2::integer) AS given (d), generate_series(1, 1000) AS n`, optest.Jan15, d)
					f.NoError(f.RunPass(optest.Jan15.AddDays(d)))
				}
				f.Exec(`ANALYZE daybook.statements`)
				key, err := f.DB.GetKeySize(f.Ctx)
				f.NoError(err)
				f.Greater(key.Bytes, int64(3000*16), "an index entry has at least 16 bytes")
				f.Empty(checkIDs(f.Ctx, f.Deployment), "the key fits into memory")

				found := checkIDSpread(f.Ctx, f.Deployment, oversizedKey)
				if !c.scattered {
					f.Empty(found)
					return
				}
				f.Len(found, 1)
				f.True(found[0].OK && found[0].Warning)
				f.Regexp(`IDs of 2026-01-17 .* \(3072 MB against 1024 MB\)`, found[0].Message)
			})
		}
	})

	t.Run("does_not_block_on_locked_small_index", func(t *testing.T) {
		f := optest.NewFixture(t)
		tx, err := f.SQL.Begin(f.Ctx)
		f.NoError(err)
		_, err = tx.Exec(f.Ctx, `REINDEX TABLE daybook.statements`)
		f.NoError(err)
		f.Empty(checkIDs(f.Ctx, f.Deployment))
		f.NoError(tx.Rollback(f.Ctx))
	})
}
