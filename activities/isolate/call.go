package isolate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

// Caller calls a user-defined Processor. Go cannot terminate a goroutine, so Caller abandons a call that hangs. Each
// call receives its own copy of the statements, so an abandoned call cannot modify a batch later.
type Caller struct {
	// Processor is nil if the worker has none.
	Processor statement.Processor
	// abandonedCount is the number of calls that are still running after their context ended.
	abandonedCount atomic.Int32
}

// maxAbandonedCalls bounds the memory retained by abandoned calls. Isolating one statement that hangs abandons about
// six calls.
const maxAbandonedCalls = 32

var errTooManyAbandonedCalls = fmt.Errorf(
	"more than %d calls of the Processor are still running after their context ended: restart this worker",
	maxAbandonedCalls)

// Err returns an error while more than maxAbandonedCalls calls are abandoned. The worker should then stop polling for
// batches.
func (c *Caller) Err() error {
	if c.abandonedCount.Load() > maxAbandonedCalls {
		return errTooManyAbandonedCalls
	}
	return nil
}

// ErrProcessor is wrapped by the error of an attempt that failed because of the Processor.
var ErrProcessor = errors.New("the Processor returned an error")

// Failure describes a failed call to user code.
type Failure struct {
	// Message may contain statement data, so it must not be stored in the workflow history.
	Message string
	// Cause is the error that the call returned, if any.
	Cause error
	// Panicked reports whether the call panicked. If so, Stack is the stack trace.
	Panicked bool
	Stack    zap.Field

	timedOut bool
}

func (f *Failure) toError() error { return fmt.Errorf("%w: %s", ErrProcessor, f.Message) }

// maxMessageLength is the length to which a message is truncated, because a Processor's error may list a whole batch.
const maxMessageLength = 1000

func newFailure(message string) *Failure {
	return &Failure{Message: fmt.Sprintf("%.*s", maxMessageLength, message)}
}

// StartCall runs call in a new goroutine, and sends its Failure, or nil on success, on the returned channel. The
// channel is buffered, so the caller need not receive from it. component identifies the user code in the panic message:
// "Processor" or "source".
func StartCall(component string, call func() error) <-chan *Failure {
	done := make(chan *Failure, 1)
	go func() {
		failure := newFailure("it ended its goroutine") // not overwritten if call invokes runtime.Goexit
		defer func() {
			if value := recover(); value != nil {
				failure = newFailure(fmt.Sprintf("the %s panicked: %v", component, value))
				failure.Panicked = true
				failure.Stack = zap.Stack("stack")
			}
			done <- failure
		}()
		if err := call(); err != nil {
			failure = newFailure(err.Error())
			failure.Cause = err
		} else {
			failure = nil
		}
	}()
	return done
}

// callProcessor passes copies of the rows' statements to the Processor, and returns the modified copies. They are valid
// only if the Failure is nil. A zero timeout disables the timeout.
func (c *Caller) callProcessor(
	ctx context.Context, rows []*db.Row, timeout time.Duration, logger *zap.Logger,
) ([]statement.Statement, *Failure) {
	outputs := make([]statement.Statement, len(rows))
	pointers := make([]*statement.Statement, len(rows))
	for i, row := range rows {
		outputs[i] = row.Statement
		outputs[i].Details = bytes.Clone(row.Statement.Details)
		pointers[i] = &outputs[i]
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}

	done := StartCall("Processor", func() error { return c.Processor.Process(ctx, pointers) })
	select {
	case failure := <-done:
		if failure == nil || ctx.Err() == nil {
			return outputs, failure
		}
	case <-ctx.Done():
		go c.trackAbandonedCall(done, logger)
	}
	return nil, &Failure{Message: "it did not return within " + timeout.String(), timedOut: true}
}

// trackAbandonedCall allows a call whose context is done a grace period of one second. After that it counts the call as
// abandoned until done receives its result.
func (c *Caller) trackAbandonedCall(done <-chan *Failure, logger *zap.Logger) {
	select {
	case <-done:
		return
	case <-time.After(time.Second):
	}
	c.abandonedCount.Add(1)
	logger.Error("a call of the Processor is still running after its context ended; it should return on ctx.Done()",
		zap.Error(c.Err()))
	<-done
	c.abandonedCount.Add(-1)
}
