// Command gosdk is a server and a client on modelcontextprotocol/go-sdk. It is built once for each module file.
package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/test/interop/go/peer"
)

var self = &mcp.Implementation{Name: "interop", Version: "1.0.0"}

func main() { peer.SDK{Handler: handler, List: list, Use: use}.Main() }

func handler(s *peer.Server) (http.Handler, error) {
	options := mcp.ServerOptions{PageSize: s.PageSize}
	if s.Mode == "modern-only" {
		options.SupportedProtocolVersions = []string{"2026-07-28"}
	}
	server := mcp.NewServer(self, &options)
	for _, tool := range s.Tools {
		// A raw handler has no argument validation before it to mask a run.
		server.AddTool(&mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema},
			toolHandler(s, tool.Name))
	}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "initialize" {
				s.SessionsOpened.Add(1)
			}
			result, err := next(ctx, method, request)
			if listed, ok := result.(*mcp.ListToolsResult); ok && err == nil {
				s.Lists.Add(1)
				listed.Tools = slices.DeleteFunc(listed.Tools, func(tool *mcp.Tool) bool {
					return tool.Name == peer.Hidden
				})
			}
			return result, err
		}
	})
	s.SessionsOpen = func() int { return len(slices.Collect(server.Sessions())) }

	get := func(*http.Request) *mcp.Server { return server }
	switch s.Mode {
	case "stateless", "modern-only":
		return mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: true}), nil
	case "stateful":
		return mcp.NewStreamableHTTPHandler(get, nil), nil
	case "sse":
		return mcp.NewSSEHandler(get, nil), nil
	}
	return nil, fmt.Errorf("unknown mode %q", s.Mode)
}

func list(ctx context.Context, url string) (peer.Listing, error) {
	session, err := mcp.NewClient(self, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url}, nil)
	if err != nil {
		return peer.Listing{}, err
	}
	listing := peer.Listing{ProtocolVersion: session.InitializeResult().ProtocolVersion}
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return peer.Listing{}, err
		}
		listing.Names = append(listing.Names, tool.Name)
	}
	return listing, session.Close()
}
