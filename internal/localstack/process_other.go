//go:build !linux

package localstack

import "syscall"

// setParentDeathSignal is a no-op, because only Linux has a parent-death signal.
func setParentDeathSignal(*syscall.SysProcAttr) {}
