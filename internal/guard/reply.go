package guard

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// replyWriter passes a reply to the caller, through a filter if it may hold a list.
type replyWriter struct {
	http.ResponseWriter
	exchange *exchange
	// isStream and hasEndpoint are also read by Drain.
	isStream, hasEndpoint atomic.Bool
	// subscriptionID is set if the request has subscribed to changes of the tools.
	subscriptionID []byte
	isAnnouncing   atomic.Bool

	// mutex orders the server's events and the guard's own.
	mutex sync.Mutex
	// filter, if set, writes the reply.
	filter func([]byte) error
	// events is nil unless the reply is an open stream.
	events *eventFilter
	// endpoint is the key of the stream in sessions, if it is one of HTTP+SSE.
	endpoint string
	// waiting holds the guard's messages while the server is in the middle of an event.
	waiting [][]byte
}

// Unwrap lets the proxy reach the connection.
func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *replyWriter) filterEvents() {
	w.events = &eventFilter{
		out: w.ResponseWriter, scanner: w.exchange.newScanner(w.ResponseWriter), rewriteEndpoint: w.announceEndpoint,
	}
	w.filter = w.events.write
	w.isStream.Store(true)
	w.exchange.guard.metrics.openStreams.Inc()
}

// onlyWaits reports a stream on which no reply is due. That of HTTP+SSE carries the replies to calls.
func (w *replyWriter) onlyWaits() bool { return w.isStream.Load() && !w.hasEndpoint.Load() }

// WriteHeader lets the guard write to a stream from then on.
func (w *replyWriter) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	if status == http.StatusOK && w.isStream.Load() {
		w.exchange.guard.sessions.open.Store(w, nil)
	}
}

func (w *replyWriter) Write(p []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.filter == nil {
		return w.ResponseWriter.Write(p)
	}
	err := w.filter(p)
	if errors.Is(err, errUnreadableList) || errors.Is(err, errLongLine) {
		w.exchange.reportUnusableReply(err)
	}
	if err != nil {
		return 0, err
	}
	return len(p), w.sendWaiting()
}

// FlushError is what http.ResponseController calls.
func (w *replyWriter) FlushError() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// announceEndpoint is called from Write. It returns the endpoint that the caller is to use.
func (w *replyWriter) announceEndpoint(announced string) string {
	g := w.exchange.guard
	announced = g.throughGuard(announced)
	if endpoint, err := w.exchange.request.URL.Parse(announced); err == nil && w.endpoint == "" {
		w.endpoint = endpoint.RequestURI()
		w.hasEndpoint.Store(true)
		g.sessions.byEndpoint.Store(w.endpoint, w)
	}
	return announced
}

const maxWaiting = 64

// send puts a message of the guard's own on the stream, and reports whether it could.
func (w *replyWriter) send(message []byte) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.enqueue(message)
}

// enqueue is send for a caller that holds the mutex.
func (w *replyWriter) enqueue(message []byte) bool {
	if w.events == nil || len(w.waiting) == maxWaiting {
		return false
	}
	w.waiting = append(w.waiting, message)
	return w.sendWaiting() == nil && http.NewResponseController(w.ResponseWriter).Flush() == nil
}

func (w *replyWriter) sendWaiting() error {
	if len(w.waiting) == 0 || !w.events.isBetweenEvents() {
		return nil
	}
	for _, message := range w.waiting {
		if _, err := w.ResponseWriter.Write(
			slices.Concat([]byte("event: message\ndata: "), message, []byte("\n\n"))); err != nil {
			return err
		}
	}
	w.waiting = nil
	return nil
}

func (w *replyWriter) close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.events == nil {
		return
	}
	w.events.finish()
	g := w.exchange.guard
	g.metrics.openStreams.Dec()
	g.sessions.open.Delete(w)
	g.sessions.byEndpoint.CompareAndDelete(w.endpoint, w)
	w.events = nil
}

// sessions holds the open streams.
type sessions struct {
	// open has each stream as a key.
	open sync.Map
	// byEndpoint finds the stream of an HTTP+SSE session by the endpoint that its client posts to.
	byEndpoint sync.Map
}

// streamOf returns the stream that carries the replies to a request of HTTP+SSE, or nil for any other request.
func (s *sessions) streamOf(r *request) *replyWriter {
	// An endpoint that names no session may also be that of Streamable HTTP.
	if r.URL.RawQuery == "" && r.Header.Get(wire.MethodHeader)+r.Header.Get(wire.SessionHeader) != "" {
		return nil
	}
	found, _ := s.byEndpoint.Load(r.URL.RequestURI())
	stream, _ := found.(*replyWriter)
	return stream
}
