package main

import (
	"context"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpadmit/mcpadmit/test/interop/go/peer"
)

type answerer struct{}

func (answerer) Elicit(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	response := mcp.ElicitationResponse{
		Action: mcp.ElicitationResponseActionAccept, Content: map[string]any{"colour": peer.Colour},
	}
	return &mcp.ElicitationResult{ElicitationResponse: response}, nil
}

func newClient(job peer.Job) (*client.Client, error) {
	if job.SSE { // this transport ignores a server's requests, so the client must not offer elicitation
		sse, err := transport.NewSSE(job.URL)
		return client.NewClient(sse, client.WithProtocolVersion(job.Version)), err
	}
	streamable, err := transport.NewStreamableHTTP(job.URL)
	return client.NewClient(streamable, client.WithProtocolVersion(job.Version),
		client.WithElicitationHandler(answerer{})), err
}

func use(ctx context.Context, job peer.Job, outcome *peer.Outcome) error {
	c, err := newClient(job)
	if err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	c.OnNotification(func(notification mcp.JSONRPCNotification) {
		if notification.Method == "notifications/progress" {
			job.Release()
		}
	})
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{
		Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "interop", Version: "1.0.0"}},
	}); err != nil {
		return err
	}
	outcome.Version, outcome.HasSession = c.ProtocolVersion(), c.GetSessionId() != ""

	listed, err := c.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return err
	}
	for _, tool := range listed.Tools {
		outcome.Tools = append(outcome.Tools, peer.Described{Name: tool.Name, Description: tool.Description})
	}
	for _, call := range job.Calls {
		params := mcp.CallToolParams{
			Name: call.Name, Arguments: call.Arguments, Meta: &mcp.Meta{ProgressToken: call.Name},
		}
		outcome.Results = append(outcome.Results, resultOf(c.CallTool(ctx, mcp.CallToolRequest{Params: params})))
	}
	return c.Close()
}

func resultOf(called *mcp.CallToolResult, err error) (result peer.Result) {
	if err != nil {
		return peer.Result{Error: err.Error()}
	}
	for _, content := range called.Content {
		result.Text += mcp.GetTextFromContent(content)
	}
	return result
}
