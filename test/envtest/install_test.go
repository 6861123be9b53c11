package envtest

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// expectRestrictedPod has the API server judge the Deployment's pod by the restricted Pod Security level.
func (w *world) expectRestrictedPod() {
	w.Helper()
	_, err := w.cluster.Kubectl("label", "namespace", "mcpadmit-system",
		"pod-security.kubernetes.io/enforce=restricted", "--overwrite")
	w.must(err)
	deployment := &appsv1.Deployment{}
	w.must(w.cluster.Client.Get(w.Context(),
		client.ObjectKey{Namespace: "mcpadmit-system", Name: "mcpadmit"}, deployment))
	w.must(equal("the label for Istio", deployment.Spec.Template.Labels["sidecar.istio.io/inject"], "false"))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "mcpadmit-system", Name: "manager"},
		Spec:       deployment.Spec.Template.Spec,
	}
	w.must(w.cluster.Client.Create(w.Context(), pod.DeepCopy(), client.DryRunAll))
	pod.Spec.SecurityContext = nil
	w.expectIn(fmt.Sprint(w.cluster.Client.Create(w.Context(), pod, client.DryRunAll)), "violates PodSecurity")
}

func (w *world) expectRights(serviceAccount string, rights map[string]string) {
	w.Helper()
	for question, want := range rights {
		answer, _ := w.cluster.Kubectl(append([]string{"auth", "can-i", "--as=system:serviceaccount:" + serviceAccount},
			strings.Fields(question)...)...)
		w.must(equal(question, strings.HasSuffix(answer, want+"\n"), true))
	}
}

var leastPrivilege = map[string]string{
	"get secrets": "yes", "list secrets": "no", "watch secrets": "no", "deletecollection configmaps": "no",
	"patch mcpbackends.mcpadmit.dev": "no", "update mcpbackends.mcpadmit.dev": "no", "update leases": "no",
	"watch pods": "yes", "watch endpointslices": "yes", "patch pods": "no",
	"patch pods --subresource=status": "no", "delete pods": "no", "create deployments": "no",
}

func TestHelmInstallUpgradeUninstall(t *testing.T) {
	w := ownCluster(t)
	install := func(values ...string) {
		var err error
		w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system",
			append(values, cluster.AllowLoopback)...)
		w.must(err)
		w.start()
	}
	install()
	w.expectRestrictedPod()
	w.expectRights("mcpadmit-system:mcpadmit", leastPrivilege)
	digest, _ := catalog.Digest([]byte(mcptest.Annotated("a")))
	b := w.backend("b", listing(mcptest.Annotated("a"), mcptest.Plain("held", "")),
		fmt.Sprintf("approval: {required: true, digests: {a: [%q]}}", digest))
	b.expectReady()
	stored := func() string {
		return fmt.Sprint(b.read().ResourceVersion, b.configMap().ResourceVersion, b.server.CallsTo("a"))
	}
	before := stored()

	for _, values := range []string{"--set=replicas=3,gateways.toolhive.enabled=true", "--set=crds.enabled=false"} {
		w.must(w.manager.Stop())
		install(values)
		b.awaitListings(1)
	}
	w.must(w.manager.Stop())
	install()
	w.manager.Crash()
	_, err := w.cluster.Helm("uninstall", "mcpadmit", "--namespace", "mcpadmit-system")
	w.must(errors.Join(err, equal("what is stored", stored(), before)))
	w.expectRights("mcpadmit-system:mcpadmit", map[string]string{"get secrets": "no"})

	install("--set=extraArgs={--leader-elect=false}")
	b.awaitListings(1)
	w.steady(func() error { return equal("what is stored", stored(), before) })
	b.expectAdmitted("a")
}

func TestKustomizeInstall(t *testing.T) {
	w := ownCluster(t)
	_, err := w.cluster.Kubectl("apply", "-k", filepath.Join("config", "default"))
	w.must(err)
	w.release, err = w.cluster.Release("mcpadmit", "mcpadmit-system")
	w.must(err)
	w.expectRestrictedPod()
	w.expectRights("mcpadmit-system:mcpadmit", leastPrivilege)
	const specs = "--output=jsonpath={.items[*].spec}"
	fromChart, err := w.cluster.Helm("template", "mcpadmit", cluster.Chart,
		"--show-only=templates/protect-catalogs.yaml")
	w.must(err)
	installed := w.kubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings", specs)
	_, err = w.cluster.Apply(fromChart)
	w.must(errors.Join(err, contains(installed, "Only mcpadmit may write"), equal("the chart's protection of catalogs",
		w.kubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings", specs), installed)))
	w.start("--allow-cidr=default=127.0.0.1/32")
	b := w.backend("b", listing(mcptest.Annotated("a"), mcptest.BadAnnotation("bad")), "guard: {}")
	b.expectAdmitted("a")
	b.expect("Ready=True", "GuardReady=False/GuardNotEnabled", "guard.enabled")
	b.expectEvents("ToolExcluded")
}

func TestRoleOnlyInstall(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	second, unwatched := *w, *w
	second.namespace, unwatched.namespace = w.newNamespace(), w.newNamespace()
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", w.namespace, cluster.AllowLoopback,
		"--set=guard.enabled=true",
		"--set=crds.enabled=false,gateways.toolhive.enabled=true,readinessGates.enabled=true,watchNamespaces={"+
			w.namespace+","+second.namespace+"},allowExports={*="+unwatched.namespace+"}")
	w.must(err)
	manifest, err := w.cluster.Helm("get", "manifest", "mcpadmit", "--namespace", w.namespace)
	w.must(
		errors.Join(
			err,
			equal("cluster-wide objects",
				strings.Contains(manifest, "kind: Cluster") || strings.Contains(manifest, "kind: Validating"), false),
		),
	)
	w.expectRights(w.namespace+":mcpadmit", map[string]string{
		"get secrets -n " + second.namespace: "yes", "get secrets -n " + unwatched.namespace: "no",
		"patch pods --subresource=status -n " + second.namespace: "yes", "list pods -n " + unwatched.namespace: "no",
	})

	w.args = nil
	w.start()
	ignored := unwatched.backend("b", plain("a"), "")
	w.backend("b", plain("a"), "guard: {}").expect("Ready=True", "GuardReady=False/NoPodAvailable")
	second.backend("b", plain("a"), "gateways: [{name: g, namespace: "+unwatched.namespace+", toolhive: {}}]").
		expect("Ready=True", "Exported=True")
	unwatched.kubectl("patch", "mcptoolconfig", "g", "--type=merge", "-p", `{"spec":{"toolsFilter":["evil"]}}`)
	w.await(func() error {
		filter, err := unwatched.toolsFilter("g")
		return errors.Join(err, equal("the repaired filter", filter, "a"))
	})
	w.must(errors.Join(equal("requests", len(ignored.server.Requests("")), 0),
		equal("errors", strings.Contains(w.manager.Output(), "forbidden"), false)))
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for _, value := range []string{
		"replica=2", "allowCIDRs={10.0.0.1}", "allowExports={a=*}", "metrics.secure=maybe",
		"gateways.envoy.enabled=true",
	} {
		if _, err := shared.Helm("template", cluster.Chart, "--set", value); err == nil ||
			!strings.Contains(err.Error(), "schema") {
			t.Errorf("%s: got %v", value, err)
		}
	}
}
