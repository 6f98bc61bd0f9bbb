package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/correct"
)

const reconcileHelp = `Check whether the stored statements still match the source. The workers query the source
again, and compare its rows with those that were recorded. A row that is new or has changed goes through the current
Processor, with the flags of its day, and the checks. No statement is changed.

FROM and TO are YYYY-MM-DD, and both are included; pass FROM alone for one day. The days may have been pruned.
Ctrl-C stops the waiting, not the reconciliation. It reports the statements that are:

  added     in the source, and not stored
  changed   stored with other content, or under another day
  gone      stored from an earlier listing, and no longer in the source on these days
  rejected  in the source, and refused by the Processor or a check

It exits with status 0 regardless of the differences, and with 1 and no result if the source fails. The result is a
restatement. Its differences fail "starter status --check" until you store them with "starter restate apply", keep the
statements as they are with "starter restate accept", or a later reconciliation finds them no more.`

func (a *app) newReconcileCommand() *cobra.Command {
	var in correct.ReconcileInput
	command := &cobra.Command{
		Use:   "reconcile FROM [TO]",
		Short: "Query the source again, and report where the stored statements differ from it",
		Long:  reconcileHelp,
		Example: `  starter reconcile 2026-01-01 2026-01-31
  starter reconcile 2026-01-15 --account ACCT-0042`,
		Args: dateRangeArgs,
	}
	command.RunE = a.newRunE(func(ctx context.Context, args []string) (err error) {
		if in.DateRange, err = parseRange(args); err != nil {
			return err
		}
		if in.Account == "" && command.Flags().Changed("account") {
			return operations.InputErrorf(
				"--account is empty; pass an account, or omit the flag to reconcile all accounts",
			)
		}
		if err := a.validateAndConnectDB(ctx, in); err != nil {
			return err
		}
		result, err := correct.ReconcileDays(ctx, a.newDeployment(), in)
		if err != nil {
			return err
		}
		if err := result.Err(); err != nil {
			return err
		}
		return a.printRestatement(ctx, result.Number)
	})
	command.Flags().StringVar(&in.Account, "account", "",
		"report on only this `account`; the source is still queried for all accounts")
	addByFlag(command, &in.Actor)
	return command
}
