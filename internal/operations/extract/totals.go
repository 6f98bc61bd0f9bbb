package extract

import (
	"context"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// RangeTotals is the result of [GetTotals].
type RangeTotals struct {
	model.DateRange
	// Closed is true if every day of the range is closed, so that the totals cannot change.
	Closed bool `json:"closed"`
	db.BookTotals
}

// GetTotals sums the statements in days by currency. It warns if an open day in the range is not settled.
func GetTotals(ctx context.Context, d operations.Deployment, days model.DateRange) (t RangeTotals, err error) {
	if err := operations.ValidateDateRange(days); err != nil {
		return t, err
	}
	t.DateRange = days
	if t.BookTotals, err = d.DB.GetBookTotals(ctx, days.First, days.Last); err != nil {
		return t, err
	}
	if t.Closed = t.ClosedThrough != nil && !days.Last.After(*t.ClosedThrough); t.Closed {
		return t, nil
	}
	if t.ClosedThrough != nil && !days.First.After(*t.ClosedThrough) {
		days.First = t.ClosedThrough.AddDays(1)
	}
	warnOfUnsettledDays(ctx, d, days)
	return t, nil
}
