// Package testutil creates an isolated database for each test, on servers that all tests of a package share.
// It is not part of the supported API.
//
// A package's TestMain calls [Main], and each test then calls [NewFixture]:
//
//	func TestMain(m *testing.M) { testutil.Main(m, localstack.Options{NoTemporal: true}) }
package testutil

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// Shared is the stack that the package's tests share. PostgreSQL runs with fsync off, so a test that crashes it must
// start a dedicated server.
var Shared *localstack.Stack

// templateDatabase is the name of a database with the current schema. Cloning it is much faster than migrating.
var templateDatabase string

// TemporalTestConfig is the dynamic configuration of a Temporal server for tests.
var TemporalTestConfig = []string{
	// By default no timer, timeout or retry fires in less than a second.
	`history.timerProcessorMaxTimeShift="50ms"`,
	// Each test has about ten task queues, and by default the server keeps four partitions of each.
	"matching.numTaskqueueReadPartitions=1",
	"matching.numTaskqueueWritePartitions=1",
	// Otherwise the server keeps the task queues and the metrics of every finished test loaded.
	`matching.maxTaskQueueIdleTime="15s"`,
	"metrics.breakdownByTaskQueue=false",
	"metrics.breakdownByPartition=false",
	// By default deleting a workflow waits for its close task to be acknowledged, which takes up to a minute.
	"history.transferProcessorEnsureCloseBeforeDelete=false",
}

// Main starts the shared servers, runs the package's tests, and stops the servers.
func Main(m *testing.M, options localstack.Options) {
	if err := Run(m, options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Run is [Main] for a TestMain that has additional cleanup. It returns server errors, not test failures.
func Run(m *testing.M, options localstack.Options) (err error) {
	// The tests run many short-lived Go programs concurrently. The programs inherit these variables, which eliminate
	// most of their garbage collection and scheduler spinning.
	if err := errors.Join(os.Setenv("GOGC", "400"), os.Setenv("GOMAXPROCS", "1")); err != nil {
		return err
	}
	debug.SetGCPercent(400)
	// By default glibc returns freed memory to the kernel, and PostgreSQL faults it in again for the next query.
	const retainFreedMemory = "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432"
	if err := os.Setenv("GLIBC_TUNABLES", retainFreedMemory); err != nil {
		return err
	}
	ctx := context.Background()
	options.NoDurability, options.NoUI, options.Progress = true, true, os.Stderr
	options.TemporalConfig = TemporalTestConfig
	if Shared, err = localstack.Start(ctx, options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, Shared.Close()) }()
	if err := createTemplateDatabase(ctx); err != nil {
		return fmt.Errorf("creating the template database: %w", err)
	}
	m.Run()
	return nil
}

func createTemplateDatabase(ctx context.Context) error {
	r, err := testdeploy.New(ctx, &localstack.Stack{Postgres: Shared.Postgres}, testdeploy.EmptyTemplate)
	if err != nil {
		return err
	}
	templateDatabase = r.Name
	defer r.SQL.Close() // a database that has a session cannot be cloned
	defer r.DB.Close()
	return r.DB.Setup(ctx, func() error { return nil })
}

// New returns a deployment with the current schema, and an empty namespace if the shared stack has Temporal.
func New(t testing.TB) *testdeploy.Deployment { return newDeployment(t, Shared, templateDatabase) }

// NewOnStack is [New] on stack, whose PostgreSQL server must be the shared one, because that has the template database.
func NewOnStack(t testing.TB, stack *localstack.Stack) *testdeploy.Deployment {
	return newDeployment(t, stack, templateDatabase)
}

// NewEmpty returns a deployment on stack whose database has no schema.
func NewEmpty(t testing.TB, stack *localstack.Stack) *testdeploy.Deployment {
	return newDeployment(t, stack, testdeploy.EmptyTemplate)
}

func newDeployment(t testing.TB, stack *localstack.Stack, template string) *testdeploy.Deployment {
	t.Helper()
	r, err := testdeploy.New(NewContext(t), stack, template)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

var testTimeout = flag.Duration("test-timeout", 6*time.Minute, "maximum duration of each test")

// NewContext returns a context that is canceled when the test ends or exceeds -test-timeout. The timeout only ends a
// hung test: no test asserts a duration.
func NewContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), *testTimeout)
	t.Cleanup(cancel)
	return ctx
}
