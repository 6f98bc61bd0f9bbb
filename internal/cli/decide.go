package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/correct"
)

const keepHelp = `Close exceptions by keeping the statement that is already stored, and not recording the incoming one.
Use it when the stored statement is correct.`

const replaceHelp = `Close exceptions by storing the incoming statement as a new version of the stored one. Use it when
the incoming statement is correct. The old version stays in the history that "starter show ID" prints, and
consumers receive the change. With --date, it skips a conflict that its sender has since withdrawn.`

const dismissHelp = `Close exceptions without changing any statement. Use it for an invalid row that will not be
corrected. If the exception is about a statement that went missing, first try "starter run DATE --again", which
restores it if possible. Dismissing that exception accepts the loss permanently.`

// decideHelp is appended to keepHelp, replaceHelp and dismissHelp.
const decideHelp = `

Each ROW is a number from the first column of "starter exceptions list". Instead of rows, specify --date to close all of
one day's open exceptions that can be closed this way; filter them with --kind and --only-differs, and preview them
first with --dry-run.

A decision is final: running the day again does not undo it. If the command is interrupted, repeat it. Afterwards,
run "starter exceptions list" to see what is still open.`

func (a *app) newKeepCommand() *cobra.Command {
	return a.newDecideCommand("keep", model.Kept, &cobra.Command{
		Short: "Close exceptions by keeping the stored statement",
		Long:  keepHelp + decideHelp,
		Example: `  starter exceptions keep 1234 1240 --reason "the stored statements are right"
  starter exceptions keep --date 2026-01-15 --kind conflict --only-differs details --dry-run`,
	})
}

func (a *app) newReplaceCommand() *cobra.Command {
	return a.newDecideCommand("replace", model.Replaced, &cobra.Command{
		Short: "Close exceptions by storing the incoming statement as a new version",
		Long:  replaceHelp + decideHelp,
		Example: `  starter exceptions replace 1234 --reason "the bank corrected it"
  starter exceptions replace --date 2026-01-15 --only-differs credits --dry-run`,
	})
}

func (a *app) newDismissCommand() *cobra.Command {
	return a.newDecideCommand("dismiss", model.Dismissed, &cobra.Command{
		Short: "Close exceptions without changing any statement",
		Long:  dismissHelp + decideHelp,
		Example: `  starter exceptions dismiss 1234 --reason "a test row"
  starter exceptions dismiss --date 2026-01-15 --kind invalid --dry-run`,
	})
}

// newDecideCommand adds the flags and the RunE function that close exceptions with resolution to command, which must
// have only its help texts set.
func (a *app) newDecideCommand(verb string, resolution model.Resolution, command *cobra.Command) *cobra.Command {
	in := correct.DecideDayInput{Resolution: resolution}
	command.Use = verb + " (ROW... | --date DATE) --reason TEXT"
	f := command.Flags()
	f.TextVar(&in.ExceptionFilter.Date, "date", in.ExceptionFilter.Date,
		"close the open exceptions of this `date`, as YYYY-MM-DD, instead of naming rows")
	f.StringVar(&in.ExceptionFilter.Kind, "kind", "",
		"with --date, only exceptions of this `kind`: "+strings.Join(correct.ExceptionKinds, ", "))
	f.StringSliceVar(&in.ExceptionFilter.OnlyDiffers, "only-differs", nil,
		"with --date, only exceptions that differ from the stored statement in no other `fields` than these, "+
			"separated by commas: "+strings.Join(correct.StatementFields, ", "))
	f.BoolVar(&in.DryRun, "dry-run", false,
		"with --date, show what would be closed, and close nothing; needs no --reason")
	addAuditFlags(command, &in.Author, requiredReasonHelp)

	command.RunE = a.newRunE(func(ctx context.Context, args []string) error {
		byRows := len(args) > 0
		switch {
		case byRows == f.Changed("date"):
			return operations.InputErrorf(`exactly one of ROW and --date is required; `+
				`pass the rows to %s, from "starter exceptions list", or --date for a whole day`, verb)
		case byRows && slices.ContainsFunc([]string{"kind", "only-differs", "dry-run"}, f.Changed):
			return operations.InputErrorf("--kind, --only-differs and --dry-run are valid only with --date; " +
				"omit them, or pass --date instead of rows")
		case f.Changed("kind") && in.ExceptionFilter.Kind == "",
			f.Changed("only-differs") && len(in.ExceptionFilter.OnlyDiffers) == 0:
			// An unset variable in a script must not widen the selection to the whole day.
			return operations.InputErrorf("--kind or --only-differs is empty; pass a value, or omit the flag")
		case byRows:
			return a.decideRows(ctx, in.Decision, args)
		}
		return a.decideDay(ctx, in)
	})
	return command
}

func (a *app) decideRows(ctx context.Context, decision model.Decision, args []string) error {
	rows, err := parseRows(args)
	if err != nil {
		return err
	}
	if err := operations.RequireReason(decision.Author); err != nil {
		return err
	}
	if err := a.connectDB(ctx); err != nil {
		return err
	}
	closed, err := correct.DecideRows(ctx, a.newDeployment(), decision, rows)
	if err != nil {
		return err
	}
	return printResult(a, closed, func(out *textOutput) { printExceptions(out, closed) })
}

func (a *app) decideDay(ctx context.Context, in correct.DecideDayInput) error {
	if err := a.validateAndConnectDB(ctx, in); err != nil {
		return err
	}
	result, err := correct.DecideDay(ctx, a.newDeployment(), in)
	if err != nil {
		return err
	}
	return printResult(a, result, func(out *textOutput) {
		closed := operations.FormatCount(result.Closed, "exception")
		if result.DryRun {
			out.printLine("%s: %s would be closed as %s, and %d would stay open.",
				result.Date, closed, result.Resolution, result.Open)
		} else {
			out.printLine("%s: closed %s as %s, leaving %d open.", result.Date, closed, result.Resolution, result.Open)
		}
		printExceptionGroups(out, result.Groups)
	})
}
