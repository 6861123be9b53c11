package client

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// session is a way to ask for pages, on any protocol version.
type session struct {
	server   wire.Server
	greeting []byte
	call     func(ctx context.Context, method string, params Params) (*Reply, error)
	// pingMethod is that of a request that has no effect.
	pingMethod string
	// reopen starts another session with the same server. It is nil where there can be only one.
	reopen func(ctx context.Context) (*session, error)
	close  func()
}

const discoverMethod = "server/discover"

// connect finds the newest protocol that the server speaks.
func (c *Client) connect(ctx context.Context, limit *allowance, options ListOptions) (*session, error) {
	wasModern, wasOlder := options.LastVersion == wire.ModernVersion,
		slices.Contains(wire.LegacyVersions, options.LastVersion)
	// Some older servers never answer a method that they do not know, so initialize needs time of its own.
	patience := options.Timeout / 3
	switch {
	case wasModern:
		patience = 0
	case wasOlder:
		patience = options.Timeout / 10
	}

	modern, reply, err := c.discover(ctx, limit, patience)
	// A proxy's stray 404 looks like an older server, so one that is not known to be old is asked twice.
	if modern == nil && err == nil && !wasOlder && suggestsOlderServer(reply, wasModern) {
		modern, reply, err = c.discover(ctx, limit, patience)
	}
	switch {
	case modern != nil:
		return modern, nil
	case err == nil && suggestsOlderServer(reply, wasModern):
		return c.connectLegacy(ctx, limit, reply)
	case err == nil:
		err = c.refusal(reply, discoverMethod)
	}
	if wasModern || ctx.Err() != nil || !mayMeanUnknownMethod(reply, err) {
		return nil, err
	}

	older, olderErr := c.connectLegacy(ctx, limit, nil)
	// The server is awake now. If it was merely slow, or the reply was a stray one, it is modern after all.
	if !wasOlder && (olderErr == nil || failure.Is(olderErr, failure.UnsupportedProtocol)) {
		modern, _, _ = c.discover(ctx, limit, patience/2)
		if modern != nil {
			if older != nil {
				older.close()
			}
			return modern, nil
		}
	}
	if failure.Is(olderErr, failure.UnsupportedProtocol) {
		return nil, err // it refuses initialize, so what matters is how server/discover failed
	}
	return older, olderErr
}

// discover returns a session if the server is modern.
// Otherwise it returns the reply, which is nil if the request was never sent.
// With a patience of zero, only ctx bounds it.
func (c *Client) discover(ctx context.Context, limit *allowance, patience time.Duration) (*session, *Reply, error) {
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	for {
		reply, err := c.sendModern(ctx, discoverMethod, Params{}, limit)
		if err != nil {
			return nil, reply, err
		}
		if g, ok := parseGreeting(reply); ok && slices.Contains(g.SupportedVersions, wire.ModernVersion) {
			server, err := c.describeServer(g, wire.ModernVersion, discoverMethod)
			if err != nil {
				return nil, reply, err
			}
			return c.modernSession(server, reply.Result, limit), reply, nil
		}
		c.endSession(ctx, sessionHeaders(reply)) // the Python SDK 1 opens one even for a request that it refuses
		refused := c.refusedCapability(reply)
		if refused == 0 {
			return nil, reply, nil
		}
		c.withheld |= refused
	}
}

func (c *Client) sendModern(ctx context.Context, method string, params Params, limit *allowance) (*Reply, error) {
	request := NewRequest(method)
	request.Params.Cursor, request.Params.URI = params.Cursor, params.URI
	if params.URI != "" {
		request.Header.Set(wire.NameHeader, catalog.EncodeHeaderValue(params.URI))
	}
	return c.exchange(ctx, c.newModernCall(request), request.Header, limit)
}

func (c *Client) modernSession(server wire.Server, greeting []byte, limit *allowance) *session {
	s := &session{server: server, greeting: greeting, pingMethod: discoverMethod, close: func() {}}
	s.call = func(ctx context.Context, method string, params Params) (*Reply, error) {
		return c.sendModern(ctx, method, params, limit)
	}
	s.reopen = func(ctx context.Context) (*session, error) {
		other, reply, err := c.discover(ctx, limit, 0)
		if other == nil && err == nil {
			err = c.refusal(reply, discoverMethod)
		}
		return other, err
	}
	return s
}

// refusedCapability returns one that a reply names as the reason for its refusal, or zero.
func (c *Client) refusedCapability(reply *Reply) wire.Withheld {
	// Servers that use Jackson report an unknown field as their own failure.
	isRefusal := mayBeAboutParameters(reply) || reply.Code() == wire.CodeInternalError ||
		reply.Status == http.StatusInternalServerError
	if !isRefusal {
		return 0
	}
	return capabilityNamedIn(c.withheld, reply.errorText)
}

// suggestsOlderServer tells "I do not know this request" from a fault. Falling back after a
// fault would make a modern server look old, and cost it every tool that declares a header.
func suggestsOlderServer(reply *Reply, wasModern bool) bool {
	switch reply.Status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusMisdirectedRequest,
		http.StatusTooManyRequests:
		return false
	case http.StatusInternalServerError, http.StatusNotImplemented:
		return !wasModern
	}
	switch reply.Code() {
	case wire.CodeHeaderMismatch, wire.CodeMissingCapability:
		return false
	case wire.CodeInternalError:
		return !wasModern
	}
	return reply.Status < http.StatusInternalServerError
}

// mayMeanUnknownMethod reports the faults with which some older servers, or their proxies,
// meet a method that they do not know.
func mayMeanUnknownMethod(reply *Reply, err error) bool {
	return reply != nil &&
		failure.Is(err, failure.Timeout, failure.ConnectionFailed, failure.Unauthorized, failure.Forbidden)
}
