package publish

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// EmptyOrphan empties a catalog whose backend is gone or is being deleted, since no policy would reach it again.
// Deleting it would not do: a pod that has mounted a ConfigMap keeps its files.
func (p *Publisher) EmptyOrphan(ctx context.Context, backend client.ObjectKey) error {
	key := client.ObjectKey{Namespace: backend.Namespace, Name: catalog.ConfigMapName(backend.Name)}
	if p.cachedMetadata(ctx, key) == nil {
		return nil
	}
	// The cache may lag, or the backend may be another shard's.
	object := &v1alpha1.MCPBackend{}
	err := p.Live.Get(ctx, backend, object)
	if client.IgnoreNotFound(err) != nil || err == nil && object.DeletionTimestamp.IsZero() {
		return err
	}
	configMap := &corev1.ConfigMap{}
	if err := p.Live.Get(ctx, key, configMap); err != nil {
		return err
	}

	found := payloadOf(configMap)
	memory := evidence.Memory{SuspectedRuns: suspectedRunsIn(found)}
	if !store.Fits(catalog.Backend(backend), policy.Verdict{}, memory) { // only forged ones are that large
		memory = evidence.Memory{}
	}
	empty := policy.Verdict{ContentRules: store.ClosedContent()}
	_, payload := store.Encode(catalog.Backend(backend), empty, memory, store.NoDefinitions)
	if !found.IsCatalog() || found.Equal(payload) {
		return nil
	}
	return save(ctx, p.Cached, configMap, payload)
}

// suspectedRunsIn returns the tools that may have run, which must outlast a restore that brings the catalog
// before its backend.
func suspectedRunsIn(payload store.Payload) *evidence.SuspectedRuns {
	if !payload.IsIntact() {
		return nil
	}
	decoded, err := store.Decode(payload)
	if err != nil {
		return nil
	}
	return decoded.Memory.SuspectedRuns
}
