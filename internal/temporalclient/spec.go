package temporalclient

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// buildCronSpec returns a spec for a cron expression in UTC. It repeats the expression as a comment, because Temporal
// stores only the comment and the compiled form, and "starter schedule show" prints the comment.
func buildCronSpec(cron string) client.ScheduleSpec {
	return client.ScheduleSpec{CronExpressions: []string{cron + " # " + cron}, TimeZoneName: "UTC"}
}

// buildMidnightSpec returns the spec of the daily schedule: the cron setting if there is one, or else each day's
// cutoff.
func buildMidnightSpec(settings model.Settings, now time.Time) (client.ScheduleSpec, error) {
	if settings.Cron != "" {
		return buildCronSpec(settings.Cron), nil
	}
	rule, err := settings.Cutoff().Parse()
	if err != nil {
		return client.ScheduleSpec{}, err
	}
	daily := fmt.Sprintf("%d %d * * * # %s", rule.Minute, rule.Hour, settings.Cutoff())
	return client.ScheduleSpec{
		CronExpressions: append([]string{daily}, listSkippedCutoffCrons(rule, now)...),
		TimeZoneName:    rule.Zone.String(),
	}, nil
}

// buildHousekeepingSpec returns the spec of the housekeeping schedule: settings.Housekeeping if set, or else daily at
// twelve hours after the cutoff.
func buildHousekeepingSpec(settings model.Settings) (client.ScheduleSpec, error) {
	if settings.Housekeeping != "" {
		return buildCronSpec(settings.Housekeeping), nil
	}
	rule, err := settings.Cutoff().Parse()
	if err != nil {
		return client.ScheduleSpec{}, err
	}
	daily := fmt.Sprintf("%d %d * * * # twelve hours after the cutoff", rule.Minute, (rule.Hour+12)%24)
	return client.ScheduleSpec{CronExpressions: []string{daily}, TimeZoneName: rule.Zone.String()}, nil
}

// listSkippedCutoffCrons returns an additional cron expression for each date within ten years of now on which daylight
// saving skips the cutoff's time of day, such as 02:30 in New York each spring. Temporal would otherwise not fire on
// that date.
//
// Each expression specifies a year and no weekday. Temporal computes a date's weekday at midnight, which gives the
// wrong weekday if the transition skips midnight.
func listSkippedCutoffCrons(rule model.CutoffRule, now time.Time) (crons []string) {
	for n := -3660; n <= 3660; n++ {
		end := rule.ComputeCutoff(statement.DateOf(now).AddDays(n)).In(rule.Zone)
		if end.Hour() != rule.Hour || end.Minute() != rule.Minute {
			crons = append(crons, fmt.Sprintf("%d %d %d %d * %d # when the clocks skip that time",
				end.Minute(), end.Hour(), end.Day(), end.Month(), end.Year()))
		}
	}
	return crons
}
