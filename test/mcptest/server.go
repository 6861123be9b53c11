// Package mcptest has MCP servers for tests, demos and benchmarks: real go-sdk ones, and mocks that misbehave.
package mcptest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"
)

// Request is a JSON-RPC request that a server got.
type Request struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Name         string                     `json:"name"`
		Arguments    json.RawMessage            `json:"arguments"`
		Cursor       *string                    `json:"cursor"`
		RequestState json.RawMessage            `json:"requestState"`
		Meta         map[string]json.RawMessage `json:"_meta"`
	} `json:"params"`

	Host   string      `json:"-"`
	Header http.Header `json:"-"`
	// Connection numbers the connections of a server, from 1.
	Connection int64 `json:"-"`
}

// Peek parses a request, and leaves its body to be read again. If it is no JSON-RPC, Method is the HTTP method.
func Peek(r *http.Request) Request {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := Request{Method: r.Method, Host: r.Host, Header: r.Header.Clone()}
	request.Connection, _ = r.Context().Value(connectionKey{}).(int64)
	_ = json.Unmarshal(body, &request)
	return request
}

// Server serves a handler on loopback, and records what it is asked.
type Server struct {
	*httptest.Server

	mutex    sync.Mutex
	handler  http.Handler
	requests []Request
}

// NewServer returns a server to be started with Start or StartTLS.
func NewServer(handler http.Handler) *Server {
	s := &Server{handler: handler}
	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ConnContext = numberConnections()
	if err := reserve(s.Listener); err != nil {
		panic(err) // as httptest does when it cannot listen
	}
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := Peek(r)
	s.mutex.Lock()
	handler := s.handler
	s.requests = append(s.requests, request)
	s.mutex.Unlock()
	handler.ServeHTTP(w, r)
}

// Serve starts a server.
func Serve(handler http.Handler) *Server {
	s := NewServer(handler)
	s.Start()
	return s
}

// Endpoint returns the MCP URL.
func (s *Server) Endpoint() *url.URL {
	endpoint, _ := url.Parse(s.URL + "/mcp")
	return endpoint
}

// Set replaces the handler.
func (s *Server) Set(handler http.Handler) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.handler = handler
}

// Requests returns those with the method so far, or all for "".
func (s *Server) Requests(method string) []Request {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool {
		return method != "" && r.Method != method
	})
}

// RequestsFrom returns all requests but the first few.
func (s *Server) RequestsFrom(skipped int) []Request {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.requests[skipped:])
}

// Listings counts the connections that have brought a server/discover. A listing may send it twice.
func (s *Server) Listings() int {
	connections := map[int64]bool{}
	for _, request := range s.Requests("server/discover") {
		connections[request.Connection] = true
	}
	return len(connections)
}

// CallsTo counts the tools/call requests whose body names a tool.
func (s *Server) CallsTo(tool string) int {
	return len(slices.DeleteFunc(s.Requests("tools/call"), func(r Request) bool { return r.Params.Name != tool }))
}

// Stop ends the server and its open streams. Its port refuses connections from then on.
func (s *Server) Stop() {
	_ = s.Listener.Close()
	s.CloseClientConnections()
	s.Close()
}

// Status answers everything with an HTTP status.
func Status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// Hang answers nothing until the client leaves.
func Hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // the server notices a closed connection only after this
	<-r.Context().Done()
}

// Divert sends the requests that match to one handler, and the rest to another.
func Divert(matches func(Request) bool, to, rest http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if matches(Peek(r)) {
			to.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	}
}

// Limited answers everything with 429, and a Retry-After of that many seconds.
func Limited(seconds int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

// Abort breaks the connection once the request has arrived.
func Abort(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// IsCall matches every tools/call.
func IsCall(r Request) bool { return r.Method == "tools/call" }

// CallsTo matches the calls whose body names a tool.
func CallsTo(tool string) func(Request) bool {
	return func(r Request) bool { return r.Params.Name == tool }
}
