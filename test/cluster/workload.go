package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// PodNetwork leads made-up addresses to servers on loopback, and refuses all others. The zero value is ready.
type PodNetwork struct {
	mutex   sync.Mutex
	servers map[string]*mcptest.Server
	dialled []string
	last    netip.Addr
}

// Route leads an address and port to a server.
func (n *PodNetwork) Route(address string, server *mcptest.Server) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.servers == nil {
		n.servers = map[string]*mcptest.Server{}
	}
	n.servers[address] = server
}

// NewAddress returns an IPv4 address that no pod has.
func (n *PodNetwork) NewAddress() string {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if !n.last.IsValid() {
		n.last = netip.MustParseAddr("10.244.0.0")
	}
	n.last = n.last.Next()
	return n.last.String()
}

// Dialled returns every address that was asked for, once.
func (n *PodNetwork) Dialled() []string {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(n.dialled)))
}

// ServiceAddress is where every name resolves to.
const ServiceAddress = "10.96.0.1"

// LookupNetIP implements egress.Resolver.
func (n *PodNetwork) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(ServiceAddress)}, nil
}

// Network returns the way out for a manager.
func (n *PodNetwork) Network() egress.Network {
	return egress.Network{Resolver: n, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		n.mutex.Lock()
		server := n.servers[address]
		n.dialled = append(n.dialled, address)
		n.mutex.Unlock()
		if server == nil {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		return server.Dial(ctx, network, address)
	}}
}

// Workload does for one Service what the kubelet and the EndpointSlice controller would.
// The Service has the port 80, named "mcp", which leads to 8080.
type Workload struct {
	Client          client.Client
	Network         *PodNetwork
	Namespace, Name string

	pods []string
}

// URL is that of the Service.
func (w *Workload) URL() string { return fmt.Sprintf("http://%s.%s.svc/mcp", w.Name, w.Namespace) }

// CreateService creates it without pods.
func (w *Workload) CreateService(ctx context.Context) error {
	return w.Client.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": w.Name}, Ports: []corev1.ServicePort{{Name: "mcp", Port: 80}},
		},
	})
}

// NewPod returns a pod that has not been created. Its revision is the part of its name before the last hyphen.
func NewPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Labels: map[string]string{
				"pod-template-hash": name[:strings.LastIndex(name, "-")],
			},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "server", Image: "server"}}},
	}
}

// RunPod creates a pod, and gives it its addresses and ready containers.
func RunPod(ctx context.Context, c client.Client, pod *corev1.Pod, addresses ...string) error {
	if err := c.Create(ctx, pod); err != nil {
		return err
	}
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, addresses[0]
	for _, address := range addresses {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address})
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "server", Image: "server", ImageID: "server@sha256:1", Ready: true},
	}
	return c.Status().Update(ctx, pod)
}

// AddPod starts a pod that leads to a server. Call Sync to put it in the Service.
func (w *Workload) AddPod(ctx context.Context, name string, server *mcptest.Server, gated bool) error {
	pod, address := NewPod(w.Namespace, name), w.Network.NewAddress()
	if gated {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.ReadinessGate}}
	}
	w.Network.Route(address+":8080", server)
	w.pods = append(w.pods, name)
	return RunPod(ctx, w.Client, pod, address)
}

// RemovePods takes pods out of the Service, and deletes them.
func (w *Workload) RemovePods(ctx context.Context, names ...string) error {
	w.pods = slices.DeleteFunc(w.pods, func(name string) bool { return slices.Contains(names, name) })
	err := w.Sync(ctx)
	for _, name := range names {
		err = errors.Join(err, w.Client.Delete(ctx, NewPod(w.Namespace, name)))
	}
	return err
}

// GateOf returns the condition of a pod's readiness gate, or the zero value.
func GateOf(pod *corev1.Pod) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == v1alpha1.ReadinessGate
	}); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// Sync writes the EndpointSlice. A pod is ready in it unless its gate is not open.
func (w *Workload) Sync(ctx context.Context) error {
	slice := NewSlice(w.Namespace, w.Name, w.Name, discoveryv1.AddressTypeIPv4, map[string]int32{"mcp": 8080})
	for _, name := range w.pods {
		pod := &corev1.Pod{}
		if err := w.Client.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: name}, pod); err != nil {
			return err
		}
		isReady := len(pod.Spec.ReadinessGates) == 0 || GateOf(pod).Status == corev1.ConditionTrue
		slice.Endpoints = append(slice.Endpoints, NewEndpoint(name, pod.Status.PodIP, isReady))
	}
	err := w.Client.Update(ctx, slice.DeepCopy())
	if client.IgnoreNotFound(err) == nil && err != nil {
		return w.Client.Create(ctx, slice)
	}
	return err
}

// NewSlice returns an EndpointSlice without endpoints.
func NewSlice(
	namespace, name, service string, family discoveryv1.AddressType, ports map[string]int32,
) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: service},
		}, AddressType: family,
	}
	for name, number := range ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: new(name), Port: new(number)})
	}
	return slice
}

// NewEndpoint returns the endpoint of a pod.
func NewEndpoint(pod, address string, ready bool) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{
		Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(ready)},
		TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: pod},
	}
}
