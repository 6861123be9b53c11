package guard

import (
	"bytes"
	"cmp"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// The methods that the guard acts on.
const (
	methodInitialize = "initialize"
	methodDiscover   = "server/discover"
	methodCall       = "tools/call"
	methodList       = "tools/list"
	methodListen     = "subscriptions/listen"
)

const jsonType, eventStreamType, formType = "application/json", "text/event-stream", "application/x-www-form-urlencoded"

// request is an HTTP request with its body read.
type request struct {
	*http.Request
	body []byte
	// isWhole is false if the body is past the limit, or could not be read to its end.
	isWhole bool
	// share is the body's. It is nil once the transport has taken that over.
	share *share
	// hasForeignHost is true if the request may be DNS rebinding. In an audit it keeps its Host, for the server to judge.
	hasForeignHost bool
	// mayBeOverSSE is true unless the request is one of Streamable HTTP.
	mayBeOverSSE bool
	// stream is that of its HTTP+SSE session, if that goes through this guard.
	stream *stream

	messages []inbound.Message
	isBatch  bool

	started time.Time
	// calls follow the messages that are calls, until their lines are logged.
	calls []loggedCall
}

func (r *request) has(method string) bool {
	return slices.ContainsFunc(r.messages, func(m inbound.Message) bool { return m.Method == method })
}

// id returns that of a single request, or else nil.
func (r *request) id() []byte {
	if len(r.messages) != 1 || r.isBatch || r.messages[0].Method == "" {
		return nil
	}
	return r.messages[0].ID
}

// isAt ignores a slash at the end.
func (r *request) isAt(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return strings.TrimSuffix(path, "/") == strings.TrimSuffix(r.URL.Path, "/")
	})
}

// isForOAuth also takes a client's update of its registration, which RFC 7592 has it put below the endpoint.
func (r *request) isForOAuth(paths []string) bool {
	endpoint := path.Dir(r.URL.Path)
	isUpdate := r.Method == http.MethodPut && r.URL.Path == path.Clean(r.URL.Path)
	return r.isAt(paths...) || isUpdate && (slices.Contains(paths, endpoint) || slices.Contains(paths, endpoint+"/"))
}

// endpointPath is where the server is taken to serve Streamable HTTP.
func (g *Guard) endpointPath() string { return cmp.Or(g.Upstream.Path, "/mcp") }

func (r *request) acceptsEventStream() bool {
	return strings.Contains(strings.ToLower(strings.Join(r.Header["Accept"], ",")), eventStreamType)
}

// parse reads the messages of a request. It finds none in one without a body, or in a request of OAuth.
func (g *Guard) parse(r *request) *refusal {
	if r.Method == http.MethodConnect || isWebSocket(r.Header) {
		return &refusal{reason: unreadable, message: "tunnels and WebSockets cannot be checked"}
	}
	// A proxy removes the headers that Connection names, so the server would not get what was checked.
	if named := strings.ToLower(strings.Join(r.Header["Connection"], ",")); strings.Contains(named, "mcp-") ||
		strings.Contains(named, "content-") {
		return &refusal{reason: unreadable, message: "the Connection header must not name an Mcp or Content header"}
	}
	if len(r.body) == 0 || isEmptyObject(r.body) {
		return g.checkEmpty(r)
	}
	mediaType, refused := mediaTypeOf(r.Header, r.body)
	if refused != nil {
		return refused
	}
	if r.isForOAuth(g.OAuthPaths) && isOAuthBody(mediaType, r.body) {
		return nil
	}
	if mediaType == formType {
		return &refusal{
			reason:  unsupported,
			message: "a form is taken only on the paths in --oauth-paths, and only if it cannot be read as JSON-RPC",
		}
	}
	if mediaType != jsonType {
		return &refusal{reason: unsupported, message: "the Content-Type must be " + jsonType}
	}
	var err error
	r.messages, r.isBatch, err = inbound.ReadMessages(r.body)
	if err == nil {
		return nil
	}
	refused = &refusal{reason: unreadable, message: err.Error()}
	if len(r.messages) == 1 {
		refused.about = &r.messages[0]
	}
	return refused
}

func isWebSocket(header http.Header) bool {
	return strings.Contains(strings.ToLower(strings.Join(header["Upgrade"], ",")), "websocket")
}

func isEmptyObject(body []byte) bool {
	rest, isObject := bytes.CutPrefix(bytes.TrimSpace(body), []byte{'{'})
	return isObject && string(bytes.TrimSpace(rest)) == "}"
}

// checkEmpty lets a client post nothing, or {}, as some do to get the server's OAuth challenge.
func (g *Guard) checkEmpty(r *request) *refusal {
	isHarmless := slices.Contains(
		[]string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodDelete}, r.Method)
	isKnownPath := r.isAt(g.endpointPath()) || r.isAt(g.OAuthPaths...)
	asksForChallenge := r.Method == http.MethodPost && (len(r.body) > 0 || isKnownPath)
	if !isHarmless && !asksForChallenge {
		return &refusal{reason: unreadable, message: inbound.ErrNotJSONRPC.Error()}
	}
	if r.Header.Get(wire.MethodHeader) == methodCall || r.Header.Get(wire.NameHeader) != "" {
		return &refusal{reason: headerMismatch, message: "the headers name a call, and the body holds none"}
	}
	return nil
}

// mediaTypeOf refuses a body whose bytes a server might decode into other text.
func mediaTypeOf(header http.Header, body []byte) (string, *refusal) {
	if encoding := header["Content-Encoding"]; len(encoding) > 1 ||
		len(encoding) == 1 && !strings.EqualFold(encoding[0], "identity") {
		return "", &refusal{reason: unsupported, message: "a body must not have a Content-Encoding"}
	}
	lines := header["Content-Type"]
	if len(lines) != 1 {
		return "", &refusal{
			reason:  unsupported,
			message: "a request with a body needs exactly one Content-Type header, which is " + jsonType,
		}
	}
	if lines[0] == jsonType {
		return jsonType, nil
	}
	mediaType, parameters, err := mime.ParseMediaType(lines[0])
	if readsAsUTF8(body, parameters["charset"]) {
		delete(parameters, "charset")
	}
	if isTaken := mediaType == jsonType || mediaType == formType; isTaken && (err != nil || len(parameters) > 0) {
		return "", &refusal{
			reason:  unsupported,
			message: "a Content-Type may only have a charset in which the body reads the same as in UTF-8",
		}
	}
	return mediaType, nil
}

// readsAsUTF8 allows the default of Java's HTTP clients, among others, for a body in ASCII. Every form is one.
func readsAsUTF8(body []byte, charset string) bool {
	switch strings.ToLower(charset) {
	case "utf-8", "utf8":
		return true
	case "iso-8859-1", "latin1", "us-ascii", "ascii", "windows-1252":
		return !slices.ContainsFunc(body, func(b byte) bool { return b >= utf8.RuneSelf })
	}
	return false
}
