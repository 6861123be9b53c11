package cluster

import (
	"bytes"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Process is a program that was started, with its output.
type Process struct {
	*os.Process
	ended chan struct{}
	err   error

	mutex  sync.Mutex
	output bytes.Buffer
}

// StartProcess starts a program with more environment variables.
func StartProcess(program string, environment []string, args ...string) (*Process, error) {
	p := &Process{ended: make(chan struct{})}
	command := exec.Command(program, args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), environment...), p, p
	if err := command.Start(); err != nil {
		return nil, err
	}
	p.Process = command.Process
	go func() {
		p.err = command.Wait()
		close(p.ended)
	}()
	return p, nil
}

func (p *Process) Write(text []byte) (int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.Write(text)
}

// Output returns what the process has printed.
func (p *Process) Output() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.String()
}

// Stop asks the process to end, and returns how it did.
func (p *Process) Stop() error { return p.end(syscall.SIGTERM) }

// Crash ends the process at once.
func (p *Process) Crash() { _ = p.end(syscall.SIGKILL) }

func (p *Process) end(signal os.Signal) error {
	_ = p.Signal(signal) // it may have ended already
	<-p.ended
	return p.err
}
