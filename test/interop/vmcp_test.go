//go:build interop

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const (
	toolHiveModule = "github.com/stacklok/toolhive"
	// Only the CRD of this release is tested. Go unpacks it only with a toolchain that could build it.
	newestToolHive, newestToolHivesGo = "v0.78.1", "go1.27.5"
)

// toolConfigCRD returns the path of MCPToolConfig's CRD in the module cache.
// Without a version, the module is the release that vmcp/go.mod names.
func toolConfigCRD(t *testing.T, module string, environment ...string) string {
	t.Helper()
	download := exec.Command("go", "mod", "download", "-C", "vmcp", "-json", module)
	download.Env, download.Stderr = append(os.Environ(), environment...), os.Stderr
	output, err := download.Output()
	if err != nil {
		t.Fatalf("downloading %s: %v\n%s", module, err, output)
	}
	var downloaded struct{ Dir string }
	must(t, json.Unmarshal(output, &downloaded))
	return filepath.Join(downloaded.Dir,
		"deploy/charts/operator-crds/files/crds/toolhive.stacklok.dev_mcptoolconfigs.yaml")
}

// toolHive is the operator on a real API server, and a real Virtual MCP Server before the backend orders.
type toolHive struct {
	*testing.T
	cluster *cluster.Cluster
	server  *mcptest.SDK
	gateway cluster.VMCP
	running *cluster.Process
}

func startToolHive(t *testing.T, crd string) *toolHive {
	c, err := cluster.Start()
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	_, err = c.Kubectl("apply", "-f", crd)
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
	h := startToolHive(t, toolConfigCRD(t, toolHiveModule))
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

func TestToolHivesNewestCRDKeepsTheExport(t *testing.T) {
	h := startToolHive(t, toolConfigCRD(t, toolHiveModule+"@"+newestToolHive, "GOTOOLCHAIN="+newestToolHivesGo))
	if filter := h.awaitFilter("get"); len(filter) != 1 {
		t.Errorf("the filter is %v", filter)
	}
	h.await("mcpbe/orders", `{.status.conditions[?(@.type=="Exported")].status}`, "True")

	_, err := h.cluster.Kubectl("patch", "mcpbe/orders", "--type=merge", "-p", "spec: {tools: {exclude: ['*']}}")
	must(t, err)
	if filter := h.awaitFilter("mcpadmit-deny-all-"); len(filter) != 1 {
		t.Errorf("with nothing admitted, the filter is %v", filter)
	}
}

// The gateway has no filter, since an export would leave out the tools that are safe only behind the guard.
func TestToolHiveWorksThroughAGuard(t *testing.T) {
	admitted := []string{mcptest.Plain("get", ""), mcptest.Annotated("find")}
	h := &toolHive{T: t, server: mcptest.NewSDK("orders", append(admitted, mcptest.Plain("drop", ""))...)}
	upstream := mcptest.Serve(h.server.Stateless())
	t.Cleanup(upstream.Stop)
	guard := server{url: upstream.Endpoint().String()}.startGuard(t, admitted)
	address, err := mcptest.ReservedAddress()
	must(t, err)
	h.gateway = cluster.VMCP{Program: bin + "vmcp", Dir: t.TempDir(), Address: address, Upstream: guard.URL}
	t.Cleanup(h.stopGateway)
	h.restartGateway(nil)
	h.expectServed("get")

	agent, err := cluster.Connect(h.gateway.URL())
	must(t, err)
	_, err = agent.ToolNames() // the client learns the tool's headers from the list
	must(t, err)
	runs := h.server.Runs.Load()
	text, err := agent.Call(cluster.VMCPPrefix+"find", map[string]any{"region": "eu", "query": "open"})
	if h.server.Runs.Load() != runs+1 {
		t.Errorf("the tool with a header has not run: %q, %v", text, err)
	}
	must(t, agent.Close())
}
