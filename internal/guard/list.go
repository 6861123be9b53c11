package guard

import (
	"bytes"

	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// listFilter takes the elements of a list as their bytes arrive, and writes what is served for each.
// It only removes and replaces, so an item that the server hid from this caller stays hidden.
type listFilter struct {
	itemFilter
	isModern bool

	size int
	// served counts the elements that have been written, and seen holds their names.
	served int
	seen   map[string]bool

	// previous is the decision on the last element. What followed it in the last list is likely to follow it again.
	previous *decision
	// expected is set while an element has been the same as the likely one, for its first matched bytes.
	expected *decision
	matched  int

	// Cursor is in an element that is not the likely one.
	jsonscan.Cursor
}

func (x *exchange) newList(f itemFilter) *listFilter {
	first := &inbound.Message{}
	if len(x.request.messages) > 0 {
		first = &x.request.messages[0]
	}
	l := &listFilter{itemFilter: f, isModern: isModern(x.request.Header, first), previous: f.decisions.starts[f.kind]}
	switch f.kind {
	case wire.Tool:
		l.seen = make(map[string]bool, len(f.decisions.catalog.Index().Tools))
	case wire.Resource, wire.Template: // no request names one, so two with the same URI do no harm
	default:
		l.seen = map[string]bool{}
	}
	return l
}

func (l *listFilter) write(p []byte) (length int, hasEnded bool) {
	if l.size == 0 {
		l.emit(p[:1])
		length++
	}
	for length < len(p) && !hasEnded {
		rest := p[length:]
		switch {
		case l.expected != nil:
			length += l.match(rest)
		case l.Depth > 0:
			length += l.scan(rest)
		case l.InString: // an element that is no object is no item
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
	if hasEnded {
		l.emit([]byte{']'})
	}
	return length, hasEnded
}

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
		decided = l.oversized()
	default:
		decided = l.decisions.after(l.previous, l.kind, l.element)
	}
	l.dropElement()
	l.serve(decided)
	return length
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
		l.report(decided.Name, version)
	}
	if version.Definition == nil {
		return
	}
	if l.seen[decided.Name] {
		l.report(decided.Name, served.Version{Reason: served.Repeated})
		return
	}
	if l.served > 0 {
		l.out.write([]byte{','})
	}
	l.served++
	if l.seen != nil {
		l.seen[decided.Name] = true
	}
	l.out.refer(version.Definition)
}
