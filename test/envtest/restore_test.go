package envtest

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func (b *backend) loseStatus() {
	b.Helper()
	b.kubectl("patch", "mcpbe", b.name, "--subresource=status", "--type=json", "-p",
		`[{"op":"replace","path":"/status","value":{}}]`)
}

// exportVersions changes when either object of bothGateways is written.
func (b *backend) exportVersions() string {
	return b.kubectl("get", "mcptoolconfigs,agentgatewaypolicies", "-o",
		"jsonpath={.items[*].metadata.resourceVersion}")
}

func (b *backend) reviewMap() *corev1.ConfigMap {
	b.Helper()
	configMap := &corev1.ConfigMap{}
	b.must(b.get(review.ConfigMapName(b.name), configMap))
	return configMap
}

func TestRestoreFromBackup(t *testing.T) {
	for name, keepsOwner := range map[string]bool{"without an owner": false, "with the earlier owner": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			mock := listing(mcptest.Annotated("a"), mcptest.Plain("b", ""), mcptest.BadAnnotation("bad"))
			b := w.backend("b", mock, bothGateways)
			b.expect("Ready=True", "Exported=True")
			w.manager.Crash()
			spec, saved, exports := b.read().Spec, []*corev1.ConfigMap{b.configMap(), b.reviewMap()}, b.exportVersions()
			b.delete()
			for _, configMap := range saved {
				w.must(w.cluster.Client.Delete(t.Context(), configMap))
				configMap.UID, configMap.ResourceVersion = "", ""
				if !keepsOwner {
					configMap.OwnerReferences = nil
				}
				w.must(w.cluster.Client.Create(t.Context(), configMap))
			}
			w.must(w.cluster.Client.Create(t.Context(), &v1alpha1.MCPBackend{
				ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "b"}, Spec: spec,
			}))
			w.expectIn(w.kubectl("mcpadmit", "why", "b", "a"), "a is admitted",
				"The operator has not confirmed this catalog yet")

			b.server.Set(down)
			w.start()
			b.expect("Ready=False/ServerError The last catalog stays", "Exported=Unknown/Pending")
			b.expectEvents("Normal CatalogAdopted")
			w.must(errors.Join(b.admits("a b")(), equal("adopted", metav1.IsControlledBy(b.configMap(), b.read()) &&
				metav1.IsControlledBy(b.reviewMap(), b.read()), true)))
			_, err := w.cluster.Kubectl("mcpadmit", "approve", "b", "--all", "-n", w.namespace)
			w.expectIn(fmt.Sprint(err), "wait for a successful check")

			b.server.Set(mock)
			status := b.expect("Ready=True/CatalogPublished Admitted 2", "Exported=True", "HeadersEnforced=True")
			w.must(errors.Join(equal("exports", b.exportVersions(), exports),
				equal("warnings", len(status.Warnings), 0)))
		})
	}
}

func TestLostStatusIsNoOutage(t *testing.T) {
	for name, cutOff := range map[string]func(*backend){
		"False/ServerError": func(b *backend) { b.change(down) }, "True/Suspended": func(b *backend) {
			b.edit("suspend: true")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newWorld(t).backend("b", plain("a", "b"), bothGateways)
			b.expect("Ready=True", "Exported=True")
			cutOff(b)
			b.expect("Ready=" + name)
			before := b.exportVersions() + b.configMap().ResourceVersion

			b.loseStatus()
			b.must(equal("vouched for again", b.expect("Ready="+name, "Exported=True").Catalog != nil, true))
			b.manager.Crash()
			b.loseStatus()
			b.start()
			b.expect("Ready="+name, "Exported=Unknown/Pending")
			b.must(equal("versions", b.exportVersions()+b.configMap().ResourceVersion, before))

			b.edit("tools: {exclude: [b]}")
			b.expectAdmitted("a")
			b.await(b.exports("a"))
			b.edit("tools: null")
			b.expect("Ready=" + name)
			b.must(errors.Join(b.admits("a")(), b.exports("a")()))
		})
	}
}

func TestForgedCatalogReachesNoExport(t *testing.T) {
	w := newWorld(t)
	elsewhere := *w
	elsewhere.namespace = w.newNamespace()
	elsewhere.args = []string{"--leader-elect=false", "--watch-namespaces=" + elsewhere.namespace}
	elsewhere.start()
	model := elsewhere.backend("b", plain("a", "evil"), "")
	model.expectReady()

	b := w.backend("b", plain("a"), "interval: 5s, "+bothGateways)
	b.expect("Ready=True", "Exported=True")
	w.manager.Crash()
	exports, forged := b.exportVersions(), b.configMap()
	forged.Data = model.configMap().Data // it matches its own digest
	w.must(w.cluster.Client.Update(t.Context(), forged))
	b.loseStatus()
	w.start()
	b.expect("Ready=True/CatalogPublished Admitted 1 of 1", "Exported=True")
	w.must(errors.Join(b.admits("a")(), equal("exports", b.exportVersions(), exports)))

	// One that does not is emptied, and the exports stay all the same.
	w.manager.Crash()
	b.server.Set(down)
	forged = b.configMap()
	forged.Data[catalog.DefinitionsKey] += " "
	w.must(w.cluster.Client.Update(t.Context(), forged))
	b.loseStatus()
	w.start()
	b.expect("The catalog is empty")
	b.expectEvents("Warning CatalogNotTrusted")
	w.must(errors.Join(b.admits("")(), equal("exports", b.exportVersions(), exports)))
}
