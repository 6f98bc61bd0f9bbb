package activities

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

// ProcessBatch prepares batch for writing. It runs the Processor, if any, and the built-in checks, and records which
// flags were on for each row.
//
// For a row that fails, it sets Invalid to the reason, and sets Retryable if a later full pass could produce a
// different result. The reasons are stored, and later compared to detect repeated exceptions: do not reword them.
func ProcessBatch(
	ctx context.Context,
	c *isolate.Caller,
	batch *db.Batch,
	options isolate.Options,
	logger *zap.Logger,
) error {
	var rows []*db.Row
	for i := range batch.Rows {
		if row := &batch.Rows[i]; row.Invalid == "" {
			rows = append(rows, row)
		}
	}
	evaluator := newFlagEvaluator(batch.Flags)

	batch.Processed = c.Processor != nil
	if batch.Processed {
		if err := c.Run(
			statement.WithFlags(ctx, evaluator.evaluateFlag),
			rows,
			options,
			acceptOutput,
			logger,
		); err != nil {
			return err
		}
	} else {
		for _, row := range rows {
			if err := row.Statement.Check(); err != nil {
				// An incomplete statement is retryable, because a Processor that is deployed later may fill it in.
				row.Invalid, row.Retryable = err.Error(), errors.Is(err, statement.ErrIncomplete)
			}
		}
	}
	evaluator.recordFlagStates(batch)
	return nil
}

// acceptOutput validates the Processor's output for row, and replaces the row's statement with it.
func acceptOutput(row *db.Row, output *statement.Statement) {
	input := &row.Statement
	switch {
	case output.ID != input.ID || output.Date != input.Date:
		row.Invalid, row.Retryable = "the Processor changed the ID or the date", true
		return
	case output.Rejection() != "":
		row.Invalid, row.Retryable = output.Rejection(), true
	default:
		if err := output.Check(); err != nil {
			// If the input fails with the same error, the pool row is invalid and a retry would fail too. Otherwise the
			// Processor caused the error, and a later release of it may fix that.
			inputErr := input.Check()
			causedByProcessor := inputErr == nil || inputErr.Error() != err.Error()
			row.Invalid, row.Retryable = err.Error(), causedByProcessor || errors.Is(err, statement.ErrIncomplete)
		}
	}
	*input = *output
}
