package operations

import (
	"context"

	"github.com/daybook/daybook/statement"
)

// CompareDates returns -1, 0 or +1 as x is before, equal to or after y.
func CompareDates(x, y statement.Date) int { return x.Time().Compare(y.Time()) }

// ResolveDate returns date or, if that is zero, the last day that has ended by the database's clock.
func (d Deployment) ResolveDate(ctx context.Context, date statement.Date) (statement.Date, error) {
	if !date.IsZero() {
		return date, nil
	}
	return d.DB.GetLastEndedDayWithLag(ctx, 0)
}

// DayRowCount is a count of pool rows for one day.
type DayRowCount struct {
	Date statement.Date `json:"date"`
	Rows int64          `json:"rows"`
}
