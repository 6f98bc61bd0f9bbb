package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/rollout"
)

const flagsSetHelp = `Turn a feature flag on for the statements that meet all the conditions that you give.

NAME is the name that your code passes to statement.Flag: lower-case letters, digits and "-". Give at least one of
--percent, --regions and --max-amount. They replace all the flag's earlier conditions, and --percent 0 turns the
flag off. A guard turns the flag off automatically if too many of its statements become exceptions; it remains
active until you change it with --guard.

The change takes effect from the next batch. After a day has run, compare the results with "starter flags status".`

const flagsUnsetHelp = `Retire a feature flag, which turns it off for every statement. Its history is kept.

NAME is a name from "starter flags status". Do this only after you have deployed code that no longer evaluates the
flag. The built-in flag insert-first cannot be retired: it reverts to on for every statement. To restore a
flag, run "starter flags set".`

func (a *app) newFlagsSetCommand() *cobra.Command {
	var in rollout.SetFlagInput
	command := &cobra.Command{
		Use:   "set NAME",
		Short: "Turn a flag on for some statements, or turn it off with --percent 0",
		Long:  flagsSetHelp,
		Example: `  starter flags set charge-fees --percent 1 --max-amount 1000 --guard 2 --reason "first stage"
  starter flags set charge-fees --regions eu,us
  starter flags set charge-fees --percent 0 --reason "the fees look wrong"`,
		Args: newArgsValidator(1, 1, "one flag's NAME"),
	}
	f := command.Flags()
	percent := f.String("percent", "100", "`percentage` of accounts for which the flag is on, from 0 to 100")
	regions := f.StringSlice("regions", nil, "only statements whose region is one of these `names`, such as eu,us")
	maxAmount := f.String("max-amount", "",
		"only statements whose credits plus debits are at most this `amount`, in their own currency")
	guard := f.String("guard", "", "turn the flag off automatically if more than this `percentage` of its "+
		`statements become exceptions; "off" removes the guard`)
	guardSample := f.Int("guard-sample", rollout.DefaultGuardSample,
		"number of statements that the guard must sample before it may turn the flag off")
	f.BoolVar(&in.New, "new", false, "create the flag even if its name looks like a typo")
	addAuditFlags(command, &in.Author, optionalReasonHelp)

	command.RunE = a.newRunE(func(ctx context.Context, args []string) error {
		in.Name = args[0]
		in.Percent = getIfSet(command, "percent", *percent)
		in.Regions = getIfSet(command, "regions", *regions)
		in.MaxAmount = getIfSet(command, "max-amount", *maxAmount)
		in.Guard = getIfSet(command, "guard", *guard)
		in.GuardSample = getIfSet(command, "guard-sample", *guardSample)
		if err := a.validateAndConnectDB(ctx, in); err != nil {
			return err
		}
		return a.printFlagChange(rollout.SetFlag(ctx, a.newDeployment(), in))
	})
	return command
}

func (a *app) newFlagsUnsetCommand() *cobra.Command {
	var author model.Author
	command := &cobra.Command{
		Use:     "unset NAME",
		Short:   "Retire a flag that your code no longer uses",
		Long:    flagsUnsetHelp,
		Example: `  starter flags unset charge-fees --reason "the rollout is complete"`,
		Args:    newArgsValidator(1, 1, `one flag's NAME, as shown by "starter flags status"`),
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			if err := a.connectDB(ctx); err != nil {
				return err
			}
			return a.printFlagChange(rollout.UnsetFlag(ctx, a.newDeployment(), args[0], author))
		}),
	}
	addAuditFlags(command, &author, optionalReasonHelp)
	return command
}

// printFlagChange prints change, or returns err if it is not nil.
func (a *app) printFlagChange(change db.FlagChange, err error) error {
	if err != nil {
		return err
	}
	return printResult(a, change, func(out *textOutput) {
		if change.Retired {
			out.printLine("%s is retired, and off for every statement.", change.Name)
		} else {
			out.printLine("%s is on for %s", change.Name, change.String())
		}
	})
}
