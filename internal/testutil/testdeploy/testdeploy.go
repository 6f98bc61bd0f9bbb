// Package testdeploy deploys Daybook's real programs on a [localstack.Stack], for the tests and the benchmark.
//
// Many deployments can share one stack, because each [Deployment] has its own database and Temporal namespace. Compile
// the programs once with [BuildPrograms], create a deployment with [New], and set its BinDir. Then run commands with
// [Deployment.RunStarter], start worker processes with [Deployment.LaunchWorker], and simulate network faults with a
// [Proxy]. [Deployment.Close] kills the workers and drops the database.
//
// This package is not part of the supported API.
package testdeploy

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/temporalclient"
)

// BuildPrograms compiles starter, worker and the main packages in packages, of the module at root, into binDir. It
// enables the race detector if the calling program was built with it.
func BuildPrograms(ctx context.Context, root, binDir string, packages ...string) error {
	// Omitting the debug information halves the link time.
	args := []string{
		"build",
		"-ldflags=-s -w",
		fmt.Sprint("-race=", HasRaceDetector()),
		"-o",
		binDir + "/",
		"./starter",
		"./worker",
	}
	command := exec.CommandContext(ctx, "go", append(args, packages...)...)
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

// HasRaceDetector reports whether the running program was built with -race.
func HasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Deployment is a database and a Temporal namespace, which are both called Name.
type Deployment struct {
	Stack *localstack.Stack
	Name  string
	// BinDir is the directory that contains the programs. The caller sets it.
	BinDir string
	// Env is the programs' environment. If a variable appears twice, the later entry wins.
	Env []string

	// DB is connected as the [Owner]. SQL is connected as the superuser, so that a test can bypass Daybook's guards.
	DB       *db.DB
	SQL      *pgxpool.Pool
	Temporal client.Client

	closers []func()
}

// EmptyTemplate is PostgreSQL's default template, which creates an empty database.
const EmptyTemplate = "template1"

// New clones the database from a template and, if the stack has Temporal, registers the namespace.
// It does not run setup.
func New(ctx context.Context, stack *localstack.Stack, template string) (d *Deployment, err error) {
	d = &Deployment{Stack: stack, Name: "test_" + strings.ToLower(rand.Text()[:10])}
	d.Env = append(localstack.BuildChildEnv(), "DATABASE_URL="+d.URL())
	// Copying the files takes half the time of the default strategy, which writes every page to the WAL.
	create := "CREATE DATABASE " + d.Name + " TEMPLATE " + template + " STRATEGY FILE_COPY OWNER " + Owner
	if err := createOwner(ctx, stack.Postgres); err != nil {
		return nil, err
	}
	if err := stack.Postgres.Exec(ctx, create); err != nil {
		return nil, err
	}
	if d.DB, err = db.Open(d.URL(), 8); err != nil {
		return nil, err
	}
	// The superuser is named daybook, so the default search_path would create its tables in that schema.
	if d.SQL, err = pgxpool.New(ctx, d.SuperuserURL()+"&pool_max_conns=32&search_path=public"); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.DB.Close, d.SQL.Close)
	if template == EmptyTemplate { // a clone inherits the default privileges
		if _, err := d.SQL.Exec(ctx, grantTablesSQL); err != nil {
			return nil, err
		}
	}
	if stack.Temporal == nil {
		return d, nil
	}
	return d, d.registerNamespace(ctx)
}

// registerNamespace creates the deployment's Temporal namespace, and waits until it accepts requests.
func (d *Deployment) registerNamespace(ctx context.Context) (err error) {
	d.Env = append(d.Env, "TEMPORAL_ADDRESS="+d.Stack.Temporal.Address, "TEMPORAL_NAMESPACE="+d.Name)
	if d.Temporal, err = client.DialContext(ctx, d.Stack.Temporal.NewClientOptions(d.Name)); err != nil {
		return err
	}
	d.closers = append(d.closers, d.Temporal.Close)
	_, err = d.Temporal.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: d.Name, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	if err != nil {
		return err
	}
	var pingErr error
	err = WaitUntil(ctx, func() bool {
		pingErr = temporalclient.Ping(ctx, d.Temporal)
		return pingErr == nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the namespace %s: %w; the last error was: %w", d.Name, err, pingErr)
	}
	return nil
}

// Close kills the deployment's workers, closes its proxies and drops its database.
func (d *Deployment) Close() error {
	for _, closeResource := range slices.Backward(d.closers) {
		closeResource()
	}
	return d.Stack.Postgres.Exec(context.Background(), "DROP DATABASE "+d.Name+" WITH (FORCE)")
}

// Result is the output and the exit status of a program.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Err returns nil if the exit status is 0, and otherwise an error with the status and the standard error output.
func (d Result) Err() error {
	if d.Status == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d: %s", d.Status, d.Stderr)
}

// RunStarter runs the starter program as a child process.
func (d *Deployment) RunStarter(ctx context.Context, args ...string) Result {
	return RunCommand(d.NewCommand(ctx, filepath.Join(d.BinDir, "starter"), args...))
}

// NewCommand returns a command for program with the deployment's environment.
func (d *Deployment) NewCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append([]string(nil), d.Env...)
	return command
}

// RunCommand runs command and waits for it to exit. If it fails to start, Status is -1 and Stderr contains the error.
func RunCommand(command *exec.Cmd) Result {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// WaitUntil polls condition until it returns true. If ctx is done first, it returns ctx's error.
func WaitUntil(ctx context.Context, condition func() bool) error {
	// The interval grows, so that a long wait does not compete for the processor with the work that it awaits.
	for interval := 20 * time.Millisecond; !condition(); interval = min(interval*5/4, 200*time.Millisecond) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
	}
	return nil
}
