package sqlsource_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

// newScope returns the scope of date in a deployment whose days end at dayEnds in zone.
func newScope(t *testing.T, dayEnds, zone string) model.ListingScope {
	cutoff := model.Cutoff{Zone: zone, TimeOfDay: dayEnds}
	rule, err := cutoff.Parse()
	require.NoError(t, err)
	return model.ListingScope{
		Date: date, StartsAt: rule.ComputeCutoff(date.AddDays(-1)), EndsAt: rule.ComputeCutoff(date),
		DefaultZone: zone, Cutoff: cutoff,
	}
}

var confirmationPattern = regexp.MustCompile(`/\* daybook:confirm (\S+) \*/`)

// requireRefusal requires that a listing and a check both refuse sql for exactly the expected checks, which are
// separated by spaces, and that the comments in the error make them accept it.
func (f *fixture) requireRefusal(expected, url, sql string, scope model.ListingScope) {
	f.T.Helper()
	query, discard := f.newQuery(url, sql), func(*statement.Statement) error { return nil }
	_, err := query.List(f.Ctx, scope, discard)
	_, checkErr := query.Check(f.Ctx, scope, scope)
	f.Equal(fmt.Sprint(err), fmt.Sprint(checkErr), sql)
	if expected == "" {
		f.NoError(err, sql)
		return
	}

	f.ErrorIs(err, sqlsource.ErrQuery, sql)
	f.True(sqlsource.IsPermanent(err), sql)
	confirmed := sql
	var checks []string
	for _, match := range confirmationPattern.FindAllStringSubmatch(err.Error(), -1) {
		confirmed, checks = match[0]+confirmed, append(checks, match[1])
	}
	f.Equal(expected, strings.Join(checks, " "), "%s: %v", sql, err)
	_, err = f.newQuery(url, confirmed).List(f.Ctx, scope, discard)
	f.NoError(err, confirmed)
}

const (
	dayStart = `current_setting('daybook.day_start')::timestamptz`
	dayEnd   = `current_setting('daybook.day_end')::timestamptz`
	inBounds = `booked_at >= ` + dayStart + ` AND booked_at < ` + dayEnd
	where    = `SELECT id FROM ledger WHERE `
)

// createLedgerSQL creates empty tables, because a refusal must not depend on the rows.
const createLedgerSQL = `
	CREATE DOMAIN local_time AS timestamp;
	CREATE TABLE ledger (id text, booked_at timestamptz, booked_on date, local_at timestamp, "Typed At" local_time);
	CREATE TABLE indexed (id text, booked_at timestamptz);
	CREATE INDEX ON indexed (booked_at);
	CREATE TABLE parted (id text, booked_at timestamptz) PARTITION BY RANGE (booked_at);
	CREATE TABLE parted_2020 PARTITION OF parted FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
	CREATE VIEW bounded AS SELECT * FROM ledger WHERE ` + inBounds + `;
	CREATE VIEW dated AS SELECT id, booked_at::date AS day FROM ledger;
	CREATE SCHEMA other;
	GRANT USAGE ON SCHEMA other TO PUBLIC;
	CREATE FUNCTION other.list_bounded() RETURNS SETOF text LANGUAGE plpgsql
	AS 'BEGIN RETURN QUERY SELECT id FROM bounded; END';
	CREATE FUNCTION get_start() RETURNS timestamptz LANGUAGE plpgsql AS $$ BEGIN RETURN ` + dayStart + `; END $$;
	CREATE FUNCTION list_between(a timestamptz, b timestamptz) RETURNS SETOF text LANGUAGE plpgsql
	AS 'BEGIN RETURN QUERY SELECT id FROM ledger WHERE booked_at >= a AND booked_at < b; END';
	CREATE FUNCTION list_by_cast(d date) RETURNS SETOF text LANGUAGE plpgsql
	AS 'BEGIN RETURN QUERY SELECT l.id FROM ledger l WHERE CAST(l.booked_at AS date) = d; END';
	CREATE FUNCTION list_by_column(d date) RETURNS SETOF text
	BEGIN ATOMIC SELECT id FROM ledger WHERE booked_on = d; END`

func TestSelection(t *testing.T) {
	const newYork = "America/New_York"
	f := newFixture(t, createLedgerSQL)
	newSubtestFixture := func(t *testing.T) *fixture { return &fixture{testutil.NewFixtureFor(t, f.Deployment)} }
	midnight, evening, night := newScope(
		t,
		"00:00",
		newYork,
	), newScope(
		t,
		"17:00",
		newYork,
	), newScope(
		t,
		"02:00",
		"UTC",
	)

	t.Run("refuses_query_that_ignores_day", func(t *testing.T) {
		f := newSubtestFixture(t)
		for _, sql := range []string{
			`SELECT id FROM ledger`,
			where + `id <> '$1' AND booked_on = current_date -- not $1, nor 'daybook.day_end'`,
			where + `id <> 'daybook:confirm no-date' /* /* $1 */ $1 */ AND id <> $x$ $1 $x$`,
			`SELECT $1 || id AS id FROM ledger WHERE booked_on = current_date - 1`,
		} {
			f.requireRefusal("no-date", f.URL(), sql, scope)
		}
	})

	t.Run("accepts_bounds_under_any_cutoff", func(t *testing.T) {
		f := newSubtestFixture(t)
		for _, sql := range []string{
			where + inBounds,
			where + inBounds + ` AND local_at IS NOT NULL AND booked_on <= $1::date;`,
			`SELECT id FROM indexed WHERE ` + inBounds,
			`SELECT id FROM parted WHERE ` + inBounds,
			`SELECT id FROM bounded`,
			`SELECT $1 || id AS id, to_jsonb(booked_at::date) AS details, local_at AS account FROM bounded`,
			`SELECT to_char($1, 'YYYYMMDD-') || id AS id FROM ledger`,
			`SELECT other.list_bounded() AS id`,
			`SELECT list_between(` + dayStart + `, ` + dayEnd + `) AS id`,
			where + `booked_at >= get_start()`,
			where + `booked_at <@ tstzrange(` + dayStart + `, ` + dayEnd + `)`,
			where + `booked_at >= (SELECT ` + dayStart + `)`,
			`WITH b AS MATERIALIZED (SELECT ` + dayStart + ` AS s) SELECT id FROM ledger, b WHERE booked_at >= s`,
		} {
			f.requireRefusal("", f.URL(), sql, evening)
		}
		f.requireRefusal("", f.URL(), where+`booked_at < ($1 + time '17:00') AT TIME ZONE 'America/New_York'`, evening)
	})

	t.Run("refuses_calendar_date_unless_bounds_are_midnight", func(t *testing.T) {
		f := newSubtestFixture(t)
		for _, sql := range []string{
			where + `booked_at::date = $1`,
			where + `date(booked_at) = $1`,
			where + `CAST(booked_at AS date) = $1`,
			where + `date_trunc('day', booked_at) = $1`,
			where + `to_char(booked_at, 'YYYYMMDD') = to_char($1, 'YYYYMMDD')`,
			where + `booked_at::date = $1 AND booked_at < ` + dayEnd,
			`SELECT id FROM indexed WHERE booked_at >= $1 AND booked_at < $1 + 1`,
			`SELECT id FROM dated WHERE day = $1`,
			`WITH d AS MATERIALIZED (TABLE dated) SELECT id FROM d WHERE day = $1`,
			`SELECT count(*) FILTER (WHERE booked_at::date = $1) AS id FROM ledger`,
			`SELECT list_by_cast($1) AS id`,
		} {
			f.requireRefusal("", f.URL(), sql, midnight)
			f.requireRefusal("calendar-date", f.URL(), sql, evening)
		}
		const byCast = where + `booked_at::date = $1`
		f.requireRefusal("calendar-date", f.URL(), byCast, night)
		f.requireRefusal("calendar-date", f.URL()+"&timezone=UTC", byCast, midnight)
		f.requireRefusal("", f.URL()+"&timezone=America/Toronto", byCast, midnight)
	})

	t.Run("uses_explicit_zone_of_calendar_date", func(t *testing.T) {
		f := newSubtestFixture(t)
		const inZone = where + `(booked_at AT TIME ZONE '%s')::date = $1`
		f.requireRefusal("", f.URL()+"&timezone=UTC", fmt.Sprintf(inZone, newYork), midnight)
		f.requireRefusal("calendar-date", f.URL(), fmt.Sprintf(inZone, "UTC"), midnight)
		f.requireRefusal("", f.URL(), where+`(local_at AT TIME ZONE 'UTC')::date = $1`, midnight)
	})

	t.Run("refuses_date_column_only_if_day_ends_before_midnight", func(t *testing.T) {
		f := newSubtestFixture(t)
		for _, sql := range []string{
			where + `booked_on = $1`,
			where + `booked_on = $1 AND booked_at > now() - interval '1 year' AND local_at IS NOT NULL`,
			where + `booked_on = $1 AND booked_at = (SELECT max(booked_at) FROM ledger)`,
			where + `booked_on = (` + dayEnd + ` - interval '12 hours')::date`,
			`SELECT id, to_jsonb(booked_at::date) AS details FROM ledger WHERE booked_on = $1`,
			`SELECT list_by_column($1) AS id`,
			where + `booked_on = $1 AND id IN (SELECT id FROM indexed WHERE booked_at < ` + dayEnd + `)`,
		} {
			f.requireRefusal("", f.URL(), sql, night)
			f.requireRefusal("date-column", f.URL(), sql, evening)
		}
		f.requireRefusal("", f.URL()+"&timezone=UTC", where+`booked_on = $1`, newScope(t, "00:00", "Asia/Tokyo"))
	})

	t.Run("refuses_timestamp_in_ambiguous_zone", func(t *testing.T) {
		f := newSubtestFixture(t)
		for sql, expected := range map[string]string{
			where + `local_at >= ` + dayStart:                                              "timestamp-zone",
			where + `"Typed At" >= ` + dayStart:                                            "timestamp-zone",
			where + `Local_At::date = $1`:                                                  "timestamp-zone",
			where + `local_at >= get_start()`:                                              "timestamp-zone",
			where + `local_at >= ` + dayStart + ` AT TIME ZONE 'UTC'`:                      "",
			where + `local_at >= (SELECT ` + dayStart + ` AT TIME ZONE 'UTC')`:             "",
			where + `local_at >= ` + dayStart + ` AND id > now() AT TIME ZONE 'UTC' || ''`: "timestamp-zone",
		} {
			f.requireRefusal(expected, f.URL(), sql, midnight)
		}
		f.requireRefusal("", f.URL(), where+`local_at >= `+dayStart, scope)
		f.requireRefusal("", f.URL()+"&timezone="+newYork, where+`local_at >= `+dayStart, midnight)
		f.requireRefusal("timestamp-zone calendar-date", f.URL(), where+`local_at::date = $1`, evening)
	})

	t.Run("refuses_row_security_per_login", func(t *testing.T) {
		f := newFixture(t, createLedgerSQL, `
		ALTER TABLE ledger ENABLE ROW LEVEL SECURITY;
		CREATE POLICY some_rows ON ledger USING (id < 'm')`)
		readerURL := f.createReaderURL("ledger").String()
		for _, sql := range []string{where + `booked_on = $1`, `SELECT list_by_cast($1) AS id`} {
			f.requireRefusal("", f.SuperuserURL(), sql, scope)
			f.requireRefusal("row-security", readerURL, sql, scope)
		}
	})

	t.Run("accepts_accounts_example", func(t *testing.T) {
		readExample := func(name string) string {
			text, err := os.ReadFile("../../examples/accounts/" + name)
			require.NoError(t, err)
			return string(text)
		}
		f := newFixture(t, readExample("schema.sql"), readExample("value_date_schema.sql"))
		f.requireRefusal("", f.URL(), readExample("by_written_time.sql"), evening)
		f.requireRefusal("", f.URL(), readExample("by_value_date.sql"), night)
		f.requireRefusal("date-column", f.URL(), readExample("by_value_date.sql"), evening)
	})

	t.Run("rejects_unknown_confirmation", func(t *testing.T) {
		f := newSubtestFixture(t)
		_, err := f.listStatements(f.newQuery(f.URL(), `SELECT $1 AS id -- daybook:confirm everything`))
		f.ErrorContains(err, `invalid name "everything" after daybook:confirm`)
	})

	t.Run("executes_query_once", func(t *testing.T) {
		f := newSubtestFixture(t)
		// A session lock survives any rollback, so only the first execution finds none to release.
		listed, err := f.listStatements(f.newQuery(f.URL(),
			`SELECT pg_advisory_unlock(1)::text AS id, pg_try_advisory_lock(1) AS account, $1 AS business_date`))
		f.NoError(err)
		f.Equal("false", listed[0].ID)
	})
}
