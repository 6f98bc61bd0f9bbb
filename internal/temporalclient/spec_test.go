package temporalclient

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/model"
)

func TestBuildMidnightSpec(t *testing.T) {
	t.Run("uses_cron_or_cutoff", func(t *testing.T) {
		const newYork = "America/New_York"
		now := time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC)
		for _, c := range []struct {
			name, cron, zone, cutoff string
			expectedZone             string
			expected                 []string
		}{
			{"cron_is_always_utc", "5 1 * * *", newYork, "17:00", "UTC", []string{"5 1 * * * # 5 1 * * *"}},
			{"default_cutoff", "", "UTC", "00:00", "UTC", []string{"0 0 * * * # 00:00 UTC"}},
			{"cutoff_in_zone", "", newYork, "17:05", newYork, []string{"5 17 * * * # 17:05 America/New_York"}},
			{"ambiguous_cutoff", "", newYork, "01:30", newYork, []string{"30 1 * * * # 01:30 America/New_York"}},
		} {
			t.Run(c.name, func(t *testing.T) {
				actual, err := buildMidnightSpec(model.Settings{Cron: c.cron, Zone: c.zone, DayEnds: c.cutoff}, now)
				require.NoError(t, err)
				require.Equal(t, client.ScheduleSpec{CronExpressions: c.expected, TimeZoneName: c.expectedZone}, actual)
			})
		}
	})

	t.Run("adds_expression_per_skipped_cutoff", func(t *testing.T) {
		now := time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC)
		actual, err := buildMidnightSpec(model.Settings{Zone: "America/New_York", DayEnds: "02:30"}, now)
		require.NoError(t, err)
		require.Equal(t, "30 2 * * * # 02:30 America/New_York", actual.CronExpressions[0])
		require.Contains(t, actual.CronExpressions, "30 3 8 3 * 2026 # when the clocks skip that time")
		require.Len(t, actual.CronExpressions, 1+20)
	})

	t.Run("rejects_invalid_cutoff", func(t *testing.T) {
		_, err := buildMidnightSpec(model.Settings{Zone: "CET", DayEnds: "17:00"}, time.Time{})
		require.ErrorContains(t, err, "--zone")
	})
}

func TestBuildHousekeepingSpec(t *testing.T) {
	settings := model.Settings{Zone: "America/New_York", DayEnds: "17:05"}
	actual, err := buildHousekeepingSpec(settings)
	require.NoError(t, err)
	expected := []string{"5 5 * * * # twelve hours after the cutoff"}
	require.Equal(t, client.ScheduleSpec{CronExpressions: expected, TimeZoneName: settings.Zone}, actual)

	settings.Housekeeping = "0 3 * * *"
	actual, err = buildHousekeepingSpec(settings)
	require.NoError(t, err)
	require.Equal(t, buildCronSpec("0 3 * * *"), actual)
}
