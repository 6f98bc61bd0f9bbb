package db_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/statement"
)

func TestAmountEncoding(t *testing.T) {
	t.Parallel()

	t.Run("round_trips_exactly", func(t *testing.T) {
		f := newPooledFixture(t)
		texts := rapid.StringMatching(`-?(0|[1-9][0-9]{0,19}|10{0,19})(\.([0-9]{1,18}|0{0,17}1))?`)
		var sent []string
		f.NoError(f.DB.ImportRows(f.Ctx, func(add db.AddRowFunc) error {
			for seed := range 3000 {
				sent = append(sent, texts.Example(seed))
				s := statement.Statement{ID: sent[seed], Date: testDate, Opening: statement.MustAmount(sent[seed])}
				f.NoError(add(&s, ""))
			}
			return nil
		}))
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.pool WHERE opening IS DISTINCT FROM id::numeric`))

		rows := f.readBatch(testDate, f.planFullPass(testDate), 1).Rows
		f.Len(rows, len(sent))
		for i, row := range rows {
			f.Equal(statement.MustAmount(sent[i]).String(), row.Statement.Opening.String())
		}
	})

	t.Run("out_of_range_number_invalidates_row", func(t *testing.T) {
		f := newPooledFixture(t)
		numbers := []string{
			"NaN",
			"Infinity",
			"-Infinity",
			"1e20",
			"-1e131071",
			"1e-21",
			"1e-16383",
			strings.Repeat("7", 131072) + ".5",
		}
		f.Exec(`INSERT INTO daybook.pool (id, business_date, opening) SELECT 'a', $1, unnest($2::text[])::numeric`,
			testDate, append(numbers, "-1e-19", "-0.000", "5."+strings.Repeat("0", 100)))

		rows := f.readBatch(testDate, f.planFullPass(testDate), 1).Rows
		for _, row := range rows[:len(numbers)] {
			f.Equal("opening: NaN, infinity or a number with too many digits is not an amount", row.Invalid)
		}
		rest := rows[len(numbers):]
		f.Contains(rest[0].Invalid, `"-0.0000000000000000001" has more than`)
		f.Equal("0 5", fmt.Sprint(rest[1].Statement.Opening, rest[2].Statement.Opening))
	})
}

func TestDigest(t *testing.T) {
	t.Parallel()

	t.Run("matches_sql_implementation", func(t *testing.T) {
		f := newPooledFixture(t)
		text := rapid.StringMatching(`[a-z][ -~é€😀\n\t]{0,20}`)
		f.NoError(f.DB.ImportRows(f.Ctx, func(add db.AddRowFunc) error {
			for seed := range 500 {
				s := sample.Pool{Date: testDate}.BuildStatement(seed)
				s.ID, s.Account = fmt.Sprint(text.Example(seed), seed), text.Example(seed+1000)
				if s.Opening, s.Closing = s.Opening.Neg(), (statement.Amount{}); seed%2 == 0 {
					quoted, err := json.Marshal(s.Account)
					f.NoError(err)
					s.Region, s.Details = "", fmt.Appendf(nil, `{"z": %s, "a": [1.50, 1e2]}`, quoted)
				}
				f.NoError(add(&s, ""))
			}
			return nil
		}))
		f.EqualValues(500, f.runFullPass(testDate).Recorded)
		findings, err := f.DB.VerifyDay(f.Ctx, testDate)
		f.NoError(err)
		f.Empty(findings)
	})

	// Stored digests must be stable across releases. These two were computed independently, with sha256sum.
	t.Run("matches_golden_values", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, region, opening, credits, debits)
		        VALUES ('a', $1, 'acct', 'EUR', 'eu', -100.50, 20.00, 0)`, testDate)
		f.runFullPass(testDate)
		f.Equal("5cf84132af66e58d86997b618004edf1 127d44ca971e960efb6ffa7c8d415d34",
			f.QueryValue[string](`
				SELECT encode(input_digest, 'hex') || ' ' || encode(row_digest, 'hex')
				FROM daybook.statements`))
	})
}
