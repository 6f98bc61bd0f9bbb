// Package temporalclient implements Daybook's Temporal client operations, for both the starter command and the workers.
// It is not part of the supported API.
//
//   - [Starter] decides whether a day needs to run, and starts its workflow. It also starts previews,
//     reconciliations, continuity checks, housekeeping and alarms.
//   - [Installer] creates and updates the schedules, and [ListScheduledTimes] returns the daily one's run times.
//   - [CheckBinding] checks that a namespace is bound to the given database. Workflow IDs contain only a date, so
//     the workflows of two databases that shared a namespace would collide.
//   - [ListPollingRegions] and the related functions return the regions in which workers are running.
package temporalclient

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// Starter starts workflows. The schedules, "starter run" and "starter backfill" all start a day through it, and so
// make the same decision.
type Starter struct {
	Temporal client.Client
	DB       *db.DB
	Timeouts timeouts.Config
}

// Timeouts for the PostgreSQL queries that precede a start. On timeout the start proceeds without the result. It must
// not block during an outage, because only the day's run can raise the alarm that the day is late.
const (
	shortQueryTimeout = 2 * time.Second
	// longQueryTimeout applies to a day that has run before, and is therefore likely to be settled.
	longQueryTimeout = 20 * time.Second
)

// Start starts the day's workflow, unless it is already running or the day is settled.
//
// A workflow ID deduplicates only against open runs, so a start just after a run has closed would rerun the day. The
// policy RejectDuplicate also covers closed runs, but only until Temporal's retention deletes them. PostgreSQL is
// therefore the source of truth for whether the day is settled: it is checked here, and again in the plan, under the
// day's lock.
func (s Starter) Start(ctx context.Context, in model.StartInput) (model.StartResult, error) {
	if in.IsForced() {
		return s.executeDayWorkflow(ctx, in, enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE)
	}
	if in.Ahead {
		return s.startAhead(ctx, in)
	}
	if s.isKnownSettled(ctx, in.Date, shortQueryTimeout) {
		return model.StartResult{Date: in.Date, Outcome: model.AlreadySettled}, nil
	}

	start, err := s.executeDayWorkflow(ctx, in, enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE)
	for err == nil && start.Outcome == model.AlreadyRunning {
		// Another run has the ID. If it is open, it may be recording ahead, and this signal makes it continue until the
		// day is settled. If it is closed, the signal fails with NotFound. In both cases this start is not lost.
		err = s.Temporal.SignalWorkflow(ctx, model.FormatWorkflowID(in.Date), "", workflows.EndedSignal, in.ScheduledAt)
		if !isNotFound(err) {
			break
		}
		// The run is closed. Query again, since it may have settled the day after the first query.
		if s.isKnownSettled(ctx, in.Date, longQueryTimeout) {
			return model.StartResult{Date: in.Date, Outcome: model.AlreadySettled}, nil
		}
		start, err = s.executeDayWorkflow(ctx, in, enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE)
	}
	return start, err
}

// isKnownSettled reports whether the day is settled. It returns false if the query fails or exceeds timeout.
func (s Starter) isKnownSettled(ctx context.Context, date statement.Date, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Ignoring this error is safe: at worst a run is started, and its plan finds the day settled and does nothing.
	settled, _ := s.DB.IsSettled(ctx, date)
	return settled
}

// startAhead starts a day that has not ended. It may be called every minute, so it starts no run unless work is
// pending.
func (s Starter) startAhead(ctx context.Context, in model.StartInput) (model.StartResult, error) {
	noOp := model.StartResult{Date: in.Date, Outcome: model.NothingNew}
	// Setup installs the schedule before it stores the setting. A pass in between would settle the day too early.
	if until, err := s.DB.GetRecordAheadEnd(ctx, in.Date); err != nil || until.IsZero() {
		return noOp, err
	}
	d, err := s.DB.GetDay(ctx, in.Date)
	if err != nil || d.Waiting == 0 && d.State != model.Running && d.State != model.Failed {
		return noOp, err
	}
	return s.executeDayWorkflow(ctx, in, enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE)
}

// StartDay is the activity by which Midnight calls [Starter.Start]. If in.EndedBy is set, it first computes the date.
func (s Starter) StartDay(ctx context.Context, in model.StartInput) (activities.StartDayResult, error) {
	ctx, stop := context.WithTimeout(ctx, time.Minute) // on timeout, the retry can run on another worker
	defer stop()
	go activities.SendHeartbeats(ctx)
	if !in.EndedBy.IsZero() {
		ended, fromDatabase, err := s.getLastEndedDate(ctx, in.EndedBy, in.Cutoff)
		open := ended.AddDays(1)
		in.Date = ended
		switch {
		case err != nil:
			return activities.StartDayResult{}, err
		case in.Ahead:
			in.Date = open
		case fromDatabase:
			// Attribute an early scheduled run to the open day, which would otherwise wait for the next scheduled run.
			if cutoff, err := s.findMissedCutoff(ctx, open, in.EndedBy); err != nil || !cutoff.IsZero() {
				return activities.StartDayResult{Date: open, Cutoff: cutoff}, err
			}
		}
	}
	start, err := s.Start(ctx, in)
	return activities.StartDayResult{StartResult: start}, err
}

// getLastEndedDate returns the latest day whose cutoff is not after at. If the PostgreSQL query fails, it falls back to
// cutoff, the schedule's copy of the setting.
func (s Starter) getLastEndedDate(
	ctx context.Context, at time.Time, cutoff model.Cutoff,
) (date statement.Date, fromDatabase bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, shortQueryTimeout)
	defer cancel()
	if date, err := s.DB.GetLastEndedDay(ctx, at); err == nil {
		return date, true, nil
	}
	rule, err := cutoff.Parse()
	if err != nil {
		return date, false, err
	}
	return rule.ComputeLastEndedDate(at), false, nil
}

// executeDayWorkflow starts the day's workflow. The outcome is AlreadyRunning whenever Temporal rejects the ID as a
// duplicate, which under RejectDuplicate includes a closed run.
func (s Starter) executeDayWorkflow(
	ctx context.Context, in model.StartInput, policy enums.WorkflowIdReusePolicy,
) (model.StartResult, error) {
	run, err := s.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		Priority:                                 workflows.ComputePriority(in.ScheduledAt),
		ID:                                       model.FormatWorkflowID(in.Date),
		TaskQueue:                                workflows.Queue,
		WorkflowTaskTimeout:                      s.Timeouts.WorkflowTask,
		WorkflowIDReusePolicy:                    policy,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		StaticSummary:                            "Record the statements of " + in.Date.String(),
	}, workflows.StatementDayName, workflows.NewDayInput(in))
	if rejected, ok := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); ok {
		return model.StartResult{Date: in.Date, Outcome: model.AlreadyRunning, RunID: rejected.RunId}, nil
	}
	if err != nil {
		return model.StartResult{}, err
	}
	return model.StartResult{Date: in.Date, Outcome: model.Started, RunID: run.GetRunID()}, nil
}

// IsOpen reports whether the day has a workflow run that is still open.
func IsOpen(ctx context.Context, c client.Client, date statement.Date) (bool, error) {
	latest, err := c.DescribeWorkflow(ctx, model.FormatWorkflowID(date), "")
	if isNotFound(err) { // the day has never run, or retention has deleted its runs
		return false, nil
	}
	return err == nil && latest.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING, err
}

func isNotFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}
