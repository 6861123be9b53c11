package publish

import (
	"sync"

	"github.com/klauspost/compress/zstd"
	"k8s.io/utils/lru"

	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// Budget bounds a Cache, in compressed bytes.
type Budget struct {
	// Copies is for backends whose definitions can all be read back from the catalog.
	Copies int
	// Originals is for the others, whose definitions would have to be listed again.
	Originals int
}

// DefaultBudget has room for the copies of about 100 usual backends, and for the originals of thousands.
var DefaultBudget = Budget{Copies: 1 << 20, Originals: 48 << 20}

// Cache keeps the definitions and the review records of all backends, compressed, within a budget.
// What it has dropped is read back from the ConfigMaps, or listed again.
type Cache struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder

	mutex             sync.Mutex
	copies, originals *shelf
}

// kept is what the cache has of one backend. Either part may be missing.
type kept struct {
	definitions packedDefinitions
	review      store.Payload
	// hasOriginals is true if the catalog lacks some of the definitions.
	hasOriginals bool
}

func (k kept) size() int { return len(k.definitions.content) + k.review.Size() }

// NewCache returns an empty cache.
func NewCache(budget Budget) *Cache {
	c := &Cache{copies: newShelf(budget.Copies), originals: newShelf(budget.Originals)}
	// These fail only for invalid options. Each concurrent use would cost more than 1 MiB of tables.
	c.encoder, _ = zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128<<10), zstd.WithEncoderConcurrency(1))
	c.decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	return c
}

func (c *Cache) get(owner *Publisher) kept {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	value, isOriginal := c.originals.Get(owner)
	if !isOriginal {
		value, _ = c.copies.Get(owner)
	}
	found, _ := value.(kept)
	return found
}

func (c *Cache) set(owner *Publisher, k kept) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.copies.Remove(owner)
	c.originals.Remove(owner)
	if k.hasOriginals {
		c.originals.add(owner, k)
	} else {
		c.copies.add(owner, k)
	}
}

// shelf drops what was used longest ago, once it is over its budget.
type shelf struct {
	*lru.Cache
	budget, used int
}

func newShelf(budget int) *shelf {
	s := &shelf{budget: budget}
	s.Cache = lru.NewWithEvictionFunc(0, func(_ lru.Key, value any) {
		dropped, _ := value.(kept)
		s.used -= dropped.size()
	})
	return s
}

func (s *shelf) add(owner *Publisher, k kept) {
	if k.size() == 0 || k.size() > s.budget {
		return
	}
	s.Add(owner, k)
	s.used += k.size()
	for s.used > s.budget {
		s.RemoveOldest()
	}
}
