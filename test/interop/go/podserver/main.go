// Command podserver is the MCP server in the pods of the end-to-end tests. It is built once for each go-sdk.
//
// It serves the tools in $TOOLS at /mcp, with sessions if $SESSIONS is "true", and how often a handler has run at /runs.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	var tools []*mcp.Tool
	if err := json.Unmarshal([]byte(os.Getenv("TOOLS")), &tools); err != nil {
		log.Fatal(err)
	}
	var runs atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "orders", Version: "1.0.0"}, nil)
	for _, tool := range tools {
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			runs.Add(1)
			return &mcp.CallToolResult{}, nil
		})
	}

	options := &mcp.StreamableHTTPOptions{Stateless: os.Getenv("SESSIONS") != "true"}
	http.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
	http.HandleFunc("GET /runs", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, runs.Load()) })
	log.Fatal((&http.Server{Addr: ":8080"}).ListenAndServe())
}
