package store

import (
	"bytes"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Or returns the definitions of d, and where it has none, those of other.
func (d Definitions) Or(other Definitions) Definitions {
	return func(tool *rule.Tool) []byte {
		if definition := d(tool); definition != nil {
			return definition
		}
		return other(tool)
	}
}

const (
	// maxKeptBytes makes what is kept about as large as the catalog that it may become.
	maxKeptBytes = 2 << 20
	// A usual list is kept for a moment only, and is not worth compressing.
	maxPlainBytes = 128 << 10
)

// KeptDefinitions outlive their listing, until probes have decided on their tools. The zero value keeps none.
type KeptDefinitions struct {
	byDigest map[string][]byte
	// lines replaces byDigest for a large list. Each has a digest, a space and a canonical form, which holds no line break.
	lines *deflatedText
}

// Keep keeps the definitions of as many of the tools as fit.
func Keep(tools []*rule.Tool, definitions Definitions) KeptDefinitions {
	byDigest, size := make(map[string][]byte, len(tools)), 0
	for _, tool := range tools {
		definition := definitions(tool)
		if size+len(definition) > maxKeptBytes {
			break
		}
		if definition != nil {
			byDigest[tool.Digest] = definition
			size += len(definition)
		}
	}
	if size <= maxPlainBytes {
		return KeptDefinitions{byDigest: byDigest}
	}
	lines := make([]byte, 0, size+len(byDigest)*(len(blankDigest)+2))
	for digest, definition := range byDigest {
		lines = append(lines, digest+" "...)
		lines = append(append(lines, definition...), '\n')
	}
	return KeptDefinitions{lines: new(deflate(lines))}
}

// Definitions returns them, and reads them at their first use.
func (k KeptDefinitions) Definitions() Definitions {
	read := sync.OnceValue(func() map[string][]byte {
		if k.lines == nil {
			return k.byDigest
		}
		byDigest := map[string][]byte{}
		for line := range bytes.Lines(k.lines.inflate()) {
			digest, definition, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
			byDigest[string(digest)] = definition
		}
		return byDigest
	})
	return func(tool *rule.Tool) []byte { return read()[tool.Digest] }
}
