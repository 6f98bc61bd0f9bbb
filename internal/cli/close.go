package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/closing"
	"github.com/daybook/daybook/statement"
)

const closeHelp = `Close every day up to DATE (YYYY-MM-DD), so that none of its statements can be added, changed or
removed, and print the period's totals and its seal. A row that arrives for a closed day is a duplicate or an exception.

It first has the workers compare those days with the source, if there is one. It records new IDs, and applies changes
within --auto-apply, as housekeeping does. It then brings the continuity check up to date, and reads every statement.

If a day has not ended, is unsettled, was never listed, is short, has open exceptions or continuity breaks, differs
from the source, or fails "starter verify", nothing is closed: the command lists the blockers, and exits with status 1.
It yields to runs, and is safe to interrupt and to repeat.

Keep the seal outside the database, and give it to your auditor. The workers send it to the webhook too. With it,
"starter verify FROM TO --seal SEAL" shows whether anything has been changed since.`

const reopenHelp = `Reopen DATE (YYYY-MM-DD) and every closed day after it, with an entry in the audit trail. The
closing date moves back to the day before.

To record the rows that arrived for a day while it was closed, run "starter run DATE --again". Make any other
corrections, and then run "starter close" again. That produces a new seal if anything has changed, and "starter audit"
still shows the old one.`

func (a *app) newCloseCommand() *cobra.Command {
	var in closing.Input
	command := &cobra.Command{
		Use:     "close DATE --reason TEXT",
		Short:   "Close every day up to a date, and print the totals and the seal",
		Long:    closeHelp,
		Example: `  starter close 2026-01-31 --reason "January has been reported"`,
		Args:    dateArg,
		RunE: a.newDateChangeRunE(&in.Author, func(ctx context.Context, date statement.Date) error {
			in.Through = date
			result, err := closing.CloseDays(ctx, a.newDeployment(), in)
			if err != nil {
				return err
			}
			return cmp.Or(
				printResult(a, result, func(out *textOutput) { printCloseResult(out, result) }),
				result.Err(),
			)
		}),
	}
	command.Flags().BoolVar(&in.SkipReconcile, "skip-reconcile", false, "do not compare the days with the source, "+
		"and accept their known differences, as when it has archived their rows; the audit trail records this")
	addAuditFlags(command, &in.Author, requiredReasonHelp)
	return command
}

func printCloseResult(out *textOutput, r closing.Result) {
	for _, problem := range r.Problems {
		out.printLine("%s %s", problem.Date, problem.Text)
	}
	if len(r.Problems) > 0 {
		return
	}
	state := "are closed"
	if r.AlreadyClosed {
		state = "were already closed"
	}
	out.printLine("The books %s through %s.", state, r.ClosedThrough)
	if r.SkippedReconcile {
		out.printLine("They were closed with --skip-reconcile, and have not been compared with the source.")
	}
	switch {
	case len(r.Totals) == 0:
		out.printLine("The period has no statements.")
	case r.From.IsZero():
		out.printLine("These are the totals of every day up to then.")
	default:
		out.printLine("These are the totals from %s on.", r.From)
	}
	printTotals(out, r.Totals)
	out.printParagraph("The seal is %s", r.Seal)
	out.printLine(
		`Keep it outside this database. To check the books against it, run "starter verify FROM %s --seal SEAL".`,
		r.ClosedThrough,
	)
}

func (a *app) newReopenCommand() *cobra.Command {
	var author model.Author
	command := &cobra.Command{
		Use:     "reopen DATE --reason TEXT",
		Short:   "Reopen a closed day and all later days, and record that in the audit trail",
		Long:    reopenHelp,
		Example: `  starter reopen 2026-01-30 --reason "a branch reported late"`,
		Args:    dateArg,
		RunE: a.newDateChangeRunE(&author, func(ctx context.Context, date statement.Date) error {
			result, err := closing.ReopenDays(ctx, a.newDeployment(), date, author)
			if err != nil {
				return err
			}
			return printResult(a, result, func(out *textOutput) { printReopenResult(out, date, result) })
		}),
	}
	addAuditFlags(command, &author, requiredReasonHelp)
	return command
}

func printReopenResult(out *textOutput, first statement.Date, r closing.ReopenResult) {
	if r.AlreadyOpen {
		out.printLine("%s is open already, so nothing was done.", first)
	} else {
		out.printLine("%s and every day after it are open.", first)
	}
	if r.ClosedThrough != nil {
		out.printLine("The books are closed through %s.", r.ClosedThrough)
	}
	for _, heldDate := range r.HeldDays {
		out.printLine(`%s has rows that arrived while it was closed; to record them, run "starter run %[1]s --again".`,
			heldDate)
	}
}
