package guard

import (
	"net/http"
	"net/url"
	"path"
	"sync"
	"sync/atomic"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// stream is an open event stream, on which the guard may send messages of its own.
type stream struct {
	relay *relay
	// hasEndpoint is true for a stream of HTTP+SSE.
	hasEndpoint, isAnnouncing atomic.Bool

	// mutex orders the server's events and the guard's own, and covers the fields below.
	mutex  sync.Mutex
	isOpen bool
	// session is the key of the stream in sessions, if it is one of HTTP+SSE.
	session string
	// waiting holds the guard's messages while the server is in the middle of an event.
	waiting [][]byte
	// acknowledgement collects the first message of a subscription.
	acknowledgement []byte
	// isAcknowledged is true after that message, and isSubscribed if it agreed to tell of changes of the tools.
	isAcknowledged, isSubscribed bool
}

// open sends the header, for which a client may wait before it sends anything else.
func (s *stream) open() {
	r := s.relay
	r.sendHeader()
	s.isOpen = r.response.StatusCode == http.StatusOK
	r.guard.metrics.openStreams.Inc()
	r.opened.Store(s)
	r.guard.sessions.open.Store(s, nil)

	s.mutex.Lock()
	defer s.mutex.Unlock()
	_ = r.controller.Flush() // a caller that has gone ends the request
}

func (s *stream) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	g := s.relay.guard
	g.metrics.openStreams.Dec()
	g.sessions.open.Delete(s)
	g.sessions.bySession.CompareAndDelete(s.session, s)
	s.isOpen = false
}

// announceEndpoint is called with the mutex held. It returns the endpoint that the caller is to use.
func (s *stream) announceEndpoint(announced string) string {
	g := s.relay.guard
	announced = g.throughGuard(announced)
	if endpoint, err := s.relay.request.URL.Parse(announced); err == nil && s.session == "" {
		s.session = sessionOf(endpoint)
		s.hasEndpoint.Store(true)
		g.sessions.bySession.Store(s.session, s)
	}
	return announced
}

const maxWaiting = 64

// send puts a message of the guard's own on the stream, and reports whether it could.
func (s *stream) send(message []byte) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.enqueue(message)
}

// enqueue is send for a caller that holds the mutex.
func (s *stream) enqueue(message []byte) bool {
	if !s.isOpen || len(s.waiting) == maxWaiting {
		return false
	}
	s.waiting = append(s.waiting, message)
	s.sendWaiting()
	return s.relay.out.err == nil && s.relay.controller.Flush() == nil
}

func (s *stream) sendWaiting() {
	if len(s.waiting) == 0 || !s.relay.events.isBetweenEvents() {
		return
	}
	out := &s.relay.out
	for _, message := range s.waiting {
		out.write(asEvent(message))
	}
	out.flush()
	out.hasSent, s.waiting = false, nil
}

// sessions holds the open streams.
type sessions struct {
	// open has each stream as a key.
	open sync.Map
	// bySession finds the stream of an HTTP+SSE session.
	bySession sync.Map
}

// sessionOf returns the part of an endpoint that names its session: the last segment of its path, and its query.
// An ingress may add a prefix to the path, or strip one.
func sessionOf(endpoint *url.URL) string {
	return path.Base(endpoint.Path) + "?" + endpoint.Query().Encode()
}

// streamOf returns the stream that carries the replies to a request of HTTP+SSE, or nil for any other request.
func (s *sessions) streamOf(r *request) *stream {
	// An endpoint that names no session may also be that of Streamable HTTP.
	if r.URL.RawQuery == "" && r.Header.Get(wire.MethodHeader)+r.Header.Get(wire.SessionHeader) != "" {
		return nil
	}
	found, _ := s.bySession.Load(sessionOf(r.URL))
	open, _ := found.(*stream)
	return open
}
