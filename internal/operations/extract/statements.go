package extract

import (
	"cmp"
	"context"
	"slices"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// StatementsInput selects statements: those of one Date, or those from From to To, and optionally of one account.
type StatementsInput struct {
	Date statement.Date
	db.StatementFilter
}

// Validate rejects a contradictory selection, and an empty one, which would export the whole table.
func (in StatementsInput) Validate() error {
	switch {
	case !in.Date.IsZero() && (!in.From.IsZero() || !in.To.IsZero()):
		return operations.InputErrorf(
			"a DATE cannot be combined with --from or --to; specify either one day or a range",
		)
	case in == StatementsInput{}:
		return operations.InputErrorf(
			"nothing is selected for export; specify a DATE, or any of --from, --to and --account",
		)
	case !in.To.IsZero():
		return operations.ValidateDateRange(model.DateRange{First: in.From, Last: in.To})
	}
	return nil
}

// WriteStatements calls write for each selected statement, after a warning if a selected day is not settled. It also
// warns of selected days that have expired.
func WriteStatements(
	ctx context.Context,
	d operations.Deployment,
	in StatementsInput,
	write func(*statement.Statement) error,
) error {
	if err := in.Validate(); err != nil {
		return err
	}
	warnIfUnsettled(ctx, d, in)
	if !in.Date.IsZero() {
		in.From, in.To = in.Date, in.Date
	}
	if err := d.DB.ExportStatements(ctx, in.StatementFilter, write); err != nil {
		return err
	}
	// Check last, to include a day that expired just before the export began.
	return WarnOfExpiredDays(ctx, d, in.From, "exported")
}

// WarnOfExpiredDays warns if any day on or after first has expired. A zero first means all days. action is the past
// participle used in the warning, such as "exported".
func WarnOfExpiredDays(ctx context.Context, d operations.Deployment, first statement.Date, action string) error {
	expiredThrough, err := d.DB.GetExpiredThrough(ctx)
	if !expiredThrough.IsZero() && !first.After(expiredThrough) {
		d.Reportf("Warning: every day up to %s has expired, so its statements cannot be %s.", expiredThrough, action)
	}
	return err
}

// warnIfUnsettled ignores errors, because a failure to compute a warning must not fail the export.
func warnIfUnsettled(ctx context.Context, d operations.Deployment, in StatementsInput) {
	if !in.Date.IsZero() {
		if settled, err := d.DB.IsSettled(ctx, in.Date); err == nil && !settled {
			d.Reportf("Warning: %s is not settled, so this may not be all of its statements.", in.Date)
		}
		return
	}
	warnOfUnsettledDays(ctx, d, model.DateRange{First: in.From, Last: in.To})
}

// warnOfUnsettledDays warns if days has an unsettled day. Either bound may be zero. Days past the horizon are ignored.
func warnOfUnsettledDays(ctx context.Context, d operations.Deployment, days model.DateRange) {
	lastEnded, _ := d.DB.GetLastEndedDayWithLag(ctx, 0)
	last := cmp.Or(days.Last, lastEnded)
	if horizon := lastEnded.AddDays(1 + model.MaxFutureDays); last.After(horizon) {
		last = horizon
	}
	unsettled, _ := d.DB.ListUnsettledDates(ctx, last)
	if unsettled = slices.DeleteFunc(unsettled, days.First.After); len(unsettled) > 0 {
		d.Reportf("Warning: the range has %s, such as %s, so this may not be all of its statements.",
			operations.FormatCount(len(unsettled), "unsettled day"), unsettled[0])
	}
}
