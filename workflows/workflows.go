// Package workflows defines Daybook's Temporal workflows. They control the order and timing of the steps, and delegate
// all I/O to package activities. The package is not part of the supported API, but the workflows' names and inputs are.
//
//	Midnight          started by the schedules: starts the day that has just ended, then earlier unsettled days
//	  StatementDay    records one day: lists it, plans its batches, runs them, and settles it
//	    Alarm         logs an alarm and posts it to the webhook, without blocking the day
//	Continuity        when signalled, checks the balances of the days that have changed
//	Restate           previews a restatement, batch by batch
//	Reconcile         compares recorded days with the source's current statements, day by day
//	Housekeeping      once a day, verifies, expires, prunes and reconciles recorded days
//
// Temporal resumes a workflow by replaying its history, so the code here must be deterministic. The latest release's
// histories must replay here, so a change to the order of the commands (activities, timers and child workflows) needs
// workflow.GetVersion: see changes.go and docs/changing.md.
package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/internal/timeouts"
)

// The task queues. Operators and open workflows depend on these names.
const (
	// Queue is for the daily workflows and their short activities. Batches and listings have separate queues, so that
	// they cannot delay these tasks.
	Queue = "daybook"
	// BatchQueue is for the batches that any region may process.
	BatchQueue = "daybook-batches"
	// ListQueue is for listings. Only workers with a source poll it.
	ListQueue = "daybook-listings"
	// BackgroundQueue is for work on recorded days, which has no deadline: the workflows Restate, Reconcile, Continuity
	// and Housekeeping, and their activities.
	BackgroundQueue = "daybook-reviews"
	// ReconcileListQueue is for the listings of Reconcile, which must not delay those of a day's run. Only workers with
	// a source poll it.
	ReconcileListQueue = "daybook-reconciliation-listings"
)

// FormatRegionQueue returns the task queue of the batches that prefer a region.
func FormatRegionQueue(region string) string { return BatchQueue + "-" + region }

// The names of the workflows. Operators and open workflows depend on them.
const (
	StatementDayName = "StatementDay"
	MidnightName     = "Midnight"
	AlarmName        = "Alarm"
	RestateName      = "Restate"
	ReconcileName    = "Reconcile"
	ContinuityName   = "Continuity"
	HousekeepingName = "Housekeeping"
)

// The signals and the query.
const (
	// EndedSignal notifies a StatementDay run that its day has ended. A start request sends it, with its ScheduledAt as
	// the argument, if the day is already running. A run that began before the cutoff then settles the day instead of
	// the rejected start. Any other run ignores the signal.
	EndedSignal = "ended"
	// CheckSignal requests a continuity check that begins after the signal.
	CheckSignal = "check"
	// ProgressQuery returns the [Progress] of a StatementDay or Reconcile run.
	ProgressQuery = "progress"
)

// workflowSet implements the workflows as methods, so that they can use the worker's timeouts without a global
// variable. Replay does not compare timeouts, so workers with different values can resume each other's runs.
type workflowSet struct{ timeouts timeouts.Config }

// Registry is what workflows are registered with: a worker, a replayer or a test environment.
type Registry interface {
	RegisterWorkflowWithOptions(workflow any, options workflow.RegisterOptions)
}

// Register registers every workflow under its name.
func Register(registry Registry, timeoutConfig timeouts.Config) {
	w := workflowSet{timeoutConfig}
	registry.RegisterWorkflowWithOptions(w.StatementDay, workflow.RegisterOptions{Name: StatementDayName})
	registry.RegisterWorkflowWithOptions(w.Midnight, workflow.RegisterOptions{Name: MidnightName})
	registry.RegisterWorkflowWithOptions(w.Alarm, workflow.RegisterOptions{Name: AlarmName})
	registry.RegisterWorkflowWithOptions(w.Restate, workflow.RegisterOptions{Name: RestateName})
	registry.RegisterWorkflowWithOptions(w.Reconcile, workflow.RegisterOptions{Name: ReconcileName})
	registry.RegisterWorkflowWithOptions(w.Continuity, workflow.RegisterOptions{Name: ContinuityName})
	registry.RegisterWorkflowWithOptions(w.Housekeeping, workflow.RegisterOptions{Name: HousekeepingName})
}
