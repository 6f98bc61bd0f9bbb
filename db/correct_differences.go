package db

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// DifferingDay is a day with a difference from the source that has been neither applied nor accepted.
type DifferingDay struct {
	Date statement.Date `db:"business_date"`
	// Restatement is the reconciliation that found the difference. If IsDiscarded is true, its findings are deleted.
	Restatement int
	IsDiscarded bool
	// IsListed is true if a run has listed the day.
	IsListed bool
}

// ListDifferingDays returns the days that differ from the source, oldest first.
func (db *DB) ListDifferingDays(ctx context.Context) ([]DifferingDay, error) {
	return queryRows[DifferingDay](ctx, db.pool, `
		SELECT *, daybook.has_finished_listing(business_date) AS is_listed
		FROM daybook.list_differing_days()
		ORDER BY business_date, restatement`)
}

// AcceptDifferences accepts a reconciliation's open differences with the given IDs, or all of them if ids is nil. It
// returns the number accepted.
func (db *DB) AcceptDifferences(ctx context.Context, number int, ids []string, author model.Author) (int64, error) {
	return queryValueWithRetry[int64](ctx, db, `daybook.accept_differences($1, $2, $3, $4)`,
		number, ids, sanitizeText(author.Actor), sanitizeText(author.Reason))
}

// ApplyAutomatically stores the differences of complete reconciliations that need no operator: new IDs, and changes
// within the setting AutoApplyPercent. It is idempotent, and calls [DB.WaitForRuns] before each step.
func (db *DB) ApplyAutomatically(ctx context.Context, numbers []int) error {
	for _, number := range numbers {
		err := db.execAfterRuns(ctx, `SELECT daybook.split_automatic_batches($1)`, number)
		for hasMore := true; hasMore && err == nil; {
			hasMore, err = queryValueAfterRuns[bool](ctx, db, `daybook.apply_automatic_batch($1)`, number)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
