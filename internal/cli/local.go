package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/operations/setup"
)

// withLocalStack starts PostgreSQL, Temporal and the workers of three regions on this machine, and runs setup. It calls
// body with the app connected to those servers, and then stops the servers and the workers.
func (a *app) withLocalStack(
	ctx context.Context, servers localstack.Options, workers daybook.Options, body func(*localstack.Stack) error,
) error {
	return a.withLocalServers(ctx, servers, func(stack *localstack.Stack) (err error) {
		if a.db, err = db.Open(stack.Postgres.URL("daybook"), maxConnections); err != nil {
			return err
		}
		if err := a.dialTemporal(ctx, stack.Temporal.NewClientOptions(client.DefaultNamespace)); err != nil {
			return err
		}
		if _, err := setup.InstallDeployment(ctx, a.newDeployment(), setup.Input{}); err != nil {
			return err
		}
		stopWorkers, err := demo.StartWorkers(ctx, stack, a.temporal.Client, workers)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, stopWorkers()) }()
		return body(stack)
	})
}

// withLocalServers starts PostgreSQL and Temporal on this machine, calls body, and then stops them.
func (a *app) withLocalServers(
	ctx context.Context,
	servers localstack.Options,
	body func(*localstack.Stack) error,
) (err error) {
	if a.ownsProcess {
		isolateProcess()
	}
	a.logf("Starting PostgreSQL and Temporal on this machine (loopback only).")
	servers.Progress = a.stderr
	stack, err := localstack.Start(ctx, servers)
	if err != nil {
		return err
	}
	defer func() { a.closeConnections(); err = errors.Join(err, stack.Close()) }()
	return body(stack)
}

// isolateProcess changes the process-wide state that would interfere with the local servers.
func isolateProcess() {
	// Handle SIGPIPE, so that "starter demo | head" still stops the servers and removes their data.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// The user's PG* variables configure another server, and must not affect connections to the local one.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			_ = os.Unsetenv(name)
		}
	}
}

// serverAddresses holds the addresses of the local servers. DatabaseURL is safe to print: it refers to a password file
// and contains no password.
type serverAddresses struct {
	DatabaseURL     string `json:"database_url"`
	TemporalAddress string `json:"temporal_address"`
	WebUI           string `json:"web_ui"`
}

func getServerAddresses(stack *localstack.Stack) serverAddresses {
	return serverAddresses{stack.Postgres.URL("daybook"), stack.Temporal.Address, stack.Temporal.UI}
}

func (s serverAddresses) printText(out *textOutput) {
	out.printLine("# The web UI is at %s", s.WebUI)
	out.printLine("export DATABASE_URL='%s'", s.DatabaseURL)
	out.printLine("export TEMPORAL_ADDRESS=%s", s.TemporalAddress)
	out.printLine("export TEMPORAL_CLI_ADDRESS=%s # for tctl", s.TemporalAddress)
}

func (a *app) waitForInterrupt(ctx context.Context) {
	a.logf("The servers run until Ctrl-C. To use them, paste the export lines into another terminal.")
	<-ctx.Done()
}
