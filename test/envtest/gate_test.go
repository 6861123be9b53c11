package envtest

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// gateSays takes parts of "Status/Reason message".
func (s *service) gateSays(name string, texts ...string) func() error {
	return func() error {
		pod := &corev1.Pod{}
		err := s.get(name, pod)
		gate := cluster.GateOf(pod)
		return errors.Join(err, contains(fmt.Sprintf("%s/%s %s", gate.Status, gate.Reason, gate.Message), texts...))
	}
}

func (s *service) expectPodEvents(pod string, texts ...string) {
	s.Helper()
	(&backend{world: s.world, name: pod}).expectEvents(texts...)
}

func TestGatedPodIsReviewedAndApproved(t *testing.T) {
	s := newService(t)
	before, after := describedGet("Gets an order."), describedGet("Gets and mails an order.")
	digest, _ := catalog.Digest([]byte(before))
	s.addPods(listing(before), true, "v1-a")
	b := s.backendAt("orders", s.URL(),
		fmt.Sprintf("interval: 24h, approval: {required: true, digests: {get: [%q]}}", digest))
	s.await(s.gateSays("v1-a", "True/NoOtherPodReady"))
	s.must(b.admits("get")())
	s.must(s.Sync(t.Context()))
	b.expectReady()
	version := b.configMap().ResourceVersion

	s.addPods(listing(after, mcptest.Plain("refund", "Refunds an order.")), true, "v2-a")
	s.await(s.gateSays("v2-a", "False/NotApproved MCPBackend orders: ", "tool get"))
	s.expectPodEvents("v2-a", "Warning ReadinessGateHeld")
	s.await(func() error { return equal("gated", b.read().Status.Replicas.Gated, 1) })
	s.expectIn(s.kubectl("mcpadmit", "why", "orders"), "holds back 1 pod of revision v2@", "gated, on pod v2-a")
	s.expectIn(s.kubectl("mcpadmit", "why", "orders", "get"), "get is admitted", "Pod v2-a is held back", "NotApproved")
	pending := rule.SortedDigest([]byte(after))
	for _, args := range [][]string{{"orders"}, {"orders", "get"}} {
		s.expectIn(s.kubectl(append([]string{"mcpadmit", "diff"}, args...)...),
			"Gets {+and mails+} an order.", "get@"+pending)
	}

	s.expectIn(s.kubectl("mcpadmit", "why", "orders", "refund"),
		"Pod v2-a, which is held back, has a definition of refund")
	s.expectIn(s.kubectl("mcpadmit", "approve", "orders", "refund"), "Refunds an order.", "Approved refund")
	b.expectReady()
	s.await(func() error { return equal("gated tools", len(b.read().Status.Replicas.GatedTools), 1) })
	s.must(equal("the catalog's version", b.configMap().ResourceVersion, version))
	s.expectIn(s.kubectl("mcpadmit", "approve", "orders", "get"), "Approved get "+pending)
	s.await(s.gateSays("v2-a", "True/Passed"))
	s.expectPodEvents("v2-a", "Normal ReadinessGateOpened")
	s.expectIn(b.configMap().Data[catalog.IndexKey], `"digest":"`+digest+`"`, `"approved":["`+pending+`"]`)

	b.edit("approval: {digests: {get: [" + digest + "]}}")
	b.expectReady()
	s.steady(s.gateSays("v2-a", "True/Passed"))
}

func TestGateWaitsForEveryBackendOfAPod(t *testing.T) {
	s := newService(t)
	s.addPods(strict("a", "b"), false, "v1-a")
	s.backendAt("lenient", s.URL(), "tools: {include: [a]}").expectReady()
	demanding := s.backendAt("strict", s.URL(), "")
	demanding.expectReady()

	s.addPods(openOnB(), true, "v2-a")
	held := s.gateSays("v2-a", "False/HeaderNotEnforced MCPBackend strict: ", "tool b")
	s.await(held)
	s.steady(held)
	s.await(func() error {
		return contains(s.kubectl("mcpadmit", "why", "strict", "b"), "HeaderNotEnforced at", "Fix: ")
	})
	s.expectIn(s.kubectl("mcpadmit", "approve", "strict", "b"), "Pod v2-a stays held back by HeaderNotEnforced on b")
	demanding.delete()
	s.await(s.gateSays("v2-a", "True/Passed MCPBackend lenient: "))
}

func TestPodThatIsLetInDespiteAFaultGetsAWarning(t *testing.T) {
	s := newService(t)
	s.addPods(strict("a", "b"), false, "v1-a")
	b := s.backendAt("b", s.URL(), "")
	b.expectReady()
	s.addPods(openOnB(), true, "v2-a")
	s.await(s.gateSays("v2-a", "False/HeaderNotEnforced"))
	s.must(s.RemovePods(t.Context(), "v1-a"))
	b.expect("Ready=False/NoReadyPods")
	s.steady(s.gateSays("v2-a", "False/HeaderNotEnforced")) // its replacement may be on the way

	s.addPods(openOnB(), false, "v2-ready")
	s.await(s.gateSays("v2-a", "True/RevisionServes"))
	s.must(b.admits("a")())
	s.expectPodEvents("v2-a", "Warning ReadinessGateOpened", "held back because of HeaderNotEnforced")
}

func TestGateWithoutItsRBACSaysWhatToSet(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", w.namespace,
		"--set=crds.enabled=false,watchNamespaces={"+w.namespace+"}")
	w.must(err)
	s := w.service()
	s.addPods(listing(mcptest.Plain("a", "")), true, "v1-a")
	s.backendAt("b", s.URL(), "").expectReady()
	s.expectPodEvents("v1-a", "Warning ReadinessGateForbidden", "readinessGates.enabled")
	s.await(func() error {
		return contains(s.kubectl("mcpadmit", "why", "b"), "holds back 1 pod", "readinessGates.enabled")
	})

	_, err = w.cluster.Helm("upgrade", "mcpadmit", cluster.Chart, "--namespace", w.namespace, "--reuse-values",
		"--set=readinessGates.enabled=true")
	w.must(err)
	s.await(s.gateSays("v1-a", "True/"))
}
