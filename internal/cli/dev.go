package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/telemetry"
)

const devHelp = `Start PostgreSQL, Temporal and workers for three regions on this machine, and keep them running until
Ctrl-C. Their data is kept in --dir between sessions. The first use may take a few minutes to install the servers.
DATABASE_URL and the other connection settings are ignored.

It prints the address of Temporal's web UI and some export lines. Paste those into another terminal, and then use
the other commands there, such as "starter import" and "starter run". The ports differ each time unless you set
them; with fixed ports, the export lines do not change.

With --servers-only, you run "starter setup" and your own worker yourself, as you would in production.`

func (a *app) newDevCommand() *cobra.Command {
	var servers localstack.Options
	var serversOnly bool
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run Daybook on this machine for development, and keep its data",
		Long:  devHelp,
		Example: `  starter dev
  starter dev --postgres-port 5433 --temporal-port 7233 --ui-port 8233
  starter dev --servers-only --dir /tmp/daybook-data`,
		Args: noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			if servers.Dir == "" {
				return operations.InputErrorf("--dir is empty; set it to the directory for the servers' data")
			}
			serve := func(stack *localstack.Stack) error {
				addresses := getServerAddresses(stack)
				if err := printResult(a, addresses, addresses.printText); err != nil {
					return err
				}
				a.logf("The data is in %s.", servers.Dir)
				a.waitForInterrupt(ctx)
				return nil
			}
			if serversOnly {
				return a.withLocalServers(ctx, servers, serve)
			}
			workers := daybook.Options{Logger: telemetry.NewLogger(a.stderr, zap.WarnLevel)}
			return a.withLocalStack(ctx, servers, workers, serve)
		}),
	}
	f := command.Flags()
	f.StringVar(&servers.Dir, "dir", getDefaultDevDirectory(), "`directory` in which to keep the servers' data")
	f.Uint16Var(&servers.Ports.Postgres, "postgres-port", 0, "PostgreSQL's `port` (default a free one)")
	f.Uint16Var(&servers.Ports.Temporal, "temporal-port", 0, "Temporal's `port` (default a free one)")
	f.Uint16Var(&servers.Ports.UI, "ui-port", 0, "the `port` of Temporal's web UI (default a free one)")
	f.BoolVar(&serversOnly, "servers-only", false, "start only PostgreSQL and Temporal, with no setup and no workers")
	return command
}

// getDefaultDevDirectory returns the default of --dir, or "" if the user has no home directory.
func getDefaultDevDirectory() string {
	if os.Geteuid() == 0 { // PostgreSQL then runs as the user nobody, who cannot access root's home directory
		return "/var/lib/daybook-dev"
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "share", "daybook-dev")
}
