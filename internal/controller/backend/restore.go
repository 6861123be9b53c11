package backend

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Stored is what the cluster holds of a backend.
type Stored struct {
	Status v1alpha1.MCPBackendStatus
	// Catalog matches the digest in the status. If the status has no digest, it matches only its own.
	Catalog *store.Catalog
	// Tampered holds if there was, or should have been, a catalog that is neither.
	Tampered bool
	Record   review.Record
	// Review is nil if there is no such ConfigMap.
	Review *store.CompressedPayload
}

// Restore returns the state to start from. It is the only reader of what earlier processes have stored.
func Restore(id catalog.Backend, stored Stored) State {
	status := stored.Status
	s := State{id: id, Wanted: Wanted{Catalog: stored.Catalog, Review: stored.Review, record: stored.Record}}
	s.Report = Report{
		LastSuccess: timeOf(status.LastSuccessTime), LastProbe: timeOf(status.LastProbeTime),
		HandledRequestedAt: status.LastHandledRequestedAt, RecentChanges: status.RecentChanges,
		Server: wire.Server{ProtocolVersion: status.ProtocolVersion},
	}
	if status.Server != nil {
		s.Report.Server.Info = wire.Implementation(*status.Server)
	}
	s.paused, s.lastListed = true, s.Report.LastSuccess
	s.served = policy.Request{Revision: policy.Revision{Generation: max(status.ObservedGeneration, 0)}, RequestedAt: status.LastHandledRequestedAt}
	if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReachable); c != nil && c.Status == metav1.ConditionFalse {
		s.outageSince = c.LastTransitionTime.Time
	}
	if r := status.Replicas; r != nil && r.CheckedBy == v1alpha1.CheckedByURL && meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionReplicasAgree) {
		s.balancer = afterRestart()
	}

	var memory evidence.Memory
	if stored.Catalog != nil {
		memory = stored.Catalog.Memory
	}
	if status.ProtocolVersion == "" && len(memory.Outcomes) > 0 {
		s.Report.Server.ProtocolVersion = wire.ModernVersion // no other is probed
	}
	switch {
	case stored.Catalog != nil && status.Catalog != nil:
		s.Report.FirstSuccess = timeOf(status.FirstSuccessTime)
		s.recovery.underWay = status.FirstSuccessTime == nil && status.LastSuccessTime != nil
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		if v1alpha1.IsPublished(ready) {
			s.Report.Settled = policy.Revision{Generation: ready.ObservedGeneration}
		}
	case stored.Catalog != nil:
		s.Wanted.Unconfirmed, s.News.Recovery = true, Adopted
		status.Probe.RoundStartTime = nil // so that all is probed again
	case stored.Tampered:
		s.News.Recovery, s.recovery.underWay = Emptied, true
		fallthrough
	default:
		status.Probe.RoundStartTime = nil
	}
	s.ledger = evidence.Restore(memory, status.Probe)
	s.Report.Probe = s.ledger.Status()
	return s
}

// recovery puts off the first good check after the catalog was lost. The exports still
// allow what it had, and with nothing to compare, a starting server or a few 503s would empty them.
type recovery struct {
	underWay    bool
	firstListed time.Time
}

// confirmAt returns when a second listing would confirm the first, or zero if none is needed.
func (r recovery) confirmAt(p *policy.Policy, lastListed time.Time) time.Time {
	at := r.firstListed.Add(lossWindow(p))
	if r.firstListed.IsZero() || !lastListed.Before(at) {
		return time.Time{}
	}
	return at
}

func (r recovery) isOver(p *policy.Policy, renewal evidence.Renewal, lastListed time.Time) bool {
	awaitsProbes := renewal.Unproven && lastListed.Sub(r.firstListed) < evidence.Grace(p)
	return !r.underWay || r.confirmAt(p, lastListed).IsZero() && !awaitsProbes
}

func timeOf(at *metav1.Time) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.Time
}
