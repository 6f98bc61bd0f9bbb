package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func runStarter(t *testing.T, commandLine string) (status int, stderr string) {
	t.Setenv("DATABASE_URL", "") // no test case may connect to a database
	var out, errOut strings.Builder
	status = Run(t.Context(), strings.Fields(commandLine), Streams{Stdout: &out, Stderr: &errOut})
	require.Empty(t, out.String())
	return status, errOut.String()
}

func TestUsageError(t *testing.T) {
	t.Run("reports_expected_input_and_help_command", func(t *testing.T) {
		for _, c := range []struct{ command, args, expectedMessage string }{
			{"", "stauts", `unknown command "stauts"`},
			{"flags", "sett", `unknown command "sett" for "starter flags"; expected one of: set, unset`},
			{"flags", "", "requires a subcommand; expected one of: set, unset"},
			{"backfill", "", "takes two dates, FROM and TO, written as YYYY-MM-DD, but was given none"},
			{"setup", "now", "takes no arguments, but was given 1 argument"},
			{"exceptions show", "1 2", "takes one ROW"},
			{"run", "--force", `unknown flag: --force; "starter run" accepts --address, --again,`},
			{"status", "--days", "--days requires a value: expected an integer"},
			{"status", "--grace 5", `invalid --grace "5": expected a duration with its unit`},
			{"setup", "--auto-apply 101", `invalid --auto-apply "101": expected a percentage from 0 to 100`},
			{"setup", "--source-from soon", `invalid --source-from "soon": expected a date written as YYYY-MM-DD`},
		} {
			status, stderr := runStarter(t, c.command+" "+c.args)
			require.Equal(t, ExitBadInput, status, stderr)
			require.Contains(t, stderr, c.expectedMessage)
			require.Contains(t, stderr, `Run "`+strings.TrimSpace("starter "+c.command)+` --help"`)
		}
	})

	t.Run("reports_invalid_value_before_connecting", func(t *testing.T) {
		for commandLine, expectedMessage := range map[string]string{
			"run yesterday":                                                "such as 2026-01-15",
			"run --pending --again":                                        "--pending cannot be combined",
			"flags set insert-first --regions=":                            "a list of names",
			"prune --older-than 1w":                                        "a number of days",
			"expect 2026-01-15":                                            "exactly one of COUNT and --acknowledge",
			"exceptions keep 1":                                            "--reason",
			"exceptions keep one --reason x":                               "not a row number",
			"exceptions keep 1 --dry-run":                                  "only with --date",
			"exceptions keep --date= --reason x":                           "--date is empty",
			"exceptions keep --date 2026-01-15 --kind= --reason x":         "is empty",
			"exceptions keep --date 2026-01-15 --only-differs= --reason x": "is empty",
		} {
			status, stderr := runStarter(t, commandLine)
			require.Equal(t, ExitBadInput, status, stderr)
			require.Contains(t, stderr, expectedMessage)
		}
	})
}
