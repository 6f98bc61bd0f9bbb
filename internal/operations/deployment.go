package operations

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/timeouts"
)

// Deployment holds the connections and callbacks through which operations access one installation of Daybook.
type Deployment struct {
	// DB must have the current schema, except for setup and doctor. The schedule operations do not use it.
	DB *db.DB
	// Connect returns the connection to Temporal. It is lazy because many operations must work while Temporal is down.
	// It may be called repeatedly and should reuse one connection, which the caller closes.
	Connect func(context.Context) (Temporal, error)
	// Report receives progress messages and warnings, possibly from several goroutines. It may be nil.
	Report func(message string)
	// WatchRun is called in a goroutine while an operation waits for a single day or a reconciliation, for example to
	// render a progress bar. It must return when ctx is done. It may be nil.
	WatchRun func(ctx context.Context, workflowID string)
}

// Temporal is a connection to one Temporal namespace.
type Temporal struct {
	Client    client.Client
	Namespace string
}

// Reportf formats a message and passes it to d.Report, if that is set.
func (d Deployment) Reportf(format string, args ...any) {
	if d.Report != nil {
		d.Report(fmt.Sprintf(format, args...))
	}
}

// NewStarter connects to Temporal and returns a starter for the deployment's workflows.
func (d Deployment) NewStarter(ctx context.Context) (temporalclient.Starter, error) {
	temporal, err := d.Connect(ctx)
	return temporalclient.Starter{Temporal: temporal.Client, DB: d.DB, Timeouts: timeouts.NewDefaultConfig()}, err
}
