package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

type initializeParams struct {
	ProtocolVersion string              `json:"protocolVersion"`
	Capabilities    *Capabilities       `json:"capabilities"`
	ClientInfo      wire.Implementation `json:"clientInfo"`
}

func (c *Client) newInitialize(version string) message {
	return c.newCall("initialize", initializeParams{
		ProtocolVersion: version, Capabilities: capabilitiesWithout(c.withheld), ClientInfo: self(),
	})
}

// refusedGreeting is the error for an initialize that was answered, and may succeed with other parameters.
type refusedGreeting struct {
	reply *Reply
	error
}

func (r refusedGreeting) Unwrap() error { return r.error }

// connectLegacy sends initialize until the server accepts its version and its capabilities.
// discovered is the reply to server/discover, or nil.
func (c *Client) connectLegacy(ctx context.Context, limit *allowance, discovered *Reply) (*session, error) {
	version := cmp.Or(versionNamedIn(discovered, nil), wire.LegacyVersions[0])
	c.withheld = 0 // an older server's refusal of server/discover may name anything
	var refusedVersions []string
	var firstErr error
	for blind := blindAttempts; ; {
		opened, err := c.initialize(ctx, limit, version)
		refused, isRefused := errors.AsType[refusedGreeting](err)
		if !isRefused {
			return opened, err
		}
		firstErr = cmp.Or(firstErr, refused.error)
		other, capability := versionNamedIn(refused.reply, append(refusedVersions, version)),
			c.refusedCapability(refused.reply)
		switch {
		case other != "":
			refusedVersions, version = append(refusedVersions, version), other
		case capability != 0:
			c.withheld |= capability
		case mayBeAboutParameters(refused.reply) && len(blind) > 0:
			c.withheld, blind = blind[0], blind[1:]
		default:
			return nil, firstErr
		}
	}
}

// initialize tries Streamable HTTP, and then HTTP+SSE.
func (c *Client) initialize(ctx context.Context, limit *allowance, version string) (*session, error) {
	reply, err := c.exchange(ctx, c.newInitialize(version), nil, limit)
	if err != nil {
		if reply != nil {
			c.endSession(ctx, sessionHeaders(reply))
		}
		return nil, err
	}
	isUnknownHere := slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed},
		reply.Status) && reply.Code() != wire.CodeUnsupportedVersion
	if isUnknownHere || reply.hasEndpoint {
		if session, err := c.connectSSE(ctx, limit, version, reply.hasEndpoint); session != nil || err != nil {
			return session, err
		}
	}
	return c.finishHandshake(ctx, reply, c.streamable(ctx, reply, limit), limit)
}

// streamable returns the transport of a session that a reply has opened.
func (c *Client) streamable(ctx context.Context, initialized *Reply, limit *allowance) legacyTransport {
	header := sessionHeaders(initialized)
	hasSession := header.Get(wire.SessionHeader) != ""
	var beside *standalone
	if hasSession && initialized.Result != nil {
		beside = c.openStandalone(ctx, header, limit)
	}
	call := func(ctx context.Context, sent message) (*Reply, error) {
		reply, err := c.exchange(ctx, sent, header, limit)
		switch {
		case err != nil:
		case hasSession && lostSession(reply):
			return nil, c.sessionLost(reply, sent.Method)
		case beside != nil && reply.isMerelyAccepted():
			if err := beside.await(ctx, reply, sent.ID); err != nil {
				return nil,
					c.unfinished(ctx, sent, "It answered HTTP 202, and sent no reply on its GET stream either.", err)
			}
		}
		return reply, err
	}
	end := func() {
		c.endSession(ctx, header)
		if beside != nil {
			beside.close()
		}
	}
	return legacyTransport{endpoint: c.URL.String(), header: header, call: call, close: end}
}

// sessionHeaders returns the headers of every request that follows an initialize.
func sessionHeaders(initialized *Reply) http.Header {
	header := http.Header{}
	if id := initialized.Header.Get(wire.SessionHeader); id != "" && httpguts.ValidHeaderFieldValue(id) {
		header.Set(wire.SessionHeader, id)
	}
	if g, ok := parseGreeting(initialized); ok && slices.Contains(wire.LegacyVersions, g.ProtocolVersion) {
		header.Set(wire.VersionHeader, g.ProtocolVersion)
	}
	return header
}

var initializedNotification = message{JSONRPC: "2.0", Method: "notifications/initialized"}

type legacyTransport struct {
	endpoint string
	header   http.Header
	call     func(context.Context, message) (*Reply, error)
	close    func()
}

func (c *Client) finishHandshake(
	ctx context.Context, initialized *Reply, transport legacyTransport, limit *allowance,
) (_ *session, err error) {
	defer func() {
		if err != nil {
			transport.close()
		}
	}()
	g, ok := parseGreeting(initialized)
	if !ok {
		return nil, refusedGreeting{initialized, c.refusal(initialized, "initialize")}
	}
	if !slices.Contains(wire.LegacyVersions, g.ProtocolVersion) {
		return nil, failure.New(failure.UnsupportedProtocol,
			"The server answered initialize with protocol version %s; mcpadmit speaks 2024-11-05 to %s. "+
				"Upgrade the server or mcpadmit.", c.Quote(g.ProtocolVersion), wire.ModernVersion)
	}
	server, err := c.describeServer(g, g.ProtocolVersion, "initialize")
	if err != nil {
		return nil, err
	}
	// Servers answer this notification in all manner of ways; tools/list shows whether it mattered.
	if _, err := c.deliver(ctx, transport.endpoint, initializedNotification, transport.header, limit); err != nil {
		return nil, c.unfinished(ctx, initializedNotification, "It had not started a response.", err)
	}
	s := &session{server: server, greeting: initialized.Result, pingMethod: "ping", close: transport.close}
	s.call = func(ctx context.Context, method string, params Params) (*Reply, error) {
		sent := c.newCall(method, params)
		reply, err := transport.call(ctx, sent)
		if err != nil && ctx.Err() != nil {
			c.cancelCall(ctx, transport, sent.ID)
		}
		return reply, err
	}
	if c.process == nil {
		s.reopen = func(ctx context.Context) (*session, error) { return c.initialize(ctx, limit, g.ProtocolVersion) }
	}
	return s, nil
}

// deliver posts a message whose response has no body of interest.
func (c *Client) deliver(
	ctx context.Context, endpoint string, sent any, header http.Header, limit *allowance,
) (*Reply, error) {
	if c.process != nil {
		return &Reply{Status: http.StatusAccepted}, c.process.send(sent)
	}
	request, err := newPost(ctx, endpoint, sent, header)
	if err != nil {
		return nil, err
	}
	request.Close = limit.endsConnection()
	response, err := c.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	limit.drain(response.Body)
	return &Reply{Status: response.StatusCode, Header: response.Header, onDecode: limit.onDecode},
		limit.chargeCookies(response)
}

const endSessionTimeout, cancelTimeout = 2 * time.Second, 500 * time.Millisecond

type cancelledParams struct {
	RequestID int64 `json:"requestId"`
}

// cancelCall is needed before 2026-07-28, where a handler outlives its connection, and may keep its session alive.
func (c *Client) cancelCall(ctx context.Context, transport legacyTransport, id int64) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	cancelled := message{JSONRPC: "2.0", Method: "notifications/cancelled", Params: cancelledParams{id}}
	limit := &allowance{limit: maxProbeReplyBytes}
	_, _ = c.deliver(ctx, transport.endpoint, cancelled, transport.header, limit) // the call has failed either way
}

// endSession runs after a timeout too, or each failed check would leave a session behind.
func (c *Client) endSession(ctx context.Context, header http.Header) {
	if header.Get(wire.SessionHeader) == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endSessionTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, c.URL.String(), nil)
	if err != nil {
		return
	}
	request.Header = header.Clone()
	if response, err := c.Do(request); err == nil {
		_ = response.Body.Close()
	}
}

// TryLegacy sends initialize, and returns the older version that it opened, if any.
func (c *Client) TryLegacy(ctx context.Context) (string, *Reply, error) {
	reply, err := c.exchange(ctx, c.newInitialize(wire.LegacyVersions[0]), nil,
		&allowance{limit: maxProbeReplyBytes, isProbe: true})
	if err != nil {
		return "", reply, err
	}
	header := sessionHeaders(reply)
	c.endSession(ctx, header)
	return header.Get(wire.VersionHeader), reply, nil
}
