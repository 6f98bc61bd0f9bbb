package check

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
)

// ProblemSourceDiffers means that a reconciliation has found a difference that is neither applied nor accepted.
const ProblemSourceDiffers ProblemKind = "source_differs"

// ListSourceProblems returns a problem for each day that differs from the source, oldest first.
func ListSourceProblems(ctx context.Context, d operations.Deployment) (problems []Problem, err error) {
	days, err := d.DB.ListDifferingDays(ctx)
	for _, day := range days {
		problems = append(problems, Problem{day.Date, ProblemSourceDiffers, describeDifferingDay(day)})
	}
	return problems, err
}

func describeDifferingDay(day db.DifferingDay) string {
	switch {
	case day.IsDiscarded:
		return fmt.Sprintf(`differed from the source in restatement %d, which has been discarded; `+
			`run "starter reconcile %s"`, day.Restatement, day.Date)
	case !day.IsListed:
		return fmt.Sprintf(`was never listed, and differs from the source; run "starter restate show %d" to see how, `+
			`and then run "starter backfill" for such days, or accept that`, day.Restatement)
	}
	return fmt.Sprintf(`differs from the source; run "starter restate show %d" to see how, `+
		`and then apply or accept that`, day.Restatement)
}
