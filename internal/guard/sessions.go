package guard

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// sessions holds the open streams.
type sessions struct {
	// open has each stream as a key.
	open sync.Map
	// byEndpoint finds the stream of an HTTP+SSE session by the URL that its client posts to.
	byEndpoint sync.Map
	// hasEndpoints spares the requests to any other kind of server a search.
	hasEndpoints atomic.Bool
}

// endpoint is a URL, or what is left of it without a prefix of its path. An ingress may strip, add or replace one.
type endpoint struct {
	path, query string
	isStripped  bool
}

// maxPrefixSegments bounds the work for a path that a caller has made up.
const maxPrefixSegments = 8

// endpointsOf returns the whole URL first.
func endpointsOf(target *url.URL) []endpoint {
	all := []endpoint{{path: target.Path, query: target.Query().Encode()}}
	for len(all) <= maxPrefixSegments {
		last := all[len(all)-1]
		_, rest, _ := strings.Cut(strings.TrimPrefix(last.path, "/"), "/")
		if rest == "" {
			break
		}
		all = append(all, endpoint{path: "/" + rest, query: last.query, isStripped: true})
	}
	return all
}

// announce records the URL that the client of a stream posts to.
func (s *sessions) announce(open *stream, target *url.URL) {
	s.hasEndpoints.Store(true)
	open.endpoints = endpointsOf(target)
	for _, key := range open.endpoints {
		s.byEndpoint.Store(key, open)
	}
}

// findStream reports whether a request may be one of HTTP+SSE, and returns the stream for its replies if that is known.
func (g *Guard) findStream(r *request) (open *stream, mayBeOverSSE bool) {
	isStreamable := r.Header.Get(wire.MethodHeader) != "" || r.Header.Get(wire.SessionHeader) != ""
	hasQuery := r.URL.RawQuery != ""
	// An endpoint that names no session may also be that of Streamable HTTP.
	if r.Method != http.MethodPost || isStreamable && !hasQuery {
		return nil, false
	}
	if open := g.sessions.streamOf(r); open != nil {
		return open, true
	}
	// Nearly all servers name the session in the query. A client of Streamable HTTP must accept a stream in reply.
	if r.acceptsEventStream() {
		return nil, hasQuery && !isStreamable
	}
	return nil, hasQuery || !r.isAt(g.endpointPath())
}

// streamOf returns the stream that has announced a request's URL as its endpoint, or nil.
// Without a query, one of the two paths must end with the whole of the other, since any segment may name the session.
func (s *sessions) streamOf(r *request) *stream {
	if !s.hasEndpoints.Load() {
		return nil
	}
	requested := endpointsOf(r.URL)
	var keys []endpoint
	for _, key := range requested {
		keys = append(keys, endpoint{path: key.path, query: key.query})
	}
	requested[0].isStripped = true
	if r.URL.RawQuery == "" {
		requested = requested[:1]
	}
	for _, key := range append(keys, requested...) {
		if found, isOpen := s.byEndpoint.Load(key); isOpen {
			open, _ := found.(*stream)
			return open
		}
	}
	return nil
}
