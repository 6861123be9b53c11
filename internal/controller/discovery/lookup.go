package discovery

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
)

// serviceOf returns the Service and the port that a backend's URL names, if that is in the backend's namespace.
func (c *Cache) serviceOf(object *v1alpha1.MCPBackend) (name string, port int32, ok bool) {
	return c.serviceAt(object.Namespace, string(object.Spec.URL))
}

func (c *Cache) serviceAt(ownNamespace, url string) (name string, port int32, ok bool) {
	target, err := egress.ParseURL(url)
	if err != nil {
		return "", 0, false
	}
	name, namespace, isService := mcpservice.SplitHost(target.Hostname(), c.clusterDomain)
	number, err := strconv.ParseUint(egress.Port(target), 10, 16)
	return name, int32(number), isService && namespace == ownNamespace && err == nil
}

// PodSelector returns the labels of the pods behind a URL, of any revision, and whether that names a Service
// of the namespace. They are nil for a Service that may lead anywhere.
func (c *Cache) PodSelector(namespace, url string) (selector map[string]string, isKnown bool) {
	name, _, isService := c.serviceAt(namespace, url)
	scope, isWatched := c.scopeOf(namespace)
	if !isService || !isWatched {
		return nil, false
	}
	service := get[serviceFacts](scope.services, namespace, name)
	if service == nil || !service.facts.selectsPods {
		return nil, service != nil
	}
	return service.facts.podSelector(), true
}

// Lookup returns the pods behind a backend's URL.
// It returns nil unless that names a port of a Service with a selector, in the backend's namespace.
func (c *Cache) Lookup(object *v1alpha1.MCPBackend) *backend.Service {
	name, number, isService := c.serviceOf(object)
	scope, isWatched := c.scopeOf(object.Namespace)
	if !isService || !isWatched {
		return nil
	}
	service := get[serviceFacts](scope.services, object.Namespace, name)
	if service == nil || !service.facts.selectsPods {
		return nil
	}
	endpointSlices := scope.unpinnedSlices(service, number)
	for _, slice := range indexed[sliceFacts](scope.slices, byService, object.Namespace+"/"+name) {
		endpointSlices = append(endpointSlices, slice.facts)
	}
	return resolve(service.facts, number, endpointSlices, func(name string) *compact[podFacts] {
		return get[podFacts](scope.pods, object.Namespace, name)
	})
}

func (f serviceFacts) indexOfPort(number int32) int {
	return slices.IndexFunc(f.ports, func(p port) bool { return p.number == number })
}

// resolve returns the pods to which a port of a Service leads, or nil if it has no such port.
func resolve(
	service serviceFacts, number int32, endpointSlices []sliceFacts, podNamed func(string) *compact[podFacts],
) *backend.Service {
	i := service.indexOfPort(number)
	if i < 0 && !service.headless {
		return nil
	}
	resolved, created := &backend.Service{}, map[string]int64{}
	pods := map[string]backend.Pod{}
	for _, slice := range endpointSlices {
		// The name of a headless Service resolves to its pods, so nothing translates the port.
		targetPort := number
		if !service.headless {
			j := slices.IndexFunc(slice.ports, func(p port) bool { return p.name == service.ports[i].name })
			if j < 0 {
				continue
			}
			targetPort = slice.ports[j].number
		}
		for _, e := range slice.endpoints {
			found := podNamed(e.pod)
			if found == nil || !e.address.IsValid() || !slices.Contains(found.facts.addresses[:], e.address) {
				if e.ready {
					resolved.UnknownEndpoints++
				}
				continue
			}
			pod, isKnown := pods[e.pod]
			if !isKnown {
				pod = podOf(found)
			}
			pod.Ready = pod.Ready || pod.Running && e.ready
			pod.Addresses = append(pod.Addresses,
				netip.AddrPortFrom(e.address, uint16(targetPort))) //nolint:gosec // the API server has validated it
			pods[e.pod], created[e.pod] = pod, found.facts.created
		}
	}

	for _, pod := range pods {
		slices.SortFunc(pod.Addresses, netip.AddrPort.Compare) // IPv4 first
		pod.Addresses = slices.Compact(pod.Addresses)
		if service.prefersIPv6 {
			slices.Reverse(pod.Addresses)
		}
		resolved.Pods = append(resolved.Pods, pod)
	}
	slices.SortFunc(resolved.Pods, func(a, b backend.Pod) int {
		return cmp.Or(cmp.Compare(created[a.Name], created[b.Name]), cmp.Compare(a.Name, b.Name))
	})
	return resolved
}

func podOf(pod *compact[podFacts]) backend.Pod {
	facts := pod.facts
	return backend.Pod{
		Name: pod.name, UID: facts.uid, Revision: facts.revision, Restarts: facts.restarts,
		Running: facts.running, Terminating: facts.terminating,
		Gated: facts.isGated(), Held: facts.gate != nil && facts.gate.Status == corev1.ConditionFalse,
	}
}

func (f podFacts) isGated() bool { return f.gate != nil && f.gate.Status != "True" }

// servicesOf returns the Services that have a pod among their endpoints, or would but for their pin.
func (s scope) servicesOf(pod *compact[podFacts]) (services []string) {
	for _, slice := range indexed[sliceFacts](s.slices, toolscache.NamespaceIndex, pod.namespace) {
		if slices.ContainsFunc(slice.facts.endpoints, func(e endpoint) bool { return e.pod == pod.name }) {
			services = append(services, slice.facts.service)
		}
	}
	for _, service := range indexed[serviceFacts](s.services, inRollouts, pod.namespace) {
		if service.facts.selectsUnpinned(pod.facts) {
			services = append(services, service.name)
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

// backendsOf returns the backends whose URLs name one of the Services. They must not be changed.
func (c *Cache) backendsOf(ctx context.Context, namespace string, services []string) (backends []v1alpha1.MCPBackend) {
	for _, service := range services {
		list := &v1alpha1.MCPBackendList{}
		// It fails only while the manager stops.
		if c.backends.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{byService: service},
			client.UnsafeDisableDeepCopy) == nil {
			backends = append(backends, list.Items...)
		}
	}
	return backends
}
