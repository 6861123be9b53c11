package publish

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Restore reads what earlier processes stored for a backend. It may refresh object.
func (p *Publisher) Restore(ctx context.Context, object *v1alpha1.MCPBackend) (backend.Stored, error) {
	var stored backend.Stored
	if err := p.restoreCatalog(ctx, object, &stored); err != nil {
		return stored, err
	}
	stored.Status = *object.Status.DeepCopy()
	return stored, p.restoreReview(ctx, object, &stored)
}

// find returns nil if the backend has no such ConfigMap. Unless one is expected, the cache's word is enough.
func (p *Publisher) find(
	ctx context.Context, object *v1alpha1.MCPBackend, name string, expected bool,
) (*corev1.ConfigMap, error) {
	if !expected && p.cachedMetadata(ctx, client.ObjectKey{Namespace: object.Namespace, Name: name}) == nil {
		return nil, nil
	}
	configMap, err := p.read(ctx, object, name)
	if errors.Is(err, store.ErrNotOurs) {
		return nil, nil
	}
	return configMap, err
}

func (p *Publisher) restoreCatalog(ctx context.Context, object *v1alpha1.MCPBackend, stored *backend.Stored) error {
	configMap, err := p.find(ctx, object, catalog.ConfigMapName(object.Name), object.Status.Catalog != nil)
	if configMap == nil {
		stored.Tampered = object.Status.Catalog != nil
		return err
	}
	p.catalog.seen = true
	payload := payloadOf(configMap)
	matchesStatus := payload.MatchesStatus(object.Status.Catalog)
	if !matchesStatus {
		// The cache may lack the last write of the previous leader.
		fresh := &v1alpha1.MCPBackend{}
		if err := p.Live.Get(ctx, client.ObjectKeyFromObject(object), fresh); err != nil {
			return err
		}
		if fresh.UID == object.UID {
			*object = *fresh
			matchesStatus = payload.MatchesStatus(object.Status.Catalog)
		}
	}

	stored.Tampered = true
	if !matchesStatus && (object.Status.Catalog != nil || !payload.IsIntact()) {
		return nil
	}
	found, err := store.Decode(payload)
	if err != nil {
		log.FromContext(ctx).Error(err, "The catalog cannot be read, and will be replaced")
		return nil
	}
	if found.Backend.Name != object.Name { // a restore may change the namespace, but not the name
		return nil
	}
	stored.Catalog, stored.Tampered = found, false
	p.catalog.content = found.Digest
	tools, wanted := distinct(found.Verdict.AllServed())
	p.Cache.set(p, kept{definitions: p.Cache.pack(tools, wanted, payload.Definitions())})
	if metav1.IsControlledBy(configMap, object) && configMap.Labels[catalog.Label] == "true" {
		p.catalog.version = configMap.ResourceVersion
	}
	if matchesStatus {
		p.trusted = v1alpha1.Digest(found.Digest)
	}
	return nil
}

func (p *Publisher) restoreReview(ctx context.Context, object *v1alpha1.MCPBackend, stored *backend.Stored) error {
	configMap, err := p.find(ctx, object, review.ConfigMapName(object.Name), len(object.Status.RecentChanges) > 0)
	if configMap == nil {
		return err
	}
	payload := payloadOf(configMap)
	p.keepReview(payload)
	p.review = known{seen: true, content: payload.Hash()}
	if metav1.IsControlledBy(configMap, object) {
		p.review.version = configMap.ResourceVersion
	}
	stored.Record, err = review.Decode(payload)
	if err != nil {
		log.FromContext(ctx).Error(err, "The review record cannot be read, and will be replaced")
		p.unwrittenReview = new(stored.Record.Payload())
	}
	return nil
}
