package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook/internal/operations"
)

// helpWidth is the maximum width of help output, in columns.
const helpWidth = 120

// wrapFlagHelp wraps flag descriptions at helpWidth, in the usage template of root. By default cobra does not wrap
// them.
func wrapFlagHelp(root *cobra.Command) {
	wrapped := fmt.Sprintf(".FlagUsagesWrapped %d", helpWidth)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", wrapped))
}

// addSubcommands adds subcommands to a parent command, and returns it. It sets a RunE function that fails, because
// cobra would otherwise exit with status 0 for a missing or unknown subcommand.
func addSubcommands(command *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, subcommand := range subcommands {
		names = append(names, subcommand.Name())
	}
	choices := strings.Join(names, ", ")
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return fmt.Errorf("unknown command %.40q for %q; expected one of: %s", args[0], command.CommandPath(), choices)
	}
	command.RunE = func(*cobra.Command, []string) error {
		return fmt.Errorf("%q requires a subcommand; expected one of: %s", command.CommandPath(), choices)
	}
	command.AddCommand(subcommands...)
	return command
}

// newArgsValidator returns a validator that accepts minCount to maxCount arguments. description completes the sentence
// "The command takes ...".
func newArgsValidator(minCount, maxCount int, description string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) >= minCount && len(args) <= maxCount {
			return nil
		}
		actual := "none"
		if len(args) > 0 {
			// The arguments are not printed, since one may be a URL with a password.
			actual = operations.FormatCount(len(args), "argument")
		}
		return fmt.Errorf("%q takes %s, but was given %s", command.CommandPath(), description, actual)
	}
}

// Argument validators that several commands share.
var (
	noArgs          = newArgsValidator(0, 0, "no arguments")
	dateArg         = newArgsValidator(1, 1, "one DATE, written as YYYY-MM-DD")
	optionalDateArg = newArgsValidator(0, 1, "at most one DATE, written as YYYY-MM-DD")
	dateRangeArgs   = newArgsValidator(1, 2, "one date, FROM, or two, FROM and TO, written as YYYY-MM-DD")
)

// translateFlagError adds the accepted flags or the expected value format to a pflag error.
func translateFlagError(command *cobra.Command, err error) error {
	if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
		return fmt.Errorf("%w; %q accepts %s", err, command.CommandPath(), strings.Join(names, ", "))
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return fmt.Errorf("--%s requires a value: expected %s", missing.GetFlag().Name,
			describeExpectedValue(missing.GetFlag()))
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		flag := invalid.GetFlag()
		return fmt.Errorf("invalid --%s %.40q: expected %s", flag.Name, invalid.GetValue(), describeExpectedValue(flag))
	}
	return err
}

func describeExpectedValue(flag *pflag.Flag) string {
	if valueName, _ := pflag.UnquoteUsage(flag); valueName == "date" {
		return "a date written as YYYY-MM-DD"
	}
	switch flag.Value.Type() {
	case "int", "int64":
		return "an integer, such as 100"
	case "percent":
		return "a percentage from 0 to 100 with at most two decimals, such as 2.5"
	case "bool":
		return "true or false"
	case "duration":
		return "a duration with its unit, such as 30s, 5m or 2h"
	case "stringSlice":
		return "a comma-separated list"
	}
	return fmt.Sprintf("an argument, as in --%s VALUE", flag.Name)
}
