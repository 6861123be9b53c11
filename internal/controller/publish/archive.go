package publish

import (
	"context"
	"errors"
	"sync"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// archive gives one step the definitions and the review record of its backend: from the cache, or else from the
// cluster. It reads each ConfigMap once at most, and only if it is asked for something that the cache lacks.
type archive struct {
	publisher *Publisher
	cached    store.Definitions
	// These read from the cluster at their first call.
	catalog func() store.Definitions
	record  func() review.Record
	history func() review.History
	// catalogDigest is that of the catalog that the cluster is known to hold, or "".
	catalogDigest string

	// readBack holds the definitions that came from the cluster, by digest.
	readBack map[string][]byte
	err      error
}

func (p *Publisher) open(ctx context.Context, object *v1alpha1.MCPBackend) *archive {
	a := &archive{publisher: p, cached: p.Cache.unpack(p.Cache.get(p).definitions), readBack: map[string][]byte{}}
	catalogName := catalog.ConfigMapName(object.Name)
	if p.untouched(ctx, object, catalogName, p.catalog) != nil {
		a.catalogDigest = p.catalog.content
	}
	a.catalog = sync.OnceValue(func() store.Definitions {
		payload, err := p.readPayload(ctx, object, catalogName, p.catalog)
		a.err = errors.Join(a.err, err)
		if !payload.IsIntact() {
			return store.NoDefinitions
		}
		return payload.Definitions()
	})
	a.record = sync.OnceValue(func() review.Record {
		payload, err := p.reviewPayload(ctx, object)
		a.err = errors.Join(a.err, err)
		record, _ := review.Decode(payload) // one that is missing or cannot be read starts again
		return record
	})
	a.history = sync.OnceValue(func() review.History {
		history, _ := a.record().History()
		return history
	})
	return a
}

// HasCatalog implements backend.Archive.
func (a *archive) HasCatalog(digest string) bool { return digest == a.catalogDigest }

// Record implements backend.Archive.
func (a *archive) Record() review.Record { return a.record() }

// Definition implements backend.Archive. Others can edit the ConfigMaps, so each definition is checked by its digest.
func (a *archive) Definition(tool *rule.Tool) []byte {
	if definition := a.atHand(tool); definition != nil {
		return definition
	}
	definition := a.catalog()(tool)
	if definition == nil {
		definition = a.record().PendingOf(tool)
	}
	if definition == nil {
		definition = a.record().LastAdmittedOf(tool)
	}
	if definition == nil {
		definition = a.history().Tools[tool.Item()].Definition(tool.Digest)
	}
	a.readBack[tool.Digest] = definition
	return definition
}

func (a *archive) atHand(tool *rule.Tool) []byte {
	if definition := a.cached(tool); definition != nil {
		return definition
	}
	return a.readBack[tool.Digest]
}

// keep has the cache hold the definitions that a state may come to need, as far as they are at hand.
func (a *archive) keep(s *backend.State, outcomes []*backend.Outcome) {
	p := a.publisher
	k := p.Cache.get(p)
	tools, wanted := distinct(s.Tools())
	hasMore := backend.HasListing(outcomes) || len(a.readBack) > 0
	if k.definitions.wanted != wanted || k.definitions.isPartial && hasMore {
		k.definitions = p.Cache.pack(tools, wanted, backend.ListedIn(outcomes).Or(a.atHand))
	}
	c := s.Wanted.Catalog
	k.hasOriginals = c == nil || c.LacksDefinitions() ||
		int(c.Verdict.Counts().InService()+c.Verdict.ContentCounts().InService()) < len(tools)
	p.Cache.set(p, k)
}

// readPayload returns an empty payload if the backend has no such ConfigMap.
func (p *Publisher) readPayload(
	ctx context.Context, object *v1alpha1.MCPBackend, name string, k known,
) (store.Payload, error) {
	configMap, err := p.find(ctx, object, name, k.version != "")
	if configMap == nil {
		return store.Payload{}, err
	}
	return payloadOf(configMap), nil
}

// reviewPayload returns what the review ConfigMap should hold, which is nothing if there is no record.
func (p *Publisher) reviewPayload(ctx context.Context, object *v1alpha1.MCPBackend) (store.Payload, error) {
	if p.unwrittenReview != nil {
		return *p.unwrittenReview, nil
	}
	if payload := p.Cache.get(p).review; payload.Size() > 0 {
		return payload, nil
	}
	return p.readPayload(ctx, object, review.ConfigMapName(object.Name), p.review)
}

func (p *Publisher) keepReview(payload store.Payload) {
	k := p.Cache.get(p)
	k.review = payload
	p.Cache.set(p, k)
}

// Forget frees what the cache holds of the backend.
func (p *Publisher) Forget() { p.Cache.set(p, kept{}) }
