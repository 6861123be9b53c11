package guard

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"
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
	response := g.open("GET /export", http.NoBody, "Accept: */*", "TE: trailers") //nolint:bodyclose // open does
	g.expectIn(g.server.Requests("")[0].Header.Get("TE"), "trailers")
	g.expectIn(readUntil(response.Body, "first"), "first")
	close(hasArrived)
	_, err := io.ReadAll(response.Body)
	g.must(err)
	g.expectIn(response.Trailer.Get("X-Sum"), "1")
}

func TestAnAuditLetsAWebSocketThrough(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(http.StatusSwitchingProtocols, "", "Connection: Upgrade", "Upgrade: "+r.Header.Get("Upgrade"))(w, r)
		// The caller's first byte may be in the buffer already, since the header goes out before the hijack.
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err == nil {
			_, _ = io.CopyN(conn, buffered, int64(len("echo")))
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

func TestInterimRepliesArriveBeforeTheResult(t *testing.T) {
	hasArrived := make(chan struct{})
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", "</a>")
		w.WriteHeader(http.StatusEarlyHints)
		<-hasArrived
		w.Header().Del("Link")
		answering(200, resultWith(`"content":[]`), asJSON)(w, r)
	}), nil, ping)
	conn := g.dial("POST /mcp", call("ping", "{}"))
	g.expectIn(readUntil(conn, "\r\n\r\n"), "HTTP/1.1 103", "Link: </a>")
	close(hasArrived)
	if final := readUntil(conn, `"content":[]`); !strings.HasPrefix(final, "HTTP/1.1 200") ||
		strings.Contains(final, "Link") {
		t.Errorf("got %s", final)
	}
}

// dial sends a request on a connection of its own.
func (g *guarded) dial(line, body string) *net.TCPConn {
	g.Helper()
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(g.url[len("http://"):])))
	g.must(err)
	g.Cleanup(func() { _ = conn.Close() })
	g.must(conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: guard\r\n%s\r\nContent-Length: %d\r\n\r\n%s",
		line, asJSON, len(body), body)
	g.must(err)
	return conn
}

func TestACallThatIsGivenUpGetsNoSuccess(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}), nil, ping)
	conn := g.dial("POST /mcp", call("ping", "{}"))
	g.must(conn.CloseWrite())
	g.expectIn(readUntil(conn, "\r\n"), "HTTP/1.1 502")
}

func TestAStatusThatEndsNoRequestGets502(t *testing.T) {
	for _, head := range []string{"099 Odd", "101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c"} {
		g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, "HTTP/1.1 "+head+"\r\n\r\n")
				_ = conn.Close()
			}
		}), nil, ping)
		g.expectIn(g.post(call("ping", "{}")), "502 ", "no HTTP reply")
	}
}

func TestNoContentTypeIsGuessed(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		answering(http.StatusNotFound, "<html>")(w, r)
	}), nil, ping)
	for line, body := range map[string]string{"POST /mcp": call("ping", "{}"), "GET /page": ""} {
		//nolint:bodyclose // open does
		reply := g.open(line, strings.NewReader(body), "Connection: Upgrade", "Upgrade: é")
		if reply.StatusCode != http.StatusNotFound || reply.Header["Content-Type"] != nil {
			t.Errorf("%s: got %s and %v", line, reply.Status, reply.Header)
		}
	}
}
