package temporalclient_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
)

// listScheduledTimes returns all times in [first, last] that match the daily schedule, across all pages.
func (f *fixture) listScheduledTimes(first, last time.Time) (all []time.Time) {
	for {
		page, err := temporalclient.ListScheduledTimes(f.Ctx, f.Temporal, f.Name, first, last)
		f.NoError(err)
		if all = append(all, page...); len(page) == 0 || page[len(page)-1].Equal(last) {
			return all
		}
		first = page[len(page)-1].Add(time.Second)
	}
}

// zoneTransition is a change of a zone's UTC offset. The time and the offsets are in seconds.
type zoneTransition struct {
	at            int64
	before, after int
}

func listTransitions(zone *time.Location, from, to time.Time) (transitions []zoneTransition) {
	for at := from.In(zone); ; {
		_, next := at.ZoneBounds()
		if !next.IsZero() && !next.After(at) { // ZoneBounds can return this on the last day of a leap year
			next = at.Add(24 * time.Hour)
		}
		if next.IsZero() || next.After(to) {
			return transitions
		}
		_, before := at.Zone()
		if _, after := next.Zone(); after != before {
			transitions = append(transitions, zoneTransition{next.Unix(), before, after})
		}
		at = next
	}
}

// listEdgeCaseCutoffs returns the midpoint of each skipped or repeated interval, and midnight if it bounds one.
func listEdgeCaseCutoffs(transitions []zoneTransition) (cutoffs []string) {
	formatWallTime := func(seconds int64) string { return time.Unix(seconds, 0).UTC().Format("15:04") }
	for _, transition := range transitions {
		wallBefore, wallAfter := transition.at+int64(transition.before), transition.at+int64(transition.after)
		cutoffs = append(cutoffs, formatWallTime((wallBefore+wallAfter)/2))
		if formatWallTime(wallBefore) == "00:00" || formatWallTime(wallAfter) == "00:00" {
			cutoffs = append(cutoffs, "00:00")
		}
	}
	slices.Sort(cutoffs)
	return slices.Compact(cutoffs)
}

var everyZone = flag.Bool(
	"every-zone",
	false,
	"check every time zone for ten years, not one per group of zones with equal transitions",
)

// zoneGroup is a set of time zones with identical transitions.
type zoneGroup struct {
	names       []string
	transitions []zoneTransition
}

// listDaylightSavingZones returns the zones known to both PostgreSQL and Go that have a transition between from and to.
func (f *fixture) listDaylightSavingZones(from, to time.Time) (groups []zoneGroup) {
	rows, _ := f.SQL.Query(f.Ctx, `SELECT name FROM pg_timezone_names WHERE name ~ '^[A-Z].*/' ORDER BY name`)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	f.NoError(err)
	for _, name := range names {
		zone, err := time.LoadLocation(name)
		if err != nil {
			continue
		}
		transitions := listTransitions(zone, from, to)
		groupIndex := slices.IndexFunc(
			groups,
			func(k zoneGroup) bool { return slices.Equal(k.transitions, transitions) },
		)
		switch {
		case len(transitions) == 0:
		case groupIndex < 0 || *everyZone:
			groups = append(groups, zoneGroup{[]string{name}, transitions})
		default:
			groups[groupIndex].names = append(groups[groupIndex].names, name)
		}
	}
	return groups
}

func TestScheduledTimes(t *testing.T) {
	t.Run("match_cutoffs_in_daylight_saving_zones", func(t *testing.T) {
		if testing.Short() {
			t.Skip("Temporal computes tens of thousands of scheduled times")
		}
		f := newFixture(t)
		const twoYears, tenYears = 731, 3653
		first := statement.DateOf(time.Now())
		var checked []string
		for _, group := range f.listDaylightSavingZones(first.Time(), first.AddDays(tenYears).Time()) {
			// Setup prepares ten years of skipped cutoffs. By default one zone that skips midnight covers them all.
			days := twoYears
			if *everyZone || slices.Contains(group.names, "America/Santiago") {
				days = tenYears
			}
			if !f.hasSameZoneData(group.names[0], group.transitions) {
				t.Logf("skipping %s: PostgreSQL's zone data differs from this machine's", group.names[0])
				continue
			}
			for _, at := range listEdgeCaseCutoffs(group.transitions) {
				// The specs of a group's zones differ only in the zone name, so one zone is sufficient.
				settings := model.Settings{Zone: group.names[0], DayEnds: at}
				f.Exec(`UPDATE daybook.settings SET zone = $1, day_ends = $2`, settings.Zone, at)
				ends, err := f.DB.ListCutoffs(f.Ctx, first, days)
				f.NoError(err)

				f.NoError(f.installSchedules(settings))
				scheduledTimes := f.listScheduledTimes(ends[0], ends[days-1])
				for i, end := range ends {
					if _, fires := slices.BinarySearchFunc(scheduledTimes, end, time.Time.Compare); !fires {
						t.Errorf(
							"%s: no scheduled time at the end of %s, %s",
							settings.Cutoff(),
							first.AddDays(i),
							end.UTC(),
						)
					}
				}
				f.LessOrEqual(
					len(scheduledTimes),
					days+len(group.transitions),
					"only a transition adds a scheduled time",
				)
				checked = append(checked, group.names...)
			}
		}
		slices.Sort(checked)
		t.Logf("checked %d zones", len(slices.Compact(slices.Clone(checked))))
		f.Subset(checked, []string{"America/Santiago", "America/Havana", "Atlantic/Azores", "Australia/Lord_Howe"})
	})
}

// hasSameZoneData reports whether PostgreSQL has the same transitions for zone. A downloaded PostgreSQL build bundles
// zone data, which may be of a different version.
func (f *fixture) hasSameZoneData(zone string, transitions []zoneTransition) bool {
	var instants, offsets []int64
	for _, transition := range transitions {
		instants = append(instants, transition.at-1, transition.at)
		offsets = append(offsets, int64(transition.before), int64(transition.after))
	}
	return f.QueryValue[bool](`
		SELECT bool_and(extract(epoch FROM to_timestamp(moment) AT TIME ZONE $1) = moment + seconds)
		FROM unnest($2::bigint[], $3::bigint[]) AS given (moment, seconds)`, zone, instants, offsets)
}
