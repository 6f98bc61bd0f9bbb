package closing

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/statement"
)

// ProblemNotEnded means that the day has not reached its cutoff. Only a closing reports it.
const ProblemNotEnded check.ProblemKind = "not_ended"

// checkAndHashPeriod returns every problem that blocks closing period. If there is none, it sets period.Days and
// period.Sealed. Already closed days must be ready too, or their held rows could remain unresolved indefinitely.
func checkAndHashPeriod(
	ctx context.Context, d operations.Deployment, period *db.ClosingPeriod, hashed map[db.DayToClose]seal.Day,
) ([]check.Problem, error) {
	days, err := d.DB.ListDaysToClose(ctx, period.Through)
	if err != nil {
		return nil, err
	}
	problems, err := listReadinessProblems(ctx, d, period.Through, days)
	isPremature := func(p check.Problem) bool {
		return p.Kind == ProblemNotEnded || p.Kind == check.ProblemRunning
	}
	if err != nil || slices.ContainsFunc(problems, isPremature) {
		return problems, err
	}

	closedThrough := period.PreviousClosing.ClosedThrough
	period.Days = slices.DeleteFunc(days, func(d db.DayToClose) bool { return !d.Date.After(closedThrough) })
	if err := operations.RunWhenIdle(ctx, d, d.DB.SummarizeDateIndex); err != nil {
		return nil, err
	}
	continuityProblems, err := listContinuityProblems(ctx, d, *period)
	if err != nil {
		return nil, err
	}
	sourceProblems, err := listSourceProblems(ctx, d, *period)
	if err != nil {
		return nil, err
	}
	if problems = slices.Concat(problems, sourceProblems, continuityProblems); len(problems) > 0 {
		d.Reportf("Nothing can be closed, because %s %s. The days are verified now, to list every blocker.",
			problems[0].Date, problems[0].Text)
	}

	toHash, err := listDaysToHash(ctx, d, *period)
	if err != nil {
		return nil, err
	}
	progress := operations.NewProgressReporter(d, "Verifying and hashing", len(toHash))
	for _, next := range toHash {
		progress(next.Date)
		if _, done := hashed[next]; !done {
			sealed, verified, err := verifyAndHashDay(ctx, d, next.Date)
			if err != nil {
				return nil, err
			}
			if failure := verified.Err(); failure != nil {
				problems = replaceDamageProblem(problems, next.Date, failure)
				continue
			}
			hashed[next] = sealed
		}
		if !hashed[next].IsEmpty() {
			period.Sealed = append(period.Sealed, hashed[next])
		}
	}
	slices.SortStableFunc(problems, func(x, y check.Problem) int { return operations.CompareDates(x.Date, y.Date) })
	return problems, nil
}

// listReadinessProblems returns the health check's problems for each day that is not ready to close.
func listReadinessProblems(
	ctx context.Context, d operations.Deployment, through statement.Date, days []db.DayToClose,
) (problems []check.Problem, err error) {
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return nil, err
	}
	for _, candidate := range days {
		if candidate.IsReady || candidate.Date.After(lastEnded) {
			continue
		}
		day, err := d.DB.GetDay(ctx, candidate.Date)
		if err != nil {
			return nil, err
		}
		problems = append(problems, check.FindProblems(day, true)...)
	}
	if through.After(lastEnded) {
		text := fmt.Sprintf("has not ended; the last day that has is %s", lastEnded)
		problems = append(problems, check.Problem{Date: through, Kind: ProblemNotEnded, Text: text})
	}
	return problems, nil
}

// listDaysToHash returns period.Days plus any other date in period that has rows for the seal to cover. Such rows can
// only have been written outside Daybook.
func listDaysToHash(ctx context.Context, d operations.Deployment, period db.ClosingPeriod) ([]db.DayToClose, error) {
	var dates []statement.Date
	err := operations.RunWhenIdle(ctx, d, func(ctx context.Context) (err error) {
		dates, err = d.DB.ListDatesToSeal(
			ctx,
			check.ComputeFirstOpenDay(period.PreviousClosing.ClosedThrough),
			period.Through,
		)
		return err
	})
	days := slices.Clone(period.Days)
	for _, date := range dates {
		days = append(days, db.DayToClose{Date: date})
	}
	slices.SortStableFunc(days, func(x, y db.DayToClose) int { return operations.CompareDates(x.Date, y.Date) })
	return slices.CompactFunc(days, func(x, y db.DayToClose) bool { return x.Date == y.Date }), err
}

// replaceDamageProblem replaces the [check.ProblemDamaged] entries for date in problems with one that describes
// failure.
func replaceDamageProblem(problems []check.Problem, date statement.Date, failure error) []check.Problem {
	problems = slices.DeleteFunc(
		problems,
		func(p check.Problem) bool { return p.Date == date && p.Kind == check.ProblemDamaged },
	)
	return append(
		problems,
		check.Problem{
			Date: date,
			Kind: check.ProblemDamaged,
			Text: strings.TrimPrefix(failure.Error(), date.String()+" "),
		},
	)
}

// verifyAndHashDay verifies and hashes date concurrently.
func verifyAndHashDay(
	ctx context.Context, d operations.Deployment, date statement.Date,
) (sealed seal.Day, v check.Verification, err error) {
	err = operations.RunWhenIdle(ctx, d, func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() (err error) { v, err = check.FindDamage(ctx, d, date); return err })
		group.Go(func() (err error) { sealed, err = d.DB.HashDay(ctx, date); return err })
		return group.Wait()
	})
	return sealed, v, err
}
