package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/run"
)

const runHelp = `Record a day's waiting pool rows on the workers, wait until they finish, and show the day's counts.

DATE is YYYY-MM-DD, and defaults to the last day that has ended. The current day may be run early, but a later day
is refused. It is safe to repeat this command: a settled day is skipped, and if the day is already running the
command waits for that run. Ctrl-C stops the waiting, not the run.

If it exits with status 1, run "starter status DATE" to see why the day failed. If it exits with status 3, the day
is recorded but has open exceptions: run "starter exceptions list DATE".`

// relistHelp is the usage string of --relist, for the run and backfill commands.
const relistHelp = `fetch the statements from the source again, and add the rows that are new or have changed; ` +
	`it cannot see a deleted row or a change behind a bare ID, but "starter reconcile" can`

func (a *app) newRunCommand() *cobra.Command {
	var in run.Input
	var pending bool
	command := &cobra.Command{
		Use:   "run [DATE]",
		Short: "Record a day's waiting statements now, and wait for the result",
		Long:  runHelp,
		Example: `  starter run
  starter run 2026-01-15 --again
  starter run --pending`,
		Args: optionalDateArg,
		RunE: a.newRunE(func(ctx context.Context, args []string) (err error) {
			if pending && (in.Rerun || in.Relist || len(args) > 0) {
				return operations.InputErrorf("--pending cannot be combined with a DATE, --again or --relist, " +
					"because it selects the days itself; pass it alone")
			}
			if in.Date, err = parseDate(args); err != nil {
				return err
			}
			if err := a.connectDB(ctx); err != nil {
				return err
			}
			if pending {
				return a.printRuns(run.ExecutePendingDays(ctx, a.newDeployment()))
			}
			result, err := run.ExecuteDay(ctx, a.newDeployment(), in)
			if err != nil {
				return err
			}
			return cmp.Or(
				printResult(a, result, func(out *textOutput) { printDays(out, []model.Day{result.Day}) }),
				result.Err(),
			)
		}),
	}
	f := command.Flags()
	f.BoolVar(&in.Rerun, "again", false,
		"run the day even if it is settled, and also retry its exceptions and restore any missing statements")
	f.BoolVar(&in.Relist, "relist", false,
		relistHelp)
	f.BoolVar(&pending, "pending", false, "run every day that has ended and is not settled")
	return command
}

// printRuns prints the days in results and returns their error, if any. If err is not nil, it only returns err.
func (a *app) printRuns(results run.Results, err error) error {
	if err != nil {
		return err
	}
	if len(results) == 0 {
		a.logf("There is no unsettled day to run.")
	}
	return cmp.Or(printResult(a, results, func(out *textOutput) { printDays(out, results.ListDays()) }), results.Err())
}
