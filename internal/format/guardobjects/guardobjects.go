// Package guardobjects gives the Kubernetes objects of a guard that the operator runs. It does no I/O.
// They are the same as those of the chart mcpadmit-guard, so that the operator can take over a release.
package guardobjects

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// The labels that select a guard's pods. AppName is the value of NameLabel.
const (
	NameLabel     = "app.kubernetes.io/name"
	InstanceLabel = "app.kubernetes.io/instance"
	AppName       = "mcpadmit-guard"
)

const callPort, metricsPort = 8000, 9090

// Object is a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Guard is one backend's guard as it should be.
type Guard struct {
	Backend  types.NamespacedName
	Spec     v1alpha1.Guard
	Upstream v1alpha1.GuardUpstream
	// Instance, if set, is the value of InstanceLabel in place of the guard's name. A Deployment cannot change it.
	Instance string
}

// Name returns that of a backend's guard. Where NAME-guard is no valid name for a Service, a hash keeps it unique.
func Name(backend string) string {
	const suffix = "-guard"
	if len(validation.IsDNS1035Label(backend+suffix)) == 0 {
		return backend + suffix
	}
	prefix := strings.ReplaceAll(backend, ".", "-")
	if prefix[0] < 'a' {
		prefix = "mcp-" + prefix
	}
	sum := sha256.Sum256([]byte(backend))
	ending := fmt.Sprintf("-%x%s", sum[:4], suffix)
	return prefix[:min(len(prefix), validation.DNS1035LabelMaxLength-len(ending))] + ending
}

// ServerPolicyName returns that of the NetworkPolicy for the server's pods.
func ServerPolicyName(backend string) string { return Name(backend) + "-server" }

// URL returns where callers go. The guard forwards their path and query as they are.
func (g Guard) URL() string {
	return fmt.Sprintf("http://%s.%s.svc:%d%s", g.name(), g.Backend.Namespace, callPort, g.upstreamURL().RequestURI())
}

func (g Guard) upstreamURL() *url.URL {
	parsed, _ := url.Parse(g.Upstream.URL) // the API server has validated it
	return cmp.Or(parsed, &url.URL{})
}

func (g Guard) name() string { return Name(g.Backend.Name) }

func (g Guard) replicas() int32 { return cmp.Or(g.Spec.Replicas, 2) }

func (g Guard) selector() map[string]string {
	return map[string]string{NameLabel: AppName, InstanceLabel: cmp.Or(g.Instance, g.name())}
}

func (g Guard) metadata() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: g.Backend.Namespace, Name: g.name(),
		Labels: labels.Merge(g.selector(), labels.Set{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy}),
	}
}

// Objects returns them in an order in which no pod runs before its rights and its NetworkPolicy are there.
func (g Guard) Objects(settings Settings) []Object {
	objects := []Object{
		&corev1.ServiceAccount{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"},
			ObjectMeta: g.metadata(),
		},
		g.role(),
		g.roleBinding(),
	}
	hasCallers := len(g.Spec.Callers) > 0
	if hasCallers {
		objects = append(objects, g.networkPolicy(settings))
	}
	objects = append(objects, g.service(), g.deployment(settings))
	if g.replicas() > 1 {
		objects = append(objects, g.disruptionBudget())
	}
	if hasCallers && len(g.Upstream.PodSelector) > 0 {
		objects = append(objects, g.serverNetworkPolicy(settings))
	}
	return objects
}

func (g Guard) role() *rbacv1.Role {
	return &rbacv1.Role{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role"},
		ObjectMeta: g.metadata(),
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{""}, Resources: []string{"configmaps"},
			ResourceNames: []string{catalog.ConfigMapName(g.Backend.Name)}, Verbs: []string{"list", "watch"},
		}},
	}
}

func (g Guard) roleBinding() *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "RoleBinding"},
		ObjectMeta: g.metadata(),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: g.name()},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: g.Backend.Namespace, Name: g.name()}},
	}
}

func (g Guard) service() *corev1.Service {
	spec := corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, Selector: g.selector(),
		SessionAffinity: cmp.Or(g.Spec.SessionAffinity, corev1.ServiceAffinityClientIP),
		Ports: []corev1.ServicePort{
			{Name: "http", Protocol: corev1.ProtocolTCP, Port: callPort, TargetPort: intstr.FromString("http")},
			{
				Name:       "metrics",
				Protocol:   corev1.ProtocolTCP,
				Port:       metricsPort,
				TargetPort: intstr.FromString("metrics"),
			},
		},
	}
	if g.Spec.AppProtocol != "" {
		spec.Ports[0].AppProtocol = new(g.Spec.AppProtocol)
	}
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		// The longest that Kubernetes allows, so that it never ends before the affinity of the server's Service.
		timeout := &corev1.ClientIPConfig{TimeoutSeconds: new(int32(86400))}
		spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: timeout}
	}
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: g.metadata(),
		Spec:       spec,
	}
}

func (g Guard) disruptionBudget() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "PodDisruptionBudget"},
		ObjectMeta: g.metadata(),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: g.selector()}, MaxUnavailable: new(intstr.FromInt32(1)),
			// A pod that cannot start must not block a drain.
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}
