package envtest

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// recreateNamespace does the work of the namespace controller too, which a bare API server lacks.
func (w *world) recreateNamespace(labels map[string]string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}
	key := client.ObjectKeyFromObject(namespace)
	w.must(w.cluster.Client.Delete(w.Context(), namespace))
	w.must(w.cluster.Client.Get(w.Context(), key, namespace))
	namespace.Spec.Finalizers = nil
	w.must(w.cluster.Client.SubResource("finalize").Update(w.Context(), namespace))
	w.await(func() error {
		return equal("deleted", apierrors.IsNotFound(w.cluster.Client.Get(w.Context(), key, namespace)), true)
	})
	again := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace, Labels: labels}}
	w.must(w.cluster.Client.Create(w.Context(), again))
}

func TestANewBackendWaitsForWatchesThatLag(t *testing.T) {
	for name, c := range map[string]struct {
		lagging string
		change  func(w *world)
	}{
		"a namespace is created again": {"namespaces", func(w *world) {
			w.recreateNamespace(map[string]string{"team": w.namespace})
		}},
		"a namespace is relabelled": {"namespaces", func(w *world) {
			w.kubectl("label", "namespace", w.namespace, "team="+w.namespace)
		}},
		"a policy is created": {"mcppolicies", func(w *world) {
			w.kubectl("label", "namespace", w.namespace, "team="+w.namespace)
			w.policy("late", "validations: [{name: v, expression: \"tool.name != 'late'\"}]")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := emptyWorld(t, "--cluster-policies")
			proxy := w.useProxy()
			w.start()
			w.expectPolicy(w.policy("p", readOnlyOnly), "Ready=True")

			release := proxy.holdWatch(c.lagging)
			defer release()
			c.change(w)
			b := w.backend("b", listing(readOnlyTool("get"), mcptest.Plain("late", "")), "")
			w.steady(func() error { return equal("requests while the watch lags", len(b.server.Requests("")), 0) })
			release()
			b.expectAdmitted("get")
		})
	}
}

func TestTheBackendsOfAStartShareOneReading(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t, "--cluster-policies")
	proxy := w.useProxy()
	w.policy("p", readOnlyOnly)
	var fleet []*backend
	for i := range 12 {
		team := *w
		team.namespace = w.newNamespace()
		w.args = append(w.args, "--watch-namespaces="+team.namespace)
		fleet = append(fleet, team.backend(fmt.Sprint("b", i), plain("a"), ""))
	}
	w.start()
	for _, b := range fleet {
		b.expectReady()
	}
	// One list may be that of the watch itself, and one has the API server set up the storage of policies.
	namespaces, policies := proxy.listsOf("namespaces"), proxy.listsOf("mcppolicies")
	if namespaces > 2 || policies > 3 {
		t.Errorf("namespaces were listed %d times, and policies %d times", namespaces, policies)
	}
}
