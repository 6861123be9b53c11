//go:build interop

package interop

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/cluster"
)

// behindGuard returns the same server, reached through a guard whose catalog is made from these definitions.
func (s server) behindGuard(t *testing.T, definitions []string, args ...string) server {
	t.Helper()
	s.url = s.startGuard(t, definitions, args...).URL
	return s
}

func (s server) startGuard(t *testing.T, definitions []string, args ...string) *cluster.Guard {
	t.Helper()
	folder := t.TempDir()
	must(t, catalogtest.Mount(folder, definitions...))
	guard, err := cluster.StartGuard(bin+"guard", nil, s.url, append(args, "--catalog", folder)...)
	must(t, err)
	t.Cleanup(guard.Crash)
	return guard
}

// job is one session of a client, as go/peer describes it.
type job struct {
	URL        string    `json:"url"`
	Version    string    `json:"version"`
	SSE        bool      `json:"sse"`
	Calls      []jobCall `json:"calls"`
	ReleaseURL string    `json:"releaseURL"`
}

type jobCall struct {
	Name      string `json:"name"`
	Arguments object `json:"arguments"`
}

type described struct{ Name, Description string }

// outcome is what a client saw of a job, and what the server counted meanwhile.
type outcome struct {
	Version     string
	HasSession  bool
	Tools       []described
	Results     []struct{ Text, Error string }
	Error       string
	runs, lists int
}

// runningClient is one process that does all the jobs of an SDK, one at a time.
type runningClient struct {
	mutex    sync.Mutex
	jobs     *json.Encoder
	outcomes *json.Decoder
}

func (s sdk) startClient(t *testing.T) *runningClient {
	t.Helper()
	command := s.command(t, "use")
	command.Stderr = t.Output()
	stdin, err := command.StdinPipe()
	must(t, err)
	stdout, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the test's context has killed it by then
	return &runningClient{jobs: json.NewEncoder(stdin), outcomes: json.NewDecoder(stdout)}
}

// use does a job on a server that no other client is using.
func (c *runningClient) use(t *testing.T, s server, j job) (o outcome) {
	t.Helper()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	j.URL, j.ReleaseURL = s.url, strings.TrimSuffix(s.countersURL, "/counters")+"/release"
	before := s.counters(t)
	must(t, c.jobs.Encode(j))
	must(t, c.outcomes.Decode(&o))
	after := s.counters(t)
	o.runs, o.lists = after.Runs-before.Runs, after.Lists-before.Lists
	return o
}
