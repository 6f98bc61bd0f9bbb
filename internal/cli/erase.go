package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/retention"
)

const eraseHelp = `Erase the details of an account's statements, or of one ID, from every table: the pool, statements,
versions, exceptions and previewed changes. Stored error texts are erased too, since they may quote details. IDs,
accounts and figures are kept, so the books and their seals are unchanged, and it works on closed days.

--account covers the IDs that the account has now. Whatever is sent with those IDs later is stored without details.
Consumers receive a "replaced" change with no details, so that they can erase their own copies.

If those IDs have waiting rows, open exceptions or damaged statements, nothing is erased: the command lists the
blockers, and exits with status 1. It yields to runs, and is safe to interrupt and to repeat.

It cannot be undone, and it cannot reach backups, the WAL or logs: see docs/erasure.md. Without --apply, the command
only counts. Check those counts, and then repeat the command with --apply.`

func (a *app) newEraseCommand() *cobra.Command {
	var in retention.EraseInput
	command := &cobra.Command{
		Use:   "erase",
		Short: "Erase the details of an account's statements or of one ID; a dry run unless you give --apply",
		Long:  eraseHelp,
		Example: `  starter erase --account ACCT-0042
  starter erase --account ACCT-0042 --reason "erasure request 2026-118" --apply`,
		Args: noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			if err := a.validateAndConnectDB(ctx, in); err != nil {
				return err
			}
			result, err := retention.EraseDetails(ctx, a.newDeployment(), in)
			if err != nil {
				return err
			}
			return cmp.Or(
				printResult(a, result, func(out *textOutput) { printEraseResult(out, result) }),
				result.Err(),
			)
		}),
	}
	f := command.Flags()
	f.StringVar(&in.Account, "account", "", "erase the details of this `account`'s statements")
	f.StringVar(&in.ID, "id", "", "erase the details of the statement with this `ID`")
	f.BoolVar(&in.Apply, "apply", false, "erase the details, rather than only counting them")
	addAuditFlags(command, &in.Author,
		"reason `text`, which the audit trail retains: do not quote the details (required with --apply)")
	return command
}

func printEraseResult(out *textOutput, r retention.EraseResult) {
	ids := operations.FormatCount(r.IDs, "ID")
	switch {
	case r.Applied:
		out.printLine("The details of %s are erased. They were stored in these tables.", ids)
	case len(r.Problems) > 0:
		out.printLine("The details of %s cannot be erased yet.", ids)
	default:
		out.printLine("This is a dry run: --apply would erase the details of %s.", ids)
	}
	printTable(out, r.TableCounts, func(place db.TableCount) []string {
		return []string{place.Table, formatInt(place.Rows), formatInt(place.WithDetails)}
	}, "table", "rows>", "with details>")
	if otherIDs := r.OtherAccountsIDs; len(otherIDs) > 0 {
		out.printParagraph("This includes %s whose statement is now another account's, such as %s.",
			operations.FormatCount(len(otherIDs), "ID"), otherIDs[0])
	}
	for _, problem := range r.Problems {
		out.printParagraph("%s %s", problem.Date, problem.Text)
	}
}
