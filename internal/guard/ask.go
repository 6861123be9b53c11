package guard

import (
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// ownRequestTimeout bounds the requests that the guard sends by itself, while a caller waits.
const ownRequestTimeout = 5 * time.Second

// asCaller is an http.RoundTripper for the guard's own requests. The guard has no credentials, so they take the
// headers of a caller's request, but for those that are about its message or its session.
type asCaller struct {
	guard  *Guard
	caller *request
}

func isAboutMessage(header string, _ []string) bool {
	switch header {
	case "Expect", "Upgrade", "Last-Event-Id", "Idempotency-Key", "X-Idempotency-Key":
		return true
	}
	return strings.HasPrefix(header, "Content-") || strings.HasPrefix(header, "Mcp-")
}

func (a asCaller) RoundTrip(own *http.Request) (*http.Response, error) {
	ctx := own.Context()
	r := &request{Request: a.caller.Clone(ctx), isWhole: true, share: &share{}, hasForeignHost: a.caller.hasForeignHost}
	r.Method, r.URL = own.Method, own.URL
	maps.DeleteFunc(r.Header, isAboutMessage)
	maps.Copy(r.Header, own.Header)
	if own.Body != nil {
		r.body, _ = io.ReadAll(own.Body) // it is in memory
	}
	return a.guard.calls.RoundTrip(a.guard.outgoing(ctx, r))
}

// maxAskers bounds the memory of the answers, and the sessions that callers can make the guard open.
const maxAskers = 4

// getSkills asks the server what the catalog cannot say. It takes a session of its own, since the replies of the
// caller's may be on the very stream that waits.
func (x *exchange) getSkills(uris []string) mcpclient.Skills {
	g, r := x.guard, x.request
	ctx, cancel := context.WithTimeout(r.Context(), ownRequestTimeout)
	defer cancel()
	endpoint := *r.URL
	endpoint.Scheme, endpoint.Host = g.Upstream.Scheme, g.Upstream.Host
	client := mcpclient.New(egress.Over(asCaller{g, r}, &endpoint))

	select {
	case g.askers <- struct{}{}:
		defer func() { <-g.askers }()
	case <-ctx.Done():
	}
	options := mcpclient.ListOptions{LastVersion: r.Header.Get(wire.VersionHeader), Timeout: ownRequestTimeout}
	skills, err := client.GetSkills(ctx, uris, options)
	if err != nil {
		// The server's words could echo the caller's credentials.
		g.Log.Warn("The server did not answer a question about its skills", "reason", failure.From(err).Reason)
	}
	return skills
}
