package cli

import (
	"cmp"
	"os"
	"os/user"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// parseDate parses args[0] as a date. It returns the zero date if args is empty.
func parseDate(args []string) (date statement.Date, err error) {
	if len(args) > 0 {
		if date, err = statement.ParseDate(args[0]); err != nil {
			return date, operations.InputErrorf("%w; expected a date such as 2026-01-15", err)
		}
	}
	return date, nil
}

// parseRange parses the arguments FROM [TO]. TO defaults to FROM.
func parseRange(args []string) (r model.DateRange, err error) {
	if r.First, err = parseDate(args); err != nil {
		return r, err
	}
	r.Last, err = parseDate(args[len(args)-1:])
	return r, err
}

// parseRows parses args as pool row numbers.
func parseRows(args []string) (rows []int64, err error) {
	for _, arg := range args {
		row, err := strconv.ParseInt(arg, 10, 64)
		if err != nil {
			return nil, operations.InputErrorf(
				`%.40q is not a row number; expected a number from the ROW column of "starter exceptions list"`, arg)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// getIfSet returns a pointer to value, or nil if flag was not set on the command line.
func getIfSet[T any](command *cobra.Command, flag string, value T) *T {
	if !command.Flags().Changed(flag) {
		return nil
	}
	return &value
}

// Usage strings of --reason, which only some commands require.
const (
	requiredReasonHelp = "`text` describing the reason for the change, for the audit trail (required)"
	optionalReasonHelp = "`text` describing the reason for the change, for the audit trail"
)

// addAuditFlags declares --by and --reason.
func addAuditFlags(command *cobra.Command, author *model.Author, reasonHelp string) {
	addByFlag(command, &author.Actor)
	command.Flags().StringVar(&author.Reason, "reason", "", reasonHelp)
}

func addByFlag(command *cobra.Command, actor *string) {
	name := os.Getenv("USER")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	command.Flags().StringVar(actor, "by", cmp.Or(name, "unknown"), "your `name`, for the audit trail")
}
