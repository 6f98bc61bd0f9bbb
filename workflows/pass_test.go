package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"go.temporal.io/sdk/activity"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
)

func TestRunListing(t *testing.T) {
	t.Run("reports_retry_error_in_alarm_and_progress", func(t *testing.T) {
		const cause = "the source is unreachable: it could not connect to its server"
		e := newTestEnv(t)
		e.mustList = true
		list := func(model.PassRequest) (model.Listing, error) { return model.Listing{}, nil }
		e.env.RegisterActivityWithOptions(list, activity.RegisterOptions{Name: activities.ListName})
		e.env.OnActivity(activities.ListName, mock.Anything).After(2 * time.Hour).Return(list)
		e.env.RegisterDelayedCallback(
			func() { e.env.SignalWorkflow(activities.ListingErrorSignal, cause) },
			time.Minute,
		)
		var progressDuringListing Progress
		e.env.RegisterDelayedCallback(func() { progressDuringListing = e.queryProgress() }, 90*time.Minute)

		result, err := e.runDay(DayInput{})
		e.NoError(err)
		e.Equal(model.Settled, result.State)
		e.Equal([]alarm.Kind{alarm.Late}, e.listAlarmKinds())
		e.Contains(e.alarms[0].Text, cause)
		e.Equal(cause, progressDuringListing.ListingError)
		e.False(progressDuringListing.DeadlineMet, "the alarm must be raised before the listing completes")
		e.Empty(e.queryProgress().ListingError)
	})
}
