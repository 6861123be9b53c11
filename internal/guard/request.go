package guard

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const jsonType, eventStreamType, formType = "application/json", "text/event-stream", "application/x-www-form-urlencoded"

// request is an HTTP request with its body read.
type request struct {
	*http.Request
	body []byte
	// isWhole is false if the body is past the limit, or could not be read to its end.
	isWhole bool
	// reserved is what the body holds of the guard's memory budget.
	reserved int64

	messages []Message
	isBatch  bool
}

func (r *request) has(method string) bool {
	return slices.ContainsFunc(r.messages, func(m Message) bool { return m.Method == method })
}

// Limits on reading requests.
const (
	// smallBodyBytes is what a request may hold without a share of the budget, so that large ones cannot hold up usual ones.
	smallBodyBytes = 64 << 10
	// largeBodies is how many bodies of the largest size the budget holds.
	largeBodies = 8
	bodyTimeout = 30 * time.Second
)

// readBody leaves the rest of the body unread if it refuses.
func (g *Guard) readBody(w http.ResponseWriter, r *request) *refusal {
	if r.ContentLength == 0 {
		r.isWhole = true
		return nil
	}
	if r.ContentLength > g.MaxBodyBytes {
		return g.bodyTooLarge()
	}
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout)) // every HTTP server supports it

	refused := r.readUpTo(min(smallBodyBytes, g.MaxBodyBytes))
	if refused == nil && !r.isWhole {
		if refused = g.reserve(r); refused == nil {
			_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout))
			refused = r.readUpTo(g.MaxBodyBytes)
		}
	}
	if refused == nil && !r.isWhole {
		refused = g.bodyTooLarge()
	}
	if refused == nil || g.Audit {
		_ = controller.SetReadDeadline(time.Time{}) // it would end the reply's stream
	}
	return refused
}

func (g *Guard) bodyTooLarge() *refusal {
	return &refusal{reason: tooLarge, message: fmt.Sprintf("the body is over the limit of %d bytes", g.MaxBodyBytes)}
}

// readUpTo reads until the body ends, or has more than limit bytes.
func (r *request) readUpTo(limit int64) *refusal {
	if r.ContentLength > 0 && r.ContentLength <= limit {
		r.body = slices.Grow(r.body, int(r.ContentLength)-len(r.body))
		n, err := io.ReadFull(r.Body, r.body[len(r.body):r.ContentLength])
		r.body = r.body[:len(r.body)+n]
		return r.endBody(err, true)
	}
	buffer := bytes.NewBuffer(r.body)
	_, err := buffer.ReadFrom(io.LimitReader(r.Body, limit+1-int64(len(r.body))))
	r.body = buffer.Bytes()
	return r.endBody(err, int64(len(r.body)) <= limit)
}

func (r *request) endBody(err error, isWhole bool) *refusal {
	if err != nil {
		return &refusal{reason: unreadable, message: "the body was cut short, or took over " + bodyTimeout.String()}
	}
	r.isWhole = isWhole
	return nil
}

func (g *Guard) reserve(r *request) *refusal {
	size := r.ContentLength
	if size < 0 {
		size = g.MaxBodyBytes
	}
	ctx, cancel := context.WithTimeout(r.Context(), bodyTimeout)
	defer cancel()
	if g.memory.Acquire(ctx, size) != nil {
		return &refusal{reason: overloaded, message: "too many large requests are under way"}
	}
	r.reserved = size
	return nil
}

// release gives the body's memory back. It may be called twice.
func (g *Guard) release(r *request) {
	if r.reserved > 0 {
		g.memory.Release(r.reserved)
	}
	r.reserved, r.body = 0, nil
	for i := range r.messages {
		r.messages[i].ID, r.messages[i].Arguments = slices.Clone(r.messages[i].ID), nil
	}
}

// parse reads the messages of a request. It finds none in one without a body, or in a request of OAuth.
func (g *Guard) parse(r *request) *refusal {
	if r.Method == http.MethodConnect || r.Header.Get("Upgrade") != "" && !isH2CUpgrade(r.Header) {
		return &refusal{reason: unreadable, message: "tunnels and WebSockets cannot be checked"}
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
	if mediaType != jsonType {
		return &refusal{reason: unsupported, message: "the Content-Type must be " + jsonType}
	}
	var err error
	if r.messages, r.isBatch, err = ReadMessages(r.body); err != nil {
		return &refusal{reason: unreadable, message: err.Error()}
	}
	return nil
}

// isH2CUpgrade recognises what Java's HTTP client offers on every request. The guard does not pass the offer on.
func isH2CUpgrade(header http.Header) bool { return slices.Equal(header["Upgrade"], []string{"h2c"}) }

func (r *request) checkBodiless() *refusal {
	if !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodDelete}, r.Method) {
		return &refusal{reason: unreadable, message: errNotJSONRPC.Error()}
	}
	if r.Header.Get(methodHeader) == methodCall || r.Header.Get(nameHeader) != "" {
		return &refusal{reason: headerMismatch, message: "the headers name a call, and there is no body"}
	}
	return nil
}

// mediaTypeOf refuses a body whose bytes a server might decode into other text.
func mediaTypeOf(header http.Header) (string, *refusal) {
	if encoding := header["Content-Encoding"]; len(encoding) > 1 || len(encoding) == 1 && !strings.EqualFold(encoding[0], "identity") {
		return "", &refusal{reason: unsupported, message: "a body must not have a Content-Encoding"}
	}
	lines := header["Content-Type"]
	if len(lines) != 1 {
		return "", &refusal{reason: unsupported, message: "a body needs one Content-Type"}
	}
	if lines[0] == jsonType {
		return jsonType, nil
	}
	mediaType, parameters, err := mime.ParseMediaType(lines[0])
	if charset := strings.ToLower(parameters["charset"]); charset == "utf-8" || charset == "utf8" {
		delete(parameters, "charset")
	}
	if err != nil || len(parameters) > 0 {
		return "", &refusal{reason: unsupported, message: "the only parameter that a Content-Type may have is charset=utf-8"}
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
