package run

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// maxBackfillDays is about ten years. A longer range probably has a mistyped year.
const maxBackfillDays = 3660

// BackfillInput selects the range of days that [BackfillDays] runs.
type BackfillInput struct {
	model.DateRange
	// Relist repeats the source listing of every day, and therefore includes settled days.
	Relist bool
	// Parallel is the maximum number of days that run concurrently.
	Parallel int
}

// Validate checks the date range and Parallel.
func (in BackfillInput) Validate() error {
	switch {
	case in.Last.After(in.First.AddDays(maxBackfillDays)):
		return operations.InputErrorf(
			"%s to %s exceeds the limit of %d days; check the years, or backfill the range in parts",
			in.First,
			in.Last,
			maxBackfillDays,
		)
	case in.Parallel < 1:
		return operations.InputErrorf("invalid --parallel %d: expected at least 1 concurrent day", in.Parallel)
	}
	return operations.ValidateDateRange(in.DateRange)
}

// backfillDay is a day that [BackfillDays] runs.
type backfillDay struct {
	model.Day
	// relist forces a listing, even if the day is settled.
	relist bool
}

// ListBackfillDays returns the days that [BackfillDays] would run, oldest first.
func ListBackfillDays(ctx context.Context, d operations.Deployment, in BackfillInput) ([]model.Day, error) {
	selected, err := selectBackfillDays(ctx, d, in)
	days := []model.Day{}
	for _, day := range selected {
		days = append(days, day.Day)
	}
	return days, err
}

// selectBackfillDays returns the days of the range that need a run, oldest first, and reports the others.
func selectBackfillDays(ctx context.Context, d operations.Deployment, in BackfillInput) ([]backfillDay, error) {
	if err := in.Validate(); err != nil {
		return nil, err
	}
	var days []backfillDay
	for date := in.First; !date.After(in.Last); date = date.AddDays(1) {
		day, err := d.DB.GetDay(ctx, date)
		if err != nil {
			return nil, err
		}
		relist := in.Relist
		if !relist {
			if relist, err = isEmptyAndNeverListed(ctx, d, day); err != nil {
				return nil, err
			}
		}
		if day.State == model.Settled && !relist {
			d.Reportf("%s: already settled", day.WorkflowID)
			if err := reportIfNeverListed(ctx, d, day); err != nil {
				return nil, err
			}
			continue
		}
		days = append(days, backfillDay{day, relist})
	}
	return days, nil
}

// BackfillDays runs the days of a range that are unsettled, or have settled empty without a listing, and waits for
// them. It starts no day unless in.Last is runnable.
func BackfillDays(ctx context.Context, d operations.Deployment, in BackfillInput) (Results, error) {
	days, err := selectBackfillDays(ctx, d, in)
	if err != nil {
		return nil, err
	}
	start, err := prepareStart(ctx, d, model.StartInput{Date: in.Last, Manual: true, Relist: in.Relist})
	if err != nil {
		return nil, err
	}
	var starts []model.StartInput
	for _, day := range days {
		start.Date, start.Relist = day.Date, day.relist
		starts = append(starts, start)
	}
	return executeStarts(ctx, d, starts, in.Parallel)
}
