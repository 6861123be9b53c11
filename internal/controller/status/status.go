// Package status builds a backend's status and Events, from its state and from what was written. It does no I/O.
package status

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Written is how the writes of one reconcile went.
type Written struct {
	// Catalog and Review are the errors of writing those ConfigMaps, if any.
	Catalog, Review error
	Gateways        []v1alpha1.GatewayStatus
	// Verify is what gateways were seen to serve.
	Verify []v1alpha1.VerificationStatus
	// Guard is nil unless the operator runs one. GuardReady is zero while the last condition still stands.
	Guard      *v1alpha1.GuardStatus
	GuardReady metav1.Condition
}

// Result is the status to store, and the Events that follow once it is stored.
type Result struct {
	Status v1alpha1.MCPBackendStatus
	Events []Event
	// ChangeEvents are about the changes of tools. They do not wait for the status.
	ChangeEvents []Event
	// ReportedNews is true if the Events cover State.News, so that the caller can clear it.
	ReportedNews bool
	// RebuildAt, unless zero, is when the status changes by the passing of time.
	RebuildAt time.Time
}

type builder struct {
	Result
	state  backend.State
	policy *policy.Policy
	now    time.Time
}

// Build returns the status that follows the stored one. The state must have a catalog.
func Build(stored v1alpha1.MCPBackendStatus, s backend.State, p *policy.Policy, written Written, now time.Time) Result {
	b := &builder{Result: Result{Status: *stored.DeepCopy()}, state: s, policy: p, now: now}
	b.setSigns()
	b.setGuard(written.Guard, written.GuardReady)
	conflict := errors.Is(written.Catalog, store.ErrNotOurs)
	if written.Catalog != nil && !conflict {
		// Report only that the catalog is out of date. The new verdict is not in force, so the status must not show it.
		b.setExported(written.Gateways)
		b.setGatewayVerified(written.Verify)
		b.setReadiness(writeFailed(written.Catalog))
		return b.Result
	}

	b.setReport()
	b.setReplicas()
	describeTools(&b.Status, s.Wanted.Catalog, p.Warnings, written.Review)
	b.Status.Catalog = nil
	c := s.Wanted.Catalog
	if !conflict && !s.Wanted.Unconfirmed {
		b.Status.Catalog = &v1alpha1.CatalogStatus{
			Name: catalog.ConfigMapName(c.Backend.Name), Digest: v1alpha1.Digest(c.Digest),
		}
	}
	b.addNewsEvents()
	b.setCheckConditions()
	b.setExported(written.Gateways)
	b.setGatewayVerified(written.Verify)
	if ready, known := b.readiness(conflict); known {
		b.setReadiness(ready)
	}
	return b.Result
}

// Terminating returns the status of a backend that is being deleted, and whose catalog has been emptied.
func Terminating(object *v1alpha1.MCPBackend, now time.Time) v1alpha1.MCPBackendStatus {
	stored := object.Status.DeepCopy()
	b := &builder{policy: policy.For(object), now: now}
	b.Status = v1alpha1.MCPBackendStatus{Tools: &v1alpha1.ToolCounts{}, Gateways: stored.Gateways, Probe: stored.Probe}
	if ready := meta.FindStatusCondition(stored.Conditions, v1alpha1.ConditionReady); ready != nil {
		b.Status.Conditions = []metav1.Condition{*ready}
	}
	b.setReadiness(readiness{state: state{statusFalse, v1alpha1.ReasonTerminating,
		"The backend is being deleted, and waits for a finalizer. Because an MCPPolicy is enforced, " +
			"its catalog was emptied. Gateway objects with the deletion policy Retain are unchanged."}})
	return b.Status
}

// setSigns records that a tool may have run, which must survive a restart whatever else is written.
func (b *builder) setSigns() {
	stored, current := &b.Status.Probe, b.state.Report.Probe.DeepCopy()
	b.addMayHaveRunEvents(*stored, *current)
	stored.Halt, stored.Quarantined, stored.Resting = current.Halt, current.Quarantined, current.Resting
	if current.Halt != nil || len(current.Quarantined)+len(current.Resting) > 0 {
		stored.Request = current.Request
	}
}

func (b *builder) setReport() {
	report, status := b.state.Report, &b.Status
	status.ProtocolVersion, status.Server = report.Server.ProtocolVersion, nil
	if info := v1alpha1.ServerInfo(report.Server.Info); info != (v1alpha1.ServerInfo{}) {
		status.Server = &info
	}
	status.FirstSuccessTime, status.LastSuccessTime, status.LastProbeTime = stamp(report.FirstSuccess),
		stamp(report.LastSuccess), stamp(report.LastProbe)
	status.LastHandledRequestedAt = report.HandledRequestedAt
	status.RecentChanges = report.RecentChanges
	status.Policies = report.Policies[:min(len(report.Policies), v1alpha1.MaxStatusEntries)]
	status.Probe = *report.Probe.DeepCopy()
}

// stamp returns nil for the zero time.
func stamp(at time.Time) *metav1.Time {
	if at.IsZero() {
		return nil
	}
	return new(metav1.NewTime(at).Rfc3339Copy())
}

// heartbeat is how old lastSuccessTime may get on a quiet backend. After a restart, maxCatalogAge goes by it.
func heartbeat(p *policy.Policy) time.Duration {
	const usual = 30 * time.Minute
	if limit, ok := p.MaxCatalogAge(); ok {
		return min(usual, limit.Age/4)
	}
	return usual
}

// NeedsWrite reports whether a status differs from the stored one by more than a recent lastSuccessTime.
func NeedsWrite(stored, built v1alpha1.MCPBackendStatus, p *policy.Policy) bool {
	was, is := stored.LastSuccessTime, built.LastSuccessTime
	// While evidence runs out, a restart must know for how long listings have succeeded.
	failing := built.Probe.FailingSince
	runsOut := failing != nil && was != nil && was.Sub(failing.Time) < evidence.MaxGrace
	if was != nil && is != nil && is.Sub(was.Time) < heartbeat(p) && !runsOut {
		stored.LastSuccessTime = is
	}
	return !equality.Semantic.DeepEqual(stored, built)
}
