package db_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// testDate is the business date that the tests use by default.
var testDate = testutil.MustParseDate("2026-01-15")

func TestMain(m *testing.M) { testutil.Main(m, localstack.Options{NoTemporal: true}) }

// fixture is one test's database. Its methods fail the test on an error.
type fixture struct {
	*testutil.Fixture
	// now replaces Temporal's clock. Each plan advances it by one second.
	now time.Time
	// processor is nil, as in the default worker, until [fixture.setProcessor] sets it.
	processor statement.Processor
}

// newFixture marks the test as parallel, and returns a database that has the current schema.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixtureFor(t, testutil.New(t))
}

// prepareServer creates Daybook's roles once. They are cluster-wide, so tests that created them concurrently would
// conflict. It also declares the schema version for the superuser, so that a test's SQL can call any function.
var prepareServer = sync.OnceValue(func() error {
	return testutil.Shared.Postgres.Exec(context.Background(), `
		CREATE ROLE daybook_feeder;
		CREATE ROLE daybook_reader;
		CREATE ROLE daybook_worker;
		CREATE ROLE daybook_operator;
		CREATE ROLE daybook_consumer;
		CREATE ROLE daybook_auditor;
		CREATE ROLE daybook_controller;
		ALTER ROLE daybook SET daybook.schema_version = `+strconv.Itoa(db.SchemaVersion))
})

// newEmptyFixture returns a database with no schema.
func newEmptyFixture(t testing.TB) *fixture {
	require.NoError(t, prepareServer()) // before the first session opens
	return newFixtureFor(t, testutil.NewEmpty(t, testutil.Shared))
}

func newFixtureFor(t testing.TB, r *testdeploy.Deployment) *fixture {
	require.NoError(t, prepareServer())
	return &fixture{Fixture: testutil.NewFixtureFor(t, r), now: time.Now()}
}

func (f *fixture) runSetup() error { return f.DB.Setup(f.Ctx, func() error { return nil }) }

// planFullPass plans a full pass, as a re-run does.
func (f *fixture) planFullPass(date statement.Date) model.Plan {
	return f.planRequest(model.PassRequest{Date: date})
}

func (f *fixture) planRequest(request model.PassRequest) model.Plan {
	f.now = f.now.Add(time.Second)
	request.RequestedAt = f.now
	plan, err := f.DB.PlanPass(f.Ctx, "run", request)
	f.NoError(err)
	return plan
}

// setProcessor sets a Processor that calls edit on each statement.
func (f *fixture) setProcessor(edit func(*statement.Statement)) {
	f.processor = statement.Each(func(_ context.Context, s *statement.Statement) error { edit(s); return nil })
}

// readBatch reads a batch, and processes it with the worker's code.
func (f *fixture) readBatch(date statement.Date, plan model.Plan, number int) *db.Batch {
	batch := new(db.Batch)
	_, err := f.DB.ReadBatch(f.Ctx, model.Batch{Date: date, PassID: plan.PassID, Number: number}, batch)
	f.NoError(err)
	f.runProcessor(batch)
	return batch
}

func (f *fixture) runProcessor(batch *db.Batch) {
	caller := &isolate.Caller{Processor: f.processor}
	f.NoError(activities.ProcessBatch(f.Ctx, caller, batch, isolate.Options{}, zap.NewNop()))
}

func (f *fixture) writeBatch(batch *db.Batch) model.Receipt {
	written, err := f.DB.WriteBatch(f.Ctx, batch, "eu")
	f.NoError(err)
	return written.Receipt
}

// runFullPass runs a full pass, as a re-run does.
func (f *fixture) runFullPass(date statement.Date) model.Day {
	return f.writeAndSettle(date, f.planFullPass(date))
}

// runIncrementalPass runs a pass as the schedule does. It handles only the waiting rows, unless a full pass is due.
func (f *fixture) runIncrementalPass(date statement.Date) model.Day {
	return f.writeAndSettle(date, f.planRequest(model.PassRequest{Date: date, IfUnsettled: true}))
}

// writeAndSettle writes a plan's batches, in reverse order wherever the plan allows that, and settles the pass.
func (f *fixture) writeAndSettle(date statement.Date, plan model.Plan) model.Day {
	for _, group := range plan.Groups {
		for i := range group.Last - group.First + 1 {
			number := group.Last - i
			if group.InOrder {
				number = group.First + i
			}
			f.writeBatch(f.readBatch(date, plan, number))
		}
	}
	if !plan.IsSkipped() {
		_, err := f.DB.SettlePass(f.Ctx, date, plan.PassID)
		f.NoError(err)
	}
	return f.GetDay(date)
}
