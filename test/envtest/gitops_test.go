package envtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// sync applies a manifest as Flux does.
func (w *world) sync(manifest string) {
	w.Helper()
	_, err := w.cluster.Apply(manifest, "--namespace", w.namespace, "--server-side", "--force-conflicts",
		"--field-manager=kustomize-controller")
	w.must(err)
}

func TestServerSideApplyRevertsAnApprovalThatIsNotInGit(t *testing.T) {
	w := newWorld(t)
	b := &backend{world: w, name: "b", server: w.serve(plain("a", "b"))}
	file := filepath.Join(t.TempDir(), "b.yaml")
	w.must(os.WriteFile(file,
		[]byte(backendManifest("b", "",
			fmt.Sprintf("url: %q, approval: {required: true, digests: {}}", b.server.Endpoint()))), 0o600))
	sync := func() {
		text, err := os.ReadFile(file)
		w.must(err)
		w.sync(string(text))
	}
	sync()
	b.expect("NoToolsAdmitted")

	w.expectIn(w.kubectl("mcpadmit", "diff", "b"), " -n "+w.namespace+" -f FILE a@sha256:")
	_, err := w.cluster.Kubectl("mcpadmit", "approve", "b", "a", "-n", w.namespace)
	w.expectIn(fmt.Sprint(err), "Flux manages b", "-f FILE", "--force")
	w.expectIn(w.kubectl("mcpadmit", "approve", "b", "a", "--force"), "Flux may revert this")
	b.expectAdmitted("a")
	sync()
	b.expect("NoToolsAdmitted")

	w.kubectl("mcpadmit", "approve", "b", "a", "-f", file)
	sync()
	w.kubectl("mcpadmit", "approve", "b", "b", "--force")
	b.expectAdmitted("a b")
	sync()
	b.expectAdmitted("a")

	output := w.kubectl("mcpadmit", "approve", "b", "--all", "-f", file)
	w.must(errors.Join(contains(output, "Approved b "),
		equal("a is printed again", strings.Contains(output, "Approved a "), false)))
	lock, err := os.ReadFile(filepath.Join(filepath.Dir(file), "b.lock"))
	w.must(errors.Join(err, contains(string(lock), `"name": "a"`, `"name": "b"`)))
}

// The release stored an owner for each tool's list.
func TestBackendsOfTheReleaseStillApply(t *testing.T) {
	w := ownCluster(t)
	chart, _ := w.buildRelease(firstRelease, "manager")
	_, err := w.cluster.Install(chart, "mcpadmit", "mcpadmit-system")
	w.must(err)
	inGit := func(name string, digest int) string {
		return backendManifest(name, "",
			"url: 'http://127.0.0.1:1', approval: {required: true, digests: {a: ["+madeUpDigest(digest)+"]}}")
	}
	applyUnforced := func(manifest string) error {
		_, err := w.cluster.Apply(manifest, "--server-side", "--field-manager=kustomize-controller")
		return err
	}
	for _, name := range []string{"clean", "drifted"} {
		w.sync(inGit(name, 1))
	}
	clean, drifted := &backend{world: w, name: "clean"}, &backend{world: w, name: "drifted"}
	drifted.edit("approval: {digests: {extra: [" + madeUpDigest(9) + "]}}")
	w.sync(inGit("drifted", 1))
	w.must(equal("tools with digests under the release", len(drifted.read().Spec.Approval.Digests), 2))

	_, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", "--reuse-values")
	w.must(err)
	w.must(equal("the admission policy",
		w.kubectl("get", "validatingadmissionpolicy", "mcpadmit-approve", "--ignore-not-found"), ""))
	w.await(func() error {
		_, err := w.cluster.Apply(inGit("drifted", 1), "--server-side",
			"--field-manager=kustomize-controller", "--dry-run=server")
		return contains(fmt.Sprint(err), "conflict", ".spec.approval.digests")
	})
	w.must(equal("tools with digests after the upgrade", len(drifted.read().Spec.Approval.Digests), 2))
	w.must(errors.Join(applyUnforced(inGit("clean", 1)), applyUnforced(inGit("clean", 2))))
	w.sync(inGit("drifted", 1))
	w.must(errors.Join(
		equal("clean", fmt.Sprint(clean.read().Spec.Approval.Digests), "map[a:["+madeUpDigest(2)+"]]"),
		equal("drifted", fmt.Sprint(drifted.read().Spec.Approval.Digests), "map[a:["+madeUpDigest(1)+"]]")))
}

func TestApproveRefusesWhatOtherDeployersManage(t *testing.T) {
	w := newWorld(t)
	for i, c := range []struct{ deployer, metadata string }{
		{"Argo CD", "annotations: {argocd.argoproj.io/tracking-id: shop}"},
		{"Helm", "annotations: {meta.helm.sh/release-name: shop}"},
		{"Flux", "labels: {helm.toolkit.fluxcd.io/name: shop}, annotations: {meta.helm.sh/release-name: shop}"},
	} {
		b := w.backend(fmt.Sprint("b", i), listing(mcptest.Plain("a", "")), "approval: {required: true}")
		b.patch("{metadata: {" + c.metadata + "}}")
		b.expect("NoToolsAdmitted")
		_, err := w.cluster.Kubectl("mcpadmit", "approve", b.name, "--all", "-n", w.namespace)
		w.must(errors.Join(contains(fmt.Sprint(err), c.deployer+" manages "+b.name),
			equal("generation", b.read().Generation, 1)))
	}
}
