package localstack

import "syscall"

// setParentDeathSignal makes the kernel send SIGKILL to the child when its parent exits.
func setParentDeathSignal(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
