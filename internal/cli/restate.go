package cli

import (
	"cmp"
	"context"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/correct"
)

const restateHelp = `Correct statements that are already recorded, after you have fixed or changed your Processor (your
own Go code that workers run on each statement). Such a correction is called a restatement.

It takes two steps. "preview" runs the current Processor over past days and reports what would change, without
changing anything. "apply" then stores exactly what was previewed, as new versions of the statements.

The result of "starter reconcile" is a restatement too, and "show", "apply", "accept" and "discard" work on it.`

const previewHelp = `Run the workers' current Processor over days that are already recorded, and report which
statements would change. No statement is changed.

FROM and TO are YYYY-MM-DD, and both are included; pass FROM alone for one day. A day whose pool rows have been pruned
cannot be previewed. Ctrl-C stops the waiting, not the preview.

A preview starts from the rows in the pool, so it cannot see what the source has added, amended or deleted since.
For that, use "starter reconcile".

The report shows the restatement's NUMBER. To store the changes, run "starter restate apply NUMBER --reason TEXT".
To drop them, run "starter restate discard NUMBER".`

// numberHelp explains the argument of apply, show and discard.
const numberHelp = `NUMBER is the restatement's number, from "starter restate list" or the command that made it.`

const applyHelp = `Store exactly the changes that a preview or a reconciliation found, as new versions of the
statements. The old versions stay in each statement's history, and consumers receive the changes. A statement that has
changed in the meantime is skipped. One that is gone from the source stays, unless you add --void, now or later.
A reconciliation is not applied for the days that a later one has compared, nor if an added statement may be the new ID
of one that is gone and would stay.

` + numberHelp + `
If the command is interrupted, repeat it to finish. Afterwards, "starter show ID" shows a statement's versions.`

const restateAcceptHelp = `Accept differences that a reconciliation found: the statements stay as they are stored, and
the audit trail records your reason. An accepted difference no longer fails "starter status --check" or blocks
"starter close", unless the source changes again.

` + numberHelp + `
Each ID is a statement that it reports as added, changed, gone or rejected.`

const restateShowHelp = `Show what a preview or a reconciliation found, and whether it has been applied or discarded.

` + numberHelp + `
If it is still only previewed, store it with "starter restate apply", or drop it with "starter restate discard".`

const discardHelp = `Drop the changes that a preview or a reconciliation found, so that nobody can apply them. No
statement is changed. A day that differs from the source fails the check until it has been reconciled again.

` + numberHelp + `
To start again, run "starter restate preview" or "starter reconcile".`

const restateListHelp = `List all restatements, newest first, with the state and the counts of each.

The first column is the NUMBER that "starter restate show", "apply" and "discard" take.`

var restatementNumberArg = newArgsValidator(1, 1, `one NUMBER, from the first column of "starter restate list"`)

func (a *app) newRestateCommand() *cobra.Command {
	showCommand := &cobra.Command{
		Use:     "show NUMBER",
		Short:   "Show what a preview or a reconciliation found, and whether it has been applied",
		Long:    restateShowHelp,
		Example: `  starter restate show 1`,
		Args:    restatementNumberArg,
		RunE:    a.newRestatementRunE(func(context.Context, int) error { return nil }),
	}
	var author model.Author
	discard := &cobra.Command{
		Use:     "discard NUMBER",
		Short:   "Drop a preview or a reconciliation, so that it cannot be applied",
		Long:    discardHelp,
		Example: `  starter restate discard 1`,
		Args:    restatementNumberArg,
		RunE: a.newRestatementRunE(func(ctx context.Context, number int) error {
			return a.db.DiscardRestatement(ctx, number, author)
		}),
	}
	addAuditFlags(discard, &author, optionalReasonHelp)
	listCommand := &cobra.Command{
		Use:     "list",
		Short:   "List the restatements",
		Long:    restateListHelp,
		Example: `  starter restate list`,
		Args:    noArgs,
		RunE:    a.newRunE(a.listRestatements),
	}
	return addSubcommands(&cobra.Command{
		Use:   "restate",
		Short: "Process recorded days again with your current code, and store the corrections",
		Long:  restateHelp,
		Example: `  starter restate preview 2026-01-01 2026-01-15
  starter restate apply 1 --reason "fees were charged in error"`,
	}, a.newPreviewCommand(), a.newApplyCommand(), a.newRestateAcceptCommand(), showCommand, discard, listCommand)
}

// newRestatementRunE returns a RunE function that calls action with the restatement number in args[0], and then prints
// that restatement.
func (a *app) newRestatementRunE(
	action func(ctx context.Context, number int) error,
) func(*cobra.Command, []string) error {
	return a.newRunE(func(ctx context.Context, args []string) error {
		number, err := strconv.ParseInt(args[0], 10, 32)
		if err != nil {
			return operations.InputErrorf(`%.40q is not a restatement's number; `+
				`expected a number from the first column of "starter restate list"`, args[0])
		}
		if err := a.connectDB(ctx); err != nil {
			return err
		}
		if err := action(ctx, int(number)); err != nil {
			return err
		}
		return a.printRestatement(ctx, int(number))
	})
}

func (a *app) newPreviewCommand() *cobra.Command {
	var in correct.PreviewInput
	command := &cobra.Command{
		Use:   "preview FROM [TO]",
		Short: "Report what your current code would change in recorded days, without changing anything",
		Long:  previewHelp,
		Example: `  starter restate preview 2026-01-01 2026-01-15
  starter restate preview 2026-01-15 --flag charge-fees=on`,
		Args: dateRangeArgs,
		RunE: a.newRunE(func(ctx context.Context, args []string) (err error) {
			if in.DateRange, err = parseRange(args); err != nil {
				return err
			}
			if err := a.validateAndConnectDB(ctx, in); err != nil {
				return err
			}
			result, err := correct.PreviewRestatement(ctx, a.newDeployment(), in)
			if err != nil {
				return err
			}
			return cmp.Or(a.printRestatement(ctx, result.Number), result.Err())
		}),
	}
	command.Flags().StringSliceVar(&in.Flags, "flag", nil,
		"preview with a feature flag on (`NAME=on`) or off (NAME=off) for every statement; may be repeated")
	addByFlag(command, &in.Actor)
	return command
}

func (a *app) newApplyCommand() *cobra.Command {
	var in correct.ApplyInput
	command := &cobra.Command{
		Use:     "apply NUMBER --reason TEXT",
		Short:   "Store the changes that a preview or a reconciliation found, as new versions",
		Long:    applyHelp,
		Example: `  starter restate apply 1 --reason "fees were charged in error"`,
		Args:    restatementNumberArg,
		RunE: a.newRestatementRunE(func(ctx context.Context, number int) error {
			in.Number = number
			return correct.ApplyRestatement(ctx, a.newDeployment(), in)
		}),
	}
	command.Flags().BoolVar(&in.Void, "void", false, "also void the statements that a reconciliation found gone")
	addAuditFlags(command, &in.Author, requiredReasonHelp)
	return command
}

func (a *app) newRestateAcceptCommand() *cobra.Command {
	var in correct.AcceptInput
	command := &cobra.Command{
		Use:   "accept NUMBER (ID... | --all) --reason TEXT",
		Short: "Keep stored statements that differ from the source, and record that in the audit trail",
		Long:  restateAcceptHelp,
		Example: `  starter restate accept 7 20260115-ACC-1-EUR --reason "the ledger is wrong, and is being corrected"
  starter restate accept 7 --all --reason "the ledger has archived these rows"`,
		Args:   newArgsValidator(1, math.MaxInt, "the NUMBER of a reconciliation, followed by IDs or --all"),
		PreRun: func(_ *cobra.Command, args []string) { in.IDs = args[1:] },
		RunE: a.newRestatementRunE(func(ctx context.Context, number int) error {
			in.Number = number
			return correct.AcceptDifferences(ctx, a.newDeployment(), in)
		}),
	}
	command.Flags().BoolVar(&in.All, "all", false, "accept every open difference, instead of naming IDs")
	addAuditFlags(command, &in.Author, requiredReasonHelp)
	return command
}

func (a *app) listRestatements(ctx context.Context, _ []string) error {
	if err := a.connectDB(ctx); err != nil {
		return err
	}
	restatements, err := a.db.ListRestatements(ctx)
	if err != nil {
		return err
	}
	if len(restatements) == 0 {
		a.logf(`There are no restatements. To make one, run "starter restate preview DATE".`)
	}
	return printResult(a, restatements, func(out *textOutput) { printRestatements(out, restatements) })
}
