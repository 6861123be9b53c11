package controller

import (
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/probe"
	"github.com/mcpadmit/mcpadmit/internal/review"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/internal/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// The functions here change only what the operator remembers. They do no I/O.

func stamp(at time.Time) *metav1.Time { return new(metav1.NewTime(at).Rfc3339Copy()) }

// absorb takes in a check that has ended.
func (t *tracked) absorb(backend *v1alpha1.MCPBackend, ended *run, now time.Time) {
	t.checked = ended.request
	if at := ended.request.requestedAt; at != "" {
		t.status.LastHandledRequestedAt = safetext.Bound(at, 256)
	}
	if ended.err == nil {
		t.absorbResult(backend, ended.result, now)
		return
	}
	if t.failure, t.unfinished = failure.From(ended.err), false; t.failingSince.IsZero() {
		t.failingSince = now
	}
	conditionsOf(backend, &t.status).setUnreachable(t.failure)
	t.planNextCheck(backend, now, true)
}

func (t *tracked) absorbResult(backend *v1alpha1.MCPBackend, result *check.Result, now time.Time) {
	status := &t.status
	t.failure, t.failingSince, t.unfinished, t.cache = nil, time.Time{}, result.Probe.Unfinished, result.Cache
	if halt := result.Probe.Status.Halt; halt != nil && result.Probe.Probed {
		t.notices = append(t.notices, haltNotice(halt))
	}
	status.ProtocolVersion, status.Server = result.Server.ProtocolVersion, nil
	if info := v1alpha1.ServerInfo(result.Server.Info); info != (v1alpha1.ServerInfo{}) {
		status.Server = &info
	}
	if status.LastSuccessTime, status.Probe = stamp(now), result.Probe.Status; result.Probe.Probed {
		status.LastProbeTime = stamp(now)
	}

	first := status.FirstSuccessTime == nil
	if !t.unfinished {
		if t.finishedGeneration = backend.Generation; first {
			status.FirstSuccessTime = stamp(now)
		}
	}
	t.adopt(backend, result.Verdict, result.Probe.Memory, result.Definition, first, now)
	conditionsOf(backend, status).setChecked(result)
	t.planNextCheck(backend, now, result.Probe.Lost)
}

// holdToSpec applies what needs no check: a stricter spec, expiry, and deny-all for want of a catalog.
func (t *tracked) holdToSpec(backend *v1alpha1.MCPBackend, next *alarm) {
	spec := &backend.Spec
	if spec.Suspend {
		t.failure, t.failingSince = nil, time.Time{}
		conditionsOf(backend, &t.status).setSuspended()
	}
	if t.catalog == nil {
		if spec.Suspend || t.failure != nil {
			t.adopt(backend, policy.Verdict{}, probe.Memory{}, t.catalog.Definitions(), false, next.now)
		}
		return
	}

	if t.appliedGeneration != backend.Generation {
		if tightened := policy.Tighten(spec, t.catalog.Verdict); !reflect.DeepEqual(tightened, t.catalog.Verdict) {
			t.adopt(backend, tightened, t.catalog.Memory, t.catalog.Definitions(), false, next.now)
		}
		t.appliedGeneration = backend.Generation
	}
	// Only a failure seen now counts: the backend may have mended while the manager was down.
	if spec.StaleAfter == nil || t.failure == nil || t.checked.generation != backend.Generation || t.catalog.Verdict.Counts().Admitted == 0 {
		return
	}
	if expiry := t.failingSince.Add(spec.StaleAfter.Duration); next.now.Before(expiry) {
		next.set(expiry)
		return
	}
	expired := rule.CatalogExpired.At("", "Checks have failed for longer than spec.staleAfter (%s).", spec.StaleAfter.Duration)
	t.adopt(backend, policy.Withhold(t.catalog.Verdict, expired, nil), t.catalog.Memory, t.catalog.Definitions(), false, next.now)
}

// adopt makes a verdict the one to publish, and notes what changed. first says that no check had finished before.
func (t *tracked) adopt(backend *v1alpha1.MCPBackend, v policy.Verdict, memory probe.Memory, definitions store.Definitions, first bool, now time.Time) {
	previous := t.catalog
	t.catalog = store.Encode(catalog.Backend{Namespace: backend.Namespace, Name: backend.Name}, v, memory, definitions, previous)
	t.appliedGeneration = backend.Generation

	var changes []v1alpha1.ToolChange
	switch {
	case t.status.FirstSuccessTime == nil: // tools that await their first probe are no news
	case first || previous == nil:
		changes = policy.Changes(nil, t.catalog.Verdict, *stamp(now))
	case previous != t.catalog:
		changes = policy.Changes(&previous.Verdict, t.catalog.Verdict, *stamp(now))
	}
	if len(changes) > 0 {
		newest := slices.Clone(changes[:min(len(changes), v1alpha1.MaxRecentChanges)])
		slices.Reverse(newest)
		recent := slices.Concat(newest, t.status.RecentChanges)
		t.status.RecentChanges = recent[:min(len(recent), v1alpha1.MaxRecentChanges)]
		t.notices = append(t.notices[max(0, len(t.notices)-maxPendingNotices):], changeNotices(changes, t.catalog.Verdict)...)
	}

	record := t.review.After(review.Step{
		Changes: changes, ApprovalRequired: backend.Spec.Approval.Required, Previous: previous, Next: t.catalog.Verdict, Listed: definitions,
	})
	if !record.Equal(t.review) {
		t.review, t.reviewPayload = record, record.Payload().Shelve()
	}
}
