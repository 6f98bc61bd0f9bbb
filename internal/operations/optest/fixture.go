package optest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

// Jan15 is a date far enough in the past that its day has ended and is old enough to prune.
var Jan15 = testutil.MustParseDate("2026-01-15")

// OnCall is the author of the changes that tests make.
var OnCall = model.Author{Actor: "on-call", Reason: "a test"}

// ErrTemporalUnavailable is the error from a fixture's Deployment.Connect before [Fixture.UseFakeTemporal].
var ErrTemporalUnavailable = errors.New("no Temporal in this test")

// Main is the TestMain of an operations package. It starts PostgreSQL, and not Temporal.
func Main(m *testing.M) { testutil.Main(m, localstack.Options{NoTemporal: true}) }

// Fixture adds an [operations.Deployment] to [testutil.Fixture], and captures the messages that it reports.
type Fixture struct {
	*testutil.Fixture
	Deployment operations.Deployment

	mutex   sync.Mutex
	reports []string
}

// NewFixture marks the test as parallel, and returns a fixture with a new database. Temporal is unreachable until
// [Fixture.UseFakeTemporal] is called.
func NewFixture(t *testing.T) *Fixture {
	t.Helper()
	f := &Fixture{Fixture: testutil.NewFixture(t)}
	f.Deployment = operations.Deployment{
		DB: f.DB,
		Connect: func(context.Context) (operations.Temporal, error) {
			return operations.Temporal{}, ErrTemporalUnavailable
		},
		Report: func(message string) {
			f.mutex.Lock()
			defer f.mutex.Unlock()
			f.reports = append(f.reports, message)
		},
	}
	// The deployment's first day is tomorrow, so that no empty day becomes due if the test runs across midnight.
	f.Exec(`UPDATE daybook.settings SET since = since + 1`)
	return f
}

// GetReports returns the messages that Deployment.Report has received, one per line.
func (f *Fixture) GetReports() string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return strings.Join(f.reports, "\n")
}

// RecordPool loads a pool and runs its day.
func (f *Fixture) RecordPool(pool sample.Pool) {
	f.LoadPool(pool)
	f.NoError(f.RunPass(pool.Date))
}

// RunPass runs a pass of date in process, without Temporal.
func (f *Fixture) RunPass(date statement.Date) error {
	return testutil.RunPass(f.Ctx, f.DB, date)
}

// GetFarFutureDate returns a day that is past the horizon for mistyped dates.
func (f *Fixture) GetFarFutureDate() statement.Date {
	lastEnded, err := f.DB.GetLastEndedDayWithLag(f.Ctx, 0)
	f.NoError(err)
	return lastEnded.AddDays(model.MaxFutureDays + 5)
}

// RequireInputError asserts that err is an [operations.InputError] whose message contains substring.
func RequireInputError(t *require.Assertions, err error, substring string) {
	t.ErrorAs(err, new(operations.InputError), substring)
	t.ErrorContains(err, substring)
}
