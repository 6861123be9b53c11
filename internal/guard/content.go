package guard

import (
	"bytes"

	"k8s.io/utils/ptr"

	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// judgeContent returns nil unless a message asks for a prompt, a resource or a skill that is not admitted.
func judgeContent(c *catalog.Catalog, m *inbound.Message) *refusal {
	var why served.Reason
	switch name, uri := ptr.Deref(m.Name, ""), ptr.Deref(m.URI, ""); {
	case m.Method == wire.Prompt.GetMethod && !c.AdmitsContent(wire.Prompt.Prefix+name):
		why = served.WhyContentIsNotAdmitted(c, wire.Prompt.Prefix+name)
	case m.Method == wire.Skill.GetMethod && !c.AdmitsContent(wire.Skill.Prefix+uri):
		why = served.WhyContentIsNotAdmitted(c, wire.Skill.Prefix+uri)
	case m.Method == wire.View.GetMethod && !c.AdmitsResource(uri):
		why = served.WhyResourceIsNotAdmitted(c, uri)
	default:
		return nil
	}
	refused := &refusal{reason: notAdmitted, message: refusedContent(why).Error(), about: m}
	if c == nil {
		refused.reason = noCatalog
	}
	return refused
}

// refusedContent is the error for a reply that holds one item, which is not admitted.
type refusedContent served.Reason

func (r refusedContent) Error() string {
	return "the content is not admitted: " + served.Reason(r).Explanation()
}

// singleFilter takes result.instructions or result.skill.
type singleFilter struct {
	itemFilter
	jsonscan.Cursor
	hasBegun bool
}

func (f *singleFilter) write(p []byte) (length int, hasEnded bool) {
	length, hasEnded = f.skip(p)
	f.keep(p[:length])
	if hasEnded && f.failure == nil {
		f.serve()
	}
	return length, hasEnded
}

func (f *singleFilter) skip(p []byte) (length int, hasEnded bool) {
	if !f.hasBegun {
		f.hasBegun, f.InString = true, p[0] == '"'
		if p[0] == '{' || p[0] == '[' {
			f.Depth = 1
		}
		length = 1
	}
	switch {
	case f.Depth > 0:
		length += f.SkipToEnd(p[length:])
	case f.InString:
		length += f.SkipString(p[length:])
	default: // such as null
		end := bytes.IndexAny(p[length:], ",}")
		if end < 0 {
			return len(p), false
		}
		length += end
	}
	return length, f.Depth == 0 && !f.InString
}

func (f *singleFilter) serve() {
	if listed := string(bytes.TrimSpace(f.element)); listed == "null" || listed == `""` {
		f.emit([]byte(listed))
		return
	}
	var decided *decision
	if f.isOversized {
		decided = f.oversized()
	} else {
		decided = f.decisions.on(f.kind, f.element)
	}
	version := decided.Modern
	if version.Reason != "" {
		f.report(decided.Name, version)
	}
	switch {
	case version.Definition != nil:
		f.out.refer(version.Definition)
	case f.kind == wire.Instructions:
		f.emit([]byte(`""`)) // its key has been passed on
	default:
		f.fail(refusedContent(version.Reason))
	}
}
