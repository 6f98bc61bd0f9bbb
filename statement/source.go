package statement

import (
	"context"
	"errors"
	"time"
)

// Source lists one day's statements. It calls add for each statement of the date as it reads them, and must stop if
// add returns an error.
//
// To select rows by a timestamp, use [DayBounds]. A timestamp's calendar date is not its business date, unless days end
// at midnight in the time zone of the conversion.
//
// A statement may have only its ID, if the [Processor] populates the other fields, and its Date may be omitted. add
// does not retain the pointer, so the Source can reuse one Statement for every call. A statement on which the Source
// has called [Statement.Reject] becomes an exception.
//
// A listing is atomic: it takes effect only if the Source returns nil. If the Source returns an error or its worker
// crashes, it is retried from the start, possibly in another region. When all attempts have failed, the day fails. An
// attempt that could not reach its server does not count toward the attempt limit: see [ErrUnreachable]. A Source
// should return promptly after ctx is done.
//
// The Source is called after the day's cutoff. Within it, [Flag] uses the rules that were in effect at that cutoff,
// regardless of the time of the call. "starter reconcile" calls it again for days that are already recorded.
type Source func(ctx context.Context, date Date, add func(*Statement) error) error

// Bounds is the time interval of a business day. Each day starts at the end of the previous day, so every instant is in
// exactly one day. A day is not always 24 hours long.
type Bounds struct {
	// Start is inclusive, and End is exclusive. Both are in Zone.
	Start, End time.Time
	// Zone is the deployment's time zone ("starter setup --zone"), or the zone in which the day was first listed.
	Zone *time.Location
}

// Contains reports whether t is in the day.
func (b Bounds) Contains(t time.Time) bool { return !t.Before(b.Start) && t.Before(b.End) }

type boundsKey struct{}

// DayBounds returns the bounds of the day that a [Source] is listing. ctx must be the context that the Source received,
// or one derived from it or from [WithDayBounds]. For any other context, DayBounds returns the zero Bounds.
func DayBounds(ctx context.Context) Bounds {
	bounds, _ := ctx.Value(boundsKey{}).(Bounds)
	return bounds
}

// WithDayBounds returns a context for which [DayBounds] returns bounds. The worker calls it for every listing. Use it
// to test a [Source].
func WithDayBounds(ctx context.Context, bounds Bounds) context.Context {
	return context.WithValue(ctx, boundsKey{}, bounds)
}

// ErrUnreachable is returned or wrapped by a [Source] when its upstream system is unavailable, for example on HTTP
// status 503. The Source is then retried with backoff for six hours. An error that wraps a failure to open a network or
// PostgreSQL connection is treated in the same way.
var ErrUnreachable = errors.New("the source's server is not available")
