package localstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/daybook/daybook/internal/telemetry"
)

// Temporal is a local Temporal development server, run by "temporal server start-dev".
type Temporal struct {
	// Address is host:port, and UI is the URL of the web UI.
	Address, UI string
	// Binary is the path of the temporal command, which runs the server and is also its command-line client.
	Binary string

	args    []string
	logFile string
	process *Process
}

func startTemporal(ctx context.Context, dir string, options Options) (*Temporal, error) {
	binary, err := EnsureTemporalBinary(ctx, options.Progress)
	if err != nil {
		return nil, err
	}
	port, err := choosePort(options.Ports.Temporal)
	uiPort, uiErr := choosePort(options.Ports.UI)
	if err = errors.Join(err, uiErr); err != nil {
		return nil, err
	}
	t := &Temporal{
		Address: fmt.Sprintf("127.0.0.1:%d", port),
		UI:      fmt.Sprintf("http://127.0.0.1:%d", uiPort),
		Binary:  binary,
		args: []string{
			"server", "start-dev", "--ip", "127.0.0.1", "--port", strconv.Itoa(port), "--ui-port", strconv.Itoa(uiPort),
		},
		logFile: filepath.Join(dir, "temporal.log"),
	}
	// By default Temporal caches a queue's pollers for 5 s, so doctor could miss a worker that has just started.
	t.args = append(t.args, "--dynamic-config-value", `matching.TaskQueueInfoByBuildIdTTL="1ms"`)
	for _, value := range options.TemporalConfig {
		t.args = append(t.args, "--dynamic-config-value", value)
	}
	if options.NoUI {
		t.UI, t.args = "", append(t.args, "--headless")
	}
	if options.DurableTemporal || options.Dir != "" {
		dbFile := filepath.Join(dir, "temporal.db")
		t.args = append(t.args, "--db-filename", dbFile, "--sqlite-pragma", "journal_mode=wal")
	}
	return t, t.Start(ctx)
}

// NewClientOptions returns the client options for namespace. A new stack has one namespace, named "default".
func (t *Temporal) NewClientOptions(namespace string) client.Options {
	return client.Options{HostPort: t.Address, Namespace: namespace, Logger: telemetry.NewTemporalLogger(zap.NewNop())}
}

// Start starts the server and waits until it is ready. After [Temporal.Stop], it restarts it on the same ports.
// Canceling ctx interrupts the start, but does not stop the server once Start has returned.
func (t *Temporal) Start(ctx context.Context) error {
	log, err := os.Create(t.logFile)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	command := exec.Command(t.Binary, t.args...)
	command.Stdout, command.Stderr, command.Env = log, log, BuildChildEnv()
	if t.process, err = StartProcess(command); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for err = t.checkReady(ctx); err != nil; err = t.checkReady(ctx) {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-t.process.Done():
		case <-ctx.Done():
			t.Stop()
		}
		output, _ := os.ReadFile(t.logFile) // the log only adds detail to the error
		return fmt.Errorf("the local Temporal server failed to start: %w; fix the error at the end of its log "+
			"and retry:\n%s", err, truncateToTail(output))
	}
	return nil
}

// checkReady makes a request that needs both the namespace and the matching service, which are the last parts of the
// server to start.
func (t *Temporal) checkReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	c, err := client.DialContext(ctx, t.NewClientOptions(client.DefaultNamespace))
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.DescribeTaskQueue(ctx, "probe", enums.TASK_QUEUE_TYPE_WORKFLOW)
	return err
}

// Stop kills the server.
func (t *Temporal) Stop() {
	if t.process != nil {
		t.process.Kill()
	}
}

// BuildChildEnv returns the environment for a child process: this process's environment, without the variables and the
// Temporal configuration file that could direct the child to servers other than the stack's.
func BuildChildEnv() []string {
	return append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"TEMPORAL_", "DAYBOOK_", "DATABASE_URL=", "PG"}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	}), "TEMPORAL_CONFIG_FILE="+os.DevNull)
}
