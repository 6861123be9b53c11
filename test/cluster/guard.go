package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// Guard is a running guard.
type Guard struct {
	*Process
	// URL is the MCP endpoint behind it, and AdminURL that of its health and metrics, without a path.
	URL, AdminURL string
}

// StartGuard runs the built guard before a server's MCP URL, and waits until it is ready. args name its catalog.
func StartGuard(program string, environment []string, upstream string, args ...string) (*Guard, error) {
	address, addressErr := mcptest.ReservedAddress()
	admin, adminErr := mcptest.ReservedAddress()
	target, parseErr := url.Parse(upstream)
	if err := errors.Join(addressErr, adminErr, parseErr); err != nil {
		return nil, err
	}
	process, err := StartProcess(program, environment,
		append([]string{"--upstream", upstream, "--listen", address, "--admin-listen", admin}, args...)...)
	if err != nil {
		return nil, err
	}
	g := &Guard{Process: process, URL: "http://" + address + target.Path, AdminURL: "http://" + admin}
	err = Await(time.Minute, func() error {
		_, err := g.Get("/readyz")
		return err
	})
	if err != nil {
		process.Crash()
		return nil, fmt.Errorf("%w\n%s", err, process.Output())
	}
	return g, nil
}

// Get returns a page of the admin port.
func (g *Guard) Get(path string) (string, error) { return Get(g.AdminURL + path) }

// Get returns a page that a local program serves with 200.
func Get(address string) (string, error) {
	response, err := http.Get(address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s", address, response.Status)
	}
	return string(body), err
}

// Agent is a go-sdk client.
type Agent struct{ *mcp.ClientSession }

// Connect returns a client that uses the server through the guard.
func (g *Guard) Connect() (Agent, error) { return Connect(g.URL) }

// Connect returns a client of an MCP endpoint.
func Connect(endpoint string) (Agent, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	session, err := client.Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: endpoint}, nil)
	return Agent{session}, err
}

// ToolNames returns the names that the agent is shown.
func (a Agent) ToolNames() ([]string, error) {
	var names []string
	for tool, err := range a.Tools(context.Background(), nil) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	return names, nil
}

// Call calls a tool, and returns its text.
func (a Agent) Call(tool string, arguments map[string]any) (string, error) {
	result, err := a.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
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
