package guard

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// route is a way to the server. An open stream holds its buffers for hours, so streams get smaller ones.
type route struct {
	transport *http.Transport
	buffers   *bufferPool
}

func newRoute(config *tls.Config, copyBytes, connectionBytes int) route {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	return route{
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, TLSClientConfig: config.Clone(),
			TLSHandshakeTimeout: 10 * time.Second,
			ForceAttemptHTTP2:   true, DisableCompression: true, ReadBufferSize: connectionBytes,
			WriteBufferSize: connectionBytes,
			// Node.js and uvicorn close an idle connection after five seconds,
			// and a call that meets that close cannot be sent again.
			MaxIdleConnsPerHost: 256, IdleConnTimeout: 4 * time.Second,
		},
		buffers: &bufferPool{sync.Pool{New: func() any { return new(make([]byte, copyBytes)) }}},
	}
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	buffer, _ := p.pool.Get().(*[]byte)
	return *buffer
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put(&buffer) }

// exchange is one request on its way to the server and back.
type exchange struct {
	guard   *Guard
	request *request
	reply   *replyWriter
}

func (g *Guard) forward(w http.ResponseWriter, r *request) {
	x := &exchange{guard: g, request: r}
	x.reply = &replyWriter{ResponseWriter: w, exchange: x, subscriptionID: r.subscriptionID()}
	defer x.reply.close()

	way, outgoing := g.calls, r.Request
	if r.Method == http.MethodGet || r.has(methodListen) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(g.draining, func() {
			if x.reply.onlyWaits() {
				cancel()
			}
		})()
		way, outgoing = g.streams, r.WithContext(ctx)
	}
	proxy := httputil.ReverseProxy{
		Transport: way.transport, BufferPool: way.buffers, ErrorLog: g.proxyLog,
		Rewrite: x.rewrite, ModifyResponse: x.modifyResponse, ErrorHandler: x.fail,
	}
	proxy.ServeHTTP(x.reply, outgoing)
}

// rewrite forwards as the caller.
func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	upstream, out := x.guard.Upstream, r.Out
	out.URL.Scheme, out.URL.Host, out.URL.RawQuery = upstream.Scheme, upstream.Host, r.In.URL.RawQuery
	if !x.guard.PreserveHost {
		out.Host = ""
	}
	out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	r.SetXForwarded()
	for _, name := range [...]string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if lines, isSet := r.In.Header[name]; isSet {
			out.Header[name] = lines
		}
	}
	out.Header["Accept-Encoding"] = []string{"identity"} // any reply may carry a list
	// Java's HTTP clients offer h2c or TLS on ordinary requests. A WebSocket gets here only in an audit.
	if !isWebSocket(out.Header) {
		delete(out.Header, "Upgrade")
		delete(out.Header, "Connection")
	}
	x.request.moveBodyTo(out)
}

func (x *exchange) reportUnusableReply(err error) {
	x.guard.metrics.upstreamErrors.Inc()
	x.guard.Log.Error("The server gave no usable reply", "error", safetext.Line(err.Error(), maxLoggedBytes), "path",
		safetext.Line(x.request.URL.Path, maxLoggedBytes))
}

func (x *exchange) fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		return // the caller has gone
	}
	x.reportUnusableReply(err)
	message := "the server cannot be reached, or gave no HTTP reply; the guard's log has the cause"
	if errors.Is(err, errUnreadableList) || errors.Is(err, errCompressed) {
		message = err.Error()
	}
	var id []byte
	if len(x.request.messages) == 1 {
		id = x.request.messages[0].ID
	}
	writeJSON(w, http.StatusBadGateway, encode(newErrorResponse(id, wire.CodeInternalError, message)))
}
