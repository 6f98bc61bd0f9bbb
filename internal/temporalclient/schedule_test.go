package temporalclient_test

import (
	"testing"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/workflows"
)

// These cron expressions match only a distant year, so no schedule fires during a test unless it is triggered.
const distantCron, otherDistantCron = "0 0 1 1 * 2098", "0 0 1 1 * 2099"

var primaryIdentity, otherIdentity = db.Identity{ID: "1/1", Name: "primary"}, db.Identity{ID: "1/2", Name: "other"}

func newCronSettings(cron string) model.Settings {
	return model.Settings{Zone: "UTC", DayEnds: "00:00", Cron: cron}
}

func (f *fixture) installSchedules(settings model.Settings) error {
	return temporalclient.Installer{Temporal: f.Temporal, Database: primaryIdentity}.InstallSchedules(f.Ctx, settings)
}

func (f *fixture) getScheduleHandle(id string) client.ScheduleHandle {
	return f.Temporal.ScheduleClient().GetHandle(f.Ctx, id)
}

func (f *fixture) describeSchedule(id string) *client.ScheduleDescription {
	description, err := f.getScheduleHandle(id).Describe(f.Ctx)
	f.NoError(err)
	return description
}

// scheduleSummary holds the fields of a schedule that depend on its ID and on the settings.
type scheduleSummary struct {
	cronComment string
	input       workflows.MidnightInput
	overlap     enums.ScheduleOverlapPolicy
	catchup     time.Duration
}

func (f *fixture) getScheduleSummary(id string) scheduleSummary {
	s := f.describeSchedule(id).Schedule
	action := s.Action.(*client.ScheduleWorkflowAction)
	f.Equal(workflows.MidnightName, action.Workflow)
	f.Equal(workflows.Queue, action.TaskQueue)
	input := decodePayload[workflows.MidnightInput](f, action.Args[0].(*common.Payload))
	return scheduleSummary{s.Spec.Calendars[0].Comment, input, s.Policy.Overlap, s.Policy.CatchupWindow}
}

func (f *fixture) isInstalled() bool {
	exists, err := temporalclient.IsInstalled(f.Ctx, f.Temporal)
	f.NoError(err)
	return exists
}

func TestInstallSchedules(t *testing.T) {
	t.Parallel()

	t.Run("creates_updates_and_deletes_schedules", func(t *testing.T) {
		const all, skip = enums.SCHEDULE_OVERLAP_POLICY_ALLOW_ALL, enums.SCHEDULE_OVERLAP_POLICY_SKIP
		f := newEmptyFixture(t)
		f.False(f.isInstalled())

		cutoff := model.Cutoff{Zone: "Asia/Tokyo", TimeOfDay: "17:00"}
		settings := model.Settings{
			Zone:    cutoff.Zone,
			DayEnds: cutoff.TimeOfDay,
			Cron:    distantCron,
			Sweep:   distantCron,
			Ahead:   otherDistantCron,
		}
		f.NoError(f.installSchedules(settings))
		f.True(f.isInstalled())
		f.Equal(scheduleSummary{distantCron, workflows.MidnightInput{Cutoff: cutoff}, all, 25 * time.Hour},
			f.getScheduleSummary(temporalclient.MidnightSchedule))
		f.Equal(scheduleSummary{distantCron, workflows.MidnightInput{Sweep: true, Cutoff: cutoff}, skip, time.Minute},
			f.getScheduleSummary(temporalclient.SweepSchedule))
		f.Equal(
			scheduleSummary{otherDistantCron, workflows.MidnightInput{Ahead: true, Cutoff: cutoff}, skip, time.Minute},
			f.getScheduleSummary(temporalclient.AheadSchedule),
		)

		f.NoError(f.installSchedules(newCronSettings(otherDistantCron)))
		f.Equal(scheduleSummary{otherDistantCron, workflows.MidnightInput{}, all, 25 * time.Hour},
			f.getScheduleSummary(temporalclient.MidnightSchedule))
		for _, id := range []string{temporalclient.SweepSchedule, temporalclient.AheadSchedule} {
			_, err := f.getScheduleHandle(id).Describe(f.Ctx)
			f.ErrorAs(err, new(*serviceerror.NotFound))
		}

		err := f.installSchedules(newCronSettings("at midnight"))
		f.True(temporalclient.IsInvalidCron(err), err)
		f.ErrorContains(err, `daybook-midnight to fire at "at midnight"`)
		f.Equal(otherDistantCron, f.getScheduleSummary(temporalclient.MidnightSchedule).cronComment)
	})

	t.Run("paused_schedule_stays_paused_and_is_not_triggered", func(t *testing.T) {
		f := newEmptyFixture(t)
		f.NoError(f.installSchedules(newCronSettings(distantCron)))
		f.NoError(
			f.getScheduleHandle(temporalclient.MidnightSchedule).
				Pause(f.Ctx, client.SchedulePauseOptions{Note: "maintenance"}),
		)
		f.NoError(f.installSchedules(newCronSettings(otherDistantCron)))
		f.Equal(otherDistantCron, f.getScheduleSummary(temporalclient.MidnightSchedule).cronComment)
		state := f.describeSchedule(temporalclient.MidnightSchedule).Schedule.State
		f.True(state.Paused)
		f.Equal("maintenance", state.Note)

		triggers := 0
		counting := f.newInterceptedClient("PatchSchedule", func() error { triggers++; return nil })
		f.NoError(temporalclient.TriggerSchedule(f.Ctx, counting))
		f.Zero(triggers)

		f.NoError(f.getScheduleHandle(temporalclient.MidnightSchedule).Unpause(f.Ctx, client.ScheduleUnpauseOptions{}))
		f.NoError(temporalclient.TriggerSchedule(f.Ctx, counting))
		f.Equal(1, triggers)
		f.WaitUntil("the schedule has started one workflow", func() bool {
			return f.describeSchedule(temporalclient.MidnightSchedule).Info.NumActions == 1
		})
	})

	t.Run("binds_namespace_until_takeover", func(t *testing.T) {
		f := newEmptyFixture(t)
		f.NoError(
			temporalclient.CheckBinding(f.Ctx, f.Temporal, otherIdentity),
			"a namespace with no schedule is not bound",
		)

		// Format 1's schedule has no memo.
		_, err := f.Temporal.ScheduleClient().Create(f.Ctx, client.ScheduleOptions{
			ID:     temporalclient.MidnightSchedule,
			Action: &client.ScheduleWorkflowAction{Workflow: workflows.MidnightName, TaskQueue: workflows.Queue},
		})
		f.NoError(err)
		f.NoError(f.installSchedules(newCronSettings(distantCron)))
		f.NoError(temporalclient.CheckBinding(f.Ctx, f.Temporal, db.Identity{ID: primaryIdentity.ID, Name: "renamed"}))
		err = temporalclient.CheckBinding(f.Ctx, f.Temporal, otherIdentity)
		f.ErrorIs(err, temporalclient.ErrAnotherDatabase)
		f.Regexp(`bound to .*"primary".* this is .*"other".*--take-over`, err.Error())

		other := temporalclient.Installer{Temporal: f.Temporal, Database: otherIdentity}
		f.ErrorIs(other.InstallSchedules(f.Ctx, newCronSettings(otherDistantCron)), temporalclient.ErrAnotherDatabase)
		f.Equal(distantCron, f.getScheduleSummary(temporalclient.MidnightSchedule).cronComment)

		other.TakeOver = true
		f.NoError(other.InstallSchedules(f.Ctx, newCronSettings(otherDistantCron)))
		f.NoError(temporalclient.CheckBinding(f.Ctx, f.Temporal, otherIdentity))
		f.ErrorIs(temporalclient.CheckBinding(f.Ctx, f.Temporal, primaryIdentity), temporalclient.ErrAnotherDatabase)
	})

	t.Run("retries_after_timeout", func(t *testing.T) {
		f := newEmptyFixture(t)
		callCount := 0
		slow := f.newInterceptedClient("DescribeSchedule", func() error {
			if callCount++; callCount == 1 {
				return status.Error(codes.DeadlineExceeded, "too slow")
			}
			return nil
		})
		f.NoError(
			temporalclient.Installer{
				Temporal: slow,
				Database: primaryIdentity,
			}.InstallSchedules(
				f.Ctx,
				newCronSettings(distantCron),
			),
		)
		f.Greater(callCount, 1)
		f.Equal(distantCron, f.getScheduleSummary(temporalclient.MidnightSchedule).cronComment)
	})

	t.Run("new_schedule_inherits_paused_state", func(t *testing.T) {
		f := newEmptyFixture(t)
		settings := newCronSettings(distantCron)
		f.NoError(f.installSchedules(settings))
		f.NoError(
			f.getScheduleHandle(temporalclient.MidnightSchedule).
				Pause(f.Ctx, client.SchedulePauseOptions{Note: "maintenance"}),
		)
		settings.Sweep, settings.Ahead = distantCron, distantCron
		f.NoError(f.installSchedules(settings))
		for _, id := range []string{temporalclient.SweepSchedule, temporalclient.AheadSchedule} {
			state := f.describeSchedule(id).Schedule.State
			f.True(state.Paused, id)
			f.Equal("maintenance", state.Note, id)
		}
	})
}
