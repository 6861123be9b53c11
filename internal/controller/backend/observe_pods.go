package backend

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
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

	// Running is true if its containers are ready and it is not terminating, and Ready if it also gets traffic.
	Running, Ready, Terminating bool
	// Gated is true if it has our readiness gate, and that is not open. Held is true if the gate has been set to False.
	Gated, Held bool
}

// Target is where a check goes. The zero value is the URL.
type Target struct {
	// ID changes when the pod restarts.
	ID        string
	Pod       string
	Addresses []netip.AddrPort
	// Serves is true if it gets traffic, so that its announcements matter.
	Serves bool
}

// Target returns where the pod's checks go.
func (p Pod) Target() Target {
	return Target{ID: fmt.Sprint(p.UID, p.Revision, p.Restarts, p.Addresses), Pod: p.Name, Addresses: p.Addresses}
}

// role is what a replica means for the verdict.
type role int

const (
	// unused is the role of a pod that is not running, and of the URL while pods answer.
	unused role = iota
	// candidate is checked, but gets no traffic yet, and so changes no verdict.
	candidate
	// serving gets traffic, has got it a moment ago, or is about to be let in whatever its check shows.
	serving
	// leaving has served, and is terminating or restarting. Its list still counts, and it is not checked.
	leaving
)

// notePods brings the replicas in line with the Service, which may be nil.
func (o *observation) notePods(service *Service) {
	o.hasService = service != nil
	service = cmp.Or(service, &Service{})
	o.unknownEndpoints = service.UnknownEndpoints
	known := make(map[types.UID]replica, len(o.pods))
	for _, r := range o.pods {
		known[r.pod.UID] = r
	}
	before := o.countingTargets()

	pods := slices.Clone(service.Pods)
	for i, pod := range pods {
		if !pod.Running {
			pods[i].Revision = known[pod.UID].pod.Revision // a container that is down has no image ID
		}
	}
	o.noteHeld(pods)
	isExempt := o.exemption(pods)
	o.pods = make([]replica, len(pods))
	for i, pod := range pods {
		o.pods[i] = known[pod.UID].following(pod, pod.Ready || isExempt(pod), doubtWindow(o.policy), o.now)
	}
	if !o.ended.hasListed {
		o.resumeTurns()
	}
	o.fallBackToURL()
	if o.usesURL() && !slices.Equal(before, o.countingTargets()) {
		o.url.polls.askedIn = o.step // where pods cannot be reached, it alone can show what has changed
	}
	o.forgetUnusedCohorts()
	o.noteMissing()
}

// resumeTurns continues the turns at the probes after a restart. They go from the newest pod to the oldest.
func (o *observation) resumeTurns() {
	hasHadTurn := map[string]bool{}
	for i, r := range o.pods {
		revision := r.pod.Revision
		hasHadTurn[revision] = hasHadTurn[revision] || o.restored[revision].ProbedPod == r.pod.Name
		if hasHadTurn[revision] {
			o.pods[i].probedAt = o.now
		}
	}
}

// noteHeld remembers the revisions whose pods are held back, and for a while those whose pods were.
func (o *observation) noteHeld(pods []Pod) {
	held := map[string]time.Time{}
	for revision, goneSince := range o.held {
		goneSince = Earliest(goneSince, o.now)
		if o.now.Sub(goneSince) < comebackTime {
			held[revision] = goneSince
		}
	}
	for _, pod := range pods {
		if pod.Held {
			held[pod.Revision] = time.Time{}
		}
	}
	o.held = held
}

func (f *facts) wasHeld(revision string) bool {
	_, isHeld := f.held[revision]
	return isHeld
}

func (o *observation) countingTargets() (ids []string) {
	for _, r := range o.pods {
		if r.counts() {
			ids = append(ids, r.target.ID)
		}
	}
	return ids
}

// exemption returns a test for the gated pods that are let in whatever their check shows, because holding them
// would prevent no loss, or cause an outage. The catalog must reflect such a pod first.
func (o *observation) exemption(pods []Pod) func(Pod) bool {
	ready := map[string]bool{}
	isSomePodDown := false
	for _, pod := range pods {
		if pod.Ready {
			ready[pod.Revision] = true
		}
		isSomePodDown = isSomePodDown || !pod.Gated && !pod.Terminating
	}
	o.noneReadySince = Earliest(o.noneReadySince, o.now)
	if len(ready) > 0 {
		o.noneReadySince = time.Time{}
	}
	return func(pod Pod) bool {
		// A pod that is held has waited beside older ones. If those are gone, their replacements may be on the way.
		mayComeBack := (isSomePodDown || o.wasHeld(pod.Revision)) && o.now.Before(o.noneReadySince.Add(comebackTime))
		return pod.Running && pod.Gated && (ready[pod.Revision] || len(ready) == 0 && !mayComeBack)
	}
}

// following returns the replica for a pod's new state.
// One that has served counts for a while longer, so that a restart changes no verdict.
func (r replica) following(pod Pod, getsTraffic bool, linger time.Duration, now time.Time) replica {
	target := pod.Target()
	if pod.Running && target.ID != r.target.ID {
		restarted := replica{role: r.role, leavesAt: r.leavesAt, target: target}
		restarted.blame, restarted.silentSince = r.blame, r.silentSince
		restarted.rechecks.lastAt = r.rechecks.lastAt
		if pod.Revision == r.pod.Revision {
			restarted.list, restarted.cohort = r.list, r.cohort
		}
		r = restarted
	}
	r.pod = pod

	if getsTraffic {
		r.role, r.leavesAt = serving, time.Time{}
		return r
	}
	if r.counts() && r.leavesAt.IsZero() && !pod.Gated { // one that is still gated has never served
		r.leavesAt = now.Add(linger)
	}
	lingers := now.Before(r.leavesAt)
	switch {
	case lingers && pod.Running:
		r.role = serving
	case lingers:
		r.role, r.blame.failedAs = leaving, ""
	case pod.Running:
		r.role, r.leavesAt = candidate, time.Time{}
	default:
		r.blame.failedAs = ""
		return replica{
			pod: pod, blame: r.blame,
			failingSince: Earliest(r.failingSince, now), silentSince: Earliest(r.silentSince, now),
		}
	}
	return r
}

// fallBackToURL has the URL checked while no pod answers at its own address.
func (o *observation) fallBackToURL() {
	if !o.has(func(r *replica) bool { return !r.isURL() && r.role == serving && r.failure == nil }) {
		o.url.role = serving
	}
}
