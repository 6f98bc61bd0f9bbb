package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/serverconfig"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/timeouts"
)

const help = `Run a Daybook worker.

A worker records each day's financial statements in PostgreSQL, exactly once. It polls Temporal for tasks, so you
can run any number of workers, in one region or several. Run "starter setup" once to create the schema and the
daily schedule. A worker that starts before that, or while PostgreSQL or Temporal is down, waits for them.

To run custom Go code on each statement (a Processor), or to fetch statements in Go, build a custom worker
with the package daybook. See the directory examples/ledger in Daybook's repository.

With --trial, it only calls its source for one day, prints the result and exits. That stores nothing, does not turn
the source on, and needs DATABASE_URL but no Temporal.

The worker logs JSON to stderr, and runs until it receives SIGTERM or Ctrl-C. It then allows in-flight work up to
25 seconds to finish; a second signal stops it immediately. It exits with status 0 after a signal, 1 if it fails, and
2 if a flag or a variable is invalid.

Environment variables (a flag overrides its variable):
  DATABASE_URL           Daybook's PostgreSQL database, as postgres://user:password@host/database (required)
  TEMPORAL_ADDRESS       Temporal's host:port (default localhost:7233)
  TEMPORAL_NAMESPACE     the Temporal namespace; each database needs its own (default "default")
  TEMPORAL_API_KEY       an API key for Temporal, which also enables TLS. For mutual TLS, set
                         TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH instead
  DAYBOOK_SOURCE_QUERY   a SQL query that returns one day's statements from your own tables. $1 is the date, and the
                         columns have the names of those in daybook.pool, as in the example below. Once a worker has
                         started with a query, every day waits for its result. Without one, add statements with
                         "starter import", or insert them into daybook.pool
  DAYBOOK_SOURCE_URL     the PostgreSQL database that the query runs on, read-only (default $DATABASE_URL)
  DAYBOOK_WEBHOOK_URL    a URL to which alarms, such as a late or failed day, are posted as JSON. Give every worker
                         the same one. Without it, alarms appear only in the log and the metrics
  DAYBOOK_REGION, DAYBOOK_CONCURRENCY, DAYBOOK_RELEASE, DAYBOOK_LISTEN, DAYBOOK_LOG_LEVEL
                         the same as --region, --concurrency, --release, --listen and --log-level`

// examples is a format string whose argument is the program's name.
const examples = `  # Run a worker in the region "eu", with metrics and health checks on port 9464.
  export DATABASE_URL=postgres://daybook@db.example.com/daybook TEMPORAL_ADDRESS=temporal.example.com:7233
  %[1]s --region eu --listen 0.0.0.0:9464

  # Read each day's statements from a table of your own.
  export DAYBOOK_SOURCE_QUERY='SELECT id, account, currency, opening, credits, debits FROM ledger WHERE booked_on = $1'
  %[1]s --trial 2026-01-15
  %[1]s`

// The exit statuses other than 0.
const (
	exitFailed = 1
	exitUsage  = 2
)

// Main implements daybook.Main: it is [Run] with flags, environment variables, signals and an exit status.
func Main(options Options, timeoutConfig timeouts.Config) {
	status := executeCommand(
		options,
		os.Args,
		os.Stdout,
		os.Stderr,
		func(options Options, query *sqlsource.Query) error {
			ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
			context.AfterFunc(ctx, stop) // restores the default handling, so that a second signal kills the process
			return runWithQuery(ctx, options, timeoutConfig, query)
		},
	)
	if status != 0 {
		os.Exit(status)
	}
}

// executeCommand applies the command line and the environment to options, calls runWorker, and returns the exit status.
// With --trial it calls [runTrial] instead. args begins with the program's name.
func executeCommand(
	options Options, args []string, stdout, stderr io.Writer, runWorker func(Options, *sqlsource.Query) error,
) int {
	var servers serverconfig.Servers
	var level string
	var trial bool
	name, status := filepath.Base(args[0]), exitUsage
	command := &cobra.Command{
		Use:     name + " [--trial [DATE]]",
		Short:   "Run a Daybook worker",
		Long:    help,
		Example: fmt.Sprintf(examples, name),
		Version: serverconfig.FormatVersion(),
		Args: func(command *cobra.Command, args []string) error {
			if trial {
				return cobra.MaximumNArgs(1)(command, args)
			}
			return cobra.NoArgs(command, args)
		},
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, args []string) error {
			if err := applyEnvironment(command.Flags()); err != nil {
				return err
			}
			if err := options.resolveSettings(&servers, level, stderr); err != nil {
				return err
			}
			query, err := sqlsource.NewFromEnv(options.DatabaseURL)
			if err != nil {
				return err
			}
			if trial {
				err = runTrial(command.Context(), options, query, args, stdout)
			} else {
				if options.Temporal, err = servers.LoadTemporalOptions(options.Temporal); err != nil {
					return err
				}
				err = runWorker(options, query)
			}
			if !errors.Is(err, errInvalidOptions) && !errors.Is(err, db.ErrURLSetting) {
				status = exitFailed
			}
			return err
		},
	}
	servers.AddFlags(command.Flags())
	options.addFlags(command.Flags(), &level)
	command.Flags().BoolVar(&trial, "trial", false,
		"list a DATE (default: the last day that has ended) from the source, store\n"+
			"nothing, print the row count and the first few rows, and exit")
	command.SetArgs(args[1:])
	command.SetOut(stdout)

	err := command.Execute()
	if err == nil {
		return 0
	}
	message := fmt.Sprintf("%s: %v\n", name, err)
	if status == exitUsage {
		message += fmt.Sprintf("For the flags and environment variables, run \"%s --help\".\n", name)
	}
	_, _ = io.WriteString(stderr, message) // a failed write to stderr cannot be reported
	return status
}

// addFlags declares the flags that set o. The current values of o are their defaults.
func (o *Options) addFlags(flags *pflag.FlagSet, level *string) {
	flags.StringVar(&o.Region, "region", cmp.Or(o.Region, defaultRegion),
		"the `name` of this worker's region, for logs, metrics and routing by region")
	flags.IntVar(&o.Concurrency, "concurrency", cmp.Or(o.Concurrency, defaultConcurrency),
		fmt.Sprintf("maximum number of batches to process concurrently, from 1 to %d", maxConcurrency))
	flags.StringVar(&o.Release, "release", cmp.Or(o.Release, serverconfig.GetRelease()),
		"the `name` of this build, which is stored with each batch that it writes\nand shown by \"starter show\"")
	flags.StringVar(&o.Listen, "listen", o.Listen,
		"serve /metrics, /healthz and /readyz on this `host:port`; \":9464\" is\n"+
			"loopback only, and \"0.0.0.0:9464\" is every interface")
	flags.StringVar(level, "log-level", "info", "the lowest `level` to log: debug, info, warn or error")
}

// applyEnvironment sets each flag that was not given from its variable, such as --log-level from DAYBOOK_LOG_LEVEL.
func applyEnvironment(flags *pflag.FlagSet) error {
	for _, name := range []string{"region", "concurrency", "release", "listen", "log-level"} {
		variable := "DAYBOOK_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flags.Changed(name) {
			if err := flags.Set(name, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return nil
}

// resolveSettings sets the options that do not map directly to a flag: the database, the webhook and the logger.
func (o *Options) resolveSettings(servers *serverconfig.Servers, level string, log io.Writer) error {
	o.DatabaseURL = cmp.Or(servers.DatabaseURL(), o.DatabaseURL)
	o.WebhookURL = cmp.Or(os.Getenv("DAYBOOK_WEBHOOK_URL"), o.WebhookURL)

	threshold, err := zapcore.ParseLevel(level)
	if err != nil {
		return fmt.Errorf("invalid log level %.40q: expected debug, info, warn or error", level)
	}
	if o.Logger == nil {
		o.Logger = telemetry.NewLogger(log, threshold)
	}
	return nil
}
