package envtest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller"
	"github.com/mcpadmit/mcpadmit/test/cluster"
)

func TestAnOperatorWithASidecarDialsNoPod(t *testing.T) {
	s := newService(t, func(options *controller.Options) { options.Sidecar = "istio-proxy" })
	server := s.addPods(strict("a", "b"), false, "v1-a")
	s.Network.Route(cluster.ServiceAddress+":80", server)
	b := s.backendAt("orders", s.URL(), "")
	status := b.expect("Ready=True", "ReplicasAgree=Unknown/PodsUnreachable", "the sidecar istio-proxy")
	s.addPods(openOnB(), true, "v2-a")
	s.await(s.gateSays("v2-a", "True/PodsUnreachable", "without a check", "istio-proxy"))
	s.must(errors.Join(equal("checkedBy", status.Replicas.CheckedBy, v1alpha1.CheckedByURL),
		equal("dialled", fmt.Sprint(s.Network.Dialled()), "["+cluster.ServiceAddress+":80]")))

	server.Set(down)
	b.recheck()
	b.expect("Reachable=False/ServerError")
}

// addPodOutsideTheService starts a gated pod that no EndpointSlice names.
func (s *service) addPodOutsideTheService(name string, handler http.Handler, labels map[string]string) {
	s.Helper()
	pod, address := cluster.NewPod(s.namespace, name), s.Network.NewAddress()
	maps.Copy(pod.Labels, labels)
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.ReadinessGate}}
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "web", ContainerPort: 8080}}
	s.Network.Route(address+":8080", s.serveInMemory(handler))
	s.must(cluster.RunPod(s.Context(), s.Client, pod, address))
}

func TestTheGateWorksBehindAServiceThatArgoRolloutsHasPinned(t *testing.T) {
	s := newService(t)
	const pin = "rollouts-pod-template-hash"
	s.kubectl("patch", "service/orders", "-p", "spec: {selector: {"+pin+": v1}, ports: [{port: 80, targetPort: web}]}")
	s.addPods(strict("a", "b"), false, "v1-a")
	b := s.backendAt("orders", s.URL(), "interval: 24h")
	b.expectAdmitted("a b")

	s.addPodOutsideTheService("bad-a", openOnB(), map[string]string{"app": "orders", pin: "bad"})
	s.addPodOutsideTheService("v2-a", strict("a", "b", "c"), map[string]string{"app": "orders", pin: "v2"})
	s.addPodOutsideTheService("other-a", strict("a", "b"), map[string]string{"app": "other", pin: "v2"})
	s.await(s.gateSays("bad-a", "False/HeaderNotEnforced"))
	s.await(s.gateSays("v2-a", "True/Passed"))
	s.expectPodEvents("other-a", "Warning ReadinessGateUncovered", "No Service selects the pod")
	s.must(b.admits("a b")())
}

func TestAGatedPodThatNoBackendCoversIsToldWhy(t *testing.T) {
	for url, want := range map[string]string{
		"http://orders.%s.svc:81/mcp": "MCPBackend b names the port 81 of Service orders",
		"http://other.%s.svc/mcp":     "No MCPBackend in this namespace names its Service",
	} {
		t.Run(url, func(t *testing.T) {
			s := newService(t)
			s.backendAt("b", fmt.Sprintf(url, s.namespace), "")
			s.addPods(plain("a"), true, "v1-a")
			s.expectPodEvents("v1-a", "Warning ReadinessGateUncovered", want)
		})
	}
}
