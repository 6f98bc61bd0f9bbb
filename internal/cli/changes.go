package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/operations/extract"
)

const changesHelp = `Write the changes that a consumer has not yet read to stdout, one JSON object on each line. A
change is a statement that was recorded or corrected, or a day that settled.

CONSUMER is a name from "starter consumers list"; create one first with "starter consumers add". Changes are marked
as read after they have been written, so the next call continues where this one stopped. If the command is killed,
the last page may be written again, so the receiving program should ignore an ID and version that it already has.

To inspect the changes without marking them, run "SELECT * FROM daybook.peek_changes('CONSUMER')" in psql.`

func (a *app) newChangesCommand() *cobra.Command {
	var in extract.ChangesInput
	command := &cobra.Command{
		Use:   "changes CONSUMER",
		Short: "Write a consumer's unread changes as JSON Lines, and mark them as read",
		Long:  changesHelp,
		Example: `  starter changes ledger >> changes.jsonl
  starter changes ledger --follow`,
		Args: newArgsValidator(1, 1, `one CONSUMER, a name from "starter consumers list"`),
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			in.Consumer = args[0]
			if err := a.validateAndConnectDB(ctx, in); err != nil {
				return err
			}
			return extract.WriteChanges(
				ctx,
				a.newDeployment(),
				in,
				func() extract.PageWriter { return &lineWriter{output: a.stdout} },
			)
		}),
	}
	f := command.Flags()
	f.BoolVar(&in.Follow, "follow", false, "keep waiting for new changes until Ctrl-C, even if PostgreSQL restarts")
	f.IntVar(&in.PageSize, "page", 10_000, "maximum changes to write before marking them as read")
	return command
}
