// Package demo provides the components of "starter demo", "starter dev" and "starter drill": in-process workers, a
// generated source, a Processor, and the queries that check the demo's results. It is not part of the supported API.
package demo

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/feed"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// Ledger is the demo's source: a generated day, to which a backdated posting can be added.
type Ledger struct {
	sample.Pool
	backdated atomic.Bool
}

// AddBackdatedPosting makes later calls to [Ledger.List] return one additional statement.
func (l *Ledger) AddBackdatedPosting() { l.backdated.Store(true) }

// List is a [statement.Source].
func (l *Ledger) List(ctx context.Context, date statement.Date, add func(*statement.Statement) error) error {
	if err := l.Pool.List(ctx, date, add); err != nil || date != l.Date || !l.backdated.Load() {
		return err
	}
	return add(&statement.Statement{
		ID: "backdated-posting", Account: "ACCT-NEW", Currency: "EUR",
		Opening: statement.MustAmount("0"), Credits: statement.MustAmount("250"), Debits: statement.MustAmount("0"),
	})
}

// RefundFlag is the feature flag that enables [RefundFee].
const RefundFlag = "refund-fees"

// RefundFee is the demo's Processor. If [RefundFlag] is on, it credits a refund of 2 to one account in 10,000.
func RefundFee(ctx context.Context, s *statement.Statement) error {
	if strings.HasSuffix(s.Account, "0000") && statement.Flag(ctx, RefundFlag, s) {
		refund := statement.MustAmount("2")
		s.Credits, s.Closing = s.Credits.Add(refund), s.Closing.Add(refund)
	}
	return nil
}

// ChangeCounts counts a consumer's changes by kind.
type ChangeCounts struct {
	Recorded int64 `json:"recorded"`
	Settled  int64 `json:"settled"`
	Replaced int64 `json:"replaced"`
}

// ConsumeChanges reads and acknowledges all unread changes of consumer, and returns their counts.
func ConsumeChanges(ctx context.Context, database *db.DB, consumer string) (counts ChangeCounts, err error) {
	countChanges := func(_ context.Context, _ pgx.Tx, page []feed.Change) error {
		for _, change := range page {
			switch change.Kind {
			case feed.Recorded:
				counts.Recorded++
			case feed.Settled:
				counts.Settled++
			case feed.Replaced:
				counts.Replaced++
			}
		}
		return nil
	}
	err = feed.Consumer{DB: database, Name: consumer, Handle: countChanges}.CatchUp(ctx)
	return counts, err
}

// CountExecutions returns the number of workflow executions of date, and the duration of the latest one in seconds. It
// polls until that execution is listed as closed, because Temporal's visibility store is eventually consistent.
func CountExecutions(
	ctx context.Context, temporal client.Client, date statement.Date,
) (count int, seconds float64, err error) {
	workflowID := model.FormatWorkflowID(date)
	for {
		response, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
			Query: fmt.Sprintf("WorkflowId = '%s' AND ExecutionStatus != 'ContinuedAsNew'", workflowID),
		})
		if err != nil {
			return 0, 0, err
		}
		if executions := response.GetExecutions(); len(executions) > 0 && executions[0].GetCloseTime() != nil {
			var result workflows.DayResult
			err := temporal.GetWorkflow(ctx, workflowID, "").Get(ctx, &result)
			return len(executions), result.Seconds, err
		}
		select {
		case <-ctx.Done():
			return 0, 0, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}
