//go:build interop

package interop

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// upgrade is a backend whose server is switched to a newer release.
type upgrade struct {
	*testing.T
	cluster *cluster.Cluster
	name    string
	agent   cluster.Agent
	call    *mcp.CallToolParams
	calls   atomic.Int64
}

// keepCalling lists and calls as an agent does, until the function that it returns is called.
func (u *upgrade) keepCalling() (stop func()) {
	var isStopped atomic.Bool
	var caller sync.WaitGroup
	caller.Go(func() {
		for deadline := time.Now().Add(5 * time.Minute); !isStopped.Load() && time.Now().Before(deadline); {
			names, listErr := u.agent.ToolNames()
			result, err := u.agent.CallTool(u.Context(), u.call)
			count := u.calls.Add(1)
			if err := errors.Join(listErr, err); err != nil || result.IsError || !slices.Contains(names, u.call.Name) {
				u.Errorf("call %d: %v, %+v, with the tools %v", count, err, result, names)
			}
		}
	})
	return func() {
		isStopped.Store(true)
		caller.Wait()
	}
}

// await waits for some more calls, and until a command of the CLI prints a text.
func (u *upgrade) await(text string, args ...string) {
	u.Helper()
	calls := u.calls.Load()
	await(u.T, "more calls", func() bool { return u.calls.Load() > calls+20 })
	must(u.T, cluster.Await(2*time.Minute, func() error {
		if output := u.run(args...); !strings.Contains(output, text) {
			return fmt.Errorf("%q is missing from:\n%s", text, output)
		}
		return nil
	}))
}

func (u *upgrade) run(args ...string) string {
	u.Helper()
	program, err := filepath.Abs(bin + "mcpadmit")
	must(u.T, err)
	output, err := u.cluster.Run("", program, args...)
	must(u.T, err)
	return output
}

func (u *upgrade) kubectl(args ...string) {
	u.Helper()
	_, err := u.cluster.Kubectl(args...)
	must(u.T, err)
}

func startOperator(t *testing.T) *cluster.Cluster {
	t.Helper()
	c, err := cluster.Start()
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	program, err := c.Build("manager", "./cmd/manager")
	must(t, err)
	release, err := c.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback)
	must(t, err)
	manager, err := release.StartManager(program)
	must(t, err)
	t.Cleanup(manager.Crash)
	return c
}

// Not parallel, since a control plane would slow the tests that wait on paced probes.
func TestRealUpgradesLoseNoCall(t *testing.T) {
	c := startOperator(t)
	dir := t.TempDir()
	for name, server := range map[string]struct {
		argument, summary string
		call              mcp.CallToolParams
	}{
		// One of its prompts has changed too.
		"everything": {"stdio", "keeps 13 of 13", mcp.CallToolParams{Name: "get-structured-content", Arguments: object{"location": "Chicago"}}},
		// Its move_file has become destructive.
		"filesystem": {dir, "keeps 13 of 14", mcp.CallToolParams{Name: "list_directory", Arguments: object{"path": dir}}},
	} {
		t.Run(name, func(t *testing.T) {
			u := &upgrade{T: t, cluster: c, name: name, call: &server.call}
			upstream := mcptest.Serve(bridgeTo(t, name+"-older", server.argument))
			t.Cleanup(upstream.Stop)
			newer := bridgeTo(t, "@modelcontextprotocol/server-"+name, server.argument)
			u.deploy(upstream.Endpoint().String())
			defer u.keepCalling()()

			u.await(" is admitted", "why", name, u.call.Name)
			upstream.Set(newer)
			u.await("lists", "why", name) // the operator has yet to look
			u.kubectl("annotate", "mcpbe", name, "mcpadmit.dev/requested-at=now")
			// A new tool shows only once the check has ended.
			u.kubectl("wait", "mcpbe/"+name, "--for=jsonpath={.status.lastHandledRequestedAt}=now")
			u.await(server.summary, "diff", name)
			u.await(" is guarded", "why", name, u.call.Name)
			u.await("Approved "+u.call.Name, "approve", name, "--all", "--prune")
			u.await(" is admitted", "why", name, u.call.Name)
			u.await("Nothing of", "diff", name)
			t.Logf("The agent made %d calls.", u.calls.Load())
		})
	}
}

// deploy approves the server as it is, and connects the agent through a guard.
func (u *upgrade) deploy(url string) *cluster.Guard {
	_, err := u.cluster.Apply(
		fmt.Sprintf("---\n{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPBackend, metadata: {name: %s}, "+
			"spec: {url: %q, approval: {required: true}, guard: {mode: External}}}", u.name, url),
	)
	must(u.T, err)
	u.kubectl("wait", "--for=condition=Reachable", "mcpbe/"+u.name)
	u.run("approve", u.name, "--all")
	u.kubectl("wait", "--for=condition=Ready", "mcpbe/"+u.name)
	guard, err := cluster.StartGuard(bin+"guard", []string{"KUBECONFIG=" + u.cluster.Kubeconfig}, url,
		"--backend", "default/"+u.name)
	must(u.T, err)
	u.Cleanup(guard.Crash)
	u.agent, err = guard.Connect()
	must(u.T, err)
	u.Cleanup(func() { _ = u.agent.Close() })
	return guard
}
