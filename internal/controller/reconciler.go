// Package controller connects the cluster to the packages that do the work.
//
// A reconcile never waits on a backend. It has a check started in the background, and the
// check's end brings another reconcile, which publishes the outcome.
package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/clusterpolicy"
	"github.com/mcpadmit/mcpadmit/internal/controller/managedguard"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/controller/status"
)

// reconcile returns when to come back, or zero to wait for an event.
func (r *Reconciler) reconcile(
	ctx context.Context, object *v1alpha1.MCPBackend, policies []*policy.Cluster, e *entry,
) (time.Time, error) {
	now := time.Now()
	p := policy.For(object).Under(policies, policy.BackendOf(object), now)
	outcomes, release := e.worker.Take(p)
	defer release()
	input := backend.Input{Policy: p, Service: r.services.Lookup(object), Outcomes: outcomes, Now: now}
	output, err := e.step(ctx, object, input)
	if err != nil {
		return time.Time{}, err
	}
	again := backend.Earliest(output.StepAt, e.worker.Schedule(&object.Spec, output.Next, now))
	if e.state.Wanted.Catalog == nil {
		r.exportMetrics(object, e.state, object.Status)
		return again, nil // the first check is under way
	}

	// The order matters: the status never tells of an exclusion before the catalog has made it.
	published := e.publisher.Publish(ctx, object, e.state.Wanted, output)
	if errors.Is(published.Catalog, publish.ErrAppeared) || errors.Is(published.Review, publish.ErrAppeared) {
		return again, publish.ErrAppeared
	}
	e.exports = r.exporter.Sync(ctx, object, e.exports, e.state.Allowance(p, now), now) // even if the catalog is stuck
	if isRace(published.Catalog) {
		return again, published.Catalog
	}
	// A catalog that is stuck must not keep pods from starting.
	r.gates.Set(client.ObjectKeyFromObject(object), e.state.Wanted.Gates)
	if e.defersStatus(p) {
		return now, nil
	}
	again = backend.Earliest(again, e.verifyGateways(object, p, &r.claims, now))
	written := status.Written{
		Catalog: published.Catalog, Review: published.Review, Gateways: e.exports.Statuses,
		Verify: e.verification.Statuses,
	}
	server := managedguard.Server{
		Report:      e.state.Report,
		PodSelector: func(url string) (map[string]string, bool) { return r.services.PodSelector(object.Namespace, url) },
	}
	written.Guard, written.GuardReady = r.guards.Follow(object, p, server)
	built := status.Build(object.Status, e.state, p, written, now)
	r.exportMetrics(object, e.state, built.Status)
	if err := r.writeStatus(ctx, object, e, p, built); err != nil {
		return again, err
	}

	retryAt := e.retryAt(published.Catalog != nil || published.Review != nil || e.exports.NeedsRetry, p, now)
	return backend.Earliest(again, retryAt, e.exports.SettlesAt, built.RebuildAt), nil
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	object := &v1alpha1.MCPBackend{}
	err := r.cached.Get(ctx, req.NamespacedName, object)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if err != nil || !object.DeletionTimestamp.IsZero() {
		policies, _ := r.policies.For(req.Namespace)
		return reconcile.Result{}, client.IgnoreNotFound(r.remove(ctx, req.NamespacedName, object, policies))
	}
	policies, isKnown, err := r.policies.ForBackend(ctx, object)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !isKnown {
		return reconcile.Result{RequeueAfter: clusterpolicy.TargetLifetime}, nil // a watch usually ends the wait
	}
	e, err := r.entryOf(ctx, object)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if e.cacheLags(object) {
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	}

	again, err := r.reconcile(ctx, object, policies, e)
	e.saw(object)
	switch {
	case errors.Is(err, publish.ErrAppeared):
		r.forget(req.NamespacedName)
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	case isRace(err):
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	case err != nil || again.IsZero():
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{
		RequeueAfter: max(time.Until(again), time.Millisecond), Priority: new(int(backend.PriorityRoutine)),
	}, nil
}

// remove handles a backend that is being deleted, or is gone. In that case object is empty.
func (r *Reconciler) remove(
	ctx context.Context, key types.NamespacedName, object *v1alpha1.MCPBackend, policies []*policy.Cluster,
) error {
	r.forget(key)
	if !slices.ContainsFunc(policies, (*policy.Cluster).IsEnforced) {
		return r.finalize(ctx, object)
	}
	if err := r.newPublisher().EmptyOrphan(ctx, key); client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := r.finalize(ctx, object); err != nil || len(object.Finalizers) == 0 {
		return err
	}
	// Somebody else's finalizer keeps the object, so its status must say what became of the catalog.
	object.Status = status.Terminating(object, time.Now())
	return r.cached.Status().Update(ctx, object)
}

// isRace reports an error that reading again settles.
func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
