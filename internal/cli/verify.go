package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/seal"
)

const verifyHelp = `Check that every statement recorded for a day, or for a range of days, is still stored and
unaltered, and show the totals by currency, for comparison with your own books. It changes no statement.

FROM and TO are YYYY-MM-DD, and both are included. Give FROM alone for one day, or neither for the last day that has
ended. If anything is wrong, it is listed and the exit status is 1, and "starter status --check" reports a missing or
altered statement until it is repaired. Run "starter run DATE --again" to restore missing statements, and
"starter repair DATE" for altered ones.

With --seal, it also rehashes each day, and reports the first whose statements or history differ from what was
sealed. Give a seal that was kept outside the database: that detects even changes by the database owner. Without
--seal, closed days are compared with the latest seal that the database has.

Expired days and erased details cannot be checked, and are listed as such. The totals of an expired day are those that
were sealed.`

func (a *app) newVerifyCommand() *cobra.Command {
	var in check.VerifyInput
	var sealText string
	command := &cobra.Command{
		Use:   "verify [FROM [TO]]",
		Short: "Check that no statement of a day or a range is missing or altered, and show the totals",
		Long:  verifyHelp,
		Example: `  starter verify
  starter verify 2026-01-15 --continuity
  starter verify 2026-01-01 2026-01-31 --seal "$(cat january.seal)"`,
		Args: newArgsValidator(0, 2, "at most two dates, FROM and TO, written as YYYY-MM-DD"),
	}
	command.RunE = a.newRunE(func(ctx context.Context, args []string) (err error) {
		if command.Flags().Changed("seal") { // an unset variable in a script must not disable the check
			if in.Seal, err = seal.Parse(sealText); err != nil {
				return operations.InputErrorf(`--seal: %w; pass the seal that "starter close" printed`, err)
			}
		}
		if len(args) == 2 {
			return a.verifyRange(ctx, in, args)
		}
		if in.First, err = a.connectAndResolveDate(ctx, args); err != nil {
			return err
		}
		result, err := check.VerifyDay(ctx, a.newDeployment(), in)
		if err != nil {
			return err
		}
		return cmp.Or(
			printResult(a, result, func(out *textOutput) { printVerification(out, result) }),
			result.Err(),
		)
	})
	command.Flags().BoolVar(&in.Continuity, "continuity", false,
		"also check that each statement's opening balance is its account's previous closing balance")
	command.Flags().StringVar(&sealText, "seal", "", "compare the days with this `seal`, from \"starter close\"")
	return command
}

func (a *app) verifyRange(ctx context.Context, in check.VerifyInput, args []string) (err error) {
	if in.DateRange, err = parseRange(args); err != nil {
		return err
	}
	if err := a.validateAndConnectDB(ctx, in); err != nil {
		return err
	}
	result, err := check.VerifyRange(ctx, a.newDeployment(), in)
	if err != nil {
		return err
	}
	return cmp.Or(
		printResult(a, result, func(out *textOutput) { printRangeVerification(out, result) }),
		result.Err(),
	)
}

func printVerification(out *textOutput, v check.Verification) {
	if v.OK && !v.Expired {
		out.printLine("%s: no statement is missing or altered.", v.Date)
	}
	if v.OK && v.Breaks != nil && len(v.Breaks) == 0 {
		out.printLine("Each statement's opening balance is its account's previous closing balance.")
	}
	printDays(out, []model.Day{v.Day})
	printTotals(out, v.Totals)
	printDamage(out, v)
	printUnchecked(out, []check.Verification{v})
	printSealCheck(out, v.SealCheck)
}

func printRangeVerification(out *textOutput, r check.RangeVerification) {
	var days []model.Day
	var checked int
	for _, v := range r.Days {
		if days = append(days, v.Day); !v.Expired {
			checked++
		}
	}
	if r.OK {
		out.printLine(
			"%s to %s: no statement is missing or altered, in %s.",
			r.First,
			r.Last,
			operations.FormatCount(checked, "day"),
		)
	}
	printDays(out, days)
	printTotals(out, r.Totals)
	for _, v := range r.Days {
		if failure := v.Err(); failure != nil {
			out.printParagraph("%s.", failure)
			printDamage(out, v)
		}
	}
	printUnchecked(out, r.Days)
	printSealCheck(out, r.SealCheck)
}

// printUnchecked prints a table of the expired days, and of the statements whose details have been erased.
func printUnchecked(out *textOutput, days []check.Verification) {
	var rows [][]string
	for _, v := range days {
		if v.Expired {
			rows = append(rows, []string{v.Date.String(), "the day has expired", ""})
		}
		for _, id := range v.ErasedIDs {
			rows = append(rows, []string{v.Date.String(), "the details have been erased", id})
		}
	}
	printTable(out, rows, func(row []string) []string { return row }, "not checked", "because", "id")
}

func printDamage(out *textOutput, v check.Verification) {
	printTable(out, v.Findings, func(f db.DamagedStatement) []string {
		id := "(its pool row is pruned)"
		if f.ID != nil {
			id = *f.ID
		}
		return []string{formatOptionalInt(f.Row), id, f.Condition}
	}, "row>", "id", "condition")
	printBreaks(out, v.Breaks)
}

func printSealCheck(out *textOutput, c *check.SealCheck) {
	if c == nil {
		return
	}
	printTable(out, c.ChangedDays, func(changed check.ChangedDay) []string {
		return []string{changed.Date.String(), strings.Join(changed.Parts, ", ")}
	}, "changed since the seal", "differs in")
	switch {
	case c.ChainRewritten:
		out.printParagraph(
			"The chain was rewritten: the stored hashes do not produce the seal, so no day could be compared.",
		)
	case len(c.ChangedDays) > 0:
	case c.UserSupplied:
		out.printParagraph("What was verified agrees with the seal %s, of the books through %s.", c.Seal, c.Through)
	default:
		out.printParagraph(
			"What is closed agrees with the database's own seal. For proof, add --seal with one that you kept.",
		)
	}
	if !c.ExpiredThrough.IsZero() {
		out.printLine("Every day up to %s has expired, so of those only the stored totals were compared.",
			c.ExpiredThrough)
	}
	if c.UserSupplied && !c.ReopenedFrom.IsZero() {
		out.printLine("The books have been reopened from %s since this seal was made.", c.ReopenedFrom)
	}
}
