package mcptest

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// SDK is a real go-sdk server whose handlers count their runs.
type SDK struct {
	*mcp.Server
	Runs atomic.Int64
}

// NewSDK returns a server with these tool definitions.
func NewSDK(name string, definitions ...string) *SDK {
	s := &SDK{Server: mcp.NewServer(&mcp.Implementation{Name: name, Version: "1.0.0"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
	})}
	for _, definition := range definitions {
		s.Put(definition)
	}
	return s
}

func decodeTool(definition string) *mcp.Tool {
	tool := &mcp.Tool{}
	if err := json.Unmarshal([]byte(definition), tool); err != nil {
		panic(err)
	}
	return tool
}

func (s *SDK) run(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	s.Runs.Add(1)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: request.Params.Name + " ran"}}}, nil
}

// Put adds or replaces a tool, which the server announces.
func (s *SDK) Put(definition string) { s.AddTool(decodeTool(definition), s.run) }

// ListAlso lists a tool that the SDK would refuse to register, as a gateway that republishes its backends does.
func (s *SDK) ListAlso(definition string) {
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
				list.Tools = append(list.Tools, decodeTool(definition))
			}
			return result, err
		}
	})
}

// Hide keeps a registered tool out of the list. The SDK still checks its headers.
func (s *SDK) Hide(name string) {
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
				list.Tools = slices.DeleteFunc(list.Tools, func(tool *mcp.Tool) bool { return tool.Name == name })
			}
			return result, err
		}
	})
}

// DispatchUnlisted runs a tool that the header check cannot find, and so does not check.
func (s *SDK) DispatchUnlisted(name string) {
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if call, ok := request.(*mcp.CallToolRequest); ok && call.Params.Name == name {
				return s.run(ctx, call)
			}
			return next(ctx, method, request)
		}
	})
}

func (s *SDK) server(*http.Request) *mcp.Server { return s.Server }

// Stateless serves protocol 2026-07-28.
func (s *SDK) Stateless() http.Handler {
	return mcp.NewStreamableHTTPHandler(s.server, &mcp.StreamableHTTPOptions{Stateless: true})
}

// Stateful serves older versions, with sessions. It is the SDK's default.
func (s *SDK) Stateful() http.Handler { return mcp.NewStreamableHTTPHandler(s.server, nil) }

// HTTPSSE serves the HTTP+SSE transport.
func (s *SDK) HTTPSSE() http.Handler { return mcp.NewSSEHandler(s.server, nil) }
