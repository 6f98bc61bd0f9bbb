package check

import (
	"context"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// ListBreaks returns the continuity breaks that the last check of date found, and warns if that check is stale. It also
// reports whether other days have open breaks, because an empty list could suggest that there are none.
func ListBreaks(ctx context.Context, d operations.Deployment, date statement.Date) ([]db.Break, error) {
	day, err := d.DB.GetDay(ctx, date)
	if err != nil {
		return nil, err
	}
	if day.Breaks == nil {
		d.Reportf(`Warning: the workers have not checked %s as it is now. To check it, run `+
			`"starter verify %[1]s --continuity".`, date)
	}
	daysWithBreaks, err := d.DB.ListDaysWithBreaks(ctx)
	if err != nil {
		return nil, err
	}
	if len(daysWithBreaks) > 1 || len(daysWithBreaks) == 1 && daysWithBreaks[0].Date != date {
		d.Reportf(`Other days have open breaks; run "starter status --check" to see which.`)
	}
	return d.DB.ListBreaks(ctx, date)
}

// AcceptBreaksInput selects the continuity breaks to accept as correct.
type AcceptBreaksInput struct {
	Date statement.Date
	// IDs are the statements whose breaks are accepted, unless All is set.
	IDs    []string
	All    bool
	Author model.Author
}

// Validate requires a reason, and either IDs or All. An unset variable in a script must not accept a whole day.
func (in AcceptBreaksInput) Validate() error {
	if in.All == (len(in.IDs) > 0) {
		return operations.InputErrorf("exactly one of ID and --all is needed; after the date, " +
			"specify the IDs of the statements whose breaks are correct, or --all for every break of that day")
	}
	return operations.RequireReason(in.Author)
}

// AcceptBreaksResult is the result of [AcceptBreaks].
type AcceptBreaksResult struct {
	Date statement.Date `json:"date"`
	// Accepted is the number of breaks that this call accepted. Open is the number that remain open.
	Accepted int64 `json:"accepted"`
	Open     int   `json:"open"`
}

// AcceptBreaks accepts breaks found by the last continuity check. A break reopens if its balance difference changes.
func AcceptBreaks(
	ctx context.Context,
	d operations.Deployment,
	in AcceptBreaksInput,
) (result AcceptBreaksResult, err error) {
	if err := in.Validate(); err != nil {
		return result, err
	}
	result.Date = in.Date
	if result.Accepted, err = d.DB.AcceptBreaks(ctx, in.Date, in.IDs, in.Author); err != nil {
		return result, err
	}
	breaks, err := ListBreaks(ctx, d, in.Date)
	result.Open = countOpenBreaks(breaks)
	return result, err
}

// countOpenBreaks counts the breaks that have not been accepted.
func countOpenBreaks(breaks []db.Break) (open int) {
	for _, b := range breaks {
		if b.AcceptedAt == nil {
			open++
		}
	}
	return open
}
