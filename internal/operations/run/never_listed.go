package run

import (
	"context"
	"slices"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// isNeverListed reports whether day has settled without a listing although the deployment has a source. Such a day
// precedes --source-from, so only a relist lists it.
func isNeverListed(ctx context.Context, d operations.Deployment, day model.Day) (bool, error) {
	if day.SettledAt == nil || day.Unlisted || day.Expired {
		return false, nil
	}
	settings, err := d.DB.GetSettings(ctx)
	if err != nil || !settings.Source {
		return false, err
	}
	listings, err := d.DB.ListListings(ctx, day.Date)
	return err == nil && !slices.ContainsFunc(listings, func(l model.Listing) bool { return l.ListedAt != nil }), err
}

// isEmpty reports whether day has neither pool rows nor statements, in which case a listing cannot double it.
func isEmpty(ctx context.Context, d operations.Deployment, day model.Day) (bool, error) {
	if day.Pool > 0 {
		return false, nil
	}
	totals, err := d.DB.GetTotals(ctx, day.Date, day.Date)
	return err == nil && len(totals) == 0, err
}

// isEmptyAndNeverListed reports whether both [isNeverListed] and [isEmpty] hold for day.
func isEmptyAndNeverListed(ctx context.Context, d operations.Deployment, day model.Day) (bool, error) {
	if neverListed, err := isNeverListed(ctx, d, day); !neverListed {
		return false, err
	}
	return isEmpty(ctx, d, day)
}

// reportIfNeverListed reports why a manually requested day is settled without a listing, and how to list it.
func reportIfNeverListed(ctx context.Context, d operations.Deployment, day model.Day) error {
	if neverListed, err := isNeverListed(ctx, d, day); !neverListed || day.State != model.Settled {
		return err
	}
	const prefix = "%s: the source has never listed this day, which is before --source-from"
	switch empty, err := isEmpty(ctx, d, day); {
	case err != nil:
		return err
	case empty:
		d.Reportf(prefix+"; to fetch its rows, add --relist", day.WorkflowID)
	default:
		d.Reportf(prefix+" and has rows from files or feeders that a listing under different IDs would double; "+
			"to list it anyway, add --relist", day.WorkflowID)
	}
	return nil
}
