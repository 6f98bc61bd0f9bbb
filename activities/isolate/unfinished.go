package isolate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/statement"
)

// countUnfinishedCalls counts the unfinished calls of earlier attempts that contained only rows of p.
//
// A known failing row gets a single-row call, but its seq may lie within the span of the other rows. A call on such a
// row therefore counts only for that row, and not for the enclosing partition.
func (b *bisection) countUnfinishedCalls(p partition) (count int) {
	for _, call := range b.Unfinished {
		onKnownFailing := call.First == call.Last && slices.Contains(b.Failing, call.First)
		if p.getSpan().First <= call.First && call.Last <= p.getSpan().Last && onKnownFailing == b.isKnownFailing(p) {
			count++
		}
	}
	return count
}

// callAndRecord calls the Processor on p, and records the call as unfinished until it returns. The error applies to the
// whole attempt: ctx is done, or the record could not be stored.
func (b *bisection) callAndRecord(ctx context.Context, p partition) ([]statement.Statement, *Failure, error) {
	recordCall := func(ctx context.Context, returned bool) error {
		if b.RecordCall == nil {
			return nil
		}
		// An attempt that ends during this call is uncounted if the rows, and not an outage, are the likely cause,
		// because it has then advanced the bisection.
		uncounted := b.probePassed || b.isKnownFailing(p)
		return b.RecordCall(ctx, p.getSpan(), uncounted, returned)
	}
	if err := cmp.Or(ctx.Err(), recordCall(ctx, false)); err != nil {
		return nil, nil, err
	}
	outputs, failure := b.caller.callProcessor(ctx, p, b.CallTimeout, b.logger)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		// The attempt was cancelled, for example by a worker shutdown. These rows are not the cause, so delete the
		// record.
		cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		// Ignoring this error is safe: it takes two failures to mark a row, so at worst the row is tested once more.
		_ = recordCall(cleanupCtx, true)
		return nil, nil, ctx.Err()
	case ctx.Err() != nil: // the batch timed out, so the call stays unfinished
		return nil, nil, ctx.Err()
	case failure != nil && failure.timedOut && b.probePassed:
		// Keep the record, so that later attempts do not wait for the same call to time out again.
		return nil, failure, nil
	case failure != nil && failure.Panicked:
		b.logPanicOnce.Do(func() {
			b.logger.Error("the Processor panicked", zap.String("panic", failure.Message), failure.Stack)
		})
	}
	return outputs, failure, recordCall(ctx, true)
}
