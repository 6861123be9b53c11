package main

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/test/interop/go/peer"
)

func use(ctx context.Context, job peer.Job, outcome *peer.Outcome) error {
	client := mcp.NewClient(self, &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { job.Release() },
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"colour": peer.Colour}}, nil
		},
	})
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: job.URL}
	if job.SSE {
		transport = &mcp.SSEClientTransport{Endpoint: job.URL}
	}
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: job.Version})
	if err != nil {
		return err
	}
	outcome.Version, outcome.HasSession = session.InitializeResult().ProtocolVersion, session.ID() != ""

	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		outcome.Tools = append(outcome.Tools, peer.Described{Name: tool.Name, Description: tool.Description})
	}
	for _, c := range job.Calls {
		params := &mcp.CallToolParams{Name: c.Name, Arguments: c.Arguments, Meta: mcp.Meta{"progressToken": c.Name}}
		outcome.Results = append(outcome.Results, resultOf(session.CallTool(ctx, params)))
	}
	return session.Close()
}

func resultOf(called *mcp.CallToolResult, err error) (result peer.Result) {
	if err != nil {
		return peer.Result{Error: err.Error()}
	}
	for _, content := range called.Content {
		if part, ok := content.(*mcp.TextContent); ok {
			result.Text += part.Text
		}
	}
	return result
}
