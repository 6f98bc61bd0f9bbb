package activities

import (
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
)

// Limits holds the attempt limit and the call timeout for one batch of a pass or a preview.
type Limits struct {
	// Attempts is the maximum number of attempts, excluding uncounted ones. If it is zero, only Temporal's retry policy
	// limits them.
	Attempts int `json:"attempts,omitempty"`
	// CallTimeout is the timeout for one call of the Processor. Zero means none.
	CallTimeout time.Duration `json:"call_timeout_ns,omitempty"`
}

// MaxUncountedAttempts is the number of extra attempts that the retry policy must allow for bisection. A row that
// crashes its worker uses four, or one if an earlier pass has marked it as failing.
const MaxUncountedAttempts = 50

// nonRetryableError wraps the error of a batch or a listing that must not be retried, for example because it has
// exhausted its attempts.
type nonRetryableError struct{ error }

func (e nonRetryableError) Unwrap() error { return e.error }

// errLastAttemptLost is returned by an attempt that exceeds the limit. Temporal schedules one only if the last
// permitted attempt never reported a result.
var errLastAttemptLost = errors.New("timed out: the last attempt lost its worker, or took longer than the " +
	`limit that "starter setup --batch-timeout" sets; check the workers' logs`)

// runBatchAttempt calls fn with the state that earlier attempts stored for the batch. It enforces limits.Attempts, and
// stores fn's unredacted error in PostgreSQL for "starter status".
func (a *Activities) runBatchAttempt(
	ctx context.Context, attemptState db.AttemptState, limits Limits, fn func(isolate.Options) error,
) error {
	options, err := a.loadIsolationOptions(ctx, attemptState, limits)
	if err != nil {
		return err
	}
	countedAttempts := getAttemptNumber(ctx) - options.Uncounted
	if limits.Attempts > 0 && countedAttempts > limits.Attempts {
		return nonRetryableError{errLastAttemptLost}
	}

	err = fn(options)
	if err != nil && ctx.Err() == nil && !errors.Is(err, db.ErrStale) {
		_ = attemptState.RecordError(ctx, err.Error()) // if this fails, err is still in the log
	}
	if err != nil && limits.Attempts > 0 && countedAttempts == limits.Attempts {
		return nonRetryableError{err}
	}
	return err
}

// loadIsolationOptions returns the options for this attempt. They enable bisection only if the batch or one of its rows
// has failed before.
func (a *Activities) loadIsolationOptions(
	ctx context.Context,
	attemptState db.AttemptState,
	limits Limits,
) (isolate.Options, error) {
	if a.Caller.Processor == nil {
		return isolate.Options{}, nil
	}
	previous, err := attemptState.GetPreviousAttempts(ctx)
	options := isolate.Options{
		CallTimeout:      limits.CallTimeout,
		PreviousAttempts: previous,
		GetRecordedRow:   a.DB.FindProbeRow,
	}
	if getAttemptNumber(ctx) > 1 || len(previous.Unfinished) > 0 || len(previous.Failing) > 0 {
		options.RecordCall = attemptState.RecordCall
	}
	return options, err
}
