package envtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ambientPort is where all traffic arrives in Istio's ambient mode.
const ambientPort = 15008

// caller is a pod that opens a connection.
type caller struct {
	name, namespace string
	labels          labels.Set
}

// callers has the operator with the labels that its chart gives it, and a pod that wears them in another namespace.
func (w *world) callers() []caller {
	operator := &appsv1.Deployment{}
	w.must(w.cluster.Client.Get(w.Context(),
		client.ObjectKey{Namespace: "mcpadmit-system", Name: "mcpadmit"}, operator))
	return []caller{
		{"operator", operator.Namespace, operator.Spec.Template.Labels},
		{"lookalike", w.namespace, operator.Spec.Template.Labels},
		{"operator's neighbour", operator.Namespace, nil},
		{"gateway", "mcp-gateway", nil},
	}
}

// expectReachedBy reads the namespace's NetworkPolicies as a network plugin would,
// since no test cluster has one that enforces them.
func (w *world) expectReachedBy(pod labels.Set, port int, callers []caller, want string) {
	w.Helper()
	matches := func(selector *metav1.LabelSelector, set labels.Set) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		w.must(err)
		return selector == nil || parsed.Matches(set)
	}
	policies := &networkingv1.NetworkPolicyList{}
	w.must(w.cluster.Client.List(w.Context(), policies, client.InNamespace(w.namespace)))
	var rules []networkingv1.NetworkPolicyIngressRule
	for _, policy := range policies.Items {
		if matches(&policy.Spec.PodSelector, pod) {
			rules = append(rules, policy.Spec.Ingress...)
		}
	}

	var allowed []string
	for _, c := range callers {
		isPort := func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntValue() == port }
		isPeer := func(peer networkingv1.NetworkPolicyPeer) bool {
			if peer.IPBlock != nil || peer.NamespaceSelector == nil && c.namespace != w.namespace {
				return false
			}
			return matches(peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: c.namespace}) &&
				matches(peer.PodSelector, c.labels)
		}
		if slices.ContainsFunc(rules, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, isPort)) &&
				(len(rule.From) == 0 || slices.ContainsFunc(rule.From, isPeer))
		}) {
			allowed = append(allowed, c.name)
		}
	}
	w.must(equal(fmt.Sprint("who reaches port ", port, " of ", pod), strings.Join(allowed, ", "), want))
}

func TestGuardChartClosesTheWayAroundTheGuard(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	const gateways = `[{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"mcp-gateway"}}}]`
	w.installGuardChart("http://orders:8080",
		"--set=networkPolicy.enabled=true,networkPolicy.serverPodLabels.app=orders",
		"--set-json=networkPolicy.callers="+gateways,
		`--set-json=networkPolicy.extraServerIngress=[{"ports":[{"port":9100}],"from":`+gateways+`}]`)
	guard, server := w.restrictedPodOf("orders-guard").Labels, labels.Set{"app": "orders"}
	callers := append(w.callers(), caller{"guard", w.namespace, guard}, caller{
		"another guard", w.namespace, labels.Merge(guard, labels.Set{"app.kubernetes.io/instance": "other"}),
	})
	w.expectReachedBy(server, 8080, callers, "operator, guard")
	w.expectReachedBy(server, 9100, callers, "operator, gateway, guard")
	w.expectReachedBy(guard, 8000, callers, "gateway")
	w.expectReachedBy(guard, ambientPort, callers, "gateway")
	w.expectReachedBy(server, ambientPort, callers, "operator, guard")
	w.expectReachedBy(guard, 9090, callers, "operator, lookalike, operator's neighbour, gateway, guard, another guard")
}

func TestGuardSidecarSampleIsLockedDown(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	sample, err := os.ReadFile(filepath.Join(w.cluster.Root, "config", "samples", "guard-sidecar.yaml"))
	w.must(err)
	w.apply(strings.ReplaceAll(string(sample), "shop", w.namespace))
	pod := w.restrictedPodOf("orders")
	w.expectOnlyTheCatalog(pod.Spec.ServiceAccountName)
	w.must(errors.Join(equal("the token is mounted everywhere", *pod.Spec.AutomountServiceAccountToken, false),
		equal("the server's mounts", len(pod.Spec.Containers[0].VolumeMounts), 0)))
	w.expectReachedBy(pod.Labels, 8080, w.callers(), "operator")
	w.expectReachedBy(pod.Labels, 8000, w.callers(), "gateway")
}
