// Package e2e tests Daybook as it is deployed: real worker processes and starter commands, on a real PostgreSQL server
// and a real Temporal server, which the tests start. Each test has its own database and namespace.
//
// A starter command runs in the test process, unless the test depends on signals, pipes or environment variables. "go
// test -short" skips every test that needs a server.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// binDir is the directory of the compiled programs: starter, worker, testworker and the example postings.
var binDir string

func TestMain(m *testing.M) {
	// The tests spend much of their time waiting, so two run per core. With more, the shared Temporal server is starved
	// of CPU and calls to it time out. -parallel overrides this.
	err := flag.Set("test.parallel", strconv.Itoa(min(2*runtime.NumCPU(), 8)))
	flag.Parse()
	switch {
	case err != nil:
	case testing.Short():
		m.Run()
	default:
		err = buildAndRun(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// isolateEnvironment prepares this process to run starter commands. It removes the variables that could direct them to
// other servers, and sets the local time zone to UTC, in which the upgrade fixtures were recorded.
func isolateEnvironment() (err error) {
	time.Local = time.UTC
	variables := localstack.BuildChildEnv()
	os.Clearenv()
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

func buildAndRun(m *testing.M) (err error) {
	if err := isolateEnvironment(); err != nil {
		return err
	}
	if binDir, err = os.MkdirTemp("", "daybook-e2e-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(binDir)) }()
	if err := testdeploy.BuildPrograms(
		context.Background(),
		"..",
		binDir,
		"./e2e/testworker",
		"./examples/postings",
	); err != nil {
		return err
	}
	// Under -race, each program writes its reports to a file, which outlives a worker that a test kills.
	reportPrefix := filepath.Join(binDir, "race")
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+reportPrefix); err != nil {
		return err
	}
	return errors.Join(testutil.Run(m, localstack.Options{}), readRaceReports(reportPrefix))
}

// readRaceReports returns an error with the text of each file that has this prefix, or nil if there is none.
func readRaceReports(prefix string) error {
	paths, err := filepath.Glob(prefix + ".*")
	for _, path := range paths {
		report, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, fmt.Errorf("a program has a data race:\n%s", report))
	}
	return err
}

// markParallel marks the test as parallel, or skips it under -short. Every test that needs a server calls it, directly
// or through [newDeployment].
func markParallel(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs starter and worker processes")
	}
	t.Parallel()
}
