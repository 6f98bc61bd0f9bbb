package activities

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// ListingErrorSignal sends the error message of a failed listing attempt to the day's run. A workflow otherwise
// receives only the error of the last attempt.
const ListingErrorSignal = "listing-error"

// List opens a pass and copies the day's statements from the source into the pool, unless the day needs no listing or
// an earlier attempt has completed it. It returns the day's latest listing. Only workers with a source run it.
func (a *Activities) List(ctx context.Context, in model.PassRequest) (model.Listing, error) {
	logger := a.newDayLogger(ctx, in.Date)
	return runAttempt(ctx, a, logger, func(ctx context.Context) (latest model.Listing, err error) {
		pass, err := a.DB.BeginListing(ctx, getRunID(ctx), in, a.Region)
		if err == nil && pass.PassNumber > 0 {
			err = a.runListingAttempt(ctx, logger, in.Date, pass)
		}
		if err != nil {
			return latest, err
		}
		listings, err := a.DB.ListListings(ctx, in.Date)
		if len(listings) > 0 {
			latest = listings[len(listings)-1]
			logger.Info("day listed", zap.Int("generation", latest.PassNumber),
				zap.Int64("rows", latest.Listed), zap.Int64("added", latest.Added))
		}
		return latest, err
	})
}

// runListingAttempt runs one attempt of a listing, and determines whether its error is retryable.
//
// A listing has the same timeout and attempt limit as a batch. They are enforced here instead of by Temporal, because
// attempts that cannot reach the source are uncounted. Those are retried until the activity's schedule-to-close
// timeout.
func (a *Activities) runListingAttempt(
	ctx context.Context,
	logger *zap.Logger,
	date statement.Date,
	pass model.PassID,
) error {
	settings, err := a.DB.GetSettings(ctx)
	if err != nil {
		return err
	}
	outage, err := a.DB.GetSourceOutage(ctx, date, pass)
	if err != nil {
		return err
	}
	countedAttempts := getAttemptNumber(ctx) - outage.Attempts
	if countedAttempts > settings.Attempts {
		return nonRetryableError{errLastAttemptLost}
	}

	err = a.copySource(ctx, logger, date, pass, settings)
	if err == nil || ctx.Err() != nil || errors.Is(err, db.ErrStale) {
		return err
	}
	source, isSourceError := errors.AsType[*sourceError](err)
	unreachable := isSourceError && source.unreachable
	_ = a.DB.RecordListingError(ctx, date, pass, err.Error(), unreachable) // if this fails, err is still in the log
	if isSourceError && source.permanent || !unreachable && countedAttempts == settings.Attempts {
		return nonRetryableError{err}
	}
	// Each signal adds to the run's history, so send one only if the attempt number is a power of two or the source's
	// reachability has changed.
	if bits.OnesCount(uint(getAttemptNumber(ctx))) == 1 || unreachable != outage.Ongoing {
		a.signalListingError(ctx, logger, date, err)
	}
	if unreachable {
		return retryAfterError{err, computeOutageBackoff(a.InitialRetryInterval, outage.Attempts)}
	}
	return err
}

// copySource calls the source, and stores its statements as the pass's listing.
func (a *Activities) copySource(
	ctx context.Context, logger *zap.Logger, date statement.Date, pass model.PassID, settings model.Settings,
) error {
	scope, err := a.DB.GetListingScope(ctx, date)
	if err != nil {
		return err
	}
	// The wait is part of both the run and the attempt, and must leave most of each for the work.
	scope.WaitTimeout = min(settings.Deadline, settings.BatchTimeout) / 3
	scope.OnWaitTimeout = func(reason string) {
		logger.Warn("timed out waiting for the source's writes; a reconciliation finds any rows that commit later",
			zap.Duration("timeout", scope.WaitTimeout), zap.String("reason", reason))
	}
	list, err := a.Source.NewLister(ctx, a.DB, logger, scope, settings.BatchTimeout)
	if err != nil {
		return err
	}
	return a.DB.InsertListing(ctx, date, pass, a.Region, a.Source.Origin, list)
}

func (a *Activities) signalListingError(ctx context.Context, logger *zap.Logger, date statement.Date, failure error) {
	message, _ := redactError(failure)
	err := a.Temporal.SignalWorkflow(ctx, model.FormatWorkflowID(date), getRunID(ctx), ListingErrorSignal, message)
	if err != nil {
		logger.Warn("failed to signal the listing error to the run; the listing is still retried", zap.Error(err))
	}
}

// computeOutageBackoff returns the delay before retrying an unreachable source. It starts at initial and doubles with
// each previous attempt, up to 60 times initial.
func computeOutageBackoff(initial time.Duration, previousAttempts int) time.Duration {
	return min(initial<<min(previousAttempts, 6), 60*initial)
}
