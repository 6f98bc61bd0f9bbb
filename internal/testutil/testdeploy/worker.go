package testdeploy

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/daybook/daybook/internal/localstack"
)

// Worker is a worker process. It is killed when its deployment is closed.
type Worker struct {
	*localstack.Process
	LogBuffer
	Region string
}

// LaunchWorker starts program, from BinDir, as the worker for region. env has additional environment variables. It does
// not wait for the worker to start polling; [Worker.WaitUntilReady] does.
func (d *Deployment) LaunchWorker(program, region string, env ...string) (*Worker, error) {
	command := d.NewCommand(context.Background(), filepath.Join(d.BinDir, program), "--region", region)
	command.Env = append(command.Env, env...)
	w, err := StartCommand(command)
	if err != nil {
		return nil, err
	}
	w.Region = region
	d.closers = append(d.closers, w.Kill)
	return w, nil
}

// StartCommand starts command, and collects its standard output and standard error in the log. The caller must stop it.
func StartCommand(command *exec.Cmd) (w *Worker, err error) {
	w = new(Worker)
	command.Stdout, command.Stderr = w, w
	w.Process, err = localstack.StartProcess(command)
	return w, err
}

// WaitUntilReady waits until the worker logs that it is polling. It fails if the worker exits or ctx is done first.
func (w *Worker) WaitUntilReady(ctx context.Context) error {
	ready := func() bool { return strings.Contains(w.Log(), "worker is ready") }
	_ = WaitUntil(ctx, func() bool { return ready() || w.HasExited() }) // a timeout is reported below, with the log
	if !ready() {
		return fmt.Errorf("the worker in region %s did not become ready; its log is:\n%s", w.Region, w.Log())
	}
	return nil
}

// HasExited reports whether the process has exited.
func (w *Worker) HasExited() bool {
	select {
	case <-w.Done():
		return true
	default:
		return false
	}
}

// LogBuffer collects a program's output. It is safe for concurrent use.
type LogBuffer struct {
	mutex sync.Mutex
	text  strings.Builder
}

// Write appends p to the buffer.
func (b *LogBuffer) Write(p []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.Write(p)
}

// Log returns everything that has been written so far.
func (b *LogBuffer) Log() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.String()
}
