package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/serverconfig"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/statement"
)

// app holds the state of one invocation: the global flags, the streams and the connections. Connections are opened
// lazily, so each command connects only to the servers that it uses.
type app struct {
	servers        serverconfig.Servers
	jsonOutput     bool
	stdin          io.Reader
	stdout, stderr io.Writer
	// ownsProcess is true under [Main]. Only then may a command change process-wide state, such as the environment.
	ownsProcess bool
	// parsed is true once cobra has accepted the command line. Any earlier error is a usage error.
	parsed bool

	db       *db.DB
	temporal operations.Temporal
}

// maxConnections is the size of the database connection pool.
const maxConnections = 8

// newRunE adapts body to a cobra RunE function, and records that the command line was parsed.
func (a *app) newRunE(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		a.parsed = true
		return body(command.Context(), args)
	}
}

// newDateChangeRunE returns the RunE function of a command that takes DATE and requires --reason.
func (a *app) newDateChangeRunE(
	author *model.Author, change func(context.Context, statement.Date) error,
) func(*cobra.Command, []string) error {
	return a.newRunE(func(ctx context.Context, args []string) error {
		if err := operations.RequireReason(*author); err != nil {
			return err
		}
		date, err := a.connectAndResolveDate(ctx, args)
		if err != nil {
			return err
		}
		return change(ctx, date)
	})
}

// newDeployment returns an [operations.Deployment]. Call it after [app.connectDB], unless the operation does not use
// the database.
func (a *app) newDeployment() operations.Deployment {
	return operations.Deployment{
		DB:       a.db,
		Connect:  a.connectTemporal,
		Report:   func(message string) { a.logf("%s", message) },
		WatchRun: a.printProgress,
	}
}

// applicationNameCount is the number of calls to [newApplicationName] in this process.
var applicationNameCount atomic.Int64

// newApplicationName returns a unique application_name for one invocation, which filters pg_stat_activity by that name
// to find its own lock waits. The name is "daybook starter PID", with the suffix "-N" from the second call on.
func newApplicationName() string {
	name := fmt.Sprint("daybook starter ", os.Getpid())
	if sequence := applicationNameCount.Add(1); sequence > 1 {
		name += fmt.Sprint("-", sequence)
	}
	return name
}

// openDB sets a.db without contacting the server.
func (a *app) openDB() (err error) {
	if a.db != nil {
		return nil
	}
	if a.db, err = db.OpenWithApplicationName(
		newApplicationName(),
		a.servers.DatabaseURL(),
		maxConnections,
	); err != nil {
		return operations.InputError{Err: err}
	}
	return nil
}

// connectDB sets a.db, and checks that the schema version is compatible with this program.
func (a *app) connectDB(ctx context.Context) error {
	if err := a.openDB(); err != nil {
		return err
	}
	return addConnectionHint(a.db.CheckSchema(ctx))
}

// addConnectionHint appends troubleshooting advice to a PostgreSQL connection error. It returns other errors unchanged.
func addConnectionHint(err error) error {
	if db.IsConnectError(err) {
		return fmt.Errorf("%w\nCheck DATABASE_URL (or --database-url), and that PostgreSQL is running", err)
	}
	return err
}

// validateAndConnectDB validates input before it calls [app.connectDB], so that invalid input is reported even if the
// database is unavailable.
func (a *app) validateAndConnectDB(ctx context.Context, input interface{ Validate() error }) error {
	if err := input.Validate(); err != nil {
		return err
	}
	return a.connectDB(ctx)
}

// connectAndResolveDate calls [app.connectDB] for a command that takes [DATE]. It returns the date in args or, if args
// is empty, the last day that has ended.
func (a *app) connectAndResolveDate(ctx context.Context, args []string) (statement.Date, error) {
	date, err := parseDate(args)
	if err != nil {
		return date, err
	}
	if err := a.connectDB(ctx); err != nil {
		return date, err
	}
	return a.newDeployment().ResolveDate(ctx, date)
}

// connectTemporal returns a.temporal, and dials the server on the first call.
func (a *app) connectTemporal(ctx context.Context) (operations.Temporal, error) {
	if a.temporal.Client != nil {
		return a.temporal, nil
	}
	options, err := a.servers.LoadTemporalOptions(client.Options{})
	if err != nil {
		return operations.Temporal{}, operations.InputError{Err: err}
	}
	err = a.dialTemporal(ctx, options)
	return a.temporal, err
}

func (a *app) dialTemporal(ctx context.Context, options client.Options) error {
	options.Logger = telemetry.NewTemporalLogger(zap.NewNop())
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	connection, err := client.DialContext(ctx, options)
	if err != nil {
		return fmt.Errorf(
			"cannot reach Temporal at %s: %w; check TEMPORAL_ADDRESS (or --address), and that it is running",
			options.HostPort,
			err,
		)
	}
	a.temporal = operations.Temporal{Client: connection, Namespace: options.Namespace}
	return nil
}

func (a *app) closeConnections() {
	if a.temporal.Client != nil {
		a.temporal.Client.Close()
	}
	if a.db != nil {
		a.db.Close()
	}
	a.temporal, a.db = operations.Temporal{}, nil
}
