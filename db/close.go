package db

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/statement"
)

// Closing is a change of the closing date: a closing or a reopening.
type Closing struct {
	Number int
	// ClosedThrough is zero if every day was reopened.
	ClosedThrough statement.Date
	// Seal is "" for a reopening.
	Seal   seal.Hash
	MadeAt time.Time
	// SkippedReconciliation is true if the closing's days were not compared with the source.
	SkippedReconciliation bool
}

const closingColumns = `number, closed_through, coalesce(seal, '') AS seal, made_at, skipped_reconciliation`

// ListClosings returns every change of the closing date, newest first.
func (db *DB) ListClosings(ctx context.Context) ([]Closing, error) {
	return queryRows[Closing](ctx, db.pool, `SELECT `+closingColumns+` FROM daybook.closings ORDER BY number DESC`)
}

// IsClosed reports whether date is on or before the closing date.
func (db *DB) IsClosed(ctx context.Context, date statement.Date) (bool, error) {
	return queryValue[bool](ctx, db.pool, `daybook.is_closed($1)`, date)
}

// AssertNotClosed returns [ErrRefused] if the day is closed.
func (db *DB) AssertNotClosed(ctx context.Context, date statement.Date) error {
	return db.exec(ctx, `SELECT daybook.assert_not_closed($1)`, date)
}

// DayToClose is a day's state before it is hashed.
type DayToClose struct {
	Date     statement.Date
	Revision int64
	// IsReady is true if the day is settled or was never due, and has no shortfall, open exception or known damage.
	IsReady bool
	// HasExternalStatements is true if another program has inserted statements for the day.
	HasExternalStatements bool
}

// ListDaysToClose returns the known days up to last, oldest first. It requires the controller role.
func (db *DB) ListDaysToClose(ctx context.Context, last statement.Date) ([]DayToClose, error) {
	return queryRows[DayToClose](ctx, db.pool, `
		SELECT business_date AS date, revision, is_ready, has_external_statements
		FROM daybook.list_days_to_close(NULL, $1)`, last)
}

// ListDatesToCompare returns the open days up to last that a closing must compare with the source, oldest first.
func (db *DB) ListDatesToCompare(ctx context.Context, last statement.Date) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `ARRAY(SELECT daybook.list_days_to_compare($1))`, last)
}

// SummarizeDateIndex updates the BRIN index on the statements' dates, which speeds up reading one day at a time.
func (db *DB) SummarizeDateIndex(ctx context.Context) error {
	return db.exec(ctx, `SELECT daybook.summarize_date_index()`)
}

// ClosingPeriod is the hashed range of days that a closing adds.
type ClosingPeriod struct {
	// PreviousClosing is the preceding change of the closing date, or zero if there is none.
	PreviousClosing Closing
	Through         statement.Date
	// Days are the open days of [DB.ListDaysToClose], as read before Sealed was computed.
	Days   []DayToClose
	Sealed []seal.Day
	Seal   seal.Hash
	// SkipReconcile closes the days without comparing them with the source, and despite their known differences.
	SkipReconcile bool
}

// CloseDays waits for in-flight changes to finish, and closes period. It returns [ErrChanged] if the period's days or
// the closing date have changed since they were read, if a day's continuity check is stale or has an open break, or if
// a day differs from the source or has not been compared with it.
func (db *DB) CloseDays(ctx context.Context, period ClosingPeriod, author model.Author) (Closing, error) {
	var dates []statement.Date
	var revisions []int64
	for _, d := range period.Days {
		dates, revisions = append(dates, d.Date), append(revisions, d.Revision)
	}
	for {
		closing, err := queryRow[Closing](ctx, db.pool,
			`SELECT `+closingColumns+` FROM daybook.close_days($1, $2, $3, $4, $5, $6, $7, $8, $9)`, period.Through,
			period.PreviousClosing.Number, dates, revisions, period.Sealed, period.Seal, period.SkipReconcile,
			sanitizeText(author.Actor), sanitizeText(author.Reason))
		if GetSQLState(err) != codeLockTimeout {
			return closing, err
		}
		// A long transaction holds the lock. Unlike [retryOnLockError], sleep first so that other sessions can acquire
		// it.
		time.Sleep(time.Second)
	}
}

// ReopenDays moves the closing date back to the day before first. The result is zero if first was already open.
func (db *DB) ReopenDays(ctx context.Context, first statement.Date, author model.Author) (Closing, error) {
	closings, err := retryOnLockError(ctx, db, func() ([]Closing, error) {
		return queryRows[Closing](ctx, db.pool, `SELECT `+closingColumns+` FROM daybook.reopen_days($1, $2, $3)`,
			first, sanitizeText(author.Actor), sanitizeText(author.Reason))
	})
	if len(closings) == 0 {
		return Closing{}, err
	}
	return closings[0], err
}

// GetSealedTotals sums the sealed totals of the days that a closing added.
func (db *DB) GetSealedTotals(ctx context.Context, closing int) ([]model.Total, error) {
	return queryRows[model.Total](ctx, db.pool, `
		SELECT currency,
		       sum(statements)::bigint AS statements,
		       sum(opening)::text AS opening,
		       sum(credits)::text AS credits,
		       sum(debits)::text AS debits,
		       sum(total.closing)::text AS closing
		FROM daybook.sealed_days, jsonb_to_recordset(totals) AS total (
		    currency text, statements bigint, opening numeric, credits numeric, debits numeric, closing numeric
		)
		WHERE sealed_days.closing = $1
		GROUP BY currency
		ORDER BY currency COLLATE "C"`, closing)
}

// ListDaysWithHeldRows returns the days from first on that have open exceptions of the kind "closed", oldest first.
func (db *DB) ListDaysWithHeldRows(ctx context.Context, first statement.Date) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `
		ARRAY(
		    SELECT DISTINCT business_date
		    FROM daybook.exceptions
		    WHERE business_date >= $1 AND kind = 'closed' AND resolution IS NULL
		    ORDER BY 1
		)`, first)
}
