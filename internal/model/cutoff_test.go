package model_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

const newYork = "America/New_York"

func mustParseDate(t *testing.T, text string) statement.Date {
	t.Helper()
	date, err := statement.ParseDate(text)
	require.NoError(t, err)
	return date
}

func mustParseCutoff(t *testing.T, cutoff model.Cutoff) model.CutoffRule {
	t.Helper()
	rule, err := cutoff.Parse()
	require.NoError(t, err)
	return rule
}

// In New York, 02:00 to 03:00 does not exist on 8 March 2026, and 01:00 to 02:00 is ambiguous on 1 November.
func TestComputeCutoff(t *testing.T) {
	for _, c := range []struct{ name, zone, at, date, expectedUTC string }{
		{"default", "", "", "2026-01-15", "2026-01-16 00:00:00"},
		{"before_noon_ends_on_next_date", "UTC", "11:59", "2026-01-15", "2026-01-16 11:59:00"},
		{"noon_ends_on_same_date", "UTC", "12:00", "2026-01-15", "2026-01-15 12:00:00"},
		{"large_positive_offset", "Pacific/Kiritimati", "12:00", "2026-01-15", "2026-01-14 22:00:00"},
		{"last_day_of_standard_time", newYork, "17:00", "2026-03-07", "2026-03-07 22:00:00"},
		{"first_day_of_dst", newYork, "17:00", "2026-03-08", "2026-03-08 21:00:00"},
		{"first_day_of_standard_time", newYork, "17:00", "2026-11-01", "2026-11-01 22:00:00"},
		{"nonexistent_time_shifts_one_hour", newYork, "02:30", "2026-03-07", "2026-03-08 07:30:00"},
		{"ambiguous_time_uses_second_occurrence", newYork, "01:30", "2026-10-31", "2026-11-01 06:30:00"},
		{"nonexistent_midnight", "America/Santiago", "00:00", "2026-09-05", "2026-09-06 04:00:00"},
		{"half_hour_transition", "Australia/Lord_Howe", "02:15", "2026-10-03", "2026-10-03 15:45:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			actual := mustParseCutoff(
				t,
				model.Cutoff{Zone: c.zone, TimeOfDay: c.at},
			).ComputeCutoff(mustParseDate(t, c.date))
			require.Equal(t, c.expectedUTC, actual.UTC().Format(time.DateTime))
		})
	}
}

func TestComputeLastEndedDate(t *testing.T) {
	t.Run("advances_at_each_cutoff", func(t *testing.T) {
		first := mustParseDate(t, "2026-01-01")
		zones := []string{"UTC", newYork, "Pacific/Kiritimati", "Pacific/Pago_Pago", "Australia/Lord_Howe"}
		for _, zone := range zones {
			for _, at := range []string{"00:00", "01:30", "02:30", "11:59", "12:00", "23:59"} {
				rule := mustParseCutoff(t, model.Cutoff{Zone: zone, TimeOfDay: at})
				for n := range 365 {
					date := first.AddDays(n)
					cutoff := rule.ComputeCutoff(date)
					require.Equal(t, date, rule.ComputeLastEndedDate(cutoff), "%s %s", at, zone)
					require.Equal(
						t,
						date.AddDays(-1),
						rule.ComputeLastEndedDate(cutoff.Add(-time.Nanosecond)),
						"%s %s",
						at,
						zone,
					)
				}
			}
		}
	})
}

func TestCutoff(t *testing.T) {
	t.Run("parse_error_names_invalid_flag", func(t *testing.T) {
		for _, at := range []string{"", "24:00", "7:00", "17:60", "17:00:00", "5pm"} {
			_, err := model.Cutoff{Zone: "UTC", TimeOfDay: at}.Parse()
			require.ErrorContains(t, err, "--day-ends must be", at)
		}
		for _, zone := range []string{"", "Local", "CET", "+02:00", "America/Nowhere"} {
			_, err := model.Cutoff{Zone: zone, TimeOfDay: "17:00"}.Parse()
			require.ErrorContains(t, err, "--zone must be", zone)
		}
	})

	t.Run("string_formats_time_and_zone", func(t *testing.T) {
		require.Equal(t, "00:00 UTC", model.Cutoff{}.String())
		require.Equal(t, "17:00 America/New_York", model.Cutoff{Zone: newYork, TimeOfDay: "17:00"}.String())
	})
}
