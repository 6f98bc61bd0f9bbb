package model

import (
	"time"

	"github.com/daybook/daybook/statement"
)

// HousekeepingPlan lists the days that one housekeeping run verifies and reconciles.
type HousekeepingPlan struct {
	// LastEnded is the last day that has ended.
	LastEnded statement.Date `json:"last_ended"`
	// Verify lists the days to verify, in priority order. Those that remain after VerifyBudget are deferred to a later
	// run.
	Verify       []statement.Date `json:"verify"`
	VerifyBudget time.Duration    `json:"verify_budget_ns"`
	// Reconcile holds the date range of each reconciliation.
	Reconcile []DateRange `json:"reconcile"`
}

// HousekeepingResult is the result of one housekeeping run or dry run. It contains no statement data.
type HousekeepingResult struct {
	DryRun bool `json:"dry_run"`

	Verified []statement.Date `json:"verified"`
	// OverBudget counts the days that were due for verification but skipped because the time budget was exhausted.
	OverBudget int          `json:"over_budget"`
	Damaged    []DayMessage `json:"damaged"`

	Cleanup

	Reconciled []DateRange `json:"reconciled"`
	// Applied counts the statements that were added or replaced automatically.
	Applied int64 `json:"applied"`
	// Differences has an element for each reconciliation with differences that need an operator.
	Differences []Differences `json:"differences"`
}

// NewHousekeepingResult returns a result whose lists are empty, and not null in JSON.
func NewHousekeepingResult() HousekeepingResult {
	return HousekeepingResult{
		Verified: []statement.Date{}, Damaged: []DayMessage{}, Reconciled: []DateRange{}, Differences: []Differences{},
		Expired: []statement.Date{}, Blocked: []DayMessage{},
	}
}

// Cleanup reports what pruning and expiry deleted, and what blocked them.
type Cleanup struct {
	// Pruned counts the pool rows of days that have not expired.
	Pruned  int64            `json:"pruned"`
	Expired []statement.Date `json:"expired"`
	// Blocked describes what prevents the oldest eligible day from being pruned or expired.
	Blocked []DayMessage `json:"held_back"`
}

// Add merges other into c.
func (c *Cleanup) Add(other Cleanup) {
	c.Pruned += other.Pruned
	c.Expired = append(c.Expired, other.Expired...)
	c.Blocked = append(c.Blocked, other.Blocked...)
}

// CleanupStep is the result of one step of pruning or of expiry.
type CleanupStep struct {
	Cleanup
	// HasMore reports whether the step reached its time limit, so that another step is required.
	HasMore bool `json:"more"`
}

// DayMessage is a message about a day. Text completes a sentence that begins with the date.
type DayMessage struct {
	Date statement.Date `json:"date"`
	Text string         `json:"text"`
}

// Differences counts the differences that a scheduled reconciliation found.
type Differences struct {
	Restatement int `json:"restatement"`
	// First is the first day that has an open difference, and Count is the number of those differences.
	First statement.Date `json:"first_date,omitzero" db:"first_date"`
	Count int64          `json:"differences" db:"differences"`
	// New counts the open differences that the previous reconciliation of their days did not find.
	New int64 `json:"new_differences" db:"new_differences"`
	// Applied counts the differences that were applied automatically.
	Applied int64 `json:"applied"`
}

// ScheduledReconciliation identifies a housekeeping run's reconciliation before it is assigned a number.
type ScheduledReconciliation struct {
	RunID string `json:"run_id"`
	DateRange
}
