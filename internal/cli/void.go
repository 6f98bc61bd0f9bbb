package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/correct"
)

const voidHelp = `Withdraw statements, with an entry in the audit trail. Each is removed from the stored statements, and
stays in its history with your name and reason. Consumers receive a "removed" change.

ID is a statement's own ID, as "starter show" takes it. If one of them cannot be voided, none is.

A re-run never restores a voided statement. The same row, sent again, is a duplicate. A different one is a conflict,
which "starter exceptions replace" can accept. A reconciliation leaves it void, unless the source has changed it.`

func (a *app) newVoidCommand() *cobra.Command {
	var author model.Author
	command := &cobra.Command{
		Use:     "void ID... --reason TEXT",
		Short:   "Withdraw statements that should not have been recorded",
		Long:    voidHelp,
		Example: `  starter void STMT-2026-000123 --reason "it was a test posting"`,
		Args:    newArgsValidator(1, math.MaxInt, "the ID of at least one statement"),
		RunE: a.newRunE(func(ctx context.Context, ids []string) error {
			if err := operations.RequireReason(author); err != nil {
				return err
			}
			if err := a.connectDB(ctx); err != nil {
				return err
			}
			voided, err := correct.VoidStatements(ctx, a.newDeployment(), ids, author)
			if err != nil {
				return err
			}
			return printResult(a, voided, func(out *textOutput) { printVoidedStatements(out, voided) })
		}),
	}
	addAuditFlags(command, &author, requiredReasonHelp)
	return command
}

func printVoidedStatements(out *textOutput, voided []db.VoidedStatement) {
	printTable(out, voided, func(v db.VoidedStatement) []string {
		outcome := "voided"
		if v.AlreadyVoid {
			outcome = "already void"
		}
		return []string{
			v.ID, outcome, v.Date.String(), v.Account, v.Currency,
			string(v.Opening), string(v.Credits), string(v.Debits), string(v.Closing),
		}
	}, "id", "outcome", "date", "account", "currency", "opening>", "credits>", "debits>", "closing>")
	for _, v := range voided {
		if v.Method == "gone" {
			out.printLine("%s was voided as gone from the source, so a reconciliation will add it if it returns there.",
				v.ID)
		}
	}
}
