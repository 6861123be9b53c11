package guard

import (
	"context"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// outgoing returns the request to the server, which is made as the caller.
// httputil.ReverseProxy would copy the request three times, which is a twentieth of the guard's work on a small call.
func (g *Guard) outgoing(ctx context.Context, r *request) *http.Request {
	in, upstream := r.Request, g.Upstream
	out := in.WithContext(ctx)
	out.URL, out.Close = new(*in.URL), false
	out.URL.Scheme, out.URL.Host = upstream.Scheme, upstream.Host
	if !g.PreserveHost && !r.hasForeignHost {
		out.Host = ""
	}

	const added = 5
	out.Header = make(http.Header, len(in.Header)+added)
	maps.Copy(out.Header, in.Header)
	removeHopHeaders(out.Header)
	// Java's HTTP clients offer h2c or TLS on ordinary requests. A WebSocket gets here only in an audit.
	if isWebSocket(in.Header) {
		out.Header["Connection"], out.Header["Upgrade"] = in.Header["Connection"], in.Header["Upgrade"]
	}
	if httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers") {
		out.Header["Te"] = []string{"trailers"}
	}
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = []string{""} // in place of Go's
	}
	setForwarded(out, in)
	out.Header.Add("Via", strings.TrimPrefix(in.Proto, "HTTP/")+" "+wire.GuardVia)
	out.Header["Accept-Encoding"] = []string{"identity"} // any reply may carry a list
	unmarkSession(out.Header)
	r.moveBodyTo(out)
	return out
}

// setForwarded keeps what a gateway before the guard has said.
func setForwarded(out, in *http.Request) {
	(&httputil.ProxyRequest{In: in, Out: out}).SetXForwarded()
	for _, name := range [...]string{"X-Forwarded-Host", "X-Forwarded-Proto"} {
		if lines, isSet := in.Header[name]; isSet {
			out.Header[name] = lines
		}
	}
	// The hop to the guard is plain, and a server that redirects to https would do so for ever.
	if out.URL.Scheme == "https" && !strings.HasPrefix(strings.ToLower(out.Header.Get("X-Forwarded-Proto")), "https") {
		delete(out.Header, "X-Forwarded-Proto")
	}
}

// hopHeaders are about one connection, as are those that Connection names. See RFC 9110, section 7.6.1.
var hopHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Transfer-Encoding", "Upgrade",
}

func removeHopHeaders(header http.Header) {
	for name := range strings.SplitSeq(strings.Join(header["Connection"], ","), ",") {
		header.Del(strings.TrimSpace(name))
	}
	for _, name := range hopHeaders {
		delete(header, name)
	}
}
