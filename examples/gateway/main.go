// Command gateway is a small MCP gateway that lets through only what a mounted catalog admits.
//
//	gateway -catalog /etc/catalog -backend http://orders.shop.svc:8080/mcp
//
// It shows how to use pkg/catalog. It has no authentication, and proxies tools alone.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"maps"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

var identity = &mcp.Implementation{Name: "mcpadmit-example-gateway", Version: "1"}

func main() {
	dir := flag.String("catalog", "/etc/catalog", "where the catalog ConfigMap is mounted")
	backend := flag.String("backend", "", "the backend's MCP URL")
	listen := flag.String("listen", "127.0.0.1:8080", "where to serve")
	if flag.Parse(); *backend == "" {
		log.Fatal("-backend is required")
	}

	g := &gateway{backend: *backend}
	g.watcher = catalog.Watch(context.Background(), *dir, func(c *catalog.Catalog, err error) {
		if err != nil {
			log.Printf("denying all tools: %v", err)
		} else {
			log.Printf("admitting %d tools", len(c.Index().Tools))
		}
	})
	server := mcp.NewServer(identity, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(g.intercept)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	log.Fatal((&http.Server{Addr: *listen, Handler: handler, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe())
}

type gateway struct {
	watcher *catalog.Watcher
	backend string
}

func (g *gateway) intercept(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if call, ok := request.(*mcp.CallToolRequest); ok {
			return g.call(ctx, call)
		}
		result, err := next(ctx, method, request)
		if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
			list.Tools, err = admittedTools(g.watcher.Catalog())
		}
		return result, err
	}
}

// admittedTools serves the catalog's definitions, not what the backend lists now.
// The SDK's type drops unknown fields and rounds huge numbers; serve the raw bytes where that matters.
func admittedTools(c *catalog.Catalog) ([]*mcp.Tool, error) {
	tools := []*mcp.Tool{}
	for _, admitted := range c.Index().Tools {
		definition, ok := c.Definition(admitted.Name)
		if !ok {
			return nil, errors.New("the catalog is too large to hold definitions")
		}
		tool := &mcp.Tool{}
		if err := json.Unmarshal(definition, tool); err != nil {
			return nil, err
		}
		tools = append(tools, tool)
	}
	return tools, nil
}

func (g *gateway) call(ctx context.Context, call *mcp.CallToolRequest) (mcp.Result, error) {
	c, name := g.watcher.Catalog(), call.Params.Name
	switch err := c.CheckCall(name, call.Extra.Header, call.Params.Arguments); {
	case errors.Is(err, catalog.ErrHeaderMismatch):
		return nil, &jsonrpc.Error{Code: catalog.CodeHeaderMismatch, Message: err.Error()}
	case err != nil:
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}

	checked := forwardHeaders{}
	tool, _ := c.Tool(name)
	for _, declared := range tool.Headers {
		key := http.CanonicalHeaderKey(catalog.ParamHeaderPrefix + declared.Name)
		checked[key] = call.Extra.Header[key]
	}
	transport := &mcp.StreamableClientTransport{Endpoint: g.backend, HTTPClient: &http.Client{Transport: checked}}
	session, err := mcp.NewClient(identity, nil).Connect(ctx, transport, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = session.Close() }()
	params := &mcp.CallToolParams{Name: name}
	if len(call.Params.Arguments) > 0 {
		params.Arguments = call.Params.Arguments
	}
	return session.CallTool(ctx, params)
}

// forwardHeaders adds the checked Mcp-Param headers to requests.
type forwardHeaders http.Header

func (f forwardHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, f)
	return http.DefaultTransport.RoundTrip(request)
}
