package cluster

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// VMCP describes ToolHive's Virtual MCP Server before one backend, wired as docs/toolhive.md says.
type VMCP struct {
	// Program is the built cmd/vmcp, and Dir a scratch folder.
	Program, Dir string
	// Address is where it listens, and Upstream the backend's MCP URL.
	Address, Upstream string
	// Filter is what ToolHive's operator would copy from the MCPToolConfig. An empty one allows every tool.
	Filter []string
}

// VMCPPrefix is what it puts before the backend's tool names.
const VMCPPrefix = "orders_"

const vmcpConfig = `
name: gateway
groupRef: shop
incomingAuth: {type: anonymous}
outgoingAuth: {source: inline}
backends: [{name: orders, url: %q, transport: streamable-http}]
aggregation:
  conflictResolution: prefix
  conflictResolutionConfig: {prefixFormat: "{workload}_"}
  defaultToolVisibility: deny
  tools: [{workload: orders, filter: %s}]
`

// URL returns its MCP endpoint.
func (v VMCP) URL() string { return "http://" + v.Address + "/mcp" }

// Start runs it, and waits until it serves.
func (v VMCP) Start() (*Process, error) {
	filter, err := json.Marshal(v.Filter)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(v.Dir, "vmcp.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, vmcpConfig, v.Upstream, filter), 0o600); err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(v.Address)
	if err != nil {
		return nil, err
	}
	// It must not find the user's own ToolHive settings or cluster.
	environment := []string{
		"HOME=" + v.Dir, "XDG_CONFIG_HOME=" + v.Dir, "XDG_STATE_HOME=" + v.Dir, "XDG_DATA_HOME=" + v.Dir, "KUBECONFIG=",
	}
	process, err := StartProcess(v.Program, environment, "serve", "--config", config, "--host", host, "--port", port)
	if err != nil {
		return nil, err
	}
	err = Await(time.Minute, func() error {
		_, err := Get("http://" + v.Address + "/health")
		return err
	})
	if err != nil {
		process.Crash()
		return nil, fmt.Errorf("%w\n%s", err, process.Output())
	}
	return process, nil
}
