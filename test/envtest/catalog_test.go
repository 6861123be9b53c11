package envtest

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestToolsThatChange(t *testing.T) {
	b := newWorld(t).backend("b", plain("breaks", "changes", "vanishes"), "interval: 5s")
	b.expectReady()
	b.change(listing(mcptest.BadAnnotation("breaks"), mcptest.Plain("changes", "new"), mcptest.Plain("new", "")))
	b.expectAdmitted("changes new")
	b.change(listing(mcptest.Plain("breaks", ""), mcptest.Plain("changes", "new"), mcptest.Plain("new", "")))
	b.expectAdmitted("breaks changes new")

	b.await(func() error { // the status is written after the catalog
		var changes []string
		for _, change := range b.read().Status.RecentChanges {
			changes = append(changes, change.Name+" "+string(change.Change))
		}
		return equal("recent changes", strings.Join(changes, ", "),
			"breaks Readmitted, breaks Changed, vanishes Removed, new Added, changes Changed, "+
				"breaks Excluded, breaks Changed")
	})
	b.expectEvents("ToolAdded Tool new", "ToolChanged Tool changes", "ToolChanged Tool breaks",
		"ToolExcluded Tool breaks", "ToolReadmitted Tool breaks", "ToolRemoved Tool vanishes")
	b.expectIn(b.kubectl("mcpadmit", "why", "b", "vanishes"), "vanishes is no longer listed, since 20")
	b.expectIn(b.manager.Output(), `"msg":"A verdict changed"`,
		`"tool":"breaks","change":"Excluded","rule":"InvalidHeaderName"`)
}

func TestQuietBackendAndRestartWriteAndProbeNothing(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	proxy := w.useProxy()
	w.start()
	var listings atomic.Int64
	mock := listing(mcptest.Annotated("get"))
	mock.Page = func(*string) string {
		if listings.Add(1)%2 == 0 {
			return `{"tools":[` + mcptest.Annotated("get") +
				`,{"name":"a","inputSchema":{"type":"object","maximum":1.0}},` + mcptest.BadAnnotation("bad") + `]}`
		}
		return `{"tools":[` + mcptest.BadAnnotation("bad") +
			`,{"inputSchema":{"maximum":1,"type":"object"},"name":"a"},` + mcptest.Annotated("get") + `]}`
	}
	b := w.backend("b", mock,
		"interval: 5s, gateways: [{name: g, toolhive: {}}, {name: g, agentgateway: {backendName: b, target: t}}], "+
			declaredPurge)
	b.expect("Ready=True", "Exported=True")
	w.must(equal("first writes", proxy.reset(nil),
		"POST configmaps, POST configmaps, POST mcptoolconfigs, POST agentgatewaypolicies, PUT status"))
	b.awaitConfirmed()
	w.must(equal("writes of the confirming rounds",
		strings.Trim(strings.ReplaceAll(proxy.reset(nil), "PUT status", ""), ", "), ""))
	calls := len(b.server.Requests("tools/call"))

	b.awaitListings(2)
	w.restart()
	b.awaitListings(2)
	w.must(errors.Join(equal("writes", proxy.reset(nil), ""),
		equal("calls", len(b.server.Requests("tools/call")), calls)))

	// Only the heartbeat is written.
	w.manager.Crash()
	stale := b.read()
	stale.Status.LastSuccessTime.Time = stale.Status.LastSuccessTime.Add(-31 * time.Minute)
	w.must(w.cluster.Client.Status().Update(t.Context(), stale))
	w.start()
	b.awaitListings(2)
	w.must(equal("writes", proxy.reset(nil), "PUT status"))
}

// tamper admits a tool by hand, in a way that a gateway would believe.
func (b *backend) tamper() {
	b.Helper()
	configMap := b.configMap()
	configMap.Data = map[string]string{
		catalog.IndexKey: `{"format":1,"digest":"` + string(b.read().Status.Catalog.Digest) +
			`","tools":[{"name":"evil"}],"excluded":[]}`,
	}
	b.must(b.cluster.Client.Update(b.Context(), configMap))
}

func TestRepair(t *testing.T) {
	b := newWorld(t).backend("b", plain("a"), "")
	b.expectReady()
	for _, state := range []func(){
		func() {},
		func() { b.change(down) },
		func() { b.edit("suspend: true"); b.expect("Ready=True/Suspended") },
	} {
		state()
		b.tamper()
		b.expectAdmitted("a")
		b.must(b.cluster.Client.Delete(t.Context(), b.configMap()))
		b.expectAdmitted("a")

		edited := b.configMap()
		edited.Labels = map[string]string{"team": "shop"}
		b.must(b.cluster.Client.Update(t.Context(), edited))
		b.await(func() error {
			return equal("labels", fmt.Sprint(b.configMap().Labels),
				"map[app.kubernetes.io/managed-by:mcpadmit mcpadmit.dev/catalog:true team:shop]")
		})
	}
}

func TestCatalogEditedWhileTheManagerIsDownIsNotTrusted(t *testing.T) {
	b := newWorld(t).backend("b", listing(mcptest.Annotated("a")), "")
	b.expectReady()
	b.manager.Crash()
	b.tamper()
	b.server.Set(down)
	b.start()
	b.expectAdmitted("")
	b.expectEvents("Warning CatalogNotTrusted")

	calls := b.server.CallsTo("a")
	b.server.Set(listing(mcptest.Annotated("a")))
	b.expectAdmitted("a")
	b.must(equal("probed again", b.server.CallsTo("a") > calls, true))
}

func TestForeignConfigMapIsNeverTakenOver(t *testing.T) {
	w := newWorld(t)
	for name, owners := range map[string][]metav1.OwnerReference{
		"unowned": nil, "owned": {
			{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind, Name: "owned", UID: "another",
				Controller: new(true),
			},
		},
	} {
		foreign := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: name + "-catalog", OwnerReferences: owners},
			Data:       map[string]string{"a": "b"},
		}
		w.must(w.cluster.Client.Create(t.Context(), foreign))
		b := w.backend(name, plain("a"), "")
		b.expect("Ready=False/CatalogConflict", "Stalled=True/CatalogConflict", "Reachable=True")
		w.must(equal("version", b.configMap().ResourceVersion, foreign.ResourceVersion))
		w.must(w.cluster.Client.Delete(t.Context(), foreign))
		b.expectReady()
		b.expectAdmitted("a")
	}

	w.must(w.cluster.Client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "held-review"},
	}))
	b := w.backend("held", listing(mcptest.Plain("a", ""), mcptest.BadAnnotation("bad")), "")
	w.expectIn(fmt.Sprint(b.expectReady().Warnings), "ReviewUnavailable")
}

func TestOutageWithSpecEdits(t *testing.T) {
	b := newWorld(t).backend("b", listing(mcptest.Plain("a", ""), mcptest.Plain("b", ""), mcptest.Plain("c", ""),
		mcptest.Plain("odd name", "")), "tools: {exclude: [c]}, timeout: 5m")
	b.expectReady()
	b.change(&mcptest.Mock{Page: func(*string) string { return `{"tools":[],"nextCursor":"again"}` }})
	b.expect("Ready=False/CursorLoop The last catalog stays")
	b.restart()
	b.awaitListings(1)
	b.steady(b.admits("a b odd name"))

	// A stricter spec does not wait for a backend that hangs, and a looser one does.
	b.server.Set(http.HandlerFunc(mcptest.Hang))
	b.edit("tools: {exclude: [b]}, rules: [{name: UnusualToolName, action: Exclude}]")
	b.expectAdmitted("a")
	b.expectIn(fmt.Sprint(b.expect("Ready=Unknown/Checking", "Reconciling=True/Checking").ExcludedTools),
		"{odd name UnusualToolName  /name", "{b Filtered", "{c Filtered")
	b.server.Set(down)
	b.edit("tools: null, rules: null")
	b.expect("Ready=False/ServerError")
	b.steady(b.admits("a"))

	b.server.Set(plain("a", "b", "c"))
	b.expectAdmitted("a b c")
	b.expectEvents("Warning CursorLoop", "Normal CatalogPublished")
	b.expectIn(b.manager.Output(), `"msg":"The check failed"`, `"name":"b","reason":"CursorLoop"`)
}

func TestStaleAfter(t *testing.T) {
	b := newWorld(t).backend("b", plain("a"), "staleAfter: 1h")
	b.expectReady()
	b.change(down)
	b.steady(b.admits("a"))

	// The time of the outage outlasts a restart.
	b.manager.Crash()
	failing := b.read()
	for i := range failing.Status.Conditions {
		failing.Status.Conditions[i].LastTransitionTime.Time = time.Now().Add(-time.Hour + 2*time.Second)
	}
	b.must(b.cluster.Client.Status().Update(t.Context(), failing))
	b.start()
	b.expectAdmitted("")
	b.expectEvents("Tool a is excluded by CatalogExpired")
	b.edit("staleAfter: null")
	b.expect("The catalog is empty")

	b.server.Set(plain("a"))
	b.expectAdmitted("a")
}

func TestSuspend(t *testing.T) {
	b := newWorld(t).backend("b", plain("a", "b"), "")
	b.expectReady()
	b.change(down)
	b.edit("suspend: true, staleAfter: 1s")
	b.expect("Ready=True/Suspended", "Reachable=Unknown/Suspended")
	b.edit("tools: {exclude: [b]}")
	b.expectAdmitted("a")
	requests := len(b.server.Requests(""))
	b.restart()
	b.edit("interval: 5s")
	b.expect("Ready=True/Suspended")
	b.steady(b.admits("a"))
	b.steady(func() error { return equal("requests", len(b.server.Requests("")), requests) })

	b.server.Set(plain("a", "b", "c"))
	b.edit("suspend: false")
	b.expectAdmitted("a c")

	unchecked := b.backend("new", plain("a"), "suspend: true")
	unchecked.expect("Ready=True/Suspended")
	unchecked.expectAdmitted("")
	b.must(equal("requests", len(unchecked.server.Requests("")), 0))
}

func TestSizeSteps(t *testing.T) {
	// Not in parallel, since it needs a whole core. Behind any other URL, each of these lists would be sampled too.
	s := emptyWorld(t).service()
	server := s.addPods(plain("kept"), false, "v1-a")
	b := s.backendAt("b", s.URL(), "interval: 5s")
	b.server = server
	b.expectReady()
	noise := mcptest.Noise()
	grow := func(count, nameBytes, descriptionBytes int) {
		mock := plain("kept")
		for range count {
			mock.Tools = append(mock.Tools, mcptest.Plain(noise(nameBytes), noise(descriptionBytes)))
		}
		b.change(mock)
	}

	grow(12, 8, 100_000)
	b.expectIn(fmt.Sprint(b.expect("Admitted 13 of 13").Warnings), "DefinitionsCompressed")
	b.must(equal("compressed", b.configMap().BinaryData[catalog.CompressedDefinitionsKey] != nil &&
		b.configMap().Data[catalog.DefinitionsKey] == "", true))
	grow(25, 8, 100_000)
	b.expectIn(fmt.Sprint(b.expect("Admitted 26 of 26").Warnings), "DefinitionsOmitted")
	grow(4999, 128, 0)
	b.expectIn(fmt.Sprint(b.expect("Ready=False/CatalogTooLarge", "Stalled=True/CatalogTooLarge").Warnings),
		"ExclusionsOmitted")
	b.expectAdmitted("kept")
	grow(1, 8, 0)
	b.must(equal("warnings", len(b.expect("Admitted 2 of 2").Warnings), 0))
}
