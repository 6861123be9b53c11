package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"sync"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// NewStdio returns a client that starts a command, and talks to it over its standard input and output.
// It can only list.
func NewStdio(command []string) *Client {
	c := New(egress.New(egress.Network{}, &url.URL{Scheme: "stdio", Host: command[0]}, nil, egress.Identity{}))
	c.process = &process{command: command}
	return c
}

// process is a stdio server. It is started again if it has ended,
// as some older servers do on a method that they do not know.
type process struct {
	command []string

	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stderr *tail
	// lines is closed once the output has ended, and tooLong is set before that.
	lines   chan []byte
	tooLong bool
	// noise is the first line of the output that was no JSON.
	noise string
}

const stopTime = 2 * time.Second

func (p *process) start() (err error) {
	cmd := exec.Command(p.command[0], p.command[1:]...) //nolint:gosec // the user names it
	p.stderr = &tail{}
	cmd.Stderr, cmd.WaitDelay = p.stderr, stopTime
	isolate(cmd)
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return failure.New(failure.InvalidInput,
			"The command could not be started: %s", safetext.Line(err.Error(), 300))
	}
	p.cmd, p.lines = cmd, make(chan []byte)
	go func(lines chan<- []byte) {
		defer close(lines)
		scanner := bufio.NewScanner(stdout)
		scanner.Buffer(nil, wire.MaxListingBytes)
		for scanner.Scan() {
			lines <- bytes.Clone(bytes.TrimPrefix(scanner.Bytes(), byteOrderMark))
		}
		p.tooLong = errors.Is(scanner.Err(), bufio.ErrTooLong)
	}(p.lines)
	return nil
}

// stop asks the server to end by closing its input, as the specification says, and then kills it with its children.
func (p *process) stop() error {
	if p.cmd == nil {
		return nil
	}
	cmd := p.cmd
	p.cmd = nil
	_ = p.stdin.Close()
	for deadline, isOpen := time.After(stopTime), true; isOpen; {
		select {
		case _, isOpen = <-p.lines:
		case <-deadline:
			isOpen = false
		}
	}
	killAll(cmd)
	err := cmd.Wait()
	for range p.lines { // Wait has closed the pipe, so the reader ends
	}
	return err
}

// send ignores a broken pipe, since reading then tells how the server has ended.
func (p *process) send(sent any) error {
	if p.cmd == nil {
		if err := p.start(); err != nil {
			return err
		}
	}
	line, err := encode(sent)
	if err == nil {
		// A server that does not read must not block the listing.
		blocked := time.AfterFunc(stopTime, func() { _ = p.stdin.Close() })
		_, _ = p.stdin.Write(append(line, '\n'))
		blocked.Stop()
	}
	return err
}

func (c *Client) exchangeOverStdio(ctx context.Context, sent message, limit *allowance) (*Reply, error) {
	p, reply := c.process, &Reply{Status: http.StatusOK}
	if err := p.send(sent); err != nil {
		return nil, err
	}
	for {
		select {
		case <-ctx.Done():
			return reply, failure.New(failure.Timeout,
				"The command did not answer %s in time.%s Check that it serves MCP on its standard input and output, "+
					"or raise --timeout.", sent.Method, p.clues())
		case line, isOpen := <-p.lines:
			if !isOpen {
				return reply, p.ended(sent.Method, limit)
			}
			if accepted, err := c.takeLine(line, reply, sent.ID, limit); accepted || err != nil {
				return reply, err
			}
		}
	}
}

// takeLine skips a line that is no JSON, as real clients do with a server that logs to its output.
func (c *Client) takeLine(line []byte, reply *Reply, id int64, limit *allowance) (accepted bool, _ error) {
	if err := limit.take(len(line)); err != nil {
		return false, err
	}
	if answer := c.responseTo(line); answer != nil {
		return false, c.process.send(answer)
	}
	if _, isObject := jsonscan.Members(line); !isObject && c.process.noise == "" {
		c.process.noise = safetext.Line(string(line), 200)
	}
	return reply.accept(line, id)
}

func (p *process) ended(method string, limit *allowance) error {
	status := "exit status 0"
	if err := p.stop(); err != nil {
		status = safetext.Line(err.Error(), 100)
	}
	if p.tooLong {
		return limit.charge(wire.MaxListingBytes + 1)
	}
	return failure.New(failure.ConnectionFailed,
		"The command ended (%s) before it answered %s.%s Check its arguments and environment, "+
			"and that it serves MCP on its standard input and output.", status, method, p.clues())
}

func (p *process) clues() (text string) {
	if p.noise != "" {
		text += " Its output has a line that is not JSON-RPC: \"" + p.noise + "\"."
	}
	if last := p.stderr.text(); last != "" {
		text += " Its standard error ends with: \"" + last + "\"."
	}
	return text
}

// tail keeps the end of what is written to it.
type tail struct {
	mutex sync.Mutex
	kept  []byte
}

const tailBytes = 400

func (t *tail) Write(text []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.kept = append(t.kept, text...)
	t.kept = t.kept[max(0, len(t.kept)-tailBytes):]
	return len(text), nil
}

func (t *tail) text() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return safetext.Escape(string(bytes.Join(bytes.Fields(t.kept), []byte(" "))))
}
