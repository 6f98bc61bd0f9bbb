package model

import (
	"time"

	"github.com/daybook/daybook/statement"
)

// StartInput is a request to start a day's workflow. It is converted to a workflows.DayInput, and then to a
// [PassRequest] for each pass. workflows/input.go compares the three types.
type StartInput struct {
	Date statement.Date `json:"date"`
	// Rerun runs the day even if it is settled.
	Rerun bool `json:"again,omitempty"`
	// ScheduledAt is set for the day that the daily schedule fired for. The day's deadline is measured from it.
	ScheduledAt time.Time `json:"scheduled_at,omitzero"`
	// Manual is true if an operator specified the date. The source then lists the day even if it is before
	// Settings.SourceFrom.
	Manual bool `json:"asked,omitempty"`
	// Relist makes the source list the day again, and runs the day even if it is settled.
	Relist bool `json:"relist,omitempty"`
	// Ahead records a day that has not ended, if it has anything to record.
	Ahead bool `json:"ahead,omitempty"`
	// Cutoff is the deployment's cutoff. By setting it, the caller asserts that the day has begun according to that
	// cutoff, even if its date is still in the future in UTC.
	Cutoff Cutoff `json:"end,omitzero"`
	// EndedBy selects the day for the StartDay activity, instead of Date: the last day that had ended by this time or,
	// with Ahead, the following day.
	EndedBy time.Time `json:"ended_by,omitzero"`
}

// IsForced reports whether the day must run even if it is already settled.
func (in StartInput) IsForced() bool { return in.Rerun || in.Relist }

// StartResult is the response to a [StartInput].
type StartResult struct {
	Date    statement.Date `json:"date"`
	Outcome StartOutcome   `json:"decision"`
	// RunID is the workflow run that was started or was already running, if there is one.
	RunID string `json:"run_id,omitempty"`
}

// StartOutcome indicates whether a day was started and, if not, the reason.
type StartOutcome string

// The start outcomes. Their values are stored in histories and printed as JSON, so they must not change.
const (
	Started        StartOutcome = "started"
	AlreadyRunning StartOutcome = "already running"
	AlreadySettled StartOutcome = "already settled"
	NothingNew     StartOutcome = "nothing new" // only for recording ahead
)

// PassRequest is a request to open a pass over a day.
type PassRequest struct {
	Date statement.Date `json:"date"`
	// RequestedAt is the workflow time of the request. It is the idempotency key that distinguishes a retry from a new
	// request, and lets PostgreSQL reject an old request that arrives after a newer one.
	RequestedAt time.Time `json:"requested_at"`
	// IfUnsettled opens no pass if the day is already settled.
	IfUnsettled bool `json:"if_unsettled"`
	// Manual has the same meaning as in [StartInput].
	Manual bool `json:"asked,omitempty"`
	// Relist is the time at which a new listing was requested, if any. Any listing that began after that time satisfies
	// it.
	Relist *time.Time `json:"relist,omitempty"`
	// Ahead is true if the request comes from the schedule that records ahead, which must never list a day.
	Ahead bool `json:"ahead,omitempty"`
}
