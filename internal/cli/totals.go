package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/extract"
)

const totalsHelp = `Count the statements of a range of days and sum their amounts, by currency, and show whether the
range is closed. Until it is, the totals can still change.

FROM and TO are YYYY-MM-DD, and both are included; pass FROM alone for one day. To check that none of those statements
is missing or altered, run "starter verify FROM TO".`

func (a *app) newTotalsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "totals FROM [TO]",
		Short:   "Show the totals of a range of days by currency, and whether it is closed",
		Long:    totalsHelp,
		Example: `  starter totals 2026-01-01 2026-01-31`,
		Args:    dateRangeArgs,
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			days, err := parseRange(args)
			if err != nil {
				return err
			}
			if err := operations.ValidateDateRange(days); err != nil {
				return err
			}
			if err := a.connectDB(ctx); err != nil {
				return err
			}
			totals, err := extract.GetTotals(ctx, a.newDeployment(), days)
			if err != nil {
				return err
			}
			return printResult(a, totals, func(out *textOutput) { printRangeTotals(out, totals) })
		}),
	}
}

func printRangeTotals(out *textOutput, t extract.RangeTotals) {
	switch {
	case t.Closed:
		out.printLine("%s to %s is closed, so these totals are final.", t.First, t.Last)
	case t.ClosedThrough != nil && !t.First.After(*t.ClosedThrough):
		out.printLine("%s to %s is closed only through %s, so these totals can still change.", t.First, t.Last,
			t.ClosedThrough)
	default:
		out.printLine("%s to %s is open, so these totals can still change.", t.First, t.Last)
	}
	if !t.ExpiredThrough.IsZero() && !t.First.After(t.ExpiredThrough) {
		out.printLine("Every day up to %s has expired, and counts with the totals that were sealed.", t.ExpiredThrough)
	}
	printTotals(out, t.Totals)
	if len(t.Totals) == 0 {
		out.printLine("No statement is stored for those days.")
	}
}

func printTotals(out *textOutput, totals []model.Total) {
	printTable(out, totals, func(t model.Total) []string {
		return []string{t.Currency, formatInt(t.Statements), t.Opening, t.Credits, t.Debits, t.Closing}
	}, "currency", "statements>", "opening>", "credits>", "debits>", "closing>")
}
