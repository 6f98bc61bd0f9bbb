// Package isolate calls a user-defined Processor on a batch and isolates the poison rows, so that one bad statement
// becomes an exception instead of failing its day. It is not part of the supported API.
//
// A Processor returns one error per call, so [Caller.Run] finds the poison rows by 32-way bisection. In each round, the
// rows of a failed call are split into 32 partitions for the next round, until every row has passed or has failed in a
// single-row call:
//
//	round 1   rows 1-1000 fail
//	round 2   rows 1-32 pass, rows 33-64 fail, rows 65-96 pass, ...
//	round 3   row 33 passes, row 34 fails, row 35 passes, ...
//	round 4   row 34 fails again, and is marked as failing
//
// A failure cannot be attributed to a row if the Processor fails on every input, as during the outage of a dependency.
// After each round with a failure, the Processor must therefore pass a probe row: another row, whose output is
// discarded. If no probe row passes, if more than 100 rows fail, or if rows fail nondeterministically, Run returns an
// error and Temporal retries the batch.
//
// A row may also crash the worker, for example by exhausting its memory. Each call is therefore recorded in PostgreSQL
// before it starts, and the record is deleted when it returns. A remaining record is an unfinished call. The next
// attempt counts it as a failure of those rows, and resumes the bisection from there.
//
// A panic indicates a bug, which a retry would not fix. Partitions that panic are therefore split even on a batch's
// first attempt, and a row that panics in a single-row call is marked immediately, with no limit on the number of such
// rows. The Processor must still pass a probe row, because panicking on every input is treated as an outage.
//
// A failing row's reason is stored with its exception, and later compared to detect repeated exceptions. The text of a
// [Failure] message must therefore not change.
package isolate

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

const (
	// partitionsPerSplit is the fan-out of the bisection. It is large to minimize the number of rounds, because a row
	// that crashes its worker does so once per round.
	partitionsPerSplit = 32
	// maxNewFailingRows is the maximum number of rows of a batch that can be newly marked as failing. Exceeding it is
	// treated as an outage, possibly a partial one.
	maxNewFailingRows = 100
)

// Options configures how [Caller.Run] isolates failing rows. With the zero value, Run isolates only the rows that the
// Processor panics on, and returns an error for any other failure.
type Options struct {
	// CallTimeout is the timeout for one call of the Processor. Zero means none.
	CallTimeout time.Duration
	// The embedded struct holds the state that earlier attempts and passes stored for the batch.
	db.PreviousAttempts
	// RecordCall records that a call is about to start or, if returned is true, that it has returned. If uncounted is
	// true, an attempt that ends during the call does not count towards the batch's attempt limit. See
	// [db.AttemptState].
	//
	// Setting RecordCall enables bisection. It is nil on a batch's first attempt: most batches succeed and most errors
	// are transient, so the extra round trips to PostgreSQL would be wasted.
	RecordCall func(ctx context.Context, rows db.SeqRange, uncounted, returned bool) error
	// GetRecordedRow returns a recorded row from outside the batch, if one exists: from the given date, or else from a
	// recent one. It supplies the probe row when all of the batch's rows may be failing. It may be nil.
	GetRecordedRow func(context.Context, statement.Date) ([]db.Row, error)
}

// Run passes rows, which must be sorted by seq, to the Processor. It calls accept with the Processor's output once for
// each row that passes, and marks each failing row as invalid. If it returns an error, some rows may already have been
// accepted or marked, and the batch must not be written.
func (c *Caller) Run(
	ctx context.Context,
	rows []*db.Row,
	options Options,
	accept func(*db.Row, *statement.Statement),
	logger *zap.Logger,
) error {
	b := bisection{caller: c, Options: options, logger: logger, accept: accept, singleRowFailures: map[int64]int{}}
	return b.runRounds(ctx, rows)
}

// bisection is the state of one [Caller.Run].
type bisection struct {
	Options
	caller *Caller
	logger *zap.Logger
	accept func(*db.Row, *statement.Statement)
	// logPanicOnce limits logging to the first panic, because the same panic recurs in every round.
	logPanicOnce sync.Once

	// date is the batch's business date.
	date statement.Date
	// probeRows are unprocessed copies of a sample of the batch's rows.
	probeRows []*db.Row
	// allRowsAreProbes is true if every row of the batch is a probe row or was marked by an earlier pass.
	allRowsAreProbes bool
	// probePassed is true once the Processor has passed a probe row during this attempt.
	probePassed bool

	// singleRowFailures counts failed single-row calls by seq. The second failure marks the row as failing.
	singleRowFailures map[int64]int
	// newFailingCount is the number of rows that this attempt has marked as failing, and lastMarked is the failure of
	// the most recent one.
	newFailingCount int
	lastMarked      *Failure
	// inconsistent is true if a row failed in a single-row call and then passed, which makes every other failure
	// unreliable.
	inconsistent bool
}

// partition is the rows of one call, sorted by seq.
type partition []*db.Row

func (p partition) getSpan() db.SeqRange { return db.SeqRange{First: p[0].Seq, Last: p[len(p)-1].Seq} }

// splitInto divides p into at most n partitions of about equal size.
func (p partition) splitInto(n int) []partition {
	return slices.Collect(slices.Chunk(p, (len(p)+n-1)/n))
}

func (b *bisection) runRounds(ctx context.Context, rows partition) error {
	partitions, remaining := b.separateKnownFailing(rows)
	if len(remaining) > 0 {
		b.date = remaining[0].Statement.Date
		b.chooseProbeRows(remaining)
		partitions = append(partitions, remaining)
	}
	for len(partitions) > 0 {
		var err error
		if partitions, err = b.runRound(ctx, partitions); err != nil {
			return err
		}
	}
	if b.inconsistent && b.newFailingCount > 0 {
		return fmt.Errorf("%w; its failures are nondeterministic, so no statement was made an exception; "+
			"fix the Processor or its dependencies, and run the day again", b.lastMarked.toError())
	}
	return nil
}

// separateKnownFailing returns a single-row partition for each row that an earlier pass marked as failing, and one
// partition with the remaining rows.
func (b *bisection) separateKnownFailing(rows partition) (known []partition, remaining partition) {
	for _, row := range rows {
		if slices.Contains(b.Failing, row.Seq) {
			known = append(known, partition{row})
		} else {
			remaining = append(remaining, row)
		}
	}
	return known, remaining
}

// isKnownFailing reports whether p is a single row that an earlier pass marked as failing.
func (b *bisection) isKnownFailing(p partition) bool {
	return len(p) == 1 && slices.Contains(b.Failing, p[0].Seq)
}

// hasPanickedBefore reports whether the Processor panicked on the row in an earlier pass.
func (b *bisection) hasPanickedBefore(row *db.Row) bool {
	_, found := slices.BinarySearch(b.Panicking, row.Seq)
	return found
}

// excludeEarlierPanics returns the rows of p that the Processor did not panic on in an earlier pass.
func (b *bisection) excludeEarlierPanics(p partition) partition {
	return slices.DeleteFunc(slices.Clone(p), b.hasPanickedBefore)
}

// runRound processes each partition, and returns the partitions for the next round.
func (b *bisection) runRound(ctx context.Context, partitions []partition) (next []partition, err error) {
	// unconfirmed is the latest failure in this round that may be caused by an outage.
	var unconfirmed *Failure
	for _, p := range partitions {
		failure, err := b.processPartition(ctx, p)
		switch {
		case err != nil:
			return nil, err
		case failure == nil:
			// An unfinished call does not indicate nondeterminism, because a worker can crash for unrelated reasons.
			if len(p) == 1 && b.singleRowFailures[p[0].Seq] > b.countUnfinishedCalls(p) {
				b.inconsistent = true
			}
		case failure.Panicked:
			if len(p) == 1 {
				p[0].Invalid, p[0].Retryable = failure.Message, true
			} else {
				next = append(next, p.splitInto(partitionsPerSplit)...)
			}
			if !b.isKnownFailing(p) && len(b.excludeEarlierPanics(p)) > 0 {
				unconfirmed = failure
			}
		case b.isKnownFailing(p): // the row still fails, and remains an exception
			markAsFailing(p[0], failure)
		case b.RecordCall == nil: // bisection is disabled
			return nil, failure.toError()
		case len(p) > 1:
			unconfirmed, next = failure, append(next, p.splitInto(partitionsPerSplit)...)
		case b.singleRowFailures[p[0].Seq] == 0: // retry the row in the next round
			b.singleRowFailures[p[0].Seq]++
			unconfirmed, next = failure, append(next, p)
		default: // marking it now is safe, because the batch is written only if the probe below passes
			markAsFailing(p[0], failure)
			b.newFailingCount++
			unconfirmed, b.lastMarked = failure, failure
		}
		if b.newFailingCount > maxNewFailingRows {
			return nil, fmt.Errorf("%w; more than %d statements of one batch failed, so this is treated as an outage "+
				"and none was made an exception; fix the Processor or its dependencies, and run the day again",
				b.lastMarked.toError(), maxNewFailingRows)
		}
	}
	if unconfirmed == nil {
		return next, nil
	}
	return next, b.checkForOutage(ctx, unconfirmed)
}

func markAsFailing(row *db.Row, failure *Failure) {
	row.Invalid, row.Retryable = db.FailingMark+failure.Message, true
}

// processPartition calls the Processor on p and accepts the outputs, or returns the call's failure. An unfinished call
// on these rows from an earlier attempt counts as the failure, and the call is not repeated.
func (b *bisection) processPartition(ctx context.Context, p partition) (*Failure, error) {
	alreadyCounted := 0
	if len(p) == 1 {
		alreadyCounted = b.singleRowFailures[p[0].Seq]
	}
	if b.countUnfinishedCalls(p) > alreadyCounted {
		return newFailure("the call never came back: it killed its worker, or outlasted the batch's timeout"), nil
	}
	outputs, failure, err := b.callAndRecord(ctx, p)
	if failure == nil && err == nil {
		for i, row := range p {
			b.accept(row, &outputs[i])
		}
	}
	return failure, err
}
