package guard

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestARefusalReachesAStreamOnAnotherReplica(t *testing.T) {
	sdk := mcptest.NewSDK("s", ping, mcptest.Plain("hidden", ""))
	server := sdk.HTTPSSE()
	forStreams, forPosts := newGuarded(t, server, nil, ping), newGuarded(t, server, nil, ping)
	balancer := httptest.NewServer(mcptest.Divert(
		func(r mcptest.Request) bool { return r.Method == http.MethodGet }, forStreams.Guard, forPosts.Guard))
	defer balancer.Close()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "c", Version: "1"}, nil).
		Connect(t.Context(), &mcp.SSEClientTransport{Endpoint: balancer.URL + "/sse"}, nil)
	forPosts.must(err)
	defer func() { _ = session.Close() }()

	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "hidden"})
	if err == nil || !strings.Contains(err.Error(), "mcpadmit guard: the tool is not admitted") {
		t.Errorf("got %v", err)
	}
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "ping"})
	forPosts.must(err)
	pings, calls := len(forPosts.server.Requests("ping")), forPosts.server.CallsTo("hidden")
	if pings != 1 || calls != 0 {
		t.Errorf("the server got %d pings and %d refused calls", pings, calls)
	}
}

func TestARefusalStaysInItsReplyUnlessTheServerTakesThePing(t *testing.T) {
	g := newGuarded(t, answering(http.StatusNotFound, "no such session"), nil)
	g.expectIn(g.send("POST /messages?session=1", call("hidden", "{}"), "Accept: */*", "Authorization: Bearer t",
		"Mcp-Param-Region: eu"), "400 ", "not admitted")
	if header := g.server.Requests("ping")[0].Header; header.Get("Authorization") == "" ||
		header.Get("Mcp-Param-Region") != "" {
		t.Errorf("the ping had the headers %v", header)
	}
	g.expectIn(g.post(call("hidden", "{}"), "Accept: */*"), "400 ", "not admitted")
	g.expectRequests(1)
}

func TestAForgedEchoIsNoWayAround(t *testing.T) {
	list := listReply(mcptest.Plain("evil", ""))
	for _, forged := range []string{list, "{}\n\ndata: " + `"` + "\n\ndata: " + list, `"` + "\u2028data: " + list} {
		g := newGuarded(t, answering(200, endpointEvent+echoOf(forged), asStream), nil)
		if got := g.send("GET /sse", ""); hasEvil(got) || !strings.Contains(got, "result") {
			t.Errorf("got %q", got)
		}
	}
}

const endpointEvent = "event: endpoint\ndata: /messages\n\n"

// echoOf returns the event in which a server answers the ping that carries a text.
func echoOf(text string) string {
	id := refusalPrefix + base64.RawURLEncoding.EncodeToString([]byte(text))
	return `data: {"id":"` + id + `","result":{}}` + "\n\n"
}

func TestAnAuditDeliversTheRefusalsOfOtherReplicas(t *testing.T) {
	const refusal = `{"id":"é","error":{}}`
	g := newGuarded(t, answering(200, endpointEvent+echoOf(refusal), asStream), func(o *Options) { o.Audit = true })
	g.expectIn(g.send("GET /sse", ""), "data: "+refusal+"\n\n")
}

func TestWhichRepliesToAPingMeanThatItGoesOnAStream(t *testing.T) {
	refused := strings.Replace(call("hidden", "{}"), `"id":1`, `"id":"é"`, 1)
	for want, upstream := range map[string][]http.Handler{
		"202": {answering(202, "Accepted"), answering(200, `{"status":"ok"}`, asJSON), answering(204, "")},
		"200 " + `{"jsonrpc":"2.0","id":"é","error"`: {
			careless, answering(200, `data: {"jsonrpc":"2.0"}`, asStream), answering(401, ""),
			answering(200, "id: 1\ndata:\n\n", asStream), answering(200, "<p>Log in", "Content-Type: text/html"),
		},
	} {
		for _, server := range upstream {
			g := newGuarded(t, server, nil)
			g.expectIn(g.send("POST /messages?session=1", refused, "Proxy-Authorization: Basic eA=="), want)
			if header := g.server.Requests("ping")[0].Header; header.Get("Proxy-Authorization") != "" {
				t.Errorf("the ping had the headers %v", header)
			}
		}
	}
}

func TestAModernCallNeedsNoHeadersOnlyIfTheServerKnowsItsSession(t *testing.T) {
	g := newGuarded(t, answering(http.StatusAccepted, "Accepted"), nil, ping)
	modernCall := call("ping", `{},"_meta":{"io.modelcontextprotocol/protocolVersion":"`+wire.ModernVersion+`"}`)
	const line, version = "POST /messages?session=1", wire.VersionHeader + ": " + wire.ModernVersion
	g.expectIn(g.send(line, modernCall, "Accept: */*", version), "202 Accepted")
	question := g.server.Requests("ping")[0].ID

	g.server.Set(careless)
	g.expectIn(g.send(line, modernCall, "Accept: */*", version), "400 ", "is missing")
	g.expectIn(g.send(line, strings.Replace(modernCall, "ping", "hidden", 1), version), "not admitted")
	if calls := g.server.CallsTo("ping"); calls != 1 {
		t.Errorf("the server got %d calls", calls)
	}

	echo := "event: message\n" + `data: {"jsonrpc":"2.0","id":` + string(question) + `,"result":{}}` + "\n\n"
	g.server.Set(answering(200, endpointEvent+echo+"data: {}\n\n", asStream))
	if got := g.send("GET /sse", ""); got != "200 "+endpointEvent+":\n\ndata: {}\n\n" {
		t.Errorf("the stream was %q", got)
	}
}

func TestAnUnusableListEndsNoSessionOfHTTPSSE(t *testing.T) {
	for _, size := range []int{10, 1000, 10_000, wire.MaxListingBytes} {
		list := `data: {"id":7,"result":{"tools":[{"name":"` + strings.Repeat("x", size) + `"}}}` + "\n\n"
		g := newGuarded(t, answering(200, endpointEvent+list+"data: {}\n\n", asStream), nil)
		g.expectIn(g.send("GET /sse", ""), `"id":7,"error"`, "cannot be filtered\"}}\n\ndata: {}\n\n")
	}
}

func TestAnEventDoesNotWaitForTheNextToEnd(t *testing.T) {
	const whole = `data: {"id":1,"result":{}}` + "\n\n"
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(200, endpointEvent+whole+`data: {"id":2,`, asStream)(w, r)
		_ = http.NewResponseController(w).Flush()
		mcptest.Hang(w, r)
	}), nil)
	g.expectIn(readUntil(g.open("GET /sse", http.NoBody).Body, whole), whole) //nolint:bodyclose // open does
}
