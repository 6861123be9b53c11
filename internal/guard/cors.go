package guard

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// origins holds the CORS headers that the server has given each origin, at each path.
// Without them, a browser would hide the guard's own replies from the page.
type origins struct {
	mutex   sync.Mutex
	headers map[originAt]http.Header
}

type originAt struct{ origin, path string }

const maxOrigins, maxOriginBytes = 1000, 1024

var corsHeaders = [...]string{
	"Access-Control-Allow-Origin", "Access-Control-Allow-Credentials", "Access-Control-Expose-Headers",
}

// remember takes the header of the server's reply. An error page from something before the server lacks CORS
// headers too, so one without them only makes the guard ask again.
func (o *origins) remember(r *http.Request, reply http.Header) {
	origin := r.Header.Get("Origin")
	if origin == "" || len(origin)+len(r.URL.Path) > maxOriginBytes {
		return
	}
	key := originAt{origin, strings.Clone(r.URL.Path)} // which would keep the whole query in memory
	given := http.Header{}
	for _, name := range corsHeaders {
		if lines, isSet := reply[name]; isSet {
			given[name] = slices.Clone(lines)
		}
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.headers == nil || len(o.headers) == maxOrigins {
		o.headers = map[originAt]http.Header{}
	}
	o.headers[key] = given
	if len(given) == 0 {
		delete(o.headers, key)
	}
}

// allowKnown adds the CORS headers of a request's origin to a reply, and reports whether there are any.
func (o *origins) allowKnown(reply http.Header, r *http.Request) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	given, isKnown := o.headers[originAt{r.Header.Get("Origin"), r.URL.Path}]
	if isKnown {
		maps.Copy(reply, given)
		reply.Set("Vary", "Origin")
	}
	return isKnown
}

// allowOrigin asks the server about an origin that is not known, since the browser may have sent its own preflight
// through another replica, or before a restart.
func (g *Guard) allowOrigin(reply http.Header, r *request) {
	if r.Header.Get("Origin") == "" || r.hasForeignHost || g.origins.allowKnown(reply, r.Request) {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), ownRequestTimeout)
	defer cancel()
	target := *r.URL
	target.Scheme, target.Host = g.Upstream.Scheme, g.Upstream.Host
	preflight := &http.Request{Method: http.MethodOptions, URL: &target, Header: http.Header{}}
	preflight.Header.Set("Origin", r.Header.Get("Origin"))
	preflight.Header.Set("Access-Control-Request-Method", r.Method)
	if g.PreserveHost {
		preflight.Host = r.Host
	}
	response, err := g.calls.RoundTrip(preflight.WithContext(ctx))
	if err != nil {
		return // the refusal goes out all the same
	}
	defer response.Body.Close()
	g.origins.remember(r.Request, response.Header)
	g.origins.allowKnown(reply, r.Request)
}
