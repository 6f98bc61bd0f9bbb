package sqlsource_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

var (
	date  = testutil.MustParseDate("2026-01-15")
	scope = model.ListingScope{Date: date, StartsAt: date.Time(), EndsAt: date.AddDays(1).Time(), DefaultZone: "UTC"}
)

func TestMain(m *testing.M) { testutil.Main(m, localstack.Options{NoTemporal: true}) }

// fixture is a source database, which does not have Daybook's schema.
type fixture struct{ *testutil.Fixture }

// newFixture creates a source database and executes each of setupSQL in it.
func newFixture(t *testing.T, setupSQL ...string) *fixture {
	f := &fixture{testutil.NewEmptyFixture(t)}
	for _, sql := range setupSQL {
		f.Exec(sql)
	}
	return f
}

// createReaderURL creates a non-superuser login with privileges on table only, and returns its URL.
func (f *fixture) createReaderURL(table string) *url.URL {
	login := "reader_" + strings.ToLower(rand.Text())
	f.Exec(fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD 'secret'; GRANT ALL ON %s TO %[1]s`, login, table))
	address, err := url.Parse(f.URL())
	f.NoError(err)
	address.User = url.UserPassword(login, "secret")
	return address
}

func (f *fixture) newQuery(url, sql string) *sqlsource.Query {
	query, err := sqlsource.New("the URL", url, sql)
	f.NoError(err)
	return query
}

// newUndatedQuery returns a query that is confirmed not to depend on the day.
func (f *fixture) newUndatedQuery(url, sql string) *sqlsource.Query {
	return f.newQuery(url, sql+` /* daybook:confirm no-date */`)
}

func (f *fixture) listStatements(query *sqlsource.Query) (listed []statement.Statement, err error) {
	_, err = query.List(f.Ctx, scope, func(s *statement.Statement) error {
		clone := *s
		clone.Details = bytes.Clone(s.Details) // the query reuses its memory for the next row
		listed = append(listed, clone)
		return nil
	})
	return listed, err
}

func (f *fixture) requireSQLState(code string, err error) {
	var pgErr *pgconn.PgError
	f.ErrorAs(err, &pgErr)
	f.Equal(code, pgErr.Code, pgErr.Message)
}

func TestList(t *testing.T) {
	t.Run("ignores_date_style_and_trims_char_padding", func(t *testing.T) {
		f := newFixture(t, `
		CREATE TABLE ledger (
		    id bigint, business_date date, account char(20), currency char(3), region text,
		    opening numeric(12, 4), credits integer, debits text, closing numeric, details jsonb);
		INSERT INTO ledger VALUES
		    (1, '2026-01-15', 'ACCT 1', 'EUR', 'eu ', 1.5, 2, '0.25', 3.25, '{"a": 1}'),
		    (2, '2026-01-15', ' ', NULL, '', NULL, NULL, '', NULL, NULL),
		    (3, '2026-01-16', 'ACCT 3', 'EUR', 'eu', 0, 0, '0', 0, NULL);
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET DateStyle = German', current_database()); END $$`)
		query := f.newQuery(f.URL(), `SELECT * FROM ledger WHERE business_date = $1 ORDER BY id; -- a comment`)

		listed, err := f.listStatements(query)
		f.NoError(err)
		f.Len(listed, 2)
		s := listed[0]
		f.Empty(s.Rejection())
		f.Equal(date, s.Date)
		f.Equal(
			[]string{"1", "ACCT 1", "EUR", "eu ", `{"a": 1}`},
			[]string{
				s.ID,
				s.Account,
				s.Currency,
				s.Region,
				string(s.Details),
			},
			"only char(n) loses its trailing spaces",
		)
		f.Equal("1.5 2 0.25 3.25", fmt.Sprint(s.Opening, s.Credits, s.Debits, s.Closing))
		f.Equal(statement.Statement{ID: "2", Date: date}, listed[1], "no field retains the previous row's value")
	})

	t.Run("invalid_value_rejects_only_its_row", func(t *testing.T) {
		f := newFixture(t, `
		CREATE TABLE ledger (id text, business_date text, opening text, credits text, details text, invalid text);
		INSERT INTO ledger (id, opening, credits) VALUES ('amount', '1,5', '1'), ('two amounts', 'x', 'y');
		INSERT INTO ledger (id, business_date) VALUES ('date', '15.01.2026');
		INSERT INTO ledger (id, details) VALUES ('json', '{'), ('valid', '{"a": 1}'), (NULL, NULL);
		INSERT INTO ledger (id, invalid) VALUES ('known', 'it is disputed')`)
		listed, err := f.listStatements(f.newUndatedQuery(f.URL(), `SELECT * FROM ledger`))
		f.NoError(err)

		// These reasons are part of the input digest, so they must not be reworded.
		reasons := map[string]string{}
		for _, s := range listed {
			reasons[s.ID] = db.SanitizeStatement(&s) // as the worker does before it adds a statement to the pool
		}
		f.Equal(map[string]string{
			"amount":      `opening: "1,5" is not an amount`,
			"two amounts": `opening: "x" is not an amount`,
			"date":        `business_date: "15.01.2026" is not a date written as YYYY-MM-DD`,
			"json":        "details are not valid JSON in UTF-8",
			"known":       "it is disputed",
			"valid":       "",
			"":            "", // a missing ID is found when the day runs
		}, reasons)
	})

	t.Run("invalid_columns_fail_list_and_check", func(t *testing.T) {
		f := newFixture(t, `CREATE TABLE ledger (id text); INSERT INTO ledger VALUES ('a')`)
		for sql, expected := range map[string]string{
			`SELECT id, 1 AS amount FROM ledger WHERE false`:         `column "amount" is not one of id, business_date`,
			`SELECT 'a' AS account`:                                  "there is no id column",
			`SELECT id, id FROM ledger`:                              "column id appears twice",
			`SELECT id, now() AS business_date FROM ledger`:          "column business_date is a timestamp",
			`SELECT id, localtimestamp AS business_date FROM ledger`: "column business_date is a timestamp",
			`SELECT id, 0.1::float4 AS opening FROM ledger`:          "column opening has a floating-point type",
			`SELECT id, 0.1::float8 AS credits FROM ledger`:          "column credits has a floating-point type",
			`SELECT id, 0.1::float8 AS debits FROM ledger`:           "write debits::text::numeric",
			`SELECT id, 1::money AS closing FROM ledger`:             "has the type money",
		} {
			query := f.newQuery(f.URL(), sql)
			listed, listErr := f.listStatements(query)
			f.Empty(listed, sql)
			_, checkErr := f.checkQuery(query)
			for _, err := range []error{checkErr, listErr} {
				f.ErrorIs(err, sqlsource.ErrQuery, sql)
				f.ErrorContains(err, expected, sql)
			}
		}

		const undefinedColumn = "42703"
		query := f.newQuery(f.URL(), `SELECT undefined_column FROM ledger`)
		_, err := f.checkQuery(query)
		f.requireSQLState(undefinedColumn, err)
		_, err = f.listStatements(query)
		f.requireSQLState(undefinedColumn, err)
	})

	t.Run("suggested_float_cast_preserves_digits", func(t *testing.T) {
		f := newFixture(t, `CREATE TABLE ledger AS SELECT 'a' AS id, 12345.67::real AS credits`)
		url := f.URL() + "&extra_float_digits=0"
		_, err := f.listStatements(f.newQuery(url, `TABLE ledger`))
		suggestion := regexp.MustCompile(`write (\S+),`).FindStringSubmatch(fmt.Sprint(err))
		f.NotNil(suggestion, err)

		listed, err := f.listStatements(f.newUndatedQuery(url, `SELECT id, `+suggestion[1]+` AS credits FROM ledger`))
		f.NoError(err)
		f.Equal("12345.67", listed[0].Credits.String())
	})

	t.Run("false_or_zero_in_invalid_column_accepts_row", func(t *testing.T) {
		f := newFixture(t)
		for value, expected := range map[string]string{
			"false": "", "NULL::boolean": "", "0": "",
			"true": "the source has marked it as invalid", "7": "7", "'f'": "f",
		} {
			listed, err := f.listStatements(f.newUndatedQuery(f.URL(), `SELECT 'a' AS id, `+value+` AS invalid`))
			f.NoError(err)
			f.Equal(expected, listed[0].Rejection(), value)
		}
	})

	t.Run("zone_precedence_is_day_then_url_then_deployment", func(t *testing.T) {
		f := newFixture(t, `
		DO $$ BEGIN
		    EXECUTE format('ALTER DATABASE %I SET TimeZone = %L', current_database(), 'America/Los_Angeles');
		END $$`)
		for _, c := range []struct{ url, listedZone, defaultZone, expected string }{
			{"", "", "Asia/Tokyo", "Asia/Tokyo"},
			{"", "", "", "America/Los_Angeles"},
			{"&TimeZone=Europe/Berlin", "", "Asia/Tokyo", "Europe/Berlin"},
			{"&options=-c%20timezone%3DEurope/Berlin", "", "Asia/Tokyo", "Europe/Berlin"},
			{"&timezone=Europe/Berlin", "UTC", "Asia/Tokyo", "UTC"},
		} {
			query := f.newQuery(f.URL()+c.url, `
			SELECT current_setting('TimeZone') AS id,
			       extract(epoch FROM current_setting('daybook.day_start')::timestamptz)::bigint AS account,
			       extract(epoch FROM current_setting('daybook.day_end')::timestamptz)::bigint AS region`)
			requestScope := scope
			requestScope.ListedZone, requestScope.DefaultZone = c.listedZone, c.defaultZone
			var actual statement.Statement
			zone, err := query.List(
				f.Ctx,
				requestScope,
				func(s *statement.Statement) error { actual = *s; return nil },
			)
			f.NoError(err)
			f.Equal(
				[]string{c.expected, c.expected, fmt.Sprint(scope.StartsAt.Unix()), fmt.Sprint(scope.EndsAt.Unix())},
				[]string{zone, actual.ID, actual.Account, actual.Region},
				c,
			)
		}
	})

	t.Run("is_read_only", func(t *testing.T) {
		f := newFixture(t, `CREATE TABLE ledger (id text); INSERT INTO ledger VALUES ('existing')`)
		_, err := f.listStatements(f.newUndatedQuery(f.URL(), `DELETE FROM ledger RETURNING id`))
		const readOnlyTransaction = "25006"
		f.requireSQLState(readOnlyTransaction, err)

		listed, err := f.listStatements(f.newUndatedQuery(f.URL(), `TABLE ledger`))
		f.NoError(err)
		f.Len(listed, 1)
	})

	t.Run("fails_on_error_after_partial_result", func(t *testing.T) {
		f := newFixture(t)
		query := f.newUndatedQuery(f.URL(), `SELECT 1 / (5000 - n) AS id FROM generate_series(1, 5000) AS n`)
		listed, err := f.listStatements(query)
		const divisionByZero = "22012"
		f.requireSQLState(divisionByZero, err)
		f.Len(listed, 4999)

		calls, errFull := 0, errors.New("the pool is full")
		_, err = query.List(f.Ctx, scope, func(*statement.Statement) error { calls++; return errFull })
		f.ErrorIs(err, errFull)
		f.Equal(1, calls, "an error from add stops the listing")
	})
}

func TestNewFromEnv(t *testing.T) {
	t.Run("omits_password_from_error", func(t *testing.T) {
		t.Setenv("DAYBOOK_SOURCE_QUERY", `SELECT 1 AS id`)
		t.Setenv("DAYBOOK_SOURCE_URL", "postgres://someone:hunter2@localhost:port/x")
		_, err := sqlsource.NewFromEnv("")
		require.ErrorContains(t, err, "DAYBOOK_SOURCE_URL is invalid")
		require.NotContains(t, err.Error(), "hunter2")
	})

	t.Run("defaults_url_and_returns_nil_without_query", func(t *testing.T) {
		f, sourceDB := newFixture(t), newFixture(t)
		const sql = `SELECT current_database() AS id WHERE $1 IS NOT NULL`
		t.Setenv("DAYBOOK_SOURCE_QUERY", "\n"+sql+"\n")
		for url, expected := range map[string]string{"": f.Name, sourceDB.URL(): sourceDB.Name} {
			t.Setenv("DAYBOOK_SOURCE_URL", url)
			query, err := sqlsource.NewFromEnv(f.URL())
			f.NoError(err)
			listed, err := f.listStatements(query)
			f.NoError(err)
			f.Equal([]statement.Statement{{ID: expected}}, listed)

			sum := sha256.Sum256([]byte(sql))
			f.Equal(db.Origin{Name: "DAYBOOK_SOURCE_QUERY", SHA256: sum[:]}, query.BuildOrigin())
		}

		t.Setenv("DAYBOOK_SOURCE_QUERY", " \n")
		query, err := sqlsource.NewFromEnv(f.URL())
		f.NoError(err)
		f.Nil(query)
	})
}
