// Package guard is a reverse proxy for one MCP server. It lets through only the tools that a catalog admits.
package guard

import (
	"context"
	"crypto/tls"
	"log"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// DefaultMaxBodyBytes is twice what the official SDKs take by default.
const DefaultMaxBodyBytes = 8 << 20

// Options configure a Guard.
type Options struct {
	// Upstream is the server. Only its scheme and host count, since requests keep their paths.
	Upstream *url.URL
	// TLS may be nil.
	TLS *tls.Config
	// PreserveHost sends the caller's Host header, in place of the upstream's host.
	PreserveHost bool
	// RequireHeaders asks callers of older protocols for the headers that a tool declares.
	RequireHeaders bool
	// Audit logs and counts, and neither refuses nor filters.
	Audit        bool
	MaxBodyBytes int64
	// OAuthPaths also take bodies that are not JSON-RPC.
	OAuthPaths []string

	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Guard is an http.Handler. It denies every tool until it is given a catalog.
type Guard struct {
	Options
	admitted atomic.Pointer[admitted]
	memory   *semaphore.Weighted
	// largeParse has large bodies parsed one at a time, since looking for a repeated key can take
	// several times their size.
	largeParse sync.Mutex
	metrics    *metrics
	sessions   sessions
	// calls is for requests that end, and streams for those that mostly wait.
	calls, streams route

	proxyLog *log.Logger

	draining context.Context
	drain    context.CancelFunc
}

// New returns a guard, and registers its metrics.
func New(options Options) *Guard {
	g := &Guard{
		Options: options, memory: semaphore.NewWeighted(largeBodies * options.MaxBodyBytes),
		metrics: newMetrics(options.Metrics, options.Audit),
		calls:   newRoute(options.TLS, 32<<10, 4<<10), streams: newRoute(options.TLS, 2<<10, 512),
	}
	g.draining, g.drain = context.WithCancel(context.Background())
	// It tells of every stream that a caller ends.
	g.proxyLog = slog.NewLogLogger(options.Log.Handler(), slog.LevelDebug)
	g.SetCatalog(nil)
	return g
}

// SetCatalog puts a catalog in force. nil denies every tool.
func (g *Guard) SetCatalog(c *catalog.Catalog) {
	previous := g.admitted.Swap(&admitted{catalog: c})
	g.metrics.setCatalog(c)
	if previous != nil && !haveSameTools(previous.catalog, c) && !g.Audit {
		g.announceChange()
	}
}

// Drain ends the streams that only wait for notifications, so that a shutdown need not wait for them.
// A subscription gets no final result, since that would tell its client not to subscribe again.
func (g *Guard) Drain() { g.drain() }

func (g *Guard) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	r := &request{Request: incoming}
	defer func() {
		if r.isLarge() {
			r.releaseShare()
		}
	}()
	refused := g.check(w, r)
	if refused != nil {
		g.report(r, refused)
	}
	if refused != nil && !g.Audit {
		g.refuse(w, r, refused)
		return
	}
	g.metrics.countForwarded(r)
	g.forward(w, r)
}

// check returns nil if the request may go to the server. A batch is judged call by call.
func (g *Guard) check(w http.ResponseWriter, r *request) *refusal {
	if refused := g.readBody(w, r); refused != nil {
		return refused
	}
	if r.isLarge() {
		g.largeParse.Lock()
		defer g.largeParse.Unlock()
	}
	if refused := g.parse(r); refused != nil {
		return refused
	}
	c := g.admitted.Load().catalog
	isOverSSE := g.sessions.streamOf(r) != nil
	for i := range r.messages {
		if refused := judge(c, r.Header, &r.messages[i], g.RequireHeaders, isOverSSE); refused != nil {
			return refused
		}
	}
	return nil
}

// maxLoggedBytes bounds a caller's text in a log line.
const maxLoggedBytes = 256

// report leaves out the query, which may hold a session or a key.
func (g *Guard) report(r *request, refused *refusal) {
	g.metrics.refusals.WithLabelValues(refused.name).Inc()
	attributes := []any{
		"reason", refused.name, "detail", refused.message, "caller", r.RemoteAddr, "path",
		safetext.Line(r.URL.Path, maxLoggedBytes),
	}
	if m := refused.about; m != nil {
		attributes = append(attributes, "method", safetext.Line(m.Method, maxLoggedBytes))
		if m.Method == methodCall && m.Name != nil {
			attributes = append(attributes, "tool", safetext.Line(*m.Name, maxLoggedBytes))
		}
	}
	if g.Audit {
		g.Log.Warn("Would refuse a request", attributes...)
	} else {
		g.Log.Warn("Refused a request", attributes...)
	}
}
