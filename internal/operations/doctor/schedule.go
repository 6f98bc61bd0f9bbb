package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/setup"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
)

// checkSchedule checks the daily schedule, which is schedules[0].
func checkSchedule(schedules []setup.Schedule, err error) CheckResult {
	c := checkSpec{name: "schedule", remedy: `run "starter setup"`}
	switch {
	case err != nil:
	case schedules[0].Next == nil:
		c.remedy = `run "starter schedule resume"`
		err = fmt.Errorf("the schedule is paused, or never fires: %s", schedules[0].Note)
	default:
		c.successMessage = "it fires next at " + operations.FormatTimestamp(*schedules[0].Next)
	}
	return c.buildResult(err)
}

// daysCompared covers a year, and therefore both daylight saving transitions.
const daysCompared = 370

const cutoffsCheck = "cutoffs"

// checkCutoffs compares the daily schedule's upcoming trigger times in Temporal with the cutoffs in PostgreSQL.
func checkCutoffs(
	ctx context.Context,
	d operations.Deployment,
	temporal operations.Temporal,
	settings model.Settings,
) CheckResult {
	cutoffCheck := checkSpec{name: cutoffsCheck, remedy: "check that PostgreSQL and Temporal are up"}
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return cutoffCheck.buildResult(err)
	}
	openDay := lastEnded.AddDays(1)
	cutoffs, err := d.DB.ListCutoffs(ctx, openDay, daysCompared)
	if err != nil {
		return cutoffCheck.buildResult(err)
	}
	triggerTimes, err := temporalclient.ListScheduledTimes(ctx, temporal.Client, temporal.Namespace,
		cutoffs[0].Add(-temporalclient.MaxEarly), cutoffs[len(cutoffs)-1].Add(temporalclient.MaxEarly))
	if err != nil {
		return cutoffCheck.buildResult(err)
	}
	if settings.IsScheduledAtCutoff() {
		return compareWithCutoffs(openDay, cutoffs, triggerTimes)
	}
	return compareCronWithCutoffs(openDay, cutoffs, triggerTimes)
}

// compareWithCutoffs requires a trigger time at each of cutoffs. cutoffs[0] is the cutoff of openDay.
func compareWithCutoffs(openDay statement.Date, cutoffs, triggerTimes []time.Time) CheckResult {
	c := checkSpec{
		name:           cutoffsCheck,
		successMessage: "the schedule is set for each cutoff of the next year",
		remedy: `give Temporal, PostgreSQL and this program the same, current time zone data, ` +
			`and then run "starter setup"`,
	}
	for i, cutoff := range cutoffs {
		next, exact := slices.BinarySearchFunc(triggerTimes, cutoff, time.Time.Compare)
		if exact {
			continue
		}
		actualTime := "at no time near that"
		for _, nearby := range triggerTimes[max(next-1, 0):min(next+1, len(triggerTimes))] {
			if nearby.Sub(cutoff).Abs() <= temporalclient.MaxEarly {
				actualTime = "at " + operations.FormatTimestamp(nearby)
			}
		}
		return c.buildResult(fmt.Errorf("by PostgreSQL, %s ends at %s, but the schedule fires %s",
			openDay.AddDays(i), operations.FormatTimestamp(cutoff), actualTime))
	}
	return c.buildResult(nil)
}

// compareCronWithCutoffs warns if the cron triggers shortly before a cutoff and not soon after it, which delays the day
// until the next trigger. Daylight saving time can cause this, because cron expressions are in UTC.
func compareCronWithCutoffs(openDay statement.Date, cutoffs, triggerTimes []time.Time) CheckResult {
	for i, cutoff := range cutoffs {
		next, _ := slices.BinarySearchFunc(triggerTimes, cutoff, time.Time.Compare)
		if next == 0 || next == len(triggerTimes) {
			continue
		}
		early, wait := cutoff.Sub(triggerTimes[next-1]), triggerTimes[next].Sub(cutoff)
		if early <= temporalclient.MaxEarly && wait > 12*time.Hour {
			const format = "%s ends at %s, and the cron fires %s before that, so the day will start %s after its cutoff"
			return newWarning(
				cutoffsCheck,
				fmt.Sprintf(format, openDay.AddDays(i), operations.FormatTimestamp(cutoff), early, wait),
				`unless that is intended, run "starter setup" with a --cron, in UTC, after the cutoff all year`,
			)
		}
	}
	return CheckResult{
		Check:   cutoffsCheck,
		OK:      true,
		Message: "each day starts at the cron's first firing after its cutoff",
	}
}
