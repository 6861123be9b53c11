package guard

import (
	"bytes"
	"cmp"
	"context"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// listFilter takes the elements of a tools array as their bytes arrive, and writes what is served for each.
// It only removes and replaces, so a tool that the server hid from this caller stays hidden.
type listFilter struct {
	ctx       context.Context
	guard     *Guard
	decisions *decisions
	out       *output
	isModern  bool

	size    int
	seen    map[string]bool
	failure error

	// previous is the decision on the last element. What followed it in the last list is likely to follow it again.
	previous *decision
	// expected is set while an element has been the same as the likely one, for its first matched bytes.
	expected *decision
	matched  int

	// The others are about an element that is not the likely one.
	jsonscan.Cursor
	element     []byte
	share       share
	isOversized bool
}

// maxElementBytes leaves room for white space in a definition of the largest size.
const maxElementBytes = 4 * rule.MaxToolBytes

func (x *exchange) newList(out *output) *listFilter {
	g, r := x.guard, x.request
	first := &Message{}
	if len(r.messages) > 0 {
		first = &r.messages[0]
	}
	current := g.decisions.Load()
	out.holds++
	return &listFilter{
		ctx: r.Context(), guard: g, decisions: current, out: out, isModern: isModern(r.Header, first),
		seen: make(map[string]bool, len(current.catalog.Index().Tools)), previous: &current.start,
		share: g.memory.share(forDefinition),
	}
}

func (l *listFilter) close() {
	l.out.holds--
	l.share.release()
}

// write takes what follows the array's opening bracket, and returns how much of it belongs to the array.
func (l *listFilter) write(p []byte) (length int, hasEnded bool) {
	for length < len(p) && !hasEnded {
		rest := p[length:]
		switch {
		case l.expected != nil:
			length += l.match(rest)
		case l.Depth > 0:
			length += l.scan(rest)
		case l.InString: // an element that is no object is no tool
			length += l.SkipString(rest)
		case rest[0] == '{' || rest[0] == '[':
			l.begin(rest[0])
			length++
		default:
			l.InString = rest[0] == '"'
			hasEnded = rest[0] == ']' || rest[0] == '}'
			length++
		}
	}
	l.size += length
	// If a part has gone out already, no error can reach the caller, and the rest costs no memory.
	if l.size > wire.MaxListingBytes && !l.out.hasSent {
		l.fail(errLongList)
	}
	if hasEnded && p[length-1] == '}' {
		l.fail(errUnreadableList)
	}
	if hasEnded && l.failure == nil {
		l.out.write([]byte{']'})
	}
	return length, hasEnded
}

func (l *listFilter) fail(err error) { l.failure = cmp.Or(l.failure, err) }

func (l *listFilter) begin(bracket byte) {
	if likely := l.previous.next.Load(); likely != nil && likely.listed[0] == bracket {
		l.expected, l.matched = likely, 1
		return
	}
	l.Depth = 1
	l.keep([]byte{bracket})
}

// match is the way of a list that has not changed: it is neither scanned nor copied.
func (l *listFilter) match(p []byte) int {
	expected := l.expected
	rest := expected.listed[l.matched:]
	length := min(len(rest), len(p))
	if !bytes.Equal(p[:length], rest[:length]) {
		l.expected, l.Depth = nil, 1
		l.keep(expected.listed[:1])
		l.scan(expected.listed[1:l.matched])
		return 0
	}
	l.matched += length
	if length == len(rest) {
		l.expected = nil
		l.serve(expected)
	}
	return length
}

func (l *listFilter) scan(p []byte) int {
	length := l.SkipToEnd(p)
	l.keep(p[:length])
	if l.Depth > 0 {
		return length
	}
	var decided *decision
	switch {
	case l.failure != nil:
	case l.isOversized:
		decided = &decision{Tool: served.LeftOut(wire.NameOf(l.element), served.TooLarge)}
	default:
		decided = l.decisions.after(l.previous, l.element)
	}
	l.element, l.isOversized = l.element[:0], false
	if l.share.held > 0 {
		l.element = nil
		l.share.release()
	}
	l.serve(decided)
	return length
}

func (l *listFilter) keep(p []byte) {
	l.isOversized = l.isOversized || len(l.element)+len(p) > maxElementBytes
	if l.isOversized || l.failure != nil {
		return
	}
	grown, err := l.share.grow(l.ctx, l.element, len(l.element)+len(p), 2, maxElementBytes)
	if err != nil {
		l.fail(err)
		return
	}
	l.element = append(grown, p...) //nolint:gocritic // grown takes the place of the old buffer
}

func (l *listFilter) serve(decided *decision) {
	if l.failure != nil {
		return
	}
	l.previous = decided
	version := decided.Legacy
	if l.isModern {
		version = decided.Modern
	}
	if version.Reason != "" {
		l.guard.reportChange(l.decisions.catalog, decided.Name, version)
	}
	if version.Definition == nil {
		return
	}
	if l.seen[decided.Name] {
		l.guard.reportChange(l.decisions.catalog, decided.Name, served.Version{Reason: served.Repeated})
		return
	}
	if len(l.seen) > 0 {
		l.out.write([]byte{','})
	}
	l.seen[decided.Name] = true
	l.out.refer(version.Definition)
}
