package guard

import (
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
	attributes := []any{
		"reason", refused.name, "detail", refused.message, "caller", r.RemoteAddr, "path", logged(r.URL.Path),
	}
	if m := refused.about; m != nil {
		attributes = append(attributes, "method", logged(m.Method))
		if m.Method == methodCall && m.Name != nil {
			attributes = append(attributes, "tool", logged(*m.Name))
		}
	}
	g.warn("Refused a request", "Would refuse a request", attributes...)
}

// change is one way in which a list is changed, for a tool whose admitted definition has this digest, if any.
type change struct {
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

// reportChange counts each removal or replacement, and logs the first of each tool.
func (g *Guard) reportChange(c *catalog.Catalog, name string, version served.Version) {
	isRemoved := version.Definition == nil
	if isRemoved {
		g.metrics.removedTools.Inc()
	} else {
		g.metrics.replacedTools.Inc()
	}
	admitted, _ := c.Tool(name)
	if !g.changes.isNew(change{name, admitted.Digest, version.Reason}) {
		return
	}
	attributes := []any{
		"tool", logged(name), "removed", isRemoved, "replaced", !isRemoved,
		"reason", version.Reason, "detail", version.Reason.Explanation(),
	}
	if rule := c.ExclusionReason(name); rule != "" {
		attributes = append(attributes, "rule", logged(rule))
	}
	if version.Reason == served.Unknown {
		attributes = append(attributes, "fix", "If the next check does not find the tool, have the server list it "+
			"to the identity in spec.auth, and in a new session. It is then reviewed like any other.")
	}
	g.warn("Changed a list", "Would change a list", attributes...)
}

func (x *exchange) reportUnusableReply(err error) {
	x.guard.metrics.upstreamErrors.Inc()
	x.guard.Log.Error("The server gave no usable reply", "error", logged(err.Error()), "path",
		logged(x.request.URL.Path))
}
