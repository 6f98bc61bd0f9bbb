package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/setup"
)

const scheduleHelp = `Show, pause and resume the Temporal schedules that start days automatically.

The schedule daybook-midnight starts each day when it ends. If they are enabled, daybook-sweep records rows that
arrive late, and daybook-ahead records the current day so far. To change when they fire, use --cron, --sweep and
--ahead of "starter setup".`

const scheduleShowHelp = `Show each schedule: whether it is active or paused, when it last fired, and when it will next.

The note shows who last paused or resumed it, and why. To restart paused schedules, run "starter schedule resume".
To change their times, see "starter setup --help".`

const schedulePauseHelp = `Pause all the schedules, so that no day is started automatically, as for maintenance.

Days that are already running continue, the pool still accepts statements, and "starter run" still works. When you
are done, run "starter schedule resume".`

const scheduleResumeHelp = `Resume all the schedules after "starter schedule pause".

Days that were missed in the meantime are started when the schedule next fires. To run them now, run
"starter run --pending".`

func (a *app) newScheduleCommand() *cobra.Command {
	return addSubcommands(&cobra.Command{
		Use:   "schedule",
		Short: "Show, pause and resume the schedules that start days automatically",
		Long:  scheduleHelp,
		Example: `  starter schedule show
  starter schedule pause --reason "database maintenance"
  starter schedule resume`,
	}, a.newScheduleShowCommand(), a.newSchedulePauseCommand(), a.newScheduleResumeCommand())
}

func (a *app) newScheduleShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show",
		Short:   "Show when each schedule last fired, and when it will next",
		Long:    scheduleShowHelp,
		Example: `  starter schedule show`,
		Args:    noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			return a.printSchedules(setup.ListSchedules(ctx, a.newDeployment()))
		}),
	}
}

func (a *app) newSchedulePauseCommand() *cobra.Command {
	var author model.Author
	command := &cobra.Command{
		Use:     "pause",
		Short:   "Stop starting days automatically",
		Long:    schedulePauseHelp,
		Example: `  starter schedule pause --reason "database maintenance"`,
		Args:    noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			return a.printSchedules(setup.PauseSchedules(ctx, a.newDeployment(), author))
		}),
	}
	addAuditFlags(command, &author, optionalReasonHelp)
	return command
}

func (a *app) newScheduleResumeCommand() *cobra.Command {
	var author model.Author
	command := &cobra.Command{
		Use:     "resume",
		Short:   "Start days automatically again",
		Long:    scheduleResumeHelp,
		Example: `  starter schedule resume --reason "maintenance is over"`,
		Args:    noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			return a.printSchedules(setup.ResumeSchedules(ctx, a.newDeployment(), author))
		}),
	}
	addAuditFlags(command, &author, optionalReasonHelp)
	return command
}

// printSchedules prints schedules, or returns err if it is not nil.
func (a *app) printSchedules(schedules []setup.Schedule, err error) error {
	if err != nil {
		return err
	}
	return printResult(a, schedules, func(out *textOutput) {
		printTable(out, schedules, func(s setup.Schedule) []string {
			state := "active"
			if s.Paused {
				state = "paused"
			}
			return []string{
				s.ID, s.Spec, state, formatOptionalTimestamp(s.Last), formatOptionalTimestamp(s.Next), s.Note,
			}
		}, "schedule", "when", "state", "last run", "next run", "note")
	})
}
