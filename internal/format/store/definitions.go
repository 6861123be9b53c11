package store

import (
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// AllNeeds are those that this release writes.
var AllNeeds = []catalog.Need{catalog.NeedHeaders, catalog.NeedPin, catalog.NeedCallRules}

// Definitions returns the canonical form with a tool's digest, or nil if it is not at hand.
type Definitions func(*rule.Tool) []byte

// NoDefinitions has none at hand.
func NoDefinitions(*rule.Tool) []byte { return nil }

// Or returns the definitions of d, and where it has none, those of other.
func (d Definitions) Or(other Definitions) Definitions {
	return func(tool *rule.Tool) []byte {
		if definition := d(tool); definition != nil {
			return definition
		}
		return other(tool)
	}
}

// Definitions returns those in a catalog's payload, which it reads at their first use.
func (p Payload) Definitions() Definitions {
	read := sync.OnceValue(func() *catalog.Catalog {
		published, _ := catalog.FromConfigMap(p.Data, p.BinaryData) // nil has no definitions
		return published.WithGuarded(AllNeeds...)
	})
	return func(tool *rule.Tool) []byte {
		definition, _ := read().Definition(tool.Name)
		if listed, isStored := read().ContentDefinition(rule.PublicName(tool.Name)); isStored && tool.IsContent() {
			definition = rule.KindOf(tool.Name).Define(listed)
		}
		if listed, isStored := read().SkillAlternative(tool.Digest); isStored {
			definition = wire.Skill.Define(listed)
		}
		if canonical.Digest(definition) != tool.Digest {
			return nil
		}
		return definition
	}
}
