package publish

import (
	"bytes"
	"hash/maphash"
	"iter"
	"sync"

	"github.com/klauspost/compress/zstd"
	"k8s.io/utils/lru"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// CacheBudget is enough for the definitions of several thousand usual backends.
const CacheBudget = 64 << 20

// Cache keeps the definitions and the review records of all backends, compressed, within a budget in bytes.
// What it has dropped is read back from the ConfigMaps, or listed again.
type Cache struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder

	mutex        sync.Mutex
	budget, used int
	entries      *lru.Cache
}

// kept is what the cache has of one backend. Either part may be missing.
type kept struct {
	definitions packedDefinitions
	review      store.Payload
}

func (k kept) size() int { return len(k.definitions.content) + k.review.Size() }

// NewCache returns a cache that drops what was used longest ago.
func NewCache(budget int) *Cache {
	c := &Cache{budget: budget}
	// These fail only for invalid options. Each concurrent use has tables of its own.
	c.encoder, _ = zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128<<10), zstd.WithEncoderConcurrency(2))
	c.decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(2))
	c.entries = lru.NewWithEvictionFunc(0, func(_ lru.Key, value any) {
		dropped, _ := value.(kept)
		c.used -= dropped.size()
	})
	return c
}

func (c *Cache) get(owner *Publisher) kept {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	value, _ := c.entries.Get(owner)
	found, _ := value.(kept)
	return found
}

func (c *Cache) set(owner *Publisher, k kept) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.entries.Remove(owner)
	if k.size() == 0 {
		return
	}
	c.entries.Add(owner, k)
	c.used += k.size()
	for c.used > c.budget {
		c.entries.RemoveOldest()
	}
}

// maxPackedBytes bounds the definitions of one backend before compression. A catalog cannot hold as many.
const maxPackedBytes = 8 << 20

// packedDefinitions holds lines of a digest, a space and a canonical form, which has no line break.
type packedDefinitions struct {
	content []byte
	// wanted identifies the digests that were asked for, and isPartial is true if some were not at hand.
	wanted    uint64
	isPartial bool
}

var digestSeed = maphash.MakeSeed()

// distinct returns one tool for each digest, and a hash of the digests that does not depend on their order.
func distinct(all iter.Seq[*rule.Tool]) (tools []*rule.Tool, wanted uint64) {
	seen := map[uint64]bool{}
	for tool := range all {
		if sum := maphash.String(digestSeed, tool.Digest); !seen[sum] {
			seen[sum] = true
			tools = append(tools, tool)
			wanted += sum
		}
	}
	return tools, wanted
}

// scratch holds the buffers of pack. Its result is a fraction of their size.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

func (c *Cache) pack(tools []*rule.Tool, wanted uint64, definitions store.Definitions) packedDefinitions {
	buffer, _ := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	packed, lines := packedDefinitions{wanted: wanted}, (*buffer)[:0]
	for _, tool := range tools {
		definition := definitions(tool)
		if len(lines)+len(definition) > maxPackedBytes {
			break
		}
		if definition == nil {
			packed.isPartial = true
			continue
		}
		lines = append(append(lines, tool.Digest...), ' ')
		lines = append(append(lines, definition...), '\n')
	}
	if len(lines) > 0 {
		*buffer = c.encoder.EncodeAll(lines, lines) // the compressed form goes behind the lines
		packed.content = bytes.Clone((*buffer)[len(lines):])
	}
	return packed
}

// unpack returns the definitions, which it reads at their first use.
func (c *Cache) unpack(p packedDefinitions) store.Definitions {
	read := sync.OnceValue(func() map[string][]byte {
		lines, _ := c.decoder.DecodeAll(p.content, nil) // pack wrote it
		byDigest := map[string][]byte{}
		for line := range bytes.Lines(lines) {
			digest, definition, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
			byDigest[string(digest)] = definition
		}
		return byDigest
	})
	return func(tool *rule.Tool) []byte { return read()[tool.Digest] }
}
