package mcpclient

import (
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// Newest first.
var legacyVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

type initializeParams struct {
	ProtocolVersion string         `json:"protocolVersion"`
	Capabilities    *Capabilities  `json:"capabilities"`
	ClientInfo      Implementation `json:"clientInfo"`
}

func (c *Client) newInitialize() message {
	return c.newCall("initialize", initializeParams{ProtocolVersion: legacyVersions[0], Capabilities: capabilities, ClientInfo: self()})
}

// connectLegacy tries initialize over Streamable HTTP, then over HTTP+SSE.
func (c *Client) connectLegacy(ctx context.Context, limit *allowance) (*session, error) {
	reply, err := c.exchange(ctx, c.newInitialize(), nil, limit)
	if err != nil {
		if reply != nil {
			c.endSession(ctx, sessionHeaders(reply))
		}
		return nil, err
	}
	if slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, reply.Status) && reply.Code() != CodeUnsupportedVersion {
		if session, err := c.connectSSE(ctx, limit); session != nil || err != nil {
			return session, err
		}
	}

	header := sessionHeaders(reply)
	call := func(ctx context.Context, sent message) (*Reply, error) {
		reply, err := c.exchange(ctx, sent, header, limit)
		if err == nil && header.Get(sessionHeader) != "" && lostSession(reply) {
			return nil, c.sessionLost(reply, sent.Method)
		}
		return reply, err
	}
	transport := legacyTransport{endpoint: c.URL.String(), header: header, call: call, close: func() { c.endSession(ctx, header) }}
	return c.finishHandshake(ctx, reply, transport, limit)
}

// sessionHeaders returns the headers of every request that follows an initialize.
func sessionHeaders(initialized *Reply) http.Header {
	header := http.Header{}
	if id := initialized.Header.Get(sessionHeader); id != "" && httpguts.ValidHeaderFieldValue(id) {
		header.Set(sessionHeader, id)
	}
	if g, ok := parseGreeting(initialized); ok && slices.Contains(legacyVersions, g.ProtocolVersion) {
		header.Set(VersionHeader, g.ProtocolVersion)
	}
	return header
}

type legacyTransport struct {
	endpoint string
	header   http.Header
	call     func(context.Context, message) (*Reply, error)
	close    func()
}

func (c *Client) finishHandshake(ctx context.Context, initialized *Reply, transport legacyTransport, limit *allowance) (_ *session, err error) {
	defer func() {
		if err != nil {
			transport.close()
		}
	}()
	g, ok := parseGreeting(initialized)
	if !ok {
		return nil, c.refusal(initialized, "initialize")
	}
	if !slices.Contains(legacyVersions, g.ProtocolVersion) {
		return nil, failure.New(failure.UnsupportedProtocol,
			"The server answered initialize with protocol version %s; mcpadmit speaks 2024-11-05 to %s. Upgrade one of the two.", c.Quote(g.ProtocolVersion), ModernVersion)
	}
	server, err := c.describeServer(g, g.ProtocolVersion)
	if err != nil {
		return nil, err
	}
	// Servers answer this notification in all manner of ways; tools/list shows whether it mattered.
	if _, err := c.deliver(ctx, transport.endpoint, message{JSONRPC: "2.0", Method: "notifications/initialized"}, transport.header, limit); err != nil {
		return nil, err
	}
	list := func(ctx context.Context, cursor *string) (*Reply, error) {
		return transport.call(ctx, c.newCall("tools/list", Params{Cursor: cursor}))
	}
	return &session{server: server, list: list, close: transport.close}, nil
}

// deliver posts a message whose response has no body of interest.
func (c *Client) deliver(ctx context.Context, endpoint string, sent message, header http.Header, limit *allowance) (*Reply, error) {
	request, err := newPost(ctx, endpoint, sent, header)
	if err != nil {
		return nil, err
	}
	response, err := c.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	limit.drain(response.Body)
	return &Reply{Status: response.StatusCode, Header: response.Header}, limit.chargeCookies(response)
}

const endSessionTimeout = 2 * time.Second

// endSession runs after a timeout too, or each failed check would leave a session behind.
func (c *Client) endSession(ctx context.Context, header http.Header) {
	if header.Get(sessionHeader) == "" {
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
	reply, err := c.exchange(ctx, c.newInitialize(), nil, &allowance{limit: maxProbeReplyBytes, ownConnection: true})
	if err != nil {
		return "", reply, err
	}
	header := sessionHeaders(reply)
	c.endSession(ctx, header)
	return header.Get(VersionHeader), reply, nil
}
