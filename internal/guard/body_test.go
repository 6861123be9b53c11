package guard

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestBodiesOfUnknownLength(t *testing.T) {
	g := newGuarded(t, careless, nil, usualTools...)
	for size, want := range map[int]int{
		10: http.StatusOK, 300_000: http.StatusOK, 1 << 20: http.StatusRequestEntityTooLarge,
	} {
		for range 9 { // so that memory which is not given back would show
			body := io.MultiReader(strings.NewReader(call("ping", `{"x":"`+strings.Repeat("x", size)+`"}`)))
			if got := g.open("POST /mcp", body).StatusCode; got != want { //nolint:bodyclose // open does
				t.Fatalf("%d bytes: got %d", size, got)
			}
		}
	}
}

func liveMiB() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc >> 20)
}

func TestASlowCallHoldsNeitherItsBodyNorItsShare(t *testing.T) {
	t.Run("HTTP/1", func(t *testing.T) { testSlowCalls(t, false) })
	t.Run("HTTP/2", func(t *testing.T) { testSlowCalls(t, true) })
}

func testSlowCalls(t *testing.T, isHTTP2 bool) {
	arrived := make(chan struct{})
	// A server of mcptest would keep the bodies itself.
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
	}))
	server.EnableHTTP2 = isHTTP2
	server.StartTLS()
	defer server.Close()
	g := newGuarded(t, careless, func(o *Options) {
		o.Upstream, _ = url.Parse(server.URL)
		o.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		o.TLS.RootCAs.AddCert(server.Certificate())
	}, usualTools...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	body, before := `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"`+
		strings.Repeat("x", 1<<20-200)+`"}}`, liveMiB()
	for range 32 {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/mcp",
				io.MultiReader(strings.NewReader(body)))
			request.Header.Set("Content-Type", jsonType)
			g.ServeHTTP(httptest.NewRecorder(), request)
		}()
		select {
		case <-arrived:
		case <-answered:
			t.Fatalf("a call did not reach the server: %s", g.logged())
		}
	}
	if grown := liveMiB() - before; grown > 8 {
		t.Errorf("the waiting calls hold %d MiB", grown)
	}
}

func TestArgumentsThatNoHeaderMirrorsTakeNoMemory(t *testing.T) {
	g := newGuarded(t, careless, nil, usualTools...)
	arguments := []byte(`{"region":"eu","x":[` + strings.Repeat(`{"":0},`, 100_000) + `0]}`)
	allocations := testing.AllocsPerRun(1, func() {
		g.must(g.decisions.Load().catalog.CheckCall("get", http.Header{"Mcp-Param-Region": {"eu"}}, arguments))
	})
	if allocations > 1000 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestACallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	g := newGuarded(t, careless, nil, usualTools...)
	for _, header := range []string{"A: b", "Idempotency-Key: 1", "X-Idempotency-Key: 1"} {
		g.server.Set(careless)
		g.post(listRequest) // it leaves a connection to reuse
		g.server.Set(http.HandlerFunc(mcptest.Abort))
		g.expectIn(g.post(call("ping", "{}"), header), "502 ")
	}
	if calls := g.server.CallsTo("ping"); calls != 3 {
		t.Errorf("three calls arrived %d times", calls)
	}
}

func TestRefusalsForAStreamThatIsNotReadHoldNoBody(t *testing.T) {
	g := newGuarded(t, careless, nil)
	stalled := &stream{}
	stalled.mutex.Lock() // as a write to the caller that never ends does
	g.sessions.announce(stalled, &url.URL{Path: "/messages", RawQuery: "s=1"})
	body, before := call("hidden", `{"x":"`+strings.Repeat("x", 900_000)+`"}`), liveMiB()
	var refused sync.WaitGroup
	for range maxWaiting {
		request := httptest.NewRequest(http.MethodPost, "/messages?s=1", strings.NewReader(body))
		request.Header.Set("Content-Type", jsonType)
		refused.Go(func() { g.ServeHTTP(httptest.NewRecorder(), request) })
	}
	for stalled.senders.Load() < maxWaiting {
		time.Sleep(time.Millisecond)
	}
	if grown := liveMiB() - before; grown > 8 {
		t.Errorf("the waiting refusals hold %d MiB", grown)
	}
	g.expectIn(g.send("POST /messages?s=1", call("hidden", "{}"), "Accept: "), "400 ")
	stalled.mutex.Unlock()
	refused.Wait()
}
