package daybook

import (
	"context"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/internal/worker"
	"github.com/daybook/daybook/statement"
)

// Options configure a worker. Only DatabaseURL is required.
//
// [Run] uses the options unchanged. With [Main], the flag or the environment variable in parentheses after a field's
// description overrides that field.
type Options struct {
	// Source lists each day's statements. Set it if Daybook should fetch them from your own system. Once a worker with
	// a Source has started, no day settles until it has been listed; "starter setup --source=false" disables that
	// requirement. With [Main], you can instead set DAYBOOK_SOURCE_QUERY to a SQL query, but not both. Run the
	// worker with --trial to call its Source without storing anything.
	//
	// Defaults to nil, which is sufficient if the pool is filled only from files or by SQL.
	Source statement.Source
	// Processor runs on every batch before it is validated and recorded. Set it to populate, modify or reject
	// statements. Once a worker with a Processor has started, workers without one cannot write and exit; "starter setup
	// --processor=false" disables that requirement.
	//
	// Defaults to nil, which records statements from the pool unchanged.
	Processor statement.Processor
	// Region identifies this worker in receipts, logs and metrics. With "starter setup --routing region", statements
	// with the same region are preferentially routed to this worker. Set it if you run workers in more than one region.
	// It may contain up to 63 letters, digits, "_", "." and "-". (--region, DAYBOOK_REGION)
	//
	// Defaults to "default".
	Region string
	// Release identifies this build of the worker. It is stored with each batch that the worker writes, and "starter
	// show" prints it. Set it to use a custom build identifier, such as an image tag. It may contain up to 200 bytes of
	// printable text. (--release, DAYBOOK_RELEASE)
	//
	// Defaults to the main module's path and version, as recorded by the Go toolchain.
	Release string
	// DatabaseURL is the connection URL of the PostgreSQL database that "starter setup" has prepared.
	// (--database-url, DATABASE_URL)
	//
	// It is required, and has no default.
	DatabaseURL string
	// Temporal configures the Temporal client. Set it for another address or namespace, for credentials, or for
	// tracing: its Interceptors also apply to workflows and activities. The worker overwrites the logger, the metrics
	// handler and the identity. Run the worker with --help for the flags and variables that override it.
	//
	// Defaults to the Temporal SDK's defaults: the namespace "default" at localhost:7233.
	Temporal client.Options
	// Concurrency is the maximum number of batches that the worker processes concurrently, from 1 to 1000. Increase it
	// if the Processor or the network is slow and PostgreSQL has unused capacity. Memory usage and the number of
	// database connections grow with it. (--concurrency, DAYBOOK_CONCURRENCY)
	//
	// Defaults to 2.
	Concurrency int
	// Listen is the address on which the worker serves /metrics, /healthz and /readyz. Set it to monitor the worker.
	// An address with no host, such as ":9464", listens on loopback only; use "0.0.0.0:9464" to accept connections
	// from other machines. (--listen, DAYBOOK_LISTEN)
	//
	// Defaults to "", which disables the HTTP server.
	Listen string
	// WebhookURL receives each alarm as JSON in a POST request. Set it to be notified when a day needs attention.
	// (DAYBOOK_WEBHOOK_URL)
	//
	// Defaults to "", which sends no alarms.
	WebhookURL string
	// Logger receives the logs of the worker and of the Temporal SDK. Set it to send them to your program's own
	// logger; --log-level then has no effect.
	//
	// Defaults to a logger that writes JSON to stderr, at level info.
	Logger *zap.Logger
}

// Main runs a worker as a command, and is the only call that a worker's main function needs. It reads flags and
// environment variables, and runs until SIGTERM or SIGINT. It then waits for in-flight work to finish and returns; a
// second signal terminates the process immediately. With --trial [DATE], it only prints a trial listing of its source,
// which stores nothing and needs no Temporal.
//
// Main exits the process with status 1 if the worker fails, and with status 2 if a flag or an option is invalid.
func Main(options Options) { worker.Main(worker.Options(options), timeouts.NewDefaultConfig()) }

// Run runs a worker inside your own program. It first waits until PostgreSQL, the schema and Temporal are available.
// When ctx is done, it waits for in-flight work to finish and returns nil. It returns an error if an option is invalid
// or the worker fails permanently.
func Run(ctx context.Context, options Options) error {
	return worker.Run(ctx, worker.Options(options), timeouts.NewDefaultConfig())
}
