package guard

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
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
			Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, TLSClientConfig: config.Clone(), TLSHandshakeTimeout: 10 * time.Second,
			ForceAttemptHTTP2: true, DisableCompression: true, ReadBufferSize: connectionBytes, WriteBufferSize: connectionBytes,
			// Node.js and uvicorn close an idle connection after five seconds, and a call that meets that close cannot be sent again.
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

// rewrite forwards as the caller, and sends the very bytes that were judged.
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
	delete(out.Header, "Accept-Encoding") // any reply may carry a list
	if isH2CUpgrade(out.Header) {
		delete(out.Header, "Upgrade")
		delete(out.Header, "Connection")
	}

	body := x.request.body
	switch {
	case !x.request.isWhole: // only in an audit
		out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.In.Body))
	case len(body) == 0:
		out.Body, out.ContentLength, out.TransferEncoding, out.Trailer = nil, 0, nil, nil
	default:
		out.Body, out.ContentLength, out.TransferEncoding, out.Trailer = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil, nil
	}
}

var errUnreadableList = errors.New("the server's list cannot be read, so it cannot be filtered")

func (x *exchange) modifyResponse(response *http.Response) error {
	x.guard.release(x.request)
	if location := response.Header.Get("Location"); location != "" {
		response.Header.Set("Location", x.guard.throughGuard(location))
	}
	isStream := isEventStream(response.Header)
	if !isStream && !x.request.has(methodList) {
		return nil
	}

	switch strings.ToLower(strings.Join(response.Header["Content-Encoding"], ",")) {
	case "", "identity":
	case "gzip":
		inflated, err := gzip.NewReader(response.Body)
		if err != nil {
			return errUnreadableList
		}
		response.Body = readCloser{inflated, response.Body}
		response.Header.Del("Content-Encoding")
	default:
		return x.guard.unlessAudit(errUnreadableList)
	}
	response.Header.Del("Content-Length")
	if isStream {
		x.reply.filterEvents()
		return nil
	}
	return x.filterJSON(response)
}

type readCloser struct {
	io.Reader
	io.Closer
}

func isEventStream(header http.Header) bool {
	return strings.Contains(strings.ToLower(strings.Join(header["Content-Type"], ",")), eventStreamType)
}

var byteOrderMark = []byte("\uFEFF")

// filterJSON reads the whole reply first, since a part that it cannot read might be a list to some client.
func (x *exchange) filterJSON(response *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxListBytes+1))
	if err != nil {
		return err
	}
	text := bytes.TrimPrefix(body, byteOrderMark)
	if len(body) > maxListBytes || !jsontext.Value(text).IsValid(canonical.Lenient...) {
		// An HTTP+SSE server may say "Accepted" here, and sends the list on its stream.
		if response.StatusCode == http.StatusAccepted && !x.guard.Audit {
			response.Body, response.ContentLength = readCloser{http.NoBody, response.Body}, 0
			return nil
		}
		response.Body = readCloser{io.MultiReader(bytes.NewReader(body), response.Body), response.Body}
		if len(body) == 0 || response.StatusCode == http.StatusAccepted || response.StatusCode >= http.StatusMultipleChoices { // such as a login page
			return nil
		}
		return x.guard.unlessAudit(errUnreadableList)
	}

	filtered := bytes.NewBuffer(make([]byte, 0, len(text)))
	scanner := listScanner{out: filtered, filter: x.filterTools}
	if err := scanner.write(text); err != nil {
		return err
	}
	response.Body, response.ContentLength = readCloser{filtered, response.Body}, int64(filtered.Len())
	response.Header.Set("Content-Length", strconv.Itoa(filtered.Len()))
	return nil
}

func (g *Guard) unlessAudit(err error) error {
	if g.Audit {
		g.Log.Warn("Would refuse a reply", "detail", err.Error())
		return nil
	}
	return err
}

// throughGuard takes the upstream's own origin off a URL, so that a caller who follows it does not go around the guard.
func (g *Guard) throughGuard(location string) string {
	path, isUpstream := strings.CutPrefix(location, g.Upstream.Scheme+"://"+g.Upstream.Host)
	if isUpstream && strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		return path
	}
	return location
}

func (x *exchange) fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		return // the caller has gone
	}
	x.guard.metrics.upstreamErrors.Inc()
	x.guard.Log.Error("The server gave no usable reply", "error", safetext.Line(err.Error(), maxLoggedBytes))
	message := "the server cannot be reached"
	if errors.Is(err, errUnreadableList) {
		message = err.Error()
	}
	var id []byte
	if len(x.request.messages) == 1 {
		id = x.request.messages[0].ID
	}
	writeJSON(w, http.StatusBadGateway, encode(newErrorResponse(id, codeInternalError, message)))
}
