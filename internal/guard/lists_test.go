package guard

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const (
	asJSON, asStream = "Content-Type: " + jsonType, "Content-Type: " + eventStreamType
	// The canonical form has its keys in order.
	admittedEdit = `{"description":"approved","inputSchema":{"type":"object"},"name":"edit"}`
)

var (
	ping        = mcptest.Plain("ping", `a "]}" \ b`)
	listedTools = []string{
		mcptest.Plain("other", ""), ping, mcptest.Plain("edit", "changed"), `{"name":"ping","name":"x"}`, "7", ping,
	}
)

func TestListsAreFilteredHoweverTheyCome(t *testing.T) {
	before, after := listReply(listedTools...), listReply(ping, admittedEdit)
	event := func(data string) string { return ": hello\nevent: message\nid: 1\ndata: " + data + "\n\n" }
	escapeKey := strings.NewReplacer(`"tools"`, ` "T\u006fols" `)
	for name, c := range map[string]struct {
		line, request string
		upstream      http.Handler
		want          string
	}{
		"as JSON":      {"POST /mcp", listRequest, answering(200, before, asJSON), after},
		"with no type": {"POST /mcp", listRequest, answering(200, "\uFEFF"+before), "\uFEFF" + after},
		"compressed, unasked": {
			"POST /mcp", listRequest, answering(200, gzipped(before), asJSON, "Content-Encoding: gzip"), after,
		},
		"under an escaped key": {
			"POST /mcp", listRequest, answering(200, escapeKey.Replace(before), asJSON), escapeKey.Replace(after),
		},
		"in a batch": {
			"POST /mcp", "[" + listRequest + "]", answering(200, `[{"id":2,"result":{}},`+before+"]", asJSON),
			`[{"id":2,"result":{}},` + after + "]",
		},
		"twice in a batch": {
			"POST /mcp", "[" + listRequest + "]", answering(200, "["+before+","+before+"]", asJSON),
			"[" + after + "," + after + "]",
		},
		"as an event": {
			"POST /mcp", listRequest, answering(200, event(before), asStream), event(after),
		},
		"labelled as a stream": {"POST /mcp", listRequest, answering(200, before, asStream), after},
		"on a resumed stream":  {"GET /mcp", "", answering(200, event(before), asStream), event(after)},
		"on a call's stream": {
			"POST /mcp", call("ping", "{}"), answering(200, event(before), asStream), event(after),
		},
		"in reply to a ping": {
			"POST /mcp", `{"jsonrpc":"2.0","id":2,"method":"ping"}`, answering(200, before, asJSON), after,
		},
		"without a last blank line": {
			"GET /mcp", "", answering(200, "data: "+before+"\n", asStream), "data: " + after + "\n",
		},
		"after a redirect": {"GET /list", "", answering(400, before, asJSON), after},
		"with a charset as its encoding": {
			"POST /mcp", call("ping", "{}"), answering(200, before, asJSON, "Content-Encoding: UTF-8"), after,
		},
		"on a stream that says it is text": {
			"GET /mcp", "", answering(200, event(before), "Content-Type: text/plain"), event(after),
		},
		"accepted for later": {"POST /mcp", listRequest, answering(200, ""), ""},
		"deeper, in a result": {
			"GET /mcp", "", answering(200, event(`{"result":{"structuredContent":{"tools":[1]}}}`), asStream),
			event(`{"result":{"structuredContent":{"tools":[1]}}}`),
		},
		"in a sampling request": {
			"GET /mcp", "", answering(200, event(`{"method":"m","params":{"tools":[1]}}`), asStream),
			event(`{"method":"m","params":{"tools":[1]}}`),
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuarded(t, c.upstream, nil, ping, mcptest.Plain("edit", "approved"), mcptest.Plain("unlisted", ""))
			for range 2 { // the second meets what the first has cached
				if got := g.send(c.line, c.request); got[len("200 "):] != c.want {
					t.Errorf("got  %q\nwant %q", got, c.want)
				}
			}
		})
	}
}

func TestAListThatCannotBeReadIsNotPassedOn(t *testing.T) {
	for _, upstream := range []http.Handler{
		answering(200, "/* */"+listReply(listedTools...), asJSON),
		answering(200, strings.Replace(listReply(listedTools...), `"result":`, `"result":/**/`, 1), asJSON),
		answering(200, strings.Replace(listReply(listedTools...), `"tools"`, "tools", 1), asJSON),
		answering(200, strings.Join(strings.Split(listReply(ping), ""), "\x00")+"\x00", asJSON),
		answering(200, listReply(listedTools...), asJSON, "Content-Encoding: br"),
		answering(200, `{"id":1,"result":{"tools":[`+ping+`],"Tools":[`+ping+`]}}`, asJSON),
		answering(200, `{"id":1,"result":{"tools":[`+ping+`]},"result":{"tools":[`+ping+`]}}`, asJSON),
		answering(200, listReply(`"`+strings.Repeat("x", wire.MaxListingBytes)+`"`), asJSON),
	} {
		g := newGuarded(t, upstream, nil, ping)
		g.expectIn(g.post(listRequest), "502 ", "cannot be filtered")
	}
}

func TestAnAcceptedListRequestKeepsItsReply(t *testing.T) {
	for _, text := range []string{"", "Accepted"} {
		g := newGuarded(t, answering(http.StatusAccepted, text), nil, ping)
		if got := g.post(listRequest); got != "202 "+text {
			t.Errorf("for %q the caller got %q", text, got)
		}
	}
}

func TestAnEncodingCostsNoReplyItsStatus(t *testing.T) {
	for want, upstream := range map[string]http.Handler{
		"202 ": answering(202, "", "Content-Encoding: gzip"),
		"401 ": answering(401, "compressed", "Content-Encoding: br"),
	} {
		g := newGuarded(t, upstream, nil, ping)
		if got := g.post(call("ping", "{}"), "Accept-Encoding: br"); got != want ||
			g.server.Requests("")[0].Header.Get("Accept-Encoding") != "identity" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAListIsNotCachedForLong(t *testing.T) {
	for ttl, want := range map[string]string{
		"0": "0", "9999": "9999", "3600000": "3600", "1e9": "1", "60000.0": "6000", "-1": "-1",
	} {
		reply := func(ttl string) string { return `{"result":{"ttlMs": ` + ttl + `,"tools":[],"x":{"ttlMs":123456}}}` }
		g := newGuarded(t, answering(200, reply(ttl), asJSON), nil)
		g.expectIn(g.post(listRequest), reply(want))
		g.expectIn(g.post(`{"jsonrpc":"2.0","id":1,"method":"prompts/list"}`), reply(want))
		g.expectIn(g.post(`{"jsonrpc":"2.0","id":1,"method":"resources/list"}`), reply(ttl))
		g.server.Set(answering(200, "data: "+reply(ttl)+"\n\n", asStream))
		g.expectIn(g.post(listRequest), reply(want))
	}
}

func TestAStreamThatIsCutOffIsLogged(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(200, ": open\n\n", asStream)(w, r)
		_ = http.NewResponseController(w).Flush()
		_, _ = io.WriteString(w, "id: "+strings.Repeat("x", maxLineBytes)+"\n\n")
	}), nil, ping)
	_, err := io.ReadAll(g.open("GET /mcp", http.NoBody).Body) //nolint:bodyclose // open does
	g.expectIn(fmt.Sprint(err, g.logged()), "unexpected EOF", errLongLine.Error())

	g.server.Set(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(200, "data: {", asStream)(w, r)
		_ = http.NewResponseController(w).Flush()
		mcptest.Abort(w, r)
	}))
	_, _ = io.ReadAll(g.open("POST /dies", strings.NewReader(call("ping", "{}"))).Body) //nolint:bodyclose // open does
	g.expectIn(g.logged(), `"error":"unexpected EOF","path":"/dies"`)
}

func TestAChangedToolIsDroppedIfTheCatalogHasNoDefinitions(t *testing.T) {
	g := newGuarded(t, answering(200, listReply(listedTools...), asJSON), nil)
	g.SetCatalog(catalogtest.Backend{OmitsDefinitions: true}.Catalog(ping, admittedEdit))
	g.expectIn(g.post(listRequest), "200 "+listReply(ping))
}

func TestOlderCallersDoNotGetASchemaThatWouldCostThemTheList(t *testing.T) {
	const count = `{"name":"count","inputSchema":{"type":"object"},"outputSchema":{"type":"integer"}}`
	g := newGuarded(t, answering(200, listReply(count, ping), asJSON), nil, count, ping)
	g.expectIn(g.post(listRequest, "MCP-Protocol-Version: "+wire.ModernVersion), listReply(count, ping))
	g.expectIn(g.post(listRequest, "MCP-Protocol-Version: 2025-11-25"),
		listReply(`{"inputSchema":{"type":"object"},"name":"count"}`, ping))
	g.expectIn(g.send("GET /sse", "", "MCP-Protocol-Version: "+wire.ModernVersion), listReply(count, ping))
}

func TestAResultIsPassedOnBeforeItEnds(t *testing.T) {
	const start = `{"jsonrpc":"2.0","id":1,"result":{"content":[{"text":"the first words`
	for _, c := range []struct{ line, request, contentType, prefix string }{
		{"POST /mcp", call("ping", "{}"), jsonType, ""}, {"POST /mcp", call("ping", "{}"), eventStreamType, "data: "},
		{"GET /mcp", "", eventStreamType, "data: "},
	} {
		g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answering(200, c.prefix+start, "Content-Type: "+c.contentType)(w, r)
			_ = http.NewResponseController(w).Flush()
			mcptest.Hang(w, r)
		}), nil, ping)
		got := make([]byte, len(c.prefix+start))
		_, err := io.ReadFull(g.open(c.line, strings.NewReader(c.request)).Body, got) //nolint:bodyclose // open does
		g.must(err)
		g.expectIn(string(got), start)
	}
}

func TestRefusalOverHTTPSSEArrivesOnTheStream(t *testing.T) {
	server := mcptest.NewSDK("s", ping, mcptest.Plain("hidden", ""))
	g := newGuarded(t, server.HTTPSSE(), nil, ping)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "c", Version: "1"}, nil).
		Connect(t.Context(), &mcp.SSEClientTransport{Endpoint: g.url + "/sse"}, nil)
	g.must(err)
	defer func() { _ = session.Close() }()

	listed, err := session.ListTools(t.Context(), nil)
	g.must(err)
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "hidden"})
	g.expectIn(fmt.Sprint(len(listed.Tools), " ", err), "1 ", "the tool is not admitted")
	g.Drain() // it must leave a stream that carries replies
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "ping"})
	g.must(err)
	if server.Runs.Load() != 1 {
		t.Errorf("%d handlers ran", server.Runs.Load())
	}
	g.expectIn(g.send("POST /sse?sessionid=elsewhere", call("hidden", "{}"), "Accept: "), "400 ", "not admitted")
}

func TestAModernCallOverHTTPSSENeedsNoHeaders(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		answering(200, "event: endpoint\ndata: /messages?s=1\n\n", asStream)(w, r)
		_ = http.NewResponseController(w).Flush()
		mcptest.Hang(w, r)
	}), nil, ping)
	stream := g.open("GET /sse", http.NoBody).Body //nolint:bodyclose // open does
	readUntil(stream, "s=1\n\n")

	modernCall := call("ping", `{},"_meta":{"io.modelcontextprotocol/protocolVersion":"`+wire.ModernVersion+`"}`)
	g.expectIn(g.send("POST /messages?s=1", modernCall), "202 ")
	g.expectIn(g.send("POST /messages?s=1", modernCall, "Mcp-Name: other"), "202 ")
	g.expectIn(readUntil(stream, "}}"), "does not match")
	g.expectRequests(2)
	g.expectIn(g.send("POST /mcp", modernCall), "400 ", "is missing")
}

func TestAnEndpointWithoutASessionTakesNoOtherCallers(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(200, "event: endpoint\ndata: /mcp\n\n", asStream)(w, r)
		_ = http.NewResponseController(w).Flush()
		mcptest.Hang(w, r)
	}), nil, usualTools...)
	_, err := bufio.NewReader(g.open("GET /sse", http.NoBody).Body).ReadString('/') //nolint:bodyclose // open does
	g.must(err)
	g.expectIn(g.post(call("get", inEurope), modern("get")...), "400 ", "is missing")
	g.expectIn(g.post(call("hidden", "{}"), "Mcp-Session-Id: 1"), "200 ", "not admitted")
}

func TestAnEndpointDoesNotLeadAroundTheGuard(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(200, "event: endpoint\ndata: http://"+r.Host+"/messages?s=1\n\n", asStream)(w, r)
	}), nil)
	g.expectIn(g.send("GET /sse", ""), "200 event: endpoint\ndata: /messages?s=1\n\n")
}

func TestDrainEndsAStreamThatOnlyWaits(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(200, ": open\n", asStream)(w, r)
		_ = http.NewResponseController(w).Flush()
		mcptest.Hang(w, r)
	}), nil)
	stream := bufio.NewReader(g.open("GET /mcp", http.NoBody).Body) //nolint:bodyclose // open does
	_, err := stream.ReadString('\n')
	g.must(err)
	g.Drain()
	if rest, _ := io.ReadAll(stream); len(rest) > 0 {
		t.Errorf("got %q", rest)
	}
	// A client may open it again, on a connection that it still has.
	if _, err := io.ReadAll(g.open("GET /mcp", http.NoBody).Body); err == nil { //nolint:bodyclose // open does
		t.Error("the second stream has a proper end")
	}
}

func TestAListPastTheLimitGetsAReplyThatNamesIt(t *testing.T) {
	long := listReply(ping, mcptest.Plain("other", strings.Repeat("x", wire.MaxListingBytes)))
	for _, header := range []string{"A: b", fmt.Sprint("Content-Length: ", len(long))} {
		g := newGuarded(t, answering(200, long, asJSON, header), nil, ping)
		g.expectIn(g.post(listRequest), `502 {"jsonrpc":"2.0","id":1,`, "over the limit of 32 MiB")
	}
}

func TestTheFirstChangeOfEachToolIsLogged(t *testing.T) {
	huge := mcptest.Plain("huge", strings.Repeat("x", rule.MaxSpelledBytes(wire.Tool)))
	listed := listReply(ping, mcptest.Plain("edit", "changed"), mcptest.Plain("unlocked", ""), huge)
	g := newGuarded(t, answering(200, listed, asJSON), nil)
	for i := range 3 {
		g.SetCatalog(
			catalogtest.Catalog(ping, admittedEdit, mcptest.Plain("huge", ""), mcptest.Plain(fmt.Sprint(i), "")))
		g.expectIn(g.post(listRequest), listReply(ping, admittedEdit))
	}
	g.expectIn(g.logged(), `"tool":"edit","removed":false,"replaced":true,"reason":"Changed"`,
		`"tool":"unlocked","removed":true,"replaced":false,"reason":"Unknown"`, "spec.auth",
		`"tool":"huge","removed":true,"replaced":false,"reason":"TooLarge"`)
	if lines := strings.Count(g.logged(), "\n"); lines != 3 {
		t.Errorf("got %d lines: %s", lines, g.logged())
	}
}

// Each list meets the guesses that those before it have left.
func TestAListIsFilteredWhateverWasListedBefore(t *testing.T) {
	long := mcptest.Plain("long", strings.Repeat("x", 300))
	g := newGuarded(t, careless, nil, ping, admittedEdit, long)
	servedFor := map[string]string{
		ping: ping, admittedEdit: admittedEdit, mcptest.Plain("edit", "changed"): admittedEdit, long: long,
		strings.Replace(admittedEdit, `"edit"`, `"edit","name":"other"`, 1): "", `[{"name":"ping"}]`: "", `"]"`: "",
	}
	elements := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(servedFor))), 0, 6)
	rapid.Check(t, func(t *rapid.T) {
		var want []string
		listed := elements.Draw(t, "list")
		for _, element := range listed {
			if definition := servedFor[element]; definition != "" && !slices.Contains(want, definition) {
				want = append(want, definition)
			}
		}
		var out bytes.Buffer
		if _, err := g.relayInPieces(t, plainJSON, listReply(listed...), &out); err != nil ||
			out.String() != listReply(want...) {
			t.Fatalf("got %s: %v", &out, err)
		}
	})
}

func TestARefusalFindsItsOwnStream(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(200, "event: endpoint\ndata: "+r.Header.Get("Endpoint")+"\n\n", asStream)(w, r)
		_ = http.NewResponseController(w).Flush()
		mcptest.Hang(w, r)
	}), nil)
	streams := map[string]io.Reader{}
	for _, announced := range []string{"/sessions/a/message", "/sessions/b/message", "/shop/v1/messages/?b=2&a=1"} {
		response := g.open("GET /sse", http.NoBody, "Endpoint: "+announced) //nolint:bodyclose // open does
		streams[announced] = response.Body
		readUntil(streams[announced], "\n\n")
	}
	for posted, announced := range map[string]string{
		"/sessions/a/message": "/sessions/a/message", "/added/sessions/b/message": "/sessions/b/message",
		"/api/messages/?a=1&b=2": "/shop/v1/messages/?b=2&a=1",
		"/messages/?a=1&b=2":     "/shop/v1/messages/?b=2&a=1",
	} {
		g.expectIn(g.send("POST "+posted, strings.Replace(call("hidden", "{}"), ":1,", `:"`+posted+`",`, 1)), "202 ")
		g.expectIn(readUntil(streams[announced], "}}"), posted)
	}
	long := `{"method":"tools/call","params":{"id":1,"x":"` + strings.Repeat("x", 2<<20) + `"},"id":"last"}`
	for body, want := range map[string]string{
		long: "--max-body-bytes",
		`{"id":"last","method":"ping","params":{"a":1,"a":2}}`: "the same key twice",
	} {
		g.expectIn(g.send("POST /sessions/a/message", body), "202 ")
		g.expectIn(readUntil(streams["/sessions/a/message"], "}}"), `"id":"last"`, want)
	}
	batch := `[{"id":7,"method":"ping"},{"method":"notifications/progress"},` + long + "]"
	g.expectIn(g.send("POST /sessions/a/message", batch), "202 ")
	g.expectIn(readUntil(streams["/sessions/a/message"], "}}]"), `"id":7`, "--max-body-bytes", `"id":"last"`)
	g.expectIn(g.send("POST /sessions/elsewhere/message", call("hidden", "{}"), "Accept: "), "400 ")
}

func TestAHeaderIsPassedOnBeforeItsBody(t *testing.T) {
	for _, contentType := range []string{asJSON, asStream} {
		g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answering(200, "", contentType)(w, r)
			_ = http.NewResponseController(w).Flush()
			mcptest.Hang(w, r)
		}), nil, ping)
		response := g.open("POST /mcp", strings.NewReader(call("ping", "{}"))) //nolint:bodyclose // open does
		g.expectIn(contentType, response.Header.Get("Content-Type"))
	}
}
