package guard

import (
	"errors"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// maxLoggedBytes bounds the text of a caller or a server in a log line.
const maxLoggedBytes = 256

func logged(text string) string { return safetext.Line(text, maxLoggedBytes) }

// warn logs what the guard has done or, in an audit, would do.
func (g *Guard) warn(done, wouldDo string, attributes ...any) {
	if g.Audit {
		done = wouldDo
	}
	g.Log.Warn(done, attributes...)
}

// reportRefusal leaves out the query, which may hold a session or a key.
func (g *Guard) reportRefusal(r *request, refused *refusal) {
	g.metrics.refusals.WithLabelValues(refused.name).Inc()
	detail := refused.message
	if refused.rule != "" { // its message may name a key of the arguments
		detail = "the call fails the rule " + logged(refused.rule)
	}
	attributes := []any{"reason", refused.name, "detail", detail, "address", r.RemoteAddr, "path", logged(r.URL.Path)}
	if caller := g.callerOf(r); caller != "" {
		attributes = append(attributes, "caller", logged(caller))
	}
	if m := refused.about; m != nil {
		attributes = append(attributes, "method", logged(m.Method))
		switch {
		case m.Method == methodCall && m.Name != nil:
			attributes = append(attributes, "tool", logged(*m.Name))
		case m.Method == wire.Prompt.GetMethod && m.Name != nil:
			attributes = append(attributes, "content", logged(wire.Prompt.Prefix+*m.Name))
		}
	}
	g.warn("Refused a request", "Would refuse a request", attributes...)
}

// change is one way in which a list is changed, for an item whose admitted definition has this digest, if any.
type change struct {
	kind         *wire.Kind
	name, digest string
	reason       served.Reason
}

// maxChanges bounds the log and the memory for a server that makes up names.
const maxChanges = 2 * wire.MaxTools

// changes holds those that have been logged.
type changes struct {
	mutex  sync.Mutex
	logged map[change]bool
}

func (c *changes) isNew(found change) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.logged[found] || len(c.logged) == maxChanges {
		return false
	}
	c.logged[found] = true
	return true
}

// makeRoom is called for each new catalog.
func (c *changes) makeRoom() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.logged == nil || len(c.logged) == maxChanges {
		c.logged = map[change]bool{}
	}
}

// reportChange counts each removal or replacement, and logs the first of each item.
func (g *Guard) reportChange(c *catalog.Catalog, kind *wire.Kind, name string, version served.Version) {
	isRemoved := version.Definition == nil
	g.metrics.countFiltered(kind, isRemoved)
	admitted, _ := c.Tool(name)
	noun, digest, rule := "tool", admitted.Digest, c.ExclusionReason(name)
	if kind == wire.Resource && wire.IsViewURI(name) {
		name = wire.View.Prefix + name
	} else if kind == wire.Resource { // the URI of data may be a secret
		name = catalog.PlainResources
	}
	if kind != wire.Tool {
		item, _ := c.ContentItem(name)
		noun, digest, rule = "content", item.Digest, c.ContentExclusionReason(name)
	}
	if !g.changes.isNew(change{kind, logged(name), digest, version.Reason}) {
		return
	}
	attributes := []any{
		noun, logged(name), "removed", isRemoved, "replaced", !isRemoved,
		"reason", version.Reason, "detail", version.Reason.Explanation(),
	}
	if rule != "" {
		attributes = append(attributes, "rule", logged(rule))
	}
	if version.Reason == served.Unknown {
		attributes = append(attributes, "fix", "If the next check does not find it, have the server list it "+
			"to the identity in spec.auth, and in a new session. It is then reviewed like any other.")
	}
	if kind == wire.Instructions || kind == wire.View {
		g.warn("Changed a reply", "Would change a reply", attributes...)
		return
	}
	g.warn("Changed a list", "Would change a list", attributes...)
}

func (x *exchange) reportUnusableReply(err error) {
	if errors.As(err, new(refusedContent)) {
		return // its filter has reported it
	}
	x.guard.metrics.upstreamErrors.Inc()
	x.guard.Log.Error("The server gave no usable reply", "error", logged(err.Error()), "path",
		logged(x.request.URL.Path))
}
