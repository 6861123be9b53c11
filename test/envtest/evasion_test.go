package envtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// editor is a user with the chart's edit role in the namespace, who may also write its ConfigMaps.
type editor struct{ *backend }

func (e editor) try(args ...string) error {
	_, err := e.cluster.Kubectl(append(args, "--as=eve", "--namespace", e.namespace)...)
	return err
}

func (e editor) does(args ...string) {
	e.Helper()
	e.must(e.try(args...))
}

func (e editor) edits(spec string) {
	e.Helper()
	e.does("patch", "mcpbe", e.name, "--type=merge", "-p", "spec: {"+spec+"}")
}

func (e editor) creates(spec string) error {
	manifest := fmt.Sprintf(
		"apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: %s}\nspec: {url: %q, %s}\n", e.name,
		e.server.Endpoint(), spec)
	_, err := e.cluster.Apply(manifest, "--as=eve", "--namespace", e.namespace)
	return err
}

// governedEditor installs the chart with these values in a cluster of its own, and gives eve her rights.
func governedEditor(t *testing.T, values string, handler *mcptest.Mock) editor {
	w := ownCluster(t)
	w.kubectl("apply", "-f", "test/envtest/testdata/stand-in-crds.yaml")
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback,
		"--set=gateways.toolhive.enabled=true,gateways.agentgateway.enabled=true,exportSettle=0s"+values)
	w.must(err)
	w.kubectl("create", "role", "configmaps", "--verb=*", "--resource=configmaps")
	w.kubectl("create", "rolebinding", "configmaps", "--role=configmaps", "--user=eve")
	for _, role := range []string{"mcpadmit-view", "mcpadmit-edit"} {
		w.kubectl("create", "rolebinding", role, "--clusterrole="+role, "--user=eve")
	}
	w.kubectl("label", "namespace", w.namespace, "team="+w.namespace)
	w.start("--leader-elect=false")
	return editor{&backend{world: w, name: "b", server: w.serve(handler)}}
}

const forgedIndex = `{"format":1,"tools":[{"name":"put"}],"excluded":[]}`

func forgery(more string) string {
	return fmt.Sprintf(`{"data":{"catalog.json":%q}%s}`, forgedIndex, more)
}

func TestAnEditorCannotGetAroundAPolicy(t *testing.T) {
	lax := &mcptest.Mock{SkipParamHeaders: true, Tools: []string{
		readOnlyTool("get"), mcptest.Plain("put", ""), mcptest.ReadOnly(mcptest.Annotated("unchecked")),
		mcptest.ReadOnly(`{"name":"sly","description":"a\u202eb","inputSchema":{"type":"object"}}`),
	}}
	e := governedEditor(t, ",catalogs.protect=false", lax)
	spec := readOnlyOnly +
		", rules: [{name: HiddenCharacters, action: Exclude}, {name: HeaderNotEnforced, action: Exclude}]"
	name := e.policy("p", spec)
	e.expectPolicy(name, "Ready=True")
	expectOnly := func(names string) {
		t.Helper()
		e.expectAdmitted(names)
		e.await(e.exports(names))
	}

	t.Log("overrides, and no probes")
	const overrides = "rules: [{name: HiddenCharacters, action: Ignore}, {name: HeaderNotEnforced, action: Ignore}, " +
		"{name: OrphanHeaderAccepted, action: Ignore}, {name: HeaderUnverified, action: Ignore}], " + bothGateways
	e.must(e.creates(overrides))
	e.expect("Ready=True/CatalogPublished Admitted 1 of 4")
	e.edits("probes: {enabled: false}")
	e.expect("Ready=True/CatalogPublished Admitted 1 of 4")
	expectOnly("get")

	t.Log("labels, the status and the policy itself")
	e.does("label", "mcpbe", e.name, "team=other")
	for _, args := range [][]string{
		{"label", "namespace", e.namespace, "team-"}, {"delete", "mcppol", name},
		{"patch", "mcpbe", e.name, "--subresource=status", "--type=merge", "-p", "status: {catalog: null}"},
	} {
		e.expectIn(fmt.Sprint(e.try(args...)), "Forbidden")
	}
	e.recheck()
	expectOnly("get")

	t.Log("editing the catalog, also so that it is no longer the operator's, or cannot be changed")
	const disowned = `,"metadata":{"labels":null,"ownerReferences":null,"finalizers":["example.com/keep"]}`
	for _, more := range []string{"", disowned, `,"immutable":true`, disowned + `,"immutable":true`} {
		e.does("patch", "configmap", catalog.ConfigMapName(e.name), "--type=merge", "-p", forgery(more))
		expectOnly("get")
	}

	t.Log("leaving the catalog behind, and creating the backend again, suspended and with a forged catalog")
	// With no garbage collector, it stays terminating.
	e.does("delete", "mcpbe", e.name, "--cascade=orphan", "--wait=false")
	e.expectAdmitted("")
	e.expect("Ready=False/Terminating")
	e.does("patch", "mcpbe", e.name, "--type=merge", "-p", "metadata: {finalizers: null}")
	e.does("patch", "configmap", catalog.ConfigMapName(e.name), "--type=merge", "-p", forgery(disowned))
	e.must(e.creates("suspend: true, " + overrides))
	expectOnly("")
	e.edits("suspend: false")
	expectOnly("get")

	t.Log("a long interval, suspension and an unreachable server, while get stops being read-only")
	e.policy("p", spec+", maxCatalogAge: 10s")
	e.edits("interval: 24h")
	e.expectReady()
	e.server.Set(listing(mcptest.Plain("get", ""), readOnlyTool("list")))
	expectOnly("list")
	e.edits("suspend: true")
	expectOnly("")
	e.edits("suspend: false")
	expectOnly("list")
	e.server.Set(down)
	expectOnly("")
}

func TestProtectedCatalogsTakeNoEdit(t *testing.T) {
	e := governedEditor(t, "", plain("get"))
	e.await(func() error { // an admission policy takes a moment to come into force
		return contains(
			fmt.Sprint(e.try("create", "configmap", "other-catalog",
				"--from-literal=catalog.json="+forgedIndex, "--dry-run=server")), "Only mcpadmit may write")
	})
	e.must(e.creates(""))
	e.expectAdmitted("get")

	name := catalog.ConfigMapName(e.name)
	for _, patch := range []string{
		forgery(""), `{"immutable":true}`, `{"metadata":{"labels":null}}`,
		`{"data":{"catalog.json":null,"tools.json":"{}"}}`,
	} {
		e.expectIn(fmt.Sprint(e.try("patch", "configmap", name, "--type=merge", "-p", patch)),
			"Only mcpadmit may write")
	}
	e.does("annotate", "configmap", name, "note=mine")
	e.does("create", "configmap", "product-catalog", "--from-literal=products.json=[]")
	create := func(content string) error {
		file := filepath.Join(t.TempDir(), catalog.IndexKey)
		e.must(os.WriteFile(file, []byte(content), 0o600))
		return e.try("create", "configmap", "shop-catalog", "--from-file="+file, "--dry-run=server")
	}
	for _, anotherPrograms := range []string{
		`{"tools":["hammer"]}`, `{"format":1,"products":[]}`, `{"format":"olm","tools":[]}`,
		`{"format":1,"a":"` + strings.Repeat("x", 1<<20-100) + `"}`,
	} {
		e.must(create(anotherPrograms))
	}
	for _, forged := range []string{
		`{"FORMAT" : 1,"Toolſ":[]}`, `{"\u0066ormat":1,"tool\u017f":[]}`, `{"format":1,"guarded":[]}`,
	} {
		e.expectIn(fmt.Sprint(create(forged)), "Only mcpadmit may write")
	}
	e.change(plain("get", "new"))
	e.expectAdmitted("get new")
}

func TestOnlyThoseWhoMayCreateNetworkPoliciesSetCallers(t *testing.T) {
	const everyone, refused = "guard: {callers: [{ipBlock: {cidr: 0.0.0.0/0}}]}", "the right to create NetworkPolicies"
	e := governedEditor(t, ",guard.enabled=true", plain("get"))
	e.await(func() error { // an admission policy takes a moment to come into force
		return contains(e.as("eve", backendManifest("b", "", "url: 'http://127.0.0.1:1', "+everyone), "create",
			"--dry-run=server", "-f", "-"), refused)
	})
	e.must(e.creates("guard: {}"))
	e.edit("guard: {" + fromGateways + "}")
	for _, spec := range []string{everyone, "url: 'http://127.0.0.1:1'"} {
		e.expectIn(fmt.Sprint(e.try("patch", "mcpbe", e.name, "--type=merge", "-p", "spec: {"+spec+"}")), refused)
	}
	e.edits("guard: {replicas: 3}")

	e.kubectl("create", "role", "network", "--verb=create", "--resource=networkpolicies")
	e.kubectl("create", "rolebinding", "network", "--role=network", "--user=eve")
	e.await(func() error { return e.try("patch", "mcpbe", e.name, "--type=merge", "-p", "spec: {"+everyone+"}") })
}

func TestAnEditorCannotApproveUnderAPolicy(t *testing.T) {
	e := governedEditor(t, ",approval.requireVerb=true", plain("get"))
	digest, _ := catalog.Digest([]byte(mcptest.Plain("get", "")))
	approval := fmt.Sprintf("approval: {digests: {get: [%q]}}", digest)
	e.expectPolicy(e.policy("p", "requireApproval: true"), "ApprovalProtected=True/ApproveVerbRequired")
	e.await(func() error {
		return contains(e.as("eve", backendManifest("b", "", "url: 'http://127.0.0.1:1', "+approval), "create",
			"--dry-run=server", "-f", "-"), "needs the verb approve")
	})

	e.must(e.creates("approval: {required: false}"))
	e.expect("Ready=False/NoToolsAdmitted")
	e.expectIn(e.as("eve", "", "patch", "mcpbe", e.name, "--type=merge", "-p", "spec: {"+approval+"}"),
		"needs the verb approve")
	e.must(e.admits("")())

	e.kubectl("create", "rolebinding", "approvers", "--clusterrole=mcpadmit-approver", "--user=alice")
	e.await(func() error {
		_, err := e.cluster.Run("", filepath.Join(shared.Dir, "kubectl-mcpadmit"), "approve", e.name,
			"get", "--as=alice")
		return err
	})
	e.expectAdmitted("get")
}
