//go:build interop

package interop

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// toolHive is the operator on a real API server, and a real Virtual MCP Server before the backend orders.
type toolHive struct {
	*testing.T
	cluster *cluster.Cluster
	server  *mcptest.SDK
	gateway cluster.VMCP
	running *cluster.Process
}

func startToolHive(t *testing.T) *toolHive {
	c, err := cluster.Start()
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	_, err = c.Kubectl("apply", "-f", "test/envtest/testdata/stand-in-crds.yaml")
	must(t, err)
	release, err := c.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback,
		"--set=gateways.toolhive.enabled=true")
	must(t, err)
	program, err := c.Build("manager", "./cmd/manager")
	must(t, err)
	manager, err := release.StartManager(program, "--leader-elect=false", "--export-settle=0s")
	must(t, err)
	t.Cleanup(manager.Crash)

	h := &toolHive{
		T: t, cluster: c, server: mcptest.NewSDK("orders", mcptest.Plain("get", ""), mcptest.Plain("drop", "")),
	}
	upstream := mcptest.Serve(h.server.Stateless())
	t.Cleanup(upstream.Stop)
	h.gateway = cluster.VMCP{Program: bin + "vmcp", Dir: t.TempDir(), Upstream: upstream.Endpoint().String()}
	h.gateway.Address, err = mcptest.ReservedAddress()
	must(t, err)
	t.Cleanup(h.stopGateway)

	_, err = c.Apply(fmt.Sprintf(`
apiVersion: mcpadmit.dev/v1alpha1
kind: MCPBackend
metadata: {name: orders}
spec:
  url: %s
  interval: 5s
  tools: {exclude: [drop]}
  gateways: [{name: orders-admitted, toolhive: {}}]
  verify: [{url: %q, toolPrefix: %s}]`, h.gateway.Upstream, h.gateway.URL(), cluster.VMCPPrefix))
	must(t, err)
	return h
}

func (h *toolHive) stopGateway() {
	if h.running != nil {
		h.running.Crash()
	}
}

// restartGateway does what ToolHive's operator does when a filter changes.
func (h *toolHive) restartGateway(filter []string) {
	h.stopGateway()
	h.gateway.Filter = filter
	var err error
	h.running, err = h.gateway.Start()
	must(h.T, err)
}

// await waits until a JSONPath of an object starts with a text, and returns all of it.
func (h *toolHive) await(object, path, want string) (got string) {
	h.Helper()
	must(h.T, cluster.Await(2*time.Minute, func() (err error) {
		got, err = h.cluster.Kubectl("get", object, "-o", "jsonpath="+path)
		if err == nil && !strings.HasPrefix(got, want) {
			return fmt.Errorf("%s of %s is %q, want %q", path, object, got, want)
		}
		return err
	}))
	return got
}

func (h *toolHive) awaitFilter(want string) []string {
	h.Helper()
	return strings.Fields(h.await("mcptoolconfig/orders-admitted", "{.spec.toolsFilter[*]}", want))
}

func (h *toolHive) awaitVerified(want string) {
	h.Helper()
	const condition = `.status.conditions[?(@.type=="GatewayVerified")]`
	h.await("mcpbe/orders", "{"+condition+".status}/{"+condition+".reason}", want)
}

// expectServed checks that a client of the gateway can list and run exactly these tools.
func (h *toolHive) expectServed(want ...string) {
	h.Helper()
	agent, err := cluster.Connect(h.gateway.URL())
	must(h.T, err)
	listed, err := agent.ToolNames()
	for _, name := range []string{"get", "drop"} {
		runs := h.server.Runs.Load()
		text, callErr := agent.Call(cluster.VMCPPrefix+name, map[string]any{})
		isListed, hasRun := slices.Contains(listed, cluster.VMCPPrefix+name), h.server.Runs.Load() > runs
		if isWanted := slices.Contains(want, name); isListed != isWanted || hasRun != isWanted {
			h.Errorf("with the filter %v, %s is listed: %t, and has run: %t (%q, %v)", h.gateway.Filter, name, isListed,
				hasRun, text, callErr)
		}
	}
	must(h.T, errors.Join(err, agent.Close()))
}

func TestToolHiveFollowsTheExport(t *testing.T) {
	h := startToolHive(t)
	h.restartGateway(h.awaitFilter("get"))
	h.expectServed("get")
	h.awaitVerified("True/Verified")

	h.restartGateway(nil)
	h.expectServed("get", "drop")
	h.awaitVerified("False/ExcludedToolServed")

	_, err := h.cluster.Kubectl("patch", "mcpbe/orders", "--type=merge", "-p", "spec: {tools: {exclude: ['*']}}")
	must(t, err)
	h.restartGateway(h.awaitFilter("mcpadmit-deny-all-"))
	h.expectServed()
	h.awaitVerified("Unknown/NothingAdmitted")
}
