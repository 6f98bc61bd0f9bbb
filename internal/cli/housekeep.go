package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/retention"
)

const housekeepHelp = `Run housekeeping now, and wait for it. The workers also run it once a day, twelve hours
after the cutoff. It yields to runs, and has these steps, of which "starter setup" enables the two that delete:

  verify     the newest day and a fraction of the older ones, with their seals
  expire     the days that are older than --keep-statements, if they are closed and consumers have read them
  prune      the pool rows that are older than --keep-pool
  reconcile  the last --reconcile-days days with the source; it records new IDs, and applies changes
             within --auto-apply

It exits with status 1 if it fails or finds damage. Ctrl-C stops the waiting, not the housekeeping, and repeating the
command finishes whatever was interrupted. With --dry-run it only prints what it would do, and needs no worker.`

func (a *app) newHousekeepCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "housekeep",
		Short: "Verify, expire, prune and reconcile now, as the workers do once a day",
		Long:  housekeepHelp,
		Example: `  starter housekeep --dry-run
  starter housekeep`,
		Args: noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			if err := a.connectDB(ctx); err != nil {
				return err
			}
			housekeep := retention.RunHousekeeping
			if dryRun {
				housekeep = retention.PreviewHousekeeping
			}
			result, err := housekeep(ctx, a.newDeployment())
			if err != nil {
				return err
			}
			return cmp.Or(
				printResult(a, result, func(out *textOutput) { printHousekeepingResult(out, result) }),
				result.Err(),
			)
		}),
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "print the planned steps, and change nothing")
	return command
}

func printHousekeepingResult(out *textOutput, r retention.HousekeepingResult) {
	if r.Cause != "" {
		return
	}
	selectVerb := func(done, planned string) string {
		if r.DryRun {
			return "It would " + planned
		}
		return done
	}
	if r.DryRun {
		out.printLine("This is a dry run of housekeeping.")
	}
	out.printLine("%s %s.", selectVerb("Verified", "verify"), operations.FormatCount(len(r.Verified), "day"))
	if r.OverBudget > 0 {
		out.printLine("--verify-budget was exhausted before %s, which the next run verifies first.",
			operations.FormatCount(r.OverBudget, "day"))
	}
	if n := len(r.Expired); n > 0 {
		out.printLine(
			"%s %s, from %s to %s.",
			selectVerb("Expired", "expire"),
			operations.FormatCount(n, "day"),
			r.Expired[0],
			r.Expired[n-1],
		)
	} else {
		out.printLine("%s no day.", selectVerb("Expired", "expire"))
	}
	out.printLine("%s %s.", selectVerb("Pruned", "prune"), operations.FormatCount(r.Pruned, "pool row"))
	for _, days := range r.Reconciled {
		out.printLine("%s %s to %s with the source.", selectVerb("Reconciled", "reconcile"), days.First, days.Last)
	}
	if r.Applied > 0 {
		out.printLine("Stored %s that the source had added or changed.", operations.FormatCount(r.Applied, "statement"))
	}
	for _, difference := range r.Differences {
		out.printLine(`Found %s from %s on; run "starter restate show %d" to see them.`,
			operations.FormatCount(difference.Count, "difference"), difference.First, difference.Restatement)
	}
	for _, message := range slices.Concat(r.Blocked, r.Damaged) {
		out.printLine("%s %s.", message.Date, message.Text)
	}
}
