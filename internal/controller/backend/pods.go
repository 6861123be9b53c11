package backend

import (
	"fmt"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
)

// Service is what the cluster says of the Service that a backend's URL names.
type Service struct {
	// Pods are sorted, the oldest first.
	Pods []Pod
	// UnknownEndpoints counts the ready addresses that no pod of the namespace has. They are never dialled.
	UnknownEndpoints int
}

// Pod is one pod of a Service.
type Pod struct {
	Name string
	UID  types.UID
	// Revision is the same for pods with the same controller revision and image IDs.
	Revision  string
	Restarts  int32
	Addresses []netip.AddrPort

	// Running holds if its containers are ready and it is not terminating, and Ready if it also gets traffic.
	Running, Ready bool
	// Gated holds if it has our readiness gate, and that is not open.
	Gated bool
}

// Target is where a check goes. The zero value is the URL.
type Target struct {
	// ID changes when the pod restarts.
	ID        string
	Pod       string
	Addresses []netip.AddrPort
	// Serves holds if it gets traffic, so that its announcements matter.
	Serves bool
}

// Target returns where the pod's checks go.
func (p Pod) Target() Target {
	return Target{ID: fmt.Sprint(p.UID, p.Revision, p.Restarts, p.Addresses), Pod: p.Name, Addresses: p.Addresses}
}

// role is what a replica means for the verdict.
type role int

const (
	// unused is the role of the URL while pods answer.
	unused role = iota
	// candidate is checked, but gets no traffic yet, and so changes no verdict.
	candidate
	// serving gets traffic, has got it a moment ago, or is about to be let in whatever its check shows.
	serving
	// leaving has served, and is terminating or restarting. Its list still counts, and it is not checked.
	leaving
)

// takePods brings the replicas in line with the Service, which may be nil. It reports whether that may change the verdict.
func (s *State) takePods(p *policy.Policy, service *Service, now time.Time) (changed bool) {
	s.hasService = service != nil
	if service == nil {
		service = &Service{}
	}
	changed = s.unknownEndpoints != service.UnknownEndpoints
	s.unknownEndpoints = service.UnknownEndpoints

	readyRevisions := map[string]bool{}
	for _, pod := range service.Pods {
		if pod.Ready {
			readyRevisions[pod.Revision] = true
		}
	}
	known := map[types.UID]replica{}
	for _, r := range s.pods {
		known[r.pod.UID] = r
	}
	var pods []replica
	for _, pod := range service.Pods {
		before := known[pod.UID]
		// The gate lets these in whatever their check shows, so the catalog must reflect them first.
		isExempt := pod.Running && pod.Gated && (len(readyRevisions) == 0 || readyRevisions[pod.Revision])
		r := before.following(pod, pod.Ready || isExempt, lossWindow(p), now)
		if r.role == unused {
			continue
		}
		delete(known, pod.UID)
		hasMoved := r.role != before.role || r.target.ID != before.target.ID
		changed = changed || hasMoved && (r.affectsVerdict() || before.affectsVerdict())
		pods = append(pods, r)
	}
	for _, gone := range known {
		changed = changed || gone.affectsVerdict()
	}
	s.pods = pods
	return changed
}

// following returns the replica for a pod's new state. One that has served counts for a while longer, so that a restart changes no verdict.
func (r replica) following(pod Pod, getsTraffic bool, linger time.Duration, now time.Time) replica {
	target := pod.Target()
	if pod.Running && target.ID != r.target.ID {
		restarted := replica{role: r.role, leavesAt: r.leavesAt, target: target}
		if pod.Revision == r.pod.Revision {
			restarted.list, restarted.cohort = r.list, r.cohort
		}
		r = restarted
	}
	if !pod.Running {
		pod.Revision = r.pod.Revision // a container that is down has no image ID
	}
	r.pod = pod

	if getsTraffic {
		r.role, r.leavesAt = serving, time.Time{}
		return r
	}
	if r.affectsVerdict() && r.leavesAt.IsZero() && !pod.Gated { // one that is still gated has never served
		r.leavesAt = now.Add(linger)
	}
	switch lingers := now.Before(r.leavesAt); {
	case lingers && pod.Running:
		r.role = serving
	case lingers:
		r.role = leaving
	case pod.Running:
		r.role, r.leavesAt = candidate, time.Time{}
	default:
		r.role = unused
	}
	return r
}
