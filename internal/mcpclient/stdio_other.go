//go:build !unix

package mcpclient

import "os/exec"

func isolate(*exec.Cmd) {}

func killAll(cmd *exec.Cmd) { _ = cmd.Process.Kill() }
