package guard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// from sends a request as a page of one origin does to a host.
func (g *guarded) from(origin, host, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(g.Context(), http.MethodPost, "/mcp", strings.NewReader(body))
	request.Host = host
	request.Header = http.Header{"Origin": {origin}, "Content-Type": {jsonType}, "Accept": {eventStreamType}}
	reply := httptest.NewRecorder()
	g.ServeHTTP(reply, request)
	return reply
}

func TestDNSRebinding(t *testing.T) {
	g := newGuarded(t, careless, func(o *Options) { o.AllowedHosts = []string{"mcp.example.com"} })
	for host, isRefused := range map[string]bool{
		"evil.example": true, "EVIL.example.:8000": true, "orders.shop.svc.evil.example": true, "orders.shop": true,
		"127.0.0.1.evil.example": true, "127.0.0.1:8000": false, "[::1]:8000": false, "localhost": false,
		"orders-guard.shop.svc:8000": false, "orders-guard.shop.svc.cluster.local": false, "MCP.example.com:443": false,
	} {
		for _, origin := range []string{"http://" + host, "null"} {
			if got := g.from(origin, host, listRequest); (got.Code == http.StatusForbidden) != isRefused {
				t.Errorf("from %s to %s: got %d %s", origin, host, got.Code, got.Body)
			}
		}
	}
	if got := g.from("https://app.example", "guard.example", listRequest); got.Code != http.StatusOK {
		t.Errorf("another origin is the server's to judge, and got %d", got.Code)
	}
}

func TestAServerThatSeesTheHostJudgesIt(t *testing.T) {
	for name, configure := range map[string]func(*Options){
		"--preserve-host": func(o *Options) { o.PreserveHost = true }, "--audit": func(o *Options) { o.Audit = true },
	} {
		g := newGuarded(t, mcptest.NewSDK("s", ping).Stateless(), configure, ping)
		got := g.from("http://evil.example", "evil.example", listRequest)
		if got.Code != http.StatusForbidden || !strings.Contains(got.Body.String(), "invalid Host header") {
			t.Errorf("%s: got %d %s", name, got.Code, got.Body)
		}
	}
}

func TestRefusalsCarryTheServersCORSHeaders(t *testing.T) {
	const allowed = "https://app.example"
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Origin") == allowed {
			w.Header().Set("Access-Control-Allow-Origin", allowed)
			w.Header().Set("Access-Control-Allow-Credentials", "true")
		}
		if r.URL.Path == "/public" {
			w.Header().Set("Access-Control-Allow-Origin", "*")
		}
	}), nil, ping)
	expect := func(origin, body, want string) {
		t.Helper()
		header := g.from(origin, "guard", body).Header()
		got := header.Get("Access-Control-Allow-Origin") + header.Get("Access-Control-Allow-Credentials")
		if got != want {
			t.Errorf("%s got %q, want %q", origin, got, want)
		}
	}
	expect("https://other.example", call("hidden", "{}"), "")
	expect(allowed, call("hidden", "{}"), allowed+"true")
	g.send("GET /public", "", "Origin: "+allowed)
	expect(allowed, "no JSON", allowed+"true")
	if preflights := len(g.server.Requests(http.MethodOptions)); preflights != 2 {
		t.Errorf("the server got %d preflights, want one for each origin", preflights)
	}
	g.expectRequests(3)
	g.server.Stop()
	expect(allowed, call("ping", "{}"), allowed+"true")
}
