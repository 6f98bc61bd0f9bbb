package model

import (
	"cmp"
	"fmt"
	"time"

	"github.com/daybook/daybook/statement"
)

// ListingScope holds the parameters of one call to a source.
type ListingScope struct {
	Date statement.Date
	// StartsAt is the day's inclusive lower bound, and EndsAt its exclusive upper bound.
	StartsAt, EndsAt time.Time
	// ListedZone is the time zone in which the day has been listed before, or "" if none is known.
	ListedZone string
	// DefaultZone is the deployment's time zone. It is "" in a deployment that has a listing from format 2, where the
	// query continues to use the source server's time zone.
	DefaultZone string

	// Cutoff is the deployment's current cutoff. A day that ran before it changed has other bounds.
	Cutoff Cutoff `db:"-"`
	// WaitTimeout limits the built-in query's wait for the source's open write transactions. 0 disables the wait.
	WaitTimeout time.Duration `db:"-"`
	// OnWaitTimeout is called with the reason if WaitTimeout expires. It is required if WaitTimeout is positive.
	OnWaitTimeout func(reason string) `db:"-"`
}

// ResolveZone returns the time zone for the listing, or "" to use the source server's time zone.
func (s ListingScope) ResolveZone() string { return cmp.Or(s.ListedZone, s.DefaultZone) }

// ResolveBounds returns the day's bounds for a [statement.Source], in the listing's or else the deployment's time zone.
func (s ListingScope) ResolveBounds() (statement.Bounds, error) {
	zone, err := time.LoadLocation(cmp.Or(s.ResolveZone(), s.Cutoff.Zone))
	if err != nil && s.ListedZone != "" {
		// A query may have listed the day in a zone that only PostgreSQL knows, such as a POSIX specification.
		zone, err = time.LoadLocation(s.Cutoff.Zone)
	}
	if err != nil {
		return statement.Bounds{}, err
	}
	return statement.Bounds{Start: s.StartsAt.In(zone), End: s.EndsAt.In(zone), Zone: zone}, nil
}

// CheckDate returns an error if listed has a date other than s.Date. A zero date is accepted. The error contains the
// statement's ID, and is worded to follow a prefix that names the source.
func (s ListingScope) CheckDate(listed *statement.Statement) error {
	if listed.Date.IsZero() || listed.Date == s.Date {
		return nil
	}
	return fmt.Errorf("the requested date is %s, but the statement %.200q is dated %s; "+
		"change the source to return only statements of the requested date, and retry", s.Date, listed.ID, listed.Date)
}

// Listing describes the source's result for one pass.
type Listing struct {
	PassNumber int `json:"generation"`
	// Region is the region of the worker that called the source.
	Region string `json:"region"`
	// ListedAt is nil until the listing is complete. Until then none of its rows is in the pool.
	ListedAt *time.Time `json:"listed_at"`
	// Listed counts the rows that the source returned.
	Listed int64 `json:"listed"`
	// Added counts the rows inserted into the pool because they were new or had changed since the previous listing.
	Added int64 `json:"added"`
}
