package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// DayResult is the result of StatementDay: the day's state at the end of the run.
type DayResult struct {
	// Summary is a human-readable sentence for tctl and the web UI.
	Summary string `json:"summary"`
	model.Day
	// Listing is set if the source listed the day during this run.
	Listing model.Listing `json:"listing,omitzero"`
	// OnlyNew is true if the run made no full pass: it processed only the waiting rows, if any.
	OnlyNew bool `json:"only_new,omitempty"`
	// Seconds is the run's duration, measured from the same start time as its deadline.
	Seconds float64 `json:"seconds"`
	// DeadlineMet is false if the run missed its deadline.
	DeadlineMet bool `json:"deadline_held"`
}

// maxPasses is the maximum number of passes per run. A run begins another when its pass is stale or needs a listing.
const maxPasses = 5

// defaultDeadline is used if the deadline setting cannot be read from PostgreSQL.
const defaultDeadline = time.Minute

// runState is the state that a run carries over when it continues as new. The next run may execute on a worker of the
// next release, so the JSON names must not change, including "lanes" for the batch groups.
type runState struct {
	// DeadlineStart is the time from which the deadline is measured.
	DeadlineStart time.Time `json:"since"`
	// Searchable is true if the namespace has Daybook's search attributes.
	Searchable bool `json:"searchable"`
	// BeforeCutoff is set if the run began before the day's cutoff and so cannot settle the day.
	BeforeCutoff *aheadState `json:"early,omitempty"`
	// EndedAt is when the day ended, according to the first [EndedSignal] that was accepted.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// MustList is true if a pass begins with a listing.
	MustList bool `json:"must_list,omitempty"`
	// PassCount counts the passes that the run has begun.
	PassCount int `json:"plans"`

	// RequestedAt, Plan and Groups describe the current pass.
	RequestedAt time.Time             `json:"requested_at"`
	Plan        activities.PlanResult `json:"plan"`
	Groups      []*batchGroup         `json:"lanes"`
	// Failure describes the first batch of that pass that failed.
	Failure string `json:"failure"`

	// TrippedFlags lists the flags for which the run has raised a FlagTripped alarm.
	TrippedFlags []string `json:"tripped"`
	Progress     Progress `json:"progress"`
}

// dayRun is one execution of StatementDay.
type dayRun struct {
	*runState
	alarmRaiser
	in DayInput
}

// StatementDay records the pool of the day that its workflow ID names.
func (w workflowSet) StatementDay(ctx workflow.Context, in DayInput) (DayResult, error) {
	date, err := getWorkflowDate(ctx, in.CutoffChecked)
	if err != nil {
		return DayResult{}, err
	}
	r := &dayRun{runState: cmp.Or(in.Continued, &runState{}), workflowSet: w, date: date, in: in}
	err = workflow.SetQueryHandler(ctx, ProgressQuery, func() (Progress, error) { return r.Progress, nil })
	if err != nil {
		return DayResult{}, err
	}
	if in.Continued == nil {
		r.initState(ctx)
	}
	result, err := r.runPasses(ctx)

	// Nothing may block after this call. Temporal does not let a run close while it has an undelivered signal, so every
	// EndedSignal is either received here or sent after the run has closed.
	r.receiveEndedSignals(ctx)
	switch {
	case errors.Is(err, errHistoryLimit):
		in.Continued = r.runState
	case r.BeforeCutoff != nil && r.BeforeCutoff.DayEnded && result.State != model.Settled && ctx.Err() == nil:
		// The day ended while this run was recording it ahead, so the next run settles it.
		in = DayInput{
			IfUnsettled:    true,
			ScheduledAt:    r.DeadlineStart,
			CutoffChecked:  in.CutoffChecked,
			DeadlineMissed: !r.Progress.DeadlineMet,
		}
	default:
		return result, err
	}
	return DayResult{}, workflow.NewContinueAsNewError(ctx, StatementDayName, in)
}

// getWorkflowDate returns the date in the workflow ID. It fails if the ID is malformed or the day has not begun.
func getWorkflowDate(ctx workflow.Context, cutoffChecked bool) (statement.Date, error) {
	id, today := workflow.GetInfo(ctx).WorkflowExecution.ID, statement.DateOf(workflow.Now(ctx))
	date, ok := model.ParseWorkflowID(id)
	switch {
	case !ok:
		suggestedDate := inferDate(id, today)
		message := fmt.Sprintf("the workflow ID must be statements-YYYY-MM-DD: to run %s, start it as %s",
			suggestedDate, model.FormatWorkflowID(suggestedDate))
		return date, temporal.NewNonRetryableApplicationError(message, "WrongID", nil)
	case date.After(today) && !cutoffChecked,
		date.After(today.AddDays(2)): // no cutoff is more than two days ahead of UTC
		message := fmt.Sprintf("%s is in the future: today is %s in UTC. Start the day once it has begun", date, today)
		return date, temporal.NewNonRetryableApplicationError(message, "FutureDay", nil)
	}
	return date, nil
}

// inferDate returns the date to suggest for a malformed workflow ID: the last date in id, or yesterday.
func inferDate(id string, today statement.Date) statement.Date {
	inferred := today.AddDays(-1)
	for i := 0; i+len(time.DateOnly) <= len(id); i++ {
		if date, err := statement.ParseDate(id[i : i+len(time.DateOnly)]); err == nil {
			inferred = date
		}
	}
	return inferred
}

// initState sets the run's deadline, and determines whether the run began before the day's cutoff.
func (r *dayRun) initState(ctx workflow.Context) {
	r.DeadlineStart = r.in.ScheduledAt
	if r.DeadlineStart.IsZero() {
		r.DeadlineStart = workflow.GetInfo(ctx).WorkflowStartTime
	}

	// The deadline alarm must be raised even during a PostgreSQL outage, so this activity has a short timeout. Ignoring
	// its error is safe: defaultDeadline applies, and Plan returns an UnlistedError if the day needs a listing.
	settings := activities.ReadSettingsResult{Deadline: defaultDeadline}
	activityCtx := r.withActivityOptions(ctx, "read the deadline and other settings", 20*time.Second)
	request := r.in.buildPassRequest(r.date, r.DeadlineStart, r.DeadlineStart)
	_ = workflow.ExecuteActivity(activityCtx, activities.ReadSettingsName, request).Get(ctx, &settings)

	r.Searchable, r.MustList = settings.Searchable, settings.MustList
	r.Progress = Progress{
		Date:        r.date,
		Deadline:    r.DeadlineStart.Add(settings.Deadline).UTC(),
		DeadlineMet: !r.in.DeadlineMissed,
	}
	r.setOutcome(ctx, "running")

	if r.in.Ahead || r.DeadlineStart.Before(settings.AheadUntil) {
		r.BeforeCutoff = &aheadState{Cutoff: settings.AheadUntil}
		return
	}
	// The schedule's clock may be slightly ahead of the workflow's. Wait for the difference, or the pass would be
	// requested before the cutoff and settle nothing.
	// Ignoring this error is safe: Sleep fails only if the run is cancelled, and then the plan fails too.
	_ = workflow.Sleep(ctx, settings.AheadUntil.Sub(workflow.Now(ctx)))
}

// runPasses runs passes until one completes or fails, and raises the alarms for the outcome.
func (r *dayRun) runPasses(ctx workflow.Context) (DayResult, error) {
	stopWatching := r.watchDeadline(ctx)
	settled, err := r.runPass(ctx, r.in.Continued != nil)
	for (isStale(err) || isUnlisted(err)) && r.PassCount < maxPasses {
		r.MustList = r.MustList || isUnlisted(err)
		if err = workflow.Sleep(ctx, time.Second); err == nil {
			settled, err = r.runPass(ctx, false)
		}
	}
	stopWatching()

	defer r.awaitAlarms(ctx)
	switch {
	case errors.Is(err, errHistoryLimit):
		return DayResult{}, err
	case err != nil:
		return DayResult{}, r.failRun(ctx, err)
	}
	return r.finishRun(ctx, settled), nil
}

// finishRun raises the alarms for a completed pass, and returns the run's result.
func (r *dayRun) finishRun(ctx workflow.Context, settled activities.SettleResult) DayResult {
	d, outcome := settled.Day, "settled"
	switch {
	case r.Plan.IsSkipped():
		outcome = "skipped"
	case d.OpenExceptions > 0:
		outcome = "exceptions"
	case d.Ahead:
		outcome = "ahead"
	}
	if d.Ahead {
		// BeforeCutoff is still nil if recording ahead was enabled after the run began.
		r.BeforeCutoff = cmp.Or(r.BeforeCutoff, &aheadState{Cutoff: d.EndsAt})
	}
	if !r.Plan.IsSkipped() {
		r.checkDeadline(ctx)
		if settled.NewExceptions > 0 {
			r.raiseAlarm(ctx, alarm.Exceptions, fmt.Sprintf(`has %s. For details, run "starter exceptions list %s"`,
				formatCount(settled.NewExceptions, "new exception", "new exceptions"), r.date))
		}
		if settled.Discarded > 0 {
			r.raiseAlarm(ctx, alarm.Expired, fmt.Sprintf("has expired, so what was sent for it has not been kept: %s. "+
				"Check the sender's dates", formatCount(settled.Discarded, "row", "rows")))
		}
		r.checkFeed(ctx, d)
	}
	r.setOutcome(ctx, outcome)
	if d.Ahead || d.Unlisted {
		r.setPhase(ctx, "ahead")
	} else {
		r.setPhase(ctx, "settled")
	}
	result := DayResult{
		Day:         d,
		Listing:     r.Progress.Listing,
		OnlyNew:     r.Plan.OnlyNew || r.Plan.IsSkipped(),
		Seconds:     workflow.Now(ctx).Sub(r.DeadlineStart).Round(time.Millisecond).Seconds(),
		DeadlineMet: r.Progress.DeadlineMet,
	}
	result.Summary = formatSummary(result, r.Plan.IsSkipped())
	return result
}

// failRun raises the Failed alarm and marks the pass as failed, which prevents further writes by its batches. It does
// so even if the workflow has been cancelled. It returns the workflow's error.
func (r *dayRun) failRun(ctx workflow.Context, err error) error {
	cause, hint := getErrorMessage(err), fmt.Sprintf(`For details, run "starter status %s"`, r.date)
	if ctx.Err() != nil {
		cause, err = "the run was cancelled", ctx.Err()
	} else {
		message := fmt.Sprintf("%s failed: %s. %s", r.date, cause, hint)
		err = temporal.NewNonRetryableApplicationError(message, "DayFailed", nil)
	}

	ctx, _ = workflow.NewDisconnectedContext(ctx)
	r.raiseAlarm(ctx, alarm.Failed, fmt.Sprintf("failed: %s. %s", cause, hint))
	r.setOutcome(ctx, "failed")
	r.setPhase(ctx, "failed")

	// Ignoring this error is safe: the day then stays "running" in PostgreSQL, which also counts as unsettled.
	activityCtx := r.withActivityOptions(ctx, "mark the pass as failed", time.Minute)
	in := activities.FailInput{Date: r.date, RequestedAt: r.RequestedAt, Cause: cause}
	_ = workflow.ExecuteActivity(activityCtx, activities.FailName, in).Get(ctx, nil)
	return err
}
