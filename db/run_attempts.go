package db

import (
	"context"

	"github.com/daybook/daybook/internal/model"
)

// FailingMark and PanicMark are the prefixes of the exception reason for a poison row, on which the Processor fails or
// panics. They are stored, and later passes match on them, so they must never change.
const (
	FailingMark = "the Processor failed on it: "
	PanicMark   = "the Processor panicked: "
)

// AttemptState reads and writes the state that a batch's attempts persist for later attempts and for operators.
type AttemptState struct {
	db *DB
	// token is the fencing token of the batch's pass or restatement.
	token       *string
	batchNumber int
}

// NewBatchAttemptState returns the attempt state of a pass's batch.
func (db *DB) NewBatchAttemptState(b model.Batch) AttemptState {
	return AttemptState{db: db, token: b.Token, batchNumber: b.Number}
}

// NewPreviewAttemptState returns the attempt state of a preview's batch.
func (db *DB) NewPreviewAttemptState(b model.PreviewBatch) AttemptState {
	return AttemptState{db: db, token: &b.Token, batchNumber: b.Batch}
}

// SeqRange is an inclusive range of a batch's seqs.
type SeqRange struct{ First, Last int64 }

// PreviousAttempts is the state that earlier attempts and passes have recorded for a batch.
type PreviousAttempts struct {
	// Unfinished holds the range of each recorded Processor call that never returned.
	Unfinished []SeqRange
	// Uncounted is the number of attempts that ended during such a call and do not count towards the attempt limit.
	Uncounted int
	// Failing holds the seqs of the rows that an earlier pass marked as failing.
	Failing []int64
	// Panicking holds, in ascending order, the seqs of the rows that the Processor panicked on in an earlier pass.
	Panicking []int64
}

// GetPreviousAttempts returns the state of the earlier attempts. For a stale batch it returns the zero value, and the
// subsequent read of the batch reports the error.
func (s AttemptState) GetPreviousAttempts(ctx context.Context) (PreviousAttempts, error) {
	return queryRow[PreviousAttempts](ctx, s.db.pool, `
		SELECT (SELECT jsonb_agg(jsonb_build_object('first', lower(seqs), 'last', upper(seqs) - 1))
		        FROM unnest(unfinished_calls) AS seqs) AS unfinished,
		       coalesce(uncounted_attempts, 0) AS uncounted,
		       daybook.get_failing_seqs($1, $2, $3) AS failing,
		       daybook.get_failing_seqs($1, $2, $4) AS panicking
		FROM (SELECT) AS one_row -- a batch has no row until an attempt records something
		LEFT JOIN daybook.attempt_states ON (token, batch) = ($1, $2)`,
		s.token, s.batchNumber, FailingMark, PanicMark)
}

// RecordCall records that the Processor is about to be called with rows or, if returned is set, deletes that record. If
// uncounted is set, an attempt that ends during the call does not count towards the batch's attempt limit.
func (s AttemptState) RecordCall(ctx context.Context, rows SeqRange, uncounted, returned bool) error {
	return s.db.execWithRetry(ctx, `SELECT daybook.record_processor_call($1, $2, int8range($3, $4, '[]'), $5, $6)`,
		s.token, s.batchNumber, rows.First, rows.Last, uncounted, returned)
}

// RecordError stores the batch's latest error.
func (s AttemptState) RecordError(ctx context.Context, text string) error {
	return s.db.exec(ctx, `SELECT daybook.record_batch_error($1, $2, $3)`, s.token, s.batchNumber, sanitizeText(text))
}
