// Package guard is a reverse proxy for one MCP server. It lets through only what a catalog admits.
package guard

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// DefaultMaxBodyBytes is twice what the official SDKs take by default.
const DefaultMaxBodyBytes = 8 << 20

// MemoryFor returns the memory that a guard needs for a limit on bodies.
func MemoryFor(maxBodyBytes int64) int { return 8 * int(max(maxBodyBytes, DefaultMaxBodyBytes)) }

// Options configure a Guard.
type Options struct {
	// Upstream is the server. Only its scheme and host count, since requests keep their paths.
	Upstream *url.URL
	// Network leads to the server. Its policy, if it has one, judges each address that is dialled.
	Network egress.Network
	// TLS may be nil.
	TLS *tls.Config
	// PreserveHost sends the caller's Host header, in place of the upstream's host.
	PreserveHost bool
	// AllowedHosts are the names, in lower case, under which pages may call the guard that served them.
	AllowedHosts []string
	// RequireHeaders asks callers of older protocols for the headers that a tool declares.
	RequireHeaders bool
	// Audit logs and counts, and neither refuses nor filters.
	Audit        bool
	MaxBodyBytes int64
	// MemoryBytes bounds the bodies, lists and decisions that the guard holds.
	MemoryBytes int
	// OAuthPaths also take bodies that are not JSON-RPC.
	OAuthPaths []string

	// CallLog gets a line for each call, unless it is nil. CallerHeader names the header that says who made it.
	CallLog      io.Writer
	CallerHeader string

	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// decisionBytes is the part of the memory that decisions on definitions keep for themselves.
func (o Options) decisionBytes() int { return o.MemoryBytes / 4 }

// Guard is an http.Handler. It denies every tool and all content until it is given a catalog.
type Guard struct {
	Options
	decisions        atomic.Pointer[decisions]
	memory           *budget
	metrics          *metrics
	callMetrics      *callMetrics
	sessions         sessions
	origins          origins
	changes          changes
	hasWarnedOfOAuth atomic.Bool
	// calls is for requests that end. Streams mostly wait, and hold their buffers for hours, so they get smaller ones.
	calls, streams *http.Transport
	// askers has an element for each session of the guard's own.
	askers chan struct{}

	proxyLog *log.Logger

	draining context.Context
	drain    context.CancelFunc
}

// New returns a guard, and registers its metrics.
func New(options Options) *Guard {
	g := &Guard{
		Options: options, memory: &budget{size: options.MemoryBytes - options.decisionBytes()},
		metrics: newMetrics(options.Metrics, options.Audit), callMetrics: newCallMetrics(options.Metrics),
		calls: newTransport(options, 4<<10), streams: newTransport(options, 512),
		askers: make(chan struct{}, maxAskers),
	}
	g.draining, g.drain = context.WithCancel(context.Background())
	// It tells of every stream that a caller ends.
	g.proxyLog = slog.NewLogLogger(options.Log.Handler(), slog.LevelDebug)
	g.SetCatalog(nil)
	return g
}

// SetCatalog puts a catalog in force. nil denies everything.
func (g *Guard) SetCatalog(c *catalog.Catalog) {
	c = c.WithGuarded(catalog.NeedHeaders, catalog.NeedPin, catalog.NeedCallRules)
	g.changes.makeRoom()
	previous := g.decisions.Swap(newDecisions(c, g.decisionBytes(), g.callMetrics))
	g.metrics.setCatalog(c)
	g.callMetrics.setCatalog(c)
	if previous == nil {
		return
	}
	previous.retire()
	if changed := changedTopics(previous.catalog, c); changed != 0 && !g.Audit {
		g.announceChange(changed)
	}
}

// Drain ends the streams that only wait for notifications, so that a shutdown need not wait for them.
// A subscription gets no final result, since that would tell its client not to subscribe again.
func (g *Guard) Drain() { g.drain() }

func (g *Guard) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	r := &request{Request: incoming, share: new(g.memory.share(forBody)), started: time.Now()}
	r.stream, r.mayBeOverSSE = g.findStream(r)
	defer r.dropBody()
	defer g.endCalls(r)
	refused := g.check(w, r)
	if refused != nil {
		g.reportRefusal(r, refused)
		r.noteRefusal(refused)
	}
	if refused != nil && (!g.Audit || refused.reason == loop) {
		r.settleCalls(outcomeRefused)
		g.refuse(w, r, refused)
		return
	}
	g.metrics.countForwarded(r)
	g.forward(w, r)
}

// check returns nil if the request may go to the server. A batch is judged call by call.
func (g *Guard) check(w http.ResponseWriter, r *request) *refusal {
	if refused := cmp.Or(checkLoop(r), g.checkOrigin(r), g.readBody(w, r)); refused != nil {
		return refused
	}
	refused, current := g.parse(r), g.decisions.Load()
	g.beginCalls(r, current)
	if refused == nil {
		refused = g.checkMessages(r, current.catalog)
	}
	if refused != nil {
		return refused
	}
	return g.checkArguments(r, current)
}

func (g *Guard) checkMessages(r *request, c *catalog.Catalog) *refusal {
	refused := g.judgeAll(r, c, r.stream != nil)
	if refused == nil || r.stream != nil || !r.mayBeOverSSE {
		return refused
	}
	if refusedAnyway := g.judgeAll(r, c, true); refusedAnyway != nil {
		return refusedAnyway
	}
	// It only lacks headers. Its stream is not here, so only the server can say whether it needs them.
	if g.hasSession(r) {
		return nil
	}
	return refused
}

func (g *Guard) judgeAll(r *request, c *catalog.Catalog, isOverSSE bool) *refusal {
	for i := range r.messages {
		if refused := judge(c, r.Header, &r.messages[i], g.RequireHeaders, isOverSSE); refused != nil {
			return refused
		}
	}
	return nil
}
