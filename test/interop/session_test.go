//go:build interop

package interop

import (
	"bufio"
	"encoding/json"
	"maps"
	"net/http"
	"testing"
)

// session sends requests by hand, with any headers, on one protocol version.
type session func(header http.Header, method string, params object) reply

func (send session) call(call toolCall) reply {
	return send(call.header.Clone(), "tools/call", call.params())
}

func (s server) open(t *testing.T, version string, overSSE bool) session {
	t.Helper()
	if version == modernVersion {
		return func(header http.Header, method string, params object) reply {
			return s.postModern(t, header, method, params)
		}
	}
	url, common := s.url, http.Header{}
	var stream *bufio.Scanner
	if overSSE {
		url, stream = s.openStream(t)
	}
	send := func(header http.Header, method string, params object) reply {
		maps.Copy(header, common)
		r := post(t, url, header, message(method, params))
		if overSSE {
			r.text, r.isFromStream = nextEvent(t, stream), true
			must(t, json.Unmarshal([]byte(r.text), &r))
		}
		return r
	}

	greeting := send(http.Header{}, "initialize", object{
		"protocolVersion": version, "capabilities": object{}, "clientInfo": clientInfo,
	})
	var agreed struct{ ProtocolVersion string }
	if json.Unmarshal(greeting.Result, &agreed) != nil || agreed.ProtocolVersion != version {
		t.Fatalf("the server does not speak %s: %s", version, greeting.text)
	}
	if id := greeting.header.Get("Mcp-Session-Id"); id != "" {
		common.Set("Mcp-Session-Id", id)
	}
	if version >= "2025-06-18" { // the first to have this header
		common.Set("Mcp-Protocol-Version", version)
	}
	post(t, url, common, message("notifications/initialized", object{}))
	return send
}

// openStream starts a session of HTTP+SSE, which ends with the test.
func (s server) openStream(t *testing.T) (endpoint string, stream *bufio.Scanner) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url, nil)
	must(t, err)
	request.Header.Set("Accept", "text/event-stream")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	stream = bufio.NewScanner(response.Body)
	announced, err := request.URL.Parse(nextEvent(t, stream))
	must(t, err)
	return announced.String(), stream
}
