package discovery

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
)

// inRollouts indexes, by namespace, the pinned Services and the pods that have a rolloutPod.
const inRollouts = "rollouts"

// rolloutPod is what it takes to find a gated pod that a pin keeps out of every EndpointSlice.
type rolloutPod struct {
	labels labels.Set
	ports  []port
}

func rolloutPodOf(pod *corev1.Pod) *rolloutPod {
	if pod.Labels[mcpservice.RolloutPin] == "" {
		return nil
	}
	kept := &rolloutPod{labels: pod.Labels}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, p := range container.Ports {
			kept.ports = append(kept.ports, port{p.Name, p.ContainerPort})
		}
	}
	return kept
}

func pinnedTargetsOf(service *corev1.Service) map[int32]intstr.IntOrString {
	if !mcpservice.IsPinned(service.Spec.Selector) {
		return nil
	}
	targets := map[int32]intstr.IntOrString{}
	for _, p := range service.Spec.Ports {
		if p.Protocol == corev1.ProtocolTCP {
			targets[p.Port] = p.TargetPort
		}
	}
	return targets
}

func namespaceIfInRollout(object any) ([]string, error) {
	if pod, ok := object.(*compact[podFacts]); ok && pod.facts.rollout != nil {
		return []string{pod.namespace}, nil
	}
	if service, ok := object.(*compact[serviceFacts]); ok && service.facts.pinnedTargets != nil {
		return []string{service.namespace}, nil
	}
	return nil, nil
}

func (f serviceFacts) podSelector() labels.Set {
	selector, _ := labels.ConvertSelectorToLabelsMap(f.selector) // it was one
	return selector
}

// selectsUnpinned reports whether a pinned Service would select a gated pod if its pin moved there.
func (f serviceFacts) selectsUnpinned(pod podFacts) bool {
	return f.pinnedTargets != nil && pod.rollout != nil && f.podSelector().AsSelector().Matches(pod.rollout.labels)
}

// unpinnedSlices returns what a port's EndpointSlices would say of the gated pods of all revisions, none being ready.
func (s scope) unpinnedSlices(service *compact[serviceFacts], number int32) (found []sliceFacts) {
	target, isPinned := service.facts.pinnedTargets[number]
	if !isPinned {
		return nil
	}
	name := service.facts.ports[service.facts.indexOfPort(number)].name
	for _, pod := range indexed[podFacts](s.pods, inRollouts, service.namespace) {
		if !service.facts.selectsUnpinned(pod.facts) {
			continue
		}
		slice := sliceFacts{}
		if target.Type == intstr.Int {
			slice.ports = []port{{name, target.IntVal}}
		} else if i := slices.IndexFunc(pod.facts.rollout.ports, func(p port) bool { return p.name == target.StrVal }); i >= 0 {
			slice.ports = []port{{name, pod.facts.rollout.ports[i].number}}
		}
		addresses := pod.facts.addresses[:]
		// Only that of the Service's first family, which every EndpointSlice will name too.
		isOfFirstFamily := func(a netip.Addr) bool { return a.Is6() == service.facts.prefersIPv6 }
		if i := slices.IndexFunc(addresses, isOfFirstFamily); i >= 0 {
			slice.endpoints = []endpoint{{pod: pod.name, address: addresses[i]}}
		}
		found = append(found, slice)
	}
	return found
}
