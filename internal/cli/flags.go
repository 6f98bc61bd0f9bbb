package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/rollout"
	"github.com/daybook/daybook/statement"
)

const flagsHelp = `Manage feature flags, which roll a change out to some statements at a time, with no deploy.

Your Processor (your own Go code that workers run on each statement) checks whether a flag is on for a statement by
calling statement.Flag. Workers read the flags for every batch, so a change takes effect even in
the middle of a run.

A flag that has never been set is off. The built-in flag insert-first is on; where it is off, a statement that is
already stored becomes an exception even if it is identical.

Start with "starter flags set" for a small share of accounts, compare the results with "starter flags status", and
then widen the rule.`

const flagsStatusHelp = `Show each flag's current rule, and compare a day's results with the flag on and off.

DATE is YYYY-MM-DD, and defaults to the last day that has ended. If exceptions are no more frequent with the flag on,
widen its rule with "starter flags set". To turn it off, run "starter flags set NAME --percent 0".`

const flagsHistoryHelp = `Show every change to the flags, oldest first: the new rule, who made it, when and why.

NAME limits the list to one flag; "starter flags status" shows the names. To go back to an earlier rule, set it
again with "starter flags set".`

func (a *app) newFlagsCommand() *cobra.Command {
	status := &cobra.Command{
		Use:   "status [DATE]",
		Short: "Show each flag's rule, and a day's statements and exceptions with it on and off",
		Long:  flagsStatusHelp,
		Example: `  starter flags status
  starter flags status 2026-01-15`,
		Args: optionalDateArg,
		RunE: a.newRunE(a.printFlagStatus),
	}
	history := &cobra.Command{
		Use:   "history [NAME]",
		Short: "Show who changed the flags, when and why",
		Long:  flagsHistoryHelp,
		Example: `  starter flags history
  starter flags history charge-fees`,
		Args: newArgsValidator(0, 1, "at most one flag's NAME"),
		RunE: a.newRunE(a.printFlagHistory),
	}
	return addSubcommands(&cobra.Command{
		Use:   "flags",
		Short: "Roll a change out in stages with feature flags",
		Long:  flagsHelp,
		Example: `  starter flags set charge-fees --percent 5 --reason "first stage"
  starter flags status`,
	}, a.newFlagsSetCommand(), a.newFlagsUnsetCommand(), status, history)
}

func (a *app) printFlagStatus(ctx context.Context, args []string) (err error) {
	var status struct {
		Date  statement.Date  `json:"date"`
		Flags []db.FlagStatus `json:"flags"`
	}
	if status.Date, err = a.connectAndResolveDate(ctx, args); err != nil {
		return err
	}
	if status.Flags, err = a.db.ListFlagStatuses(ctx, status.Date); err != nil {
		return err
	}
	formatRate := func(exceptions, statements int64) string {
		return fmt.Sprintf("%d (%.2f%%)", exceptions, 100*float64(exceptions)/float64(max(statements, 1)))
	}
	return printResult(a, status, func(out *textOutput) {
		out.printLine("Counts are for %s.", status.Date)
		printTable(out, status.Flags, func(f db.FlagStatus) []string {
			return []string{
				f.Name, f.String(),
				formatInt(f.OnStatements), formatRate(f.OnExceptions, f.OnStatements),
				formatInt(f.OffStatements), formatRate(f.OffExceptions, f.OffStatements),
				f.ChangedBy + ": " + f.Reason,
			}
		}, "flag", "rule", "on: statements>", "on: exceptions>", "off: statements>", "off: exceptions>", "set by")
	})
}

func (a *app) printFlagHistory(ctx context.Context, args []string) error {
	if err := a.connectDB(ctx); err != nil {
		return err
	}
	var name string
	if len(args) > 0 {
		name = args[0]
	}
	changes, err := rollout.ListFlagHistory(ctx, a.newDeployment(), name)
	if err != nil {
		return err
	}
	return printResult(a, changes, func(out *textOutput) {
		printTable(out, changes, func(c db.FlagChange) []string {
			rule := c.String()
			if c.Retired {
				rule = "retired"
			}
			return []string{operations.FormatTimestamp(c.ChangedAt), c.Name, rule, c.Actor, c.Reason}
		}, "when", "flag", "rule", "changed by", "reason")
	})
}
