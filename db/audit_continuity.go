package db

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// CheckContinuity checks the continuity of each day up to last that has changed since its previous check. A zero last
// means no upper bound.
func (db *DB) CheckContinuity(ctx context.Context, last statement.Date) error {
	if err := db.WaitForRuns(ctx); err != nil {
		return err
	}
	dates, err := queryValue[[]statement.Date](ctx, db.pool, `daybook.unchecked_days(coalesce($1::date, 'infinity'))`,
		last)
	for i := 0; i < len(dates) && err == nil; i++ {
		err = db.checkDayContinuity(ctx, dates[i], false)
	}
	return err
}

// checkDayContinuity checks the two partitions of a day's accounts in parallel. Unless isFull is set, it checks only
// the changes since the previous check.
func (db *DB) checkDayContinuity(ctx context.Context, date statement.Date, isFull bool) error {
	if err := db.WaitForRuns(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, partition := range []bool{false, true} {
		group.Go(func() error {
			return db.execWithRetry(ctx, `SELECT daybook.check_continuity($1, $2, $3)`, date, partition, isFull)
		})
	}
	return group.Wait()
}

// ClaimNewBreaks assigns the continuity breaks that no alarm has reported yet to the workflow run runID. It is
// idempotent: the summary covers all the breaks that runID has claimed, in this call or an earlier one.
func (db *DB) ClaimNewBreaks(ctx context.Context, runID string) (model.NewBreaks, error) {
	return retryOnLockError(ctx, db, func() (model.NewBreaks, error) {
		return queryRow[model.NewBreaks](ctx, db.pool, `
			SELECT coalesce(sum(breaks), 0) AS breaks, min(business_date) AS first, max(business_date) AS last
			FROM daybook.take_breaks($1)`, runID)
	})
}

// Break is a continuity break: a statement whose opening balance differs from its predecessor's closing balance.
type Break struct {
	ID       string `json:"id"`
	Account  string `json:"account"`
	Currency string `json:"currency"`
	Opening  string `json:"opening"`
	// The Previous fields describe the last statement on the account's previous day. They are empty if there is none.
	PreviousID      *string        `json:"previous_id"`
	PreviousDate    statement.Date `json:"previous_date"`
	PreviousClosing *string        `json:"previous_closing"`
	// AcceptedAt is nil while the break is open.
	AcceptedAt     *time.Time `json:"accepted_at,omitempty"`
	AcceptedBy     string     `json:"accepted_by,omitempty"`
	AcceptedReason string     `json:"accepted_why,omitempty"`
}

// ListBreaks returns the breaks that a day's latest check found, including the accepted ones.
func (db *DB) ListBreaks(ctx context.Context, date statement.Date) ([]Break, error) {
	return queryRows[Break](ctx, db.pool, `
		SELECT b.id, b.account, b.currency, opening::text, previous_id, previous_date, previous_closing::text,
		       accepted_at, coalesce(daybook.format_actor(accepted_by, accepted_login), '') AS accepted_by,
		       coalesce(accepted_reason, '') AS accepted_reason
		FROM daybook.breaks AS b
		LEFT JOIN daybook.acceptance_of(b) ON true
		WHERE b.business_date = $1
		ORDER BY b.account, b.currency, b.id`, date)
}

// DayBreakCount is a day's number of open breaks.
type DayBreakCount struct {
	Date   statement.Date
	Breaks int64
}

// ListDaysWithBreaks returns the days that had open breaks at their latest check, newest first. The result is empty
// while the check is disabled.
func (db *DB) ListDaysWithBreaks(ctx context.Context) ([]DayBreakCount, error) {
	return queryRows[DayBreakCount](ctx, db.pool,
		`SELECT business_date AS date, breaks FROM daybook.days_with_breaks() ORDER BY date DESC`)
}

// AcceptBreaks accepts the day's open breaks that have the given ids, or all of them if ids is empty, and returns their
// count. It accepts nothing if any ID has no break.
func (db *DB) AcceptBreaks(ctx context.Context, date statement.Date, ids []string, author model.Author) (int64, error) {
	return queryValue[int64](ctx, db.pool, `daybook.accept_breaks($1, nullif($2::text[], '{}'), $3, $4)`,
		date, ids, sanitizeText(author.Actor), sanitizeText(author.Reason))
}

// VerifyContinuity checks the changed days before date, then runs a full check of date and returns its breaks.
func (db *DB) VerifyContinuity(ctx context.Context, date statement.Date) ([]Break, error) {
	if err := db.CheckContinuity(ctx, date.AddDays(-1)); err != nil {
		return nil, err
	}
	if err := db.checkDayContinuity(ctx, date, true); err != nil {
		return nil, err
	}
	return db.ListBreaks(ctx, date)
}

// RecordContinuityError stores the error of a check that fails repeatedly. The next successful [DB.ClaimNewBreaks]
// clears it. text must not contain statement data.
func (db *DB) RecordContinuityError(ctx context.Context, text string) error {
	return db.exec(ctx, `SELECT daybook.note_continuity_error($1)`, sanitizeText(text))
}

// ContinuityFailure describes a continuity check that fails repeatedly or has been pending for over 30 minutes.
type ContinuityFailure struct {
	// LastDay is the latest day whose check is pending or, if there is none, the latest day that has ended.
	LastDay statement.Date
	// LastError is the check's latest error. It is "" if the check is only overdue.
	LastError string
}

// GetContinuityFailure returns nil unless the continuity check is failing or overdue.
func (db *DB) GetContinuityFailure(ctx context.Context) (*ContinuityFailure, error) {
	failures, err := queryRows[ContinuityFailure](ctx, db.pool,
		`SELECT last_day, coalesce(last_error, '') AS last_error FROM daybook.continuity_stall()`)
	if len(failures) == 0 {
		return nil, err
	}
	return &failures[0], err
}
