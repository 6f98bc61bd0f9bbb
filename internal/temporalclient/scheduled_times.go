package temporalclient

import (
	"context"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/daybook/daybook/statement"
)

// ListScheduledTimes returns up to 1,000 times in [first, last] that match the daily schedule, even if it is paused. It
// queries Temporal, because the result depends on the server's cron parser and time zone data.
func ListScheduledTimes(
	ctx context.Context,
	c client.Client,
	namespace string,
	first, last time.Time,
) ([]time.Time, error) {
	response, err := c.WorkflowService().
		ListScheduleMatchingTimes(ctx, &workflowservice.ListScheduleMatchingTimesRequest{
			Namespace:  namespace,
			ScheduleId: MidnightSchedule,
			StartTime:  timestamppb.New(first.Add(-time.Nanosecond)), // Temporal returns only the times after this
			EndTime:    timestamppb.New(last),
		})
	var times []time.Time
	for _, at := range response.GetStartTime() {
		times = append(times, at.AsTime())
	}
	return times, err
}

// IsScheduledBetween reports whether any time in [first, last] matches the daily schedule. It must be called from an
// activity. It returns true if the schedule does not exist, so that the caller does not wait.
func (s Starter) IsScheduledBetween(ctx context.Context, first, last time.Time) (bool, error) {
	times, err := ListScheduledTimes(ctx, s.Temporal, activity.GetInfo(ctx).Namespace, first, last)
	if isNotFound(err) {
		return true, nil
	}
	return len(times) > 0, err
}

// MaxEarly is the maximum time by which a scheduled run may precede a cutoff and still be attributed to it. Two
// versions of a zone's data rarely differ by more than an hour.
const MaxEarly = 3 * time.Hour

// findMissedCutoff returns the cutoff of date if the daily schedule should fire then, but fired up to [MaxEarly]
// earlier instead. That happens when Temporal's zone data differs from PostgreSQL's. Otherwise it returns the zero
// time.
func (s Starter) findMissedCutoff(ctx context.Context, date statement.Date, firedAt time.Time) (time.Time, error) {
	ctx, cancel := context.WithTimeout(
		ctx,
		shortQueryTimeout,
	) // the retry starts the day without PostgreSQL, if necessary
	defer cancel()
	cutoff, err := s.DB.GetCutoff(ctx, date)
	if err != nil || cutoff.Sub(firedAt) > MaxEarly {
		return time.Time{}, err
	}
	settings, err := s.DB.GetSettings(ctx)
	if err != nil || !settings.IsScheduledAtCutoff() {
		return time.Time{}, err
	}
	if isScheduledLater, err := s.IsScheduledBetween(
		ctx,
		cutoff,
		cutoff.Add(MaxEarly),
	); err != nil ||
		isScheduledLater {
		return time.Time{}, err
	}
	return cutoff, nil
}
