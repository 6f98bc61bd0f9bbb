package db

import (
	"context"

	"github.com/daybook/daybook/statement"
)

// ListUnlistedDates returns the ended days that need a listing and have none, oldest first.
func (db *DB) ListUnlistedDates(ctx context.Context) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `
		ARRAY(
		    SELECT date
		    FROM daybook.get_last_ended_day(now()) AS last_ended_day, daybook.list_dates(last_ended_day) AS date
		    WHERE date <= last_ended_day AND daybook.is_unlisted(date)
		    ORDER BY date
		)`)
}

// ListDatesFilledWithoutSource returns the unexpired days from first to last that have never been listed, and have
// statements from a file, a feeder or another program, oldest first.
func (db *DB) ListDatesFilledWithoutSource(ctx context.Context, first, last statement.Date) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `
		ARRAY(
		    WITH filled AS (
		        SELECT business_date FROM daybook.receipts WHERE business_date BETWEEN $1 AND $2 AND recorded > 0
		        UNION
		        SELECT business_date FROM daybook.statements WHERE business_date BETWEEN $1 AND $2 AND pool_seq IS NULL
		        EXCEPT
		        SELECT business_date FROM daybook.listings WHERE listed_at IS NOT NULL
		    )
		    SELECT business_date
		    FROM filled
		    WHERE NOT daybook.is_expired(business_date)
		    ORDER BY business_date
		)`, first, last)
}
