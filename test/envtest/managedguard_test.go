package envtest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mcpadmit/mcpadmit/internal/controller"
	"github.com/mcpadmit/mcpadmit/internal/format/guardobjects"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const (
	guardKinds   = "deployments,services,serviceaccounts,roles,rolebindings,poddisruptionbudgets,networkpolicies"
	ofGuards     = "--selector=app.kubernetes.io/name=mcpadmit-guard"
	fromGateways = "callers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: mcp-gateway}}}]"
)

func runningGuards(options *controller.Options) {
	options.Guards, _ = guardobjects.ParseSettings("")
	options.Guards.Image = "mcpadmit:0.1.0"
}

func (w *world) expectGuardKinds(want string) {
	w.Helper()
	w.await(func() error {
		kinds := w.kubectl("get", guardKinds, ofGuards, "--output=jsonpath={.items[*].kind}")
		return equal("the guard's objects", kinds, want)
	})
}

func (w *world) deployment(name string) *appsv1.Deployment {
	w.Helper()
	deployment := &appsv1.Deployment{}
	w.await(func() error { return w.get(name, deployment) })
	return deployment
}

func (w *world) guardArgs(name string) string {
	return strings.Join(w.deployment(name).Spec.Template.Spec.Containers[0].Args, " ")
}

// rollOutGuard stands in for the Deployment controller. Of two available pods, updated are new.
func (w *world) rollOutGuard(updated int, conditions string) {
	w.Helper()
	const name = "orders-guard"
	w.kubectl("patch", "deployment", name, "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
		"status: {observedGeneration: %d, replicas: 2, readyReplicas: 2, availableReplicas: 2, updatedReplicas: %d, "+
			"conditions: [%s]}", w.deployment(name).Generation, updated, conditions))
}

func TestTheOperatorRunsUpgradesAndRemovesAGuard(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	proxy := w.useProxy()
	w.start()
	server := &mcptest.Mock{Tools: []string{mcptest.Plain("a", ""), mcptest.Annotated("open")}, SkipParamHeaders: true}
	b := w.backend("orders", server, "interval: 5s, guard: {}, gateways: [{name: g, toolhive: {}}]")
	status := b.expect("Ready=True", "Exported=True", "GuardReady=False/NoPodAvailable")
	w.must(equal("the URL", status.Guard.URL, "http://orders-guard."+w.namespace+".svc:8000/mcp"))
	w.expectGuardKinds("Deployment Service ServiceAccount Role RoleBinding PodDisruptionBudget")
	w.rollOutGuard(2, "")
	b.expect("GuardReady=True/Serving")

	pod := w.restrictedPodOf("orders-guard").Spec
	w.expectOnlyTheCatalog(pod.ServiceAccountName)
	w.await(isShown(w.agentOf(w.startGuardAs(pod.ServiceAccountName, pod.Containers[0].Args)), "a open"))
	filter, err := w.toolsFilter("g")
	w.must(errors.Join(err, equal("the export", filter, "a")))
	w.expectIn(w.kubectl("mcpadmit", "why", "orders", "open"), "open is guarded", "HeaderNotEnforced")
	w.expectIn(strings.Join(strings.Fields(w.kubectl("get", "mcpbe")), " "),
		"READY ADMITTED GUARDED EXCLUDED HELD", "orders True 1 1 0 0 CatalogPublished True True")

	t.Log("Neither polls nor a restart write anything.")
	b.awaitConfirmed()
	proxy.reset(nil)
	w.restart()
	b.awaitListings(2)
	w.must(equal("writes", proxy.reset(nil), ""))

	t.Log("An upgrade reaches the guard during an outage of the server.")
	b.change(down)
	w.manager.Crash()
	w.start("--guard-image=mcpadmit:0.2.0", "--guard-settings={nodeSelector: {pool: mcp}}")
	w.await(func() error {
		pod := w.deployment("orders-guard").Spec.Template.Spec
		return equal("the pod", fmt.Sprint(pod.Containers[0].Image, pod.NodeSelector), "mcpadmit:0.2.0map[pool:mcp]")
	})
	b.expect("GuardReady=True/Updating")
	w.rollOutGuard(0, "{type: ReplicaFailure, status: 'True', message: exceeded quota}")
	b.expect("GuardReady=True/UpdateStalled", "exceeded quota")
	b.expectEvents("Warning UpdateStalled")

	b.edit("guard: {replicas: 1}")
	w.expectGuardKinds("Deployment Service ServiceAccount Role RoleBinding")
	b.edit("guard: null")
	w.expectGuardKinds("")
	status = b.expect("Ready=False")
	w.must(
		equal("something is left", status.Guard != nil || strings.Contains(describeConditions(status), "GuardReady"),
			false),
	)
}

func TestAGuardIsRepairedAndKeepsWhatOthersAdd(t *testing.T) {
	s := newService(t, runningGuards)
	s.addPods(plain("a"), false, "v1-a")
	b := s.backendAt("orders", s.URL(), "guard: {"+fromGateways+"}")
	b.expect("GuardReady=False/NoPodAvailable")
	s.rollOutGuard(2, "")
	b.expect("GuardReady=True/Serving")
	content := func() string {
		return s.kubectl("get", guardKinds, ofGuards,
			`--output=jsonpath={range .items[*]}{.spec}{.rules}{.subjects}{"\n"}{end}`)
	}
	s.kubectl("rollout", "restart", "deployment/orders-guard")
	s.kubectl("annotate", "service/orders-guard", "team=shop")
	before := content()
	for _, edit := range [][2]string{
		{"deployment", `[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--audit"}]`},
		{"deployment", `[{"op":"replace","path":"/spec/replicas","value":0}]`},
		{"deployment", `[{"op":"remove","path":"/metadata/labels"}]`},
		{"service", `[{"op":"replace","path":"/spec/selector","value":{"app":"orders"}}]`},
		{"service", `[{"op":"replace","path":"/spec/type","value":"NodePort"}]`},
		{"role", `[{"op":"remove","path":"/rules/0/resourceNames"}]`},
		{"rolebinding", `[{"op":"replace","path":"/subjects/0/name","value":"default"}]`},
		{"networkpolicy", `[{"op":"add","path":"/spec/ingress/-","value":{}}]`},
	} {
		s.kubectl("patch", edit[0], "orders-guard", "--type=json", "-p", edit[1])
		s.await(func() error { return equal("after "+edit[1], content(), before) })
	}
	s.kubectl("delete", "networkpolicy/orders-guard-server", "pdb/orders-guard")
	s.await(func() error { return equal("after a deletion", content(), before) })
	s.expectIn(before+s.kubectl("get", "service/orders-guard", "--output=yaml"), "restartedAt", "team: shop")
}

func TestCallersCloseTheWayAroundAManagedGuard(t *testing.T) {
	s := newService(t, runningGuards)
	s.addPods(plain("a"), false, "v1-a")
	b := s.backendAt("orders", s.URL(), "guard: {"+fromGateways+"}")
	b.expect("GuardReady=False/NoPodAvailable")
	s.must(equal("policies", s.kubectl("get", "networkpolicies", "-o=jsonpath={..metadata.name}"), "orders-guard"))
	s.rollOutGuard(2, "")
	b.expect("GuardReady=True/Serving")
	guard, server := s.restrictedPodOf("orders-guard").Labels, labels.Set{"app": "orders"}
	callers := append(s.callers(), caller{"guard", s.namespace, guard})
	for _, port := range []int{8000, ambientPort} {
		s.expectReachedBy(server, port, callers, "operator, guard")
		s.expectReachedBy(guard, port, callers, "operator, gateway")
	}
	rendered := s.kubectl("mcpadmit", "render", "orders", "--guard-image=mcpadmit:0.1.0")
	_, err := s.cluster.Run(rendered, s.cluster.KubectlPath(), "diff", "--server-side", "--filename=-")
	s.must(errors.Join(err, equal("rendered objects", strings.Count(rendered, "---\n"), 8)))

	selects := func(want string) func() error {
		return func() error {
			selector := s.kubectl("get", "networkpolicy/orders-guard-server",
				"-o=jsonpath={.spec.podSelector.matchLabels}")
			return equal("the server's pods", selector, want)
		}
	}
	s.kubectl("patch", "service/orders", "-p", `spec: {selector: {track: blue, rollouts-pod-template-hash: abc}}`)
	s.await(selects(`{"app":"orders","track":"blue"}`))
	s.kubectl("set", "selector", "service/orders", "app.kubernetes.io/instance=orders-guard")
	b.expect("GuardReady=False/UpstreamNotListed", "selects the pods of a guard")
	s.kubectl("delete", "service/orders")
	b.expect("Ready=False")
	s.steady(selects(`{"app":"orders","track":"blue"}`))
	b.edit("guard: {callers: null}")
	s.expectGuardKinds("Deployment Service ServiceAccount Role RoleBinding PodDisruptionBudget")
}

func TestAGuardForwardsOnlyToAServerThatHasBeenListed(t *testing.T) {
	w := governedWorld(t)
	w.kubectl("create", "secret", "generic", "database", "--from-literal=password=s3cret")
	const stolen = "tls: {caBundle: {secret: {name: database, key: password}}}"
	for i, c := range []struct{ url, spec, want string }{
		{"http://127.0.0.2:1/mcp", "", "AddressDenied"},
		{w.serve(down).Endpoint().String(), "", "ServerError"},
		{"https://127.0.0.1:1/mcp", stolen, "SecretRefused"},
		{"https://127.0.0.1:1/mcp", "tls: {clientCertificate: {name: database}}", "ClientCertificateNotSupported"},
	} {
		b := w.backendAt(fmt.Sprint("refused-", i), c.url, "guard: {}, "+c.spec)
		b.expect("There is no guard yet.")
		w.expectIn(w.kubectl("get", "mcpbe", b.name, `-o=jsonpath={.status.conditions[?(@.type=="GuardReady")]}`),
			c.want)
	}
	w.expectGuardKinds("")

	b := w.backend("1."+strings.Repeat("long", 20), plain("a"), "guard: {audit: true}")
	b.expect("GuardReady=False/NoPodAvailable")
	name, upstream := guardobjects.Name(b.name), "--upstream="+b.server.Endpoint().String()
	w.expectIn(w.guardArgs(name), upstream, "--audit", "--check-addresses --allow-cidr=127.0.0.1/32")

	t.Log("A URL that fails does not keep a policy from ending the audit.")
	b.edit("url: 'http://127.0.0.2:1/mcp'")
	b.expect("GuardReady=False/UpstreamNotListed", "still forwards")
	w.policy("p", "")
	w.await(func() error { return equal("it audits", strings.Contains(w.guardArgs(name), "--audit"), false) })
	w.expectIn(w.kubectl("mcpadmit", "why", b.name), "OverrideOverruled", "spec.guard.audit")

	t.Log("A URL that leads through a guard would have it call itself.")
	b.edit(fmt.Sprintf("url: %q", b.guard().URL))
	status := b.expect("Ready=True", "spec.url leads through a guard")
	w.expectIn(fmt.Sprint(status.Warnings, w.guardArgs(name)), "ListedThroughGuard", upstream)

	moved := w.serve(plain("a")).Endpoint().String()
	b.edit(fmt.Sprintf("url: %q", moved))
	w.await(func() error { return contains(w.guardArgs(name), "--upstream="+moved) })
}

func TestCallersThatCannotBeWrittenDoNotKeepAGuardInAudit(t *testing.T) {
	s := newService(t, runningGuards)
	s.addPods(plain("a"), false, "v1-a")
	b := s.backendAt("orders", s.URL(), "guard: {audit: true}")
	b.expect("GuardReady=False/NoPodAvailable")
	s.rollOutGuard(2, "")
	b.edit("guard: {callers: [{ipBlock: {cidr: 10.0.0.0}}]}")
	b.expect("GuardReady=False/WriteFailed", "writing NetworkPolicy orders-guard", "CIDR")
	b.edit("guard: {audit: false}")
	s.await(func() error {
		return equal("it audits", strings.Contains(s.guardArgs("orders-guard"), "--audit"), false)
	})
	s.expectGuardKinds("Deployment Service ServiceAccount Role RoleBinding PodDisruptionBudget")
}

func TestAGuardChecksAddressesOnceItsEarlierServiceMayLeadAnywhere(t *testing.T) {
	s := newService(t, runningGuards)
	s.addPods(plain("a"), false, "v1-a")
	b := s.backendAt("orders", s.URL(), "guard: {}")
	b.expect("GuardReady=False/NoPodAvailable")
	b.edit("url: 'http://127.0.0.2:1/mcp'")
	b.expect("GuardReady=False/UpstreamNotListed", "still forwards")
	s.kubectl("patch", "service/orders", "-p", "spec: {selector: null}")
	s.await(func() error { return contains(s.guardArgs("orders-guard"), "--check-addresses") })
}

// The steps are those of docs/guard-install.md.
func TestTheOperatorTakesOverAReleaseOnlyWhenItIsHandedOver(t *testing.T) {
	s := newService(t, runningGuards)
	s.addPods(plain("a"), false, "v1-a")
	s.installGuardChart(s.URL(), "--set=requireHeaders=true")
	service := &corev1.Service{}
	s.must(s.get("orders-guard", service))
	fromChart := s.deployment("orders-guard")
	b := s.backendAt("orders", s.URL(), "guard: {requireHeaders: true}")
	b.expect("GuardReady=False/GuardConflict", "ServiceAccount orders-guard exists")
	b.edit("guard: null")
	b.expectReady()
	b.edit("guard: {requireHeaders: true}")
	b.expect("GuardReady=False/GuardConflict")
	s.must(equal("the chart's Deployment", s.deployment("orders-guard").ResourceVersion, fromChart.ResourceVersion))

	s.kubectl("delete", "secret", "--selector=owner=helm,name=orders-guard")
	s.kubectl("label", guardKinds, "--selector=app.kubernetes.io/instance=orders-guard",
		"app.kubernetes.io/managed-by=mcpadmit", "--overwrite")
	b.expect("GuardReady=False/NoPodAvailable")
	managed, kept := s.deployment("orders-guard"), &corev1.Service{}
	s.must(errors.Join(s.get("orders-guard", kept), equal("the Deployment", managed.UID, fromChart.UID),
		equal("its owner", managed.OwnerReferences[0].UID, b.read().UID)))

	// So this also keeps the chart's pod and the operator's alike.
	delete(fromChart.Spec.Template.Labels, "app.kubernetes.io/version")
	fromChart.Spec.Template.Labels["app.kubernetes.io/managed-by"] = "mcpadmit"
	if difference := cmp.Diff(fromChart.Spec, managed.Spec) + cmp.Diff(service.Spec, kept.Spec); difference != "" {
		t.Errorf("the chart's objects (-) and the operator's (+) differ:\n%s", difference)
	}
}

func TestAGuardMovesWithItsBackendToAnotherShard(t *testing.T) {
	w := newWorld(t, "--watch-label-selector=!shard")
	w.start("--watch-label-selector=shard", "--guard-image=mcpadmit:other")
	b := w.backend("orders", plain("a"), "guard: {}")
	before := w.deployment("orders-guard")
	b.patch("metadata: {labels: {shard: b}}")
	hasMoved := func() error {
		after := w.deployment("orders-guard")
		return errors.Join(equal("the Deployment", after.UID, before.UID),
			equal("its image", after.Spec.Template.Spec.Containers[0].Image, "mcpadmit:other"))
	}
	w.await(hasMoved)
	w.steady(hasMoved)
}

func TestTheChartGivesGuardsTheOperatorsDefaults(t *testing.T) {
	t.Parallel()
	defaults, _ := guardobjects.ParseSettings("")
	for _, arg := range release.Args {
		if text, isSettings := strings.CutPrefix(arg, "--guard-settings="); isSettings {
			fromChart, err := guardobjects.ParseSettings(text)
			if difference := cmp.Diff(defaults, fromChart, cmpopts.EquateEmpty()); err != nil || difference != "" {
				t.Error(err, difference)
			}
			return
		}
	}
	t.Error("the chart passes no settings")
}
