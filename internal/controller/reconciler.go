// Package controller reads the cluster, has backends checked, and writes catalogs, exports and status.
//
// A reconcile never waits on a backend. It starts a check in the background, and the
// check's end brings another reconcile, which publishes the outcome.
package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/slots"
)

// Reconciler reconciles MCPBackends.
type Reconciler struct {
	options Options
	// cached also writes. It holds backends, and the metadata of what the operator wrote.
	cached     client.Client
	live       client.Reader
	cache      cache.Cache
	events     events.EventRecorder
	controller controller.Controller
	queue      queue

	background *background
	// Edits and announcements have slots of their own, so that no backlog delays them.
	slots, editSlots *slots.Pool
	largeListings    []chan struct{}

	mutex    sync.Mutex
	backends map[types.NamespacedName]*tracked
	// watched holds the exported kinds that have a watch.
	watched map[string]bool
}

// cacheLag is how soon to look again when the cache is behind a write.
const cacheLag, maxCacheLag = 20 * time.Millisecond, 10 * time.Second

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	backend := &v1alpha1.MCPBackend{}
	if err := r.cached.Get(ctx, req.NamespacedName, backend); err != nil {
		if apierrors.IsNotFound(err) {
			r.forget(req.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if !backend.DeletionTimestamp.IsZero() {
		r.forget(req.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(r.finalize(ctx, backend))
	}

	t := r.track(backend)
	// Not for ever, in case the API server was restored to an earlier state.
	if isOlder(backend.ResourceVersion, t.statusVersion) && time.Since(t.statusWritten) < maxCacheLag {
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	}
	wait, err := r.reconcile(ctx, backend, t)
	switch {
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: wait, Priority: new(priorityRoutine)}, nil
}

func isOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// reconcile returns how long to wait before the next one, or 0 for an event.
func (r *Reconciler) reconcile(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked) (time.Duration, error) {
	if err := r.restore(ctx, backend, t); err != nil {
		return 0, err
	}
	now := time.Now()
	next := alarm{now: now}

	if ended := t.takeEndedCheck(backend); ended != nil {
		defer func() {
			ended.release()
			r.options.Metrics.ObservePhase("publish", time.Since(now))
		}()
		t.absorb(backend, ended, now)
		r.followStream(backend, t, ended)
	}
	t.holdToSpec(backend, &next)
	r.schedule(backend, t, &next)
	if t.catalog == nil {
		r.report(backend, t)
		return next.wait(), nil // the first check is under way
	}

	// The order matters: status never tells of an exclusion before the catalog has made it.
	met, err := r.publish(ctx, backend, t)
	exported := r.export(ctx, backend, t, &next) // a catalog that is stuck must not keep an exclusion from gateways
	if err != nil {
		return 0, errors.Join(err, r.reportWriteFailure(ctx, backend, t, err))
	}
	t.retryWrites(backend, met.any() || !exported, &next)
	t.summarize(backend, met, &next)
	if err := r.writeStatus(ctx, backend, t); err != nil {
		return 0, err
	}
	r.report(backend, t)
	return next.wait(), nil
}

// alarm keeps the earliest time at which anything is due.
type alarm struct{ now, at time.Time }

func (a *alarm) set(at time.Time) {
	if a.at.IsZero() || at.Before(a.at) {
		a.at = at
	}
}

func (a *alarm) wait() time.Duration {
	if a.at.IsZero() {
		return 0
	}
	return max(time.Until(a.at), time.Millisecond)
}
