package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/closing"
	"github.com/daybook/daybook/internal/operations/ingest"
	"github.com/daybook/daybook/internal/operations/run"
	"github.com/daybook/daybook/statement"
)

// demoResult is the outcome of the demo, as queried from Temporal and PostgreSQL.
type demoResult struct {
	StartRequests []startRequest `json:"triggers,omitempty"`
	Executions    int            `json:"executions,omitempty"`
	Days          run.Results    `json:"days"`
	Totals        []model.Total  `json:"totals"`
	Exceptions    []db.Exception `json:"exceptions"`
	Seconds       float64        `json:"seconds"`
	// Reconciled is the result of the reconciliation that detected the backdated posting.
	Reconciled *db.RestatementReport `json:"reconciled,omitempty"`
	// Restated counts the statements that the restatement corrected. Delivered counts the changes that the consumer
	// read.
	Restated  int64             `json:"restated,omitempty"`
	Delivered demo.ChangeCounts `json:"delivered,omitzero"`
	// Closed is the result of closing the generated day. Exceptions is queried before the day is closed.
	Closed *closing.Result  `json:"closed,omitempty"`
	Stack  *serverAddresses `json:"stack,omitempty"`
}

// startRequest is one region's request to start the day, with its outcome.
type startRequest struct {
	Region   string             `json:"region"`
	Decision model.StartOutcome `json:"decision"`
}

const demoHelp = `Run a demonstration of Daybook, with no configuration. The demo starts temporary PostgreSQL and
Temporal servers and three regions' workers on this machine, and removes them afterwards. The first use may take a few
minutes to install the servers. DATABASE_URL and the other connection settings are ignored.

With no FILE, it generates a day's statements including a few invalid ones, starts that day from four regions,
finds a backdated posting by reconciling, corrects a few statements, closes the day, and checks that each statement was
recorded exactly once. With FILEs, it imports them as "starter import" does, and runs every day in them.

Add --keep to inspect the result in Temporal's web UI. Next, try "starter dev" for servers that keep their data.`

func (a *app) newDemoCommand() *cobra.Command {
	var fileFlags importFlags
	var keep bool
	var statementCount int
	command := &cobra.Command{
		Use:   "demo [FILE...]",
		Short: "Try Daybook on temporary local servers, with generated statements or your own files",
		Long:  demoHelp,
		Example: `  starter demo
  starter demo --statements 1000 --keep
  starter demo statements.csv`,
		RunE: a.newRunE(func(ctx context.Context, paths []string) error {
			if statementCount < 1 {
				return operations.InputErrorf("--statements must be at least 1, got %d", statementCount)
			}
			for _, path := range paths { // check these first, because the servers may take minutes to install
				if _, err := os.Stat(path); err != nil && path != "-" {
					return operations.InputErrorf("%w; check the file's path and permissions", err)
				}
			}
			yesterday := statement.DateOf(time.Now()).AddDays(-1)
			ledger := &demo.Ledger{
				Date: yesterday, Statements: statementCount, Duplicates: 5, Conflicts: 3, Invalid: 2,
			}
			workers := daybook.Options{Logger: zap.NewNop()}
			if len(paths) == 0 {
				workers.Source, workers.Processor = ledger.List, statement.Each(demo.RefundFee)
			}
			return a.withLocalStack(ctx, localstack.Options{}, workers, func(stack *localstack.Stack) (err error) {
				var result demoResult
				var resultErr error
				if len(paths) > 0 {
					resultErr, err = a.runFileDemo(ctx, &result, paths, fileFlags)
				} else {
					resultErr, err = a.runGeneratedDemo(ctx, &result, ledger)
				}
				if err != nil {
					return err
				}
				if keep {
					result.Stack = new(getServerAddresses(stack))
				}
				if err := printResult(a, result, result.printText); err != nil {
					return err
				}
				if keep {
					a.waitForInterrupt(ctx)
					return nil
				}
				return resultErr
			})
		}),
	}
	fileFlags.addFlags(command)
	command.Flags().BoolVar(&keep, "keep", false, "keep the servers running until Ctrl-C, and print their addresses")
	command.Flags().IntVar(&statementCount, "statements", 100_000,
		"number of statements to generate, if no FILE is given")
	return command
}

// runFileDemo imports the files at paths and runs their days. resultErr is the error to return after result has been
// printed. A non-nil err means that there is no result to print.
func (a *app) runFileDemo(
	ctx context.Context, result *demoResult, paths []string, fileFlags importFlags,
) (resultErr, err error) {
	in, err := fileFlags.buildInput(paths, a.stdin)
	if err != nil {
		return nil, err
	}
	files, err := ingest.ImportFiles(ctx, a.newDeployment(), in)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		a.logf("%s (%s): imported %s", file.File, file.Format, operations.FormatCount(file.Statements, "statement"))
	}
	dates := ingest.ListDates(files)
	startTime := time.Now()
	// Run the days sequentially, so that the earlier day records an ID that occurs on two days.
	if result.Days, err = run.ExecuteDays(
		ctx,
		a.newDeployment(),
		dates,
		model.StartInput{},
		1,
	); err != nil ||
		len(dates) == 0 {
		return nil, err
	}
	result.Seconds = time.Since(startTime).Seconds()
	return result.Days.Err(), a.loadTotalsAndExceptions(ctx, result, dates[0], dates[len(dates)-1])
}

// loadTotalsAndExceptions sets the totals of the days from first to last, and the first 20 open exceptions, in result.
func (a *app) loadTotalsAndExceptions(ctx context.Context, result *demoResult, first, last statement.Date) (err error) {
	if result.Totals, err = a.db.GetTotals(ctx, first, last); err != nil {
		return err
	}
	result.Exceptions, err = a.db.ListExceptions(ctx, statement.Date{}, false, 20)
	return err
}

func (d demoResult) printText(out *textOutput) {
	printTable(out, d.StartRequests, func(t startRequest) []string {
		return []string{t.Region, string(t.Decision)}
	}, "start requested by", "result")
	printDays(out, d.Days.ListDays())
	printTotals(out, d.Totals)
	printExceptions(out, d.Exceptions)
	var sum model.Counts
	for _, r := range d.Days {
		sum.Recorded += r.Recorded
		sum.Duplicates += r.Duplicates
		sum.Exceptions += r.Exceptions
	}
	out.printLine("")
	if d.Executions > 0 {
		out.printLine("Workflow executions in Temporal: %d.", d.Executions)
	}
	out.printLine(
		"%d recorded, %s and %s in %.1f s.",
		sum.Recorded,
		operations.FormatCount(sum.Duplicates, "duplicate"),
		operations.FormatCount(sum.Exceptions, "exception"),
		d.Seconds,
	)
	if d.Reconciled != nil {
		printReconciliationSummary(out, *d.Reconciled)
	}
	if c := d.Delivered; c.Recorded > 0 {
		out.printLine("%d restated. The consumer received %s, %s, and %s that the day had settled.", d.Restated,
			operations.FormatCount(c.Recorded, "recorded statement"), operations.FormatCount(c.Replaced, "correction"),
			operations.FormatCount(c.Settled, "notice"))
	}
	if d.Closed != nil {
		out.printLine("The exceptions were then dismissed, and the books closed through %s.", d.Closed.ClosedThrough)
		out.printLine("The seal is %s", d.Closed.Seal)
	}
	if d.Stack != nil {
		out.printLine("")
		d.Stack.printText(out)
	}
}
