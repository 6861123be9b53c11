package envtest

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func fetch(url, token string) (int, string, error) {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).
		RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

// listenOn adds a flag with a free address to the manager's, and returns the address.
func (w *world) listenOn(flag string) string {
	address, err := mcptest.ReservedAddress()
	w.must(err)
	w.args = append(w.args, flag+"="+address)
	return address
}

// withMetrics returns a function that scrapes as an authorized ServiceAccount.
func (w *world) withMetrics() func() string {
	url := "https://" + w.listenOn("--metrics-bind-address") + "/metrics"
	w.kubectl("create", "serviceaccount", "scraper")
	w.kubectl("create", "clusterrolebinding", w.namespace,
		"--clusterrole=mcpadmit-metrics-reader", "--serviceaccount="+w.namespace+":scraper")
	token, err := w.cluster.Token(w.namespace, "scraper")
	w.must(err)
	return func() (body string) {
		w.Helper()
		w.await(func() (err error) {
			var status int
			status, body, err = fetch(url, token)
			return errors.Join(err, equal("status", status, http.StatusOK))
		})
		return body
	}
}

func TestMetricsAndHealth(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	scrape := w.withMetrics()
	_, metrics, _ := strings.Cut(w.args[len(w.args)-1], "=")
	health := w.listenOn("--health-probe-bind-address")
	w.start()
	b := w.backend("b", listing(mcptest.Annotated("tool_one"), mcptest.BadAnnotation("tool_two")),
		// One object, named twice.
		"gateways: [{name: g, toolhive: {}}, {name: g, namespace: "+w.namespace+", toolhive: {}}]")
	b.expectReady()

	of := `backend="b",backend_namespace="` + w.namespace + `"`
	w.await(func() error {
		return contains(scrape(), `mcpadmit_backend_ready{`+of+`,reason="CatalogPublished"} 1`,
			`mcpadmit_backend_last_success_timestamp_seconds{`+of+`} 1`,
			`mcpadmit_backend_tools{`+of+`,verdict="admitted"} 1`,
			`mcpadmit_backend_exclusions{`+of+`,rule="InvalidHeaderName"} 1`,
			`mcpadmit_backend_export_synced{`+of+`,kind="MCPToolConfig",object="g",object_namespace="`+w.namespace+
				`",reason="Exported"} 1`,
			`mcpadmit_probes_total{outcome="enforced"} 1`,
			`mcpadmit_check_phase_duration_seconds_count{phase="probe"} 1`)
	})
	w.must(equal("tool names in labels", strings.Contains(scrape(), "tool_"), false))
	for _, c := range []struct {
		url, token string
		want       int
	}{
		{"https://" + metrics + "/metrics", "", http.StatusUnauthorized}, {
			"https://" + metrics + "/metrics", w.release.Token, http.StatusForbidden,
		},
		{"http://" + health + "/healthz", "", http.StatusOK}, {"http://" + health + "/readyz", "", http.StatusOK},
	} {
		status, _, err := fetch(c.url, c.token)
		w.must(errors.Join(err, equal(c.url, status, c.want)))
	}

	b.delete()
	w.await(func() error { return equal("series of a deleted backend", strings.Contains(scrape(), of), false) })
}

func TestHangingBackendsHoldUpNobody(t *testing.T) {
	w := newWorld(t)
	hanging := w.serve(http.HandlerFunc(mcptest.Hang))
	for i := range 150 {
		w.backendOn(fmt.Sprint("hangs-", i), hanging, "timeout: 5m")
	}
	stalling := w.serve(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		fmt.Fprint(response, strings.Repeat(" ", 2400<<10))
		mcptest.Hang(response, request)
	}))
	for i := range 40 {
		w.backendOn(fmt.Sprint("stalls-", i), stalling, "timeout: 5m")
	}
	w.await(func() error { return equal("stalled listings", len(stalling.Requests("")) >= 40, true) })
	// Their timeout is far beyond the test's patience.
	large := plain()
	for i := range 2200 {
		large.Tools = append(large.Tools, mcptest.Plain(fmt.Sprint("t", i), strings.Repeat("x", 1100)))
	}
	w.backend("healthy", large, "").expectReady()
	w.await(func() error { return equal("checks under way", len(hanging.Requests("")), 150) })
}

// countingServer knows how many connections are open.
func (w *world) countingServer(handler http.Handler) (*mcptest.Server, func(int64) func() error) {
	var open atomic.Int64
	server := mcptest.NewServer(handler)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	server.Start()
	w.Cleanup(server.Stop)
	return server, func(want int64) func() error {
		return func() error { return equal("open connections", open.Load(), want) }
	}
}

func TestNothingOutlivesItsBackend(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	profiles := w.listenOn("--pprof-bind-address")
	w.start()
	sdk := mcptest.NewSDK("s", mcptest.Annotated("a"))
	for name, c := range map[string]struct {
		handler http.Handler
		until   string
		open    int64
	}{
		"listening": {sdk.Stateless(), "subscriptions/listen", 1}, "listing": {
			http.HandlerFunc(mcptest.Hang), "server/discover", 1,
		},
		"probing": {mcptest.Divert(mcptest.IsCall, http.HandlerFunc(mcptest.Hang), plain("a")), "tools/call", 1},
		"session": {sdk.Stateful(), http.MethodDelete, 0}, "sse": {sdk.HTTPSSE(), "tools/list", 0},
	} {
		server, connections := w.countingServer(c.handler)
		b := w.backendOn(name, server, "timeout: 5m")
		w.await(func() error { return equal(name, len(server.Requests(c.until)) > 0, true) })
		w.await(connections(c.open))
		b.delete()
		w.await(connections(0))
	}
	w.await(func() error {
		_, stacks, err := fetch("http://"+profiles+"/debug/pprof/goroutine?debug=1", "")
		// What stays is the function that waits for shutdown.
		return errors.Join(err,
			equal("frames of ours in\n"+stacks, strings.Count(stacks, "mcpadmit/mcpadmit/internal/"), 1))
	})
}

func TestStreamOfChanges(t *testing.T) {
	w := newWorld(t)
	sdk := mcptest.NewSDK("s", mcptest.Plain("a", ""))
	server, connections := w.countingServer(sdk.Stateless())
	b := w.backendOn("b", server, "interval: 24h")
	b.expectReady()
	sdk.Put(mcptest.Plain("b", ""))
	b.expectAdmitted("a b")

	// A change while the stream is down is not announced, and must be found all the same.
	server.CloseClientConnections()
	sdk.Put(mcptest.Plain("a", "hides \u202e"))
	sdk.Put(mcptest.Plain("c", ""))
	b.expectAdmitted("b c") // an admission shows that the check has taken all its samples

	listings, started := server.Listings(), time.Now()
	for i := range 300 {
		sdk.Put(mcptest.Plain("b", fmt.Sprint(i)))
		time.Sleep(20 * time.Millisecond)
	}
	sdk.Put(mcptest.Plain("last", ""))
	b.expectAdmitted("b c last")
	if made, allowed := server.Listings()-listings,
		7+int(time.Since(started)/(5*time.Second)); made > allowed {
		t.Errorf("a flood brought %d listings, and the rate limit allows %d", made, allowed)
	}

	b.edit("suspend: true")
	w.await(connections(0))
	b.edit("suspend: false")
	b.expectReady()
	w.await(connections(1))
	b.edit(fmt.Sprintf("url: %q", w.serve(plain("z")).Endpoint()))
	w.await(connections(0))
	b.edit(fmt.Sprintf("url: %q", server.Endpoint()))
	b.expectAdmitted("b c last")
	w.must(w.manager.Stop())
	w.await(connections(0))
}

func TestShardsByLabel(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t, "--leader-elect")
	w.start("--watch-label-selector=shard=a")
	b := w.backend("b", plain("a", "b"), "")
	b.patch("{metadata: {labels: {shard: a}}}")
	b.expectReady()

	b.patch("{metadata: {labels: {shard: b}}}")
	b.edit("tools: {exclude: [b]}")
	w.steady(b.admits("a b"))
	w.start("--watch-label-selector=shard=b") // it must not wait for the other's lease
	b.expectAdmitted("a")
}
