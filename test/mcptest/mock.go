package mcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
)

// Mock is a hand-written 2026-07-28 server. With only Tools set it is strict; each other field is a way to misbehave.
type Mock struct {
	Tools   []string
	Version string
	// Unlisted tools run, but the header check does not know them.
	Unlisted []string
	// Page, if set, returns the tools/list result for a cursor.
	Page func(cursor *string) string

	SkipStandardHeaders bool
	SkipParamHeaders    bool
	AcceptOrphans       bool
	AcceptRepeats       bool
	// Lenient dispatches calls without validating them.
	Lenient bool
	// CatchAll runs a handler for any name.
	CatchAll bool

	Runs atomic.Int64
}

// WriteResult answers a request with a raw result.
func WriteResult(w http.ResponseWriter, request Request, result string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, result)
}

// WriteError answers a request with an error.
func WriteError(w http.ResponseWriter, request Request, status, code int, message string) {
	quoted, _ := json.Marshal(message)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w,
		`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, cmp.Or(string(request.ID), "null"), code, quoted)
}

// Error answers everything with one JSON-RPC error.
func Error(status, code int, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { WriteError(w, Peek(r), status, code, message) }
}

func (m *Mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := Peek(r)
	name := decodeHeader(r.Header.Get("Mcp-Name"))
	switch {
	case request.Method == "initialize":
		WriteError(w, request, http.StatusBadRequest, -32022, "Unsupported protocol version")
	case !m.SkipStandardHeaders && (r.Header.Get("Mcp-Method") != request.Method || name != request.Params.Name):
		WriteError(w, request, http.StatusBadRequest, -32020,
			fmt.Sprintf("header mismatch: '%s' is not '%s'", name, request.Params.Name))
	case request.Method == "server/discover":
		WriteResult(w, request, `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},`+
			`"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"mock","version":"`+cmp.Or(m.Version, "1")+`"}}}`)
	case request.Method == "tools/list" && m.Page != nil:
		WriteResult(w, request, m.Page(request.Params.Cursor))
	case request.Method == "tools/list":
		WriteResult(w, request, `{"tools":[`+strings.Join(m.Tools, ",")+`]}`)
	case request.Method == "tools/call":
		m.call(w, request)
	default:
		WriteError(w, request, http.StatusNotFound, -32601, "Method not found")
	}
}

func (m *Mock) call(w http.ResponseWriter, request Request) {
	listed := find(m.Tools, request.Params.Name)
	switch {
	case listed != nil && !m.SkipParamHeaders &&
		!m.headersAgree(listed.InputSchema, request.Params.Arguments, request.Header):
		WriteError(w, request, http.StatusBadRequest, -32020, "header mismatch")
	case request.Params.RequestState != nil && !m.Lenient:
		WriteError(w, request, http.StatusOK, -32602,
			fmt.Sprintf("Invalid or expired requestState for %s (request r-%s)", request.Params.Name, request.ID))
	case listed != nil || m.CatchAll || find(m.Unlisted, request.Params.Name) != nil:
		m.Runs.Add(1)
		WriteResult(w, request, `{"content":[]}`)
	default:
		WriteError(w, request, http.StatusOK, -32602, "Unknown tool: "+request.Params.Name)
	}
}
