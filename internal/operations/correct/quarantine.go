package correct

import (
	"context"
	"slices"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// QuarantineInput selects future days whose waiting rows are dismissed.
type QuarantineInput struct {
	model.DateRange
	// DryRun only counts the rows, and needs no reason.
	DryRun bool
	Author model.Author
}

// Validate checks the reason and the range.
func (in QuarantineInput) Validate() error {
	if err := operations.RequireReason(in.Author); err != nil && !in.DryRun {
		return err
	}
	return operations.ValidateDateRange(in.DateRange)
}

// QuarantineRows converts the waiting rows of future days into dismissed exceptions, one day at a time. It implements
// "starter exceptions set-aside".
//
// After a partial failure it returns the completed days with the error. The result is nil only if it failed before
// selecting the days.
func QuarantineRows(
	ctx context.Context,
	d operations.Deployment,
	in QuarantineInput,
) ([]operations.DayRowCount, error) {
	if err := in.Validate(); err != nil {
		return nil, err
	}
	days, err := listDaysToQuarantine(ctx, d, in.DateRange)
	if err != nil {
		return nil, err
	}
	completed := []operations.DayRowCount{}
	for _, day := range days {
		rows := day.Waiting
		if !in.DryRun {
			if rows, err = d.DB.QuarantineRows(ctx, day.Date, in.Author); err != nil {
				return completed, err
			}
		}
		completed = append(completed, operations.DayRowCount{Date: day.Date, Rows: rows})
	}
	return completed, nil
}

// listDaysToQuarantine returns the days in r that have waiting rows. A day with a declared count is probably not
// mistyped, so it is included only if it is the only day in r.
func listDaysToQuarantine(ctx context.Context, d operations.Deployment, r model.DateRange) ([]model.Day, error) {
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return nil, err
	}
	if openDay := lastEnded.AddDays(1); !r.First.After(openDay) {
		return nil, operations.InputErrorf(`%s has begun, and only future days can be set aside; `+
			`run "starter run %[1]s", and then close any exceptions that it raises`, r.First)
	}
	days, err := d.DB.ListWaitingDays(ctx, r.First, r.Last)
	if err != nil {
		return nil, err
	}
	days = slices.DeleteFunc(days, func(day model.Day) bool {
		skip := day.Expected != nil && r.First != r.Last
		if skip {
			d.Reportf("%s is skipped, because its size has been declared. To set it aside, specify that date alone.",
				day.Date)
		}
		return skip
	})
	if len(days) == 0 {
		d.Reportf("There are no waiting rows to set aside on those days.")
	}
	return days, nil
}
