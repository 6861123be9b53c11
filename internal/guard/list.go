package guard

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// admitted is a catalog, which may be nil, with what the guard has learned of the server's definitions under it.
type admitted struct {
	catalog *catalog.Catalog

	mutex sync.RWMutex
	// known is by a hash of a definition as the server sends it. It spares each list the work of digests.
	known map[uint64]*listedTool
}

// listedTool is the decision on one definition.
type listedTool struct {
	name string
	// served is nil for a tool that is removed.
	// Otherwise it is the server's definition or, if isReplaced, the admitted one.
	served     []byte
	isReplaced bool
	// needsModern is true if clients of older protocols would refuse a whole list for it.
	needsModern bool
	// isLogged is set once an audit has logged the decision.
	isLogged atomic.Bool
}

var definitionSeed = maphash.MakeSeed()

// lookUp is safe even if two definitions have one hash, since it returns only bytes that are admitted.
func (a *admitted) lookUp(definition []byte) *listedTool {
	key := maphash.Bytes(definitionSeed, definition)
	a.mutex.RLock()
	tool := a.known[key]
	a.mutex.RUnlock()
	if tool != nil {
		return tool
	}

	tool = a.decide(definition)
	a.mutex.Lock()
	defer a.mutex.Unlock()
	// A server may put a timestamp in every list.
	if a.known == nil || len(a.known) > 2*len(a.catalog.Index().Tools)+1000 {
		a.known = map[uint64]*listedTool{}
	}
	a.known[key] = tool
	return tool
}

func (a *admitted) decide(definition []byte) *listedTool {
	var named struct {
		Name string `json:"name"`
	}
	if json.Unmarshal(definition, &named, canonical.Lenient...) != nil || !a.catalog.Admits(named.Name) {
		return &listedTool{name: safetext.Bound(named.Name, maxLoggedBytes)}
	}
	tool := &listedTool{name: named.Name, isReplaced: !a.catalog.AdmitsDefinition(named.Name, definition)}
	if tool.isReplaced {
		var isStored bool
		if definition, isStored = a.catalog.Definition(tool.name); !isStored {
			return &listedTool{name: tool.name}
		}
	}
	served := jsontext.Value(definition).Clone()
	_ = served.Compact() // it has a digest, so it is valid. A line break would end an event's line.
	tool.served, tool.needsModern = served, hasOtherOutputThanObject(served)
	return tool
}

func hasOtherOutputThanObject(definition []byte) bool {
	var tool struct {
		OutputSchema *struct {
			Type any `json:"type"`
		} `json:"outputSchema"`
	}
	return json.Unmarshal(definition, &tool) != nil || tool.OutputSchema != nil && tool.OutputSchema.Type != "object"
}

// filterTools takes the array of a list.
// It only removes and replaces, so a tool that the server hid from this caller stays hidden.
func (x *exchange) filterTools(tools []byte) ([]byte, error) {
	g, r := x.guard, x.request
	a := g.admitted.Load()
	isModernCaller := r.Header.Get(wire.VersionHeader) >= wire.ModernVersion ||
		len(r.messages) > 0 && r.messages[0].Version >= wire.ModernVersion
	filtered, seen := append(make([]byte, 0, len(tools)), '['), map[string]bool{}

	decoder := jsontext.NewDecoder(bytes.NewBuffer(tools), canonical.Lenient...)
	_, _ = decoder.ReadToken() // the scanner has seen that it opens an array
	for decoder.PeekKind() != ']' {
		definition, err := decoder.ReadValue()
		if err != nil {
			return tools, g.unlessAudit(errUnreadableList)
		}
		tool := a.lookUp(definition)
		if g.Audit && (tool.served == nil || tool.isReplaced) && tool.isLogged.CompareAndSwap(false, true) {
			g.Log.Warn("Would change a list", "tool", safetext.Line(tool.name, maxLoggedBytes), "removed",
				tool.served == nil, "replaced", tool.isReplaced)
		}
		if tool.served == nil || seen[tool.name] || tool.needsModern && !isModernCaller {
			g.metrics.removedTools.Inc()
			continue
		}
		if tool.isReplaced {
			g.metrics.replacedTools.Inc()
		}
		if len(seen) > 0 {
			filtered = append(filtered, ',')
		}
		filtered, seen[tool.name] = append(filtered, tool.served...), true
	}
	if g.Audit {
		return tools, nil
	}
	return append(filtered, ']'), nil
}
