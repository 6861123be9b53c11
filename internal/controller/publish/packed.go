package publish

import (
	"bytes"
	"hash/maphash"
	"iter"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// maxPackedBytes bounds the definitions of one backend before compression. A catalog cannot hold as many.
const maxPackedBytes = 8 << 20

// packedDefinitions holds one canonical form a line. Those have no line break.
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
			definition := line[:len(line)-1]
			byDigest[canonical.Digest(definition)] = definition
		}
		return byDigest
	})
	return func(tool *rule.Tool) []byte { return read()[tool.Digest] }
}
