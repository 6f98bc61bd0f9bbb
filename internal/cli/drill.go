package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/demo/incident"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/operations"
)

const drillHelp = `Reproduce the two failures that Daybook is built to prevent, first in a conventional design that
has them and then in Daybook, and compare the counts:

  - Several regions, whose clocks differ, start the same day. A lock that the first has already released does not
    stop the others, so the day runs more than once.
  - A worker stalls, resumes after a newer run has finished, and writes its stale results.

It starts temporary PostgreSQL and Temporal servers on this machine, and does not access your deployment. It exits
with status 0 if all of Daybook's counts are correct. To see a normal day next, run "starter demo".`

func (a *app) newDrillCommand() *cobra.Command {
	var skew time.Duration
	var statementCount int
	command := &cobra.Command{
		Use:   "drill",
		Short: "Reproduce two classic failures on this machine, with and without Daybook",
		Long:  drillHelp,
		Example: `  starter drill
  starter drill --skew 2s --statements 200`,
		Args: noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			if skew < 0 || skew > time.Minute {
				return operations.InputErrorf("--skew must be between 0s and 1m, got %s", skew)
			}
			if statementCount < 1 {
				return operations.InputErrorf("--statements must be at least 1, got %d", statementCount)
			}
			workers := daybook.Options{Logger: zap.NewNop()}
			return a.withLocalStack(ctx, localstack.Options{}, workers, func(stack *localstack.Stack) error {
				observations, err := a.runDrill(ctx, stack, skew, statementCount)
				if err != nil {
					return err
				}
				if observations[0].Old == observations[0].Expected {
					a.logf("The race on the old design's lock did not occur in this run. Try a larger --skew.")
				}
				err = printResult(a, observations, func(out *textOutput) {
					printTable(out, observations, func(o incident.Observation) []string {
						return []string{
							o.Incident,
							o.Metric,
							formatInt(o.Old),
							formatInt(o.Daybook),
							formatInt(o.Expected),
						}
					}, "incident", "metric", "old design>", "daybook>", "expected>")
				})
				if slices.ContainsFunc(
					observations,
					func(o incident.Observation) bool { return o.Daybook != o.Expected },
				) {
					return errors.New("one of Daybook's counts differs from the expected count; " +
						"this is a bug in Daybook, so please report it with the table above")
				}
				return err
			})
		}),
	}
	command.Flags().DurationVar(&skew, "skew", 500*time.Millisecond,
		"how far each region's clock is behind the previous region's, up to 1m")
	command.Flags().IntVar(&statementCount, "statements", 1000, "number of statements to generate")
	return command
}

func (a *app) runDrill(
	ctx context.Context, stack *localstack.Stack, skew time.Duration, statementCount int,
) ([]incident.Observation, error) {
	date, err := a.connectAndResolveDate(ctx, nil)
	if err != nil {
		return nil, err
	}
	starter, err := a.newDeployment().NewStarter(ctx)
	if err != nil {
		return nil, err
	}
	return incident.RunAll(ctx, incident.Options{
		DatabaseURL: stack.Postgres.URL("daybook"),
		Starter:     starter,
		Pool:        sample.Pool{Date: date, Statements: statementCount},
		RegionCount: len(localstack.Regions),
		Skew:        skew,
		Logf:        a.logf,
	})
}
