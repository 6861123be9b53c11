//go:build interop

// Package interop tests the CLI and the catalog against real MCP SDKs.
// Run it with make interop, which builds the programs.
package interop

import (
	"bufio"
	"debug/buildinfo"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const (
	bin           = "../../bin/interop/"
	modernVersion = "2026-07-28"
	legacyVersion = "2025-11-25"
)

// sdk is a program with the command line of go/peer.
type sdk struct {
	name string
	// library is the Go module or npm package whose version is reported.
	library string
	program string
}

var (
	goSDK18     = sdk{"go-sdk", "github.com/modelcontextprotocol/go-sdk", bin + "gosdk-1.8"}
	goSDK       = sdk{"go-sdk", "github.com/modelcontextprotocol/go-sdk", bin + "gosdk"}
	mcpGo       = sdk{"mcp-go", "github.com/mark3labs/mcp-go", bin + "mcpgo"}
	typeScript1 = sdk{"TypeScript", "@modelcontextprotocol/sdk", "typescript/dist/sdk1.js"}
	tsServer2   = sdk{"TypeScript", "@modelcontextprotocol/server", "typescript/dist/sdk2.js"}
	tsClient2   = sdk{"TypeScript", "@modelcontextprotocol/client", "typescript/dist/sdk2.js"}
	python      = sdk{"Python", "mcp", "python/peer.py"}
)

func (s sdk) isScript() bool { return strings.HasSuffix(s.program, ".js") }

func (s sdk) command(t *testing.T, args ...string) *exec.Cmd {
	if s == python {
		return exec.CommandContext(t.Context(), bin+"python/bin/python", append([]string{"-B", s.program}, args...)...)
	}
	if s.isScript() {
		return exec.CommandContext(t.Context(), "node", append([]string{s.program}, args...)...)
	}
	return exec.CommandContext(t.Context(), s.program, args...)
}

// label names the SDK with the version that really runs.
func (s sdk) label(t *testing.T) string {
	t.Helper()
	if s == python {
		version, err := s.command(t, "version").Output()
		must(t, err)
		return s.name + " " + strings.TrimSpace(string(version))
	}
	if s.isScript() {
		return s.name + " " +
			readJSON[struct{ Version string }](t, "typescript/node_modules/"+s.library+"/package.json").Version
	}
	info, err := buildinfo.ReadFile(s.program)
	must(t, err)
	for _, module := range info.Deps {
		if module.Path == s.library {
			return s.name + " " + strings.TrimPrefix(module.Version, "v")
		}
	}
	t.Fatalf("%s is not built with %s", s.program, s.library)
	return ""
}

// server is a running SDK server.
type server struct{ url, countersURL string }

func (s sdk) serve(t *testing.T, mode string) server {
	t.Helper()
	return s.serveWith(t, mode, servedFile)
}

// serveWith takes the arguments of the command serve.
func (s sdk) serveWith(t *testing.T, args ...string) server {
	t.Helper()
	command := s.command(t, append([]string{"serve"}, args...)...)
	command.Stderr = t.Output()
	_, err := command.StdinPipe() // the server ends when this closes
	must(t, err)
	stdout, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the test's context has killed it by then

	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("%s printed no URL: %v", s.program, err)
	}
	url := strings.TrimSpace(line)
	return server{url, strings.TrimSuffix(url, "/mcp") + "/counters"}
}

type counters struct{ Runs, Lists, SessionsOpened, SessionsOpen int }

func (s server) counters(t *testing.T) (c counters) {
	t.Helper()
	response, err := http.Get(s.countersURL)
	must(t, err)
	defer response.Body.Close()
	must(t, json.NewDecoder(response.Body).Decode(&c))
	return c
}

// runsDuring returns how many handlers an action ran.
func (s server) runsDuring(t *testing.T, action func()) int {
	t.Helper()
	before := s.counters(t).Runs
	action()
	return s.counters(t).Runs - before
}

// await polls for what another process does in its own time. The limit only ends a test that has failed.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func readJSON[T any](t *testing.T, file string) (value T) {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, json.Unmarshal(text, &value))
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
