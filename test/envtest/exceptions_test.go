package envtest

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestExceptionsThatNameNoGovernedBackendAreReported(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t, "--cluster-policies", "--watch-label-selector=!shard")
	second, unselected := *w, *w
	second.namespace, unselected.namespace = w.newNamespace(), w.newNamespace()
	for _, namespace := range []string{w.namespace, second.namespace} {
		w.kubectl("label", "namespace", namespace, "team="+w.namespace)
	}
	w.backend("own", plain("a"), "")
	w.backend("sharded", plain("a"), "").patch("{metadata: {labels: {shard: other}}}")
	second.backend("there", plain("a"), "")
	unselected.backend("free", plain("a"), "")
	w.start()

	places := strings.NewReplacer("FIRST", w.namespace, "SECOND", second.namespace, "THIRD", unselected.namespace)
	except := func(backends string) string {
		var exceptions []string
		for backend := range strings.FieldsSeq(places.Replace(backends)) {
			exceptions = append(exceptions, "{backend: "+backend+", waives: [read-only], reason: r}")
		}
		return w.policy("p", readOnlyOnly+", exceptions: ["+strings.Join(exceptions, ", ")+"]")
	}
	name := except("FIRST/own FIRST/sharded FIRST/typo FIRST/typo SECOND/there SECOND/typo THIRD/free nowhere/b")
	read := func() *v1alpha1.MCPPolicy {
		object := &v1alpha1.MCPPolicy{}
		w.must(w.cluster.Client.Get(w.Context(), client.ObjectKey{Name: name}, object))
		return object
	}
	reports := func(want string) func() error {
		return func() error {
			return equal("unused", fmt.Sprint(read().Status.UnusedExceptions), "["+places.Replace(want)+"]")
		}
	}
	const typo = "{FIRST/typo BackendNotFound} "
	const others = "{THIRD/free NamespaceNotSelected} {nowhere/b NamespaceNotFound}"
	w.await(reports(typo + others))
	w.expectPolicy(name, "Ready=True", "UnusedExceptions=True/BackendNotFound", w.namespace+"/typo does not exist")

	// Each manager keeps what only the other can know.
	second.args = []string{"--leader-elect=false", "--cluster-policies", "--watch-namespaces=" + second.namespace}
	second.start()
	w.await(reports(typo + "{SECOND/typo BackendNotFound} " + others))
	w.backend("typo", plain("a"), "")
	w.await(reports("{SECOND/typo BackendNotFound} " + others))
	w.steady(reports("{SECOND/typo BackendNotFound} " + others))

	except("FIRST/own")
	w.await(reports(""))
	w.must(equal("conditions", len(read().Status.Conditions), 1))
}
