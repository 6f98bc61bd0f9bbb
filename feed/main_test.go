package feed_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/feed"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m, localstack.Options{NoTemporal: true}) }

var date = testutil.MustParseDate("2026-01-15")

// fixture is a per-test database with the consumer "c".
type fixture struct{ *testutil.Fixture }

func newFixture(t *testing.T) *fixture {
	f := &fixture{testutil.NewFixture(t)}
	f.Exec(`SELECT daybook.subscribe('c'); CREATE TABLE seen (id text)`)
	return f
}

func (f *fixture) runPass() { f.NoError(testutil.RunPass(f.Ctx, f.DB, date)) }

// recordStatements records count statements, which emits one change per statement and one Settled change.
func (f *fixture) recordStatements(count int) {
	f.LoadPool(sample.Pool{Date: date, Statements: count})
	f.runPass()
}

func (f *fixture) getLag() int { return f.QueryValue[int](`SELECT lag FROM daybook.consumers`) }

// insertSeenRows is a handler that inserts a row into the table seen for each change.
func insertSeenRows(ctx context.Context, tx pgx.Tx, page []feed.Change) error {
	for _, change := range page {
		if _, err := tx.Exec(ctx, `INSERT INTO seen VALUES ($1)`, change.Statement.ID); err != nil {
			return err
		}
	}
	return nil
}

// startConsumer runs c as the consumer "c" in a goroutine. stop cancels its context, and done receives Run's result.
func (f *fixture) startConsumer(c feed.Consumer) (stop func(), done <-chan error) {
	c.Name, c.PollInterval = "c", 10*time.Millisecond
	if c.DB == nil {
		c.DB = f.SQL
	}
	ctx, stop := context.WithCancel(f.Ctx)
	result := make(chan error, 1)
	go func() { result <- c.Run(ctx) }()
	return stop, result
}
