// Package cli implements the commands of the starter program. It is not part of the supported API.
//
// A command parses its arguments and flags, calls a package below internal/operations, and prints the result. Results
// go to stdout, as tables or as JSON; progress, warnings and errors go to stderr. [Main] is the program's entry point,
// and [Run] executes one command line in the calling process.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/serverconfig"
)

// Exit statuses of the starter program.
const (
	ExitOK             = 0
	ExitFailure        = 1
	ExitBadInput       = 2
	ExitOpenExceptions = 3
)

var errInterrupted = errors.New("interrupted; a run, a preview, a reconciliation or housekeeping that had started " +
	"continues on the workers, and any other work is finished by repeating the command")

func init() { cobra.EnableCommandSorting = false }

// Streams are the standard streams of a command. A nil Stdin is empty, and a nil Stdout or Stderr discards its output.
// Writes to Stdout and Stderr are serialized, so the writers need not be safe for concurrent use.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Main executes the process's command line, and exits with its status. SIGINT, SIGTERM and SIGHUP cancel the command.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // so that a second signal kills the program immediately
	a := newApp(Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	a.ownsProcess = true
	os.Exit(a.executeCommandLine(ctx, os.Args[1:]))
}

// Run executes the command line args, which excludes the program name, and returns its exit status. It is safe for
// concurrent use.
//
// Unlike [Main], Run changes no process-wide state: "import" sets no memory limit, and "demo", "dev" and "drill"
// neither handle SIGPIPE nor unset the PG* environment variables. All calls read the same environment, so pass
// --database-url, --address and --namespace to select the servers.
func Run(ctx context.Context, args []string, streams Streams) int {
	return newApp(streams).executeCommandLine(ctx, args)
}

// NewRootCommand returns the tree of commands and their flags, for inspection. Use [Run] to execute one.
func NewRootCommand() *cobra.Command { return newApp(Streams{}).newRootCommand() }

func newApp(streams Streams) *app {
	if streams.Stdin == nil {
		streams.Stdin = strings.NewReader("")
	}
	mutex := new(sync.Mutex) // shared, because Stdout and Stderr may be the same writer
	return &app{
		stdin:  streams.Stdin,
		stdout: synchronizeWriter(streams.Stdout, mutex),
		stderr: synchronizeWriter(streams.Stderr, mutex),
	}
}

// executeCommandLine runs one command line, and returns its exit status.
func (a *app) executeCommandLine(ctx context.Context, args []string) int {
	root := a.newRootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra parses os.Args if the slice is nil
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	command, err := root.ExecuteContextC(ctx)
	a.closeConnections()
	if err == nil {
		return ExitOK
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	a.logf("starter: %s", strings.TrimSpace(err.Error()))
	if db.IsPermissionError(err) {
		a.logf("%s", describeRequiredRoles(command))
	}
	if !a.parsed {
		a.logf(`Run "%s --help" for usage and examples.`, command.CommandPath())
	}
	return a.getExitStatus(err)
}

func (a *app) getExitStatus(err error) int {
	_, isInputError := errors.AsType[operations.InputError](err)
	_, isImportError := errors.AsType[*importer.Error](err)
	switch {
	case !a.parsed || isInputError || isImportError || errors.Is(err, db.ErrRefused):
		return ExitBadInput
	case errors.Is(err, operations.ErrOpenExceptions):
		return ExitOpenExceptions
	}
	return ExitFailure
}

const rootHelp = `Operate Daybook, which records each day's financial statements exactly once in PostgreSQL.

A statement is one account's balances for one business date: opening, credits, debits and closing. Statements first
arrive in the pool, a table of incoming rows. They come from files that you import, from programs that insert them
(feeders), or from your own query or function that workers call for each date (the source).

When a day runs, the workers check each of its pool rows, which is then recorded, counted as a duplicate, or kept
as an exception for an operator to resolve. A day is settled when it has run and none of its rows is waiting. A schedule
runs each day when it ends, at the cutoff, which is 00:00 UTC unless you change it.

To try Daybook, run "starter demo". To deploy it, set DATABASE_URL and TEMPORAL_ADDRESS, run "starter setup", start
the separate program "worker" in each region (a location where you run workers), and run "starter doctor".

Exit status:
  0  success
  1  failure
  2  invalid arguments or unreadable input
  3  success, but there are open exceptions`

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "starter",
		Short: "Operate Daybook, which records each day's statements exactly once",
		Long:  rootHelp,
		Example: `  starter demo
  starter import statements.csv
  starter run 2026-01-15
  starter status`,
		Version:       serverconfig.FormatVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(translateFlagError)
	wrapFlagHelp(root)
	a.servers.AddFlags(root.PersistentFlags())
	root.PersistentFlags().BoolVar(&a.jsonOutput, "json", false, "print results as JSON")

	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	addGroup("Run locally", a.newDemoCommand(), a.newDevCommand(), a.newDrillCommand())
	addGroup("Set up and maintain", a.newSetupCommand(), a.newDoctorCommand(), a.newScheduleCommand(),
		a.newFlagsCommand(), a.newHousekeepCommand(), a.newPruneCommand(), a.newEraseCommand())
	addGroup("Add statements and run days", a.newImportCommand(), a.newExpectCommand(), a.newRunCommand(),
		a.newBackfillCommand())
	addGroup("Inspect results", a.newStatusCommand(), a.newShowCommand(), a.newVerifyCommand())
	addGroup("Make corrections", a.newExceptionsCommand(), a.newReconcileCommand(), a.newRestateCommand(),
		a.newVoidCommand(), a.newRepairCommand(), a.newBreaksCommand())
	addGroup("Close the books", a.newTotalsCommand(), a.newCloseCommand(), a.newReopenCommand(), a.newAuditCommand())
	addGroup("Send statements to other systems", a.newConsumersCommand(), a.newChangesCommand(), a.newExportCommand())
	return root
}
