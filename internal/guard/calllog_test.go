package guard

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/disguise"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

// newLogging also returns a function that waits for the next lines of the call log.
func newLogging(t *testing.T, upstream http.Handler, configure func(*Options)) (*guarded, func(count int) string) {
	lines := make(lineWriter, 10)
	g := newGuarded(t, upstream, func(o *Options) {
		o.CallLog, o.CallerHeader = lines, "x-user"
		if configure != nil {
			configure(o)
		}
	})
	g.SetCatalog(catalogtest.WithRules(disguise.Rule).Catalog(disguise.Tool))
	return g, func(count int) (text string) {
		for range count {
			line := <-lines
			if !json.Valid([]byte(line)) || strings.Count(line, "\n") != 1 || strings.Contains(line, "SECRET") {
				t.Errorf("this line is not fit for the log: %s", line)
			}
			text += line
		}
		return text
	}
}

func TestTheCallLogHasEachOutcome(t *testing.T) {
	progress := `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"error":{}}}` + "\n\n"
	for _, c := range []struct {
		server http.Handler
		want   outcome
	}{
		{answering(200, resultWith(`"isError":false,"structuredContent":{"isError":true,"a":"SECRET"}`), asJSON), outcomeOK},
		{trickling(3, resultWith(`"content":[],"isError" : true`), asJSON), outcomeToolError},
		{trickling(7, progress+"data: "+resultWith(`"error":{}`)+"\n\n", asStream), outcomeOK},
		{answering(400, `{"jsonrpc":"2.0","error":{"code":1,"message":"SECRET"},"id":1}`, asJSON), outcomeError},
		{answering(202, ""), outcomeAccepted},
		{answering(401, `{"error":"invalid_token"}`, asJSON), outcomeFailed},
		{answering(500, `{"error":{"message":"no JSON-RPC"}}`, asJSON), outcomeError},
		{http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), outcomeFailed},
	} {
		g, calls := newLogging(t, c.server, nil)
		g.post(disguise.Call(1, `{"path":"/data/SECRET"}`))
		g.expectIn(calls(1), `"msg":"Call","backend":"shop/orders","tool":"act","digest":"sha256:`,
			`"outcome":"`+string(c.want)+`","duration":`)
		if got := testutil.ToFloat64(
			g.callMetrics.calls.WithLabelValues("shop", "orders", "act", string(c.want)),
		); got != 1 {
			t.Errorf("%s is counted %v times", c.want, got)
		}
	}
}

func TestTheCallLogSaysWhoWasRefused(t *testing.T) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	g, calls := newLogging(t, careless, nil)
	g.post(disguise.Call(1, `{"path":"/SECRET"}`), "X-User: a\"\u202e", "Traceparent: 00-"+trace+"-00f067aa0ba902b7-01")
	g.expectIn(
		calls(1),
		`"outcome":"refused"`,
		`"reason":"CallRule","rule":"limits","traceId":"`+trace+`","caller":"a\"\\u202E"`,
	)
	g.post(rpc("tools/call", `"name":"made\nup","_meta":{"traceparent":"00-`+trace+`-00f067aa0ba902b7-01"}`))
	g.expectIn(calls(1), `"tool":"made\\u000Aup","outcome":"refused"`, `"reason":"NotAdmitted","traceId":"`+trace)
	if series := testutil.CollectAndCount(g.callMetrics.calls); series != 2 {
		t.Errorf("there are %d series, want those of act that are ok and refused", series)
	}
	g.SetCatalog(catalogtest.Catalog())
	if series := testutil.CollectAndCount(g.callMetrics.calls); series != 0 {
		t.Errorf("%d series outlive their tool", series)
	}
}

func TestTheCallLogHasCallsThatCannotBeRead(t *testing.T) {
	g, calls := newLogging(t, careless, nil)
	twice := disguise.Call(1, `{"path":"/data/SECRET","path":"/SECRET"}`)
	for _, body := range []string{twice, " [" + twice + "]", strings.Replace(twice, "SECRET", "SECRET\xff", 1)} {
		g.post(body, "X-User: mallory")
		g.expectIn(calls(1), `"tool":"act"`, `"outcome":"refused"`, `"reason":"Unreadable","caller":"mallory"`)
	}
}

func TestTheCallLogHasEachCallOfABatch(t *testing.T) {
	reply := `[{"jsonrpc":"2.0","error":{},"id":2.0},{"jsonrpc":"2.0","id":3,"result":{}},` + resultWith(
		`"isError":true`,
	) + "]"
	g, calls := newLogging(t, answering(200, reply, asJSON), nil)
	g.post("[" + disguise.Call(1, "{}") + "," + disguise.Call(2, "{}") + `,{"jsonrpc":"2.0","id":3,"method":"ping"}]`)
	g.expectIn(calls(1), `"outcome":"tool_error"`)
	g.expectIn(calls(1), `"outcome":"error"`)
}

func TestTheCallLogHasACallThatItsCallerGivesUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	g, calls := newLogging(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cancel()
		mcptest.Hang(w, r)
	}), nil)
	request, err := http.NewRequestWithContext(
		ctx,
		http.MethodPost,
		g.url+"/mcp",
		strings.NewReader(disguise.Call(1, "{}")),
	)
	g.must(err)
	request.Header.Set("Content-Type", jsonType)
	if response, err := http.DefaultClient.Do(request); err == nil {
		g.must(response.Body.Close())
	}
	g.expectIn(calls(1), `"outcome":"cancelled"`)
}
