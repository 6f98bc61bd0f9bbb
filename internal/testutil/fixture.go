package testutil

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// Fixture is one test's deployment, with helpers that fail the test on an error. A package embeds it in its own
// fixture type. The helpers that take SQL text run it as the superuser.
type Fixture struct {
	*testdeploy.Deployment
	*require.Assertions
	T testing.TB
	// Ctx is canceled when the test ends or exceeds -test-timeout.
	Ctx context.Context
}

// NewFixture marks the test as parallel, and returns a fixture on the shared servers with the current schema.
func NewFixture(t *testing.T) *Fixture {
	t.Helper()
	t.Parallel()
	return NewFixtureFor(t, New(t))
}

// NewEmptyFixture returns a fixture on the shared servers with no schema. It does not call t.Parallel.
func NewEmptyFixture(t testing.TB) *Fixture {
	t.Helper()
	return NewFixtureFor(t, NewEmpty(t, Shared))
}

// NewFixtureFor returns a fixture for an existing deployment. It does not call t.Parallel.
func NewFixtureFor(t testing.TB, deployment *testdeploy.Deployment) *Fixture {
	return &Fixture{Deployment: deployment, Assertions: require.New(t), T: t, Ctx: NewContext(t)}
}

// MustParseDate parses a date in the format YYYY-MM-DD, and panics if text is invalid.
func MustParseDate(text string) statement.Date {
	date, err := statement.ParseDate(text)
	if err != nil {
		panic(err)
	}
	return date
}

// Exec executes sql, which may contain several statements if there are no args.
func (f *Fixture) Exec(sql string, args ...any) {
	f.T.Helper()
	_, err := f.SQL.Exec(f.Ctx, sql, args...)
	f.NoError(err)
}

// QueryValue returns the single column of the first row that sql selects.
func (f *Fixture) QueryValue[T any](sql string, args ...any) (value T) {
	f.T.Helper()
	f.NoError(f.SQL.QueryRow(f.Ctx, sql, args...).Scan(&value))
	return value
}

// BeginTx begins a transaction, which is rolled back at the end of the test if it is still open.
func (f *Fixture) BeginTx() pgx.Tx {
	f.T.Helper()
	tx, err := f.SQL.Begin(f.Ctx)
	f.NoError(err)
	f.T.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// WaitUntil polls condition until it returns true. description names the condition in the timeout's failure message.
func (f *Fixture) WaitUntil(description string, condition func() bool) {
	f.T.Helper()
	f.NoError(testdeploy.WaitUntil(f.Ctx, condition), "waiting until %s", description)
}

// WaitForQuery polls sql until it selects true. An empty result and NULL count as false.
func (f *Fixture) WaitForQuery(sql string, args ...any) {
	f.T.Helper()
	f.WaitUntil(sql, func() bool { return f.QueryValue[bool](`SELECT (`+sql+`) IS TRUE`, args...) })
}

// HasLockWaiter reports whether any session of the test's database is waiting for a lock.
func (f *Fixture) HasLockWaiter() bool {
	f.T.Helper()
	return f.QueryValue[bool](`
		SELECT count(*) > 0
		FROM pg_stat_activity
		WHERE datname = current_database() AND wait_event_type = 'Lock'`)
}

// LoadPool imports the rows of a generated pool.
func (f *Fixture) LoadPool(pool sample.Pool) {
	f.T.Helper()
	f.NoError(f.DB.ImportRows(f.Ctx, pool.AddRows))
}

// InsertPoolRows inserts pool rows for date. Each row is a list of SQL expressions for the columns id, account,
// currency, opening, credits, debits and details.
func (f *Fixture) InsertPoolRows(date statement.Date, rows ...string) {
	f.T.Helper()
	for _, row := range rows {
		f.Exec(`
			INSERT INTO daybook.pool (business_date, id, account, currency, opening, credits, debits, details)
			VALUES ($1, `+row+`)`, date)
	}
}

// GetDay returns the stored state and counts of date.
func (f *Fixture) GetDay(date statement.Date) model.Day {
	f.T.Helper()
	day, err := f.DB.GetDay(f.Ctx, date)
	f.NoError(err)
	return day
}
