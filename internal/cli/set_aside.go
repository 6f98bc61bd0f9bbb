package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/correct"
)

const setAsideHelp = `Dismiss the pool rows that are waiting for future days, such as rows with a mistyped year. They
become closed exceptions, so they stay in the audit trail but are never recorded as statements.

FROM and TO are YYYY-MM-DD, and must be after the current day; "starter status --check" names days that are far in
the future. Give FROM alone for one day. A range skips any day whose size was declared with "starter expect".

Count the rows first with --dry-run. Afterwards, import the statements again with the correct date.`

func (a *app) newSetAsideCommand() *cobra.Command {
	var in correct.QuarantineInput
	command := &cobra.Command{
		Use:   "set-aside FROM [TO] --reason TEXT",
		Short: "Dismiss rows that were dated in the future by mistake",
		Long:  setAsideHelp,
		Example: `  starter exceptions set-aside 2062-01-01 2062-12-31 --dry-run
  starter exceptions set-aside 2062-01-15 --reason "the year was mistyped"`,
		Args: dateRangeArgs,
		RunE: a.newRunE(func(ctx context.Context, args []string) (err error) {
			if in.DateRange, err = parseRange(args); err != nil {
				return err
			}
			if err := a.validateAndConnectDB(ctx, in); err != nil {
				return err
			}
			days, err := correct.QuarantineRows(ctx, a.newDeployment(), in)
			if days == nil {
				return err
			}
			verb := "set aside"
			if in.DryRun {
				verb = "would set aside"
			}
			return cmp.Or(printResult(a, days, func(out *textOutput) {
				for _, d := range days {
					out.printLine("%s: %s %s.", d.Date, verb, operations.FormatCount(d.Rows, "row"))
				}
			}), err)
		}),
	}
	addAuditFlags(command, &in.Author, requiredReasonHelp)
	command.Flags().BoolVar(&in.DryRun, "dry-run", false, "only count the rows; needs no --reason")
	return command
}
