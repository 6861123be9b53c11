package guard

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestForwardsAsTheCaller(t *testing.T) {
	const challenge = `Bearer resource_metadata="https://mcp.example/.well-known/oauth-protected-resource"`
	for _, preserveHost := range []bool{false, true} {
		var got *http.Request
		g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			got = r
			answering(http.StatusUnauthorized, "<html>", "WWW-Authenticate: "+challenge,
				"Location: "+r.Header.Get("X-Forwarded-Proto")+"://"+r.Host+"/mcp/")(w, r)
		}), func(o *Options) { o.PreserveHost = preserveHost })
		response := g.open("POST /a%2Fb?x=1;y", strings.NewReader(listRequest), //nolint:bodyclose // open does
			"Authorization: Bearer t", "Origin: https://app.example", "X-Forwarded-Proto: https",
			"X-Forwarded-For: 192.0.2.1")

		wantHost, wantLocation := g.Upstream.Host, "/mcp/"
		if preserveHost {
			wantHost, wantLocation = strings.TrimPrefix(g.url, "http://"),
				strings.Replace(g.url, "http", "https", 1)+"/mcp/"
		}
		sent := strings.Join(
			[]string{
				got.Host, got.RequestURI, got.Header.Get("Authorization"), got.Header.Get("Origin"),
				got.Header.Get("X-Forwarded-Proto"), got.Header.Get("X-Forwarded-For"),
			}, " ")
		g.expectIn(sent, wantHost+" /a%2Fb?x=1;y Bearer t https://app.example https 192.0.2.1, 127.0.0.1")
		if response.StatusCode != http.StatusUnauthorized || response.Header.Get("WWW-Authenticate") != challenge ||
			response.Header.Get("Location") != wantLocation {
			t.Errorf("got %d and %v", response.StatusCode, response.Header)
		}
	}
}

func TestHeadersOfOneHopGoNoFurther(t *testing.T) {
	hop := []string{"Connection: x-one, X-Two", "X-One: 1", "X-Two: 2", "Keep-Alive: timeout=5", "X-Kept: 3"}
	g := newGuarded(t, answering(200, "{}", append(hop, "Proxy-Authenticate: Basic")...), nil, ping)
	for line, body := range map[string]string{"POST /mcp": call("ping", "{}"), "GET /health": ""} {
		//nolint:bodyclose // open does
		reply := g.open(line, strings.NewReader(body), append(hop, "Proxy-Authorization: Basic a", "Accept: */*")...)
		requests := g.server.Requests("")
		for _, header := range []http.Header{requests[len(requests)-1].Header, reply.Header} {
			for _, name := range []string{
				"Connection", "X-One", "X-Two", "Keep-Alive", "Proxy-Authorization", "Proxy-Authenticate",
			} {
				if header[name] != nil || header.Get("X-Kept") != "3" {
					t.Fatalf("%s: got %v", line, header)
				}
			}
		}
	}
}

func TestADownloadPassesAsItComesWithItsTrailer(t *testing.T) {
	hasArrived := make(chan struct{})
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(200, "first", "Content-Type: text/csv", "Trailer: X-Sum")(w, r)
		_ = http.NewResponseController(w).Flush()
		<-hasArrived
		w.Header().Set("X-Sum", "1")
	}), nil)
	response := g.open("GET /export", http.NoBody, "Accept: */*") //nolint:bodyclose // open does
	g.expectIn(readUntil(response.Body, "first"), "first")
	close(hasArrived)
	_, err := io.ReadAll(response.Body)
	g.must(err)
	g.expectIn(response.Trailer.Get("X-Sum"), "1")
}

func TestAnAuditLetsAWebSocketThrough(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(http.StatusSwitchingProtocols, "", "Connection: Upgrade", "Upgrade: "+r.Header.Get("Upgrade"))(w, r)
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			_, _ = io.CopyN(conn, conn, int64(len("echo")))
			_ = conn.Close()
		}
	}), func(o *Options) { o.Audit = true })
	//nolint:bodyclose // open does
	response := g.open("GET /ws", http.NoBody, "Connection: keep-alive, Upgrade", "Upgrade: websocket")
	socket, isUpgraded := response.Body.(io.ReadWriter)
	if !isUpgraded {
		t.Fatalf("got %s", response.Status)
	}
	_, err := io.WriteString(socket, "echo")
	g.must(err)
	g.expectIn(readUntil(socket, "echo"), "echo")
}
