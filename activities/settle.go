package activities

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// SettleInput is the input of [Activities.Settle].
type SettleInput struct {
	Date statement.Date `json:"date"`
	model.PassID
}

// SettleResult is the result of [Activities.Settle]: the day after the pass, and how many exceptions the pass raised.
type SettleResult struct {
	Day           model.Day `json:"day"`
	NewExceptions int64     `json:"new_exceptions"`
	// Discarded counts the rows that the pass has deleted because the day has expired.
	Discarded int64 `json:"discarded,omitempty"`
}

// Settle checks that every row of the plan has an outcome, and closes the pass. That settles the day, unless the pass
// was recording ahead.
func (a *Activities) Settle(ctx context.Context, in SettleInput) (SettleResult, error) {
	if in.PassNumber == 0 { // the old branch of the workflow change "read-day-activity"; delete them together
		read, err := a.ReadDay(ctx, ReadDayInput{in.Date})
		return SettleResult{Day: read.Day}, err
	}
	logger := a.newDayLogger(ctx, in.Date)
	return runAttempt(ctx, a, logger, func(ctx context.Context) (result SettleResult, err error) {
		result.NewExceptions, err = a.DB.SettlePass(ctx, in.Date, in.PassID)
		if err != nil {
			return result, err
		}
		result.Day, err = a.DB.GetDay(ctx, in.Date)
		switch {
		case err != nil:
		case result.Day.Expired:
			result.Discarded, err = a.DB.CountDiscardedRows(ctx, in.Date, in.PassNumber)
		case result.Day.Ahead:
			logger.Info("day recorded ahead of its cutoff", zap.Int("generation", in.PassNumber))
		default:
			logger.Info("day settled", zap.Int("generation", in.PassNumber))
			a.requestContinuityCheck(ctx, logger)
		}
		return result, err
	})
}

// requestContinuityCheck requests a continuity check. It blocks for at most one second, to avoid delaying the run; a
// slower request completes in the background.
func (a *Activities) requestContinuityCheck(ctx context.Context, logger *zap.Logger) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := a.RequestContinuityCheck(context.WithoutCancel(ctx)); err != nil {
			logger.Warn("failed to request a continuity check; the next check will cover this day", zap.Error(err))
		}
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// FailInput is the input of [Activities.Fail].
type FailInput struct {
	Date statement.Date `json:"date"`
	// RequestedAt identifies the pass, because the run has no pass number if Plan failed. See [model.PassRequest].
	RequestedAt time.Time `json:"requested_at"`
	Cause       string    `json:"cause"`
}

// Fail marks a pass as failed, which prevents further writes by its batches.
func (a *Activities) Fail(ctx context.Context, in FailInput) error {
	_, err := runAttempt(ctx, a, a.newDayLogger(ctx, in.Date), func(ctx context.Context) (struct{}, error) {
		return struct{}{}, a.DB.FailPass(ctx, in.Date, in.RequestedAt, in.Cause)
	})
	return err
}
