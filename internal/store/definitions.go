package store

import (
	"bytes"
	"strings"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/rule"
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

// maxKeptBytes makes what is kept about as large as the catalog that it may become.
const maxKeptBytes = 2 << 20

// KeptDefinitions outlive their listing, compressed, until probes have decided on their tools. Nil keeps none.
type KeptDefinitions struct {
	// lines has a digest, a space and a canonical form on each line. That form holds no line break.
	lines deflatedText
}

// Keep keeps the definitions of as many of the tools as fit.
func Keep(tools []*rule.Tool, definitions Definitions) *KeptDefinitions {
	var lines strings.Builder
	for _, tool := range tools {
		definition := definitions(tool)
		if lines.Len()+len(definition) > maxKeptBytes {
			break
		}
		if definition != nil {
			lines.WriteString(tool.Digest + " ")
			lines.Write(definition)
			lines.WriteByte('\n')
		}
	}
	if lines.Len() == 0 {
		return nil
	}
	return &KeptDefinitions{deflate(lines.String())}
}

// Definitions returns them, and reads them at their first use.
func (k *KeptDefinitions) Definitions() Definitions {
	read := sync.OnceValue(func() map[string][]byte {
		if k == nil {
			return nil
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
