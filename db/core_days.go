package db

import (
	"context"
	"slices"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// queryDays returns the days whose dates the query datesSQL selects, newest first.
func (db *DB) queryDays(ctx context.Context, datesSQL string, args ...any) ([]model.Day, error) {
	const rowsByRegion = `
		SELECT coalesce(jsonb_object_agg(region, handled) FILTER (WHERE handled > 0), '{}')
		FROM (
		    SELECT coalesce(r.region, r.kind) AS region,
		           sum(r.recorded + r.duplicates + r.exceptions - r.passed_on_retry) AS handled
		    FROM daybook.receipts AS r
		    WHERE r.business_date = date
		    GROUP BY r.region, r.kind
		) AS shares`
	const lastPassState = `
		SELECT p.state
		FROM daybook.passes AS p
		WHERE p.business_date = date
		ORDER BY pass_number DESC
		LIMIT 1`
	const unreachableSince = `
		SELECT l.unreachable_since
		FROM daybook.passes AS p
		LEFT JOIN daybook.listings AS l USING (business_date, pass_number)
		WHERE business_date = date
		ORDER BY pass_number DESC
		LIMIT 1`
	days, err := queryRows[model.Day](ctx, db.pool, `
		SELECT date, state, pool, recorded, duplicates, exceptions, waiting, open_exceptions,
		       revision, pruned, expected, shortfall, unusually_empty, settled_at,
		       daybook.day_end(date) AS ends_at,
		       coalesce(date <= (SELECT daybook.closed_through()), false) AS closed,
		       daybook.is_expired(date) AS expired,
		       (SELECT coalesce(sum(discarded), 0) FROM daybook.passes WHERE business_date = date) AS discarded,
		       daybook.is_unlisted(date) AS unlisted,
		       daybook.count_breaks(date) AS breaks,
		       daybook.count_damaged_statements(date) AS damaged,
		       CASE WHEN NOT unusually_empty THEN small END AS small,
		       empty_listing AND NOT unusually_empty AS empty_listing,
		       (`+rowsByRegion+`) AS regions,
		       (`+unreachableSince+`) AS unreachable_since,
		       (`+lastPassState+`) IS NOT DISTINCT FROM 'ahead' AS ahead
		FROM (`+datesSQL+`) AS dates (date), daybook.get_day(date), daybook.check_day_size(date, recorded, waiting)
		ORDER BY date DESC`, args...)
	for i := range days {
		days[i].WorkflowID = model.FormatWorkflowID(days[i].Date)
	}
	return days, err
}

// GetDay returns one day. A day with no data has the state waiting and no rows.
func (db *DB) GetDay(ctx context.Context, date statement.Date) (model.Day, error) {
	days, err := db.queryDays(ctx, `SELECT $1::date`, date)
	if err != nil {
		return model.Day{}, err
	}
	return days[0], nil
}

// RecountDay is [DB.GetDay], but counts every pool row, whereas GetDay assumes that the rows in receipts still exist.
// If some have been deleted manually, Waiting may be negative.
func (db *DB) RecountDay(ctx context.Context, date statement.Date) (model.Day, error) {
	d, err := db.GetDay(ctx, date)
	if err != nil {
		return d, err
	}
	deleted, err := queryValue[int64](ctx, db.pool, `
		SELECT pool - pruned - (SELECT count(*) FROM daybook.pool WHERE business_date = $1)
		FROM daybook.get_day($1)`, date)
	d.Pool, d.Waiting = d.Pool-deleted, d.Waiting-deleted
	return d, err
}

// ListDays returns, newest first, every day up to last that has rows, has run, has an expected count, or is on or after
// the first due day. That is the day of the first setup or, if earlier, the first day that the source owes.
func (db *DB) ListDays(ctx context.Context, last statement.Date) ([]model.Day, error) {
	return db.queryDays(ctx, `SELECT d FROM daybook.list_dates($1) AS d WHERE d <= $1`, last)
}

// ListKnownDates returns the dates from first to last that have pool rows, statements, versions, passes or an expected
// count, oldest first.
func (db *DB) ListKnownDates(ctx context.Context, first, last statement.Date) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `
		ARRAY(SELECT d FROM daybook.list_dates(NULL) AS d WHERE d BETWEEN $1 AND $2 UNION `+selectDatesToSeal+`)`,
		first, last)
}

// ListWaitingDays returns, newest first, the days from first to last that have waiting rows. Unlike [DB.ListDays], it
// does not enumerate the empty dates, so it is fast even for a range of centuries.
func (db *DB) ListWaitingDays(ctx context.Context, first, last statement.Date) ([]model.Day, error) {
	days, err := db.queryDays(ctx, `SELECT d FROM daybook.list_dates(NULL) AS d WHERE d BETWEEN $1 AND $2`, first, last)
	return slices.DeleteFunc(days, func(d model.Day) bool { return d.Waiting <= 0 }), err
}

// ListRecentDays returns the newest limit days of the view daybook.days, excluding those beyond [model.MaxFutureDays].
func (db *DB) ListRecentDays(ctx context.Context, limit int) ([]model.Day, error) {
	return db.queryDays(ctx, `
		SELECT d
		FROM daybook.get_last_ended_day(now()) AS ended, daybook.list_dates(ended) AS d
		WHERE d <= ended + 1 + $2::integer
		ORDER BY d DESC
		LIMIT $1`, limit, model.MaxFutureDays)
}

// ListDaysBeyondHorizon returns the days beyond [model.MaxFutureDays] that have waiting rows, whose dates are probably
// wrong. It excludes a day with an expected count, which indicates that the date is intended.
func (db *DB) ListDaysBeyondHorizon(ctx context.Context) ([]model.Day, error) {
	return db.queryDays(ctx, `
		WITH far AS MATERIALIZED (
		    SELECT d
		    FROM daybook.get_last_ended_day(now()) AS ended, daybook.list_dates(NULL) AS d
		    WHERE d > ended + 1 + $1::integer
		)
		SELECT d
		FROM far, daybook.get_day(d)
		WHERE waiting > 0 AND expected IS NULL`, model.MaxFutureDays)
}

// ListUnsettledDates returns the dates of the days of [DB.ListDays] that are not settled, newest first.
func (db *DB) ListUnsettledDates(ctx context.Context, last statement.Date) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `
		ARRAY(SELECT date
		      FROM daybook.list_dates($1) AS date, daybook.get_day(date)
		      WHERE date <= $1 AND state <> 'settled'
		      ORDER BY date DESC)`, last)
}

// ListPendingDates returns the dates of [DB.ListUnsettledDates] that may be run without an operator naming them.
//
// It excludes a day that has settled without the listing that the source owes, if it is closed or has statements. A
// listing would raise an exception for each row of the former, and under different IDs would double the latter.
func (db *DB) ListPendingDates(ctx context.Context, last statement.Date) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `
		ARRAY(SELECT date
		      FROM daybook.list_dates($1) AS date, daybook.get_day(date)
		      WHERE date <= $1 AND CASE
		          WHEN state = 'settled' THEN false
		          WHEN NOT daybook.is_unlisted(date) THEN true
		          ELSE NOT daybook.is_closed(date) AND NOT (recorded > 0 AND daybook.is_settled_since_cutoff(date))
		      END
		      ORDER BY date DESC)`, last)
}

// ListNeverSettledDates returns the days from first to last that no pass has settled, oldest first.
func (db *DB) ListNeverSettledDates(ctx context.Context, first, last statement.Date) ([]statement.Date, error) {
	return queryValue[[]statement.Date](ctx, db.pool, `
		ARRAY(
		    SELECT $1::date + generate_series(0, $2::date - $1::date)
		    EXCEPT
		    SELECT business_date FROM daybook.passes WHERE business_date BETWEEN $1 AND $2 AND state = 'settled'
		    ORDER BY 1
		)`, first, last)
}

// IsSettled reports whether a run has settled the day and none of its rows is waiting.
func (db *DB) IsSettled(ctx context.Context, date statement.Date) (settled bool, err error) {
	return queryValue[bool](ctx, db.pool, `daybook.is_settled($1)`, date)
}
