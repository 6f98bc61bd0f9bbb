package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook/internal/operations/setup"
	"github.com/daybook/daybook/internal/temporalclient"
)

const setupHelp = `Install or upgrade Daybook: create or migrate the schema in PostgreSQL, store the settings, and
create or update the schedules in Temporal. It also repairs the permissions and the pool's row numbers after a
database has been restored.

Run it before you start the first worker, after each upgrade, and to change a setting. It is safe to repeat, even
from several regions at once. Settings apply to all regions, from the next run.

A flag that you do not give keeps its stored value. The defaults below are the values in a new database. Durations
are written like 30s, 5m or 2h.

Next, start a worker and run "starter doctor".`

func (a *app) newSetupCommand() *cobra.Command {
	var in setup.Input
	command := &cobra.Command{
		Use:   "setup",
		Short: "Install or upgrade the schema and the schedules, and change settings",
		Long:  setupHelp,
		Example: `  starter setup
  starter setup --zone America/New_York --day-ends 17:00
  starter setup --sweep "*/15 * * * *" --deadline 10m`,
		Args: noArgs,
	}
	f := command.Flags()
	f.AddFlagSet(newSettingFlagSet(&in.Settings.Values))
	f.BoolVar(&in.Roles, "roles", false, "create least-privilege PostgreSQL roles for workers, feeders, operators, "+
		"readers, consumers, controllers and auditors; every later setup keeps their permissions up to date")
	f.BoolVar(&in.TakeOver, "take-over", false, "use the Temporal namespace with this database even though it was "+
		"set up with another; specify this only after moving the deployment to a new database")
	addAuditFlags(command, &in.Author, optionalReasonHelp)
	command.RunE = a.newRunE(func(ctx context.Context, _ []string) error {
		if err := a.openDB(); err != nil {
			return err
		}
		f.Visit(func(flag *pflag.Flag) { in.Settings.Names = append(in.Settings.Names, flag.Name) })
		result, err := setup.InstallDeployment(ctx, a.newDeployment(), in)
		if err != nil {
			return addConnectionHint(err)
		}
		return printResult(a, result.Settings, func(out *textOutput) { printSetupResult(out, result) })
	})
	return command
}

func printSetupResult(out *textOutput, result setup.Result) {
	out.printLine("The schema is at version %d, and the schedule %s is in place.",
		result.SchemaVersion, temporalclient.MidnightSchedule)
	var stored []*pflag.Flag
	newSettingFlagSet(&result.Settings).VisitAll(func(f *pflag.Flag) { stored = append(stored, f) })
	printTable(out, stored, func(f *pflag.Flag) []string { return []string{f.Name, f.Value.String()} }, "setting",
		"value")
}
