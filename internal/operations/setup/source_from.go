package setup

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// maxSourceFromDays limits the distance between --source-from and the last ended day to about five years. A greater
// distance is probably a mistyped year, which would make the schedule list thousands of days, or none.
const maxSourceFromDays = 1830

// validateSourceFrom rejects a new --source-from that is beyond [maxSourceFromDays], or that would make the schedule
// list a day whose statements did not come from the source. Under different IDs, such a listing would double the day.
func validateSourceFrom(ctx context.Context, d operations.Deployment, stored, desired model.Settings) error {
	first := desired.SourceFrom
	if first.IsZero() || first == stored.SourceFrom && (stored.Source || !desired.Source) {
		return nil
	}
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return err
	}
	earliest, latest := lastEnded.AddDays(-maxSourceFromDays), lastEnded.AddDays(maxSourceFromDays)
	if earliest.After(first) || first.After(latest) {
		return operations.InputErrorf(`invalid --source-from %s: expected a date from %s to %s, within %d days of the `+
			`last ended day; check the year, and list older days with "starter backfill"`,
			first, earliest, latest, maxSourceFromDays)
	}

	lastNewlyOwed := lastEnded
	if stored.Source && !stored.SourceFrom.After(lastEnded) {
		lastNewlyOwed = stored.SourceFrom.AddDays(-1)
	}
	filled, err := d.DB.ListDatesFilledWithoutSource(ctx, first, lastNewlyOwed)
	if err != nil || len(filled) == 0 {
		return err
	}
	lastFilled := filled[len(filled)-1]
	return operations.InputErrorf(
		`--source-from %s covers %s with statements that did not come from the source, `+
			`which a listing under different IDs would double; use --source-from %s, or, if the source should list `+
			`those days too, run "starter backfill %s %s --relist" with the source enabled, and repeat this command`,
		first,
		operations.FormatCount(len(filled), "day"),
		lastFilled.AddDays(1),
		filled[0],
		lastFilled,
	)
}

// reportUnlistedDays reports the ended days that the source owes. A new --source-from or an upgrade can add some.
func reportUnlistedDays(ctx context.Context, d operations.Deployment) error {
	dates, err := d.DB.ListUnlistedDates(ctx)
	if err != nil || len(dates) == 0 {
		return err
	}
	d.Reportf(`The source has yet to list %s, from %s to %s. The next scheduled run does that, except for a day `+
		`that is closed or already has statements, which needs "starter run DATE". To exclude days that the source `+
		`does not cover, set a later --source-from.`,
		operations.FormatCount(len(dates), "day"), dates[0], dates[len(dates)-1])
	isClosed, err := d.DB.IsClosed(ctx, dates[0])
	if isClosed {
		d.Reportf(`%s is closed. A new row that the source lists for a closed day is held as an exception; `+
			`to record such rows instead, first run "starter reopen %[1]s --reason TEXT".`, dates[0])
	}
	return err
}
