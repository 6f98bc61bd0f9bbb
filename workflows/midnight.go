package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// MidnightInput is the input of Midnight, which all three schedules start. It is optional.
type MidnightInput struct {
	// Sweep starts only the days that have ended and are unsettled, each with a deadline from its own start.
	Sweep bool `json:"sweep,omitempty"`
	// Ahead starts only the open day, to record what has arrived so far.
	Ahead bool `json:"ahead,omitempty"`
	// Cutoff is the schedule's copy of the cutoff. It determines which day has ended when PostgreSQL is unavailable.
	Cutoff model.Cutoff `json:"end,omitzero"`
}

// MidnightResult lists the days that Midnight tried to start, with the outcome of each.
type MidnightResult struct {
	Days []model.StartResult `json:"days"`
}

// CatchupWindow is the maximum delay with which the daily schedule still fires. After a Temporal outage of any length,
// the latest cutoff is within this window, even on the day when daylight saving time ends.
const CatchupWindow = 25 * time.Hour

var scheduledStartTimeKey = temporal.NewSearchAttributeKeyTime("TemporalScheduledStartTime")

// Midnight starts the last day that ended before its scheduled time, and then the earlier unsettled days. It does not
// wait for them to finish. The activities compute the date, because it depends on the cutoff.
func (w workflowSet) Midnight(ctx workflow.Context, in MidnightInput) (result MidnightResult, err error) {
	scheduledAt, isScheduled := workflow.GetTypedSearchAttributes(ctx).GetTime(scheduledStartTimeKey)
	if !isScheduled {
		// The workflow's start time would be wrong here: a classic cron workflow is started a day before it runs.
		scheduledAt = workflow.Now(ctx)
	}
	startAndRecord := func(summary string, in model.StartInput) error {
		started, err := w.startDay(ctx, summary, in)
		result.Days = append(result.Days, started)
		return err
	}

	if in.Ahead {
		err := startAndRecord(
			"record the open day so far",
			model.StartInput{EndedBy: scheduledAt, Cutoff: in.Cutoff, Ahead: true},
		)
		return result, err
	}

	listInput := activities.ListUnsettledInput{EndedBy: scheduledAt}
	if !in.Sweep {
		// Start the day that has just ended first, because its deadline is running. Starting it does not require
		// PostgreSQL.
		first := model.StartInput{
			EndedBy:     scheduledAt,
			Cutoff:      in.Cutoff,
			ScheduledAt: computeDeadlineStart(ctx, scheduledAt),
		}
		if err := startAndRecord("start the day that has just ended", first); err != nil {
			return result, err
		}
		ended := result.Days[0]
		if ended.Outcome == model.AlreadySettled {
			w.checkFeedOfSettledDay(ctx, ended.Date)
		}
		listInput = activities.ListUnsettledInput{Last: ended.Date.AddDays(-1)}
	}

	var unsettled activities.ListUnsettledResult
	activityCtx := w.withActivityOptions(ctx, "find the unsettled days", maxOutage)
	if err := workflow.ExecuteActivity(activityCtx, activities.ListUnsettledName, listInput).
		Get(ctx, &unsettled); err != nil {
		return result, err
	}
	for _, date := range unsettled.Dates {
		if err := startAndRecord("start "+date.String(), model.StartInput{Date: date, Cutoff: in.Cutoff}); err != nil {
			return result, err
		}
	}
	return result, nil
}

// startDay starts one day. If the daily schedule fired early, it waits for the intended cutoff, and then starts the day
// that ends at that cutoff.
func (w workflowSet) startDay(ctx workflow.Context, summary string, in model.StartInput) (model.StartResult, error) {
	var started activities.StartDayResult
	err := workflow.ExecuteActivity(w.withActivityOptions(ctx, summary, maxOutage), activities.StartDayName, in).
		Get(ctx, &started)
	if err != nil || started.Cutoff.IsZero() {
		return started.StartResult, err
	}

	workflow.SetCurrentDetails(ctx, fmt.Sprintf(`The schedule fired %s before the cutoff of %s, so that day starts at `+
		`the cutoff. Run "starter doctor" to check the schedule.`,
		started.Cutoff.Sub(in.EndedBy).Round(time.Second), started.Date))
	options := workflow.TimerOptions{Summary: "wait for the cutoff of " + started.Date.String()}
	if err := workflow.NewTimerWithOptions(ctx, started.Cutoff.Sub(workflow.Now(ctx)), options).
		Get(ctx, nil); err != nil {
		return started.StartResult, err
	}
	in.Date, in.EndedBy = started.Date, time.Time{}
	if !in.ScheduledAt.IsZero() {
		in.ScheduledAt = started.Cutoff
	}
	return w.startDay(ctx, summary, in)
}

// computeDeadlineStart returns the time from which the deadline of the day that has just ended is measured.
//
// Only a schedule backfill fires later than [CatchupWindow]. The result is then the zero time, so that the deadline is
// measured from the start of the run, as with "starter backfill", and has not already passed.
func computeDeadlineStart(ctx workflow.Context, scheduledAt time.Time) time.Time {
	if workflow.GetInfo(ctx).WorkflowStartTime.Sub(scheduledAt) > CatchupWindow {
		return time.Time{}
	}
	return scheduledAt
}

// checkFeedOfSettledDay runs checkFeed for a day that settled before its cutoff, when missing statements could not yet
// be detected.
func (w workflowSet) checkFeedOfSettledDay(ctx workflow.Context, date statement.Date) {
	// Ignoring this error is safe: no alarm is raised, but "starter status --check" still reports the day.
	d, _ := w.readDay(ctx, date, time.Minute)
	a := alarmRaiser{workflowSet: w, date: date}
	a.checkFeed(ctx, d)
	a.awaitAlarms(ctx)
}
