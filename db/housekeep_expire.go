package db

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// GetExpiredThrough returns the date up to which every day has expired. It is zero if none has.
func (db *DB) GetExpiredThrough(ctx context.Context) (statement.Date, error) {
	return queryValue[statement.Date](ctx, db.pool, `daybook.expired_through()`)
}

// AssertNotExpired returns [ErrRefused] if the day has expired.
func (db *DB) AssertNotExpired(ctx context.Context, date statement.Date) error {
	return db.exec(ctx, `SELECT daybook.assert_not_expired($1)`, date)
}

// ListDaysToExpire returns the days that are older than retention and have not expired, oldest first.
func (db *DB) ListDaysToExpire(ctx context.Context, retention model.RetentionPeriod) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `ARRAY(SELECT daybook.list_expirable_days($1))`, retention)
}

// CountRecordedStatements sums the recorded counts in the receipts of the days from first to last.
func (db *DB) CountRecordedStatements(ctx context.Context, first, last statement.Date) (int64, error) {
	return queryValue[int64](ctx, db.pool,
		`SELECT coalesce(sum(recorded), 0) FROM daybook.receipts WHERE business_date BETWEEN $1 AND $2`, first, last)
}

// ListExpiryBlockers returns the conditions that prevent a day from expiring after the earlier days have expired. Each
// is the predicate of a sentence whose subject is the date.
func (db *DB) ListExpiryBlockers(ctx context.Context, date statement.Date) ([]string, error) {
	return queryValue[[]string](ctx, db.pool, `ARRAY(SELECT daybook.list_expiry_blockers($1))`, date)
}

// ExpireDay expires a day, and reports whether it did. It is a no-op if date is not the oldest day older than the
// setting StatementRetention, if the day has a blocker, or if [DB.DeleteExpiredRows] has not finished an earlier day.
//
// It first checks the day's continuity, even if that check is disabled, because only the check computes each account's
// last closing balance, against which the account's next statement is compared.
func (db *DB) ExpireDay(ctx context.Context, date statement.Date) (bool, error) {
	if err := db.CheckContinuity(ctx, date); err != nil {
		return false, err
	}
	return queryValueWithRetry[bool](ctx, db, `daybook.expire_day($1)`, date)
}

// DeleteExpiredRows deletes one chunk of the expired days' rows, after [DB.WaitForRuns]. It returns false when no rows
// remain.
func (db *DB) DeleteExpiredRows(ctx context.Context) (more bool, err error) {
	return queryValueAfterRuns[bool](ctx, db, `daybook.delete_expired_batch()`)
}

// ResummarizeDateIndex rebuilds some of the BRIN range summaries that expiry has made too wide, after [DB.WaitForRuns].
// It returns false when the housekeeping run runID can rebuild no more.
func (db *DB) ResummarizeDateIndex(ctx context.Context, runID string) (more bool, err error) {
	return queryValueAfterRuns[bool](ctx, db, `daybook.resummarize_brin_ranges($1)`, runID)
}

// CountDiscardedRows returns the number of rows of an expired day that the pass passNumber, and the unfinished passes
// before it, have deleted.
func (db *DB) CountDiscardedRows(ctx context.Context, date statement.Date, passNumber int) (int64, error) {
	return queryValue[int64](ctx, db.pool, `
		SELECT coalesce(sum(discarded), 0)
		FROM daybook.passes
		WHERE business_date = $1 AND pass_number <= $2 AND pass_number > daybook.get_last_finished_pass($1, $2)`,
		date, passNumber)
}
