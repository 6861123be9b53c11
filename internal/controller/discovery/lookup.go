package discovery

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
)

// serviceOf returns the Service and the port that a backend's URL names, if that is in the backend's namespace.
func (c *Cache) serviceOf(object *v1alpha1.MCPBackend) (name string, port int32, ok bool) {
	target, err := egress.ParseURL(string(object.Spec.URL))
	if err != nil {
		return "", 0, false
	}
	name, namespace, isService := mcpservice.SplitHost(target.Hostname(), c.clusterDomain)
	number, err := strconv.ParseUint(egress.Port(target), 10, 16)
	return name, int32(number), isService && namespace == object.Namespace && err == nil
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
	var endpointSlices []sliceFacts
	for _, slice := range scope.slicesBy(byService, object.Namespace+"/"+name) {
		endpointSlices = append(endpointSlices, slice.facts)
	}
	return resolve(service.facts, number, endpointSlices, func(name string) *compact[podFacts] {
		return get[podFacts](scope.pods, object.Namespace, name)
	})
}

func (s scope) slicesBy(index, value string) []*compact[sliceFacts] {
	objects, _ := s.slices.GetIndexer().ByIndex(index, value) // the index exists
	found := make([]*compact[sliceFacts], len(objects))
	for i, object := range objects {
		found[i], _ = object.(*compact[sliceFacts])
	}
	return found
}

// resolve returns the pods to which a port of a Service leads, or nil if it has no such port.
func resolve(
	service serviceFacts, number int32, endpointSlices []sliceFacts, podNamed func(string) *compact[podFacts],
) *backend.Service {
	i := slices.IndexFunc(service.ports, func(p port) bool { return p.number == number })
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

// servicesOf returns the Services that have a pod among their endpoints.
func (s scope) servicesOf(namespace, pod string) (services []string) {
	for _, slice := range s.slicesBy(toolscache.NamespaceIndex, namespace) {
		if slices.ContainsFunc(slice.facts.endpoints, func(e endpoint) bool { return e.pod == pod }) &&
			!slices.Contains(services, slice.facts.service) {
			services = append(services, slice.facts.service)
		}
	}
	return services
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

// GatedPod is a pod whose readiness gate is not open.
type GatedPod struct {
	UID             types.UID
	ResourceVersion string
	Condition       GateCondition
	// TargetIDs has an entry for every backend that leads to the pod.
	TargetIDs map[types.NamespacedName]string
}

// GatedPod returns nil unless the pod exists, and waits for its readiness gate.
func (c *Cache) GatedPod(ctx context.Context, key types.NamespacedName) *GatedPod {
	scope, isWatched := c.scopeOf(key.Namespace)
	if !isWatched {
		return nil
	}
	found := get[podFacts](scope.pods, key.Namespace, key.Name)
	if found == nil || !found.facts.isGated() {
		return nil
	}
	pod := &GatedPod{
		UID: found.facts.uid, ResourceVersion: found.resourceVersion, Condition: *found.facts.gate,
		TargetIDs: map[types.NamespacedName]string{},
	}
	for _, object := range c.backendsOf(ctx, key.Namespace, scope.servicesOf(key.Namespace, key.Name)) {
		service := c.Lookup(&object)
		if service == nil || !object.DeletionTimestamp.IsZero() {
			continue
		}
		if i := slices.IndexFunc(service.Pods, func(other backend.Pod) bool { return other.Name == key.Name }); i >= 0 {
			pod.TargetIDs[client.ObjectKeyFromObject(&object)] = service.Pods[i].Target().ID
		}
	}
	return pod
}
