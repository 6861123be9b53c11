package main

import (
	"context"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpadmit/mcpadmit/test/interop/go/peer"
)

func toolHandler(s *peer.Server, name string) server.ToolHandlerFunc {
	return func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		switch name {
		case peer.Ask: // on an older protocol the SDK sends elicitation/create, and calls the handler again
			if answer := server.ElicitationResponse(request.Params.InputResponses, "colour"); answer != nil {
				content, _ := answer.Content.(map[string]any)
				return mcp.NewToolResultText(fmt.Sprint(content["colour"])), nil
			}
			question := mcp.ElicitationParams{Message: "Which colour?", RequestedSchema: peer.Question}
			return server.NewInputRequestBuilder("").Elicit("colour", question).ToolResult(), nil
		case peer.Progress:
			released := s.Hold(ctx)
			progress := map[string]any{"progressToken": request.Params.Meta.ProgressToken, "progress": 1}
			if err := server.ServerFromContext(ctx).
				SendNotificationToClient(ctx, "notifications/progress", progress); err != nil {
				return nil, err
			}
			<-released
			return mcp.NewToolResultText("released"), nil
		}
		s.Runs.Add(1)
		return mcp.NewToolResultText("ran"), nil
	}
}
