package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/extract"
)

const consumersHelp = `Manage consumers. A consumer is a named reader of changes, such as a ledger or a data warehouse.
Daybook stores each consumer's read position, so that it receives every recorded or corrected statement.

Create one with "starter consumers add", and read its changes with "starter changes".`

const consumersAddHelp = `Create a consumer, which receives every change from now on: each statement that is recorded
or corrected, and each day that settles.

NAME is a name of your choice, such as "ledger". With --from, it first receives the days that are already recorded,
from that date on. Next, read its changes with "starter changes NAME". A day is not pruned, and does not expire,
until every consumer has read it, so drop a consumer that you no longer use.

Reading marks changes as read, so a team that reads another team's consumer makes that team miss them. With --owner,
only the members of that PostgreSQL role and operators may read it. An operator can repeat the command with --owner
to set or change the owner of an existing consumer; its read position is preserved.`

const consumersListHelp = `Show each consumer, how many changes it has not yet read, and when it last read any.

If a consumer is lagging, check the program that reads for it. If it is no longer used, run
"starter consumers drop NAME", because "starter prune" keeps every day that a consumer has not read.`

const consumersDropHelp = `Delete a consumer and its read position. No statement is changed, and
"starter prune" no longer waits for it.

NAME is a name from "starter consumers list". To start again, run "starter consumers add NAME --from DATE".`

func (a *app) newConsumersCommand() *cobra.Command {
	var subscription db.Subscription
	var author model.Author
	add := &cobra.Command{
		Use:   "add NAME",
		Short: "Create a consumer, which receives every change from now on",
		Long:  consumersAddHelp,
		Example: `  starter consumers add ledger
  starter consumers add warehouse --from 2026-01-01 --owner data_team`,
		Args: newArgsValidator(1, 1, "one NAME for the new consumer"),
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			subscription.Consumer = args[0]
			return a.updateAndPrintConsumers(ctx, func() error {
				err := a.db.InsertConsumer(ctx, subscription, author)
				if err != nil || subscription.From.IsZero() {
					return err
				}
				return extract.WarnOfExpiredDays(ctx, a.newDeployment(), subscription.From, "delivered")
			})
		}),
	}
	add.Flags().TextVar(&subscription.From, "from", subscription.From,
		"also deliver the days already recorded from this `date` on, as YYYY-MM-DD")
	add.Flags().Func("owner", "let only the members of this PostgreSQL `role`, and operators, read it",
		func(role string) error {
			if subscription.Owner = role; role == "" { // for example, from an unset shell variable
				return errors.New("role name must not be empty")
			}
			return nil
		})
	listCommand := &cobra.Command{
		Use:     "list",
		Short:   "Show each consumer and its lag",
		Long:    consumersListHelp,
		Example: `  starter consumers list`,
		Args:    noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			return a.updateAndPrintConsumers(ctx, func() error { return nil })
		}),
	}
	drop := &cobra.Command{
		Use:     "drop NAME",
		Short:   "Delete a consumer that is no longer used",
		Long:    consumersDropHelp,
		Example: `  starter consumers drop ledger`,
		Args:    newArgsValidator(1, 1, `one consumer's NAME, as shown by "starter consumers list"`),
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			return a.updateAndPrintConsumers(ctx,
				func() error { return a.db.DeleteConsumer(ctx, args[0], author) })
		}),
	}
	addAuditFlags(add, &author, optionalReasonHelp)
	addAuditFlags(drop, &author, optionalReasonHelp)
	return addSubcommands(&cobra.Command{
		Use:   "consumers",
		Short: "Add, list and drop the named readers of changes",
		Long:  consumersHelp,
		Example: `  starter consumers add ledger --from 2026-01-01
  starter consumers list`,
	}, add, listCommand, drop)
}

// updateAndPrintConsumers calls update, and then prints the list of consumers.
func (a *app) updateAndPrintConsumers(ctx context.Context, update func() error) error {
	if err := a.connectDB(ctx); err != nil {
		return err
	}
	defer a.newDeployment().ReportLockWaits(ctx)()
	if err := update(); err != nil {
		return err
	}
	consumers, err := a.db.ListConsumers(ctx)
	if err != nil {
		return err
	}
	if len(consumers) == 0 {
		a.logf(`There are no consumers. To create one, run "starter consumers add NAME".`)
	}
	return printResult(a, consumers, func(out *textOutput) {
		printTable(out, consumers, func(c db.Consumer) []string {
			return []string{
				c.Name, formatInt(c.Lag), formatOptionalTimestamp(c.BehindSince), formatOptionalTimestamp(c.ReadAt),
				c.FromDate.String(), c.SubscribedBy, c.Owner,
			}
		}, "consumer", "unread changes>", "behind since", "last read", "start date", "added by", "owner")
	})
}
