// Package peer is the command line that every SDK's program shows to the suite:
//
//	serve MODE TOOLS.json   prints the MCP endpoint's URL, and serves until standard input ends
//	list URL...             prints a line for each server, with what the SDK's client makes of its tools
package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
)

// Hidden names the tool that servers run but do not list.
const Hidden = "hidden"

// Tool is a definition to register.
type Tool struct {
	Name        string          `json:"name"`
	InputSchema json.RawMessage `json:"inputSchema"`
}

// Counters are served at /counters.
type Counters struct {
	Runs, SessionsOpened atomic.Int64
	// SessionsOpen asks the SDK how many sessions it still holds.
	SessionsOpen func() int
}

// Listing is what a client saw.
type Listing struct {
	ProtocolVersion string   `json:"protocolVersion"`
	Names           []string `json:"names"`
	Error           string   `json:"error,omitempty"`
}

// SDK is one library's server and client.
type SDK struct {
	Handler func(mode string, tools []Tool, counters *Counters) (http.Handler, error)
	List    func(ctx context.Context, url string) (Listing, error)
}

// Main runs the command line.
func (sdk SDK) Main() {
	err := errors.New("usage: serve MODE TOOLS.json | list URL [URL...]")
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "serve":
		err = sdk.serve(args[1], args[2])
	case len(args) >= 2 && args[0] == "list":
		err = sdk.listEach(args[1:])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (sdk SDK) listEach(urls []string) error {
	for _, url := range urls {
		listing, err := sdk.List(context.Background(), url)
		if err != nil {
			listing.Error = err.Error()
		}
		if err := json.NewEncoder(os.Stdout).Encode(listing); err != nil {
			return err
		}
	}
	return nil
}

func (sdk SDK) serve(mode, file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var tools []Tool
	if err := json.Unmarshal(text, &tools); err != nil {
		return err
	}
	var counters Counters
	handler, err := sdk.Handler(mode, tools, &counters)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", handler)
	mux.HandleFunc("GET /counters", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"runs":%d,"sessionsOpened":%d,"sessionsOpen":%d}`, counters.Runs.Load(), counters.SessionsOpened.Load(), counters.SessionsOpen())
	})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { log.Fatal((&http.Server{Handler: mux}).Serve(listener)) }()
	fmt.Printf("http://%s/mcp\n", listener.Addr())
	// The pipe closes however the test ends, so no server outlives it.
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
