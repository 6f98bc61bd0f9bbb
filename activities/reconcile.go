package activities

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/internal/model"
)

// ListSourceRows queries the source for one day of a reconciliation, unless an earlier attempt has done so. It returns
// the reconciliation's cumulative batch count. Only workers with a source run it.
func (a *Activities) ListSourceRows(ctx context.Context, in model.ReconciledDay) (PreviewPlan, error) {
	logger := a.newDayLogger(ctx, in.Date).With(zap.Int("restatement", in.Number))
	return runAttempt(ctx, a, logger, func(ctx context.Context) (plan PreviewPlan, err error) {
		if plan.Settings, err = a.DB.GetSettings(ctx); err != nil {
			return plan, err
		}
		listed, err := a.DB.GetListingProgress(ctx, in.Restatement)
		if err == nil && in.Date.After(listed.Through) {
			if err := a.runSourceRowsAttempt(ctx, logger, in, plan.Settings); err != nil {
				return plan, err
			}
			listed, err = a.DB.GetListingProgress(ctx, in.Restatement)
		}
		plan.Batches = listed.Batches
		return plan, err
	})
}

// runSourceRowsAttempt runs one attempt of the listing, and determines whether its error is retryable.
//
// It has the same limits as a run's listing, except that attempts that cannot reach the source also count: an operator
// is waiting for the result, and no deadline depends on it.
func (a *Activities) runSourceRowsAttempt(
	ctx context.Context, logger *zap.Logger, in model.ReconciledDay, settings model.Settings,
) error {
	if getAttemptNumber(ctx) > settings.Attempts {
		return nonRetryableError{errLastAttemptLost}
	}
	err := a.copySourceRows(ctx, logger, in, settings.BatchTimeout)
	if err == nil || ctx.Err() != nil {
		return err
	}
	_ = a.DB.RecordSourceRowsError(ctx, in, err.Error()) // if this fails, err is still in the log
	source, isSourceError := errors.AsType[*sourceError](err)
	if isSourceError && source.permanent || getAttemptNumber(ctx) == settings.Attempts {
		return nonRetryableError{err}
	}
	return err
}

func (a *Activities) copySourceRows(
	ctx context.Context, logger *zap.Logger, in model.ReconciledDay, timeout time.Duration,
) error {
	if err := a.DB.WaitForRuns(ctx); err != nil {
		return err
	}
	scope, err := a.DB.GetListingScope(ctx, in.Date)
	if err != nil {
		return err
	}
	list, err := a.Source.NewLister(ctx, a.DB, logger, scope, timeout)
	if err != nil {
		return err
	}
	return a.DB.InsertSourceRows(ctx, in, a.Source.Origin, list)
}

// FinishReconciliation completes a reconciliation's result.
func (a *Activities) FinishReconciliation(ctx context.Context, in model.Restatement) error {
	return a.runRestatementAttempt(ctx, in, a.DB.FinishReconciliation)
}

// AbandonReconciliation discards the partial results of a failed reconciliation.
func (a *Activities) AbandonReconciliation(ctx context.Context, in model.Restatement) error {
	return a.runRestatementAttempt(ctx, in, a.DB.AbandonReconciliation)
}

// runRestatementAttempt calls [runAttempt] for an operation on a restatement that returns only an error.
func (a *Activities) runRestatementAttempt(
	ctx context.Context, in model.Restatement, fn func(context.Context, model.Restatement) error,
) error {
	logger := a.Logger.With(zap.Int("restatement", in.Number))
	_, err := runAttempt(ctx, a, logger, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx, in) })
	return err
}
