package db

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// RecordDamage verifies a day and stores its damaged statements, which [model.Day] counts until they are repaired.
func (db *DB) RecordDamage(ctx context.Context, date statement.Date) error {
	return db.execWithRetry(ctx, `SELECT daybook.record_damage($1)`, date)
}

// RepairResult holds the counts of [DB.RepairDay].
type RepairResult struct {
	// Restored counts the statements that were restored from their stored copies.
	Restored int64 `json:"put_back"`
	// Deleted counts the altered rows that were deleted because they had no copy. The day's next run restores them.
	Deleted int64 `json:"taken_out" db:"taken_out"`
}

// RepairDay repairs the damaged statements that are recorded for a day, one chunk in each transaction.
func (db *DB) RepairDay(ctx context.Context, date statement.Date, author model.Author) (total RepairResult, err error) {
	type chunk struct {
		RepairResult
		LastID *string
	}
	for done := (chunk{}); ; {
		if err := db.WaitForRuns(ctx); err != nil {
			return total, err
		}
		after := done.LastID
		done, err = retryOnLockError(ctx, db, func() (chunk, error) {
			return queryRow[chunk](ctx, db.pool,
				`SELECT last_id, restored, taken_out FROM daybook.repair_day($1, $2, $3, $4)`, date, after,
				sanitizeText(author.Actor), sanitizeText(author.Reason))
		})
		if err != nil || done.LastID == nil {
			return total, err
		}
		total.Restored += done.Restored
		total.Deleted += done.Deleted
	}
}

// AcceptLosses accepts the loss of a day's missing statements whose pool rows are pruned, and returns their count.
func (db *DB) AcceptLosses(ctx context.Context, date statement.Date, author model.Author) (int64, error) {
	return queryValueWithRetry[int64](ctx, db, `daybook.accept_missing_statements($1, $2, $3)`,
		date, sanitizeText(author.Actor), sanitizeText(author.Reason))
}
