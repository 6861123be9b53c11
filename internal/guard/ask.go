package guard

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/guard/served"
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
	caller *http.Request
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
	r := &request{Request: a.caller.Clone(ctx), isWhole: true, share: &share{}}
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

// askForSkills returns the decision on a file, once the server has given the entries that the catalog lacks.
func (x *exchange) askForSkills(d *decisions, decide func() served.Read) served.Read {
	ctx, cancel := context.WithTimeout(x.request.Context(), ownRequestTimeout)
	defer cancel()
	select {
	case x.guard.askers <- struct{}{}:
		defer func() { <-x.guard.askers }()
	case <-ctx.Done():
	}
	decided := decide() // another request may have asked meanwhile
	if decided.SkillsToGet == nil {
		return decided
	}
	// The other replies of a batch or a stream wait too, so a server that hangs is not asked again for each.
	if time.Since(x.unansweredAt) > ownRequestTimeout {
		entries, err := x.getSkills(ctx, decided.SkillsToGet)
		d.addSkills(entries)
		decided = decide()
		if err == nil || decided.Reason == "" {
			return decided
		}
		if ctx.Err() != nil {
			x.unansweredAt = time.Now()
		}
		// The server's words could echo the caller's credentials.
		x.guard.Log.Warn("The server did not give a skill", "reason", failure.From(err).Reason)
	}
	decided.Reason = served.FileUnverified
	return decided
}

// getSkills takes a session of its own, since the replies of the caller's may be on the very stream that waits.
func (x *exchange) getSkills(ctx context.Context, uris []string) ([][]byte, error) {
	g, caller := x.guard, cmp.Or(x.lastReader.Load(), x.request.Request)
	endpoint := *x.request.URL
	endpoint.Scheme, endpoint.Host = g.Upstream.Scheme, g.Upstream.Host
	client := mcpclient.New(egress.Over(asCaller{g, caller}, &endpoint))
	options := mcpclient.ListOptions{LastVersion: caller.Header.Get(wire.VersionHeader), Timeout: ownRequestTimeout}
	return client.GetSkills(ctx, uris, options)
}
