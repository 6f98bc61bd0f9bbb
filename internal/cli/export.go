package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/export"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/extract"
)

const exportHelp = `Write recorded statements to stdout, as CSV or JSON Lines.

Give a DATE (YYYY-MM-DD) for one day, --from and --to for a range, or --account for one account, which can be combined
with either. A warning is printed on stderr if a day is not settled, and so may be incomplete, or has expired. The CSV
is safe to open in a spreadsheet, and "starter import" reads both formats back.

To keep another system up to date, including later corrections, use "starter changes" instead.`

func (a *app) newExportCommand() *cobra.Command {
	var format string
	var in extract.StatementsInput
	command := &cobra.Command{
		Use:   "export [DATE]",
		Short: "Write the statements of a day, a range or an account as CSV or JSON Lines",
		Long:  exportHelp,
		Example: `  starter export 2026-01-15 > statements.csv
  starter export --from 2026-01-01 --to 2026-01-31 --account ACCT-7 --format jsonl`,
		Args: optionalDateArg,
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			if a.jsonOutput {
				format = "jsonl"
			}
			writer, err := export.NewWriter(a.stdout, format)
			if err != nil {
				return operations.InputErrorf("--format: %w", err)
			}
			if in.Date, err = parseDate(args); err != nil {
				return err
			}
			if err := a.validateAndConnectDB(ctx, in); err != nil {
				return err
			}
			if err := extract.WriteStatements(ctx, a.newDeployment(), in, writer.Write); err != nil {
				return err
			}
			return writer.Flush()
		}),
	}
	f := command.Flags()
	f.TextVar(&in.From, "from", in.From, "first `date` to export, as YYYY-MM-DD")
	f.TextVar(&in.To, "to", in.To, "last `date` to export, as YYYY-MM-DD")
	f.StringVar(&in.Account, "account", "", "export only the statements of this `account`")
	f.StringVar(&format, "format", "csv", "output `format`, \"csv\" or \"jsonl\"; --json also selects jsonl")
	return command
}
