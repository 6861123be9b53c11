package rule

import (
	"hash/maphash"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// Likeness is a hash of a tool's description and of the names of its arguments, which gateways seldom change.
// It tells apart two tools of one name. Zero stands for unknown.
type Likeness uint32

// LikenessOf takes a definition as it was listed.
func LikenessOf(definition []byte) Likeness {
	document, _ := canonical.Borrow(definition, canonical.Lenient...) // one that is not JSON has no value
	defer document.Release()
	return likenessOf(document.Value)
}

var likenessSeed = maphash.MakeSeed()

func likenessOf(tool any) Likeness {
	if tool == nil {
		return 0
	}
	description, _ := step(tool, "description").(string)
	arguments, _ := step(step(tool, "inputSchema"), "properties").(map[string]any)
	sum := maphash.String(likenessSeed, description)
	for name := range arguments {
		sum += 3 * maphash.String(likenessSeed, name)
	}
	return Likeness(sum>>32) | 1
}
