// Package timeouts defines the timeouts after which Temporal reassigns an unresponsive worker's tasks, and the
// intervals of a worker's periodic checks. It is not part of the supported API.
//
// They are not user-configurable. A deployment always uses [NewDefaultConfig], and tests pass shorter values.
package timeouts

import "time"

// Config holds one worker's timeouts. The first three determine how long a worker failure delays a day: the delay is
// the longest of those that applied to the worker's tasks.
type Config struct {
	// Heartbeat is the activity heartbeat timeout. A running worker sends three heartbeats within it.
	Heartbeat time.Duration
	// WorkflowTask is the workflow task timeout. A task normally takes milliseconds.
	WorkflowTask time.Duration
	// Sticky is the schedule-to-start timeout of the sticky task queue, whose worker has the workflow cached.
	Sticky time.Duration
	// MaxHistoryEvents is the history length at which a run continues as new. It is far below Temporal's limit, so that
	// another worker can replay the history well within WorkflowTask. A history replays only with the value that it was
	// recorded with, so the default must never change.
	MaxHistoryEvents int

	// InitialRetryInterval is the backoff before the second attempt of a batch or a listing. The backoff doubles up to
	// 10 times this value, or 60 times while the source is unreachable.
	InitialRetryInterval time.Duration

	// ProbeInterval is how often a worker checks that it can write to PostgreSQL.
	ProbeInterval time.Duration
	// ProbeTimeout is the timeout for that check.
	ProbeTimeout time.Duration
	// BindingInterval is how often a worker checks that its namespace still belongs to its database.
	BindingInterval time.Duration
	// GaugeInterval is how often a worker reads the deployment's gauges.
	GaugeInterval time.Duration
	// GaugeTimeout is the timeout for reading the gauges. After a timeout, the worker backs off for 10 times this
	// value.
	GaugeTimeout time.Duration
}

// NewDefaultConfig returns the timeouts that are used in production.
func NewDefaultConfig() Config {
	return Config{
		Heartbeat:            6 * time.Second,
		WorkflowTask:         4 * time.Second,
		Sticky:               2 * time.Second,
		MaxHistoryEvents:     4000,
		InitialRetryInterval: 500 * time.Millisecond,
		ProbeInterval:        time.Second,
		ProbeTimeout:         4 * time.Second,
		BindingInterval:      20 * time.Second,
		GaugeInterval:        2 * time.Second,
		GaugeTimeout:         time.Minute,
	}
}
