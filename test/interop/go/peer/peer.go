// Package peer is the command line that every SDK's program shows to the suite:
//
//	serve MODE TOOLS.json [PAGE_SIZE]   prints the MCP endpoint's URL, and serves until standard input ends
//	list URL...                         prints a line for each server, with what the SDK's client makes of its tools
//	use                                 reads a Job from each line of standard input, and prints its Outcome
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
	"strconv"
	"sync/atomic"
)

// The tools that servers treat in a way of their own. Any other counts its run, and returns "ran".
const (
	// Hidden runs, but is not listed.
	Hidden = "hidden"
	// Ask elicits a colour from the client, and returns it.
	Ask = "ask"
	// Progress reports progress, and returns "released" only after a request to /release.
	// So it never ends behind a proxy that buffers.
	Progress = "progress"
)

// Question is the schema that Ask elicits with.
var Question = json.RawMessage(`{"type":"object","properties":{"colour":{"type":"string"}}}`)

// Tool is a definition to register.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"inputSchema"`
}

// Server says what to serve, and holds what its handlers share.
type Server struct {
	Mode, Origin string
	Tools        []Tool
	PageSize     int
	Counters
	release atomic.Value
}

// Hold returns a channel that the next request to /release closes.
func (s *Server) Hold(ctx context.Context) <-chan struct{} {
	ctx, release := context.WithCancel(ctx)
	s.release.Store(release)
	return ctx.Done()
}

// Counters are served at /counters.
type Counters struct {
	Runs, Lists, SessionsOpened atomic.Int64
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
	Handler func(*Server) (http.Handler, error)
	List    func(ctx context.Context, url string) (Listing, error)
	Use     func(ctx context.Context, job Job, outcome *Outcome) error
}

// Main runs the command line.
func (sdk SDK) Main() {
	err := errors.New("usage: serve MODE TOOLS.json [PAGE_SIZE] | list URL [URL...] | use")
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "serve":
		err = sdk.serve(args[1], args[2], "1000")
	case len(args) == 4 && args[0] == "serve":
		err = sdk.serve(args[1], args[2], args[3])
	case len(args) == 1 && args[0] == "use":
		err = sdk.useEach()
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

func (sdk SDK) serve(mode, file, pageSize string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s := &Server{Mode: mode, Origin: "http://" + listener.Addr().String()}
	if err := json.Unmarshal(text, &s.Tools); err != nil {
		return err
	}
	s.PageSize, err = strconv.Atoi(pageSize)
	if err != nil {
		return err
	}
	handler, err := sdk.Handler(s)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", handler)
	mux.Handle("/message", handler) // where mcp-go takes the messages of HTTP+SSE
	mux.HandleFunc("GET /counters", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"runs":%d,"lists":%d,"sessionsOpened":%d,"sessionsOpen":%d}`, s.Runs.Load(), s.Lists.Load(),
			s.SessionsOpened.Load(), s.SessionsOpen())
	})
	mux.HandleFunc("GET /release", func(http.ResponseWriter, *http.Request) {
		if release, isHeld := s.release.Load().(context.CancelFunc); isHeld {
			release()
		}
	})

	go func() { log.Fatal((&http.Server{Handler: mux}).Serve(listener)) }()
	fmt.Println(s.Origin + "/mcp")
	// The pipe closes however the test ends, so no server outlives it.
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
