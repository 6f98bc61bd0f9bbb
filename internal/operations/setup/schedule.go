package setup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/temporalclient"
)

// Schedule is one of the deployment's Temporal schedules.
type Schedule struct {
	ID     string `json:"id"`
	Spec   string `json:"when"`
	Paused bool   `json:"paused"`
	// Note holds the actor and reason of the last pause or resume.
	Note string `json:"note"`
	// Last is nil if the schedule has never triggered. Next is nil if it is paused or will never trigger.
	Last *time.Time `json:"last"`
	Next *time.Time `json:"next"`
}

// ListSchedules returns the daily schedule, which must exist, followed by whichever others exist.
func ListSchedules(ctx context.Context, d operations.Deployment) (schedules []Schedule, err error) {
	temporal, err := d.Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range temporalclient.Schedules {
		description, err := temporal.Client.ScheduleClient().GetHandle(ctx, id).Describe(ctx)
		switch _, notFound := errors.AsType[*serviceerror.NotFound](err); {
		case notFound && id != temporalclient.MidnightSchedule:
			continue
		case notFound:
			return nil, fmt.Errorf(`the schedule %s does not exist in Temporal; run "starter setup" to create it`, id)
		case err != nil:
			return nil, fmt.Errorf(`cannot read the schedule %s from Temporal: %w; `+
				`run "starter doctor" to check the deployment`, id, err)
		}
		schedules = append(schedules, convertSchedule(id, description))
	}
	return schedules, nil
}

func convertSchedule(id string, description *client.ScheduleDescription) Schedule {
	s := Schedule{ID: id, Paused: description.Schedule.State.Paused, Note: description.Schedule.State.Note}
	if spec := description.Schedule.Spec; len(spec.Calendars) > 0 {
		s.Spec = spec.Calendars[0].Comment
	} else if len(spec.Intervals) > 0 {
		s.Spec = "@every " + spec.Intervals[0].Every.String()
	}
	if recent := description.Info.RecentActions; len(recent) > 0 {
		s.Last = &recent[len(recent)-1].ScheduleTime
	}
	if next := description.Info.NextActionTimes; len(next) > 0 && !s.Paused {
		s.Next = &next[0]
	}
	return s
}

// PauseSchedules pauses every schedule, and returns the updated schedules.
func PauseSchedules(ctx context.Context, d operations.Deployment, author model.Author) ([]Schedule, error) {
	note := fmt.Sprintf("paused by %s: %s", author.Actor, operations.FormatReason(author))
	return updateSchedules(ctx, d, func(schedule client.ScheduleHandle) error {
		return schedule.Pause(ctx, client.SchedulePauseOptions{Note: note})
	})
}

// ResumeSchedules resumes every schedule, and returns the updated schedules.
func ResumeSchedules(ctx context.Context, d operations.Deployment, author model.Author) ([]Schedule, error) {
	note := fmt.Sprintf("resumed by %s: %s", author.Actor, operations.FormatReason(author))
	return updateSchedules(ctx, d, func(schedule client.ScheduleHandle) error {
		return schedule.Unpause(ctx, client.ScheduleUnpauseOptions{Note: note})
	})
}

func updateSchedules(
	ctx context.Context,
	d operations.Deployment,
	change func(client.ScheduleHandle) error,
) ([]Schedule, error) {
	temporal, err := d.Connect(ctx)
	if err != nil {
		return nil, err
	}
	schedules, err := ListSchedules(ctx, d)
	if err != nil {
		return nil, err
	}
	for _, s := range schedules {
		if err := change(temporal.Client.ScheduleClient().GetHandle(ctx, s.ID)); err != nil {
			return nil, fmt.Errorf("cannot change the schedule %s: %w; it is safe to repeat the command", s.ID, err)
		}
	}
	return ListSchedules(ctx, d)
}
