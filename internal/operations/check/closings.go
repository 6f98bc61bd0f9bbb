package check

import (
	"context"
	"slices"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/statement"
)

// FindLatestClosing returns the first of closings, which are sorted newest first, or the zero value if there is none.
func FindLatestClosing(closings []db.Closing) db.Closing {
	if len(closings) == 0 {
		return db.Closing{}
	}
	return closings[0]
}

// FindLastSealedClosing returns the newest closing that is not a reopening.
func FindLastSealedClosing(closings []db.Closing) (db.Closing, bool) {
	return findClosing(closings, func(c db.Closing) bool { return c.Seal != "" })
}

func findClosing(closings []db.Closing, matches func(db.Closing) bool) (db.Closing, bool) {
	if i := slices.IndexFunc(closings, matches); i >= 0 {
		return closings[i], true
	}
	return db.Closing{}, false
}

// ComputeFirstOpenDay returns the day after closedThrough, or the minimum date if closedThrough is zero.
func ComputeFirstOpenDay(closedThrough statement.Date) statement.Date {
	if closedThrough.IsZero() {
		return statement.DateOf(time.Time{})
	}
	return closedThrough.AddDays(1)
}

// LoadSealChain returns the stored hashes of the days that a closing covers, and whether they chain to its seal.
func LoadSealChain(
	ctx context.Context,
	d operations.Deployment,
	closing db.Closing,
) (days []seal.Day, intact bool, err error) {
	days, err = d.DB.ListSealedDays(ctx, closing.Number)
	return days, seal.Compute(days, closing.ClosedThrough) == closing.Seal, err
}
