package activities

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
)

// BatchInput is the input of [Activities.Batch].
type BatchInput struct {
	model.Batch
	Limits
}

// BatchResult is the result of [Activities.Batch].
type BatchResult struct {
	model.Receipt
	// TrippedFlags lists the flags that their guards have turned off during this pass.
	TrippedFlags []string `json:"tripped,omitempty"`
}

// Slots limits the number of concurrent batches. Each slot is a reusable buffer for one batch, which avoids allocating
// megabytes per batch.
type Slots chan *db.Batch

// NewSlots returns n free slots.
func NewSlots(n int) Slots {
	slots := make(Slots, n)
	for range n {
		slots <- new(db.Batch)
	}
	return slots
}

// Batch reads, processes and writes one batch. If an earlier attempt has written it, Batch returns the stored receipt,
// which is the batch's idempotency record.
func (a *Activities) Batch(ctx context.Context, in BatchInput) (BatchResult, error) {
	logger := a.newDayLogger(ctx, in.Date).With(zap.Int("generation", in.PassNumber), zap.Int("batch", in.Number))
	return runAttempt(ctx, a, logger, func(ctx context.Context) (result BatchResult, err error) {
		var batch *db.Batch
		select {
		case batch = <-a.Slots:
			defer func() { a.Slots <- batch }()
		case <-ctx.Done():
			return result, ctx.Err()
		}

		err = a.runBatchAttempt(
			ctx,
			a.DB.NewBatchAttemptState(in.Batch),
			in.Limits,
			func(options isolate.Options) (err error) {
				result.Receipt, err = a.recordBatch(ctx, logger, in.Batch, batch, options)
				if err == nil && slices.ContainsFunc(batch.Flags, func(f db.Flag) bool { return f.Guard != nil }) {
					result.TrippedFlags, err = a.DB.EnforceFlagGuards(ctx, in.Date, in.PassNumber)
				}
				return err
			},
		)
		return result, err
	})
}

// recordBatch reads the batch identified by id into batch, processes it and writes it.
func (a *Activities) recordBatch(
	ctx context.Context, logger *zap.Logger, id model.Batch, batch *db.Batch, options isolate.Options,
) (model.Receipt, error) {
	start := time.Now()
	switch receipt, err := a.DB.ReadBatch(ctx, id, batch); {
	case err != nil:
		return model.Receipt{}, err
	case receipt != nil:
		return *receipt, nil
	}
	if err := ProcessBatch(ctx, a.Caller, batch, options, logger); err != nil {
		return model.Receipt{}, err
	}
	written, err := a.DB.WriteBatch(ctx, batch, a.Region)
	if err != nil || written.Region != a.Region { // a region that wrote the batch first has logged and counted it
		return written.Receipt, err
	}

	elapsed := time.Since(start)
	a.Metrics.RecordBatch(written.Counts, elapsed)
	logger.Info("batch written", zap.Int64("recorded", written.Recorded), zap.Duration("seconds", elapsed))
	if written.Duplicates > 0 {
		logger.Warn("skipped duplicates of statements that are already recorded",
			zap.Int64("count", written.Duplicates), zap.Strings("some_ids", written.SampleDuplicates))
	}
	if written.Exceptions > 0 {
		logger.Warn(`some rows became exceptions; to see them, run "starter exceptions list"`,
			zap.Int64("count", written.Exceptions), zap.Strings("some_ids", written.SampleExceptions))
	}
	return written.Receipt, nil
}
