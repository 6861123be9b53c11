package discovery

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
)

// compact is what the cache keeps of an object. Nearly all pods of a cluster are no MCP
// servers, and even an emptied corev1.Pod takes over a kilobyte. It is never changed once made.
type compact[T any] struct {
	namespace, name, resourceVersion string
	facts                            T
}

func (c *compact[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: c.namespace, Name: c.name, ResourceVersion: c.resourceVersion}
}

func (c *compact[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (c *compact[T]) DeepCopyObject() runtime.Object   { return c }

func compactOf[T any](object metav1.Object, facts T) runtime.Object {
	return &compact[T]{unique.Make(object.GetNamespace()).Value(), object.GetName(), object.GetResourceVersion(), facts}
}

// toCompact leaves alone what is compact already.
func toCompact(object runtime.Object) runtime.Object {
	switch o := object.(type) {
	case *corev1.Pod:
		return compactOf(o, podFactsOf(o))
	case *corev1.Service:
		return compactOf(o, serviceFactsOf(o))
	case *discoveryv1.EndpointSlice:
		return compactOf(o, sliceFactsOf(o))
	}
	return object
}

type podFacts struct {
	uid      types.UID
	created  int64
	revision string
	restarts int32
	// addresses has one for each IP family.
	addresses [2]netip.Addr
	// running is true if its containers are ready, and it is not terminating.
	running, terminating bool
	// gate is nil unless the pod has our readiness gate.
	gate *GateCondition
	// rollout is nil unless it also belongs to an Argo Rollout.
	rollout *rolloutPod
}

// GateCondition is the condition of our readiness gate on a pod. Its zero value is one that is not set.
type GateCondition struct {
	Status          corev1.ConditionStatus
	Reason, Message string
}

func podFactsOf(pod *corev1.Pod) podFacts {
	facts := podFacts{uid: pod.UID, created: pod.CreationTimestamp.Unix(), revision: revisionOf(pod)}
	phase := pod.Status.Phase
	facts.terminating = pod.DeletionTimestamp != nil || phase == corev1.PodFailed || phase == corev1.PodSucceeded
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		facts.restarts += container.RestartCount
	}
	for i, ip := range pod.Status.PodIPs[:min(len(pod.Status.PodIPs), len(facts.addresses))] {
		facts.addresses[i], _ = netip.ParseAddr(ip.IP) // an invalid one matches no endpoint
	}
	if slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: v1alpha1.ReadinessGate}) {
		facts.gate = &GateCondition{}
		facts.rollout = rolloutPodOf(pod)
	}
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type == corev1.ContainersReady, c.Type == corev1.PodReady:
			facts.running = facts.running || c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		case c.Type == v1alpha1.ReadinessGate && facts.gate != nil:
			facts.gate = &GateCondition{c.Status, c.Reason, c.Message}
		}
	}
	return facts
}

// revisionOf names the pod's controller, its revision and the images that run.
// A pod that no controller has made is like no other.
func revisionOf(pod *corev1.Pod) string {
	template := cmp.Or(pod.Labels[appsv1.ControllerRevisionHashLabelKey],
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	name, owner := pod.Name, pod.UID
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		name, owner = controller.Name, controller.UID
	} else if template != "" {
		name, owner = template, "" // its controller has left it behind
	}
	parts := []string{string(owner), template}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		parts = append(parts, container.Name+"="+container.ImageID)
	}
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return unique.Make(fmt.Sprintf("%.253s@%x", name, sum[:6])).Value()
}

type serviceFacts struct {
	selectsPods, headless bool
	prefersIPv6           bool
	isMCPServer           bool
	ports                 []port
	// selector is without the pin of Argo Rollouts. As text, it takes a tenth of the memory.
	selector string
	// pinnedTargets holds the target of each port by its number. It is nil unless the Service has such a pin.
	pinnedTargets map[int32]intstr.IntOrString
}

type port struct {
	name   string
	number int32
}

// SelectsPods reports whether a Service leads to pods of its namespace. Any other can be pointed at any address.
func SelectsPods(service *corev1.Service) bool {
	return service.Spec.Type != corev1.ServiceTypeExternalName && len(service.Spec.Selector) > 0
}

func serviceFactsOf(service *corev1.Service) serviceFacts {
	spec := service.Spec
	facts := serviceFacts{
		selectsPods:   SelectsPods(service),
		headless:      spec.ClusterIP == corev1.ClusterIPNone,
		prefersIPv6:   len(spec.IPFamilies) > 0 && spec.IPFamilies[0] == corev1.IPv6Protocol,
		isMCPServer:   isMarked(service),
		selector:      labels.Set(mcpservice.Unpinned(spec.Selector)).String(),
		pinnedTargets: pinnedTargetsOf(service),
	}
	for _, p := range spec.Ports {
		if p.Protocol == corev1.ProtocolTCP {
			facts.ports = append(facts.ports, port{p.Name, p.Port})
		}
	}
	return facts
}

type sliceFacts struct {
	service   string
	ports     []port
	endpoints []endpoint
}

type endpoint struct {
	// pod is empty unless the endpoint refers to a pod of the slice's namespace.
	pod     string
	address netip.Addr
	ready   bool
}

func sliceFactsOf(slice *discoveryv1.EndpointSlice) sliceFacts {
	facts := sliceFacts{
		service: slice.Labels[discoveryv1.LabelServiceName], endpoints: make([]endpoint, 0, len(slice.Endpoints)),
	}
	for _, p := range slice.Ports {
		if p.Port != nil && p.Name != nil && p.Protocol != nil && *p.Protocol == corev1.ProtocolTCP {
			facts.ports = append(facts.ports, port{*p.Name, *p.Port})
		}
	}
	for _, e := range slice.Endpoints {
		if len(e.Addresses) == 0 {
			continue
		}
		kept := endpoint{ready: e.Conditions.Ready == nil || *e.Conditions.Ready}
		kept.address, _ = netip.ParseAddr(e.Addresses[0]) // no consumer looks at the others
		if ref := e.TargetRef; ref != nil && ref.Kind == "Pod" &&
			(ref.Namespace == "" || ref.Namespace == slice.Namespace) {
			kept.pod = ref.Name
		}
		facts.endpoints = append(facts.endpoints, kept)
	}
	return facts
}
