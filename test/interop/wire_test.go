//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
)

// These calls share no code with the product, so that a fault of its client cannot hide in both.

type object = map[string]any

var clientInfo = object{"name": "interop", "version": "1.0.0"}

type reply struct {
	// isFromStream is true over HTTP+SSE, where the status says nothing of the reply.
	isFromStream bool
	status       int
	header       http.Header
	text         string
	Result       json.RawMessage
	Error        struct{ Code int }
}

func (r reply) isHeaderMismatch() bool {
	return (r.status == http.StatusBadRequest || r.isFromStream) && r.Error.Code == -32020
}

func message(method string, params object) object {
	m := object{"jsonrpc": "2.0", "method": method, "params": params}
	if !strings.HasPrefix(method, "notifications/") {
		m["id"] = method
	}
	return m
}

func post(t *testing.T, url string, header http.Header, sent object) reply {
	t.Helper()
	body, err := json.Marshal(sent)
	must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	must(t, err)
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()

	r := reply{status: response.StatusCode, header: response.Header}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		r.text = nextEvent(t, bufio.NewScanner(response.Body))
	} else {
		text, err := io.ReadAll(response.Body)
		must(t, err)
		r.text = string(text)
	}
	_ = json.Unmarshal([]byte(r.text), &r) // a refusal may be plain text, and a notification gets none
	t.Logf("%v %s\n=> %d %s", header, body, r.status, strings.TrimSpace(r.text))
	return r
}

func nextEvent(t *testing.T, stream *bufio.Scanner) string {
	t.Helper()
	for stream.Scan() {
		if data, ok := strings.CutPrefix(stream.Text(), "data:"); ok && strings.TrimSpace(data) != "" {
			return strings.TrimSpace(data)
		}
	}
	t.Fatalf("the event stream ended without a message: %v", stream.Err())
	return ""
}

func (c toolCall) params() object { return object{"name": c.name, "arguments": c.arguments} }

func (s server) postModern(t *testing.T, header http.Header, method string, params object) reply {
	t.Helper()
	params["_meta"] = object{
		"io.modelcontextprotocol/protocolVersion":    modernVersion,
		"io.modelcontextprotocol/clientInfo":         clientInfo,
		"io.modelcontextprotocol/clientCapabilities": object{},
	}
	header.Set("Mcp-Protocol-Version", modernVersion)
	return post(t, s.url, header, message(method, params))
}

func initialize() object {
	return message("initialize", object{
		"protocolVersion": legacyVersion, "capabilities": object{}, "clientInfo": clientInfo,
	})
}

// callLegacy goes on after a refused initialize, as a caller who wants the tool to run would.
func (s server) callLegacy(t *testing.T, call toolCall) {
	t.Helper()
	header := http.Header{"Mcp-Protocol-Version": {legacyVersion}}
	if session := post(t, s.url, nil, initialize()).header.Get("Mcp-Session-Id"); session != "" {
		header.Set("Mcp-Session-Id", session)
	}
	post(t, s.url, header, message("notifications/initialized", object{}))
	maps.Copy(call.header, header)
	post(t, s.url, call.header, message("tools/call", call.params()))
}

// callOverSSE has a subtest, so that its session is closed when it returns.
func (s server) callOverSSE(t *testing.T, call toolCall) {
	t.Helper()
	t.Run("call over HTTP+SSE", func(t *testing.T) { s.open(t, legacyVersion, true).call(call) })
}
