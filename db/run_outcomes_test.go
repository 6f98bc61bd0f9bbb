package db_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
)

// dumpStatementsWithTimestamps returns every column of every statement.
func (f *fixture) dumpStatementsWithTimestamps() string {
	return f.QueryValue[string](`SELECT string_agg(s::text, E'\n' ORDER BY id) FROM daybook.statements AS s`)
}

func (f *fixture) listOpenExceptions() []db.Exception {
	open, err := f.DB.ListExceptions(f.Ctx, testDate, false, 100)
	f.NoError(err)
	f.NotEmpty(open)
	return open
}

func TestRowOutcome(t *testing.T) {
	t.Parallel()

	t.Run("different_value_conflicts_and_different_format_does_not", func(t *testing.T) {
		f := newPooledFixture(t)
		f.InsertPoolRows(testDate, `'a', 'acct', 'EUR', 100.0, 5, 2, '{"n": 1.5, "to": ["x"]}'`)
		f.runFullPass(testDate)
		before := f.dumpStatementsWithTimestamps()

		f.InsertPoolRows(testDate, `'a', 'acct', 'EUR', 100.00, 5.000, 2, '{"to": ["x"], "n": 1.50}'`,
			`'a', 'acct', 'EUR', 100.01, 5, 2, '{"n": 1.5, "to": ["x"]}'`,
			`'a', 'acct', 'USD', 100.0, 5, 2, '{"n": 1.5, "to": ["x"]}'`,
			`'a', 'other', 'EUR', 100.0, 5, 2, '{"n": 1.5, "to": ["x"]}'`,
			`'a', 'acct', 'EUR', 100.0, 5, 2, '{"n": 1.5, "to": ["y"]}'`,
			`'a', 'acct', 'EUR', 100.0, 5, 2, NULL`)
		f.Equal(model.Counts{Recorded: 1, Duplicates: 1, Exceptions: 5}, f.runFullPass(testDate).Counts)
		for _, e := range f.listOpenExceptions() {
			f.Equal("conflict", e.Kind)
		}
		f.Equal(before, f.dumpStatementsWithTimestamps())
	})

	t.Run("invalid_rows_become_exceptions", func(t *testing.T) {
		f := newFixture(t)
		bad := map[string]string{
			`'acct', 'ZZZ', 1, 1, 1, NULL`:                                        "unknown currency",
			`'acct', 'JPY', 1.5, 1, 1, NULL`:                                      "too many decimals",
			`'acct', 'EUR', 1, -1, 1, NULL`:                                       "negative",
			`'acct', 'EUR', 'NaN', 1, 1, NULL`:                                    "not an amount",
			`'acct', 'EUR', 1, 'Infinity', 1, NULL`:                               "not an amount",
			`'acct', 'EUR', 1e131071, 1e-16383, 1, NULL`:                          "not an amount",
			`'acct', 'EUR', 1, 1, 1e-19, NULL`:                                    "digits",
			`NULL, 'EUR', 1, 1, 1, NULL`:                                          "no account",
			`repeat('a', 5000), 'EUR', 1, 1, 1, NULL`:                             "longer than",
			`'acct', 'EUR', 1, 1, 1, '{"n": 1e100000}'`:                           "digits",
			`'acct', 'EUR', 1, 1, 1, to_jsonb(repeat('x', 20000000))`:             "past the limit",
			`'acct', 'EUR', 1, 1, 1, (repeat('[', 99) || repeat(']', 99))::jsonb`: "nested",
		}
		expected := map[string]string{"": "no id", strings.Repeat("i", 2000) + "…": "longer than"}
		f.InsertPoolRows(testDate, `'', 'acct', 'EUR', 1, 1, 1, NULL`,
			`repeat('i', 9000), 'acct', 'EUR', 1, 1, 1, NULL`)
		for row, reason := range bad {
			id := "bad-" + strconv.Itoa(len(expected))
			expected[id] = reason
			f.InsertPoolRows(testDate, "'"+id+"', "+row)
		}
		f.InsertPoolRows(
			testDate,
			`E'fine\x1b[2J''); DROP TABLE x; --', 'acct', 'KWD', -0.001, 99999999999999999999, 0, '"text"'`,
		)

		f.Equal(model.Counts{Recorded: 1, Exceptions: int64(len(expected))}, f.runFullPass(testDate).Counts)
		for _, e := range f.listOpenExceptions() {
			f.Equal("invalid", e.Kind)
			f.Contains(expected, e.ID)
			f.Contains(e.Reason, expected[e.ID])
		}
		f.Equal("99999999999999999998.999", f.QueryValue[string](`SELECT closing::text FROM daybook.statements`))
	})

	t.Run("lowest_seq_wins_regardless_of_row_size", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET batch_bytes = 100000`)
		f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits, details)
		        SELECT id, $1, 'large', 'EUR', 0, 0, 0, to_jsonb(repeat('x', 100000))
		        FROM unnest('{a, b}'::text[]) AS id`, testDate)
		f.insertPoolRow(testDate, "a", "small")
		f.insertPoolRow(testDate, "b", "small")
		f.runFullPass(testDate)
		f.Equal([]string{"large 0", "large 0"}, []string{f.describeStatement("a"), f.describeStatement("b")})
	})
}
