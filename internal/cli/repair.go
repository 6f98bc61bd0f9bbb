package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/correct"
	"github.com/daybook/daybook/statement"
)

const repairHelp = `Undo manual changes to a day's statements. Each one that is altered or missing is
restored from the copy that Daybook kept when it was changed. An altered one that has no copy is removed, so that
the day's next run restores it from the pool.

DATE is YYYY-MM-DD. Inspect the statements first, with "starter verify DATE". Each altered row is kept, with your name
and reason, and "starter show ID" prints it. Consumers receive no change. If the edit was correct, have the statement
sent again with those figures instead, and use "starter exceptions replace".

It needs only PostgreSQL, and exits with status 1 if any statement is still missing or altered.`

func (a *app) newRepairCommand() *cobra.Command {
	var in correct.RepairInput
	command := &cobra.Command{
		Use:     "repair DATE --reason TEXT",
		Short:   "Restore statements that were manually altered or deleted",
		Long:    repairHelp,
		Example: `  starter repair 2026-01-15 --reason "an UPDATE was run on the wrong database"`,
		Args:    dateArg,
		RunE: a.newDateChangeRunE(&in.Author, func(ctx context.Context, date statement.Date) error {
			in.Date = date
			result, err := correct.RepairDay(ctx, a.newDeployment(), in)
			if err != nil {
				return err
			}
			return cmp.Or(
				printResult(a, result, func(out *textOutput) { printRepairResult(out, result) }),
				result.Err(),
			)
		}),
	}
	command.Flags().BoolVar(&in.AcceptLosses, "accept-losses", false,
		"permanently accept the loss of missing statements that "+
			"have no copy and whose pool rows are pruned; first try a backup, or have them sent again")
	addAuditFlags(command, &in.Author, requiredReasonHelp)
	return command
}

func printRepairResult(out *textOutput, r correct.RepairResult) {
	out.printLine("%s: restored %s, and removed %s that had no copy.",
		r.Date, operations.FormatCount(r.Restored, "statement"), operations.FormatCount(r.Deleted, "altered row"))
	if r.LossesAccepted > 0 {
		out.printLine("Accepted the loss of %s. Consumers are not notified, since their IDs are not known.",
			operations.FormatCount(r.LossesAccepted, "statement"))
	}
	if r.Damaged == 0 && r.Restored+r.Deleted+r.LossesAccepted > 0 &&
		(r.State != model.Settled || r.OpenExceptions > 0) {
		out.printLine(
			`Next, run "starter run %s --again", which settles the day and closes any exception about a loss.`,
			r.Date,
		)
	}
}
