package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
)

// The application error types that make a run start another pass.
const (
	// StaleError means that the pass can no longer write, for example because another pass has superseded it.
	StaleError = "Stale"
	// UnlistedError means that the next pass must begin with a listing.
	UnlistedError = "Unlisted"
)

// runAttempt runs fn as one attempt of an activity that requires PostgreSQL.
//
// It sends heartbeats while fn runs, so that a slow attempt does not hit the heartbeat timeout. It cancels fn's context
// when the worker loses its PostgreSQL connection, so that another worker can retry. It logs the full error, and
// returns a redacted one for the workflow history.
func runAttempt[T any](
	ctx context.Context, a *Activities, logger *zap.Logger, fn func(context.Context) (T, error),
) (T, error) {
	healthCtx, stop := a.Health.withHealthCancel(ctx)
	defer stop()
	go SendHeartbeats(healthCtx)

	result, err := fn(healthCtx)
	if err == nil {
		return result, nil
	}
	if cause := getCancellationCause(ctx, healthCtx); cause != nil {
		err = cause
	} else if db.IsConnectError(err) {
		a.Health.markUnhealthy(err)
	}
	logger.Warn("attempt failed", zap.String("activity", activity.GetInfo(ctx).ActivityType.Name), zap.Error(err))
	return result, toApplicationError(err)
}

// NewActivity wraps fn, which must depend only on PostgreSQL, in an activity that runs it through [runAttempt].
func NewActivity[In, Out any](
	a *Activities, fn func(context.Context, In) (Out, error),
) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (Out, error) {
		logger := a.Logger.With(zap.String("run", getRunID(ctx)))
		return runAttempt(ctx, a, logger, func(ctx context.Context) (Out, error) { return fn(ctx, in) })
	}
}

// getCancellationCause returns the cause of an attempt's cancellation, or nil if it was not cancelled. Temporal cancels
// activityCtx, for example on worker shutdown. Losing the PostgreSQL connection cancels healthCtx.
func getCancellationCause(activityCtx, healthCtx context.Context) error {
	err, cause := activityCtx.Err(), context.Cause(activityCtx)
	switch {
	case err == nil:
		return context.Cause(healthCtx)
	case errors.Is(cause, err):
		return cause
	}
	// Temporal's causes do not wrap the context's error, and without it they would be reported as unexpected errors.
	return fmt.Errorf("%w (%w)", err, cause)
}

// SendHeartbeats records activity heartbeats periodically until ctx is done.
func SendHeartbeats(ctx context.Context) {
	for tick := time.Tick(activity.GetInfo(ctx).HeartbeatTimeout / 6); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			// With a cancellable context, the SDK would log an error for a heartbeat in flight when the activity ends.
			activity.RecordHeartbeat(context.WithoutCancel(ctx))
		}
	}
}

// retryAfterError wraps an attempt's error with a retry delay that overrides the retry policy's backoff.
type retryAfterError struct {
	error
	delay time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }

// toApplicationError converts err to a Temporal application error that contains no statement data, and that specifies
// whether and when to retry.
func toApplicationError(err error) error {
	message, errorType := redactError(err)
	_, nonRetryable := errors.AsType[nonRetryableError](err)
	for _, permanentErr := range []error{db.ErrStale, db.ErrUnlisted, db.ErrReusedSeqs, db.ErrRefused} {
		nonRetryable = nonRetryable || errors.Is(err, permanentErr)
	}
	retry, _ := errors.AsType[retryAfterError](err)
	options := temporal.ApplicationErrorOptions{NonRetryable: nonRetryable, NextRetryDelay: retry.delay}
	return temporal.NewApplicationErrorWithOptions(message, errorType, options)
}

// redactError returns a message for err that contains no statement data, and the application error type.
func redactError(err error) (message, errorType string) {
	switch source, isSourceError := errors.AsType[*sourceError](err); {
	case isSourceError:
		return source.formatRedacted(), "Source"
	case errors.Is(err, isolate.ErrProcessor):
		return isolate.ErrProcessor.Error(), "Processor"
	case errors.Is(err, errLastAttemptLost):
		return errLastAttemptLost.Error(), "Processor"
	case errors.Is(err, db.ErrStale):
		return db.RedactError(err), StaleError
	case errors.Is(err, db.ErrUnlisted):
		return db.RedactError(err), UnlistedError
	}
	return db.RedactError(err), "Database"
}
