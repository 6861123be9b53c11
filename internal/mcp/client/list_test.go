package client

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const token = "MARKED-0123456789abcdef"

func connect(t *testing.T, handler http.Handler) (*Client, *mcptest.Server) {
	server := mcptest.Serve(handler)
	client := New(egress.New(egress.SystemNetwork(), server.Endpoint(), nil, egress.Identity{
		Header: http.Header{"Authorization": {"Bearer " + token}},
	}))
	t.Cleanup(server.Stop)
	t.Cleanup(client.Close)
	return client, server
}

func expectTools(t *testing.T, handler http.Handler, want string) (*Listing, *mcptest.Server) {
	t.Helper()
	client, server := connect(t, handler)
	listing, err := client.List(t.Context(), ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, tool := range listing.Tools {
		names = append(names, wire.NameOf(tool))
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("listed %q, want %q", got, want)
	}
	return listing, server
}

func expectFailure(t *testing.T, handler http.Handler, reason failure.Reason, mention string) {
	t.Helper()
	client, _ := connect(t, handler)
	_, err := client.List(t.Context(), ListOptions{})
	if !failure.Is(err, reason) || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "MARKED") {
		t.Errorf("want %s with %q, got %#v", reason, mention, err)
	}
}

func isList(r mcptest.Request) bool { return r.Method == "tools/list" }

// onList is a modern server with its own answer to tools/list.
func onList(handler http.HandlerFunc) http.Handler {
	return mcptest.Divert(isList, handler, &mcptest.Mock{})
}

// pages maps cursors to results; "start" is the first page.
func pages(results map[string]string) *mcptest.Mock {
	return &mcptest.Mock{Page: func(cursor *string) string {
		if cursor == nil {
			return results["start"]
		}
		return results[*cursor]
	}}
}

func page(name, next string) string {
	return `{"tools":[{"name":"` + name + `"}],"nextCursor":` + next + `}`
}

func TestEveryTransportOfARealServer(t *testing.T) {
	sdk := mcptest.NewSDK("real", mcptest.Plain("a", ""), mcptest.Annotated("b"))
	refusesModern := mcptest.Divert(func(r mcptest.Request) bool {
		return r.Header.Get(wire.VersionHeader) == wire.ModernVersion
	}, mcptest.Status(400), sdk.Stateful())
	for name, c := range map[string]struct {
		handler          http.Handler
		version          string
		sessionsToDelete int
	}{
		"stateless": {sdk.Stateless(), wire.ModernVersion, 0}, "stateful": {sdk.Stateful(), "2025-11-25", 1},
		"HTTP+SSE": {sdk.HTTPSSE(), "2025-11-25", 0}, "400 to anything modern": {refusesModern, "2025-11-25", 1},
	} {
		t.Run(name, func(t *testing.T) {
			listing, server := expectTools(t, c.handler, "a b")
			if listing.ProtocolVersion != c.version ||
				listing.Info != (wire.Implementation{Name: "real", Version: "1.0.0"}) ||
				listing.AnnouncesChanges != (c.version == wire.ModernVersion) {
				t.Errorf("got %+v", listing.Server)
			}
			requests := server.Requests("")
			for _, request := range requests[1+slices.IndexFunc(requests, func(r mcptest.Request) bool {
				return r.Method == "notifications/initialized"
			}):] {
				if got := request.Header.Get(wire.VersionHeader); got != c.version {
					t.Errorf("%s has version %q", request.Method, got)
				}
			}
			if got := len(server.Requests(http.MethodDelete)); got != c.sessionsToDelete {
				t.Errorf("%d sessions were closed", got)
			}
		})
	}
}

func TestAppsExtensionIsAdvertised(t *testing.T) {
	_, server := expectTools(t, &mcptest.Mock{}, "")
	const want = `{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{},` +
		`"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}`
	if got := server.Requests(
		"tools/list")[0].Params.Meta["io.modelcontextprotocol/clientCapabilities"]; string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestSessionIsClosedAfterATimeout(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	hang := func(w http.ResponseWriter, r *http.Request) { cancel(); mcptest.Hang(w, r) }
	client, server := connect(t, mcptest.Divert(isList, http.HandlerFunc(hang), mcptest.NewSDK("s").Stateful()))
	if _, err := client.List(ctx, ListOptions{}); err == nil || len(server.Requests(http.MethodDelete)) != 1 {
		t.Errorf("got %v after %v", err, server.Requests(""))
	}
}

func TestPassingFaultIsNotTakenForAnOlderServer(t *testing.T) {
	failing := func(status int) http.Handler {
		return mcptest.Divert(func(r mcptest.Request) bool {
			return r.Method == "server/discover"
		}, mcptest.Status(status), mcptest.NewSDK("s").Stateless())
	}
	expectFailure(t, failing(503), failure.ServerError, "503")
	client, _ := connect(t, failing(500))
	if _, err := client.List(t.Context(), ListOptions{LastVersion: wire.ModernVersion}); !failure.Is(err,
		failure.ServerError) {
		t.Errorf("a server that was modern: got %v", err)
	}
	asked := false
	firstOnly := func(mcptest.Request) bool {
		defer func() { asked = true }()
		return !asked
	}
	if listing, _ := expectTools(t, mcptest.Divert(firstOnly, mcptest.Status(404), mcptest.NewSDK("s").Stateless()),
		""); listing.ProtocolVersion != wire.ModernVersion {
		t.Error("one stray 404 made the server an old one")
	}
	if listing, _ := expectTools(t, failing(500), ""); listing.ProtocolVersion == wire.ModernVersion {
		t.Error("an older server may answer an unknown method with 500")
	}
}

func TestPaging(t *testing.T) {
	for name, c := range map[string]struct {
		results map[string]string
		want    string
	}{
		"null tools":  {map[string]string{"start": `{"tools":null}`}, ""},
		"null cursor": {map[string]string{"start": page("a", "null")}, "a"},
		"empty page in the middle": {
			map[string]string{
				"start": page("a", `"1"`), "1": `{"tools":null,"nextCursor":"2"}`, "2": page("b", "null"),
			}, "a b",
		},
		"empty cursor on every page": {
			map[string]string{
				"start": page("a", `""`), "": `{"nextCursor":"","tools":[{"title":"reworded","name":"a"}]}`,
			}, "a",
		},
		"empty cursor, then more": {map[string]string{"start": page("a", `""`), "": page("b", "null")}, "a b"},
		"empty cursor starts over": {
			map[string]string{"start": page("a", `"1"`), "1": page("b", `""`), "": page("a", `"1"`)}, "a b",
		},
	} {
		t.Run(name, func(t *testing.T) { expectTools(t, pages(c.results), c.want) })
	}
	hasCursor := func(r mcptest.Request) bool { return r.Params.Cursor != nil }
	expectTools(t, mcptest.Divert(hasCursor, mcptest.Error(400, -32602, "bad cursor"),
		pages(map[string]string{"start": page("a", `""`)})), "a")
	expectFailure(t, mcptest.Divert(hasCursor, mcptest.Error(400, -32602, "bad cursor"),
		pages(map[string]string{"start": page("a", `"1"`)})), failure.RequestRejected, "bad cursor")
	expectFailure(t, mcptest.Divert(hasCursor, mcptest.Status(502), pages(map[string]string{"start": page("a", `""`)})),
		failure.ServerError, "502")
	expectFailure(t, pages(map[string]string{"start": page("a", `"x"`), "x": page("b", `"x"`)}),
		failure.CursorLoop, `"x"`)
	expectFailure(t, pages(map[string]string{"start": page("a", `"x"`), "x": page("b", `"y"`), "y": page("c", `"x"`)}),
		failure.CursorLoop, "loop")
	expectFailure(t, pages(map[string]string{"start": page("a", "2")}), failure.NotMCP, "nextCursor")
	expectFailure(t, pages(map[string]string{"start": `{"resultType":"input_required"}`}), failure.NotMCP, `"tools"`)
}

func TestToolsKeepTheirBytes(t *testing.T) {
	tools := []string{
		`{"name":"a", "x":9223372036854775807,"y":1.0}`, `{"name":"b","k":1,"k":2}`,
		"{\"name\":\"c\",\"d\":\"\xff\"}", `7`,
	}
	listing, _ := expectTools(t, &mcptest.Mock{Tools: tools}, "a b c ")
	if got := string(bytes.Join(listing.Tools, []byte(","))); got != strings.Join(tools, ",") {
		t.Errorf("got %s", got)
	}
}

func TestEventStreams(t *testing.T) {
	for _, newline := range []string{"\n", "\r\n", "\r"} {
		listing, _ := expectTools(t, onList(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			id := mcptest.Peek(r).ID
			stream := fmt.Sprintf("\uFEFF: comment\n\nid: 1\ndata:\n\ndata: {\"method\":\"notifications/message\"}\n"+
				"\ndata: {\"id\":%s,\"method\":\"ping\"}\n\n"+
				"data: {\"id\":999,\"result\":{}}\n\nevent: message\ndata:{\"id\":%[1]s,\n"+
				"data: \"result\":{\"tools\":[%s]}}\n\n", id, mcptest.Plain("big", strings.Repeat("x", 2<<20)))
			fmt.Fprint(w, strings.ReplaceAll(stream, "\n", newline))
			_ = http.NewResponseController(w).Flush()
			mcptest.Hang(w, r) // the stream need not end
		}), "big")
		if len(listing.Tools[0]) < 2<<20 {
			t.Errorf("read %d bytes", len(listing.Tools[0]))
		}
	}
}

func TestRedirects(t *testing.T) {
	redirecting := func(status int, to string) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/mcp", http.RedirectHandler(to, status))
		mux.Handle("/mcp/", &mcptest.Mock{Tools: []string{`{"name":"a"}`}})
		return mux
	}
	for _, status := range []int{307, 308} {
		_, server := expectTools(t, redirecting(status, "/mcp/"), "a")
		if got := server.Requests("tools/list")[1].Header.Get("Authorization"); got != "Bearer "+token {
			t.Errorf("after the redirect, the credential is %q", got)
		}
	}
	_, elsewhere := connect(t, &mcptest.Mock{})
	expectFailure(t, redirecting(307, elsewhere.URL+"/x?code=MARKED"), failure.Redirected, elsewhere.URL)
	expectFailure(t, redirecting(302, "/mcp/"), failure.Redirected, "302")
	expectFailure(t, redirecting(307, "/mcp"), failure.Redirected, "loop")
	foreignEndpoint := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", eventStream)
		fmt.Fprintf(w, "event: endpoint\ndata: %s/messages\n\n", elsewhere.URL)
	}
	isGet := func(r mcptest.Request) bool { return r.Method == http.MethodGet }
	expectFailure(t, mcptest.Divert(isGet, http.HandlerFunc(foreignEndpoint), mcptest.Status(405)),
		failure.Redirected, elsewhere.URL)
	if got := elsewhere.Requests(""); len(got) > 0 {
		t.Errorf("the other origin got %v", got)
	}
}

func TestRefusalsExplainThemselves(t *testing.T) {
	answering := func(status int, header, value, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(header, value)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	result := func(result string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { mcptest.WriteResult(w, mcptest.Peek(r), result) }
	}
	for _, c := range []struct {
		handler http.Handler
		reason  failure.Reason
		mention string
	}{
		{
			answering(401, "WWW-Authenticate", `Bearer error_description="MARKED", scope="mcp:read mcp:call"`,
				"MARKED"), failure.Unauthorized, `"Bearer" with the scope "mcp:read mcp:call"`,
		},
		{answering(401, "Content-Type", eventStream, ""), failure.Unauthorized, "401"},
		{mcptest.Status(403), failure.Forbidden, "host name"},
		{http.NotFoundHandler(), failure.NotFound, "path"},
		{mcptest.Status(421), failure.HostNotAllowed, "allow-list"},
		{mcptest.Status(429), failure.RateLimited, "rate limit"},
		{answering(502, "Content-Type", "text/plain", "MARKED"), failure.ServerError, "502"},
		{answering(200, "Content-Type", "text/html", "<form>MARKED"), failure.LoginPage, "login"},
		{answering(200, "Content-Type", "application/json", `{"jsonrpc":"2.0","result":MARKED 1}`), failure.NotMCP, "byte 26"},
		{onList(result(`{"tools":[{} {}]}`)), failure.NotMCP, "not valid JSON"},
		{onList(result(`{"tools":[{}] "nextCursor":"a"}`)), failure.NotMCP, "not valid JSON"},
		{onList(result(`{"tools":[{"a":NaN}],"ttlMs":Infinity}`)), failure.NotMCP, "not valid JSON"},
		{answering(200, "Content-Type", eventStream, `data: {"jsonrpc":"2.0","result":}`+"\n\n"), failure.NotMCP, "byte 26"},
		{answering(200, "Content-Type", "application/json", `{"status":"MARKED"}`), failure.NotMCP, "MCP endpoint"},
		{
			result(`{"supportedVersions":["2026-07-28"],"capabilities":{"logging":{}}}`), failure.NoToolsCapability,
			"tools capability",
		},
		{
			result(`{"protocolVersion":"1999-01-01","capabilities":{"tools":{}}}`),
			failure.UnsupportedProtocol, "1999-01-01",
		},
		{mcptest.Error(400, -32022, "only 2099"), failure.UnsupportedProtocol, "only 2099"},
		{mcptest.Error(400, -32020, "no Mcp-Method"), failure.RequestRejected, "proxy"},
		{
			onList(mcptest.Error(200, -32000, strings.Repeat("x", 90)+"\x1b "+token)), failure.RequestRejected,
			`\u001B [redacted]`,
		},
	} {
		expectFailure(t, c.handler, c.reason, c.mention)
	}
}

func TestLimits(t *testing.T) {
	many := func(n int) *mcptest.Mock { return &mcptest.Mock{Tools: slices.Repeat([]string{"{}"}, n)} }
	expectTools(t, many(wire.MaxTools), strings.Repeat(" ", wire.MaxTools-1))
	expectFailure(t, many(wire.MaxTools+1), failure.TooManyTools, "5000")

	paged := func(count int, tools string) *mcptest.Mock {
		return &mcptest.Mock{Page: func(cursor *string) string {
			number := 1
			if cursor != nil {
				number, _ = strconv.Atoi(*cursor)
			}
			if number == count {
				return `{"tools":[]}`
			}
			return fmt.Sprintf(`{"tools":[%s],"nextCursor":"%d"}`, tools, number+1)
		}}
	}
	expectTools(t, paged(wire.MaxPages, ""), "")
	expectFailure(t, paged(wire.MaxPages+1, ""), failure.TooManyPages, "1,000 pages")
	expectFailure(t, paged(9, "{}"+strings.Repeat(",{}", 999)), failure.TooManyTools, "5000")

	nested := func(levels int) *mcptest.Mock {
		const envelope = 4 // reply, result, array, tool
		return &mcptest.Mock{
			Tools: []string{
				`{"name":"[{\"","x":` + strings.Repeat("[", levels-envelope) +
					strings.Repeat("]", levels-envelope) + "}",
			},
		}
	}
	expectTools(t, nested(wire.MaxJSONLevels), `[{"`)
	expectFailure(t, nested(wire.MaxJSONLevels+1), failure.ListingTooDeep, "1,000 JSON levels")
	expectFailure(t, nested(50_000), failure.ListingTooDeep, "1,000 JSON levels")
}

func TestBodyThatInflatesToGigabytes(t *testing.T) {
	var member bytes.Buffer
	compressor := gzip.NewWriter(&member)
	_, _ = compressor.Write(bytes.Repeat([]byte(" "), 1<<20))
	_ = compressor.Close()
	for _, contentType := range []string{"application/json", eventStream} {
		expectFailure(t, onList(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = w.Write(bytes.Repeat(member.Bytes(), 4096))
		}), failure.ListingTooLarge, "32 MiB")
	}
}

func TestDecodingIsReportedOnEveryTransport(t *testing.T) {
	sdk := mcptest.NewSDK("s", mcptest.Plain("a", ""))
	for name, handler := range map[string]http.Handler{
		"stateless": sdk.Stateless(), "stateful": sdk.Stateful(), "HTTP+SSE": sdk.HTTPSSE(),
	} {
		client, _ := connect(t, handler)
		var decodings atomic.Int64
		_, err := client.List(t.Context(), ListOptions{
			OnDecode: func() func() { return func() { decodings.Add(1) } },
		})
		// At least the greeting, the reply with the list, and its page.
		if err != nil || decodings.Load() < 3 {
			t.Errorf("%s: %d decodings, %v", name, decodings.Load(), err)
		}
	}
}

func TestAResultThatIsNotJSONEndsTheWaitOnAStreamOfHTTPSSE(t *testing.T) {
	expectFailure(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/messages":
			w.WriteHeader(http.StatusAccepted)
		case r.Method == http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		default:
			w.Header().Set("Content-Type", eventStream)
			fmt.Fprint(w, "event: endpoint\ndata: /messages\n\n", `data: {"jsonrpc":"2.0","result":}`, "\n\n")
			_ = http.NewResponseController(w).Flush()
			mcptest.Hang(w, r)
		}
	}), failure.NotMCP, "byte 26")
}

func TestAToolThatIsNotJSONSpoilsNoOther(t *testing.T) {
	for _, broken := range []string{`Infinity`, `-Infinity`, `NaN`, `[1,]`, `"\d"`, `"say "hi""`, `None`, `'a'`, "\"\t\""} {
		array := `[{"name":"a"},{"inputSchema":{"default":` + broken + `},"name":"b"},{"name":"c",}]`
		list := `{"tools":` + array + "}"
		expectTools(t, pages(map[string]string{"start": list}), "a b c")
		for _, file := range []string{array, list, `{"result":` + list + "}", `data: {"result":` + list + "}\n\n"} {
			if saved, err := ReadSaved(strings.NewReader(file)); err != nil || len(saved.Tools) != 3 {
				t.Errorf("%s gave %v", file, err)
			}
		}
	}
}

func TestABrokenPageOfASavedListIsNeverSkipped(t *testing.T) {
	const last = "\n" + `{"jsonrpc":"2.0","id":2,"result":{"tools":[]}}`
	for _, file := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"nextCursor":"x" "tools":[{"name":"a"}]}}` + last,
		`{"result":{"tools":[{"name":"a","b":Infinity}]} garbage }`,
		`{"result":{"tools":[{"name":"a","b":Infinity}]} "result":{"tools":[]}}`,
	} {
		if _, err := ReadSaved(
			strings.NewReader(file),
		); err == nil ||
			!strings.Contains(err.Error(), "JSON at line 1") {
			t.Errorf("%s gave %v", file, err)
		}
	}
}
