package guard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// valueFilter takes one member of a result as its bytes arrive, and writes what is served in its place.
type valueFilter interface {
	// write takes the value from its first byte on, and returns how much of p belongs to it.
	write(p []byte) (length int, hasEnded bool)
	// fail keeps the first error, and err returns it. A filter that has failed writes nothing more.
	fail(error)
	err() error
	close()
}

var filteredKinds = append([]*wire.Kind{wire.Tool, wire.Resource}, wire.ContentKinds...)

// filteredMember is a member of a result that holds items.
type filteredMember struct {
	key    string
	kind   *wire.Kind
	isList bool
}

var filteredMembers = func() (members []filteredMember) {
	for _, kind := range filteredKinds {
		for _, m := range []filteredMember{{kind.ListMember, kind, true}, {kind.GetMember, kind, false}} {
			if m.key != "" {
				members = append(members, m, filteredMember{snakeCase(m.key), kind, m.isList})
			}
		}
	}
	return slices.Compact(members)
}()

// snakeCase gives the other spelling that Python's SDK accepts.
func snakeCase(key string) string {
	if upper := strings.IndexFunc(key, unicode.IsUpper); upper >= 0 {
		return key[:upper] + "_" + key[upper:]
	}
	return key
}

// newFilter returns nil unless the member of a result with this key and first byte holds items that must be judged.
func (x *exchange) newFilter(out *output, key string, first byte) (valueFilter, *wire.Kind) {
	i := slices.IndexFunc(filteredMembers, func(m filteredMember) bool { return strings.EqualFold(m.key, key) })
	if i < 0 {
		return nil, nil
	}
	m, current := filteredMembers[i], x.guard.decisions.Load()
	begin := func() itemFilter {
		out.holds++
		return itemFilter{
			ctx: x.request.Context(), guard: x.guard, decisions: current, kind: m.kind, out: out,
			share: x.guard.memory.share(forDefinition),
		}
	}
	switch {
	case m.isList && first == '[' && (m.kind != wire.Resource || served.JudgesResources(current.catalog)):
		return x.newList(begin()), m.kind
	case m.isList:
	case m.kind == wire.View && first == '[' && served.JudgesReads(current.catalog):
		return x.newContentsFilter(begin()), m.kind
	case m.kind == wire.Skill && first == '{', m.kind == wire.Instructions:
		return &singleFilter{itemFilter: begin()}, m.kind
	}
	return nil, nil
}

// itemFilter is what all filters of items have. Its message is held back until it is closed.
type itemFilter struct {
	ctx       context.Context
	guard     *Guard
	decisions *decisions
	kind      *wire.Kind
	out       *output
	failure   error

	// element collects the item that is being read.
	element     []byte
	share       share
	isOversized bool
}

func (f *itemFilter) fail(err error) { f.failure = cmp.Or(f.failure, err) }

func (f *itemFilter) err() error { return f.failure }

func (f *itemFilter) close() {
	f.out.holds--
	f.share.release()
}

func (f *itemFilter) emit(p []byte) {
	if f.failure == nil {
		f.out.write(p)
	}
}

func (f *itemFilter) keep(p []byte) {
	limit := rule.MaxSpelledBytes(f.kind)
	f.isOversized = f.isOversized || len(f.element)+len(p) > limit
	if f.isOversized || f.failure != nil {
		return
	}
	grown, err := f.share.grow(f.ctx, f.element, len(f.element)+len(p), 2, limit)
	if err != nil {
		f.fail(err)
		return
	}
	f.element = append(grown, p...) //nolint:gocritic // grown takes the place of the old buffer
}

func (f *itemFilter) oversized() *decision {
	name := f.kind.NameOf(f.element)
	if f.kind == wire.Tool {
		name = wire.NameOf(f.element)
	}
	return &decision{Tool: served.LeftOut(name, served.TooLarge)}
}

func (f *itemFilter) dropElement() {
	f.element, f.isOversized = f.element[:0], false
	if f.share.held > 0 {
		f.element = nil
		f.share.release()
	}
}

func (f *itemFilter) report(name string, version served.Version) {
	f.guard.reportChange(f.decisions.catalog, f.kind, name, version)
}
