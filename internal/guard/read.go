package guard

import (
	"cmp"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// reads has the URIs of the views and the files of skills that a request may read. It is zero if there are none.
type reads struct {
	first string
	// byID has each message of a batch, with "" for one that reads no such item.
	byID map[string]string
}

func (r *request) readsOfItems(c *catalog.Catalog) (found reads) {
	itemOf := func(m inbound.Message) string {
		uri := ptr.Deref(m.URI, "")
		if m.Method != wire.View.GetMethod || !served.MayBeItem(c, uri) {
			return ""
		}
		return strings.Clone(uri[:min(len(uri), rule.MaxContentNameBytes)]) // it is kept until the reply has ended
	}
	for _, m := range r.messages {
		found.first = cmp.Or(found.first, itemOf(m))
	}
	if found.first == "" || len(r.messages) == 1 {
		return found
	}
	found.byID = map[string]string{}
	for _, m := range r.messages {
		if id := canonicalID(m.ID); id != "" {
			found.byID[id] = cmp.Or(found.byID[id], itemOf(m))
		}
	}
	return found
}

// uriFor takes an ID that the batch lacks for that of an item, since some clients take "1" for 1.
func (r reads) uriFor(id []byte) string {
	if uri, isInBatch := r.byID[canonicalID(id)]; isInBatch {
		return uri
	}
	return r.first
}

// contentsFilter takes result.contents. Only its end shows whether it is a view or the file of a skill, and a plain
// resource may have any size. So it passes the bytes on, hashes the texts, and fails before the last bracket.
type contentsFilter struct {
	itemFilter
	exchange *exchange
	hasher   wire.ContentsHasher
	// requested is the URI of the item that the reply is for, once that is known.
	requested string
	// isCut is true if the hasher no longer has all the parts.
	isCut bool
}

func (x *exchange) newContentsFilter(begun itemFilter) *contentsFilter {
	f := &contentsFilter{itemFilter: begun, exchange: x}
	if x.reads.byID == nil {
		f.requested = x.reads.first
	}
	return f
}

func (f *contentsFilter) write(p []byte) (length int, hasEnded bool) {
	length, hasEnded = f.hasher.Scan(p)
	limit := rule.MaxSpelledBytes(f.kind)
	if len(f.hasher.Hashed) > limit/2 && f.failure == nil { // a plain resource may have any number of parts
		f.judge(f.hasher.CutParts())
		f.isCut = true
	}
	if len(f.hasher.Hashed) > limit {
		f.fail(refusedContent(served.TooLarge))
		f.hasher.Forget()
	}
	if hasEnded && f.failure == nil {
		f.judge(f.hasher.Hashed)
	}
	f.emit(p[:length])
	return length, hasEnded
}

// endResponse judges a reply in a batch by its request, which is known only now, since the ID may follow the result.
func (f *contentsFilter) endResponse(id []byte) error {
	if f.exchange.reads.byID == nil || f.failure != nil {
		return f.failure
	}
	f.requested = f.exchange.reads.uriFor(id)
	switch {
	case f.requested == "":
	case f.isCut:
		f.fail(refusedContent(served.TooLarge))
	default:
		f.judge(f.hasher.Hashed)
	}
	return f.failure
}

func (f *contentsFilter) judge(hashed []byte) {
	decide := func() served.Read { return f.decisions.onRead(f.requested, hashed) }
	decided := decide()
	if decided.SkillsToGet != nil {
		decided = f.exchange.askForSkills(f.decisions, decide)
	}
	if decided.Reason != "" {
		f.report(decided.Name, served.Version{Reason: decided.Reason})
		f.fail(refusedContent(decided.Reason))
	}
}
