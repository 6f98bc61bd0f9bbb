package check

import (
	"context"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
)

// DayStatus is a day with its passes and listings.
type DayStatus struct {
	model.Day
	// Cause is the failure message of the last pass or, while that is running, its latest error.
	Cause    string          `json:"cause,omitempty"`
	Passes   []model.Pass    `json:"passes"`
	Listings []model.Listing `json:"listings"`
	// Fallbacks count the rows that one region handled for another. The JSON field keeps its released name.
	Fallbacks []model.Fallback `json:"stand_ins"`
}

// GetDayStatus returns the day for date with its passes, listings and region fallbacks.
func GetDayStatus(ctx context.Context, d operations.Deployment, date statement.Date) (s DayStatus, err error) {
	if s.Day, err = d.DB.GetDay(ctx, date); err != nil {
		return s, err
	}
	abandoned := markIfAbandoned(ctx, d, &s.Day)
	if s.Passes, err = d.DB.ListPasses(ctx, date); err != nil {
		return s, err
	}
	if s.Listings, err = d.DB.ListListings(ctx, date); err != nil {
		return s, err
	}
	if s.Fallbacks, err = d.DB.ListFallbacks(ctx, date); err != nil {
		return s, err
	}
	if len(s.Passes) > 0 {
		s.Cause = s.Passes[len(s.Passes)-1].Cause
	}
	if abandoned {
		const cause = "its workflow was terminated, or ended without closing its pass; run the day again"
		s.Cause = strings.TrimSpace(cause + "\n" + s.Cause)
	}
	return s, nil
}

// ListRecentDays returns up to limit days, newest first. Days past the horizon are reported and omitted, because rows
// with a mistyped year would otherwise displace the recent days.
func ListRecentDays(ctx context.Context, d operations.Deployment, limit int) ([]model.Day, error) {
	days, err := d.DB.ListRecentDays(ctx, limit)
	if err != nil {
		return nil, err
	}
	for i := range days {
		markIfAbandoned(ctx, d, &days[i])
		if days[i].UnreachableSince != nil {
			d.Reportf(
				`%s could not be listed, because the source is unreachable. Run "starter status %[1]s" for details.`,
				days[i].Date,
			)
		}
	}
	switch futureDays, err := d.DB.ListDaysBeyondHorizon(ctx); {
	case err != nil:
		return nil, err
	case len(futureDays) > 0:
		d.Reportf(`Not shown: rows are waiting for %s far in the future, up to %s. `+
			`Run "starter status --check" to see what to do.`,
			operations.FormatCount(len(futureDays), "day"), futureDays[0].Date)
	case len(days) == 0:
		d.Reportf(`No day has rows or has run yet. Wait for the schedule, or add statements with ` +
			`"starter import FILE" or a source, and run "starter run".`)
	}
	return days, nil
}

// markIfAbandoned sets day.State to failed if the day's pass is open but its workflow is closed, as after a
// termination. It does not write to the database, and does nothing if Temporal is unreachable.
func markIfAbandoned(ctx context.Context, d operations.Deployment, day *model.Day) (abandoned bool) {
	if day.State != model.Running {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	temporal, err := d.Connect(ctx)
	if err != nil {
		return false
	}
	if open, err := temporalclient.IsOpen(ctx, temporal.Client, day.Date); err != nil || open {
		return false
	}
	reloaded, err := d.DB.GetDay(ctx, day.Date) // the day may have settled since it was read
	if err != nil {
		return false
	}
	*day = reloaded
	if day.State != model.Running {
		return false
	}
	day.State = model.Failed
	return true
}
