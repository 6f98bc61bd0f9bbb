package localstack

import (
	"os/exec"
	"runtime"
	"syscall"
)

// Process is a child process in its own process group. It does not receive the terminal's SIGINT, so the parent
// controls the order in which its children stop. On Linux the kernel kills it when the parent exits or crashes.
type Process struct {
	*exec.Cmd
	done chan struct{}
}

// StartProcess starts a command.
func StartProcess(command *exec.Cmd) (*Process, error) {
	p := &Process{command, make(chan struct{})}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	setParentDeathSignal(command.SysProcAttr)
	started := make(chan error)
	go func() {
		defer close(p.done)
		// The kernel kills the child when the thread that started it exits, so keep this thread until the child ends.
		runtime.LockOSThread()
		err := command.Start()
		if started <- err; err == nil {
			_ = command.Wait() // the outcome is in ProcessState
		}
	}()
	return p, <-started
}

// Done returns a channel that is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill kills the process, if it is still running, and waits for it to exit.
func (p *Process) Kill() {
	if p.Process != nil {
		_ = p.Process.Kill() // it fails if the process has already exited
	}
	<-p.done
}
