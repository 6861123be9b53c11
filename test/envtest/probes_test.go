package envtest

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// The timing of rounds is tested on a simulated clock, in internal/controller/backend.
// These tests show that it reaches the cluster.

func TestLongRoundIsReconciling(t *testing.T) {
	w := newWorld(t, "--probe-slice=1ns")
	mock := listing(mcptest.ReadOnly(mcptest.Annotated("a")), mcptest.Annotated("b"))
	reachesB := func(r mcptest.Request) bool { return r.Header.Get("Mcp-Name") == "b" }
	b := w.backend("long", mcptest.Divert(reachesB, mcptest.Limited(300), mock), "")
	b.await(func() error { return contains(fmt.Sprint(b.expect().ExcludedTools), "{b HeaderUnverified", "HTTP 429") })
	b.expect("Ready=Unknown/Probing", "Reconciling=True/Probing")
	b.expectAdmitted("a")

	w.manager.Crash()
	b.server.Set(mock)
	w.start()
	b.expect("Ready=True/CatalogPublished Admitted 2")
	// The restart starts the round again, so a is probed twice, with the two traits.
	w.must(equal("calls that name a tool", b.server.CallsTo("a")+b.server.CallsTo("b"), 2*(9+2)+9))
}

func TestStrayRepliesWriteNoCatalogAndNoExport(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	proxy := w.useProxy()
	w.start()
	mock := listing(mcptest.Annotated("a"))
	b := w.backend("b", mock, bothGateways)
	b.expect("Ready=True", "Exported=True")
	proxy.reset(nil)

	// The greeting, the list, calibration, and a call that names the tool.
	for _, place := range []int64{1, 2, 12, 32} {
		for _, stray := range []http.Handler{mcptest.Status(404), mcptest.Error(200, -32029, "Rate limit exceeded")} {
			var requests atomic.Int64
			b.change(mcptest.Divert(func(mcptest.Request) bool { return requests.Add(1) == place }, stray, mock))
			b.expect("Ready=True", "HeadersEnforced=True")
		}
	}
	w.must(equal("writes but for the status",
		strings.Trim(strings.ReplaceAll(proxy.reset(nil), "PUT status", ""), ", "), ""))
}

func TestEvidenceThatCannotBeRenewedExpires(t *testing.T) {
	mock := listing(mcptest.Annotated("a"), mcptest.Plain("ping", ""))
	b := newWorld(t).backend("b", mock, "")
	b.expect("HeadersEnforced=True")
	b.change(mcptest.Divert(mcptest.IsCall, mcptest.Status(500), mock))
	b.expect("Ready=True/CatalogPublished Admitted 2", "HeadersEnforced=Unknown/ProbesOverdue", "HTTP 500")
	b.expectIn(b.kubectl("mcpadmit", "why", "b", "a"), "ProbesOverdue", "start to expire at 20", "a is admitted")

	b.edit("probes: {interval: 5s}")
	b.expect("Ready=True/CatalogPublished Admitted 1", "HeadersEnforced=Unknown/HeaderUnverified", "expired")
	b.server.Set(mock)
	b.expect("Admitted 2", "HeadersEnforced=True")
}

func TestToolThatMayHaveRunIsLeftAlone(t *testing.T) {
	tools := []string{mcptest.Annotated("a"), mcptest.Plain("ping", "")}
	for name, c := range map[string]struct {
		handler http.Handler
		calls   int
	}{
		"a result": {&mcptest.Mock{Tools: tools, Lenient: true}, 1},
		"an error": {mcptest.Error(200, -32603, "boom"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			b := w.backend("ran", mcptest.Divert(mcptest.CallsTo("a"), c.handler, listing(tools...)),
				"interval: 5s, probes: {interval: 5s}")
			b.expect("Ready=True", "HeadersEnforced=Unknown/ProbeMayHaveRun")
			b.expectEvents("Warning ProbeMayHaveRun A probe of a")
			for i := range 5 {
				b.edit(fmt.Sprintf("approval: {digests: {other%d: ['sha256:%064d']}}", i, i))
				b.expectReady()
			}

			// Neither the loss of the catalog nor that of the status lifts it.
			w.manager.Crash()
			w.must(w.cluster.Client.Delete(t.Context(), b.configMap()))
			w.start()
			b.expectAdmitted("ping")
			w.manager.Crash()
			b.loseStatus()
			w.start()
			b.expect("Ready=True", "HeadersEnforced=Unknown/ProbeMayHaveRun")
			b.awaitListings(2)
			w.must(equal("calls", b.server.CallsTo("a"), c.calls))

			b.change(listing(tools...))
			b.expect("HeadersEnforced=True/AllEnforced")
		})
	}
}

func TestEditDoesNotLoseTheSignOfARun(t *testing.T) {
	tools, edited := []string{mcptest.Annotated("a")}, make(chan struct{})
	lenient := &mcptest.Mock{Tools: tools, Lenient: true}
	slowly := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-edited:
		case <-r.Context().Done():
		}
		lenient.ServeHTTP(w, r)
	})
	b := newWorld(t).backend("b", listing(append(tools, mcptest.Plain("x", ""))...), "")
	b.expectReady()
	calls := b.server.CallsTo("a")
	b.server.Set(mcptest.Divert(mcptest.CallsTo("a"), slowly, listing(append(tools, mcptest.Plain("x", ""))...)))
	b.patch("{metadata: {annotations: {mcpadmit.dev/requested-at: now}}}")
	b.await(func() error { return equal("calls", b.server.CallsTo("a"), calls+1) })
	b.edit("tools: {exclude: [x]}")
	b.expectAdmitted("a")
	close(edited)
	b.expect("HeadersEnforced=Unknown/ProbeMayHaveRun")
	b.must(equal("runs", lenient.Runs.Load(), 1))
}
