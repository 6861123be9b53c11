package envtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/cluster"
)

const requireVerb = "--set=approval.requireVerb=true"

func madeUpDigest(n int) string { return fmt.Sprintf("sha256:%064x", n) }

// backendManifest takes the members of flow-style annotations and of a spec.
func backendManifest(name, annotations, spec string) string {
	return fmt.Sprintf(
		"apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: %s, annotations: {%s}}\nspec: {%s}\n",
		name, annotations, spec)
}

func approvedBy(user string) string { return v1alpha1.ApprovedByAnnotation + ": " + user }

// as runs kubectl as a user, and returns its output and its error as one text.
func (w *world) as(user, stdin string, args ...string) string {
	output, err := w.cluster.Run(stdin, w.cluster.KubectlPath(),
		append(args, "--as="+user, "--namespace="+w.namespace)...)
	return fmt.Sprint(output, "error: ", err)
}

const allowed = "error: <nil>"

// installApproveVerb returns when the policy is in force.
// Edith edits backends, Alice approves, and the account "sync" does both.
func (w *world) installApproveVerb(values ...string) {
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system",
		append(values, cluster.AllowLoopback, requireVerb)...)
	w.must(err)
	w.kubectl("create", "rolebinding", "editors",
		"--clusterrole=mcpadmit-edit", "--user=edith", "--user=sync", "--user=backup")
	w.kubectl("create", "rolebinding", "viewers", "--clusterrole=mcpadmit-view", "--user=edith")
	w.kubectl("create", "role", "configmaps", "--verb=get", "--resource=configmaps")
	w.kubectl("create", "rolebinding", "configmaps", "--role=configmaps", "--user=edith")
	w.kubectl("create", "rolebinding", "approvers",
		"--clusterrole=mcpadmit-approver", "--user=alice", "--user=sync", "--user=backup")
	w.await(func() error {
		selfApproved := backendManifest("early", "",
			"url: 'http://127.0.0.1:1', approval: {digests: {a: ["+madeUpDigest(1)+"]}}")
		return contains(w.as("edith", selfApproved, "create", "--dry-run=server", "-f", "-"), "needs the verb approve")
	})
}

func TestOnlyApproversApprove(t *testing.T) {
	w := ownCluster(t)
	w.kubectl("apply", "-f", "test/envtest/testdata/stand-in-crds.yaml")
	_, err := w.cluster.Run("", "cp", filepath.Join(shared.Dir, "kubectl-mcpadmit"), w.cluster.Dir)
	w.must(err)
	w.installApproveVerb("--set=gateways.toolhive.enabled=true")
	w.start("--leader-elect=false")
	b := w.backend("b", plain("a", "held"), "approval: {required: true}")
	b.expect("NoToolsAdmitted")
	w.must(equal("the role is aggregated",
		strings.Contains(w.kubectl("get", "clusterrole", "mcpadmit-approver", "--show-labels"), "aggregate"), false))
	w.expectIn(w.kubectl("get", "validatingadmissionpolicy,validatingadmissionpolicybinding", "-o", "name", "-l",
		v1alpha1.ApproveVerbLabel+"=true"),
		"policy.admissionregistration.k8s.io/mcpadmit-approve", "binding.admissionregistration.k8s.io/mcpadmit-approve")

	w.expectIn(w.as("edith", "", "mcpadmit", "approve", "b", "a"),
		"Adding a digest to spec.approval needs the verb approve")
	w.expectIn(w.as("alice", "", "mcpadmit", "approve", "b", "a"), allowed)
	b.expectAdmitted("a")
	w.expectIn(w.as("edith", "", "mcpadmit", "history", "b", "a"), "a was held for approval",
		"a was approved by alice: sha256:", "a was admitted")

	digest := b.read().Spec.Approval.Digests["a"][0]
	annotate := func(user string) string { return "metadata: {annotations: {" + approvedBy(user) + "}}" }
	add := "spec: {approval: {digests: {held: [" + madeUpDigest(1) + "]}}}"
	for _, c := range []struct{ user, patch, want string }{
		{"edith", add, "Adding a digest"},
		{"edith", annotate("edith") + ", " + add, "Adding a digest"},
		{
			"edith", fmt.Sprintf("spec: {approval: {digests: {a: [%s, %s]}}}", digest, madeUpDigest(1)),
			"Adding a digest",
		},
		{"edith", fmt.Sprintf("spec: {approval: {digests: {a: null, held: [%s]}}}", digest), "Adding a digest"},
		{"edith", "spec: {approval: {content: {server/instructions: [" + madeUpDigest(1) + "]}}}", "Adding a digest"},
		{"edith", "spec: {approval: {required: false}}", "Turning spec.approval.required off"},
		{"edith", "spec: {approval: null}", "Turning spec.approval.required off"},
		{"edith", "spec: {url: 'http://127.0.0.1:1'}", "Changing spec.url"},
		{"edith", annotate("edith"), "Setting the annotation"},
		{"edith", annotate("bob"), "Setting the annotation"},
		{"alice", annotate("bob"), "must be your own user name, alice"},
		{"sync", add, "must be your own user name, sync"},
		{"alice", annotate("null") + ", " + add, "must be your own user name"},

		{"edith", "spec: {interval: 1h}", allowed},
		{"edith", "spec: {approval: {digests: {a: null, held: []}}}", allowed},
		{"edith", "spec: {url: 'http://127.0.0.1:1', approval: {digests: null}}", allowed},
		{"edith", annotate("null"), allowed},
		{"alice", "spec: {url: 'http://127.0.0.1:1', approval: {required: false}}", allowed},
		{"sync", annotate("sync") + ", " + add, allowed},
	} {
		patch, err := yaml.YAMLToJSON([]byte("{" + c.patch + "}"))
		w.must(err)
		if err := contains(w.as(c.user, "", "patch", "mcpbe", "b", "--dry-run=server", "--type=merge", "-p",
			string(patch)), c.want); err != nil {
			t.Errorf("%s patches %s: %v", c.user, c.patch, err)
		}
	}

	// The operator has no such verb, and still adds and removes its finalizer.
	b.edit("gateways: [{name: g, toolhive: {}, deletionPolicy: Delete}]")
	b.expect("Exported=True")
	w.must(equal("finalizers", len(b.read().Finalizers), 1))
	w.kubectl("delete", "mcpbe", "b", "--timeout=90s")

	// A backup tool needs the right to act as the approvers whose names it brings back.
	spec := "url: 'http://127.0.0.1:1', suspend: true, approval: {digests: {a: [" + madeUpDigest(1) + "]}}"
	create := func(user, annotations string) string {
		return w.as(user, backendManifest("restored", annotations, spec), "create", "--dry-run=server", "-f", "-")
	}
	w.expectIn(create("edith", approvedBy("edith")), "Adding a digest")
	w.expectIn(create("sync", approvedBy("sync")), allowed)
	w.expectIn(create("backup", approvedBy("alice")), "must be your own user name")
	w.kubectl("create", "clusterrole", "impersonator", "--verb=impersonate", "--resource=users")
	w.kubectl("create", "clusterrolebinding", "impersonator", "--clusterrole=impersonator", "--user=backup")
	w.await(func() error { return contains(create("backup", approvedBy("alice")), allowed) })
	w.expectIn(create("backup", ""), allowed)
}

// Reversing each list gives the policy the most to compare, and these are about the largest objects that etcd takes.
func TestApproveVerbStaysWithinTheCELBudget(t *testing.T) {
	w := ownCluster(t)
	w.installApproveVerb()
	for _, size := range []struct{ tools, digests int }{{5000, 3}, {1000, 16}} {
		approval := func(isReversed bool) string {
			digests := map[string][]string{}
			for tool := range size.tools {
				list := make([]string, size.digests)
				for i := range list {
					list[i] = madeUpDigest(i)
				}
				if isReversed {
					slices.Reverse(list)
				}
				digests[fmt.Sprint("tool", tool)] = list
			}
			text, err := json.Marshal(digests)
			w.must(err)
			return `{"approval": {"digests": ` + string(text) + `}, "url": "http://127.0.0.1:1"}`
		}
		name := fmt.Sprint("large-", size.tools)
		spec := approval(false)
		w.expectIn(w.as("sync", backendManifest(name, approvedBy("sync"), spec[1:len(spec)-1]), "create", "-f", "-"),
			allowed)
		patch := filepath.Join(t.TempDir(), "patch.json")
		w.must(os.WriteFile(patch, []byte(`{"spec": `+approval(true)+`}`), 0o600))
		w.expectIn(w.as("edith", "", "patch", "mcpbe", name, "--type=merge", "--patch-file", patch), allowed)
		w.expectIn(w.as("edith", "", "patch", "mcpbe", name, "--type=merge", "-p",
			`{"spec":{"approval":{"digests":{"tool7":["`+madeUpDigest(99)+`"]}}}}`), "Adding a digest")
	}
}

func TestApproveVerbInARoleOnlyInstall(t *testing.T) {
	w := ownCluster(t)
	other := w.newNamespace()
	_, err := w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", requireVerb,
		"--set=watchNamespaces={default}")
	w.must(err)
	forged := backendManifest("b", approvedBy("alice"), "url: 'http://127.0.0.1:1'")
	w.kubectl("create", "clusterrole", "creator", "--verb=create", "--resource=mcpbackends.mcpadmit.dev")
	w.kubectl("create", "clusterrolebinding", "creator", "--clusterrole=creator", "--user=edith")
	w.await(func() error {
		return contains(w.as("edith", forged, "create", "--dry-run=server", "-f", "-"), "needs the verb approve")
	})
	w.namespace = other
	w.expectIn(w.as("edith", forged, "create", "-f", "-"), allowed)
	w.expectIn(w.kubectl("get", "validatingadmissionpolicybinding", "-l", v1alpha1.ApproveVerbLabel+"=true"),
		"No resources found")
}
