//go:build unix

package client

import (
	"os/exec"
	"syscall"
)

// isolate gives a command a process group of its own, since launchers such as npx run the server as their child.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func killAll(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
