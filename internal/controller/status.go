package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/metrics"
)

// heartbeat is how old lastSuccessTime may get on a quiet backend.
const heartbeat = 30 * time.Minute

// summarize brings the remembered status up to date with what was published.
func (t *tracked) summarize(backend *v1alpha1.MCPBackend, met setbacks, next *alarm) {
	describeTools(&t.status, t.catalog, met)
	ready, known := t.readiness(backend, met, next)
	if !known {
		return
	}
	if was := meta.FindStatusCondition(t.status.Conditions, v1alpha1.ConditionReady); was != nil {
		t.notices = append(t.notices, readinessNotices(was, ready.state)...)
	}
	conditionsOf(backend, &t.status).setReadiness(ready)
	t.status.ObservedGeneration = backend.Generation
}

// writeStatus writes the status if it differs, and then the Events that waited for it.
func (r *Reconciler) writeStatus(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked) error {
	stored := backend.Status
	if was, is := stored.LastSuccessTime, t.status.LastSuccessTime; was != nil && is != nil && is.Sub(was.Time) < heartbeat {
		stored.LastSuccessTime = is
	}
	if !equality.Semantic.DeepEqual(stored, t.status) {
		if err := r.updateStatus(ctx, backend, t, t.status.DeepCopy()); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	for _, n := range t.notices {
		n.record(r.events, backend)
	}
	t.notices = nil
	return nil
}

// updateStatus leaves backend as it is on failure, and as the API server has it on success.
func (r *Reconciler) updateStatus(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked, status *v1alpha1.MCPBackendStatus) error {
	updated := backend.DeepCopy()
	updated.Status = *status
	if err := r.cached.Status().Update(ctx, updated); err != nil {
		return err
	}
	*backend, t.statusVersion, t.statusWritten = *updated, updated.ResourceVersion, time.Now()
	return nil
}

// reportWriteFailure says that the catalog is behind, and nothing about a verdict that is not in force.
func (r *Reconciler) reportWriteFailure(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked, cause error) error {
	if apierrors.IsConflict(cause) || apierrors.IsAlreadyExists(cause) {
		return nil // a race, which the retry settles
	}
	failed := readiness{
		state:       state{fails, v1alpha1.ReasonWriteFailed, "The catalog is out of date: " + cause.Error() + ". Check quotas, admission policies and the manager's RBAC."},
		reconciling: v1alpha1.ReasonRetrying,
	}
	conditionsOf(backend, &t.status).setReadiness(failed)
	r.report(backend, t)

	status := backend.Status.DeepCopy()
	conditionsOf(backend, status).setReadiness(failed)
	keepProbeBrakes(status, t)
	status.Gateways = t.status.Gateways
	conditionsOf(backend, status).setExported(status.Gateways)
	if status.ObservedGeneration = backend.Generation; equality.Semantic.DeepEqual(*status, backend.Status) {
		return nil
	}
	return r.updateStatus(ctx, backend, t, status)
}

// report updates the backend's metrics.
func (r *Reconciler) report(backend *v1alpha1.MCPBackend, t *tracked) {
	snapshot := metrics.Backend{Suspended: backend.Spec.Suspend, Halted: t.status.Probe.Halt != nil, Exports: t.status.Gateways}
	if ready := meta.FindStatusCondition(t.status.Conditions, v1alpha1.ConditionReady); ready != nil {
		snapshot.Ready, snapshot.Reason = ready.Status == holds, ready.Reason
	}
	if at := t.status.LastSuccessTime; at != nil {
		snapshot.LastSuccess = at.Time
	}
	if t.catalog != nil {
		snapshot.Counts, snapshot.Exclusions = t.catalog.Verdict.Counts(), map[string]int{}
		for _, tool := range t.catalog.Verdict.Tools {
			if cause := tool.Cause(); cause != nil {
				snapshot.Exclusions[cause.Rule]++
			}
		}
	}
	r.options.Metrics.Set(t.key, snapshot)
}
