package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/retention"
)

const pruneHelp = `Delete old rows from the pool, the table of incoming rows, to keep it small. Recorded statements
and each day's counts are kept.

Only rows of settled days are deleted, oldest day first, and only if their statement is stored intact. Rows that
are exceptions are kept, and so is any day that a consumer has not yet read. Once its rows are pruned, a day can no
longer be restated, and a statement of it that goes missing cannot be restored from the pool.

Without --apply, the command only counts the rows. Check that count, and then repeat the command with --apply. To have
the workers prune every day, run "starter setup --keep-pool 30d".`

func (a *app) newPruneCommand() *cobra.Command {
	var in retention.PruneInput
	var olderThanText string
	command := &cobra.Command{
		Use:   "prune",
		Short: "Delete old pool rows that are no longer needed; a dry run unless you give --apply",
		Long:  pruneHelp,
		Example: `  starter prune
  starter prune --older-than 90d --apply`,
		Args: noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			days, err := strconv.ParseUint(strings.TrimSuffix(olderThanText, "d"), 10, 16)
			if err != nil {
				return operations.InputErrorf("invalid --older-than %.40q: expected a number of days, such as 30d",
					olderThanText)
			}
			in.OlderThanDays = int(days)
			if err := a.validateAndConnectDB(ctx, in); err != nil {
				return err
			}
			result, err := retention.PrunePool(ctx, a.newDeployment(), in)
			if err != nil {
				return err
			}
			return printResult(a, result, func(out *textOutput) { printPruneResult(out, result) })
		}),
	}
	f := command.Flags()
	f.StringVar(&olderThanText, "older-than", "30d", "prune only days that ended at least this many `days` ago")
	f.Int64Var(&in.Limit, "limit", 1_000_000, "maximum number of rows to delete")
	f.BoolVar(&in.Apply, "apply", false, "delete the rows, rather than only counting them")
	addAuditFlags(command, &in.Author, optionalReasonHelp)
	return command
}

func printPruneResult(out *textOutput, result retention.PruneResult) {
	if result.Applied {
		out.printLine("Removed %s.", operations.FormatCount(result.Rows, "pool row"))
	} else {
		out.printLine("This is a dry run: --apply would remove %s.", operations.FormatCount(result.Rows, "pool row"))
	}
	printTable(out, result.Days, func(d operations.DayRowCount) []string {
		return []string{d.Date.String(), formatInt(d.Rows)}
	}, "date", "rows>")
}
