// Command podserver is the MCP server in the pods of the end-to-end tests. It is built once for each go-sdk.
//
// It serves $INSTRUCTIONS and the tools in $TOOLS at :8080/mcp, with sessions if $SESSIONS is "true".
// On :8081, GET /runs tells how often a handler has run, and PUT /tools redefines tools.
// With $ROUTES, it stands in for a gateway instead.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	if routes := os.Getenv("ROUTES"); routes != "" {
		log.Fatal(serveGateway(routes))
	}
	var runs atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "orders", Version: "1.0.0"},
		&mcp.ServerOptions{Instructions: os.Getenv("INSTRUCTIONS")})
	define := func(definitions io.Reader) error {
		var tools []*mcp.Tool
		if err := json.NewDecoder(definitions).Decode(&tools); err != nil {
			return err
		}
		for _, tool := range tools {
			server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				runs.Add(1)
				return &mcp.CallToolResult{}, nil
			})
		}
		return nil
	}
	if err := define(strings.NewReader(os.Getenv("TOOLS"))); err != nil {
		log.Fatal(err)
	}

	// A port of its own, which a test can open while a NetworkPolicy closes the other.
	control := http.NewServeMux()
	control.HandleFunc("GET /runs", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, runs.Load()) })
	control.HandleFunc("PUT /tools", func(w http.ResponseWriter, r *http.Request) {
		if err := define(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	go func() { log.Fatal((&http.Server{Addr: ":8081", Handler: control}).ListenAndServe()) }()

	options := &mcp.StreamableHTTPOptions{Stateless: os.Getenv("SESSIONS") != "true"}
	http.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
	log.Fatal((&http.Server{Addr: ":8080"}).ListenAndServe())
}
