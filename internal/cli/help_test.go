package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/model"
)

// listCommands returns command and its descendants, except "help" and "completion", which cobra adds on execution.
func listCommands(command *cobra.Command) []*cobra.Command {
	commands := []*cobra.Command{command}
	for _, subcommand := range command.Commands() {
		commands = append(commands, listCommands(subcommand)...)
	}
	return commands
}

func getHelpText(t *testing.T, path ...string) string {
	var out strings.Builder
	root := new(app).newRootCommand()
	root.SetOut(&out)
	root.SetArgs(append(path, "--help"))
	require.NoError(t, root.Execute())
	return out.String()
}

func TestHelp(t *testing.T) {
	t.Run("is_complete_and_within_max_width", func(t *testing.T) {
		commands := listCommands(new(app).newRootCommand())
		require.Greater(t, len(commands), 40)
		for _, command := range commands {
			path := command.CommandPath()
			t.Run(path, func(t *testing.T) {
				require.NotEmpty(t, command.Short)
				require.Greater(t, len(command.Long), len(command.Short))
				require.Contains(t, command.Example, path)
				for _, argument := range regexp.MustCompile(`[A-Z]{2,}`).FindAllString(command.Use, -1) {
					if !strings.Contains(command.Use, "--reason "+argument) &&
						!strings.Contains(command.Use, "--date "+argument) {
						require.Contains(t, command.Long, argument, "the help must explain each argument")
					}
				}
				help := getHelpText(t, strings.Fields(path)[1:]...)
				require.Contains(t, help, command.Example)
				for line := range strings.SplitSeq(help, "\n") {
					require.LessOrEqual(t, len([]rune(line)), helpWidth, line)
				}
			})
		}
	})

	t.Run("examples_parse", func(t *testing.T) {
		word := regexp.MustCompile(`"[^"]*"|\S+`)
		for _, command := range listCommands(new(app).newRootCommand()) {
			for line := range strings.SplitSeq(command.Example, "\n") {
				words := word.FindAllString(line, -1)
				if i := slices.IndexFunc(words, func(w string) bool { return w[0] == '<' || w[0] == '>' }); i >= 0 {
					words = words[:i] // strip the shell redirection
				}
				found, args, err := new(app).newRootCommand().Find(words[1:])
				require.NoError(t, err, line)
				require.NoError(t, found.ParseFlags(args), line)
				require.NoError(t, found.ValidateArgs(found.Flags().Args()), line)
			}
		}
	})

	// A separate test checks that model.DefaultSettings equals the settings of a new database.
	t.Run("setup_lists_every_default", func(t *testing.T) {
		help := strings.Join(strings.Fields(getHelpText(t, "setup")), " ")
		var documented model.Settings
		settingCount := 0
		newSettingFlagSet(&documented).VisitAll(func(flag *pflag.Flag) {
			settingCount++
			require.NotEmpty(t, settingHelp[flag.Name], flag.Name)
			require.Contains(t, help, strings.ReplaceAll(flag.Usage, "`", ""))
			if flag.Name == "source-from" {
				return // it has no value until the source is turned on
			}
			found := regexp.MustCompile(`\(default "?([^"]*)"?\)$`).FindStringSubmatch(flag.Usage)
			require.NotNil(t, found, flag.Name)
			require.NoError(t, flag.Value.Set(found[1]))
		})
		require.Equal(t, model.DefaultSettings(), documented)
		require.Len(t, settingHelp, settingCount)
	})
}
