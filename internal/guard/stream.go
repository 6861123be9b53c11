package guard

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
)

// stream is an open event stream, on which the guard may send messages of its own.
type stream struct {
	relay *relay
	// hasEndpoint is true for a stream of HTTP+SSE.
	hasEndpoint atomic.Bool
	// unannounced holds the topics whose changes the stream has yet to be told of.
	unannounced atomic.Uint32
	// senders counts the refusals that wait for the mutex, which a caller that does not read keeps locked.
	senders atomic.Int32

	// mutex orders the server's events and the guard's own, and covers the fields below.
	mutex  sync.Mutex
	isOpen bool
	// endpoints are the keys of the stream in sessions, if it is one of HTTP+SSE.
	endpoints []endpoint
	// waiting holds the guard's messages while the server is in the middle of an event.
	waiting [][]byte
	// agreed has the topics that the server has acknowledged to a subscription, or declared to a session of HTTP+SSE.
	agreed topics
	// stopDraining undoes what open has arranged for a shutdown.
	stopDraining func() bool
}

// listeningTo adds the filters that read what the guard must know of this kind of stream.
func (s *stream) listeningTo(messages messageFilter) messageFilter {
	r := s.relay
	switch {
	case r.subscriptionID != nil:
		return &acknowledgementFilter{messageFilter: messages, stream: s}
	case r.request.Method == http.MethodGet:
		return &echoFilter{messageFilter: messages, stream: s}
	}
	return messages
}

func (s *stream) open() {
	r, g := s.relay, s.relay.guard
	s.isOpen = r.response.StatusCode == http.StatusOK
	s.stopDraining = context.AfterFunc(g.draining, func() {
		// A stream of HTTP+SSE carries the replies to calls.
		if r.stopWaiting != nil && !s.hasEndpoint.Load() {
			r.stopWaiting()
		}
	})
	g.metrics.openStreams.Inc()
	g.sessions.open.Store(s, nil)
}

func (s *stream) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	g := s.relay.guard
	s.isOpen = false
	s.stopDraining()
	g.metrics.openStreams.Dec()
	g.sessions.open.Delete(s)
	for _, key := range s.endpoints {
		g.sessions.byEndpoint.CompareAndDelete(key, s)
	}
}

// announceEndpoint is called with the mutex held. It returns the endpoint that the caller is to use.
func (s *stream) announceEndpoint(announced string) string {
	g := s.relay.guard
	announced = g.throughGuard(announced)
	if target, err := s.relay.request.URL.Parse(announced); err == nil && !s.hasEndpoint.Swap(true) {
		g.sessions.announce(s, target)
		s.relay.scanner.declare = s.declare
	}
	return announced
}

const maxWaiting = 64

// send puts a message of the guard's own on the stream, and reports whether it could.
func (s *stream) send(message []byte) bool {
	defer s.senders.Add(-1)
	if s.senders.Add(1) > maxWaiting {
		return false
	}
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
	out.endMessage()
	s.waiting = nil
}
