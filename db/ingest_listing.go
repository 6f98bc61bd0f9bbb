package db

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// RequireSource enables the source, if it is not enabled yet, and returns the first date that must be listed.
func (db *DB) RequireSource(ctx context.Context) (first statement.Date, err error) {
	return queryValue[statement.Date](ctx, db.pool, `daybook.enable_source()`)
}

// IsListingRequired reports whether the requested pass must begin with a listing.
func (db *DB) IsListingRequired(ctx context.Context, r model.PassRequest) (bool, error) {
	return queryValue[bool](
		ctx,
		db.pool,
		`daybook.is_listing_required($1, $2, $3, $4)`,
		r.Date,
		r.RequestedAt,
		r.Manual,
		r.Relist,
	)
}

// BeginListing opens the requested pass if it has to begin with a listing. Otherwise it returns pass number 0.
func (db *DB) BeginListing(
	ctx context.Context,
	runID string,
	r model.PassRequest,
	region string,
) (model.PassID, error) {
	return retryOnLockError(ctx, db, func() (model.PassID, error) {
		return queryRow[model.PassID](ctx, db.pool, `
			SELECT `+passIDColumns+`
			FROM daybook.begin_listing($1, $2, $3, $4, $5, $6)`,
			r.Date, runID, r.RequestedAt, r.Manual, r.Relist, region)
	})
}

// GetListingScope returns the bounds and the time zone with which the source must list a day, and the current cutoff.
func (db *DB) GetListingScope(ctx context.Context, date statement.Date) (model.ListingScope, error) {
	settings, err := db.GetSettings(ctx)
	if err != nil {
		return model.ListingScope{}, err
	}
	scope, err := queryRow[model.ListingScope](ctx, db.pool, `
		SELECT $1::date AS date, starts_at, ends_at,
		       coalesce(listed_zone, '') AS listed_zone,
		       coalesce(default_zone, '') AS default_zone
		FROM daybook.get_listing_scope($1)`, date)
	scope.Cutoff = settings.Cutoff()
	return scope, err
}

// Lister passes a day's rows to add, and then returns the time zone in which it listed them, or "" if that is unknown.
type Lister func(add AddRowFunc) (zone string, err error)

// InsertListing adds the rows from list to the pool as the pass's listing. It adds nothing if list fails, if the pass
// is not running, or if the pass already has a listing.
func (db *DB) InsertListing(
	ctx context.Context, date statement.Date, pass model.PassID, region string, source Origin, list Lister,
) error {
	final := new(pgx.Batch)
	return db.runCopyTransaction(ctx, final, func(c conn) error {
		if _, err := c.Exec(ctx, `SELECT daybook.terminate_previous_listing($1)`, date); err != nil {
			return err
		}
		var zone string
		err := c.copyRows(ctx, poolTarget, func(add AddRowFunc) (err error) {
			zone, err = list(add)
			return err
		})
		final.Queue(`SELECT daybook.finish_listing($1, $2, $3, $4, $5, $6, nullif($7, ''))`,
			date, pass.PassNumber, pass.Token, region, source.Name, source.SHA256, zone)
		return err
	})
}

// RecordListingError stores a listing's latest error, and whether the source was unreachable. "starter status" shows
// the error, and it becomes the cause of the pass if that fails.
func (db *DB) RecordListingError(
	ctx context.Context, date statement.Date, pass model.PassID, text string, unreachable bool,
) error {
	return db.exec(ctx, `SELECT daybook.record_listing_error($1, $2, $3, $4)`,
		date, pass.PassNumber, sanitizeText(text), unreachable)
}

// GetListingError returns the latest listing error of a day's running pass, or "" if there is none.
func (db *DB) GetListingError(ctx context.Context, date statement.Date) (string, error) {
	return queryValue[string](ctx, db.pool, `
		SELECT coalesce(max(last_error), '')
		FROM daybook.passes
		JOIN daybook.listings USING (business_date, pass_number)
		WHERE business_date = $1 AND state = 'running'`, date)
}

// SourceOutage describes a listing's attempts that could not reach the source.
type SourceOutage struct {
	Attempts int
	// Ongoing is true if the latest attempt could not reach the source.
	Ongoing bool
}

// GetSourceOutage returns the outage statistics of a pass's listing.
func (db *DB) GetSourceOutage(ctx context.Context, date statement.Date, pass model.PassID) (SourceOutage, error) {
	return queryRow[SourceOutage](ctx, db.pool, `
		SELECT coalesce(sum(unreachable_attempts), 0) AS attempts, count(unreachable_since) > 0 AS ongoing
		FROM daybook.listings
		WHERE business_date = $1 AND pass_number = $2`, date, pass.PassNumber)
}

// ListListings returns the listings that a day's passes have begun, oldest first.
func (db *DB) ListListings(ctx context.Context, date statement.Date) ([]model.Listing, error) {
	return queryRows[model.Listing](ctx, db.pool, `
		SELECT pass_number, region, listed_at, listed, added
		FROM daybook.listings
		WHERE business_date = $1
		ORDER BY pass_number`, date)
}
