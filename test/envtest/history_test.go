package envtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestHistoryWithoutApprovalSurvivesARestore(t *testing.T) {
	w := newWorld(t)
	steady := mcptest.Plain("steady", "")
	b := w.backend("b", listing(mcptest.Plain("a", "v1"), steady), "")
	b.expectReady()
	w.expectIn(w.kubectl("mcpadmit", "history", "b"), "No change is on record for b")
	b.change(listing(mcptest.Plain("a", "v2"), steady))
	for _, args := range [][]string{{"diff", "b"}, {"diff", "b", "a"}} {
		w.expectIn(w.kubectl(append([]string{"mcpadmit"}, args...)...), "/description: [-v1-]{+v2+}")
	}
	for _, args := range [][]string{{"history", "b"}, {"history", "b", "a"}} {
		w.expectIn(w.kubectl(append([]string{"mcpadmit"}, args...)...), `-  "description": "v1"`,
			`+  "description": "v2"`, "a changed (Text)")
	}

	w.manager.Crash()
	spec, saved := b.read().Spec, []*corev1.ConfigMap{b.configMap(), b.reviewMap()}
	b.delete()
	for _, configMap := range saved {
		w.must(w.cluster.Client.Delete(t.Context(), configMap))
		configMap.UID, configMap.ResourceVersion, configMap.OwnerReferences = "", "", nil
		w.must(w.cluster.Client.Create(t.Context(), configMap))
	}
	w.must(w.cluster.Client.Create(t.Context(), &v1alpha1.MCPBackend{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "b"}, Spec: spec,
	}))
	b.server.Set(listing(mcptest.Plain("a", "v3"), steady))
	w.start()
	b.expectReady()

	type definition struct{ Description string }
	var history struct {
		Events []struct {
			Tool, Change                   string
			PreviousDefinition, Definition definition
		}
	}
	w.must(json.Unmarshal([]byte(w.kubectl("mcpadmit", "history", "b", "-o", "json")), &history))
	w.must(equal("the history", fmt.Sprint(history.Events), "[{a Changed {v1} {v2}} {a Changed {v2} {v3}}]"))
	_, err := w.cluster.Kubectl("mcpadmit", "history", "b", "none", "-n", w.namespace)
	w.expectIn(fmt.Sprint(err), `lists no tool "none"`)
}

func TestDiffAcrossBackendsOffersNoApprovalForAFault(t *testing.T) {
	w := newWorld(t)
	held := w.backend("held", listing(mcptest.Plain("new", "words"), mcptest.BadAnnotation("bad")),
		"approval: {required: true}")
	broken := w.backend("broken", plain("a", "b"), "")
	quiet := w.backend("quiet", plain("a"), "")
	held.expect("NoToolsAdmitted")
	broken.expectReady()
	quiet.expectReady()
	broken.change(listing(mcptest.BadAnnotation("a"), mcptest.Plain("b", "")))
	team := "team=" + w.namespace
	w.kubectl("label", "mcpbe", "--all", team)

	text := w.kubectl("mcpadmit", "diff", "-A", "-l", team, "--full")
	w.expectIn(text, "=== "+w.namespace+"/broken", "--- previous sha256:",
		"a is excluded by InvalidHeaderName, which approval does not change",
		"bad is excluded by InvalidHeaderName", "approve held -n "+w.namespace+" new@sha256:",
		"found in 2 of 3 backends")
	w.must(equal("approvals offered", strings.Count(text, "To approve exactly this"), 1))

	var diff struct {
		Backends []struct {
			Name  string
			Tools []struct{ Name, ExcludedBy string }
		}
	}
	output := w.kubectl("mcpadmit", "diff", "-o", "json")
	w.must(errors.Join(json.Unmarshal([]byte(output), &diff),
		equal("commands", strings.Count(output, "approveCommand"), 1)))
	w.must(equal("the diff", fmt.Sprint(diff.Backends),
		"[{broken [{a InvalidHeaderName}]} {held [{bad InvalidHeaderName} {new NotApproved}]}]"))

	_, err := w.cluster.Kubectl("mcpadmit", "approve", "held", "bad", "-n", w.namespace)
	w.expectIn(fmt.Sprint(err), "nothing was approved")
}

func TestApprovalThatAPolicyRequires(t *testing.T) {
	w := governedWorld(t)
	b := w.backend("b", listing(readOnlyTool("get"), mcptest.Plain("put", "")), "")
	b.expectAdmitted("get put")
	w.policy("p", "requireApproval: true, "+readOnlyOnly)
	b.expect("NoToolsAdmitted")

	diff := w.kubectl("mcpadmit", "diff", "b")
	w.must(errors.Join(contains(diff, " get@sha256:"),
		equal("approvals offered", strings.Count(diff, "To approve exactly this"), 1)))
	w.expectIn(w.kubectl("mcpadmit", "diff", "b", "put"), "excluded by PolicyViolation, which approval does not change")
	output := w.kubectl("mcpadmit", "approve", "b", "--all")
	w.must(errors.Join(
		contains(output, "Approved get"), equal("put is approved", strings.Contains(output, "Approved put"), false),
		equal("it says that approval is optional", strings.Contains(output, "required is not set"), false)))
	b.expectAdmitted("get")
}

func TestFailoverInAPolicyEditReportsEachExclusionOnce(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t, "--cluster-policies")
	w.kubectl("label", "namespace", w.namespace, "team="+w.namespace)
	proxy, leader := w.useProxy(), w.start()
	var backends []*backend
	for i := range 12 {
		backends = append(backends, w.backend(fmt.Sprint("b", i), plain("banned", "good"), ""))
	}
	for _, b := range backends {
		b.expectReady()
	}
	// By then, some catalogs have been written, some only announced, and no status shows an exclusion.
	var crashed atomic.Bool
	proxy.reset(func(number int, forward func()) {
		forward()
		if number == 2*len(backends) {
			leader.Crash()
			crashed.Store(true)
		}
	})
	w.policy("p", `validations: [{name: v, expression: "tool.name != 'banned'"}]`)
	w.await(func() error { return equal("the leader has crashed", crashed.Load(), true) })
	proxy.reset(nil)
	w.start()

	for _, b := range backends {
		b.expect("Admitted 1 of 2")
		history := w.kubectl("mcpadmit", "history", b.name)
		events := w.kubectl("get", "events", "--field-selector",
			"reason=ToolExcluded,involvedObject.name="+b.name, "-o", "name")
		w.must(errors.Join(equal("entries in\n"+history, strings.Count(history, "PolicyViolation"), 1),
			equal("Events", strings.Count(events, "event/"), 1),
			equal("recent changes", len(b.read().Status.RecentChanges), 1)))
	}
}
