package closing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/statement"
)

// Input is the input of [CloseDays].
type Input struct {
	// Through is the last day to close.
	Through statement.Date
	// SkipReconcile omits the comparison with the source, and accepts the period's known differences.
	SkipReconcile bool
	Author        model.Author
}

// Result is the result of [CloseDays].
type Result struct {
	// ClosedThrough is the current closing date, or nil if no day is closed.
	ClosedThrough *statement.Date `json:"closed_through"`
	// Seal is "" if the closing was refused.
	Seal seal.Hash `json:"seal,omitempty"`
	// From is the first day of the period that Totals sums. It is zero for the first period, which has no lower bound.
	From   statement.Date `json:"from,omitzero"`
	Totals []model.Total  `json:"totals"`
	// AlreadyClosed is true if an earlier command created this closing.
	AlreadyClosed bool `json:"already_closed"`
	// SkippedReconcile is true if the closing's days were not compared with the source.
	SkippedReconcile bool `json:"skipped_reconcile"`
	// Problems are the conditions that block the closing.
	Problems []check.Problem `json:"problems"`
}

// Err returns an error if the closing was refused.
func (r Result) Err() error {
	if len(r.Problems) == 0 {
		return nil
	}
	return fmt.Errorf("nothing was closed, because of %s; resolve them, and then repeat the command",
		operations.FormatCount(len(r.Problems), "problem"))
}

// maxCloseAttempts limits how often a closing restarts because its days changed while they were being hashed.
const maxCloseAttempts = 5

// ErrDaysKeepChanging is returned by [CloseDays] when concurrent changes have invalidated every attempt.
var ErrDaysKeepChanging = errors.New("nothing was closed, because the days were modified concurrently; " +
	`run "starter audit" to see who is correcting them, and repeat the command when they have finished`)

// CloseDays atomically closes every day up to and including in.Through. It needs Temporal and a worker to compare the
// days with the source. Otherwise it uses Temporal only to send the seal to the webhook.
func CloseDays(ctx context.Context, d operations.Deployment, in Input) (Result, error) {
	if err := operations.RequireReason(in.Author); err != nil {
		return Result{}, err
	}
	defer d.ReportLockWaits(ctx)()
	hashed := map[db.DayToClose]seal.Day{}
	for range maxCloseAttempts {
		if result, err := attemptClose(ctx, d, in, hashed); !errors.Is(err, db.ErrChanged) {
			return result, err
		}
		d.Reportf("Some of the days have changed in the meantime, so they are checked again.")
	}
	return Result{}, ErrDaysKeepChanging
}

// attemptClose makes one attempt. hashed caches the days that earlier attempts verified and hashed, and is updated.
func attemptClose(
	ctx context.Context, d operations.Deployment, in Input, hashed map[db.DayToClose]seal.Day,
) (Result, error) {
	closings, err := d.DB.ListClosings(ctx)
	if err != nil {
		return Result{}, err
	}
	period := db.ClosingPeriod{
		PreviousClosing: check.FindLatestClosing(closings), Through: in.Through, SkipReconcile: in.SkipReconcile,
	}
	chain, err := loadClosedDayHashes(ctx, d, closings)
	if err != nil {
		return Result{}, err
	}
	switch closedThrough := period.PreviousClosing.ClosedThrough; {
	case period.PreviousClosing.Seal != "" && !in.Through.After(closedThrough):
		result, err := announceClosing(ctx, d, closings)
		result.AlreadyClosed = true
		return result, err
	case closedThrough.After(in.Through):
		return Result{}, operations.InputErrorf("%s is closed already, since the last reopening left the books closed "+
			"through %s; to get a seal, specify that date or a later one", in.Through, closedThrough)
	}

	if err := reconcilePeriod(ctx, d, in); err != nil {
		return Result{}, err
	}
	warnOfUnappliedPreviews(ctx, d, period)
	problems, err := checkAndHashPeriod(ctx, d, &period, hashed)
	if err != nil || len(problems) > 0 {
		closedThrough := toOptionalDate(period.PreviousClosing.ClosedThrough)
		return Result{ClosedThrough: closedThrough, Totals: []model.Total{}, Problems: problems}, err
	}
	period.Seal = seal.Compute(slices.Concat(chain, period.Sealed), period.Through)
	closing, err := d.DB.CloseDays(ctx, period, in.Author)
	if err != nil {
		return Result{}, err
	}
	return announceClosing(ctx, d, slices.Insert(closings, 0, closing))
}

// loadClosedDayHashes returns the hashes of the currently closed days, which a new seal's hash chain extends.
func loadClosedDayHashes(ctx context.Context, d operations.Deployment, closings []db.Closing) ([]seal.Day, error) {
	closedThrough := check.FindLatestClosing(closings).ClosedThrough
	sealed, found := check.FindLastSealedClosing(closings)
	if !found {
		return nil, nil
	}
	days, intact, err := check.LoadSealChain(ctx, d, sealed)
	days = slices.DeleteFunc(days, func(d seal.Day) bool { return d.Date.After(closedThrough) })
	if err != nil || intact {
		return days, err
	}
	// Rewritten hashes are irrelevant once all their days have been reopened.
	dates, err := d.DB.ListDatesToSeal(ctx, check.ComputeFirstOpenDay(statement.Date{}), closedThrough)
	if err == nil && len(days)+len(dates) > 0 {
		err = errors.New("nothing was closed, because the stored hashes of the closed days do not chain to the last " +
			"seal; someone has rewritten them, so see docs/seal.md")
	}
	return nil, err
}

// announceClosing sends the latest closing's seal to the webhook, and returns that closing as a result.
func announceClosing(ctx context.Context, d operations.Deployment, closings []db.Closing) (result Result, err error) {
	closing := closings[0]
	state := "and every day before it are closed"
	if closing.SkippedReconciliation {
		state += ", without a comparison with the source"
	}
	sendNotice(ctx, d, closing, alarm.Alarm{
		Kind: alarm.Closed, Date: closing.ClosedThrough, Seal: string(closing.Seal),
		Text: alarm.FormatText(closing.ClosedThrough, state+". The seal is "+string(closing.Seal)),
	})
	result = Result{
		ClosedThrough: &closing.ClosedThrough, Seal: closing.Seal, SkippedReconcile: closing.SkippedReconciliation,
		Problems: []check.Problem{},
	}
	if before := check.FindLatestClosing(closings[1:]).ClosedThrough; !before.IsZero() {
		result.From = before.AddDays(1)
	}
	result.Totals, err = d.DB.GetSealedTotals(ctx, closing.Number)
	return result, err
}

// sendNotice starts the workflow that sends a closing or reopening notice to the webhook. The closing is already
// committed, so a failure is only reported as a warning.
func sendNotice(ctx context.Context, d operations.Deployment, closing db.Closing, notice alarm.Alarm) {
	// After a failover, another closing may have had the same number.
	notice.WorkflowID = fmt.Sprintf("alarm-%s-%s-%d", notice.Date, notice.Kind, closing.MadeAt.UnixMicro())
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	starter, err := d.NewStarter(ctx)
	if err == nil {
		err = starter.SendNotice(ctx, notice)
	}
	if err != nil {
		d.Reportf("Warning: the webhook was not notified; repeat this command when Temporal is available: %v", err)
	}
}

func toOptionalDate(date statement.Date) *statement.Date {
	if date.IsZero() {
		return nil
	}
	return &date
}
