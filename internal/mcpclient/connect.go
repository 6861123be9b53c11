package mcpclient

import (
	"context"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// session is a way to ask for pages, on any protocol version.
type session struct {
	server Server
	list   func(ctx context.Context, cursor *string) (*Reply, error)
	close  func()
}

// greeting holds what is needed of the results of both server/discover and initialize.
type greeting struct {
	SupportedVersions []string `json:"supportedVersions"`
	ProtocolVersion   string   `json:"protocolVersion"`
	Capabilities      struct {
		Tools *struct {
			ListChanged bool `json:"listChanged"`
		} `json:"tools"`
	} `json:"capabilities"`
	// Identities are informative, so one of the wrong shape is ignored.
	ServerInfo jsontext.Value `json:"serverInfo"`
	Meta       struct {
		ServerInfo jsontext.Value `json:"io.modelcontextprotocol/serverInfo"`
	} `json:"_meta"`
}

func parseGreeting(reply *Reply) (g greeting, ok bool) {
	ok = reply.Succeeded() && json.Unmarshal(reply.Result, &g, canonical.Lenient...) == nil
	return g, ok
}

func (c *Client) describeServer(g greeting, version string) (Server, error) {
	if g.Capabilities.Tools == nil {
		return Server{}, failure.New(failure.NoToolsCapability,
			"The server does not declare the tools capability. Check that the URL is the right server, and that it registers its tools before it starts.")
	}
	var info Implementation
	for _, raw := range []jsontext.Value{g.ServerInfo, g.Meta.ServerInfo} {
		_ = json.Unmarshal(raw, &info, canonical.Lenient...)
	}
	secrets := c.Secrets()
	return Server{
		ProtocolVersion:  version,
		Info:             Implementation{Name: safetext.Line(secrets.Redact(info.Name), 128), Version: safetext.Line(secrets.Redact(info.Version), 128)},
		AnnouncesChanges: version == ModernVersion && g.Capabilities.Tools.ListChanged,
	}, nil
}

// connect finds the newest protocol that the server speaks.
func (c *Client) connect(ctx context.Context, limit *allowance, lastVersion string) (*session, error) {
	send := func(ctx context.Context, method string, cursor *string) (*Reply, error) {
		request := NewRequest(method)
		request.Params.Cursor = cursor
		return c.exchange(ctx, c.newCall(method, request.Params), request.Header, limit)
	}
	// A proxy's stray 404 looks like an older server, so one that is not known to be old is asked twice.
	attempts := 2
	if slices.Contains(legacyVersions, lastVersion) {
		attempts = 1
	}
	for range attempts {
		reply, err := send(ctx, "server/discover", nil)
		if err != nil {
			return nil, err
		}
		if g, ok := parseGreeting(reply); ok && slices.Contains(g.SupportedVersions, ModernVersion) {
			server, err := c.describeServer(g, ModernVersion)
			list := func(ctx context.Context, cursor *string) (*Reply, error) { return send(ctx, "tools/list", cursor) }
			return &session{server: server, list: list, close: func() {}}, err
		}
		if !suggestsOlderServer(reply, lastVersion == ModernVersion) {
			return nil, c.refusal(reply, "server/discover")
		}
	}
	return c.connectLegacy(ctx, limit)
}

// suggestsOlderServer tells "I do not know this request" from a fault. Falling back after a
// fault would make a modern server look old, and cost it every tool that declares a header.
func suggestsOlderServer(reply *Reply, wasModern bool) bool {
	switch reply.Status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooManyRequests:
		return false
	case http.StatusInternalServerError, http.StatusNotImplemented:
		return !wasModern
	}
	switch reply.Code() {
	case CodeHeaderMismatch, CodeMissingCapability:
		return false
	case CodeInternalError:
		return !wasModern
	}
	return reply.Status < http.StatusInternalServerError
}
