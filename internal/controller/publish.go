package controller

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/review"
	"github.com/mcpadmit/mcpadmit/internal/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// setbacks are the problems of publishing that leave the rest of a reconcile to go on.
type setbacks struct {
	catalogConflict bool
	review          error
}

func (s setbacks) any() bool { return s.catalogConflict || s.review != nil }

// publish writes the ConfigMaps.
func (r *Reconciler) publish(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked) (setbacks, error) {
	var met setbacks
	// First, since it takes over definitions that the catalog is about to lose. But it must not hold up an exclusion.
	if t.reviewPayload != nil {
		labels := map[string]string{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy}
		met.review = r.ensure(ctx, backend, review.ConfigMapName(backend.Name), &t.reviewMap, t.reviewPayload, labels)
	}

	if err := r.announceDigest(ctx, backend, t); err != nil {
		return met, err
	}
	name := catalog.ConfigMapName(backend.Name)
	labels := map[string]string{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy, catalog.Label: "true"}
	switch err := r.ensure(ctx, backend, name, &t.catalogMap, t.catalog.Shelved, labels); {
	case errors.Is(err, errNotOurs):
		met.catalogConflict, t.status.Catalog = true, nil
	case err != nil:
		return met, fmt.Errorf("writing ConfigMap %s: %w", name, err)
	default:
		t.status.Catalog = &v1alpha1.CatalogStatus{Name: name, Digest: v1alpha1.Digest(t.catalog.Digest)}
	}
	return met, nil
}

// announceDigest vouches for the next catalog before it replaces a trusted one. Otherwise a crash
// between the ConfigMap and the status would leave neither trusted, and an outage would then empty it.
func (r *Reconciler) announceDigest(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked) error {
	next, inCluster := v1alpha1.Digest(t.catalog.Digest), t.status.Catalog
	if stored := backend.Status.Catalog; inCluster == nil || inCluster.Digest == next || stored != nil && stored.NextDigest == next {
		return nil
	}
	status := backend.Status.DeepCopy()
	status.Catalog = &v1alpha1.CatalogStatus{Name: inCluster.Name, Digest: inCluster.Digest, NextDigest: next}
	keepProbeBrakes(status, t)
	return r.updateStatus(ctx, backend, t, status)
}

// keepProbeBrakes copies what must survive a crash even though the rest of the status is not ready to be written.
func keepProbeBrakes(status *v1alpha1.MCPBackendStatus, t *tracked) {
	brakes := t.status.Probe.DeepCopy()
	if status.Probe.Halt, status.Probe.Resting = brakes.Halt, brakes.Resting; brakes.Halt != nil || len(brakes.Resting) > 0 {
		status.Probe.Request = brakes.Request
	}
}

// restore fills a new memory from the cluster, trusting the catalog only if the status vouches for it.
func (r *Reconciler) restore(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked) error {
	if t.restored {
		return nil
	}
	t.status = *backend.Status.DeepCopy()
	if t.status.Catalog != nil {
		if err := r.restoreCatalog(ctx, backend, t); err != nil {
			return err
		}
	}
	if t.catalog == nil {
		if t.status.Catalog != nil {
			t.notices = append(t.notices, notice{warning: true, reason: "CatalogNotTrusted",
				note: "The catalog was edited or deleted while the manager was down. It is replaced by what the next check admits: nothing, if that check fails."})
		}
		// The verdicts are gone, so all must be probed again.
		t.status.Catalog, t.status.Probe.Subject = nil, ""
	}
	if err := r.restoreReview(ctx, backend, t); err != nil {
		return err
	}

	if c := meta.FindStatusCondition(t.status.Conditions, v1alpha1.ConditionReachable); c != nil && c.Status == metav1.ConditionFalse {
		t.failingSince = c.LastTransitionTime.Time
	}
	if c := meta.FindStatusCondition(t.status.Conditions, v1alpha1.ConditionReady); c != nil && c.Status == metav1.ConditionTrue && t.catalog != nil {
		t.finishedGeneration = c.ObservedGeneration
	}
	t.restored = true
	return nil
}

func (r *Reconciler) restoreCatalog(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked) error {
	configMap, err := r.readOwned(ctx, backend, catalog.ConfigMapName(backend.Name))
	if configMap == nil {
		return ignoreNotOurs(err)
	}
	payload := payloadOf(configMap)
	if !payload.VouchedFor(t.status.Catalog) {
		// The cache may lack the last write of the previous leader.
		fresh := &v1alpha1.MCPBackend{}
		if err := r.live.Get(ctx, t.key, fresh); err != nil {
			return err
		}
		if t.status = fresh.Status; fresh.UID != t.uid || !payload.VouchedFor(t.status.Catalog) {
			return nil
		}
	}
	if t.catalog, err = store.Decode(payload); err != nil {
		log.FromContext(ctx).Error(err, "The catalog cannot be read, and will be replaced")
		return nil
	}
	t.status.Catalog = &v1alpha1.CatalogStatus{Name: configMap.Name, Digest: v1alpha1.Digest(t.catalog.Digest)}
	if t.catalogMap.holds = t.catalog.Shelved; configMap.Labels[catalog.Label] == "true" {
		t.catalogMap.version = configMap.ResourceVersion
	}
	return nil
}

func (r *Reconciler) restoreReview(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked) error {
	name := review.ConfigMapName(backend.Name)
	if len(t.status.RecentChanges) == 0 && r.cachedMetadata(ctx, client.ObjectKey{Namespace: backend.Namespace, Name: name}) == nil {
		return nil // most backends have none
	}
	configMap, err := r.readOwned(ctx, backend, name)
	if configMap == nil {
		return ignoreNotOurs(err)
	}
	payload := payloadOf(configMap)
	t.reviewPayload = payload.Shelve()
	t.reviewMap = ownedMap{version: configMap.ResourceVersion, holds: t.reviewPayload}
	if t.review, err = review.Decode(payload); err != nil {
		log.FromContext(ctx).Error(err, "The review record cannot be read, and will be replaced")
		t.reviewPayload = t.review.After(review.Step{}).Payload().Shelve()
	}
	return nil
}

func ignoreNotOurs(err error) error {
	if errors.Is(err, errNotOurs) {
		return nil
	}
	return err
}
