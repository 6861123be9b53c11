package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var words = strings.Fields(
	"the a of to order customer list returns filter page value when which must may given result " +
		"status region account " +
		"item name field created updated optional default limit query number before after owner record include only " +
		"all each every with from")

// realisticTools returns the members of a tools array. Like real ones, the tools have about 1.1 KB
// each, five or so described arguments, and no header. Every seed gives other tools.
func realisticTools(seed, count int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	prose := func(length int) string {
		sentence := make([]string, length/2+random.IntN(length))
		for i := range sentence {
			sentence[i] = words[random.IntN(len(words))]
		}
		return strings.Join(sentence, " ")
	}
	shapes := []string{
		`"type":"string"`, `"type":"string","enum":["open","closed","all"]`,
		`"type":"integer","minimum":1,"maximum":100`, `"type":"boolean"`,
		`"type":"array","items":{"type":"object","properties":{"id":{"type":"string","pattern":"^[a-z0-9-]+$"}},` +
			`"required":["id"]}`,
	}
	tools := make([]string, count)
	for i := range tools {
		properties := make([]string, 3+random.IntN(5))
		for j := range properties {
			properties[j] = fmt.Sprintf(`"argument_%d":{%s,"description":%q}`, j,
				shapes[random.IntN(len(shapes))], prose(10))
		}
		tools[i] = fmt.Sprintf(`{"name":"tool_%d_%d","description":%q,"annotations":{"title":%q,"readOnlyHint":%t},`+
			`"inputSchema":{"type":"object","properties":{%s},"required":["argument_0"]}}`,
			seed, i, prose(42), prose(4), i%2 == 0, strings.Join(properties, ","))
	}
	return strings.Join(tools, ",")
}

// fleetServer serves /N with lists that are encoded already, to leave the cores to what is measured.
// Any other path hangs.
type fleetServer struct {
	lists    []string
	streams  bool
	listings []atomic.Int64
	// intercept, if set, may answer a request in the server's place.
	intercept func(w http.ResponseWriter, r *http.Request, request mcptest.Request, number int) bool
}

func newFleetServer(lists []string, streams bool) *fleetServer {
	return &fleetServer{lists: lists, streams: streams, listings: make([]atomic.Int64, len(lists))}
}

func (s *fleetServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	number, err := strconv.Atoi(r.URL.Path[1:])
	if err != nil {
		mcptest.Hang(w, r)
		return
	}
	switch request := mcptest.Peek(r); {
	case s.intercept != nil && s.intercept(w, r, request, number):
	case r.Header.Get("Mcp-Method") != request.Method || r.Header.Get("Mcp-Name") != request.Params.Name:
		mcptest.WriteError(w, request, http.StatusBadRequest, -32020, "header mismatch")
	case request.Method == "server/discover":
		mcptest.WriteResult(w, request,
			fmt.Sprintf(`{"resultType":"complete","supportedVersions":["2026-07-28"],`+
				`"capabilities":{"tools":{"listChanged":%t}}}`, s.streams))
	case request.Method == "subscriptions/listen":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"method":"notifications/subscriptions/acknowledged",`+
			`"params":{"notifications":{"toolsListChanged":true}}}`+"\n\n")
		_ = http.NewResponseController(w).Flush()
		mcptest.Hang(w, r)
	default:
		s.listings[number].Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","tools":[`, request.ID)
		_, _ = io.WriteString(w, s.lists[number])
		fmt.Fprint(w, "]}}")
	}
}
