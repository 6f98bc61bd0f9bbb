package db

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// StatementFilter filters statements. A field with the zero value matches every statement.
type StatementFilter struct {
	From, To statement.Date
	Account  string
}

// ExportStatements streams the statements that match filter to write, from one snapshot, sorted by date and ID. It
// excludes expired days, whose deletion may be incomplete.
func (db *DB) ExportStatements(
	ctx context.Context,
	filter StatementFilter,
	write func(*statement.Statement) error,
) error {
	var s statement.Statement
	scanRows := func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{
			&s.ID, &s.Date, &s.Account, &s.Currency, &s.Region,
			&s.Opening, &s.Credits, &s.Debits, &s.Closing, (*[]byte)(&s.Details),
		}, func() error { return write(&s) })
		return err
	}
	if filter.Account != "" {
		return runQuery(ctx, db.pool, scanRows, `
			SELECT `+exportColumns+`
			FROM daybook.list_account_statements($1, $2, $3)
			WHERE `+notExpired+`
			ORDER BY business_date, id`, filter.Account, filter.From, filter.To)
	}
	return runQuery(ctx, db.pool, scanRows, `
		SELECT `+exportColumns+`
		FROM daybook.statements
		WHERE business_date BETWEEN coalesce($1::date, '-infinity') AND coalesce($2::date, 'infinity')
		  AND `+notExpired+`
		ORDER BY business_date, id`, filter.From, filter.To)
}

const exportColumns = `
	id, business_date, account, currency, coalesce(region, ''),
	opening::text, credits::text, debits::text, closing::text, details::text`

// notExpired is a predicate on business_date that does not change the planner's row estimate for a date range.
const notExpired = `(business_date <= (SELECT daybook.expired_through())) IS NOT TRUE`

// selectTotals sums the statements of the days from $1 to $2, by currency. For an expired day it uses the sealed
// totals.
const selectTotals = `
	SELECT currency,
	       sum(statements)::bigint AS statements,
	       sum(opening)::text AS opening,
	       sum(credits)::text AS credits,
	       sum(debits)::text AS debits,
	       sum(closing)::text AS closing
	FROM (
	    SELECT currency, count(*), sum(opening), sum(credits), sum(debits), sum(closing)
	    FROM daybook.statements
	    WHERE business_date BETWEEN $1 AND $2 AND ` + notExpired + `
	    GROUP BY currency
	    UNION ALL
	    SELECT * FROM daybook.list_expired_totals($1, $2)
	) AS parts (currency, statements, opening, credits, debits, closing)
	GROUP BY currency
	ORDER BY currency COLLATE "C"`

// GetTotals sums the statements of the days from first to last, by currency.
func (db *DB) GetTotals(ctx context.Context, first, last statement.Date) ([]model.Total, error) {
	return queryRows[model.Total](ctx, db.pool, selectTotals, first, last)
}

// BookTotals holds the totals of a date range and the closing date, read from the same snapshot.
type BookTotals struct {
	// ClosedThrough is nil if no day is closed.
	ClosedThrough *statement.Date `json:"closed_through"`
	// GetExpiredThrough is zero if no day has expired.
	ExpiredThrough statement.Date `json:"expired_through,omitzero"`
	Totals         []model.Total  `json:"totals"`
}

// GetBookTotals returns the result of [DB.GetTotals] together with the closing date.
func (db *DB) GetBookTotals(ctx context.Context, first, last statement.Date) (BookTotals, error) {
	return queryRow[BookTotals](ctx, db.pool, `
		SELECT daybook.closed_through(), daybook.expired_through(),
		       ARRAY(SELECT to_jsonb(total) FROM (`+selectTotals+`) AS total) AS totals`,
		first, last)
}

// DamagedStatement is a statement that has been deleted or altered since Daybook stored it.
type DamagedStatement struct {
	// Row is the pool row's seq.
	Row *int64 `json:"row"`
	// ID is nil if the statement is missing and its pool row has been pruned.
	ID *string `json:"id"`
	// Condition is "missing" or "altered".
	Condition string `json:"condition"`
}

// VerifyDay compares a day's statements with its receipts and with their own digests.
func (db *DB) VerifyDay(ctx context.Context, date statement.Date) ([]DamagedStatement, error) {
	return queryRows[DamagedStatement](
		ctx,
		db.pool,
		`SELECT seq AS row, id, condition FROM daybook.verify_day($1) ORDER BY seq`,
		date,
	)
}
