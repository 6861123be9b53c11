package guard

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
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
	echoPrefix = "mcpadmit-guard-refusal:"
	// maxEchoBytes has room for a refusal with the longest ID, and for an error around it.
	maxEchoBytes = 4 << 10
)

// sendOnStream reports whether a refusal is on its way to the caller's stream.
func (g *Guard) sendOnStream(r *request, answer []byte) bool {
	if r.stream != nil {
		return r.stream.send(answer)
	}
	if r.hasForeignHost || len(answer) > maxEchoBytes/2 || !isPrintableASCII(answer) {
		return false
	}
	return g.ping(r, echoPrefix+base64.RawURLEncoding.EncodeToString(answer))
}

// ping sends one as the caller, and reports whether the server will answer it on a stream.
func (g *Guard) ping(refused *request, id string) bool {
	ctx, cancel := context.WithTimeout(refused.Context(), ownRequestTimeout)
	defer cancel()
	out := refused.Clone(ctx)
	maps.DeleteFunc(out.Header, func(name string, _ []string) bool {
		return strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "Mcp-") && name != wire.VersionHeader
	})
	out.Header.Del("Upgrade")
	out.Header.Set("Content-Type", jsonType)
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%q,"method":"ping"}`, id)
	x := exchange{guard: g, request: &request{Request: refused.Request, body: body, isWhole: true, share: &share{}}}
	x.rewrite(&httputil.ProxyRequest{In: refused.Request, Out: out})
	response, err := g.calls.RoundTrip(out)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusAccepted
}

// echoFilter holds back each short message of an HTTP+SSE stream until it has ended, since it may be an echo.
type echoFilter struct {
	messageFilter
	stream *stream
	held   []byte
	// isPassing is true once the message cannot be an echo.
	isPassing bool
}

func (f *echoFilter) write(p []byte) {
	f.isPassing = f.isPassing || !f.stream.hasEndpoint.Load() || len(f.held)+len(p) > maxEchoBytes
	if !f.isPassing {
		f.held = append(f.held, p...)
		return
	}
	f.messageFilter.write(f.held)
	f.held = nil
	f.messageFilter.write(p)
}

func (f *echoFilter) endMessage() (replacement []byte, err error) {
	f.messageFilter.write(unwrapEcho(f.held))
	f.held, f.isPassing = nil, false
	return f.messageFilter.endMessage()
}

// unwrapEcho returns the refusal in an echo, and any other message as it is.
// A server can forge an echo, so what comes out must be one line, and is filtered like the server's own messages.
func unwrapEcho(message []byte) []byte {
	var echo struct {
		ID string `json:"id"`
	}
	if !bytes.Contains(message, []byte(echoPrefix)) || json.Unmarshal(message, &echo, canonical.Lenient...) != nil {
		return message
	}
	encoded, isEcho := strings.CutPrefix(echo.ID, echoPrefix)
	answer, err := base64.RawURLEncoding.DecodeString(encoded)
	if !isEcho || err != nil || !isPrintableASCII(answer) {
		return message
	}
	return append([]byte{' '}, answer...)
}

func isPrintableASCII(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII })
}
