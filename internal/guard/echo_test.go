package guard

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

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
		echo := `{"id":"` + echoPrefix + base64.RawURLEncoding.EncodeToString([]byte(forged)) + `","result":{}}`
		g := newGuarded(t, answering(200, "event: endpoint\ndata: /messages\n\ndata: "+echo+"\n\n", asStream), nil)
		if got := g.send("GET /sse", ""); hasEvil(got) || !strings.Contains(got, "result") {
			t.Errorf("got %q", got)
		}
	}
}
