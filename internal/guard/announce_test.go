package guard

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestAClientLearnsOfAToolThatIsAdmittedLater(t *testing.T) {
	later := mcptest.Plain("later", "")
	for name, serve := range map[string]func(*mcptest.SDK) http.Handler{
		"a subscription": (*mcptest.SDK).Stateless, "a session's stream": (*mcptest.SDK).Stateful,
		"HTTP+SSE": (*mcptest.SDK).HTTPSSE,
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuarded(t, serve(mcptest.NewSDK("s", ping, later)), nil, ping)
			var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: g.url + "/mcp"}
			if name == "HTTP+SSE" {
				transport = &mcp.SSEClientTransport{Endpoint: g.url + "/sse"}
			}
			told, tell := context.WithCancel(t.Context())
			defer tell()
			options := &mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { tell() },
			}
			session, err := mcp.NewClient(&mcp.Implementation{Name: "c", Version: "1"}, options).
				Connect(t.Context(), transport, nil)
			g.must(err)
			defer func() { _ = session.Close() }()

			// The client opens its stream in the background, so the first change may come too early.
			for i := 0; told.Err() == nil; i++ {
				if i == 3000 {
					t.Fatal("the client was never told")
				}
				g.SetCatalog(catalogtest.Catalog(ping, later, mcptest.Plain(fmt.Sprint("other", i), "")))
				time.Sleep(10 * time.Millisecond)
			}
			listed, err := session.ListTools(t.Context(), nil)
			g.must(err)
			if len(listed.Tools) != 2 {
				t.Errorf("the client has %d tools", len(listed.Tools))
			}
		})
	}
}

func TestWhichStreamsAreToldOfAChange(t *testing.T) {
	listen := func(notifications string) string {
		return `{"jsonrpc":"2.0","id":"s1","method":"subscriptions/listen","params":{"notifications":{` +
			notifications + "}}}"
	}
	const event, notification = "data: {}\n\n",
		"event: message\n" + `data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"`
	acknowledgement := func(notifications string) string {
		return `: open` + "\n\n" + `data: {"method":"notifications/subscriptions/acknowledged",` +
			`"params":{"notifications":{` + notifications + "}}}\n\n"
	}
	for name, c := range map[string]struct{ line, body, header, start, want string }{
		"a subscription": {
			"POST /mcp", listen(`"toolsListChanged":true`), "A: b", acknowledgement(`"toolsListChanged":true`) + event,
			notification + `,"params":{"_meta":{"io.modelcontextprotocol/subscriptionId":"s1"}}}` + "\n\n",
		},
		"a declined":           {"POST /mcp", listen(`"toolsListChanged":true`), "A: b", acknowledgement(""), ""},
		"a session's":          {"GET /mcp", "", "Mcp-Session-Id: 1", ": open\n\n", notification + "}\n\n"},
		"one to other changes": {"POST /mcp", listen(`"promptsListChanged":true`), "A: b", event, ""},
		"an unacknowledged":    {"POST /mcp", listen(`"toolsListChanged":true`), "A: b", ": open\n\n", ""},
		"a call's":             {"POST /mcp", call("ping", "{}"), "Mcp-Session-Id: 1", event, ""},
		"one that is not MCP":  {"GET /events", "", "A: b", event, ""},
	} {
		t.Run(name, func(t *testing.T) {
			end := make(chan struct{})
			g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method+" "+r.URL.Path != c.line {
					w.WriteHeader(http.StatusUnauthorized) // it does not say what it declares
					return
				}
				answering(200, c.start, asStream)(w, r)
				_ = http.NewResponseController(w).Flush()
				<-end
			}), nil, ping)
			events := bufio.NewReader(
				g.open(c.line, strings.NewReader(c.body), c.header).Body) //nolint:bodyclose // open does
			_, err := events.Discard(len(c.start))
			g.must(err)

			for key := range g.sessions.open.Range {
				open, _ := key.(*stream)
				open.announceChange()
			}
			close(end)
			if rest, _ := io.ReadAll(events); string(rest) != c.want {
				t.Errorf("got %q, want %q", rest, c.want)
			}
		})
	}
}

func TestOnlyAChangeOfTheAdmittedToolsIsNews(t *testing.T) {
	before := catalogtest.Catalog(ping)
	if !haveSameTools(before, catalogtest.Catalog(ping, mcptest.BadAnnotation("excluded"))) {
		t.Error("a new excluded tool is news")
	}
	if haveSameTools(before, catalogtest.Catalog(mcptest.Plain("ping", "Changed."))) || haveSameTools(before, nil) {
		t.Error("a changed or lost tool is no news")
	}
}

func TestASessionIsToldOfChangesOnlyIfItsServerDeclaresThem(t *testing.T) {
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize"}`
	for tools, want := range map[string]bool{`{"listChanged":true}`: true, `{"listChanged":false}`: false, `{}`: false} {
		reply := `{"id":1,"result":{"capabilities":{"tools":` + tools + `},"instructions":"` +
			strings.Repeat("x", 2*maxLineBytes) + `"}}`
		opposite := fmt.Sprintf(`{"result":{"capabilities":{"tools":{"listChanged":%t}}}}`, !want)
		event := "data: " + reply + "\n\n"
		for _, c := range []struct{ line, request, header, reply string }{
			{"POST /mcp", initialize, asJSON, reply},
			{"POST /mcp", initialize, asStream, "data: {}\n\n" + event},
			{"GET /sse", "", asStream, "event: endpoint\ndata: /messages\n\n" + echoOf(opposite) + event},
		} {
			g := newGuarded(t, answering(200, c.reply, c.header), nil)
			g.send(c.line, c.request)
			session := &stream{relay: &relay{exchange: &exchange{guard: g.Guard, request: &request{}}}}
			session.hasEndpoint.Store(true)
			session.relay.request.Request = httptest.NewRequest(http.MethodGet, "/sse", nil)
			if got := session.takesListChanges(); got != want {
				t.Errorf("%s, %s, with %s: got %t", c.line, c.header, tools, got)
			}
		}
	}
}

func TestAReplicaThatSawNoInitializeAsksWhatTheServerDeclares(t *testing.T) {
	for _, declares := range []bool{false, true} {
		for _, inJSON := range []bool{false, true} {
			server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, &mcp.ServerOptions{
				Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: declares}},
			})
			handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
				&mcp.StreamableHTTPOptions{JSONResponse: inJSON})
			withToken := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Bearer a" {
					t.Errorf("a %s lacks the caller's token", r.Method)
				}
				handler.ServeHTTP(w, r)
			})
			first, second := newGuarded(t, withToken, nil, ping), newGuarded(t, withToken, nil, ping)
			const token = "Authorization: Bearer a"
			initialized := first.open("POST /mcp", strings.NewReader( //nolint:bodyclose // open does
				`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`), token)
			id := initialized.Header.Get(wire.SessionHeader)
			inSession := wire.SessionHeader + ": " + id
			events := second.open("GET /mcp", nil, token, inSession).Body //nolint:bodyclose // open does

			for key := range second.sessions.open.Range {
				open, _ := key.(*stream)
				open.announceChange()
				open.announceChange()
			}
			second.expectRequests(3) // the stream, initialize and DELETE
			sessions := slices.Collect(server.Sessions())
			if len(sessions) != 1 || sessions[0].ID() != id {
				t.Fatalf("the server has %d sessions", len(sessions))
			}
			first.send("DELETE /mcp", "", token, inSession)
			if got, _ := io.ReadAll(events); strings.Contains(string(got), "list_changed") != declares {
				t.Errorf("a server that declares %t gave %q", declares, got)
			}
		}
	}
}
