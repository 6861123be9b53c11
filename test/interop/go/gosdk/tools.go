package main

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/test/interop/go/peer"
)

func toolHandler(s *peer.Server, name string) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		switch name {
		case peer.Ask: // on an older protocol the SDK sends elicitation/create, and calls the handler again
			if answer, ok := request.Params.InputResponses["colour"].(*mcp.ElicitResult); ok {
				return text(fmt.Sprint(answer.Content["colour"])), nil
			}
			question := &mcp.ElicitParams{Message: "Which colour?", RequestedSchema: peer.Question}
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"colour": question}}, nil
		case peer.Progress:
			released := s.Hold(ctx)
			progress := &mcp.ProgressNotificationParams{ProgressToken: request.Params.GetProgressToken(), Progress: 1}
			if err := request.Session.NotifyProgress(ctx, progress); err != nil {
				return nil, err
			}
			<-released
			return text("released"), nil
		}
		s.Runs.Add(1)
		return text("ran"), nil
	}
}

func text(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}
