package activities

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/statement"
)

// maxUnsettledDays is the maximum number of days that one scheduled run starts, which bounds its history size. The next
// run starts the remainder.
const maxUnsettledDays = 1000

// ListUnsettledInput is the input of [Activities.ListUnsettled].
type ListUnsettledInput struct {
	// Last is the latest day to consider.
	Last statement.Date `json:"last"`
	// EndedBy is the scheduled time of a sweep. If set, it overrides Last with the last day that had ended by that
	// time.
	EndedBy time.Time `json:"ended_by,omitzero"`
}

// ListUnsettledResult is the result of [Activities.ListUnsettled], sorted by descending date.
type ListUnsettledResult struct {
	Dates []statement.Date `json:"dates"`
}

// ListUnsettled finds the days up to Last that have never run, have failed, or have waiting rows.
func (a *Activities) ListUnsettled(ctx context.Context, in ListUnsettledInput) (ListUnsettledResult, error) {
	logger := a.Logger.With(zap.String("run", getRunID(ctx)))
	if !in.Last.IsZero() {
		logger = a.newDayLogger(ctx, in.Last)
	}
	return runAttempt(ctx, a, logger, func(ctx context.Context) (result ListUnsettledResult, err error) {
		if in.EndedBy.IsZero() {
			result.Dates, err = a.DB.ListPendingDates(ctx, in.Last)
		} else {
			result.Dates, err = a.listDaysToSweep(ctx, in.EndedBy)
		}
		return ListUnsettledResult{result.Dates[:min(len(result.Dates), maxUnsettledDays)]}, err
	})
}

// listDaysToSweep returns the unsettled days that had ended by firedAt, newest first.
//
// It excludes an unlisted day until the daily schedule is due to start it. A cron after the cutoff lets the source
// finish writing the day, so a sweep must not list the day earlier.
func (a *Activities) listDaysToSweep(ctx context.Context, firedAt time.Time) (sweep []statement.Date, err error) {
	last, err := a.DB.GetLastEndedDay(ctx, firedAt)
	if err != nil {
		return nil, err
	}
	dates, err := a.DB.ListPendingDates(ctx, last)
	if err != nil {
		return nil, err
	}
	settings, err := a.DB.GetSettings(ctx)
	if err != nil || !settings.Source || settings.IsScheduledAtCutoff() {
		return dates, err
	}
	for i, date := range dates {
		d, err := a.DB.GetDay(ctx, date)
		if err != nil {
			return nil, err
		}
		if !d.Unlisted {
			sweep = append(sweep, date)
			continue
		}
		// If a day is due, all earlier days are due too.
		if due, err := a.IsScheduledBetween(ctx, d.EndsAt, firedAt); err != nil || due {
			return append(sweep, dates[i:]...), err
		}
	}
	return sweep, nil
}
