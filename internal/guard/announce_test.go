package guard

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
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
				answering(200, c.start, asStream)(w, r)
				_ = http.NewResponseController(w).Flush()
				<-end
			}), nil, ping)
			events := bufio.NewReader(
				g.open(c.line, strings.NewReader(c.body), c.header).Body) //nolint:bodyclose // open does
			_, err := events.Discard(len(c.start))
			g.must(err)

			g.announceNow(wire.Tools)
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

func TestTheGuardDeclaresThatItTellsSessionsOfChanges(t *testing.T) {
	const initialize, declared = `{"jsonrpc":"2.0","id":1,"method":"initialize"}`, `{"tools":{"listChanged":true}}`
	replyWith := func(capabilities string) string {
		return `{"id":1,"result":{"instructions":"` + strings.Repeat("x", 2*maxLineBytes) + `","capabilities": ` +
			capabilities + `,"serverInfo":{}}}`
	}
	for listed, want := range map[string]string{
		`{"tools":{}}`: declared, `{"tools": {"listChanged": false}}`: declared,
		`{"prompts":{},"resources":{"subscribe":true}}`: `{"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true}}`,
		`{"tools":{"a":1.50},"b":{"\u2028":"\u2028"}}`:  `{"b":{"\u2028":"\u2028"},"tools":{"a":1.50,"listChanged":true}}`,
		`{"tools": {"listChanged": true}}`:              "", `{"logging":{}}`: "", `{"tools":null}`: "", `[]`: "",
	} {
		for _, c := range []struct{ line, request, header, frame string }{
			{"POST /mcp", initialize, asJSON, "%s"},
			{"POST /mcp", initialize, asStream, "data: {}\n\ndata: %s\n\n"},
			{"GET /sse", "", asStream, "event: endpoint\ndata: /messages\n\ndata: %s\n\n"},
		} {
			for audit, want := range map[bool]string{false: cmp.Or(want, listed), true: listed} {
				server := answering(200, fmt.Sprintf(c.frame, replyWith(listed)), c.header)
				g := newGuarded(t, server, func(o *Options) { o.Audit = audit })
				if got := g.send(c.line, c.request); got != "200 "+fmt.Sprintf(c.frame, replyWith(want)) {
					t.Errorf("%s with %s gave …%s", c.line, listed, got[len(got)-120:])
				}
			}
		}
	}
	g := newGuarded(t, answering(200, replyWith(`{"tools":{}}`), asJSON), nil)
	g.expectIn(g.post(`{"jsonrpc":"2.0","id":1,"method":"server/discover"}`), `{"tools":{}}`)
}

// announceNow is announceChange without its goroutines.
func (g *guarded) announceNow(changed ...wire.Topic) {
	for key := range g.sessions.open.Range {
		open, _ := key.(*stream)
		open.unannounced.Store(uint32(topicsOf(changed...)))
		open.announceChange()
	}
}

func TestASessionIsToldOnlyOfWhatItsServerHasDeclared(t *testing.T) {
	offered := catalogtest.Backend{Content: []string{reviewPrompt}}.Catalog(ping)
	for capabilities, want := range map[string]string{
		`{"tools":{},"prompts":{}}`: "tools prompts", `{"tools":{}}`: "tools", `{"prompts":{}}`: "prompts",
		`{"tools":{},"limit":Infinity}`: "",
	} {
		reply := `{"id":1,"result":{"capabilities":` + capabilities + `}}`
		for _, c := range []struct{ session, reply, contentType, start string }{
			{"1", reply, asJSON, ": open\n\n"},
			{"1", "id: 0\ndata:\n\ndata: " + strings.ReplaceAll(reply, "{", "{\ndata: ") + "\n\n", asStream, ": open\n\n"},
			{"", reply, asJSON, ": open\n\n"},
			{"1", reply, asJSON, "event: endpoint\ndata: /messages\n\ndata: " + reply + "\n\n: open\n\n"},
		} {
			end := make(chan struct{})
			server := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					answering(200, c.reply, c.contentType, "Mcp-Session-Id: "+c.session)(w, r)
					return
				}
				answering(200, c.start, asStream, "Mcp-Session-Id: "+c.session)(w, r)
				_ = http.NewResponseController(w).Flush()
				<-end
			})
			first, other := newGuarded(t, server, nil), newGuarded(t, server, nil)
			first.SetCatalog(offered)
			initialize := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize"}`)
			id := first.open("POST /mcp", initialize).Header.Get(wire.SessionHeader) //nolint:bodyclose // open does
			//nolint:bodyclose // open does
			events := other.open("GET /mcp", http.NoBody, "Mcp-Session-Id: "+id, "Mcp-Protocol-Version: 2025-11-25")
			readUntil(events.Body, ": open\n\n")
			other.announceNow(wire.Tools, wire.Prompts)
			close(end)

			rest, _ := io.ReadAll(events.Body)
			var told []string
			for _, match := range regexp.MustCompile(`(\w+)/list_changed`).FindAllStringSubmatch(string(rest), -1) {
				told = append(told, match[1])
			}
			if strings.Join(told, " ") != want {
				t.Errorf("the session %q with %s got %q", id, capabilities, rest)
			}
			if sent := other.server.Requests("")[0].Header.Get(wire.SessionHeader); sent != c.session {
				t.Errorf("the server got the session %q", sent)
			}
			if repeated := events.Header.Get(wire.SessionHeader); c.session != "" && repeated != id {
				t.Errorf("the session %q has become %q", id, repeated)
			}
			if want == "tools prompts" && id != c.session {
				t.Errorf("an ordinary session has the ID %q", id)
			}
		}
	}
}

func TestASessionIsMarkedForContentThatIsStillHeld(t *testing.T) {
	g := newGuarded(t, answering(200, `{"id":1,"result":{"capabilities":{"tools":{}}}}`, asJSON), nil)
	held := catalogtest.Approving()
	held.Content = []string{reviewPrompt}
	g.SetCatalog(held.Catalog())
	initialize := func() http.Header {
		//nolint:bodyclose // open does
		return g.open("POST /mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize"}`)).Header
	}
	first, second := initialize(), initialize()
	if lackingTopics(first) != topicsOf(wire.Prompts) ||
		first.Get(wire.SessionHeader) == second.Get(wire.SessionHeader) {
		t.Errorf("got the sessions %q and %q", first[wire.SessionHeader], second[wire.SessionHeader])
	}
}

func TestARealClientWorksInASessionWithoutTools(t *testing.T) {
	server := &mcptest.SDK{Server: mcp.NewServer(&mcp.Implementation{Name: "s", Version: "1"}, nil)}
	server.PutPrompt("review", "Reviews.")
	g := newGuarded(t, server.Stateful(), nil)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "c", Version: "1"}, nil).
		Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: g.url + "/mcp"}, nil)
	g.must(err)
	_, err = session.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "review"})
	g.must(errors.Join(err, session.Close()))
	g.expectIn(session.ID(), sessionMark)
	// The server makes another session for server/discover, and closes that one only after its reply.
	for open := range server.Sessions() {
		if strings.HasPrefix(session.ID(), open.ID()) {
			t.Error("the server's session is still open")
		}
	}
}

func TestWhichChangesOfContentAreNews(t *testing.T) {
	with := func(content ...string) *catalog.Catalog { return catalogtest.Approving(content...).Catalog() }
	before := with(reviewPrompt, orderTemplate)
	for want, after := range map[topics]*catalog.Catalog{
		0:                        with(reviewPrompt, orderTemplate, instructions),
		topicsOf(wire.Prompts):   with(reworded(reviewPrompt), orderTemplate),
		topicsOf(wire.Resources): with(reviewPrompt, orderTemplate, chartView),

		topicsOf(wire.Prompts, wire.Resources): nil,
	} {
		if got := changedTopics(before, after); got != want {
			t.Errorf("got the topics %b, want %b", got, want)
		}
	}
}
