package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/operations/doctor"
	"github.com/daybook/daybook/internal/sqlsource"
)

const doctorHelp = `Check everything that Daybook depends on: PostgreSQL and its schema, Temporal, the schedule,
the workers and the source. It also warns if the ID format slows down runs. It changes nothing.

Run it after "starter setup", and whenever days do not run. Each check that fails describes how to repair it, and the
exit status is then 1. Make the repair, and run this command again. A warning does not change the exit status.
A worker that has stopped can still count as polling for up to 75 seconds.

To check the source query, set the workers' DAYBOOK_SOURCE_QUERY and DAYBOOK_SOURCE_URL. It then runs the start of
the query, for a few seconds at most, and fails a query that a listing would refuse. With --trial it also runs all of
it for a DATE (default: the last day that has ended), and prints the count and a few rows. Nothing is stored. For a
Source in Go, run your own worker with --trial.`

func (a *app) newDoctorCommand() *cobra.Command {
	var in doctor.Input
	command := &cobra.Command{
		Use:   "doctor [--trial [DATE]]",
		Short: "Check the database, Temporal, the schedule and the workers, and show how to repair them",
		Long:  doctorHelp,
		Example: `  starter doctor
  starter doctor --json
  starter doctor --trial 2026-01-15`,
		Args: optionalDateArg,
		RunE: a.newRunE(func(ctx context.Context, args []string) (err error) {
			if in.TrialDate, err = parseDate(args); err != nil {
				return err
			}
			in.Query, in.QueryError = sqlsource.NewFromEnv(a.servers.DatabaseURL())
			if err := in.Validate(); err != nil {
				return err
			}
			in.OpenError = a.openDB()
			diagnosis := doctor.Diagnose(ctx, a.newDeployment(), in)
			err = printResult(a, diagnosis, func(out *textOutput) { out.WriteString(diagnosis.FormatText()) })
			return cmp.Or(diagnosis.Err(), err)
		}),
	}
	command.Flags().BoolVar(&in.Trial, "trial", false,
		"run the whole source query, store nothing, and print how many rows it returns and the first few")
	return command
}
