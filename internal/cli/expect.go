package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/ingest"
)

const expectHelp = `Declare how many statements a day should have, so that an alarm is raised if some do not arrive.

DATE is YYYY-MM-DD, and COUNT is the number of statements. If fewer have arrived when the day is run, an alarm is
raised and "starter status --check" reports the day as short. Import the rest or, if no more will come, give
--acknowledge instead of COUNT to accept the day as it is.

A day with no declared size is compared with the same weekday in the four weeks before. A COUNT, or --acknowledge,
replaces that comparison.`

func (a *app) newExpectCommand() *cobra.Command {
	var acknowledge bool
	var author model.Author
	command := &cobra.Command{
		Use:   "expect DATE [COUNT]",
		Short: "Declare how many statements a day should have, or accept that it has fewer",
		Long:  expectHelp,
		Example: `  starter expect 2026-01-15 120000
  starter expect 2026-01-15 --acknowledge --reason "one branch was closed"`,
		Args: newArgsValidator(1, 2, "a DATE written as YYYY-MM-DD, followed by a COUNT or --acknowledge"),
		RunE: a.newRunE(func(ctx context.Context, args []string) (err error) {
			if acknowledge == (len(args) == 2) {
				return operations.InputErrorf("exactly one of COUNT and --acknowledge is required; after the date, " +
					"pass the number of statements to expect, or --acknowledge to accept those that have arrived")
			}
			var count int64
			if !acknowledge {
				if count, err = strconv.ParseInt(args[1], 10, 64); err != nil || count < 0 {
					return operations.InputErrorf(
						"invalid statement count %.40q: expected a non-negative integer",
						args[1],
					)
				}
			}
			date, err := a.connectAndResolveDate(ctx, args)
			if err != nil {
				return err
			}
			var day model.Day
			if acknowledge {
				day, count, err = ingest.AcknowledgeShortfall(ctx, a.newDeployment(), date, author)
			} else {
				day, err = ingest.SetExpectedCount(ctx, a.newDeployment(), date, count, author)
			}
			if err != nil {
				return err
			}
			return printResult(a, day, func(out *textOutput) {
				out.printLine(
					"%s expects %s, with %d still to arrive.",
					date,
					operations.FormatCount(count, "statement"),
					day.Shortfall,
				)
			})
		}),
	}
	command.Flags().BoolVar(&acknowledge, "acknowledge", false,
		"expect only the statements that have arrived, so that the day is no longer reported as short")
	addAuditFlags(command, &author, optionalReasonHelp)
	return command
}
