package db

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// SetExpectedCount declares the number of statements that a day should have.
func (db *DB) SetExpectedCount(
	ctx context.Context,
	date statement.Date,
	statementCount int64,
	author model.Author,
) error {
	return db.exec(ctx, `SELECT daybook.expect($1, $2, $3, $4)`, date, statementCount, author.Reason, author.Actor)
}

// CountArrivedStatements returns the count that is compared with a day's expected count: the distinct handled IDs plus
// the waiting rows.
func (db *DB) CountArrivedStatements(ctx context.Context, date statement.Date) (statementCount int64, err error) {
	return queryValue[int64](
		ctx,
		db.pool,
		`SELECT daybook.count_arrived_ids($1) + waiting FROM daybook.get_day($1)`,
		date,
	)
}

// QuarantineRows converts the waiting rows of a day that has not begun into dismissed exceptions, and returns their
// count. It is intended for rows that were sent in error.
func (db *DB) QuarantineRows(ctx context.Context, date statement.Date, author model.Author) (int64, error) {
	return queryValueWithRetry[int64](ctx, db, `daybook.quarantine_rows($1, $2, $3)`,
		date, sanitizeText(author.Actor), sanitizeText(author.Reason))
}
