package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/statement"
)

// SealCheck is the result of comparing days with a seal.
type SealCheck struct {
	Seal seal.Hash `json:"seal"`
	// UserSupplied is false if Seal is the latest one in the database, which the owner could also have rewritten.
	UserSupplied bool `json:"given"`
	// Through is the seal's closing date. It is zero if the chain has been rewritten.
	Through statement.Date `json:"through,omitzero"`
	// ReopenedFrom is the first of the seal's days that was later reopened, or zero.
	ReopenedFrom statement.Date `json:"reopened_from,omitzero"`
	// ChainRewritten is true if the stored hashes do not chain to Seal, so that no day could be compared.
	ChainRewritten bool `json:"chain_rewritten"`
	// ExpiredThrough is set if days of the range have expired. Those up to this date were not compared.
	ExpiredThrough statement.Date `json:"expired_through,omitzero"`
	// ChangedDays are oldest first.
	ChangedDays []ChangedDay `json:"changed_days"`
}

// ChangedDay is a day whose current hashes differ from its sealed hashes.
type ChangedDay struct {
	Date statement.Date `json:"date"`
	// Parts are those of [seal.Day.ListDifferences].
	Parts []string `json:"parts"`
}

// Err returns an error if the days differ from the seal. It returns nil for a nil receiver, which means no comparison.
func (c *SealCheck) Err() error {
	switch {
	case c == nil:
		return nil
	case c.ChainRewritten:
		return fmt.Errorf("the stored hashes of the days do not chain to the seal %s, so the chain was rewritten, "+
			"unless the seal is mistyped or another deployment's; see docs/seal.md", c.Seal)
	case len(c.ChangedDays) == 0:
		return nil
	}
	first, remedy := c.ChangedDays[0], "see docs/seal.md for what to do"
	if !c.ReopenedFrom.IsZero() && !c.ReopenedFrom.After(first.Date) {
		remedy = `it has been reopened since, so run "starter audit" to see what was done`
	}
	return fmt.Errorf("%s is the first day that differs from the seal (in: %s); %s",
		first.Date, strings.Join(first.Parts, ", "), remedy)
}

// HasChanged reports whether date differs from the seal. It returns false for a nil receiver.
func (c *SealCheck) HasChanged(date statement.Date) bool {
	return c != nil && slices.ContainsFunc(c.ChangedDays, func(changed ChangedDay) bool { return changed.Date == date })
}

// checkSeal rehashes days and compares them with suppliedSeal. If that is "", it compares the closed days with the
// latest seal, and returns nil if none is closed.
func checkSeal(
	ctx context.Context,
	d operations.Deployment,
	days model.DateRange,
	suppliedSeal seal.Hash,
) (*SealCheck, error) {
	closings, err := d.DB.ListClosings(ctx)
	if err != nil {
		return nil, err
	}
	expectedSeal := suppliedSeal
	if suppliedSeal == "" {
		closedThrough := FindLatestClosing(closings).ClosedThrough
		if days.First.After(closedThrough) {
			return nil, nil
		}
		if days.Last.After(closedThrough) {
			days.Last = closedThrough
		}
		lastClosing, _ := FindLastSealedClosing(closings) // if there is none, the chain is reported as rewritten
		expectedSeal = lastClosing.Seal
	}

	result := &SealCheck{Seal: expectedSeal, UserSupplied: suppliedSeal != "", ChangedDays: []ChangedDay{}}
	closing, found := findClosing(closings, func(c db.Closing) bool { return c.Seal == expectedSeal })
	sealed, intact, err := LoadSealChain(ctx, d, closing)
	if result.ChainRewritten = !found || !intact; err != nil || result.ChainRewritten {
		return result, err
	}
	if days.Last.After(closing.ClosedThrough) {
		return nil, operations.InputErrorf("this seal covers the days through %s, and does not cover %s; "+
			"specify a range that ends by then, or a later seal", closing.ClosedThrough, days.Last)
	}
	result.Through, result.ReopenedFrom = closing.ClosedThrough, findFirstReopenedDay(closing, closings)
	return result, compareRetainedDays(ctx, d, result, days, sealed)
}

// compareRetainedDays sets result.ChangedDays and result.ExpiredThrough. Expired days are not compared.
func compareRetainedDays(
	ctx context.Context,
	d operations.Deployment,
	result *SealCheck,
	days model.DateRange,
	sealed []seal.Day,
) error {
	expiredThrough, err := d.DB.GetExpiredThrough(ctx)
	if err != nil {
		return err
	}
	retained := days
	if !days.First.After(expiredThrough) {
		retained.First = ComputeFirstOpenDay(expiredThrough)
	}
	changed, err := findChangedDays(ctx, d, retained, sealed)
	if err != nil {
		return err
	}
	// A day may have expired while it was being hashed.
	if expiredThrough, err = d.DB.GetExpiredThrough(ctx); err != nil {
		return err
	}
	if !days.First.After(expiredThrough) {
		result.ExpiredThrough = expiredThrough
	}
	result.ChangedDays = slices.DeleteFunc(changed, func(c ChangedDay) bool { return !c.Date.After(expiredThrough) })
	return nil
}

// findFirstReopenedDay returns the first day of closing that was later reopened, or zero.
func findFirstReopenedDay(closing db.Closing, closings []db.Closing) (first statement.Date) {
	earliest := closing.ClosedThrough
	for _, later := range closings {
		if later.Number > closing.Number && earliest.After(later.ClosedThrough) {
			earliest, first = later.ClosedThrough, ComputeFirstOpenDay(later.ClosedThrough)
		}
	}
	return first
}

// findChangedDays compares each day in days that was sealed, or has rows now, with its hashes in sealed.
func findChangedDays(
	ctx context.Context,
	d operations.Deployment,
	days model.DateRange,
	sealed []seal.Day,
) ([]ChangedDay, error) {
	dates, err := d.DB.ListDatesToSeal(ctx, days.First, days.Last)
	if err != nil {
		return nil, err
	}
	expected := map[statement.Date]seal.Day{}
	for _, date := range dates {
		expected[date] = seal.NewEmptyDay(date)
	}
	for _, sealedDay := range sealed {
		if !days.First.After(sealedDay.Date) && !sealedDay.Date.After(days.Last) {
			expected[sealedDay.Date] = sealedDay
		}
	}

	changed, progress := []ChangedDay{}, operations.NewProgressReporter(d, "Hashing", len(expected))
	for _, date := range slices.SortedFunc(maps.Keys(expected), operations.CompareDates) {
		progress(date)
		current, err := d.DB.HashDay(ctx, date)
		if err != nil {
			return nil, fmt.Errorf("cannot hash %s: %w", date, err)
		}
		if parts := current.ListDifferences(expected[date]); len(parts) > 0 {
			changed = append(changed, ChangedDay{date, parts})
		}
	}
	return changed, nil
}
