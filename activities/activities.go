// Package activities holds the Temporal activities, which do all the I/O for package workflows. It is not part of the
// supported API.
//
//	Midnight      ListUnsettled, and StartDay, which is in package temporalclient
//	StatementDay  ReadSettings, List, Plan, Batch, Settle, ReadDay, Fail
//	Alarm         LogAlarm, SendAlarm
//	Restate       PlanPreview, Preview
//	Reconcile     ListSourceRows, Preview, FinishReconciliation, AbandonReconciliation
//	Continuity    CheckContinuity
//	Housekeeping  the operations that the commands also call, wrapped by [NewActivity]
//
// Temporal may run an activity more than once, and an attempt that has timed out may still be running. Every activity
// is idempotent, because the SQL functions determine what is written.
//
// An activity's input, result and error are stored in the workflow history, which has wider read access than the
// database. They therefore contain only dates, numbers and names, and never statement data.
package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/statement"
)

// The names under which activities are registered. Open workflows depend on them.
const (
	StartDayName      = "StartDay"
	ListUnsettledName = "ListUnsettled"
	ReadSettingsName  = "ReadSettings"
	ListName          = "List"
	PlanName          = "Plan"
	BatchName         = "Batch"
	SettleName        = "Settle"
	ReadDayName       = "ReadDay"
	FailName          = "Fail"
	LogAlarmName      = "LogAlarm"
	SendAlarmName     = "SendAlarm"

	PlanPreviewName     = "CutRestatement" // recorded histories use this name
	PreviewName         = "Preview"
	CheckContinuityName = "CheckContinuity"

	ListSourceRowsName        = "ListSourceRows"
	FinishReconciliationName  = "FinishReconciliation"
	AbandonReconciliationName = "AbandonReconciliation"

	PlanHousekeepingName      = "PlanHousekeeping"
	VerifyDayName             = "VerifyDay"
	ExpireName                = "Expire"
	PruneName                 = "Prune"
	OpenReconciliationName    = "OpenReconciliation"
	ReviewReconciliationsName = "ReviewReconciliations"
	RecordHousekeepingName    = "NoteHousekeeping"
)

// StartDayResult is the result of the activity StartDay.
type StartDayResult struct {
	model.StartResult
	// Cutoff is set, and no workflow was started, if the daily schedule fired before its intended cutoff. Date is then
	// the day that ends at Cutoff.
	Cutoff time.Time `json:"cutoff,omitzero"`
}

// Activities implements a worker's activities as methods, and holds their dependencies.
type Activities struct {
	DB       *db.DB
	Health   *Health
	Temporal client.Client
	// Region is the worker's region.
	Region string

	// Source is nil if the worker has no source.
	Source *Source
	// InitialRetryInterval is the backoff after the first attempt that cannot reach the source.
	InitialRetryInterval time.Duration

	// Caller calls the Processor for batches, and PreviewCaller for previews and reconciliations. They are separate so
	// that a preview's abandoned calls cannot stop the worker from polling for batches.
	Caller, PreviewCaller *isolate.Caller
	// Slots limits the number of concurrent batches.
	Slots Slots
	// PlanSemaphore limits the number of concurrent Plan activities, because a backlog starts many days at once.
	PlanSemaphore *semaphore.Weighted

	// IsScheduledBetween reports whether the daily schedule has a scheduled time between first and last.
	IsScheduledBetween func(ctx context.Context, first, last time.Time) (bool, error)
	// RequestContinuityCheck requests a run of the Continuity workflow.
	RequestContinuityCheck func(context.Context) error
	// RaiseAlarmOnce raises an alarm, deduplicated by run ID and alarm kind.
	RaiseAlarmOnce func(context.Context, alarm.Alarm) error
	Webhook        alarm.Webhook
	Logger         *zap.Logger
	Metrics        *telemetry.Metrics
}

// newDayLogger returns a logger that adds the date and the workflow's run ID to each line.
func (a *Activities) newDayLogger(ctx context.Context, date statement.Date) *zap.Logger {
	return a.Logger.With(zap.Stringer("date", date), zap.String("run", getRunID(ctx)))
}

// getRunID returns the ID of the workflow run that scheduled the activity.
func getRunID(ctx context.Context) string { return activity.GetInfo(ctx).WorkflowExecution.RunID }

// getAttemptNumber returns the activity's attempt number, starting at 1.
func getAttemptNumber(ctx context.Context) int { return int(activity.GetInfo(ctx).Attempt) }
