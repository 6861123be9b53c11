package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/kubelet"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// Gateway is the example gateway, with a catalog mounted and a go-sdk client connected to it.
type Gateway struct {
	URL     string
	Session *mcp.ClientSession
	process *Process
	unmount context.CancelFunc
}

// StartGateway runs the built example gateway in front of a backend.
func (c *Cluster) StartGateway(program string, backend client.ObjectKey, backendURL string) (*Gateway, error) {
	dir, err := os.MkdirTemp(c.Dir, "catalog")
	if err != nil {
		return nil, err
	}
	address, err := mcptest.ReservedAddress()
	if err != nil {
		return nil, err
	}
	g := &Gateway{URL: "http://" + address}
	if g.process, err = StartProcess(program, nil, "-catalog", dir, "-backend", backendURL, "-listen", address); err != nil {
		return nil, err
	}
	var mounted context.Context
	mounted, g.unmount = context.WithCancel(context.Background())
	go c.mount(mounted, client.ObjectKey{Namespace: backend.Namespace, Name: catalog.ConfigMapName(backend.Name)}, dir)

	if err := Await(30*time.Second, g.connect); err != nil {
		g.Stop()
		return nil, err
	}
	return g, nil
}

func (g *Gateway) connect() error {
	agent := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	session, err := agent.Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: g.URL}, nil)
	if err != nil {
		return err
	}
	// If the gateway starts to listen just after server/discover, the SDK falls back to a protocol without headers.
	if version := session.InitializeResult().ProtocolVersion; version != mcpclient.ModernVersion {
		return errors.Join(fmt.Errorf("the gateway opened protocol %s", version), session.Close())
	}
	g.Session = session
	return nil
}

// mount stands in for the kubelet.
func (c *Cluster) mount(ctx context.Context, key client.ObjectKey, dir string) {
	for version := ""; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		configMap := &corev1.ConfigMap{}
		if c.Client.Get(ctx, key, configMap) == nil && configMap.ResourceVersion != version && kubelet.Project(dir, configMap.Data, configMap.BinaryData) == nil {
			version = configMap.ResourceVersion
		}
	}
}

// Tools returns the names that the gateway lists.
func (g *Gateway) Tools() ([]string, error) {
	var names []string
	for tool, err := range g.Session.Tools(context.Background(), nil) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	return names, nil
}

// Call calls a tool through the gateway, and returns its text.
func (g *Gateway) Call(tool string, arguments map[string]any) (string, error) {
	result, err := g.Session.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, content := range result.Content {
		if part, ok := content.(*mcp.TextContent); ok {
			text.WriteString(part.Text)
		}
	}
	return text.String(), nil
}

// Stop ends the client, the gateway and the mount.
func (g *Gateway) Stop() {
	if g.Session != nil {
		_ = g.Session.Close()
	}
	g.unmount()
	_ = g.process.Stop()
}
