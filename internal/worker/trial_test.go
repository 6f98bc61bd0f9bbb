package worker

import (
	"context"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

func TestMain(m *testing.M) { testutil.Main(m, localstack.Options{NoTemporal: true}) }

// listNewYorkPostings is a Source that selects by the day's bounds. Each ID is the local time of a posting.
func listNewYorkPostings(ctx context.Context, _ statement.Date, add func(*statement.Statement) error) error {
	bounds := statement.DayBounds(ctx)
	for _, text := range []string{"2026-01-14T22:00:00Z", "2026-01-15T22:00:00Z", "2026-01-15T23:00:00Z"} {
		postedAt, err := time.Parse(time.RFC3339, text)
		if err == nil && bounds.Contains(postedAt) {
			err = add(&statement.Statement{ID: postedAt.In(bounds.Zone).Format("Jan-2-15:04")})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestTrial(t *testing.T) {
	// newTrialFixture returns a deployment without Temporal, whose days end at 17:00 in New York.
	newTrialFixture := func(t *testing.T) *testutil.Fixture {
		f := testutil.NewFixtureFor(t, testutil.New(t))
		f.Exec(`UPDATE daybook.settings SET zone = 'America/New_York', day_ends = '17:00'`)
		setEnvironment(t, "DATABASE_URL="+f.URL())
		return f
	}

	t.Run("passes_bounds_to_source_and_stores_nothing", func(t *testing.T) {
		f := newTrialFixture(t)
		actual := invokeCommand(Options{Source: listNewYorkPostings}, nil, "--trial", "2026-01-16")
		f.Zero(actual.status, actual.stderr)
		f.Nil(actual.options, "the worker must not run")
		f.Regexp(`(?s)2026-01-16 has 2 rows.*time zone America/New_York.*Jan-15-17:00.*Jan-15-18:00`, actual.stdout)
		f.Contains(
			invokeCommand(Options{Source: listNewYorkPostings}, nil, "--trial", "2026-01-15").stdout,
			"has 1 row",
		)
		f.False(f.QueryValue[bool](`SELECT source OR EXISTS (TABLE daybook.pool) FROM daybook.settings`))
	})

	t.Run("fails_if_source_panics", func(t *testing.T) {
		f := newTrialFixture(t)
		source := func(context.Context, statement.Date, func(*statement.Statement) error) error { panic("no ledger") }
		actual := invokeCommand(Options{Source: source}, nil, "--trial")
		f.Equal(exitFailed, actual.status)
		f.Regexp(`FAILED +trial .*no ledger`, actual.stdout)
	})

	t.Run("refuses_query_as_listing_does", func(t *testing.T) {
		f := newTrialFixture(t)
		f.Exec(`CREATE TABLE ledger (id text, booked_on date)`)
		t.Setenv("DAYBOOK_SOURCE_QUERY", `SELECT id FROM ledger WHERE booked_on = $1`)
		actual := invokeCommand(Options{}, nil, "--trial")
		f.Equal(exitFailed, actual.status)
		f.Contains(actual.stdout, "daybook:confirm date-column")
	})

	t.Run("requires_source_and_valid_date", func(t *testing.T) {
		f := newTrialFixture(t)
		f.Equal(exitUsage, invokeCommand(Options{}, nil, "--trial").status)
		f.Equal(exitUsage, invokeCommand(Options{Source: listNewYorkPostings}, nil, "--trial", "tomorrow").status)
	})
}
