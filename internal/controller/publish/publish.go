// Package publish writes a backend's ConfigMaps, with the digest handshake, and reads them back after a restart.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// The verb delete is for a ConfigMap that was made immutable, and for adopting one where
// OwnerReferencesPermissionEnforcement is on.
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update;delete

// Publisher writes the ConfigMaps of one backend, and remembers what is in them.
type Publisher struct {
	// Cached also writes. It holds only the metadata of ConfigMaps.
	Cached client.Client
	Live   client.Reader
	Cache  *Cache

	catalog, review known
	// unwrittenReview is a record that the cluster lacks, so the cache must not drop it.
	unwrittenReview *store.Payload
	// trusted is the digest of the catalog in the cluster, if the operator wrote it or found that digest in the status.
	trusted v1alpha1.Digest
}

// ErrAppeared says that a ConfigMap came back from a backup after Restore had looked. Start again from Restore.
var ErrAppeared = errors.New("a restored ConfigMap has appeared")

// Result holds the errors of writing each ConfigMap. Neither holds up the other.
type Result struct {
	Catalog, Review error
}

// Publish writes what differs. The handshake may update object's status.
func (p *Publisher) Publish(
	ctx context.Context, object *v1alpha1.MCPBackend, wanted backend.Wanted, output backend.Output,
) Result {
	var result Result
	// First, since it takes over definitions that the catalog is about to lose, and holds the history of the change.
	result.Review = p.publishReview(ctx, object, output.Review)
	result.Catalog = p.publishCatalog(ctx, object, wanted, output.Catalog)
	return result
}

// publishReview writes a changed record, or else repairs the ConfigMap if someone else has touched it.
func (p *Publisher) publishReview(ctx context.Context, object *v1alpha1.MCPBackend, changed *store.Payload) error {
	name := review.ConfigMapName(object.Name)
	p.unwrittenReview = cmp.Or(changed, p.unwrittenReview)
	if p.unwrittenReview == nil && (!p.review.seen || p.untouched(ctx, object, name, p.review) != nil) {
		return nil
	}
	payload, err := p.reviewPayload(ctx, object)
	if err != nil || payload.Size() == 0 {
		return err
	}
	labels := map[string]string{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy}
	err = p.ensure(ctx, object, &p.review, target{
		name: name, payload: payload, content: payload.Hash(), labels: labels,
	})
	if err == nil {
		p.unwrittenReview = nil
		p.keepReview(payload)
	}
	return err
}

// publishCatalog takes nil for a payload that the cluster holds already.
func (p *Publisher) publishCatalog(
	ctx context.Context, object *v1alpha1.MCPBackend, wanted backend.Wanted, payload *store.Payload,
) error {
	digest := v1alpha1.Digest(wanted.Catalog.Digest)
	if err := p.announce(ctx, object, digest); err != nil {
		return err
	}
	if payload != nil {
		configMap := target{
			name: catalog.ConfigMapName(object.Name), payload: *payload, content: wanted.Catalog.Digest,
			labels:           map[string]string{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy, catalog.Label: "true"},
			replacesCatalogs: wanted.Enforced,
		}
		if err := p.ensure(ctx, object, &p.catalog, configMap); err != nil {
			return fmt.Errorf("writing ConfigMap %s: %w", configMap.name, err)
		}
	}
	if !wanted.Unconfirmed {
		p.trusted = digest
	}
	return nil
}

// announce puts the next catalog's digest in the status before it replaces a trusted one. Otherwise a crash
// between the ConfigMap and the status would look like tampering, and the catalog would be emptied.
func (p *Publisher) announce(ctx context.Context, object *v1alpha1.MCPBackend, next v1alpha1.Digest) error {
	stored := object.Status.Catalog
	if p.trusted == "" || p.trusted == next || stored == nil || stored.NextDigest == next {
		return nil
	}
	updated := object.DeepCopy()
	updated.Status.Catalog = &v1alpha1.CatalogStatus{Name: stored.Name, Digest: p.trusted, NextDigest: next}
	if err := p.Cached.Status().Update(ctx, updated); err != nil {
		return err
	}
	*object = *updated
	return nil
}
