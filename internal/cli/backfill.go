package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/run"
)

const backfillHelp = `Run every day from FROM to TO that is not settled, oldest first, and wait for them all.

FROM and TO are YYYY-MM-DD, and both are included. Use this to catch up after an outage, or after importing old
statements. A day that fails does not stop the others, and it is safe to repeat the command.

If there is a source, each day that it has never listed is listed, even if the day has settled. The exception is a
settled day before --source-from that has rows from files or feeders: a listing under different IDs would double it,
so the command names that day, and lists it only with --relist.

Afterwards, run "starter status DATE" for a day that failed (exit status 1), or "starter exceptions list" if there
are open exceptions (exit status 3).`

func (a *app) newBackfillCommand() *cobra.Command {
	var in run.BackfillInput
	var dryRun bool
	command := &cobra.Command{
		Use:   "backfill FROM TO",
		Short: "Run every unsettled day in a range of dates",
		Long:  backfillHelp,
		Example: `  starter backfill 2026-01-01 2026-01-31 --dry-run
  starter backfill 2026-01-01 2026-01-31 --parallel 4`,
		Args: newArgsValidator(2, 2, "two dates, FROM and TO, written as YYYY-MM-DD"),
		RunE: a.newRunE(func(ctx context.Context, args []string) (err error) {
			if in.DateRange, err = parseRange(args); err != nil {
				return err
			}
			if err := a.validateAndConnectDB(ctx, in); err != nil {
				return err
			}
			if !dryRun {
				return a.printRuns(run.BackfillDays(ctx, a.newDeployment(), in))
			}
			days, err := run.ListBackfillDays(ctx, a.newDeployment(), in)
			if err != nil {
				return err
			}
			a.logf("This is a dry run: %s would be run.", operations.FormatCount(len(days), "day"))
			return printResult(a, days, func(out *textOutput) { printDays(out, days) })
		}),
	}
	f := command.Flags()
	f.BoolVar(&dryRun, "dry-run", false, "only list the days that would be run")
	f.BoolVar(&in.Relist, "relist", false,
		"for the settled days too, "+relistHelp)
	f.IntVar(&in.Parallel, "parallel", run.DefaultParallel, "number of days to run at once")
	return command
}
