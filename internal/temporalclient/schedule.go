package temporalclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/workflows"
)

// The IDs of the schedules. The first three start the workflow Midnight, each with a different input.
const (
	// MidnightSchedule is the daily schedule, which starts each day once it has ended.
	MidnightSchedule = "daybook-midnight"
	// SweepSchedule records late statements. It exists only with "starter setup --sweep".
	SweepSchedule = "daybook-sweep"
	// AheadSchedule records the rows of the open day before its cutoff. It exists only with "starter setup --ahead".
	AheadSchedule = "daybook-ahead"
	// HousekeepingSchedule starts the workflow Housekeeping, once a day.
	HousekeepingSchedule = "daybook-housekeeping"
)

// Schedules lists the IDs of all schedules, starting with the daily schedule.
var Schedules = []string{MidnightSchedule, SweepSchedule, AheadSchedule, HousekeepingSchedule}

// Installer installs a deployment's schedules, which also binds the namespace to the database. See [CheckBinding].
type Installer struct {
	Temporal client.Client
	Database db.Identity
	// TakeOver allows installing into a namespace that is bound to another database.
	TakeOver bool
}

// schedule is the desired configuration of a schedule.
type schedule struct {
	id   string
	spec client.ScheduleSpec
	// action has the workflow, its input and its task queue.
	action   client.ScheduleWorkflowAction
	policies client.SchedulePolicies
	// initialState applies only if the schedule does not exist yet.
	initialState client.ScheduleState
}

// InstallSchedules creates, updates or deletes the schedules to match the settings. A paused schedule stays paused,
// and while the daily schedule is paused, a new one is created paused too.
func (i Installer) InstallSchedules(ctx context.Context, settings model.Settings) error {
	spec, err := buildMidnightSpec(settings, time.Now())
	if err != nil {
		return err
	}
	cutoff := settings.Cutoff()
	daily, err := i.installSchedule(ctx, schedule{
		id: MidnightSchedule, spec: spec, action: newMidnightAction(workflows.MidnightInput{Cutoff: cutoff}),
		policies: client.SchedulePolicies{
			// A blocked run must not cause the next day's run to be skipped.
			Overlap:       enums.SCHEDULE_OVERLAP_POLICY_ALLOW_ALL,
			CatchupWindow: workflows.CatchupWindow,
		},
	})
	if err != nil {
		return err
	}
	state := *daily.Schedule.State
	sweep := schedule{
		id:           SweepSchedule,
		action:       newMidnightAction(workflows.MidnightInput{Sweep: true, Cutoff: cutoff}),
		initialState: state,
	}
	if err := i.installOptionalSchedule(ctx, sweep, settings.Sweep); err != nil {
		return err
	}
	ahead := schedule{
		id:           AheadSchedule,
		action:       newMidnightAction(workflows.MidnightInput{Ahead: true, Cutoff: cutoff}),
		initialState: state,
	}
	if err := i.installOptionalSchedule(ctx, ahead, settings.Ahead); err != nil {
		return err
	}
	return i.installHousekeeping(ctx, settings, state)
}

func newMidnightAction(in workflows.MidnightInput) client.ScheduleWorkflowAction {
	return client.ScheduleWorkflowAction{Workflow: workflows.MidnightName, Args: []any{in}, TaskQueue: workflows.Queue}
}

func (i Installer) installHousekeeping(
	ctx context.Context,
	settings model.Settings,
	initialState client.ScheduleState,
) error {
	spec, err := buildHousekeepingSpec(settings)
	if err != nil {
		return err
	}
	_, err = i.installSchedule(ctx, schedule{
		id: HousekeepingSchedule, spec: spec, initialState: initialState,
		action: client.ScheduleWorkflowAction{
			Workflow: workflows.HousekeepingName, TaskQueue: workflows.BackgroundQueue,
			StaticSummary: housekeepingSummary,
		},
		// CatchupWindow recovers a missed run, but is short enough that the run does not start near the cutoff.
		policies: client.SchedulePolicies{Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: 6 * time.Hour},
	})
	return err
}

// installOptionalSchedule installs s with the expression cron, or deletes it if cron is empty. Overlapping and missed
// runs are skipped, because each run includes the work of all earlier ones.
func (i Installer) installOptionalSchedule(ctx context.Context, s schedule, cron string) error {
	if cron != "" {
		s.spec = buildCronSpec(cron)
		s.policies = client.SchedulePolicies{Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: time.Minute}
		_, err := i.installSchedule(ctx, s)
		return err
	}
	if err := i.Temporal.ScheduleClient().GetHandle(ctx, s.id).Delete(ctx); !isNotFound(err) {
		return err
	}
	return nil
}

// installSchedule creates or updates s, and returns its resulting description. It makes up to three attempts on
// timeouts: an internal Temporal worker serves each namespace's schedules, and a loaded server can be slow to start it.
func (i Installer) installSchedule(ctx context.Context, s schedule) (installed *client.ScheduleDescription, err error) {
	for range 3 {
		installed, err = i.upsertSchedule(ctx, s)
		if _, timedOut := errors.AsType[*serviceerror.DeadlineExceeded](err); !timedOut {
			break
		}
	}
	if err != nil && !errors.Is(err, ErrAnotherDatabase) {
		_, cronComment, _ := strings.Cut(s.spec.CronExpressions[0], " # ")
		return nil, fmt.Errorf("cannot install the schedule %s to fire at %q: %w", s.id, cronComment, err)
	}
	return installed, err
}

func (i Installer) upsertSchedule(ctx context.Context, s schedule) (*client.ScheduleDescription, error) {
	schedules := i.Temporal.ScheduleClient()
	action := &s.action
	action.ID, action.WorkflowTaskTimeout = s.id, timeouts.NewDefaultConfig().WorkflowTask
	action.Memo = map[string]any{bindingMemo: i.Database}
	_, err := schedules.Create(ctx, client.ScheduleOptions{
		ID: s.id, Spec: s.spec, Action: action, Overlap: s.policies.Overlap, CatchupWindow: s.policies.CatchupWindow,
		Paused: s.initialState.Paused, Note: s.initialState.Note,
	})
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) { // it exists already
		err = schedules.GetHandle(ctx, s.id).Update(ctx, client.ScheduleUpdateOptions{
			DoUpdate: func(current client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
				if err := checkBinding(&current.Description, i.Database); err != nil && !i.TakeOver {
					return nil, err
				}
				return &client.ScheduleUpdate{Schedule: &client.Schedule{
					Spec: &s.spec, Action: action, Policy: &s.policies, State: current.Description.Schedule.State,
				}}, nil
			},
		})
	}
	if err != nil {
		return nil, err
	}
	// Update returns before it takes effect. Describe blocks until it has.
	return schedules.GetHandle(ctx, s.id).Describe(ctx)
}

// IsInvalidCron reports whether [Installer.InstallSchedules] failed because Temporal rejected a cron expression.
func IsInvalidCron(err error) bool {
	_, rejected := errors.AsType[*serviceerror.InvalidArgument](err)
	return rejected
}

// IsInstalled reports whether the namespace has the daily schedule.
func IsInstalled(ctx context.Context, c client.Client) (bool, error) {
	_, err := c.ScheduleClient().GetHandle(ctx, MidnightSchedule).Describe(ctx)
	if isNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// TriggerSchedule triggers the daily schedule immediately, unless it is paused.
func TriggerSchedule(ctx context.Context, c client.Client) error {
	handle := c.ScheduleClient().GetHandle(ctx, MidnightSchedule)
	description, err := handle.Describe(ctx)
	if err != nil || description.Schedule.State.Paused {
		return err
	}
	return handle.Trigger(ctx, client.ScheduleTriggerOptions{})
}
