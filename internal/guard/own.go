package guard

import (
	"context"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// ownRequestTimeout bounds the requests that the guard sends by itself.
const ownRequestTimeout = 5 * time.Second

// newOwnRequest returns a request with a caller's URL and credentials, and without its session.
func newOwnRequest(caller *request, method string, body []byte) *request {
	own := &request{Request: caller.Clone(caller.Context()), body: body, isWhole: true, share: &share{}}
	own.Method = method
	own.Body = http.NoBody // the proxy would close the caller's
	maps.DeleteFunc(own.Header, func(name string, _ []string) bool {
		isAboutBody := strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "Mcp-") || name == "Expect"
		return isAboutBody && name != wire.VersionHeader || name == "Upgrade" || name == "Last-Event-Id"
	})
	own.Header.Set("Content-Type", jsonType)
	return own
}

// sendOwn gives the server's response to read, if there is one. No caller gets any of it.
func (g *Guard) sendOwn(own *request, read func(*http.Response)) {
	ctx, cancel := context.WithTimeout(own.Context(), ownRequestTimeout)
	defer cancel()
	proxy := httputil.ReverseProxy{
		Transport: g.calls, Rewrite: (&exchange{guard: g, request: own}).rewrite,
		ModifyResponse: func(response *http.Response) error {
			read(response)
			return errRelayed
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {},
	}
	proxy.ServeHTTP(nobody{}, own.WithContext(ctx))
}

// nobody is an http.ResponseWriter that drops everything.
type nobody struct{}

func (nobody) Header() http.Header         { return http.Header{} }
func (nobody) Write(p []byte) (int, error) { return len(p), nil }
func (nobody) WriteHeader(int)             {}
