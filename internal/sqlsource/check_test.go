package sqlsource_test

import (
	"testing"

	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/testutil"
)

func (f *fixture) checkQuery(query *sqlsource.Query) (sqlsource.CheckResult, error) {
	return query.Check(f.Ctx, scope, scope)
}

func TestCheck(t *testing.T) {
	t.Run("rejects_invalid_query_without_writing", func(t *testing.T) {
		f := newFixture(t, `
		CREATE TABLE ledger (id text, day date);
		CREATE TABLE secret (LIKE ledger);
		INSERT INTO ledger VALUES ('existing', '2026-01-15');
		CREATE FUNCTION delete_rows(date) RETURNS SETOF text LANGUAGE sql AS 'DELETE FROM ledger RETURNING id'`)
		url := f.createReaderURL("ledger").String()
		for sql, expected := range map[string]string{
			`SELECT id FROM secret WHERE day = $1`:                               "permission denied",
			`SELECT id FROM ledger WHERE day = $1 AND id > $2`:                   "it uses $2",
			`SELECT id FROM ledger WHERE day = $1 FOR UPDATE`:                    "read-only transaction",
			`DELETE FROM ledger WHERE day = $1 RETURNING id`:                     "read-only transaction",
			`WITH d AS (DELETE FROM ledger WHERE day = $1 RETURNING id) TABLE d`: "read-only transaction",
			`SELECT delete_rows($1) AS id`:                                       "read-only transaction",
			`SELECT id, $1 - 1 AS business_date FROM ledger`:                     "another day",
		} {
			_, err := f.checkQuery(f.newQuery(url, sql))
			f.ErrorContains(err, expected, sql)
			f.True(sqlsource.IsPermanent(err), sql)
		}
	})

	t.Run("accepts_valid_query_after_sampling", func(t *testing.T) {
		f := newFixture(t, `CREATE TABLE ledger (id text)`)
		for _, sql := range []string{
			`SELECT generate_series(1, 1e15::bigint) AS id, $1 AS business_date`,
			`SELECT pg_sleep(3600)::text AS id, $1 AS business_date`,
			`SELECT id FROM ledger WHERE extract(day FROM $1) = 1`, // the server cannot infer the type of this $1
		} {
			t.Run(sql, func(t *testing.T) {
				t.Parallel()
				f := &fixture{testutil.NewFixtureFor(t, f.Deployment)}
				result, err := f.checkQuery(f.newQuery(f.URL(), sql))
				f.NoError(err)
				f.Equal(sqlsource.CheckResult{Zone: "UTC"}, result)
			})
		}
	})

	t.Run("fails_on_lock_timeout", func(t *testing.T) {
		f := newFixture(t, `CREATE TABLE ledger (id text)`)
		_, err := f.BeginTx().Exec(f.Ctx, `LOCK ledger`)
		f.NoError(err)

		_, err = f.checkQuery(f.newQuery(f.URL(), `SELECT undefined_column AS id FROM ledger WHERE $1 IS NOT NULL`))
		f.ErrorIs(err, sqlsource.ErrLocked)
	})

	t.Run("validates_open_day_after_cutoff_change", func(t *testing.T) {
		f := newFixture(t, `CREATE TABLE ledger (id text, booked_at timestamptz)`)
		query := f.newQuery(f.URL(), `SELECT id FROM ledger WHERE booked_at::date = $1`)
		_, err := query.Check(f.Ctx, scope, newScope(t, "17:00", "UTC"))
		f.ErrorContains(err, "daybook:confirm calendar-date")
	})
}
