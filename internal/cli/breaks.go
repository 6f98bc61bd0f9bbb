package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
)

const breaksHelp = `List and accept continuity breaks. A break is a statement whose opening balance is not its account's
previous closing balance, usually because a statement was skipped or is wrong.

Request the missing or corrected statement. If the break is legitimate, as for an account that was reopened, accept it.`

const breaksListHelp = `Show a day's continuity breaks as they were last checked, and who accepted any of them and why.

DATE is YYYY-MM-DD, and defaults to the last day that has ended. To recheck the day, run
"starter verify DATE --continuity".`

const breaksAcceptHelp = `Accept continuity breaks that are legitimate, so that they no longer fail
"starter status --check --strict" or "starter verify --continuity". No statement is changed.

DATE is YYYY-MM-DD, and each ID is from "starter breaks list DATE". Give --all instead of IDs to accept every break
of that day. A break is reopened if the balance difference changes.`

func (a *app) newBreaksCommand() *cobra.Command {
	return addSubcommands(&cobra.Command{
		Use:   "breaks",
		Short: "List continuity breaks, and accept those that are legitimate",
		Long:  breaksHelp,
		Example: `  starter breaks list 2026-01-15
  starter breaks accept 2026-01-15 STMT-2026-000123 --reason "the account was reopened"`,
	}, a.newBreaksListCommand(), a.newBreaksAcceptCommand())
}

func (a *app) newBreaksListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list [DATE]",
		Short:   "Show a day's continuity breaks, open and accepted",
		Long:    breaksListHelp,
		Example: `  starter breaks list 2026-01-15`,
		Args:    optionalDateArg,
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			date, err := a.connectAndResolveDate(ctx, args)
			if err != nil {
				return err
			}
			breaks, err := check.ListBreaks(ctx, a.newDeployment(), date)
			if err != nil {
				return err
			}
			if len(breaks) == 0 {
				a.logf("No continuity break is known for %s.", date)
			}
			return printResult(a, breaks, func(out *textOutput) { printBreaks(out, breaks) })
		}),
	}
}

func (a *app) newBreaksAcceptCommand() *cobra.Command {
	var in check.AcceptBreaksInput
	command := &cobra.Command{
		Use:   "accept DATE (ID... | --all) --reason TEXT",
		Short: "Accept legitimate breaks, and record that in the audit trail",
		Long:  breaksAcceptHelp,
		Example: `  starter breaks accept 2026-01-15 STMT-2026-000123 --reason "the account was reopened"
  starter breaks accept 2026-01-15 --all --reason "balances were carried over from the old ledger"`,
		Args: newArgsValidator(1, math.MaxInt, "a DATE written as YYYY-MM-DD, followed by IDs or --all"),
		RunE: a.newRunE(func(ctx context.Context, args []string) (err error) {
			if in.Date, err = parseDate(args); err != nil {
				return err
			}
			in.IDs = args[1:]
			if err := a.validateAndConnectDB(ctx, in); err != nil {
				return err
			}
			result, err := check.AcceptBreaks(ctx, a.newDeployment(), in)
			if err != nil {
				return err
			}
			return printResult(a, result, func(out *textOutput) {
				accepted := operations.FormatCount(result.Accepted, "break")
				out.printLine("%s: accepted %s, leaving %d open.", result.Date, accepted, result.Open)
			})
		}),
	}
	command.Flags().BoolVar(&in.All, "all", false, "accept every open break of the day, instead of naming IDs")
	addAuditFlags(command, &in.Author, requiredReasonHelp)
	return command
}

func printBreaks(out *textOutput, breaks []db.Break) {
	printTable(out, breaks, func(b db.Break) []string {
		accepted := ""
		if b.AcceptedAt != nil {
			accepted = "by " + b.AcceptedBy + ": " + b.AcceptedReason
		}
		return []string{
			b.ID, b.Account, b.Currency, b.Opening,
			formatOptionalText(b.PreviousClosing), b.PreviousDate.String(), formatOptionalText(b.PreviousID), accepted,
		}
	}, "id", "account", "currency", "opening>", "previous closing>", "previous date", "previous id", "accepted")
}
