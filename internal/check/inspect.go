package check

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Cache holds the static results of one backend's last listing, so that an unchanged tool costs one hash.
// It keeps no definitions, and is never changed once made.
type Cache struct {
	secrets [sha256.Size]byte
	// tools are sorted by key. For a whole fleet, a map would take three times the room.
	tools        []cachedTool
	instructions []sighting
}

type cachedTool struct {
	// key is a hash of the tool's bytes.
	key  [sha256.Size]byte
	tool *rule.Tool
}

func compareKeys(a, b cachedTool) int { return bytes.Compare(a.key[:], b.key[:]) }

func (c Cache) lookUp(key [sha256.Size]byte) *rule.Tool {
	if i, found := slices.BinarySearchFunc(c.tools, cachedTool{key: key}, compareKeys); found {
		return c.tools[i].tool
	}
	return nil
}

func (c Cache) has(raw []byte) bool { return c.lookUp(sha256.Sum256(raw)) != nil }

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
	next := Cache{secrets: sha256.Sum256([]byte(strings.Join(secrets, "\x00")))}
	if previous.secrets != next.secrets {
		previous = Cache{}
	}
	return &inspector{
		ctx: ctx, secrets: secrets.ForDefinitions(), everyFinding: everyFinding, previous: previous, next: next,
		canonical: map[string][]byte{}, raw: make(map[string][]byte, len(previous.tools)),
	}
}

// staticRules is rule.Inspect or rule.InspectContent.
type staticRules func(raw []byte, secrets *safetext.Redactor) (rule.Tool, []byte)

func (in *inspector) inspect(listed [][]byte, rules staticRules) []*rule.Tool {
	tools := make([]*rule.Tool, len(listed))
	in.next.tools = slices.Grow(in.next.tools, len(listed))
	for i, raw := range listed {
		key := sha256.Sum256(raw)
		if cached := in.previous.lookUp(key); cached != nil {
			tools[i], in.raw[cached.Digest] = cached, raw
			in.next.tools = append(in.next.tools, cachedTool{key, cached})
			continue
		}
		if in.ctx.Err() != nil {
			return nil
		}
		tool, definition := inspectInTurn(raw, rules, in.secrets)
		if !in.everyFinding {
			tool.Findings = rule.FirstOfEachRule(tool.Findings)
		}
		tools[i], in.canonical[tool.Digest] = &tool, definition
		// The raw form of these is not what may be published.
		if definition != nil && !tool.Has(rule.CredentialEchoed) {
			in.next.tools = append(in.next.tools, cachedTool{key, &tool})
		}
	}
	slices.SortFunc(in.next.tools, compareKeys)
	return tools
}

// A huge tool that is built to be costly takes over 100 MB to judge, so the process judges one at a time.
// Real tools are smaller than this, and never wait.
const hugeToolBytes = 16 << 10

var hugeTool sync.Mutex

func inspectInTurn(raw []byte, rules staticRules, secrets *safetext.Redactor) (rule.Tool, []byte) {
	if len(raw) > hugeToolBytes {
		hugeTool.Lock()
		defer hugeTool.Unlock()
	}
	return rules(raw, secrets)
}

func (in *inspector) definition(tool *rule.Tool) []byte {
	if in.canonical[tool.Digest] == nil && in.raw[tool.Digest] != nil {
		in.canonical[tool.Digest], _ = canonical.Form(in.raw[tool.Digest]) // it parsed when it was cached
	}
	return in.canonical[tool.Digest]
}
