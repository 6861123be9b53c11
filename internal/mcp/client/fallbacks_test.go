package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const oneTool = `{"tools":[{"name":"a"}]}`

func firstOf(method string) func(mcptest.Request) bool {
	var seen atomic.Bool
	return func(r mcptest.Request) bool { return r.Method == method && !seen.Swap(true) }
}

func bodyOf(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func replyTo(r *http.Request, result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, mcptest.Peek(r).ID, result)
}

func writeStream(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", eventStream)
	fmt.Fprint(w, text)
	_ = http.NewResponseController(w).Flush()
}

func greetingFor(r *http.Request) string {
	return fmt.Sprintf(`{"protocolVersion":%s,"capabilities":{"tools":{}}}`,
		jsonscan.Member(bodyOf(r), "params", "protocolVersion"))
}

// olderServer has sessions, and speaks whichever older version it is asked for.
// Handlers replace its answer to a method.
type olderServer map[string]http.HandlerFunc

func (s olderServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := mcptest.Peek(r)
	switch {
	case s[request.Method] != nil:
		s[request.Method](w, r)
	case request.Method == "initialize":
		w.Header().Set(wire.SessionHeader, "s")
		mcptest.WriteResult(w, request, greetingFor(r))
	case request.Method == "tools/list":
		mcptest.WriteResult(w, request, oneTool)
	case request.Method == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case request.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		mcptest.WriteError(w, request, http.StatusOK, wire.CodeMethodNotFound, "Method not found")
	}
}

// refusing sends the requests whose body holds a text to one handler, and the rest to another.
func refusing(text string, refusal, rest http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if bytes.Contains(bodyOf(r), []byte(text)) {
			refusal.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	}
}

// relay sends messages on an event stream until the client leaves.
func relay(w http.ResponseWriter, r *http.Request, start string, messages <-chan string) {
	bodyOf(r) // the server notices a closed connection only after this
	writeStream(w, start)
	for {
		select {
		case data := <-messages:
			writeStream(w, "data: "+data+"\n\n")
		case <-r.Context().Done():
			return
		}
	}
}

// endpointOnPost is an HTTP+SSE server that opens a stream for every POST to its URL, and takes no GET.
func endpointOnPost() http.Handler {
	var newest atomic.Pointer[chan string]
	mux := http.NewServeMux()
	mux.HandleFunc("POST /mcp", func(w http.ResponseWriter, r *http.Request) {
		messages := make(chan string, 4)
		newest.Store(&messages)
		relay(w, r, "event: endpoint\ndata: /messages\n\n", messages)
	})
	mux.HandleFunc("POST /messages", func(w http.ResponseWriter, r *http.Request) {
		switch mcptest.Peek(r).Method {
		case "initialize":
			*newest.Load() <- replyTo(r, greetingFor(r))
		case "tools/list":
			*newest.Load() <- replyTo(r, oneTool)
		}
		w.WriteHeader(http.StatusAccepted)
	})
	return mux
}

func resumedStream() http.Handler {
	replies := make(chan string, 1)
	return mcptest.Divert(func(r mcptest.Request) bool {
		return r.Method == http.MethodGet && r.Header.Get("Last-Event-ID") == "e1" &&
			r.Header.Get(wire.SessionHeader) == "s"
	}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeStream(w, "id: e2\ndata: "+<-replies+"\n\n")
	}), olderServer{"tools/list": func(w http.ResponseWriter, r *http.Request) {
		replies <- replyTo(r, oneTool)
		writeStream(w, "id: e1\nretry: 1\ndata:\n\n")
	}})
}

func replyOnGetStream() http.Handler {
	replies := make(chan string, 1)
	return olderServer{
		http.MethodGet: func(w http.ResponseWriter, r *http.Request) { relay(w, r, "", replies) },
		"tools/list": func(w http.ResponseWriter, r *http.Request) {
			replies <- replyTo(r, oneTool)
			w.WriteHeader(http.StatusAccepted)
		},
	}
}

// listWithin fails a listing that hangs, long before the test binary would.
func listWithin(t *testing.T, client *Client, options ListOptions) (*Listing, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	return client.List(ctx, options)
}

func TestFallbacks(t *testing.T) {
	const newestOlder = "2025-11-25"
	modern := &mcptest.Mock{Tools: []string{`{"name":"a"}`}}
	for name, c := range map[string]struct {
		handler  http.Handler
		timeout  time.Duration
		version  string
		withheld wire.Withheld
	}{
		"discover is never answered": {
			handler: olderServer{discoverMethod: mcptest.Hang}, timeout: 1500 * time.Millisecond, version: newestOlder,
		},
		"discover closes the connection": {handler: olderServer{discoverMethod: mcptest.Abort}, version: newestOlder},
		"discover alone gets 401": {
			handler: olderServer{discoverMethod: mcptest.Status(401)}, version: newestOlder,
		},
		"a modern server's stray 401": {
			handler: mcptest.Divert(firstOf(discoverMethod), mcptest.Status(401), modern), version: wire.ModernVersion,
		},
		"initialize names other versions": {
			handler: refusing(newestOlder, mcptest.Error(400, wire.CodeInvalidParams,
				"Unsupported version 2025-11-25; use 2024-11-05 or 2025-03-26"), olderServer{}),
			version: "2025-03-26",
		},
		"discover names other versions": {
			handler: olderServer{
				discoverMethod: mcptest.Error(400, wire.CodeUnsupportedVersion, "Supported: 2025-06-18"),
			}, version: "2025-06-18",
		},
		"initialize refuses a capability": {
			handler: refusing(`"form"`,
				mcptest.Error(500, wire.CodeInternalError, `Unrecognized field "form"`), olderServer{}),
			version: newestOlder, withheld: elicitationModes,
		},
		"initialize refuses a capability, and does not say which": {
			handler: refusing(`"extensions"`,
				mcptest.Error(200, wire.CodeInvalidParams, "Invalid params"), olderServer{}),
			version: newestOlder, withheld: details | extensions,
		},
		"discover refuses a capability": {
			handler: refusing(`"roots"`, mcptest.Error(400, wire.CodeInvalidParams, "unknown field roots"), modern),
			version: wire.ModernVersion, withheld: roots,
		},
		"a POST gets an endpoint event":     {handler: endpointOnPost(), version: newestOlder},
		"stream ends after a priming event": {handler: resumedStream(), version: newestOlder},
		"reply on the GET stream":           {handler: replyOnGetStream(), version: newestOlder},
		"id as a fraction": {version: wire.ModernVersion, handler: onList(func(w http.ResponseWriter, r *http.Request) {
			mcptest.WriteResult(w, mcptest.Request{ID: append(mcptest.Peek(r).ID, ".0"...)}, oneTool)
		})},
		"bare JSON labelled as a stream": {
			version: wire.ModernVersion, handler: onList(func(w http.ResponseWriter, r *http.Request) {
				writeStream(w, replyTo(r, oneTool))
			})},
		"tools capability as an array": {
			version: "2025-06-18", handler: olderServer{"initialize": func(w http.ResponseWriter, r *http.Request) {
				mcptest.WriteResult(w, mcptest.Peek(r),
					`{"protocolVersion":"2025-06-18","capabilities":{"tools":[]},"serverInfo":[]}`)
			}}},
	} {
		t.Run(name, func(t *testing.T) {
			client, _ := connect(t, c.handler)
			listing, err := listWithin(t, client, ListOptions{Timeout: c.timeout})
			if err != nil {
				t.Fatal(err)
			}
			if fmt.Sprintf("%s", listing.Tools) != `[{"name":"a"}]` || listing.ProtocolVersion != c.version ||
				listing.Withheld != c.withheld {
				t.Errorf("got %s from %+v", listing.Tools, listing.Server)
			}
		})
	}
}

func TestModernServerIsNotDowngradedByOneFault(t *testing.T) {
	for reason, fault := range map[failure.Reason]http.HandlerFunc{
		failure.Timeout: mcptest.Hang, failure.ConnectionFailed: mcptest.Abort,
		failure.Unauthorized: mcptest.Status(401),
	} {
		client, server := connect(t, olderServer{discoverMethod: fault})
		options := ListOptions{LastVersion: wire.ModernVersion, Timeout: 20 * time.Second}
		if reason == failure.Timeout {
			options.Timeout = 300 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), options.Timeout)
		_, err := client.List(ctx, options)
		cancel()
		if !failure.Is(err, reason) || len(server.Requests("initialize")) > 0 {
			t.Errorf("want %s and no initialize, got %v after %v", reason, err, server.Requests(""))
		}
	}
}

// expiring is a context whose deadline passes when the test says so.
type expiring struct {
	context.Context
	done chan struct{}
}

func (e expiring) Done() <-chan struct{} { return e.done }

func (e expiring) Err() error {
	select {
	case <-e.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

func TestStalledReplySaysHowFarItGot(t *testing.T) {
	for start, progress := range map[string]string{
		"": "It had not started a response", `data: {"id"`: "It had sent 11 bytes of an HTTP 200 response",
	} {
		ctx := expiring{context.Background(), make(chan struct{})}
		var hasBegun atomic.Bool
		client, _ := connect(t, onList(func(w http.ResponseWriter, r *http.Request) {
			if start == "" {
				close(ctx.done)
			} else {
				hasBegun.Store(true)
				writeStream(w, start)
			}
			mcptest.Hang(w, r)
		}))
		_, err := client.List(ctx, ListOptions{OnRead: func(int) error {
			if hasBegun.Swap(false) {
				close(ctx.done)
			}
			return nil
		}})
		if !failure.Is(err, failure.Timeout) || !strings.Contains(err.Error(), "tools/list") ||
			!strings.Contains(err.Error(), progress) {
			t.Errorf("want a timeout with %q, got %v", progress, err)
		}
	}
}

func TestOnReadEndsAListingAtTheStartOfAStream(t *testing.T) {
	var hasBegun atomic.Bool
	client, _ := connect(t, onList(func(w http.ResponseWriter, r *http.Request) {
		hasBegun.Store(true)
		writeStream(w, ": a comment that fills the first read\n\ndata: "+replyTo(r, oneTool)+"\n\n")
	}))
	_, err := listWithin(t, client, ListOptions{OnRead: func(int) error {
		if hasBegun.Swap(false) {
			return failure.New(failure.ListingTooLarge, "No room.")
		}
		return nil
	}})
	if !failure.Is(err, failure.ListingTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestServerRequestsAreAnswered(t *testing.T) {
	for method, want := range map[string]string{
		"ping": `"result":{}`, "roots/list": `"result":{"roots":[]}`, "sampling/createMessage": `"error":{"code":-1,`,
	} {
		for _, onGetStream := range []bool{false, true} {
			request, requests, answers := `{"jsonrpc":"2.0","id":"q","method":"`+method+`"}`, make(chan string, 1),
				make(chan []byte, 1)
			client, _ := connect(t, olderServer{
				http.MethodGet: func(w http.ResponseWriter, r *http.Request) { relay(w, r, "", requests) },
				// An answer has no method of its own.
				http.MethodPost: func(_ http.ResponseWriter, r *http.Request) { answers <- bodyOf(r) },
				"tools/list": func(w http.ResponseWriter, r *http.Request) {
					reply := replyTo(r, oneTool)
					if onGetStream {
						requests <- request
					} else {
						writeStream(w, "data: "+request+"\n\n")
					}
					select {
					case answer := <-answers:
						if !bytes.Contains(answer, []byte(`"id":"q",`+want)) {
							t.Errorf("%s was answered with %s", method, answer)
						}
						writeStream(w, "data: "+reply+"\n\n")
					case <-r.Context().Done():
					}
				},
			})
			if _, err := listWithin(t, client, ListOptions{}); err != nil {
				t.Errorf("%s, on the GET stream %t: %v", method, onGetStream, err)
			}
		}
	}
}
