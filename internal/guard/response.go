package guard

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

const replyVia = "1.1 " + wire.GuardVia

// reply relays every response in which a client might look for a message, and passes the others on as they are.
// Clients match a list to its request by the ID alone, so a server could send it in reply to anything.
// It returns an error only if nothing has been written.
func (x *exchange) reply(response *http.Response) error {
	g := x.guard
	switch isUpgrade := response.StatusCode == http.StatusSwitchingProtocols && isWebSocket(x.request.Header); {
	case isUpgrade:
		response.Header.Add("Via", replyVia)
		return x.passOn(response)
	case response.StatusCode < http.StatusOK:
		return fmt.Errorf("the reply has the status %d", response.StatusCode)
	}
	removeHopHeaders(response.Header)
	response.Header.Add("Via", replyVia)
	if response.Header["Content-Type"] == nil {
		x.writer.Header()["Content-Type"] = nil // or net/http would guess one
	}
	if location := response.Header.Get("Location"); location != "" {
		response.Header.Set("Location", g.throughGuard(location))
	}
	g.origins.remember(x.request.Request, response.Header)
	g.checkOAuthURLs(x.request, response)
	keepSessionMark(x.request.Header, response.Header)
	f, mayHoldMessages := x.framingOf(response)
	if !mayHoldMessages {
		return x.passOn(response)
	}
	if err := x.decompress(response); err != nil {
		if g.unlessAudit(err) != nil {
			return err
		}
		return x.passOn(response)
	}
	if f == plainJSON && x.request.has(methodList) && response.ContentLength > wire.MaxListingBytes && !g.Audit {
		return errLongList
	}
	x.markSession(response)
	response.Header.Del("Content-Length")

	r := x.newRelay(response, f)
	switch err := r.run(); {
	case err == nil:
		x.request.settleCallsBy(response.StatusCode)
		return nil
	case !r.hasSentHeader:
		return err
	case r.out.err == nil && response.Request.Context().Err() == nil:
		x.reportUnusableReply(err)
	}
	panic(http.ErrAbortHandler) // only a broken connection tells the caller that the reply is not whole
}

// passOn leaves streaming, trailers and upgrades to the standard proxy.
func (x *exchange) passOn(response *http.Response) (err error) {
	proxy := httputil.ReverseProxy{
		Transport: received{response}, Rewrite: func(*httputil.ProxyRequest) {},
		BufferPool: buffers, ErrorLog: x.guard.proxyLog,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
	}
	proxy.ServeHTTP(x.writer, response.Request)
	return err
}

// received is an http.RoundTripper that has its response already.
type received struct{ response *http.Response }

func (r received) RoundTrip(*http.Request) (*http.Response, error) { return r.response, nil }

func (x *exchange) framingOf(response *http.Response) (f framing, mayHoldMessages bool) {
	r, contentType := x.request, strings.ToLower(strings.Join(response.Header["Content-Type"], ","))
	// Some clients read this reply as a stream whatever its type.
	mayBeStream := r.Method == http.MethodGet && r.acceptsEventStream() &&
		response.StatusCode < http.StatusMultipleChoices && !x.guard.Audit
	switch {
	case r.Method == http.MethodHead:
		return 0, false
	case strings.Contains(contentType, eventStreamType):
		response.Header.Set("Content-Type", eventStreamType) // so that no client reads it as something else
		return eventStream, true
	case mayBeStream && (contentType == "" || strings.HasPrefix(contentType, "text/plain")):
		return eventStream, true
	case mayBeStream:
		return ambiguous, true
	}
	return plainJSON, len(r.messages) > 0 || strings.Contains(contentType, "json")
}

var (
	errCompressed = errors.New("the server compressed its reply without being asked, so it cannot be filtered")
	compressions  = regexp.MustCompile(`br|deflate|zstd|gzip|compress`)
)

// decompress leaves no Content-Encoding on the reply, so that a client reads the same bytes as the filter.
func (x *exchange) decompress(response *http.Response) error {
	encoding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ","))
	switch {
	case encoding == "":
		return nil
	// Such as identity, or a charset by mistake.
	case response.ContentLength == 0 || !compressions.MatchString(encoding):
	case encoding == "gzip":
		inflated, err := gzip.NewReader(response.Body)
		if err == nil {
			response.Body, response.ContentLength = readCloser{inflated, response.Body}, -1
		} else if !errors.Is(err, io.EOF) {
			return errCompressed
		}
	case response.StatusCode >= http.StatusMultipleChoices && !x.guard.Audit:
		dropBody(response) // its status and headers, such as a challenge, say enough
	default:
		return errCompressed
	}
	response.Header.Del("Content-Encoding")
	return nil
}

func dropBody(response *http.Response) {
	response.Body, response.ContentLength = readCloser{http.NoBody, response.Body}, 0
}

type readCloser struct {
	io.Reader
	io.Closer
}

func (g *Guard) unlessAudit(err error) error {
	if g.Audit && err != nil {
		g.Log.Warn("Would refuse a reply", "detail", err.Error())
		return nil
	}
	return err
}

// throughGuard takes the upstream's own origin off a URL, so that a caller who follows it does not go around the guard.
// The server may have taken the scheme from X-Forwarded-Proto.
func (g *Guard) throughGuard(location string) string {
	for _, scheme := range [...]string{"http://", "https://"} {
		path, isUpstream := strings.CutPrefix(location, scheme+g.Upstream.Host)
		if isUpstream && strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
			return path
		}
	}
	return location
}
