package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/correct"
)

const exceptionsHelp = `Review and close exceptions. An exception is a pool row (an incoming statement) that could not
be recorded and is not a duplicate. It stays open until a correction arrives or an operator resolves it.

There are four kinds:
  conflict  a different statement is already stored with the same ID
  invalid   the row failed a check, or your Processor rejected it
  exists    an identical statement is already stored, and the flag insert-first is off
  closed    the row is valid and its ID is new, but the books are closed for its day

Start with "summary" or "list", inspect one with "show", and close it with "keep", "replace" or "dismiss".`

const exceptionsListHelp = `List open exceptions, one on each line, with the reason for each.

DATE is YYYY-MM-DD; without it, every day is listed. The ROW column is the number that identifies an exception: give
it to "starter exceptions show" for details, or to "keep", "replace" or "dismiss" to close the exception.`

const exceptionsSummaryHelp = `Count the open exceptions by kind, reason and the fields that differ from the stored
statement, most common first. Use it to see the pattern when there are too many to read.

DATE is YYYY-MM-DD; without it, every day is counted. Inspect a group's example with "starter exceptions show ROW".
To close many at once, specify --date to "starter exceptions keep", "replace" or "dismiss".`

const exceptionsShowHelp = `Show one exception, with the stored statement and the incoming one side by side.

ROW is the number in the first column of "starter exceptions list". Once you know which statement is correct, close the
exception with "starter exceptions keep", "replace" or "dismiss".`

func (a *app) newExceptionsCommand() *cobra.Command {
	summary := &cobra.Command{
		Use:   "summary [DATE]",
		Short: "Count the open exceptions by kind, reason and the fields that differ",
		Long:  exceptionsSummaryHelp,
		Example: `  starter exceptions summary
  starter exceptions summary 2026-01-15`,
		Args: optionalDateArg,
		RunE: a.newRunE(a.printExceptionSummary),
	}
	showCommand := &cobra.Command{
		Use:     "show ROW",
		Short:   "Show an exception, with the stored and the incoming statement side by side",
		Long:    exceptionsShowHelp,
		Example: `  starter exceptions show 1234`,
		Args:    newArgsValidator(1, 1, `one ROW, a number from the first column of "starter exceptions list"`),
		RunE:    a.newRunE(a.printException),
	}
	return addSubcommands(&cobra.Command{
		Use:   "exceptions",
		Short: "Review and close the rows that could not be recorded",
		Long:  exceptionsHelp,
		Example: `  starter exceptions list 2026-01-15
  starter exceptions show 1234
  starter exceptions keep 1234 --reason "the stored statement is right"`,
	}, a.newExceptionsListCommand(), summary, showCommand,
		a.newKeepCommand(), a.newReplaceCommand(), a.newDismissCommand(), a.newSetAsideCommand())
}

func (a *app) newExceptionsListCommand() *cobra.Command {
	var includeClosed bool
	var limit int
	command := &cobra.Command{
		Use:   "list [DATE]",
		Short: "List the open exceptions of one day, or of all days",
		Long:  exceptionsListHelp,
		Example: `  starter exceptions list
  starter exceptions list 2026-01-15 --all`,
		Args: optionalDateArg,
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			date, err := parseDate(args)
			if err != nil {
				return err
			}
			if limit < 1 {
				return operations.InputErrorf("--limit must be at least 1, got %d", limit)
			}
			if err := a.connectDB(ctx); err != nil {
				return err
			}
			exceptions, err := a.db.ListExceptions(ctx, date, includeClosed, limit)
			if err != nil {
				return err
			}
			switch len(exceptions) {
			case 0:
				a.logf("There are no exceptions to list.")
			case limit:
				a.logf(`The list is truncated at %d. Raise --limit to see more, `+
					`or run "starter exceptions summary" to count them all.`, limit)
			}
			return printResult(a, exceptions, func(out *textOutput) { printExceptions(out, exceptions) })
		}),
	}
	command.Flags().BoolVar(&includeClosed, "all", false, "list closed exceptions too")
	command.Flags().IntVar(&limit, "limit", 1000, "maximum number of exceptions to list")
	return command
}

func printExceptions(out *textOutput, exceptions []db.Exception) {
	printTable(out, exceptions, func(e db.Exception) []string {
		return []string{
			formatInt(e.Row), e.Date.String(), e.ID, e.Kind, cmp.Or(e.Resolution, "open"),
			e.Reason, strings.Join(e.Differs, ","), formatOptionalInt(e.LastRepeat),
		}
	}, "row>", "date", "id", "kind", "state", "reason", "differs in", "repeated in row>")
}

func (a *app) printExceptionSummary(ctx context.Context, args []string) error {
	date, err := parseDate(args)
	if err != nil {
		return err
	}
	if err := a.connectDB(ctx); err != nil {
		return err
	}
	groups, err := a.db.ListExceptionGroups(ctx, db.ExceptionFilter{Date: date}, "")
	if err != nil {
		return err
	}
	if len(groups) == 0 {
		a.logf("There are no open exceptions.")
	}
	return printResult(a, groups, func(out *textOutput) { printExceptionGroups(out, groups) })
}

func printExceptionGroups(out *textOutput, groups []db.ExceptionGroup) {
	printTable(out, groups, func(g db.ExceptionGroup) []string {
		return []string{
			formatInt(g.Exceptions), g.Kind, strings.Join(g.Differs, ","),
			formatOptionalText(g.LargestDifference), formatInt(g.Example), g.Reason,
		}
	}, "exceptions>", "kind", "differs in", "largest difference>", "example row>", "reason")
}

func (a *app) printException(ctx context.Context, args []string) error {
	rows, err := parseRows(args)
	if err != nil {
		return err
	}
	if err := a.connectDB(ctx); err != nil {
		return err
	}
	e, err := correct.GetException(ctx, a.newDeployment(), rows[0])
	if err != nil {
		return err
	}
	formatCommand := func(subcommand string) string {
		return fmt.Sprintf(`"starter exceptions %s %d --reason TEXT"`, subcommand, e.Row)
	}
	return printResult(a, e, func(out *textOutput) {
		out.printLine("Row %d of %s, ID %s", e.Row, e.Date, e.ID)
		out.printLine("%s: %s", e.Kind, e.Reason)
		switch {
		case e.ClosedAt != nil:
			out.printLine("It was %s", describeClosing(e.Exception))
		case e.Kind == "closed" && !e.Retryable:
			out.printLine(`It is open. The row arrived while its day was closed, and its details have been erased, `+
				`so a re-run cannot record it. To record it, have a controller reopen the day if it is still closed. `+
				`Then have the row sent again, or run "starter reconcile %s" and apply the result. `+
				`After that, or to discard the row, run %s.`, e.Date, formatCommand("dismiss"))
		case e.DayIsClosed && e.Kind == "conflict":
			out.printLine(`It is open, and its day is closed. Either run %s for the stored statement, `+
				`or have a controller reopen the day, and then run %s for the incoming one.`,
				formatCommand("keep"), formatCommand("replace"))
		case e.DayIsClosed:
			out.printLine(`It is open, and its day is closed. Either have a controller reopen the day, and then run `+
				`"starter run %s --again", or run %s.`, e.Date, formatCommand("dismiss"))
		case e.Withdrawn:
			out.printLine(
				`It is open, but its sender has since withdrawn it, or an operator had already overruled it. `+
					`To close it, run %s.`,
				formatCommand("keep"),
			)
		case e.Retryable:
			out.printLine(`It is open. To retry it, run "starter run %s --again".`, e.Date)
		case e.Kind == "conflict":
			out.printLine(`It is open. To close it, run %s for the stored statement, or %s for the incoming one.`,
				formatCommand("keep"), formatCommand("replace"))
		case e.Reason == importer.NoOpening:
			out.printLine(`It is open. If the bank never sends an opening balance, import the file again with `+
				`--derive-opening, and run the day. Otherwise have a whole statement sent, or run %s.`,
				formatCommand("dismiss"))
		default:
			out.printLine(`It is open. To close it, have a corrected statement sent and run the day again, or run %s.`,
				formatCommand("dismiss"))
		}
		printFields(out, e.Fields, "incoming")
	})
}

// describeClosing formats the resolution, actor, time and reason of e. e.ClosedAt must not be nil.
func describeClosing(e db.Exception) string {
	return fmt.Sprintf(
		"closed as %s by %s at %s: %s",
		e.Resolution,
		e.ClosedBy,
		operations.FormatTimestamp(*e.ClosedAt),
		e.ClosedReason,
	)
}

// printFields prints a stored statement and another version of it side by side. otherHeader is the column header of
// that version.
func printFields(out *textOutput, fields []db.FieldComparison, otherHeader string) {
	printTable(out, fields, func(f db.FieldComparison) []string {
		stored, other, mark := formatOptionalText(f.Stored), formatOptionalText(f.Incoming), ""
		if f.Differs {
			stored, other = trimCommonPrefix(stored, other)
			mark = "differs"
		}
		return []string{f.Name, stored, other, mark}
	}, "field", "stored", otherHeader, "")
}

// trimCommonPrefix removes most of a long common prefix of x and y, so that truncating a table cell does not hide the
// difference.
func trimCommonPrefix(x, y string) (string, string) {
	const contextLength = 40
	prefixLength := 0
	for prefixLength < min(len(x), len(y)) && x[prefixLength] == y[prefixLength] {
		prefixLength++
	}
	if prefixLength < 2*contextLength {
		return x, y
	}
	return "…" + strings.ToValidUTF8(
		x[prefixLength-contextLength:],
		"",
	), "…" + strings.ToValidUTF8(y[prefixLength-contextLength:], "")
}
