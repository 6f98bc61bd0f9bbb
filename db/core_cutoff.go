package db

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/daybook/daybook/statement"
)

// GetCutoff returns a day's cutoff.
func (db *DB) GetCutoff(ctx context.Context, date statement.Date) (time.Time, error) {
	return queryValue[time.Time](ctx, db.pool, `daybook.day_end($1)`, date)
}

// ListCutoffs returns the cutoffs of dayCount consecutive days, starting at first.
func (db *DB) ListCutoffs(ctx context.Context, first statement.Date, dayCount int) ([]time.Time, error) {
	return queryValue[[]time.Time](ctx, db.pool,
		`ARRAY(SELECT daybook.day_end($1::date + n) FROM generate_series(0, $2::integer - 1) AS n)`, first, dayCount)
}

// GetLastEndedDay returns the latest day whose cutoff has passed at the given time.
func (db *DB) GetLastEndedDay(ctx context.Context, at time.Time) (statement.Date, error) {
	return queryValue[statement.Date](ctx, db.pool, `daybook.get_last_ended_day($1)`, at)
}

// GetLastEndedDayWithLag is [DB.GetLastEndedDay] for the current time minus lag. It uses the database's clock, so the
// result does not depend on the client's.
func (db *DB) GetLastEndedDayWithLag(ctx context.Context, lag time.Duration) (statement.Date, error) {
	return queryValue[statement.Date](ctx, db.pool, `daybook.get_last_ended_day(now() - make_interval(secs => $1))`,
		lag.Seconds())
}

// GetRecordAheadEnd returns the day's cutoff if a pass requested before it would only record ahead, without settling.
// Otherwise it returns the zero time.
func (db *DB) GetRecordAheadEnd(ctx context.Context, date statement.Date) (time.Time, error) {
	cutoff, err := queryValue[pgtype.Timestamptz](ctx, db.pool, `daybook.get_ahead_cutoff($1)`, date)
	return cutoff.Time, err
}

// InitFirstDueDay makes the currently open day the first day that is due to run, unless a pass already exists. A new
// database defaults to today's date in UTC, which may be wrong for another cutoff or time zone.
func (db *DB) InitFirstDueDay(ctx context.Context) error {
	return db.exec(ctx, `
		UPDATE daybook.settings
		SET since = daybook.get_last_ended_day(now()) + 1
		WHERE NOT EXISTS (SELECT FROM daybook.passes)`)
}

// ValidateZone returns [ErrRefused] if zone is not in pg_timezone_names.
func (db *DB) ValidateZone(ctx context.Context, zone string) error {
	known, err := queryValue[bool](ctx, db.pool, `EXISTS (SELECT FROM pg_timezone_names WHERE name = $1)`, zone)
	if err == nil && !known {
		err = wrapSentinel(ErrRefused, "unknown time zone %q; use a name from pg_timezone_names, "+
			"such as Europe/Berlin", zone)
	}
	return err
}
