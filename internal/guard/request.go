package guard

import (
	"bytes"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

const jsonType, eventStreamType, formType = "application/json", "text/event-stream", "application/x-www-form-urlencoded"

// request is an HTTP request with its body read.
type request struct {
	*http.Request
	body []byte
	// isWhole is false if the body is past the limit, or could not be read to its end.
	isWhole bool
	// releaseShare gives a large body's share of the memory budget back, and is nil for a small one.
	// It may be called twice.
	releaseShare func()

	messages []Message
	isBatch  bool
}

func (r *request) has(method string) bool {
	return slices.ContainsFunc(r.messages, func(m Message) bool { return m.Method == method })
}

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
	if len(r.body) == 0 {
		return r.checkBodiless()
	}
	mediaType, refused := mediaTypeOf(r.Header)
	if refused != nil {
		return refused
	}
	if slices.Contains(g.OAuthPaths, r.URL.Path) && isOAuthBody(mediaType, r.body) {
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
	r.messages, r.isBatch, err = ReadMessages(r.body)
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

func (r *request) checkBodiless() *refusal {
	if !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodDelete}, r.Method) {
		return &refusal{reason: unreadable, message: errNotJSONRPC.Error()}
	}
	if r.Header.Get(wire.MethodHeader) == methodCall || r.Header.Get(wire.NameHeader) != "" {
		return &refusal{reason: headerMismatch, message: "the headers name a call, and there is no body"}
	}
	return nil
}

// mediaTypeOf refuses a body whose bytes a server might decode into other text.
func mediaTypeOf(header http.Header) (string, *refusal) {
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
	if charset := strings.ToLower(parameters["charset"]); charset == "utf-8" || charset == "utf8" {
		delete(parameters, "charset")
	}
	if err != nil || len(parameters) > 0 {
		return "", &refusal{
			reason: unsupported, message: "the only parameter that a Content-Type may have is charset=utf-8",
		}
	}
	return mediaType, nil
}

// isOAuthBody reports whether a body is a form or a JSON object that no server could take for a JSON-RPC message.
func isOAuthBody(mediaType string, body []byte) bool {
	var keys []string
	switch mediaType {
	case formType:
		form, err := url.ParseQuery(string(body))
		if err != nil || bytes.ContainsAny(body, "{[\x00") {
			return false
		}
		keys = slices.Collect(maps.Keys(form))
	case jsonType:
		var object map[string]jsontext.Value
		if json.Unmarshal(body, &object) != nil {
			return false
		}
		keys = slices.Collect(maps.Keys(object))
	}
	return len(keys) > 0 && !slices.ContainsFunc(keys, func(key string) bool {
		return strings.Contains(key, "[") || resembles(key, "jsonrpc", "method", "params")
	})
}
