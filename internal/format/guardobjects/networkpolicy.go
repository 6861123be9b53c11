package guardobjects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// In Istio's ambient mode, all traffic of the mesh arrives on one port, and the kubelet's probes from these addresses.
const ambientPort = 15008

var ambientProbes = networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{
	{IPBlock: &networkingv1.IPBlock{CIDR: "169.254.7.127/32"}},
	{IPBlock: &networkingv1.IPBlock{CIDR: "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"}},
}}

// networkPolicy closes the guard, since whoever reaches it reaches the server. The operator may verify it.
func (g Guard) networkPolicy(settings Settings) *networkingv1.NetworkPolicy {
	return g.ingressPolicy(g.name(), g.selector(),
		networkingv1.NetworkPolicyIngressRule{
			Ports: tcpPorts(callPort, ambientPort), From: append(slices.Clone(g.Spec.Callers), operator(settings)),
		},
		networkingv1.NetworkPolicyIngressRule{Ports: tcpPorts(metricsPort), From: settings.MetricsFrom})
}

func (g Guard) serverNetworkPolicy(settings Settings) *networkingv1.NetworkPolicy {
	guard := networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{MatchLabels: g.selector()}}
	return g.ingressPolicy(ServerPolicyName(g.Backend.Name), g.Upstream.PodSelector,
		networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{guard, operator(settings)}})
}

func (g Guard) ingressPolicy(
	name string, pods map[string]string, rules ...networkingv1.NetworkPolicyIngressRule,
) *networkingv1.NetworkPolicy {
	metadata := g.metadata()
	metadata.Name = name
	return &networkingv1.NetworkPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy"},
		ObjectMeta: metadata,
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: pods},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     append(rules, ambientProbes),
		},
	}
}

func operator(settings Settings) networkingv1.NetworkPolicyPeer {
	return networkingv1.NetworkPolicyPeer{
		NamespaceSelector: &metav1.LabelSelector{
			MatchLabels: map[string]string{corev1.LabelMetadataName: settings.OperatorNamespace},
		},
		PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{NameLabel: "mcpadmit"}},
	}
}

func tcpPorts(numbers ...int32) (ports []networkingv1.NetworkPolicyPort) {
	for _, number := range numbers {
		ports = append(ports, networkingv1.NetworkPolicyPort{
			Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(number)),
		})
	}
	return ports
}
