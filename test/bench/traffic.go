package main

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const prose = "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt ut labore. "

// rows returns a JSON array of about that size, like the result of a query.
func rows(size int) string {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string { return words[random.IntN(len(words))] }
	var text strings.Builder
	for text.WriteString("["); text.Len() < size; {
		fmt.Fprintf(&text, `{"id":%d,"title":"%s %s %s","created_at":"2026-03-%02dT10:00:00Z","tags":[%q,%q],`+
			`"owner":{"name":%q,"active":%t},"total":%.2f},`, random.IntN(1e6), word(), word(), word(),
			1+random.IntN(28), word(), word(), word(), random.IntN(2) == 0, 1000*random.Float64())
	}
	return text.String() + "null]"
}

func textResult(text string) []byte {
	return fmt.Appendf(nil, `{"resultType":"complete","content":[{"type":"text","text":%q}]}`, text+" search ran")
}

// results are by the region of a call, which the server reads from its header.
var results = map[string][]byte{
	"small": textResult(""),
	"prose": textResult(strings.Repeat(prose, 100)),
	"text":  textResult(rows(850_000)),
	"structured": []byte(`{"resultType":"complete","structuredContent":{"rows":` + rows(1_000_000) +
		`},"content":[{"type":"text","text":"search ran"}]}`),
}

// ServeHTTP answers from memory, and parses no large body. A server that did would flatter every proxy.
func (b *testbed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := mcptest.Request{Method: "tools/call", ID: []byte("1")}
	if r.ContentLength < 4<<10 {
		request = mcptest.Peek(r)
	}
	_, _ = io.Copy(io.Discard, r.Body)
	switch {
	case request.Method == "tools/list":
		b.answer(w, request, b.list)
	case request.Method != "tools/call":
		r.Body = io.NopCloser(strings.NewReader(`{"id":` + string(request.ID) + `,"method":"` + request.Method + `"}`))
		newFleetServer([]string{""}, true).ServeHTTP(w, r)
	case request.Params.Name == largeTool && r.Header.Get("Mcp-Name") == largeTool:
		streamLargeResult(w, request)
	default:
		b.answer(w, request, results[cmp.Or(r.Header.Get("Mcp-Param-Region"), "small")])
	}
}

func (b *testbed) answer(w http.ResponseWriter, request mcptest.Request, result []byte) {
	start, end := `{"jsonrpc":"2.0","id":`+string(request.ID)+`,"result":`, "}"
	if b.streams {
		start, end = "event: message\ndata: "+start, end+"\n\n"
		w.Header().Set("Content-Type", "text/event-stream")
	} else {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(start)+len(result)+len(end)))
	}
	_, _ = io.WriteString(w, start)
	_, _ = w.Write(result)
	_, _ = io.WriteString(w, end)
	if b.streams {
		_ = http.NewResponseController(w).Flush()
	}
}

func streamLargeResult(w http.ResponseWriter, request mcptest.Request) {
	chunk := []byte(strings.Repeat(prose, 1000)[:100_000])
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w,
		`data: {"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[{"type":"text","text":"`,
		request.ID)
	for range largeResultBytes / len(chunk) {
		_, _ = w.Write(chunk)
	}
	fmt.Fprint(w, "\"}]}}\n\n")
}

// traffic is one kind of request.
type traffic struct {
	name string
	// tools is the size of the server's list.
	tools int
	// of returns what one caller does again and again.
	of       func(*proxy) func() error
	withVMCP bool
	// rule is the expression of a call rule on the tool, or "".
	rule string
}

func calling(region, arguments string) func(*proxy) func() error {
	return func(p *proxy) func() error { return p.calling(region, arguments, "search ran") }
}

const smallArguments = `"query":"orders of last week that have not shipped"`

var allTraffic = []traffic{
	{name: "Small calls", tools: 100, of: calling("small", smallArguments), withVMCP: true},
	{
		name: "Small calls under a rule", tools: 100, of: calling("small", `"query":"/data/reports/march.csv"`),
		rule: `isUnder(arguments.query, "/data/reports")`,
	},
	{
		name: "Arguments of 1 MB under a rule that reads each row", tools: 100,
		of:   calling("small", `"rows":`+rows(1_000_000)),
		rule: `arguments.rows.all(row, row == null || row.total < 1000.5)`,
	},
	{name: "Unchanged lists of 100 tools", tools: 100, of: (*proxy).listing, withVMCP: true},
	{name: "Unchanged lists of 1,000 tools", tools: 1000, of: (*proxy).listing, withVMCP: true},
	{name: "Results of 10 KB", tools: 100, of: calling("prose", smallArguments)},
	{name: "Results of 1 MB, JSON inside text", tools: 100, of: calling("text", smallArguments)},
	{name: "Results of 1 MB, structured", tools: 100, of: calling("structured", smallArguments)},
	{name: "Structured arguments of 1 MB", tools: 100, of: calling("small", `"rows":`+rows(1_000_000))},
}
