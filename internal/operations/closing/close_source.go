package closing

import (
	"context"
	"fmt"
	"slices"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/correct"
	"github.com/daybook/daybook/statement"
)

// reconcilePeriod compares the open days up to in.Through with the source, and stores the differences that need no
// operator. It returns [db.ErrChanged] if a statement has changed during the comparison.
//
// It does nothing if the closing will be refused anyway, because a day is not ready or in.Through has not ended.
func reconcilePeriod(ctx context.Context, d operations.Deployment, in Input) error {
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil || in.SkipReconcile || in.Through.After(lastEnded) {
		return err
	}
	dates, err := d.DB.ListDatesToCompare(ctx, in.Through)
	if len(dates) == 0 {
		return err
	}
	days, err := d.DB.ListDaysToClose(ctx, in.Through)
	if err != nil || slices.ContainsFunc(days, func(day db.DayToClose) bool { return !day.IsReady }) {
		return err
	}
	var numbers []int
	for _, dateRange := range groupIntoRanges(dates) {
		d.Reportf("Comparing %s to %s with the source.", dateRange.First, dateRange.Last)
		input := correct.ReconcileInput{DateRange: dateRange, Actor: in.Author.Actor}
		result, err := correct.RunReconciliation(ctx, d, input)
		if err == nil {
			err = result.Err()
		}
		if err != nil {
			return fmt.Errorf("nothing was closed, because the days could not be compared with the source, "+
				"which only --skip-reconcile omits: %w", err)
		}
		numbers = append(numbers, result.Number)
	}

	// A concurrent reconciliation may have superseded these, and not have been applied yet.
	differing, err := d.DB.ListDifferingDays(ctx)
	if err != nil {
		return err
	}
	for _, day := range differing {
		if slices.Contains(dates, day.Date) && !slices.Contains(numbers, day.Restatement) {
			numbers = append(numbers, day.Restatement)
		}
	}
	return applyAutomaticChanges(ctx, d, numbers)
}

// applyAutomaticChanges stores and reports the differences of the reconciliations numbers that need no operator.
func applyAutomaticChanges(ctx context.Context, d operations.Deployment, numbers []int) error {
	if err := d.DB.ApplyAutomatically(ctx, numbers); err != nil {
		return err
	}
	var skippedCount int64
	for _, number := range numbers {
		r, err := d.DB.GetRestatement(ctx, number)
		if err != nil {
			return err
		}
		if r.AppliedAutomatically > 0 {
			d.Reportf(`Stored %s that the source had added or changed; run "starter restate show %d" to see them.`,
				operations.FormatCount(r.AppliedAutomatically, "statement"), number)
			operations.RequestContinuityCheck(ctx, d) // for the days after the period
		}
		skippedCount += r.Skipped + r.SkippedOnApply
	}
	if skippedCount > 0 {
		return db.ErrChanged
	}
	return nil
}

// groupIntoRanges groups sorted dates into ranges of consecutive days, each short enough for one reconciliation.
func groupIntoRanges(dates []statement.Date) (ranges []model.DateRange) {
	for _, date := range dates {
		last := len(ranges) - 1
		if last >= 0 && ranges[last].Last.AddDays(1) == date &&
			ranges[last].First.AddDays(correct.MaxReconciledDays).After(date) {
			ranges[last].Last = date
		} else {
			ranges = append(ranges, model.DateRange{First: date, Last: date})
		}
	}
	return ranges
}

// listSourceProblems returns a problem for each day up to period.Through that differs from the source. If the period
// skips the reconciliation, it reports the period's own differences as a warning instead.
func listSourceProblems(
	ctx context.Context, d operations.Deployment, period db.ClosingPeriod,
) (problems []check.Problem, err error) {
	differing, err := check.ListSourceProblems(ctx, d)
	for _, problem := range differing {
		switch {
		case problem.Date.After(period.Through):
		case period.SkipReconcile && problem.Date.After(period.PreviousClosing.ClosedThrough):
			d.Reportf("Warning: %s is known to differ from the source, which --skip-reconcile accepts.", problem.Date)
		default:
			problems = append(problems, problem)
		}
	}
	return problems, err
}
