package envtest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const bothGateways = "gateways: [{name: g, toolhive: {}}, {name: g, agentgateway: {backendName: shop, target: t}}]"

func (w *world) exported(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
	exported := &unstructured.Unstructured{}
	exported.SetGroupVersionKind(kind)
	return exported, w.get(name, exported)
}

func (w *world) toolsFilter(name string) (string, error) {
	exported, err := w.exported(gateway.ToolHive.Kind, name)
	filter, _, _ := unstructured.NestedStringSlice(exported.Object, "spec", "toolsFilter")
	return strings.Join(filter, " "), err
}

// exports compares both objects of bothGateways with a list of names.
func (b *backend) exports(names string) func() error {
	return func() error {
		wantFilter, wantExpression := "mcpadmit-deny-all-"+string(b.read().UID),
			`!has(mcp.tool) || mcp.tool.target != "t"`
		if names != "" {
			wantFilter, wantExpression = names,
				wantExpression+` || mcp.tool.name in ["`+strings.ReplaceAll(names, " ", `","`)+`"]`
		}
		filter, filterErr := b.toolsFilter("g")
		policy, policyErr := b.exported(gateway.Agentgateway.Kind, "g")
		authorization, _, _ := unstructured.NestedMap(policy.Object, "spec", "backend", "mcp", "authorization")
		return errors.Join(filterErr, policyErr, equal("toolsFilter", filter, wantFilter),
			equal("authorization", fmt.Sprint(authorization),
				"map[action:Require policy:map[matchExpressions:["+wantExpression+"]]]"))
	}
}

func (w *world) absent(name string) func() error {
	return func() error {
		_, err := w.toolsFilter(name)
		return equal(name+" is absent", apierrors.IsNotFound(err), true)
	}
}

func TestExportsFollowTheCatalog(t *testing.T) {
	b := newWorld(t, "--export-settle=1h").backend("b", down, bothGateways)
	b.expect("Ready=False", "Exported=Unknown/Pending")
	b.must(b.absent("g")())

	b.server.Set(plain("a", "b"))
	b.expect("Exported=True/Exported")
	b.must(b.exports("a b")())
	rendered := b.kubectl("mcpadmit", "render", "b")
	applied, err := b.cluster.Apply(rendered, "--dry-run=server", "--server-side", "--validate=strict")
	b.must(err) // a differing field would conflict with the operator's
	b.expectIn(applied, "mcptoolconfig", "agentgatewaypolicy")
	preview, err := b.cluster.Run(
		fmt.Sprintf("apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: b, namespace: %s}\n"+
			"spec: {url: 'http://b', tools: {exclude: [a]}, %s}", b.namespace, bothGateways), b.cluster.KubectlPath(),
		"mcpadmit", "render", "b", "-f", "-")
	b.must(errors.Join(err, contains(preview, "toolsFilter:\n  - b\n")))

	b.change(listing(mcptest.Plain("a", ""), mcptest.BadAnnotation("b"), mcptest.Plain("c", "")))
	b.expect("Exported=Unknown/Settling")
	b.must(b.exports("a")())

	b.kubectl("patch", "mcptoolconfig", "g", "--type=merge", "-p",
		`{"spec":{"toolsFilter":["b"],"toolsOverride":{"b":{"name":"a"}}}}`)
	b.kubectl("delete", "agentgatewaypolicy", "g")
	b.await(b.exports("a"))
	if repaired, _ := b.exported(gateway.ToolHive.Kind, "g"); strings.Contains(fmt.Sprint(repaired.Object["spec"]),
		"toolsOverride") {
		t.Error("a rename could pass an excluded tool off as an admitted one")
	}

	b.change(down)
	b.steady(b.exports("a"))
	b.edit("tools: {exclude: ['*']}")
	b.await(b.exports(""))
}

func TestAdditionsGoOutOnceSettled(t *testing.T) {
	b := newWorld(t, "--export-settle=1s").backend("b", plain(), bothGateways)
	b.await(b.exports(""))
	b.change(plain("a"))
	b.await(b.exports("a"))
	b.expect("Exported=True")
}

func TestRealCRDsAcceptTheExports(t *testing.T) {
	if realGatewayCRDs == "" {
		t.Skip("MCPADMIT_GATEWAY_CRDS names no folder with the gateways' CRDs")
	}
	mock := plain(`a"b`, "a,b")
	for i := range 700 {
		mock.Tools = append(mock.Tools, mcptest.Plain(fmt.Sprint("a_rather_long_tool_name_", i), ""))
	}
	b := newWorld(t).backend("b", mock, bothGateways)
	status := b.expect("Ready=True", "Exported=False/ExportIncomplete")
	b.expectIn(fmt.Sprint(status.Gateways),
		`ExportIncomplete The object denies 1 of the admitted tools, such as "a,b"`, "16,384")
	b.expectIn(b.kubectl("get", "agentgatewaypolicy", "g", "-o",
		"jsonpath={.spec.backend.mcp.authorization.policy.matchExpressions[0]}"), `"a\u0022b"`)
}

func TestExportNeverAdoptsOrStrays(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	granted, denied := *w, *w
	granted.namespace, denied.namespace = w.newNamespace(), w.newNamespace()
	w.start("--allow-export=" + w.namespace + "=" + granted.namespace + ",elsewhere=" + denied.namespace)
	w.apply("apiVersion: toolhive.stacklok.dev/v1beta1\nkind: MCPToolConfig\nmetadata: {name: theirs}\n" +
		"spec: {toolsFilter: [x]}")

	b := w.backend("b", plain("a"),
		fmt.Sprintf("gateways: [{name: theirs, deletionPolicy: Delete, toolhive: {}}, {name: g, namespace: %s, "+
			"toolhive: {}}, {name: g, namespace: %s, toolhive: {}}]",
			granted.namespace, denied.namespace))
	status := b.expect("Ready=True", "Exported=False/ExportConflict")
	w.expectIn(fmt.Sprint(status.Gateways), granted.namespace+" g Retain true Exported", "ExportNotAllowed",
		"--allow-export "+w.namespace+"="+denied.namespace)
	w.must(denied.absent("g")())
	w.backend("rival", plain("z"), "gateways: [{name: g, namespace: "+granted.namespace+", toolhive: {}}]").
		expect("Exported=False/ExportConflict")
	w.backend("twice", plain("z"), "gateways: [{name: twice, toolhive: {}}, {name: twice, namespace: "+w.namespace+
		", toolhive: {}}]").expect("An earlier entry")

	b.delete()
	w.await(func() error { return equal("deleted", apierrors.IsNotFound(w.get("b", &v1alpha1.MCPBackend{})), true) })
	theirs, _ := w.toolsFilter("theirs")
	ours, _ := granted.toolsFilter("g")
	w.must(equal("filters", theirs+" "+ours, "x a"))
}

func TestDeletionPolicy(t *testing.T) {
	entries := []string{
		"{name: kept, toolhive: {}}", "{name: last, deletionPolicy: Delete, toolhive: {}}",
		"{name: first, deletionPolicy: Delete, toolhive: {}}", "{name: dropped, toolhive: {}}",
	}
	b := newWorld(t).backend("b", plain("a"), "gateways: ["+strings.Join(entries, ",")+"]")
	b.expect("Exported=True")
	b.edit("gateways: [" + strings.Join(entries[:2], ",") + "]")
	b.await(b.absent("first"))

	b.patch("{metadata: {finalizers: null}}")
	b.await(func() error { return equal("finalizers", len(b.read().Finalizers), 1) })

	b.manager.Crash()
	b.delete()
	b.start()
	b.await(func() error { return equal("deleted", apierrors.IsNotFound(b.get("b", &v1alpha1.MCPBackend{})), true) })
	b.must(equal("what is left",
		b.kubectl("get", "mcptoolconfigs", "-o", "jsonpath={.items[*].metadata.name}"), "dropped kept"))

	// A backend of the same name takes up its retained object, and needs no finalizer for it.
	b.must(b.cluster.Client.Delete(t.Context(), b.configMap())) // the garbage collector's work
	again := b.backend("b", plain("z"), "gateways: ["+entries[0]+"]")
	again.expect("Exported=True")
	filter, _ := b.toolsFilter("kept")
	b.must(equal("filter and finalizers", fmt.Sprint(filter, again.read().Finalizers), "z[]"))
}

// Not parallel: it takes a CRD away from the cluster.
func TestMissingCRDFailsOnlyItsEntry(t *testing.T) {
	w := emptyWorld(t)
	w.kubectl("delete", "crd", "agentgatewaypolicies.agentgateway.dev")
	t.Cleanup(func() { w.must(installGatewayCRDs()) })
	w.start()
	b := w.backend("b", plain("a"), bothGateways)
	w.expectIn(fmt.Sprint(b.expect("Ready=True", "Exported=False/CRDMissing").Gateways),
		"MCPToolConfig "+w.namespace+" g Retain true Exported")
	w.must(installGatewayCRDs())
	b.expect("Exported=True")

	w.kubectl("delete", "crd", "agentgatewaypolicies.agentgateway.dev")
	b.expect("Exported=False/CRDMissing")
	b.edit("tools: {exclude: [a]}")
	b.expectAdmitted("")
	b.expect("Exported=False/CRDMissing")
}

func TestExportFollowsThePolicysOwnStatus(t *testing.T) {
	b := newWorld(t).backend("b", plain("a"), bothGateways)
	b.expect("Exported=True")
	report := func(conditionType, status, reason string) {
		b.kubectl("patch", "agentgatewaypolicy", "g", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
			`{"status":{"ancestors":[{"ancestorRef":{"name":"gateway"},`+
				`"controllerName":"agentgateway.dev/agentgateway","conditions":[`+
				`{"type":%q,"status":%q,"reason":%q,"message":"m","observedGeneration":1,`+
				`"lastTransitionTime":"2026-01-01T00:00:00Z"}]}]}}`,
			conditionType, status, reason))
	}
	report("Accepted", "False", "Invalid")
	b.expect("Exported=False/ExportNotAccepted")
	report("Attached", "False", "Pending")
	b.expect("Ready=True", "Exported=False/ExportNotAttached")
	report("Accepted", "True", "PartiallyValid")
	b.expect("Exported=False/ExportNotAccepted")
	b.edit("tools: {exclude: [a]}")
	b.expect("Exported=Unknown/Pending")
	report("Accepted", "True", "Valid")
	b.expect("Exported=True")
}

func TestExportNeedsTheChartsValue(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	install := func(values ...string) {
		var err error
		w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", w.namespace,
			append(values, cluster.AllowLoopback, "--set=crds.enabled=false,watchNamespaces={"+w.namespace+"}")...)
		w.must(err)
	}
	install()
	w.args = []string{"--leader-elect=false"}
	w.start()
	b := w.backend("b", plain("a"), "gateways: [{name: g, deletionPolicy: Delete, toolhive: {}}]")
	b.expect("Ready=True", "Exported=False/ExportForbidden", "gateways.toolhive.enabled=true")
	never := w.backend("never", plain("a"), "gateways: [{name: never, deletionPolicy: Delete, toolhive: {}}]")
	never.expect("Exported=False/ExportForbidden")
	never.edit("gateways: null")
	w.must(equal("leftovers of what was never written", len(never.expectReady().Gateways), 0))

	install("--set=gateways.toolhive.enabled=true")
	b.expect("Exported=True")
	b.delete()
	w.await(w.absent("g"))
}

func TestPrefixedGrantKeepsTeamsApart(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	target := *w
	target.namespace = w.newNamespace()
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", w.namespace, cluster.AllowLoopback,
		"--set=crds.enabled=false,gateways.toolhive.enabled=true,"+
			"gateways.agentgateway.enabled=true,watchNamespaces={"+w.namespace+"},allowExports={*="+
			target.namespace+":prefixed}")
	w.must(err)
	w.args = []string{"--leader-elect=false"}
	entry := func(name, settings string) string {
		return fmt.Sprintf("gateways: [{name: %s, namespace: %s, deletionPolicy: Delete, %s}]", name,
			target.namespace, settings)
	}
	own, neighbours := w.namespace+".orders", w.namespace+"-eu.orders"

	// An object from before the grant was confined is deleted once its entry is renamed.
	w.start("--allow-export=*=" + target.namespace)
	b := w.backend("b", plain("a"), entry("old", "toolhive: {}"))
	b.expect("Exported=True")
	w.restart()
	b.expect("Exported=False/ExportNotAllowed", "Name the object "+w.namespace+".old.")
	b.edit(entry(own, "toolhive: {}"))
	b.expect("Exported=True")
	w.must(target.absent("old")())

	b.edit(entry(neighbours, "toolhive: {}"))
	b.expect("Exported=False/ExportNotAllowed")
	b.edit(entry(own, "agentgateway: {backendName: "+neighbours+", target: orders}"))
	b.expect("Exported=False/ExportNotAllowed", "agentgateway.backendName")
	w.must(equal("objects", target.kubectl("get", "mcptoolconfigs,agentgatewaypolicies", "-o", "name"), ""))
	b.edit(entry(own, "agentgateway: {backendName: "+own+", target: orders}"))
	b.expect("Exported=True")
}

func TestConflictNamesTheWriterOfAnObjectThatCanBeHandedOver(t *testing.T) {
	w := newWorld(t)
	w.apply("apiVersion: toolhive.stacklok.dev/v1beta1\nkind: MCPToolConfig\nmetadata: {name: theirs}\n" +
		"spec: {toolsFilter: [x]}")
	b := w.backend("b", plain("a"), "gateways: [{name: theirs, toolhive: {}}]")
	handover := gateway.OwnerAnnotation + "=" + w.namespace + "/b"
	message := b.expect("Exported=False/ExportConflict", `was written by "kubectl`, handover).Gateways[0].Message
	w.must(equal("it advises deleting", strings.Contains(strings.ToLower(message), "delet"), false))
	w.kubectl("annotate", "mcptoolconfig", "theirs", handover)
	b.expect("Exported=True")
}

func TestObjectionShowsBeforeTheFirstGoodCheck(t *testing.T) {
	w := newWorld(t)
	earlier := w.backend("b", plain("a"), "gateways: [{name: g, agentgateway: {backendName: shop, target: t}}]")
	earlier.expect("Exported=True")
	earlier.delete()
	w.must(w.cluster.Client.Delete(t.Context(), earlier.configMap())) // the garbage collector's work
	w.kubectl("patch", "agentgatewaypolicy", "g", "--subresource=status", "--type=merge", "-p",
		`{"status":{"ancestors":[{"ancestorRef":{"name":"gateway"},`+
			`"controllerName":"agentgateway.dev/agentgateway","conditions":[`+
			`{"type":"Attached","status":"False","reason":"Pending","message":"m","observedGeneration":1,`+
			`"lastTransitionTime":"2026-01-01T00:00:00Z"}]}]}}`)
	w.backend("b", down, "gateways: [{name: g, agentgateway: {backendName: shop, target: t}}]").
		expect("Ready=False", "Exported=False/ExportNotAttached")
}

func TestAnExportWithoutItsGrantCanOnlyLoseTools(t *testing.T) {
	for name, grant := range map[string]string{"revoked": "elsewhere=%s", "confined": "*=%s:prefixed"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := emptyWorld(t, "--export-settle=0")
			target := *w
			target.namespace = w.newNamespace()
			entries := func(backendName, mcpTarget string) string {
				return fmt.Sprintf("gateways: [{name: g, namespace: %[1]s, toolhive: {}}, "+
					"{name: g, namespace: %[1]s, agentgateway: {backendName: %s, target: %s}}]",
					target.namespace, backendName, mcpTarget)
			}
			specs := func() string {
				return target.kubectl("get", "mcptoolconfigs,agentgatewaypolicies", "-o", "jsonpath={.items[*].spec}")
			}
			w.start("--allow-export=*=" + target.namespace)
			b := w.backend("b", plain("a", "b"), entries("shop", "t"))
			b.expect("Exported=True")

			w.manager.Crash()
			w.start("--allow-export=" + fmt.Sprintf(grant, target.namespace))
			b.change(plain("a", "b", "c"))
			b.edit("tools: {exclude: [b]}, " + entries("theirs", "other"))
			b.expect("Admitted 2 of 3", "Exported=False/ExportNotAllowed")
			w.expectIn(specs(), `{"toolsFilter":["a"]}`)
			w.expectIn(specs(), `target != \"t\" || mcp.tool.name in [\"a\"]"`, `"name":"shop"`)
			b.expect("can only lose tools")

			// What is gone or has been handed over is left alone.
			target.kubectl("delete", "agentgatewaypolicy", "g")
			target.kubectl("annotate", "--overwrite", "mcptoolconfig", "g", gateway.OwnerAnnotation+"=other/b")
			b.edit("tools: {exclude: [a]}")
			b.expect("Admitted 2 of 3", "Exported=False/ExportNotAllowed")
			w.must(equal("what is left", specs(), `{"toolsFilter":["a"]}`))
		})
	}
}

func TestAnExportThatCannotBeWrittenAnyMoreIsReportedAsFrozen(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	target := w.newNamespace()
	install := func(grants string) {
		var err error
		w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", w.namespace, cluster.AllowLoopback,
			"--set=crds.enabled=false,gateways.toolhive.enabled=true,watchNamespaces={"+w.namespace+"}"+grants)
		w.must(err)
	}
	install(",allowExports={*=" + target + "}")
	w.args = []string{"--leader-elect=false"}
	w.start()
	b := w.backend("b", plain("a"), "gateways: [{name: g, namespace: "+target+", toolhive: {}}]")
	b.expect("Exported=True")

	w.manager.Crash()
	install("") // the Role in the target goes with the grant
	w.start()
	b.edit("tools: {exclude: [a]}")
	b.expect("Exported=False/ExportFrozen", "excluded tools may stay allowed", "may not write it", "--allow-export")
}
