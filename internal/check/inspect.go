package check

import (
	"context"
	"crypto/sha256"
	"strings"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Cache holds the static results of one backend's last listing, so that an unchanged tool costs one hash.
// It keeps no definitions, and is never changed once made.
type Cache struct {
	secrets [sha256.Size]byte
	tools   map[[sha256.Size]byte]*rule.Tool
}

// inspector runs the static rules, and can produce the definitions of what it has seen.
type inspector struct {
	// ctx ends the work early, and the caller then discards it.
	ctx            context.Context
	secrets        *safetext.Redactor
	everyFinding   bool
	previous, next Cache
	// By digest: the canonical form of fresh tools, and the raw form of cached ones.
	canonical, raw map[string][]byte
}

func newInspector(ctx context.Context, previous Cache, secrets safetext.Secrets, everyFinding bool) *inspector {
	next := Cache{secrets: sha256.Sum256([]byte(strings.Join(secrets, "\x00"))), tools: make(map[[sha256.Size]byte]*rule.Tool, len(previous.tools))}
	if previous.secrets != next.secrets {
		previous = Cache{}
	}
	return &inspector{
		ctx: ctx, secrets: secrets.ForDefinitions(), everyFinding: everyFinding, previous: previous, next: next,
		canonical: map[string][]byte{}, raw: make(map[string][]byte, len(previous.tools)),
	}
}

func (in *inspector) inspect(listed [][]byte) []*rule.Tool {
	tools := make([]*rule.Tool, len(listed))
	for i, raw := range listed {
		key := sha256.Sum256(raw)
		if cached := in.previous.tools[key]; cached != nil {
			tools[i], in.next.tools[key], in.raw[cached.Digest] = cached, cached, raw
			continue
		}
		if in.ctx.Err() != nil {
			return nil
		}
		tool, definition := inspectInTurn(raw, in.secrets)
		if !in.everyFinding {
			tool.Findings = rule.FirstOfEachRule(tool.Findings)
		}
		tools[i], in.canonical[tool.Digest] = &tool, definition
		// The raw form of these is not what may be published.
		if definition != nil && !tool.Has(rule.CredentialEchoed) {
			in.next.tools[key] = &tool
		}
	}
	return rule.Collate(tools)
}

// A huge tool that is built to be costly takes over 100 MB to judge, so the process judges one at a time.
// Real tools are smaller than this, and never wait.
const hugeToolBytes = 16 << 10

var hugeTool sync.Mutex

func inspectInTurn(raw []byte, secrets *safetext.Redactor) (rule.Tool, []byte) {
	if len(raw) > hugeToolBytes {
		hugeTool.Lock()
		defer hugeTool.Unlock()
	}
	return rule.Inspect(raw, secrets)
}

func (in *inspector) definition(tool *rule.Tool) []byte {
	if in.canonical[tool.Digest] == nil && in.raw[tool.Digest] != nil {
		in.canonical[tool.Digest], _ = canonical.Form(in.raw[tool.Digest]) // it parsed when it was cached
	}
	return in.canonical[tool.Digest]
}
