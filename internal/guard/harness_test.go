package guard

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // a command-line value still wins
	m.Run()
}

// guarded is a guard before a server.
type guarded struct {
	*testing.T
	*Guard
	server *mcptest.Server
	url    string
	log    lockedBuffer
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func (g *guarded) logged() string {
	g.log.Lock()
	defer g.log.Unlock()
	return g.log.String()
}

// newGuarded admits these definitions, as far as the static rules do. configure may be nil.
func newGuarded(t *testing.T, upstream http.Handler, configure func(*Options), definitions ...string) *guarded {
	t.Helper()
	g := &guarded{T: t, server: mcptest.Serve(upstream)}
	t.Cleanup(g.server.Stop)
	options := Options{
		Upstream: g.server.Endpoint(), Network: egress.SystemNetwork(), MaxBodyBytes: 1 << 20, MemoryBytes: 8 << 20,
		OAuthPaths: []string{"/token", "/register"},
		Log:        slog.New(slog.NewJSONHandler(&g.log, nil)), Metrics: prometheus.NewPedanticRegistry(),
	}
	if configure != nil {
		configure(&options)
	}
	g.Guard = New(options)
	g.SetCatalog(catalogtest.Catalog(definitions...))
	front := httptest.NewServer(g.Guard)
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	g.url = front.URL
	return g
}

func (g *guarded) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

// open sends a request, given as "METHOD /path", with headers as "Name: value". A header without a value is removed.
func (g *guarded) open(line string, body io.Reader, headers ...string) *http.Response {
	g.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(g.Context(), method, g.url+path, body)
	g.must(err)
	given := http.Header{}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		given.Add(name, value)
	}
	request.Header = http.Header{"Content-Type": {jsonType}, "Accept": {jsonType + ", " + eventStreamType}}
	for name, values := range given {
		request.Header[name] = values
		if values[0] == "" {
			request.Header.Del(name)
		}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	g.must(err)
	g.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// send returns the status and the body as one text.
func (g *guarded) send(line, body string, headers ...string) string {
	g.Helper()
	response := g.open(line, strings.NewReader(body), headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	g.must(err)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func (g *guarded) post(body string, headers ...string) string {
	g.Helper()
	return g.send("POST /mcp", body, headers...)
}

func (g *guarded) expectIn(text string, parts ...string) {
	g.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			g.Errorf("%q is missing from: %.2000s", part, text)
		}
	}
}

func (g *guarded) expectRequests(want int) {
	g.Helper()
	if got := len(g.server.Requests("")); got != want {
		g.Errorf("the server got %d requests, want %d", got, want)
	}
}

func call(name, arguments string) string {
	quoted, _ := json.Marshal(name)
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":` + string(quoted) +
		`,"arguments":` + arguments + `}}`
}

const listRequest = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

func listReply(definitions ...string) string {
	return `{"jsonrpc":"2.0","id":1,"result":{"nextCursor":"c","tools":[` +
		strings.Join(definitions, ",") + `],"ttlMs":5}}`
}

// modern returns the standard headers of a call on 2026-07-28, and more.
func modern(name string, more ...string) []string {
	return append(
		[]string{"MCP-Protocol-Version: " + wire.ModernVersion, "Mcp-Method: tools/call", "Mcp-Name: " + name}, more...)
}

// answering gives one reply to everything. Headers are given as "Name: value".
func answering(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// careless is a server that checks nothing.
var careless = answering(http.StatusOK,
	`{"jsonrpc":"2.0","id":1,"result":{"content":"ran"}}`, "Content-Type: "+jsonType)

// readUntil returns what a stream sends up to a text, or to its end.
func readUntil(stream io.Reader, text string) string {
	var got []byte
	for next := make([]byte, 1); !bytes.HasSuffix(got, []byte(text)); {
		n, err := stream.Read(next)
		got = append(got, next[:n]...)
		if err != nil {
			break
		}
	}
	return string(got)
}
