package guard

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

const connectTimeout = 10 * time.Second

// newTransport takes the size of each connection's two buffers.
func newTransport(options Options, bufferBytes int) *http.Transport {
	transport := &http.Transport{
		TLSClientConfig: options.TLS.Clone(), TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2: true, DisableCompression: true, ReadBufferSize: bufferBytes, WriteBufferSize: bufferBytes,
		// Node.js and uvicorn close an idle connection after five seconds,
		// and a call that meets that close cannot be sent again.
		MaxIdleConnsPerHost: 256, IdleConnTimeout: 4 * time.Second,
	}
	network := options.Network
	network.Dial = func(ctx context.Context, kind, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		conn, err := options.Network.Dial(ctx, kind, address)
		if err != nil {
			return nil, err
		}
		return bulkConn{conn}, nil
	}
	network.Carry(transport, options.Upstream)
	return transport
}

// exchange is one request on its way to the server and back.
type exchange struct {
	guard      *Guard
	request    *request
	writer     http.ResponseWriter
	controller *http.ResponseController
	// subscriptionID is set if the request subscribes to changes of some list, and subscribed has their topics.
	subscriptionID []byte
	subscribed     topics
	reads          reads
	// lastReader is the last request that has read an item through this stream of HTTP+SSE. Its token may be newer.
	lastReader atomic.Pointer[http.Request]
	// unansweredAt is when a question of the guard's own last ran out of time.
	unansweredAt time.Time
	// stopWaiting ends a request whose stream may only wait for notifications. It is nil for any other.
	stopWaiting context.CancelFunc
	interim     interimReplies
}

func (g *Guard) forward(w http.ResponseWriter, r *request) {
	x := &exchange{guard: g, request: r, writer: w, controller: http.NewResponseController(w)}
	x.reads = r.readsOfItems(g.decisions.Load().catalog)
	if r.stream != nil && x.reads.first != "" {
		r.stream.relay.lastReader.Store(r.Request)
	}
	x.subscriptionID, x.subscribed = r.subscription()
	transport, ctx := g.calls, r.Context()
	if r.Method == http.MethodGet || r.has(methodListen) {
		transport = g.streams
		ctx, x.stopWaiting = context.WithCancel(ctx)
		defer x.stopWaiting()
	}
	response, err := transport.RoundTrip(g.outgoing(x.interim.begin(ctx, w, r), r))
	x.interim.end()
	if err == nil {
		defer response.Body.Close()
		err = x.reply(response)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		w.WriteHeader(http.StatusBadGateway) // the caller has gone, or has closed only its own half and still reads
	case err != nil:
		x.fail(err)
	}
}

// maxGuards leaves room for a guard on each side of a gateway, and for a move from a sidecar to a Deployment.
const maxGuards = 4

// checkLoop ends a request that the upstream has led back to the guard.
func checkLoop(r *request) *refusal {
	if strings.Count(strings.Join(r.Header["Via"], ","), wire.GuardVia) < maxGuards {
		return nil
	}
	return &refusal{reason: loop, message: "the upstream leads back to a guard; it must lead to the server itself"}
}

// fail answers in place of a reply that has not begun.
func (x *exchange) fail(err error) {
	x.reportUnusableReply(err)
	message := "the server cannot be reached, or gave no HTTP reply; the guard's log has the cause"
	if slices.Contains([]error{errUnreadableList, errLongList, errNotJSON, errCompressed, errNoMemory}, err) {
		message = err.Error()
	}
	status := http.StatusBadGateway
	if errors.As(err, new(refusedContent)) {
		status, message = notAdmitted.status, err.Error()
	}
	x.guard.origins.allowKnown(x.writer.Header(), x.request.Request)
	writeJSON(x.writer, status, encode(newErrorResponse(x.request.id(), codeOf(err), message)))
}
