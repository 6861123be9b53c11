package envtest

import (
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const guardChart = "charts/mcpadmit-guard"

// installGuardChart installs or upgrades the release orders-guard for the backend "orders", and returns its notes.
func (w *world) installGuardChart(upstream string, flags ...string) string {
	w.Helper()
	notes, err := w.cluster.Helm(
		append([]string{
			"upgrade", "--install", "orders-guard", guardChart, "--namespace", w.namespace,
			"--set=backend=orders,upstream=" + upstream,
		}, flags...)...)
	w.must(err)
	return notes
}

// restrictedPodOf returns a Deployment's pod, once the API server has judged it by the restricted Pod Security level.
func (w *world) restrictedPodOf(name string) *corev1.Pod {
	w.Helper()
	deployment := &appsv1.Deployment{}
	w.must(w.get(name, deployment))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: name, Labels: deployment.Spec.Template.Labels},
		Spec:       deployment.Spec.Template.Spec,
	}
	w.kubectl("label", "namespace", w.namespace, "pod-security.kubernetes.io/enforce=restricted", "--overwrite")
	lax := pod.DeepCopy()
	lax.Spec.SecurityContext = nil
	w.await(func() error {
		return contains(fmt.Sprint(w.cluster.Client.Create(w.Context(), lax.DeepCopy(), client.DryRunAll)),
			"violates PodSecurity")
	})
	w.must(w.cluster.Client.Create(w.Context(), pod.DeepCopy(), client.DryRunAll))
	return pod
}

// startGuardAs runs the guard with a container's arguments and a ServiceAccount's rights, but on loopback.
func (w *world) startGuardAs(serviceAccount string, args []string) *cluster.Guard {
	w.Helper()
	token, err := w.cluster.Token(w.namespace, serviceAccount)
	kubeconfig := filepath.Join(w.TempDir(), "kubeconfig")
	w.must(errors.Join(err, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"local": {Server: w.cluster.Config.Host, CertificateAuthorityData: w.cluster.Config.CAData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"guard": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "guard"}},
		CurrentContext: "local",
	}, kubeconfig)))
	var upstream string
	var others []string
	for _, arg := range args {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "--upstream":
			upstream = value
		case "--listen", "--admin-listen": // StartGuard picks loopback ports
		default:
			others = append(others, arg)
		}
	}
	guard, err := cluster.StartGuard(guardProgram, []string{"KUBECONFIG=" + kubeconfig}, upstream, others...)
	w.must(err)
	w.Cleanup(guard.Crash)
	return guard
}

// expectOnlyTheCatalog compares all that a ServiceAccount may do with what one without any binding may.
func (w *world) expectOnlyTheCatalog(serviceAccount string) {
	w.Helper()
	rulesOf := func(name string) (rules []string) {
		config := *w.cluster.Config
		config.Impersonate.UserName = "system:serviceaccount:" + w.namespace + ":" + name
		as, err := client.New(&config, client.Options{})
		w.must(err)
		review := &authorizationv1.SelfSubjectRulesReview{
			Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: w.namespace},
		}
		w.must(as.Create(w.Context(), review))
		for _, rule := range review.Status.ResourceRules {
			rules = append(rules, fmt.Sprint(rule.Verbs, rule.Resources, rule.ResourceNames))
		}
		return rules
	}
	common := rulesOf("unbound")
	w.await(func() error {
		granted := slices.DeleteFunc(rulesOf(serviceAccount), func(rule string) bool {
			return slices.Contains(common, rule)
		})
		return equal("the guard's rights", strings.Join(granted, ", "), "[list watch] [configmaps] [orders-catalog]")
	})
	w.expectRights(w.namespace+":"+serviceAccount, map[string]string{"list configmaps/orders-catalog -n default": "no"})
}

func TestGuardChartRunsWithLeastPrivilege(t *testing.T) {
	w := newWorld(t)
	b := w.backend("orders", mcptest.NewSDK("s", mcptest.Plain("a", ""), mcptest.Annotated("b")).Stateless(), "")
	upstream := b.server.Endpoint().String()
	w.expectIn(w.installGuardChart(upstream), "http://orders-guard."+w.namespace+".svc:8000/mcp\n",
		"can still go around the guard")
	pod := w.restrictedPodOf("orders-guard").Spec
	w.expectOnlyTheCatalog(pod.ServiceAccountName)
	w.must(errors.Join(
		equal("the grace period", *pod.TerminationGracePeriodSeconds, 30),
		equal("the affinity",
			w.kubectl("get", "service/orders-guard", "-o=jsonpath={.spec.sessionAffinity}"), "ClientIP"),
		equal("the other objects", w.kubectl("get", "pdb,networkpolicy", "-o=name"),
			"poddisruptionbudget.policy/orders-guard\n")))

	guard := w.startGuardAs(pod.ServiceAccountName, pod.Containers[0].Args)
	agent := w.agentOf(guard)
	w.await(isShown(agent, "a b"))
	w.await(hasMetric(guard, "catalog_watching 1"))
	w.kubectl("patch", "mcpbe", "orders", "--type=merge", "-p", "spec: {tools: {exclude: [b]}}")
	w.await(isShown(agent, "a"))

	notes := w.installGuardChart(upstream,
		"--set=audit=true,requireHeaders=true,replicas=1,service.sessionAffinity=None,shutdown.timeoutSeconds=600")
	pod = w.restrictedPodOf("orders-guard").Spec
	w.must(errors.Join(
		contains(notes, "only audits"),
		contains(fmt.Sprint(pod.Containers[0].Args), "--require-headers", "--shutdown-timeout=600s"),
		equal("the grace period", *pod.TerminationGracePeriodSeconds, 610),
		equal("the affinity", w.kubectl("get", "service/orders-guard", "-o=jsonpath={.spec.sessionAffinity}"), "None"),
		equal("the budget of one replica", w.kubectl("get", "pdb", "-o=name"), ""),
		isShown(w.agentOf(w.startGuardAs(pod.ServiceAccountName, pod.Containers[0].Args)), "a b")()))
}

func TestGuardChartMountsOnlyTheCA(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	server := mcptest.NewServer(mcptest.NewSDK("s", mcptest.Plain("a", "")).Stateless())
	server.StartTLS()
	t.Cleanup(server.Stop)
	for _, source := range []string{"caSecret", "caConfigMap"} {
		w.installGuardChart(server.Endpoint().String(),
			"--set=audit=true,upstreamTLS.caKey=root.pem,upstreamTLS.serverName=example.com,upstreamTLS."+source+
				"=trust")
		pod := w.restrictedPodOf("orders-guard").Spec
		var name string
		var items []corev1.KeyToPath
		if volume := pod.Volumes[0]; source == "caSecret" {
			name, items = volume.Secret.SecretName, volume.Secret.Items
		} else {
			name, items = volume.ConfigMap.Name, volume.ConfigMap.Items
		}
		w.must(errors.Join(equal("the source", name, "trust"), equal("keys", len(items), 1),
			equal("the key", items[0].Key, "root.pem")))

		// The folder stands for the volume.
		dir, container := t.TempDir(), pod.Containers[0]
		w.must(os.WriteFile(filepath.Join(dir, items[0].Path),
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
		for i, arg := range container.Args {
			container.Args[i] = strings.Replace(arg, container.VolumeMounts[0].MountPath, dir, 1)
		}
		w.expectIn(fmt.Sprint(container.Args), "--upstream-server-name=example.com")
		w.must(isShown(w.agentOf(w.startGuardAs(pod.ServiceAccountName, container.Args)), "a")())
	}
}

func TestGuardChartSelectsItsOwnObjects(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	const crds = "--filename=test/monitoring/testdata/crds.yaml"
	w.kubectl("apply", crds)
	w.kubectl("wait", "--for=condition=Established", crds)
	w.installGuardChart(
		"http://orders:8080",
		"--set=metrics.serviceMonitor.enabled=true,metrics.serviceMonitor.labels.release=prometheus,podLabels.team=shop",
	)
	w.must(w.cluster.Client.Create(w.Context(), w.restrictedPodOf("orders-guard")))
	field := func(kind, path string) string {
		return w.kubectl("get", kind+"/orders-guard", "-o=go-template="+path)
	}
	for _, c := range []struct{ kind, selector, selects string }{
		{"servicemonitor", ".spec.selector.matchLabels", "service"},
		{"poddisruptionbudget", ".spec.selector.matchLabels", "pod"},
		{"service", ".spec.selector", "pod"},
	} {
		selector := strings.TrimSuffix(field(c.kind, "{{range $k, $v := "+c.selector+"}}{{$k}}={{$v}},{{end}}"), ",")
		w.expectIn(selector, "app.kubernetes.io/instance=orders-guard")
		w.must(equal("what the "+c.kind+" selects", w.kubectl("get", c.selects, "--selector="+selector, "-o=name"),
			c.selects+"/orders-guard\n"))
	}
	scraped := field("servicemonitor", "{{(index .spec.endpoints 0).port}}")
	w.expectIn(field("service", "{{range .spec.ports}}{{.name}}>{{.targetPort}} {{end}}"), scraped+">metrics ")
}

func TestGuardChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	const usual = "backend=orders,upstream=https://orders:8443/mcp,"
	for values, want := range map[string]string{
		"upstream=http://orders":                                                 "Set backend to",
		"backend=orders":                                                         "Set upstream to",
		usual + "backend=shop/orders":                                            "without a namespace",
		usual + "upstream=orders:8080":                                           "http:// or https://",
		usual + "upstream=http://u:s3cret@orders":                                "no user and no query",
		usual + "upstream=http://orders/mcp?s3cret":                              "no user and no query",
		usual + "upstream=http://orders,upstreamTLS.caSecret=a":                  "needs an https:// upstream",
		usual + "upstreamTLS.caSecret=a,upstreamTLS.caConfigMap=b":               "only one of",
		usual + "service.port=9090":                                              "cannot be 9090",
		usual + "networkPolicy.enabled=true":                                     "Set networkPolicy.serverPodLabels",
		usual + "networkPolicy.enabled=true,networkPolicy.serverPodLabels.app=a": "Set networkPolicy.callers",
		usual + "audit=maybe":                                                    "schema",
		usual + "requireHeader=true":                                             "schema",
		usual + "service.sessionAffinity=Cookie":                                 "schema",
	} {
		output, err := shared.Helm("template", guardChart, "--set", values)
		if err == nil || !strings.Contains(output, want) || strings.Contains(output, "s3cret") {
			t.Errorf("%s: want %q, got %.300s", values, want, output)
		}
	}
}
