// Command mcpgo is a server and a client on mark3labs/mcp-go.
package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpadmit/mcpadmit/test/interop/go/peer"
)

func main() { peer.SDK{Handler: handler, List: list, Use: use}.Main() }

func handler(s *peer.Server) (http.Handler, error) {
	var hooks server.Hooks
	var open atomic.Int64
	hooks.AddOnRegisterSession(func(context.Context, server.ClientSession) {
		s.SessionsOpened.Add(1)
		open.Add(1)
	})
	hooks.AddOnUnregisterSession(func(context.Context, server.ClientSession) { open.Add(-1) })
	s.SessionsOpen = func() int { return int(open.Load()) }
	hooks.AddAfterListTools(func(_ context.Context, _ any, _ *mcp.ListToolsRequest, listed *mcp.ListToolsResult) {
		s.Lists.Add(1)
		listed.Tools = slices.DeleteFunc(listed.Tools, func(tool mcp.Tool) bool { return tool.Name == peer.Hidden })
	})

	mcpServer := server.NewMCPServer("interop", "1.0.0", server.WithHooks(&hooks),
		server.WithPaginationLimit(s.PageSize), server.WithElicitation())
	for _, tool := range s.Tools {
		mcpServer.AddTool(mcp.NewToolWithRawSchema(tool.Name, tool.Description, tool.InputSchema),
			toolHandler(s, tool.Name))
	}
	switch s.Mode {
	case "default":
		return server.NewStreamableHTTPServer(mcpServer), nil
	case "sse": // with a base URL it announces an endpoint that has its own host
		return server.NewSSEServer(mcpServer, server.WithSSEEndpoint("/mcp"), server.WithBaseURL(s.Origin)), nil
	case "modern-only":
		return server.NewStreamableHTTPServer(mcpServer,
			server.WithStreamableHTTPProtocolVersions(mcp.ProtocolVersion20260728)), nil
	}
	return nil, fmt.Errorf("unknown mode %q", s.Mode)
}

func list(ctx context.Context, url string) (peer.Listing, error) {
	c, err := client.NewStreamableHttpClient(url)
	if err != nil {
		return peer.Listing{}, err
	}
	if err := c.Start(ctx); err != nil {
		return peer.Listing{}, err
	}
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{
		Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "interop", Version: "1.0.0"}},
	}); err != nil {
		return peer.Listing{}, err
	}
	listed, err := c.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return peer.Listing{}, err
	}
	listing := peer.Listing{ProtocolVersion: c.ProtocolVersion()}
	for _, tool := range listed.Tools {
		listing.Names = append(listing.Names, tool.Name)
	}
	return listing, c.Close()
}
