package guard

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// decisions is a catalog, which may be nil, with what has been decided of the server's definitions under it.
type decisions struct {
	catalog *catalog.Catalog
	// limit bounds the bytes of the known decisions.
	limit int
	// tools are the admitted ones, by name.
	tools map[string]*calledTool
	// starts has, for each kind, what stands before the first element of a list.
	starts map[*wire.Kind]*decision

	// deciding has definitions parsed one at a time, since that can take sixty times their size.
	deciding sync.Mutex
	size     int
	// known is by decisionKey.
	known sync.Map
	// withSkills is the catalog with the entries that the guard has asked for. deciding covers it.
	withSkills *catalog.Catalog
}

func newDecisions(c *catalog.Catalog, limit int, metrics *callMetrics) *decisions {
	d := &decisions{catalog: c, limit: limit, starts: map[*wire.Kind]*decision{}, tools: admittedTools(c, metrics)}
	d.withSkills = c
	for _, kind := range filteredKinds {
		d.starts[kind] = &decision{}
	}
	return d
}

// decisionKey has a hash of a definition as the server sends it.
type decisionKey struct {
	kind *wire.Kind
	hash uint64
}

// decision is about one definition. Only next ever changes.
type decision struct {
	listed []byte
	served.Tool
	// next is the decision on the definition that last followed this one.
	next atomic.Pointer[decision]
}

var definitionSeed = maphash.MakeSeed()

// after returns the decision on the element that follows another. It keeps no reference to the element.
func (d *decisions) after(previous *decision, kind *wire.Kind, listed []byte) *decision {
	decided := d.on(kind, listed)
	previous.next.Store(decided)
	return decided
}

func (d *decisions) on(kind *wire.Kind, listed []byte) *decision {
	key := decisionKey{kind, maphash.Bytes(definitionSeed, listed)}
	if decided := d.find(key, listed); decided != nil {
		return decided
	}
	return d.decide(key, listed)
}

func (d *decisions) find(key decisionKey, listed []byte) *decision {
	found, _ := d.known.Load(key)
	if decided, isKnown := found.(*decision); isKnown && bytes.Equal(decided.listed, listed) {
		return decided
	}
	return nil
}

func (d *decisions) decide(key decisionKey, listed []byte) *decision {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	if decided := d.find(key, listed); decided != nil {
		return decided
	}
	decided := &decision{listed: bytes.Clone(listed)}
	decided.Tool = served.Decide(d.catalog, key.kind, decided.listed)
	// A server may put a timestamp in every list.
	if d.size+decided.size() > d.limit {
		d.forget()
	}
	d.size += decided.size()
	d.known.Store(key, decided)
	return decided
}

// size counts a definition that is served in another form, even if the catalog holds it too.
func (d *decision) size() int {
	const overhead = 512
	size := overhead + len(d.Name) + len(d.listed)
	if d.Modern.Reason != "" || len(d.Modern.Definition) != len(d.listed) {
		size += len(d.Modern.Definition)
	}
	if len(d.Legacy.Definition) != len(d.Modern.Definition) {
		size += len(d.Legacy.Definition)
	}
	return size
}

// forget also breaks the chains, so that a list that has stalled keeps only its own place alive.
func (d *decisions) forget() {
	for _, start := range d.starts {
		start.next.Store(nil)
	}
	for _, found := range d.known.Range {
		decided, _ := found.(*decision)
		decided.next.Store(nil)
	}
	d.known.Clear()
	d.size = 0
}

func (d *decisions) onRead(requested string, hashed []byte) served.Read {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	return served.DecideRead(d.withSkills, requested, hashed)
}

// addSkills keeps only approved entries, so it does not matter with whose credentials they were asked for.
func (d *decisions) addSkills(entries [][]byte) {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	d.withSkills = served.WithSkills(d.withSkills, entries)
}

// retire is called when another catalog has taken this one's place.
func (d *decisions) retire() {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	d.forget()
}
