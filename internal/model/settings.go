package model

import (
	"time"

	"github.com/daybook/daybook/statement"
)

// Settings are a deployment's settings. They are stored in PostgreSQL, so that every region uses the same ones.
//
// To add a setting, add a column with a default to daybook.settings, a field here, the same default to
// [DefaultSettings], and its help text to internal/cli/settings.go. The db tag names the column, and the flag tag names
// the flag of "starter setup". Setup validates the min, max and oneof tags, to report a clear error for a value that
// would violate the column's constraint.
type Settings struct {
	// Name identifies the deployment in alarms. It may be empty.
	Name string `db:"name" json:"name" flag:"name"`

	// Zone and DayEnds are the cutoff: the time zone and the time of day at which a business date ends.
	Zone    string `db:"zone" json:"zone" flag:"zone"`
	DayEnds string `db:"day_ends" json:"day_ends" flag:"day-ends"`

	// Cron is the schedule, in UTC, that starts the day that has just ended. If empty, the day starts at the cutoff.
	Cron string `db:"cron" json:"cron" flag:"cron"`
	// Sweep is the schedule for recording late rows, and Ahead for recording the open day. An empty value disables the
	// schedule.
	Sweep string `db:"sweep" json:"sweep" flag:"sweep"`
	Ahead string `db:"ahead" json:"ahead" flag:"ahead"`

	// Deadline is how long a day's run may take before it raises an alarm.
	Deadline time.Duration `db:"deadline" json:"deadline_ns" flag:"deadline"`

	// Routing is "load" if any worker may take a batch, and "region" if the statements' own region is preferred.
	Routing string `db:"routing" json:"routing" flag:"routing" oneof:"load region"`
	// RegionFallbackTimeout is how long a preferred region may complete no batch before its batches fall back to other
	// regions.
	RegionFallbackTimeout time.Duration `db:"region_fallback_timeout" json:"patience_ns" flag:"patience"`

	// BatchRows and BatchBytes bound the size of a batch.
	BatchRows  int `db:"batch_rows" json:"batch_rows" flag:"batch-rows" min:"1" max:"100000"`
	BatchBytes int `db:"batch_bytes" json:"batch_bytes" flag:"batch-bytes" min:"100000" max:"67108864"`
	// Window is the maximum number of a day's batches that are queued or running at once.
	Window int `db:"batch_window" json:"window" flag:"window" min:"1" max:"200"`
	// Attempts is the maximum number of attempts per batch before the day fails.
	Attempts int `db:"batch_attempts" json:"attempts" flag:"attempts" min:"1" max:"2147483647"`

	// BatchTimeout bounds one attempt at a batch, and CallTimeout one call of the Processor.
	BatchTimeout time.Duration `db:"batch_timeout" json:"batch_timeout_ns" flag:"batch-timeout"`
	CallTimeout  time.Duration `db:"call_timeout" json:"call_timeout_ns" flag:"call-timeout"`

	// MinSizePercent is the percentage of its usual size below which a day is reported as incomplete. Zero disables the
	// check.
	MinSizePercent int `db:"min_size_percent" json:"min_size_percent" flag:"min-size-percent" min:"0" max:"100"`

	// Continuity is whether workers check that each statement opens at its account's previous closing balance.
	Continuity bool `db:"continuity" json:"continuity" flag:"continuity"`

	// Housekeeping is the housekeeping schedule, in UTC. If empty, housekeeping runs twelve hours after the cutoff.
	Housekeeping string `db:"housekeeping" json:"housekeeping" flag:"housekeeping"`
	// VerifyBudget is the time limit for verifying older days in one housekeeping run.
	VerifyBudget time.Duration `db:"verify_budget" json:"verify_budget_ns" flag:"verify-budget"`
	// ReconcileDays is how many of the latest days housekeeping compares with the source.
	ReconcileDays int `db:"reconcile_days" json:"reconcile_days" flag:"reconcile-days" min:"0" max:"366"`
	// AutoApplyPercent is the largest share of an open day's statements that is replaced without an operator when the
	// source has changed.
	AutoApplyPercent float64 `db:"auto_apply" json:"auto_apply" flag:"auto-apply"`
	// PoolRetention is the age at which housekeeping prunes a day, and StatementRetention the age at which it expires
	// one.
	PoolRetention      RetentionPeriod `db:"keep_pool" json:"keep_pool" flag:"keep-pool"`
	StatementRetention RetentionPeriod `db:"keep_statements" json:"keep_statements" flag:"keep-statements"`

	// Processor is whether workers without a Processor are rejected. The first worker that has one sets it.
	Processor bool `db:"processor" json:"processor" flag:"processor"`

	// Source is whether a day must be listed before it can settle. The first worker that has a source sets it.
	// SourceFrom is the first date to which that applies.
	Source     bool           `db:"source" json:"source" flag:"source"`
	SourceFrom statement.Date `db:"source_from" json:"source_from" flag:"source-from"`
}

// DefaultSettings returns the settings of a new database, so that help output can show them without a connection. The
// column defaults are authoritative; a test checks that the two are equal.
func DefaultSettings() Settings {
	return Settings{
		Zone:                  "UTC",
		DayEnds:               "00:00",
		Cron:                  MidnightCron,
		Deadline:              time.Minute,
		Routing:               "load",
		RegionFallbackTimeout: 5 * time.Second,
		BatchRows:             10_000,
		BatchBytes:            4 << 20,
		Window:                48,
		Attempts:              10,
		BatchTimeout:          time.Hour,
		CallTimeout:           time.Minute,
		Continuity:            true,
		VerifyBudget:          10 * time.Minute,
		ReconcileDays:         7,

		MinSizePercent: 50,
	}
}

// MidnightCron is the cron expression of a deployment that has changed neither its schedule nor its cutoff.
const MidnightCron = "0 0 * * *"

// Cutoff returns the cutoff. The default cutoff, 00:00 UTC, is returned as the zero value.
func (s Settings) Cutoff() Cutoff {
	if s.Zone == "UTC" && s.DayEnds == "00:00" {
		return Cutoff{}
	}
	return Cutoff{s.Zone, s.DayEnds}
}

// IsScheduledAtCutoff reports whether the daily schedule fires at the cutoff instead of on a custom cron expression.
func (s Settings) IsScheduledAtCutoff() bool {
	return s.Cron == "" || s.Cron == MidnightCron && s.Cutoff() == Cutoff{}
}
