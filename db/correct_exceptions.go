package db

import (
	"context"
	"time"

	"github.com/daybook/daybook/statement"
)

// Exception is a pool row that was not recorded and is not a duplicate.
type Exception struct {
	// Row is the pool row's seq, which identifies the exception in operators' commands.
	Row    int64          `json:"row"`
	Date   statement.Date `json:"date"`
	ID     string         `json:"id"`
	Kind   string         `json:"kind"`
	Reason string         `json:"reason"`
	// Differs lists the fields in which an open exception differs from the currently stored statement.
	Differs []string `json:"differs,omitempty"`
	// LastRepeat is the latest row that repeated the exception, or nil.
	LastRepeat *int64 `json:"last_repeat,omitempty"`
	// Retryable is whether a re-run retries the row while the exception is open.
	Retryable bool      `json:"retryable"`
	RaisedAt  time.Time `json:"raised_at"`
	// Resolution is "" while the exception is open.
	Resolution   string     `json:"resolution,omitempty"`
	ClosedAt     *time.Time `json:"closed_at,omitempty"`
	ClosedBy     string     `json:"closed_by,omitempty"`
	ClosedReason string     `json:"closed_why,omitempty" db:"closed_why"`
}

// selectExceptions is the start of a query for [Exception].
const selectExceptions = `
	SELECT seq AS row, business_date AS date, id, kind, reason, last_repeat, retryable, raised_at, closed_at,
	       coalesce(resolution, '') AS resolution,
	       coalesce(daybook.format_actor(closed_by, closed_login, restatement), '') AS closed_by,
	       coalesce(closed_reason, '') AS closed_why,
	       (SELECT differs FROM daybook.compare_exception(e, NULL) WHERE resolution IS NULL) AS differs
	FROM daybook.exceptions AS e`

// ListExceptions returns up to limit exceptions of one day, or of all days if date is zero.
func (db *DB) ListExceptions(
	ctx context.Context,
	date statement.Date,
	includeClosed bool,
	limit int,
) ([]Exception, error) {
	return queryRows[Exception](ctx, db.pool, selectExceptions+`
		WHERE ($1::date IS NULL OR business_date = $1) AND ($2 OR resolution IS NULL)
		ORDER BY business_date, seq
		LIMIT $3`, date, includeClosed, limit)
}

// ListExceptionsByRow returns the exceptions of the pool rows in rows, in that order.
func (db *DB) ListExceptionsByRow(ctx context.Context, rows []int64) ([]Exception, error) {
	return queryRows[Exception](ctx, db.pool, selectExceptions+`
		JOIN unnest($1::bigint[]) WITH ORDINALITY AS given (seq, n) USING (seq)
		ORDER BY n`, rows)
}

// ExceptionFilter filters open exceptions. A field with the zero value matches every exception.
type ExceptionFilter struct {
	Date statement.Date
	Kind string
	// OnlyDiffers matches the exceptions that have a stored statement, and differ from it only in these fields.
	OnlyDiffers []string
}

// ExceptionGroup summarizes open exceptions of the same kind and reason that differ in the same fields.
type ExceptionGroup struct {
	Kind       string   `json:"kind"`
	Reason     string   `json:"reason"`
	Differs    []string `json:"differs"`
	Exceptions int64    `json:"exceptions"`
	// LargestDifference is the largest difference in any amount, in the statement's own currency.
	LargestDifference *string `json:"largest_gap" db:"largest_gap"`
	// Example is the pool row that has that difference.
	Example int64 `json:"example"`
}

// ListExceptionGroups summarizes open exceptions, the largest group first. If resolution is not "", it counts only the
// exceptions that could be closed with that resolution.
func (db *DB) ListExceptionGroups(
	ctx context.Context,
	filter ExceptionFilter,
	resolution string,
) ([]ExceptionGroup, error) {
	return queryRows[ExceptionGroup](ctx, db.pool, `
		SELECT kind, reason, coalesce(differs, '{}') AS differs, exceptions, largest_gap::text, example
		FROM daybook.list_exception_groups($1, nullif($2, ''), $3, nullif($4, ''))`,
		filter.Date, filter.Kind, filter.OnlyDiffers, resolution)
}

// FieldComparison compares one field of a stored statement with that of a processed row, as text.
type FieldComparison struct {
	Name   string  `json:"name"`
	Stored *string `json:"stored"`
	// Incoming is the processed row's value.
	Incoming *string `json:"offered"`
	Differs  bool    `json:"differs"`
}

// GetException returns one exception, and compares its row with the stored statement: the current statement if the
// exception is open, and the statement at the time of the decision if it is closed.
func (db *DB) GetException(ctx context.Context, row int64) (Exception, []FieldComparison, error) {
	exceptions, err := db.ListExceptionsByRow(ctx, []int64{row})
	if err != nil {
		return Exception{}, nil, err
	}
	if len(exceptions) == 0 {
		return Exception{}, nil, newNoExceptionError(row)
	}
	const currentStatement = `(SELECT to_jsonb(s) FROM daybook.statements AS s WHERE s.id = e.id)`
	const poolRow = `(
		SELECT to_jsonb(p)
		FROM daybook.pool AS p
		WHERE (p.business_date, p.seq) = (e.business_date, e.seq))`
	fields, err := queryValue[[]FieldComparison](ctx, db.pool, `
		SELECT daybook.diff_statements(
		    CASE WHEN resolution = 'replaced' THEN previous ELSE coalesce(previous, `+currentStatement+`, stored) END,
		    coalesce(incoming, `+poolRow+`))
		FROM daybook.exceptions AS e
		WHERE seq = $1`, row)
	return exceptions[0], fields, err
}

func newNoExceptionError(row int64) error {
	return wrapSentinel(ErrRefused, `pool row %d has no exception; run "starter exceptions list" to find the row`, row)
}
