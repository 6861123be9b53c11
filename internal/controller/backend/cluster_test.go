package backend_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// This file stands in for a Service and its pods. A pod's revision is the part of its name before the hyphen.

func (s *simulation) addPod(name string, handler http.Handler, gated bool) {
	if s.service == nil {
		s.service, s.pods = &backend.Service{}, map[string]*mcptest.Server{}
	}
	revision, _, _ := strings.Cut(name, "-")
	s.pods[name] = mcptest.ServeInMemory(handler)
	address := netip.MustParseAddrPort(fmt.Sprint("127.0.1.1:", len(s.pods)))
	s.addresses.Store(address.String(), s.pods[name])
	s.service.Pods = append(s.service.Pods, backend.Pod{
		Name: name, UID: types.UID(name), Revision: revision, Addresses: []netip.AddrPort{address},
		Running: true, Ready: !gated, Gated: gated,
	})
}

func (s *simulation) addPods(handler http.Handler, names ...string) {
	for _, name := range names {
		s.addPod(name, handler, false)
	}
}

func (s *simulation) removePods(names ...string) {
	s.service.Pods = slices.DeleteFunc(s.service.Pods, func(pod backend.Pod) bool {
		return slices.Contains(names, pod.Name)
	})
}

func (s *simulation) pod(name string) *backend.Pod {
	return &s.service.Pods[slices.IndexFunc(s.service.Pods, func(pod backend.Pod) bool { return pod.Name == name })]
}

func (s *simulation) stopPods() {
	for _, server := range s.pods {
		server.Stop()
	}
}

// writeGates makes the pods ready that are let in, and reports whether there were any.
func (s *simulation) writeGates() (opened bool) {
	for _, gate := range s.state.Wanted.Gates {
		pod := s.pod(gate.Pod)
		pod.Held = !gate.Open
		if gate.Open {
			pod.Gated, pod.Ready, opened = false, true, true
			s.events = append(s.events, gate.Reason+" "+gate.Pod+" to "+s.admitted())
		}
	}
	return opened
}

// expectGate takes "open", "undecided", or the reason for which the pod is held.
func (s *simulation) expectGate(pod, want string) {
	s.Helper()
	got := "undecided"
	if i := slices.IndexFunc(s.state.Wanted.Gates, func(gate backend.Gate) bool { return gate.Pod == pod }); i >= 0 {
		got = s.state.Wanted.Gates[i].Reason
	} else if !s.pod(pod).Gated {
		got = "open"
	}
	s.expect("the gate of "+pod, got, want)
}

// requestsTo counts those that pods with a prefix have got.
func (s *simulation) requestsTo(prefix, method string) (count int) {
	for name, server := range s.pods {
		if strings.HasPrefix(name, prefix) {
			count += len(server.Requests(method))
		}
	}
	return count
}

func (s *simulation) expectInMessage(conditionType, text string) {
	s.Helper()
	message := meta.FindStatusCondition(s.object.Status.Conditions, conditionType).Message
	s.expect(message+" has "+text, strings.Contains(message, text), true)
}

// expectExports takes what gateways were allowed after settle, in order.
func (s *simulation) expectExports(names ...string) {
	s.Helper()
	s.expect("exports", strings.Join(s.exports[1:], ", "), strings.Join(names, ", "))
}

func (s *simulation) isLetIn(pod string) bool {
	return slices.ContainsFunc(s.state.Wanted.Gates, func(gate backend.Gate) bool {
		return gate.Pod == pod && gate.Open
	})
}
