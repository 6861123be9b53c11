package guard

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/test/disguise"
)

// reading is what a parser made of one request.
type reading struct{ method, name, arguments string }

func readingOf(m inbound.Message) reading {
	if m.Method != methodCall {
		return reading{method: m.Method}
	}
	return reading{m.Method, *m.Name, string(m.Arguments)}
}

// goSDKReadings returns the requests that a real go-sdk server would dispatch for a body.
func goSDKReadings(body []byte) []reading {
	dispatched := make(chan reading, inbound.MaxBatch)
	server := mcp.NewServer(&mcp.Implementation{Name: "fuzz", Version: "1"}, nil)
	server.AddReceivingMiddleware(func(mcp.MethodHandler) mcp.MethodHandler {
		return func(_ context.Context, method string, request mcp.Request) (mcp.Result, error) {
			read := reading{method: method}
			if params, isCall := request.GetParams().(*mcp.CallToolParamsRaw); isCall {
				read.name, read.arguments = params.Name, string(params.Arguments)
			}
			dispatched <- read
			return nil, io.EOF // any error will do
		}
	})
	request := httptest.NewRequest(http.MethodPost, "/mcp", bytes.NewReader(body))
	request.Header.Set("Content-Type", jsonType)
	request.Header.Set("Accept", jsonType+", "+eventStreamType)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true})
	handler.ServeHTTP(httptest.NewRecorder(), request)

	readings := make([]reading, len(dispatched))
	for i := range readings {
		readings[i] = <-dispatched
	}
	return readings
}

// compareWithGoSDK returns how many calls both the guard and go-sdk took from a body.
func compareWithGoSDK(t *testing.T, body []byte) (calls int) {
	messages, isBatch, err := inbound.ReadMessages(body)
	if err != nil {
		return 0
	}
	if !json.Valid(body) {
		t.Fatalf("the guard accepts %q, which is not JSON", body)
	}
	if decoded, err := jsonrpc.DecodeMessage(body); err == nil && !isBatch {
		if request, ok := decoded.(*jsonrpc.Request); ok && request.Method != messages[0].Method {
			t.Fatalf("go-sdk reads the method %q in %q, and the guard %q", request.Method, body, messages[0].Method)
		}
	}
	if slices.ContainsFunc(messages, func(m inbound.Message) bool { return m.Method == "notifications/cancelled" }) {
		return 0 // go-sdk would leave a cancelled call of the same batch unanswered
	}

	var judged []reading
	for _, m := range messages {
		judged = append(judged, readingOf(m))
	}
	for _, read := range goSDKReadings(body) {
		i := slices.Index(judged, read)
		if i < 0 {
			t.Fatalf("go-sdk reads %q in %q, and the guard %q", read, body, judged)
		}
		judged = slices.Delete(judged, i, i+1)
		if read.method == methodCall {
			calls++
		}
	}
	return calls
}

// FuzzReadMessages requires that go-sdk either refuses what the guard accepts, or reads the same method,
// name and arguments.
func FuzzReadMessages(f *testing.F) {
	for _, body := range disguise.Bodies(200) {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) { compareWithGoSDK(t, body) })
}

func TestReaderAgreesWithGoSDK(t *testing.T) {
	t.Parallel()
	const count = 3000
	calls := 0
	for _, body := range disguise.Bodies(count) {
		calls += compareWithGoSDK(t, body)
	}
	if calls < count/10 {
		t.Errorf("only %d calls were compared", calls)
	}
}
