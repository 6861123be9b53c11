package guard

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// The stream of an HTTP+SSE session may go through another replica, or its endpoint may have been rewritten.
// Only the server then knows where it is. So a refusal travels as the ID of a ping, which the server echoes on
// that stream, and the guard that relays the stream puts the refusal in the echo's place.

const (
	refusalPrefix = "mcpadmit-guard-refusal:"
	// questionPrefix begins the ID of a ping that carries nothing, and whose echo is dropped.
	questionPrefix = "mcpadmit-guard-question:"
	// maxEchoBytes has room for a refusal with the longest ID, and for an error around it.
	maxEchoBytes = 4 << 10
)

// sendOnStream reports whether a refusal is on its way to the caller's stream.
func (g *Guard) sendOnStream(r *request, answer []byte) bool {
	if r.stream != nil {
		return r.stream.send(answer)
	}
	if r.hasForeignHost || len(answer) > maxEchoBytes/2 || !isOneLine(answer) {
		return false
	}
	return g.ping(r, refusalPrefix+base64.RawURLEncoding.EncodeToString(answer))
}

// hasSession reports whether the server takes a request for one of an HTTP+SSE session.
func (g *Guard) hasSession(r *request) bool {
	return g.ping(r, questionPrefix+rand.Text())
}

// ping sends one as the caller, and reports whether the server will answer it on a stream.
func (g *Guard) ping(refused *request, id string) bool {
	ctx, cancel := context.WithTimeout(refused.Context(), ownRequestTimeout)
	defer cancel()
	body := strings.NewReader(fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":"ping"}`, id))
	ping := &http.Request{Method: refused.Method, URL: refused.URL, Body: io.NopCloser(body)}
	ping.Header = http.Header{"Content-Type": {jsonType}, wire.VersionHeader: refused.Header[wire.VersionHeader]}
	response, err := asCaller{g, refused.Request}.RoundTrip(ping.WithContext(ctx))
	if err != nil {
		return false // the refusal then goes in the reply
	}
	defer response.Body.Close()
	return holdsNoAnswer(response)
}

// holdsNoAnswer is true for a success without a message. HTTP+SSE names no status for that, though most use 202.
func holdsNoAnswer(response *http.Response) bool {
	contentType := strings.ToLower(response.Header.Get("Content-Type"))
	isPage := strings.Contains(contentType, "html") && response.StatusCode == http.StatusOK
	if isPage || strings.Contains(contentType, eventStreamType) {
		return false
	}
	start, err := io.ReadAll(io.LimitReader(response.Body, maxEchoBytes))
	return err == nil && response.StatusCode < http.StatusMultipleChoices && !bytes.Contains(start, []byte(`"jsonrpc"`))
}

// echoFilter holds back each short message of an HTTP+SSE stream until it has ended, since it may be an echo.
type echoFilter struct {
	messageFilter
	stream *stream
	// held is nil unless a message is held back. The start of its event is then held back too.
	held []byte
	// isPassing is true once the message cannot be an echo.
	isPassing bool
}

func (f *echoFilter) write(p []byte) {
	f.isPassing = f.isPassing || !f.stream.hasEndpoint.Load() || len(f.held)+len(p) > maxEchoBytes
	if f.isPassing {
		f.release(f.held)
		f.messageFilter.write(p)
		return
	}
	if f.held == nil {
		f.held = []byte{}
		f.stream.relay.out.holds++
	}
	f.held = append(f.held, p...)
}

// release passes on a text in place of what is held.
func (f *echoFilter) release(text []byte) {
	if f.held != nil {
		f.held = nil
		f.stream.relay.out.holds--
		f.messageFilter.write(text)
	}
}

func (f *echoFilter) endMessage() (replacement []byte, err error) {
	message, id := f.held, echoedID(f.held)
	if refusal := refusalIn(id); refusal != nil {
		message = append([]byte{' '}, refusal...)
	}
	f.release(message)
	f.isPassing = false
	replacement, err = f.messageFilter.endMessage()
	if strings.HasPrefix(id, questionPrefix) {
		return []byte(":\n\n"), err // a comment
	}
	return replacement, err
}

// echoedID returns the ID of a message that may be an echo, or else "".
func echoedID(message []byte) string {
	var echo struct {
		ID string `json:"id"`
	}
	if bytes.Contains(message, []byte(refusalPrefix)) || bytes.Contains(message, []byte(questionPrefix)) {
		_ = json.Unmarshal(message, &echo, canonical.Lenient...) // an ID that is no string is not ours
	}
	return echo.ID
}

// refusalIn returns nil unless an ID carries one.
// A server can forge an echo, so what comes out must be one line, and is filtered like the server's own messages.
func refusalIn(id string) []byte {
	encoded, isRefusal := strings.CutPrefix(id, refusalPrefix)
	answer, err := base64.RawURLEncoding.DecodeString(encoded)
	if !isRefusal || err != nil || !isOneLine(answer) {
		return nil
	}
	return answer
}

func isOneLine(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) })
}
