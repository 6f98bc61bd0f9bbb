package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/daybook/daybook/internal/cli"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// The documented exit statuses. They are literals so that the tests fail if the program's values change.
const (
	exitOK             = 0
	exitFailure        = 1
	exitBadInput       = 2
	exitOpenExceptions = 3
)

// serverFlags maps the environment variables that select the servers to their equivalent flags.
var serverFlags = map[string]string{
	"DATABASE_URL":       "--database-url",
	"TEMPORAL_ADDRESS":   "--address",
	"TEMPORAL_NAMESPACE": "--namespace",
}

// starterCommand is a starter command that runs in the background.
type starterCommand struct {
	stdout, stderr testdeploy.LogBuffer
	// wait blocks until the command exits.
	wait func() testdeploy.Result
}

// startStarter starts a starter command in the test process, which is much cheaper than a child process. If the test
// has added a variable to Env that has no equivalent flag, it starts a child process instead.
func (d *deployment) startStarter(args ...string) *starterCommand {
	command := new(starterCommand)
	status := make(chan int, 1)
	if flags, ok := d.convertEnvToFlags(); ok {
		streams := cli.Streams{Stdin: strings.NewReader(""), Stdout: &command.stdout, Stderr: &command.stderr}
		ctx := d.Ctx
		go func() { status <- cli.Run(ctx, append(flags, args...), streams) }()
	} else {
		process := d.newStarterProcess(args...)
		process.Stdout, process.Stderr = &command.stdout, &command.stderr
		d.NoError(process.Start())
		go func() {
			_ = process.Wait() // the outcome is in ProcessState
			status <- process.ProcessState.ExitCode()
		}()
	}
	command.wait = sync.OnceValue(func() testdeploy.Result {
		exitStatus := <-status
		return testdeploy.Result{Stdout: command.stdout.Log(), Stderr: command.stderr.Log(), Status: exitStatus}
	})
	return command
}

// convertEnvToFlags returns the flags that are equivalent to Env. As in Env, a later value overrides an earlier one. ok
// is false if the test has added a variable that is not in serverFlags.
func (d *deployment) convertEnvToFlags() (flags []string, ok bool) {
	for i, variable := range d.Env {
		name, value, _ := strings.Cut(variable, "=")
		if flag, found := serverFlags[name]; found {
			flags = append(flags, flag+"="+value)
		} else if i >= len(d.baseEnv) {
			return nil, false
		}
	}
	return flags, true
}

// tryStarter runs a starter command, and returns its result without checking the exit status.
func (d *deployment) tryStarter(args ...string) testdeploy.Result {
	return d.startStarter(args...).wait()
}

// runStarter runs a starter command, and requires the exit status expectedStatus.
func (d *deployment) runStarter(expectedStatus int, args ...string) testdeploy.Result {
	d.T.Helper()
	return d.requireExitStatus(expectedStatus, d.tryStarter(args...), args)
}

// runStarterProcess is [deployment.runStarter] in a child process.
func (d *deployment) runStarterProcess(expectedStatus int, args ...string) testdeploy.Result {
	d.T.Helper()
	return d.requireExitStatus(expectedStatus, testdeploy.RunCommand(d.newStarterProcess(args...)), args)
}

// newStarterProcess returns an unstarted starter process, for a test of signals, pipes or the working directory.
func (d *deployment) newStarterProcess(args ...string) *exec.Cmd {
	return d.NewCommand(d.Ctx, filepath.Join(d.BinDir, "starter"), args...)
}

func (d *deployment) requireExitStatus(expected int, result testdeploy.Result, args []string) testdeploy.Result {
	d.T.Helper()
	d.Equal(expected, result.Status, "starter %v:\n%s%s", args, result.Stdout, result.Stderr)
	return result
}
