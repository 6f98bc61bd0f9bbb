package model

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no time zone database

	"github.com/daybook/daybook/statement"
)

// Cutoff is the time of day at which a business date ends. The zero value is 00:00 UTC.
//
// A cutoff from 12:00 on falls on the date itself, and an earlier one on the next morning. So with 17:00, 15 January
// ends at 17:00 on the 15th, and with 02:00 it ends at 02:00 on the 16th.
//
// The SQL function daybook.day_end is authoritative. The rule is duplicated here for the daily schedule, which must
// fire at the cutoff and start the correct day even during a PostgreSQL outage.
type Cutoff struct {
	// Zone is "UTC" or an IANA name such as "America/New_York".
	Zone string `json:"zone"`
	// TimeOfDay is the local time in that zone, such as "17:00".
	TimeOfDay string `json:"at"`
}

const timeOfDayLayout = "15:04"

func (c Cutoff) String() string {
	if c == (Cutoff{}) {
		return "00:00 UTC"
	}
	return c.TimeOfDay + " " + c.Zone
}

// IsBeforeMidnight reports whether a business date ends before the calendar date of the same name does.
func (c Cutoff) IsBeforeMidnight() bool { return c.TimeOfDay >= "12:00" }

// CutoffRule is a parsed [Cutoff].
type CutoffRule struct {
	Zone         *time.Location
	Hour, Minute int
}

// Parse parses the time of day and loads the zone. Its errors name the flags of "starter setup".
func (c Cutoff) Parse() (CutoffRule, error) {
	if c == (Cutoff{}) {
		return CutoffRule{Zone: time.UTC}, nil
	}
	at, err := time.Parse(timeOfDayLayout, c.TimeOfDay)
	if err != nil || at.Format(timeOfDayLayout) != c.TimeOfDay {
		return CutoffRule{}, fmt.Errorf(
			"--day-ends must be a time of day from 00:00 to 23:59 (HH:MM), not %.80q",
			c.TimeOfDay,
		)
	}
	// Abbreviations such as CET are rejected, because PostgreSQL interprets them as a fixed offset, and Temporal as a
	// zone with daylight saving time.
	zone, err := time.LoadLocation(c.Zone)
	if err != nil || c.Zone != "UTC" && !strings.Contains(c.Zone, "/") {
		return CutoffRule{}, fmt.Errorf(
			"--zone must be UTC or a time zone name such as America/New_York, not %.80q",
			c.Zone,
		)
	}
	return CutoffRule{zone, at.Hour(), at.Minute()}, nil
}

// ComputeCutoff returns the time at which date ends.
//
// It handles daylight saving transitions like PostgreSQL. An ambiguous local time resolves to its second occurrence. A
// nonexistent one uses the offset from before the transition: 02:30 becomes 03:30.
func (r CutoffRule) ComputeCutoff(date statement.Date) time.Time {
	if r.Hour < 12 {
		date = date.AddDays(1)
	}
	wallTime := date.Time().Add(time.Duration(r.Hour)*time.Hour + time.Duration(r.Minute)*time.Minute)
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(r.Zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	// time.Date cannot be used, because its result is unspecified for a nonexistent or ambiguous local time.
	before, after := offsetAt(wallTime.AddDate(0, 0, -1)), offsetAt(wallTime.AddDate(0, 0, 1))
	if end := wallTime.Add(-after); offsetAt(end) == after {
		return end
	}
	return wallTime.Add(-before)
}

// ComputeLastEndedDate returns the latest date whose cutoff is not after at.
func (r CutoffRule) ComputeLastEndedDate(at time.Time) statement.Date {
	date := statement.DateOf(at).AddDays(1)
	for r.ComputeCutoff(date).After(at) {
		date = date.AddDays(-1)
	}
	return date
}
