package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

// aheadState is the state of a run that is recording ahead: it began before the day's cutoff, so its pass cannot settle
// the day. Such a run holds the day's workflow ID, and may still be open when the schedule tries to start the day. It
// then receives an [EndedSignal], finishes its pass, and continues as new to settle the day.
type aheadState struct {
	// Cutoff is the time at which the day ends. It is zero if it could not be read from PostgreSQL.
	Cutoff time.Time `json:"until,omitzero"`
	// DayEnded is true once the run has accepted an EndedSignal. From then on it has a deadline.
	DayEnded bool `json:"due,omitempty"`
}

// hasDeadline reports whether the run has a deadline. One that is recording ahead has none until its day has ended.
func (r *dayRun) hasDeadline() bool { return r.BeforeCutoff == nil || r.BeforeCutoff.DayEnded }

// awaitDayEnd returns when the run has a deadline, or ctx is done.
func (r *dayRun) awaitDayEnd(ctx workflow.Context) {
	signals := workflow.GetSignalChannel(ctx, EndedSignal)
	for !r.hasDeadline() && workflow.Await(ctx, func() bool { return signals.Len() > 0 }) == nil {
		r.receiveEndedSignals(ctx)
	}
}

// receiveEndedSignals drains the EndedSignal channel without blocking. If the run is recording ahead and a signal shows
// that the day has ended, it starts the run's deadline.
//
// The schedule's signal carries the time at which the day ended. Any other start sends the zero time and can occur at
// any time, so its signal is ignored unless the cutoff is known to have passed.
func (r *dayRun) receiveEndedSignals(ctx workflow.Context) {
	signals := workflow.GetSignalChannel(ctx, EndedSignal)
	for {
		var endedAt time.Time
		if !signals.ReceiveAsync(&endedAt) {
			break
		}
		if now := workflow.Now(ctx); endedAt.IsZero() && r.hasCutoffPassed(now) {
			endedAt = now
		}
		if r.EndedAt.IsZero() {
			r.EndedAt = endedAt
		}
	}
	if !r.hasDeadline() && !r.EndedAt.IsZero() {
		deadlineDuration := r.Progress.Deadline.Sub(r.DeadlineStart)
		r.BeforeCutoff.DayEnded, r.DeadlineStart = true, r.EndedAt
		r.Progress.Deadline = r.EndedAt.Add(deadlineDuration).UTC()
	}
}

// hasCutoffPassed reports whether the run is recording ahead and has a known cutoff that is not after now.
func (r *dayRun) hasCutoffPassed(now time.Time) bool {
	return r.BeforeCutoff != nil && !r.BeforeCutoff.Cutoff.IsZero() && !now.Before(r.BeforeCutoff.Cutoff)
}
