package sqlsource

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/daybook/daybook/internal/model"
)

// selectByBounds is the correction of a query that selects by a date.
const selectByBounds = "select by a timestamp from current_setting('" + startSetting + "')::timestamptz " +
	"up to but excluding current_setting('" + endSetting + "')::timestamptz"

// zoneFacts relates the day's bounds to the session's time zone.
type zoneFacts struct {
	// startsAtMidnight and endsAtMidnight are true if that bound is also the calendar date's.
	startsAtMidnight, endsAtMidnight bool
	// isAmbiguous is true if the UTC offset differs from UTC or from the server's own zone at any time in a year. A
	// timestamp without a time zone usually holds one of those two, but is read in the session's zone.
	isAmbiguous bool
	// boundTexts has the start and end as text, first with their UTC offset and then without.
	boundTexts []string
}

func (s session) readZoneFacts(ctx context.Context) (f zoneFacts, err error) {
	f.boundTexts = make([]string, 4)
	err = s.conn.QueryRow(ctx, `
		SELECT starts_at = $1::date, ends_at = $1::date + 1,
		       (SELECT bool_or(moment::timestamp <> moment AT TIME ZONE zone)
		        FROM generate_series(ends_at, ends_at + '1 year', '1 week') AS moment,
		             unnest(ARRAY['UTC', (SELECT reset_val FROM pg_settings WHERE name = 'TimeZone')]) AS zone),
		       starts_at::text, ends_at::text, starts_at::timestamp::text, ends_at::timestamp::text
		FROM (SELECT current_setting('`+startSetting+`')::timestamptz,
		             current_setting('`+endSetting+`')::timestamptz) AS bounds (starts_at, ends_at)`,
		s.scope.Date.String(),
	).Scan(&f.startsAtMidnight, &f.endsAtMidnight, &f.isAmbiguous,
		&f.boundTexts[0], &f.boundTexts[1], &f.boundTexts[2], &f.boundTexts[3])
	return f, err
}

// checkSelection returns an [ErrQuery] with every unconfirmed way in which the query's conditions can lose rows.
func (s session) checkSelection(ctx context.Context) error {
	facts, err := s.readZoneFacts(ctx)
	if err != nil {
		return err
	}
	a, err := s.analyzeQuery(ctx, facts.boundTexts)
	if err != nil {
		return err
	}
	c := selectionChecker{s, facts, a}
	var messages []string
	refusals := []*refusal{c.checkDayIsUsed(), c.checkTimestampZone(), c.checkCalendarDate(), c.checkDateColumn()}
	for _, r := range refusals {
		if r != nil && !slices.Contains(s.confirmed, r.check) {
			messages = append(messages, r.String())
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrQuery, strings.Join(messages, ". Also, "))
}

// selectionChecker has the rules for a query's conditions. Each check returns nil if the query passes.
type selectionChecker struct {
	session
	zoneFacts
	analysis
}

// dependsOnDay reports whether the comparison's result may depend on the day that is listed.
func (c comparison) dependsOnDay() bool { return c.hasDate || c.hasBound || c.hasIndirect }

// comparesWithBound reports whether c compares a column with a bound. An indirect value is assumed to be a bound if
// the query obtains one, and the column is a timestamp.
func (a analysis) comparesWithBound(c comparison) bool {
	return c.hasBound && (c.timestamp != nil || c.hasColumn && c.dateColumn == nil) ||
		c.timestamp != nil && c.hasIndirect && a.usesBounds
}

func (a analysis) selectsByBounds() bool {
	return slices.ContainsFunc(a.comparisons, a.comparesWithBound)
}

// isRelationBounded reports whether the relation of column is selected by the bounds. A condition on another relation,
// such as the period in which an account is open, does not select its rows.
func (a analysis) isRelationBounded(column *tableColumn) bool {
	return slices.ContainsFunc(a.comparisons, func(c comparison) bool {
		return c.timestamp != nil && c.timestamp.Alias == column.Alias && a.comparesWithBound(c)
	})
}

func (s selectionChecker) checkDayIsUsed() *refusal {
	r := &refusal{
		check:      checkNoDate,
		cause:      "it uses neither $1, the business date, nor the day's bounds, so every day would get the same rows",
		correction: "compare a date column with $1, or " + selectByBounds,
		exemption:  "it returns the right rows for any day that is listed, including a past one",
	}
	if !s.readsDay {
		return r
	}
	comparesWithClock := func(c comparison) bool { return c.hasClock && (c.dateColumn != nil || c.timestamp != nil) }
	if slices.ContainsFunc(s.comparisons, comparesWithClock) &&
		!slices.ContainsFunc(s.comparisons, comparison.dependsOnDay) {
		r.cause = "it selects by the current time and not by the business date, so a past day would get other rows"
		return r
	}
	return nil
}

func (s selectionChecker) checkTimestampZone() *refusal {
	if !s.isAmbiguous || s.zoneFromURL {
		return nil
	}
	for _, c := range s.comparisons {
		hasZone := len(c.zones) > 0 || c.hasIndirect && s.convertsZone
		if c.timestamp != nil && c.timestamp.TypeOID == pgtype.TimestampOID && c.dependsOnDay() && !hasZone {
			return &refusal{
				check: checkTimestampZone,
				cause: fmt.Sprintf("it selects by %s, a timestamp without a time zone, which it reads in %s although "+
					"the column may hold UTC or the server's local time", c.timestamp, s.zone),
				correction: fmt.Sprintf("name the column's zone in each comparison, as in %s >= "+
					"current_setting('%s')::timestamptz AT TIME ZONE 'UTC'", c.timestamp.Name, startSetting),
				exemption: "the column holds the local time of " + s.zone,
			}
		}
	}
	return nil
}

// findCalendarComparison returns the first comparison that selects by a timestamp's calendar date in a time zone in
// which the day's bounds are not midnight. It also returns that zone.
func (s selectionChecker) findCalendarComparison() (column *tableColumn, zone string) {
	isCalendarDay := s.startsAtMidnight && s.endsAtMidnight
	for _, c := range s.comparisons {
		// Comparing a timestamp with a date, as in booked_at >= $1, converts the date to midnight.
		if c.timestamp == nil || !c.dependsOnDay() || !c.isConverted && s.isRelationBounded(c.timestamp) {
			continue
		}
		explicit := c.findDateZone()
		if explicit == nil && !isCalendarDay {
			return c.timestamp, s.zone
		}
		if explicit != nil && !isCalendarDayIn(s.scope, explicit) {
			return c.timestamp, explicit.String()
		}
	}
	// The conversion may be the output of a CTE or a subquery, which a later condition compares with $1.
	comparesOutput := func(c comparison) bool { return c.hasDate && c.hasIndirect && !c.hasColumn }
	if !isCalendarDay && !s.selectsByBounds() && slices.ContainsFunc(s.comparisons, comparesOutput) {
		return s.convertedColumn, s.zone
	}
	return nil, ""
}

func isCalendarDayIn(scope model.ListingScope, zone *time.Location) bool {
	midnight := model.CutoffRule{Zone: zone}
	return scope.StartsAt.Equal(midnight.ComputeCutoff(scope.Date.AddDays(-1))) &&
		scope.EndsAt.Equal(midnight.ComputeCutoff(scope.Date))
}

func (s selectionChecker) checkCalendarDate() *refusal {
	column, zone := s.findCalendarComparison()
	if column == nil {
		return nil
	}
	return &refusal{
		check: checkCalendarDate,
		cause: fmt.Sprintf("it selects by the calendar date of %s in the time zone %s, but %s is from %s to %s, so "+
			"rows would be lost or on the wrong day", column, zone, s.scope.Date, s.boundTexts[0], s.boundTexts[1]),
		correction: selectByBounds,
		exemption:  "every row of that date is written before the day ends",
	}
}

// checkDateColumn refuses a selection by date alone if days end before midnight. Only the team knows whether its date
// changes at the cutoff. After a cutoff at or after midnight, a calendar date is complete too.
func (s selectionChecker) checkDateColumn() *refusal {
	selectsByBounds := s.selectsByBounds()
	selectsByDate := func(c comparison) bool {
		if c.equalsDate {
			return !s.isRelationBounded(c.dateColumn)
		}
		return !selectsByBounds && c.timestamp == nil && (c.hasDate || c.dateColumn != nil && c.dependsOnDay())
	}
	if !s.scope.Cutoff.IsBeforeMidnight() || s.endsAtMidnight || !slices.ContainsFunc(s.comparisons, selectsByDate) {
		return nil
	}
	if column, _ := s.findCalendarComparison(); column != nil {
		return nil // checkCalendarDate reports it
	}
	return &refusal{
		check: checkDateColumn,
		cause: fmt.Sprintf(
			"it selects a table's rows by a date alone, but days end at %s, so if that is a calendar date, the rows "+
				"from then until midnight would never be listed",
			s.scope.Cutoff,
		),
		correction: selectByBounds,
		exemption:  "that date changes at the cutoff, or all its rows are written by then",
	}
}
