package model

import "time"

// Gauges holds deployment-wide metric values. PostgreSQL computes them, and every worker exports the same values.
// Package telemetry documents each one.
type Gauges struct {
	CountedAt time.Time `json:"counted_at"`
	// NextDueAt is the cutoff of the day after the newest settled day. It is zero if no day has settled.
	NextDueAt         time.Time     `json:"next_due_at"`
	OpenExceptions    float64       `json:"open_exceptions"`
	WaitingRows       float64       `json:"waiting_rows"`
	UnsettledDays     float64       `json:"unsettled_days"`
	ShortDays         float64       `json:"short_days"`
	Damaged           float64       `json:"damaged_statements"`
	LastRunSeconds    float64       `json:"last_run_seconds"`
	Breaks            float64       `json:"continuity_breaks"`
	ContinuityStalled float64       `json:"continuity_stalled"`
	Consumers         []ConsumerLag `json:"consumers"`

	// HousekeepingEndedAt is zero in values that were computed before the schema was upgraded.
	HousekeepingEndedAt time.Time `json:"housekeeping_ended_at"`
	HousekeepingFailed  float64   `json:"housekeeping_failed"`
	FailedVerifications float64   `json:"failed_verifications"`
	SourceDiffers       float64   `json:"source_differs"`
	UnfinishedErasures  float64   `json:"unfinished_erasures"`
	ExpiryOverdueDays   float64   `json:"expiry_overdue_days"`
	// ClosedUntil is the cutoff of the closing date. It is zero if no day is closed.
	ClosedUntil time.Time `json:"closed_until"`
}

// ConsumerLag is a consumer's number of unread changes, and the age of the oldest in seconds.
type ConsumerLag struct {
	Name    string  `json:"name"`
	Changes float64 `json:"changes"`
	Seconds float64 `json:"seconds"`
}
