package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// tutorialStep is a block of the tutorial's commands, and the excerpt of their output that the tutorial shows.
type tutorialStep struct{ commands, expectedOutput string }

func parseTutorialSteps(t *testing.T) (steps []tutorialStep) {
	blocks := regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```").
		FindAllStringSubmatch(readFile(t, "../docs/tutorial.md"), -1)
	for _, block := range blocks {
		if block[1] == "sh" {
			steps = append(steps, tutorialStep{commands: block[2]})
		} else {
			steps[len(steps)-1].expectedOutput = block[2]
		}
	}
	return steps
}

// startShell runs script with "bash -e" in the repository's root, with the compiled programs and psql on PATH.
func startShell(t *testing.T, script string) *testdeploy.Worker {
	psql, err := testutil.Shared.Postgres.NewToolCommand(t.Context(), "psql")
	require.NoError(t, err)
	path := strings.Join([]string{binDir, filepath.Dir(psql.Path), os.Getenv("PATH")}, string(os.PathListSeparator))
	command := exec.Command("bash", "-e", "-c", script)
	command.Dir, command.Env = "..", append(localstack.BuildChildEnv(), "PATH="+path)
	shell, err := testdeploy.StartCommand(command)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Process.Pid, syscall.SIGINT) // Ctrl-C; it fails if all its programs have exited
		<-shell.Done()
	})
	return shell
}

// waitForStableDate sleeps past midnight UTC if the date could otherwise change during a test, and returns the time.
func waitForStableDate() time.Time {
	if remaining := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); remaining < 3*time.Minute {
		time.Sleep(remaining + time.Second)
	}
	return time.Now().UTC()
}

func TestTutorial(t *testing.T) {
	markParallel(t)
	yesterday := waitForStableDate().AddDate(0, 0, -1)
	ctx := testutil.NewContext(t)
	dir, err := os.MkdirTemp("/tmp", "daybook-tutorial-") // as root, PostgreSQL's user must be able to access it
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o711))

	steps := parseTutorialSteps(t)
	install, startServers, steps := steps[0], steps[1], steps[2:]
	require.Contains(t, install.commands, "go install ./starter ./worker", "the tests have built those already")
	directories := strings.NewReplacer("/tmp/daybook-tutorial", dir)
	first := startShell(t, directories.Replace(startServers.commands))
	err = testdeploy.WaitUntil(ctx, func() bool { return strings.Contains(first.Log(), "Ctrl-C") || first.HasExited() })
	require.NoError(t, err, first.Log())

	const divider = "--- the next step ---"
	script := strings.Join(findCaptures(t, `(?m)^(export .*)`, first.Log()), "\n") + "\n"
	for _, s := range steps {
		script += directories.Replace(s.commands) + "echo " + divider + "\n"
	}
	second := startShell(t, script)
	err = testdeploy.WaitUntil(ctx, second.HasExited)
	require.NoError(t, err, second.Log())
	require.Equal(t, exitOK, second.ProcessState.ExitCode(), second.Log())

	dates := strings.NewReplacer(
		"2026-12-30",
		yesterday.Format(time.DateOnly),
		"20261230",
		yesterday.Format("20060102"),
	)
	outputs := strings.Split(second.Log(), divider)
	for i, s := range steps {
		for line := range strings.Lines(dates.Replace(s.expectedOutput)) {
			require.Contains(t, outputs[i], strings.TrimSpace(line), s.commands)
		}
	}
}
