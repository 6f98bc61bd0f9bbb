package db

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// ListDaysToVerify returns the days that the next housekeeping run should verify, in order of priority.
func (db *DB) ListDaysToVerify(ctx context.Context) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `daybook.list_days_to_verify()`)
}

// RecordVerification records that housekeeping has verified a day. failure is "" unless the verification found a
// problem that [DB.RecordDamage] cannot store.
func (db *DB) RecordVerification(ctx context.Context, date statement.Date, failure string) error {
	return db.exec(ctx, `SELECT daybook.record_verification($1, nullif($2, ''))`, date, sanitizeText(failure))
}

// ListFailedVerifications returns the failures that [DB.RecordVerification] has stored, newest day first.
func (db *DB) ListFailedVerifications(ctx context.Context) ([]model.DayMessage, error) {
	return queryRows[model.DayMessage](ctx, db.pool, `
		SELECT business_date AS date, failure AS text
		FROM daybook.verifications
		WHERE failure IS NOT NULL
		ORDER BY business_date DESC`)
}

// PrunableDay is a day with an upper bound on its number of prunable pool rows.
type PrunableDay struct {
	Date statement.Date `db:"business_date"`
	Rows int64
}

// ListDaysToPrune returns the days older than retention that may have prunable pool rows, oldest first.
func (db *DB) ListDaysToPrune(ctx context.Context, retention model.RetentionPeriod) ([]PrunableDay, error) {
	return queryRows[PrunableDay](ctx, db.pool, `SELECT * FROM daybook.list_days_to_prune($1)`, retention)
}

// PruneDayIfDue is [DB.PruneDay] for a worker, after [DB.WaitForRuns]. It deletes nothing unless the day is older than
// the setting PoolRetention.
func (db *DB) PruneDayIfDue(ctx context.Context, date statement.Date, limit int64) (int64, error) {
	return queryValueAfterRuns[int64](ctx, db, `daybook.prune_day_if_due($1, $2)`, date, limit)
}

// ListRangesToReconcile returns the date range of each reconciliation that the next housekeeping run should perform.
func (db *DB) ListRangesToReconcile(ctx context.Context) ([]model.DateRange, error) {
	return queryRows[model.DateRange](ctx, db.pool, `SELECT * FROM daybook.list_ranges_to_reconcile()`)
}

// ListRangesBeforeBreaks returns the date ranges whose reconciliation may repair the new continuity breaks. It returns
// none unless the setting AutoApplyPercent is positive.
func (db *DB) ListRangesBeforeBreaks(ctx context.Context) ([]model.DateRange, error) {
	return queryRows[model.DateRange](ctx, db.pool, `SELECT * FROM daybook.list_ranges_before_breaks()`)
}

// OpenScheduledReconciliation is [DB.OpenReconciliation] for housekeeping. It is idempotent.
func (db *DB) OpenScheduledReconciliation(
	ctx context.Context,
	r model.ScheduledReconciliation,
) (model.Restatement, error) {
	return queryRow[model.Restatement](ctx, db.pool,
		`SELECT number, token FROM daybook.open_scheduled_reconciliation($1, $2, $3)`, r.RunID, r.First, r.Last)
}

// ReviewReconciliations applies what the reconciliations of the housekeeping run runID have found and needs no
// operator. It then counts their differences, and retires the reconciliations of earlier runs.
//
// If one of them has failed, it applies nothing: a new ID may belong to a statement that is gone from those days.
func (db *DB) ReviewReconciliations(ctx context.Context, runID string) ([]model.Differences, error) {
	numbers, err := queryValue[[]int](ctx, db.pool, `
		SELECT array_agg(number ORDER BY number)
		FROM daybook.restatements
		WHERE housekeeping_run = $1
		HAVING bool_and(reconciled_at IS NOT NULL)`, runID)
	if err != nil {
		return nil, err
	}
	if err := db.ApplyAutomatically(ctx, numbers); err != nil {
		return nil, err
	}
	if err := db.WaitForRuns(ctx); err != nil {
		return nil, err
	}
	return retryOnLockError(ctx, db, func() ([]model.Differences, error) {
		return queryRows[model.Differences](ctx, db.pool,
			`SELECT * FROM daybook.finish_scheduled_reconciliations($1)`, runID)
	})
}

// RecordHousekeeping records the end of a housekeeping run. failure is "" on success, and must not contain statement
// data.
func (db *DB) RecordHousekeeping(ctx context.Context, failure string) error {
	return db.exec(ctx, `SELECT daybook.record_housekeeping(nullif($1, ''))`, sanitizeText(failure))
}

// HousekeepingStatus is the outcome of the latest housekeeping run. Before the first run, EndedAt is the creation time
// of the table daybook.housekeeping.
type HousekeepingStatus struct {
	EndedAt time.Time
	// Elapsed is the time since EndedAt, by the database's clock.
	Elapsed time.Duration
	// Failure is "" unless the run failed.
	Failure string
}

// GetHousekeepingStatus returns the outcome of the latest housekeeping run.
func (db *DB) GetHousekeepingStatus(ctx context.Context) (HousekeepingStatus, error) {
	return queryRow[HousekeepingStatus](ctx, db.pool,
		`SELECT ended_at, now() - ended_at AS elapsed, coalesce(failure, '') AS failure FROM daybook.housekeeping`)
}
