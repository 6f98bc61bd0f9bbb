// Package model defines the types that describe a business day and its processing. They are shared by the workflows,
// the activities, package db and the CLI. It does no I/O, and is not part of the supported API.
//
// A [Day] ends at its [Cutoff]. A [StartInput] starts its workflow, which sends a [PassRequest] for a [Pass]. The pass
// may begin with a [Listing], and then has a [Plan]. Each [Batch] of the plan stores a [Receipt].
//
// Most of these types are stored in Temporal's histories or printed by --json, so their JSON names must not change.
package model

import (
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/statement"
)

const workflowIDPrefix = "statements-"

// FormatWorkflowID returns the ID of a day's workflow.
func FormatWorkflowID(date statement.Date) string { return workflowIDPrefix + date.String() }

// ParseWorkflowID returns the date in a day's workflow ID, and reports whether id is valid.
func ParseWorkflowID(id string) (statement.Date, bool) {
	text, found := strings.CutPrefix(id, workflowIDPrefix)
	date, err := statement.ParseDate(text)
	return date, found && err == nil
}

// MaxFutureDays is the maximum number of days after the open day that a row may be dated. A later date is reported as a
// likely error.
const MaxFutureDays = 7

// State is the state of a day, or of one pass over it.
type State string

// The states of a day. A pass may also be "superseded" by a later one, or "ahead" if it ran before the day's cutoff and
// so did not settle the day.
const (
	Waiting State = "waiting" // it has never run, or rows have arrived or statements been deleted since its last pass
	Running State = "running"
	Settled State = "settled"
	Failed  State = "failed"
)

// Counts counts pool rows by their outcome. Each row is counted once.
type Counts struct {
	Recorded   int64 `json:"recorded"`
	Duplicates int64 `json:"duplicates"`
	Exceptions int64 `json:"exceptions"`
}

// Day is a row of the view daybook.days, together with the regions that handled its rows.
type Day struct {
	Date       statement.Date `json:"date"`
	WorkflowID string         `json:"workflow_id" db:"-"`
	State      State          `json:"state"`
	// Closed reports whether the day is on or before the closing date, so that its statements cannot change.
	Closed bool `json:"closed,omitempty"`
	// Expired reports whether its statements were deleted under Settings.StatementRetention. Its counts remain.
	Expired bool `json:"expired,omitempty"`
	// Discarded counts the rows that arrived after the day had expired. They are excluded from all other counts.
	Discarded int64 `json:"discarded,omitempty"`
	// Pool is Recorded + Duplicates + Exceptions + Waiting, and includes pruned rows.
	Pool int64 `json:"pool"`
	Counts
	Waiting        int64 `json:"waiting"`
	OpenExceptions int64 `json:"open_exceptions"`
	// Regions counts rows by the region of the worker that first handled them.
	Regions map[string]int64 `json:"regions"`
	// Revision increases whenever the day's statements change.
	Revision int64 `json:"revision"`
	// Pruned counts the pool rows that pruning or expiry has deleted.
	Pruned int64 `json:"pruned"`
	// Expected is the number of statements that a feeder declared, if one did.
	Expected *int64 `json:"expected"`
	// Shortfall is how many of the expected statements have not arrived.
	Shortfall int64 `json:"shortfall"`
	// UnusuallyEmpty reports whether the pool is empty although comparable earlier days had rows.
	UnusuallyEmpty bool `json:"unusually_empty"`
	// SizeAnomaly is set if the day has far fewer statements than the median for its weekday. EmptyListing is true if
	// the source returned no rows and there are no earlier days to compare with. Neither is set together with
	// UnusuallyEmpty.
	SizeAnomaly  *SizeAnomaly `json:"unusually_small,omitempty" db:"small"`
	EmptyListing bool         `json:"empty_listing,omitempty"`
	// Damaged counts the statements that are known to be missing or altered.
	Damaged   int64      `json:"damaged,omitempty"`
	SettledAt *time.Time `json:"settled_at"`
	// EndsAt is the day's cutoff.
	EndsAt time.Time `json:"ends_at"`
	// Unlisted reports whether the day requires a listing before it can settle.
	Unlisted bool `json:"unlisted"`
	// UnreachableSince is the start of the source's outage, if the last pass's latest listing attempt could not reach
	// the source.
	UnreachableSince *time.Time `json:"source_unreachable_since,omitempty"`
	// Ahead reports whether the last pass ran before the cutoff, so that the day still needs a pass that settles it.
	Ahead bool `json:"ahead"`
	// Breaks counts the day's open continuity breaks. It is nil if the day has not been checked since it last changed.
	Breaks *int64 `json:"continuity_breaks"`
}

// Total is the control total of one currency. The sums are text because they may be too large for an amount.
type Total struct {
	Currency   string `json:"currency"`
	Statements int64  `json:"statements"`
	Opening    string `json:"opening"`
	Credits    string `json:"credits"`
	Debits     string `json:"debits"`
	Closing    string `json:"closing"`
}

// SizeAnomaly compares a day's statement count with the median for its weekday over the previous four weeks.
type SizeAnomaly struct {
	Statements int64 `json:"statements"`
	Median     int64 `json:"usual"`
}

// HasEnded reports whether the day's cutoff is not after at.
func (d Day) HasEnded(at time.Time) bool { return !at.Before(d.EndsAt) }

// DescribeMissingFeed describes why the day's pool appears to be incomplete, or returns "" if it does not.
//
// It returns "" for an unlisted day regardless of its statement count, so that operators are not advised to accept a
// day that the source has not listed yet.
func (d Day) DescribeMissingFeed() string {
	switch {
	case d.Unlisted:
		return ""
	case d.Shortfall > 0:
		return fmt.Sprintf("%d of %d expected statements have arrived", *d.Expected-d.Shortfall, *d.Expected)
	case d.SizeAnomaly != nil:
		return fmt.Sprintf("its size is %d, where that weekday usually has %d statements",
			d.SizeAnomaly.Statements, d.SizeAnomaly.Median)
	case d.EmptyListing:
		return "the source listed nothing for it, and there is no history yet to show that this is usual"
	case d.UnusuallyEmpty:
		return "the pool is empty, although such a day usually has statements"
	}
	return ""
}

// Pass describes one pass over a day, from its listing or plan until it settles or fails.
type Pass struct {
	PassNumber int        `json:"generation"`
	RunID      string     `json:"run_id"`
	State      State      `json:"state"`
	StartedAt  time.Time  `json:"started_at"`
	EndedAt    *time.Time `json:"ended_at"`
	// Full reports whether the pass also retried exceptions and checked for missing statements.
	Full bool `json:"full"`
	Counts
	// PassedOnRetry counts earlier exceptions that passed on retry, and Restored counts reinserted missing statements.
	PassedOnRetry int64 `json:"healed" db:"passed_on_retry"`
	Restored      int64 `json:"restored"`
	// Cause is the error that failed the pass or, while it runs, its latest error.
	Cause string `json:"cause,omitempty"`
}

// Fallback counts the rows that Region handled instead of PreferredRegion.
type Fallback struct {
	PreferredRegion string `json:"home" db:"preferred_region"`
	Region          string `json:"region"`
	Rows            int64  `json:"rows"`
}

// NewBreaks summarizes the continuity breaks for which no alarm has been raised yet.
type NewBreaks struct {
	Breaks int64 `json:"breaks"`
	// First and Last are the earliest and the latest day that has such a break.
	First statement.Date `json:"first,omitzero"`
	Last  statement.Date `json:"last,omitzero"`
}
