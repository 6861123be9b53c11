package guard

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var usualTools = []string{mcptest.Plain("ping", ""), mcptest.Annotated("get"), mcptest.Optional("job")}

const inEurope = `{"region":"eu","query":"s3cret"}`

func TestTheThreeFailuresOfTheField(t *testing.T) {
	const appOnly = `{"name":"ui_get","_meta":{"ui":{"visibility":["app"]}},"inputSchema":{"type":"object",` +
		`"properties":{"owner":{"type":"string","x-mcp-header":"owner"}}}}`
	tools := []string{mcptest.Annotated("get"), mcptest.BadAnnotation("move"), appOnly}
	server := &mcptest.Mock{Tools: tools, SkipStandardHeaders: true, SkipParamHeaders: true, CatchAll: true}
	g := newGuarded(t, server, nil, tools...)

	if listed := g.post(listRequest); strings.Contains(listed, "move") || !strings.Contains(listed, "ui_get") {
		t.Errorf("the list is %s", listed)
	}
	g.expectIn(g.post(call("purge_job", "{}"), modern("purge_job", "Mcp-Param-Job: 7")...), "200 ",
		"-32602", "not admitted")
	for _, version := range []string{"", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", wire.ModernVersion} {
		g.expectIn(g.post(call("get", inEurope), "MCP-Protocol-Version: "+version, "Mcp-Method: tools/call",
			"Mcp-Name: get", "Mcp-Param-Region: us"), "400 ", "-32020")
	}
	if server.Runs.Load() != 0 {
		t.Fatal("a refused call ran")
	}
	g.expectIn(g.post(call("ui_get", `{"owner":"me"}`), modern("ui_get", "Mcp-Param-owner: me")...),
		`200 {"jsonrpc":"2.0","id":1,"result"`)
}

func gzipped(text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return compressed.String()
}

func TestCallsInDisguiseDoNotReachTheServer(t *testing.T) {
	message := func(members string) string { return `{"jsonrpc":"2.0","id":1,` + members + `}` }
	params := func(members string) string { return message(`"method":"tools/call","params":{` + members + `}`) }
	hidden := call("hidden", "{}")
	for name, c := range map[string]struct {
		line, body string
		headers    []string
		want       *reason
	}{
		"the method twice": {
			body: message(`"method":"ping","method":"tools/call","params":{"name":"hidden"}`), want: unreadable,
		},
		"the name twice, escaped": {body: params(`"name":"ping","n\u0061me":"hidden"`), want: unreadable},
		"an argument twice":       {body: call("get", `{"region":"eu","region":"us"}`), want: unreadable},
		"the method in another case": {
			body: message(`"method":"ping","Method":"tools/call","params":{"name":"hidden"}`), want: unreadable,
		},
		"params with a long s": {
			body: message(`"method":"tools/call","params":{"name":"ping"},"paramſ":{"name":"hidden"}`),
			want: unreadable,
		},
		"the name in another case": {body: params(`"name":"ping","NAME":"hidden"`), want: unreadable},
		"the name before a NUL":    {body: params(`"name":"ping","name\u0000x":"hidden"`), want: unreadable},
		"arguments in another case": {
			body: params(`"name":"get","arguments":{"region":"eu"},"Arguments":{"region":"us"}`), want: unreadable,
		},
		"an argument in another case": {
			body: call("get", `{"region":"eu","Region":"us"}`), headers: []string{"Mcp-Param-Region: eu"},
			want: headerMismatch,
		},
		"escapes in the method": {
			body: message(`"method":"tools\/c\u0061ll","params":{"name":"hidden"}`), want: notAdmitted,
		},
		"escapes in the name": {body: params(`"name":"h\u0069dden"`), want: notAdmitted},
		"a method in capitals": {
			body: message(`"method":"Tools/Call","params":{"name":"hidden"}`), want: unreadable,
		},
		"a method with a space": {body: message(`"method":"tools/list ","params":{}`), want: unreadable},
		"a name in capitals":    {body: call("PING", "{}"), want: notAdmitted},
		"a lone surrogate":      {body: params(`"name":"ping\ud800"`), want: unreadable},
		"invalid UTF-8":         {body: params("\"name\":\"ping\",\"x\":\"\xff\""), want: unreadable},
		"a name in an array":    {body: params(`"name":["hidden"]`), want: unreadable},
		"params by position": {
			body: message(`"method":"tools/call","params":["hidden",{}]`), want: unreadable,
		},
		"a batch":            {body: "[" + call("ping", "{}") + "," + hidden + "]", want: notAdmitted},
		"a batch in a batch": {body: "[[" + hidden + "]]", want: unreadable},
		"a second message":   {body: call("ping", "{}") + "\n" + hidden, want: unreadable},
		"a response with a method": {
			body: message(`"result":{},"method":"tools/call","params":{"name":"hidden"}`), want: unreadable,
		},
		"a notification": {
			body: `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"hidden"}}`, want: unreadable,
		},
		"a byte order mark":     {body: "\uFEFF" + hidden, want: unreadable},
		"arguments as a string": {body: call("get", `"{\"region\":\"us\"}"`), want: unreadable},
		"a compressed body": {
			body: gzipped(hidden), headers: []string{"Content-Encoding: gzip"}, want: unsupported,
		},
		"compressed, and unlabelled": {body: gzipped(hidden), want: unreadable},
		"another charset": {
			body: call("ping", "{}"), headers: []string{"Content-Type: application/json; charset=utf-7"},
			want: unsupported,
		},
		"a form": {
			body: "jsonrpc=2.0&method=tools/call", headers: []string{"Content-Type: " + formType}, want: unsupported,
		},
		"a lying Mcp-Name": {body: hidden, headers: modern("ping"), want: headerMismatch},
		"the same, in Base64": {
			body: call("job", "{}"), headers: []string{"Mcp-Name: =?base64?cGluZw==?="}, want: headerMismatch,
		},
		"Mcp-Name twice": {
			body: call("ping", "{}"), headers: modern("ping", "Mcp-Name: job"), want: headerMismatch,
		},
		"a lying Mcp-Method": {
			body: call("ping", "{}"), headers: []string{"Mcp-Method: tools/list"}, want: headerMismatch,
		},
		"a version that differs": {
			body:    params(`"name":"get","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`),
			headers: []string{"MCP-Protocol-Version: 2025-11-25"}, want: headerMismatch,
		},
		"a missing header": {
			body: call("get", inEurope), headers: modern("get"), want: headerMismatch,
		},
		"an orphan header": {
			body: call("job", "{}"), headers: []string{"Mcp-Param-Job: 7"}, want: headerMismatch,
		},
		"a header twice": {
			body: call("get", inEurope), headers: []string{"Mcp-Param-Region: eu", "Mcp-Param-Region: us"},
			want: headerMismatch,
		},
		"another path":    {line: "POST /other/../x", body: hidden, want: notAdmitted},
		"a path of OAuth": {line: "POST /token", body: hidden, want: notAdmitted},
		"a form on that path": {
			line: "POST /token", body: "method=tools/call&params%5Bname%5D=hidden",
			headers: []string{"Content-Type: " + formType}, want: unsupported,
		},
		"the server's other API":      {line: "POST /tools/hidden", body: `{"id":7}`, want: unreadable},
		"the same, without a body":    {line: "POST /tools/hidden", want: unreadable},
		"a GET with a body":           {line: "GET /mcp", body: hidden, want: notAdmitted},
		"a GET with a call's headers": {line: "GET /mcp", headers: modern("hidden"), want: headerMismatch},
		"a WebSocket": {
			line: "GET /mcp", headers: []string{"Connection: Upgrade", "Upgrade: websocket"}, want: unreadable,
		},
		"a header that the proxy would drop": {
			body:    call("get", inEurope),
			headers: modern("get", "Mcp-Param-Region: eu", "Connection: Mcp-Param-Region"), want: unreadable,
		},
		"a body past the limit": {body: call("ping", `{"x":"`+strings.Repeat("x", 1<<20)+`"}`), want: tooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuarded(t, careless, nil, usualTools...)
			if c.line == "" {
				c.line = "POST /mcp"
			}
			reply := g.send(c.line, c.body, c.headers...)
			g.expectRequests(0)
			g.expectIn(reply, `"error":{"code":`)
			if logged := g.logged(); strings.Count(logged, "\n") != 1 ||
				!strings.Contains(logged, `"reason":"`+c.want.name+`"`) || strings.Contains(logged+reply, "s3cret") {
				t.Errorf("want one line with %s and no argument, got %s", c.want.name, logged)
			}
			if got := testutil.ToFloat64(g.metrics.refusals.WithLabelValues(c.want.name)); got != 1 {
				t.Errorf("%v refusals were counted", got)
			}
		})
	}
}

func TestHonestRequestsPassByteForByte(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
	g := newGuarded(t, http.HandlerFunc(echo), nil, usualTools...)
	for _, c := range []struct {
		line, body string
		headers    []string
	}{
		{"POST /mcp", call("get", inEurope), modern("get", "Mcp-Param-Region: eu", "Mcp-Param-Unknown: x")},
		{
			"POST /mcp", call("get", `{"region":"Zürich"}`),
			modern("=?base64?Z2V0?=", "Mcp-Param-Region: =?base64?WsO8cmljaA==?="),
		},
		{
			"POST /mcp", call("get", inEurope), []string{
				"MCP-Protocol-Version: 2025-11-25", "Content-Type: application/json; charset=UTF-8",
			},
		},
		{"POST /mcp", call("ping", `{"cut":"\ud83d","Name":1,"name":2}`), nil},
		{"POST /mcp", call("ping", `{"large":"`+strings.Repeat("x", 300_000)+`"}`), nil},
		{"POST /mcp", call("ping", "null"), []string{"Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c"}},
		{
			"POST /messages?session=1", ` [ {"jsonrpc":"2.0","id":"a","method":"tools\/call",` +
				`"params":{"name":"ping"}}, {"jsonrpc":"2.0","method":"notifications/initialized"} ]`, nil,
		},
		{"POST /mcp", `{"jsonrpc":"2.0","id":7,"result":{"action":"accept"}}`, nil},
		{"POST /mcp", `{"jsonrpc":"2.0","id":7,"method":"prompts/get","params":{"name":"p"}}`, []string{"Mcp-Name: p"}},
		{
			"POST /mcp", `{"jsonrpc":"2.0","id":7,"method":"resources/read","params":{"uri":"file:///a"}}`,
			[]string{"Mcp-Name: file:///a"},
		},
		{"POST /mcp", `{"jsonrpc":"2.0","id":7,"method":"tasks/get","params":{"taskId":"t"}}`, []string{"Mcp-Name: t"}},
		{"POST /token", "grant_type=authorization_code&code=a%2Fb", []string{"Content-Type: " + formType}},
		{"POST /register", `{"redirect_uris":["http://localhost/cb"],"token_endpoint_auth_method":"none"}`, nil},
		{"GET /.well-known/oauth-protected-resource", "", nil},
		{"POST /mcp", call("get", `{"region":"eu","query":"cut \ud83d"}`), modern("get", "Mcp-Param-Region: eu")},
		{"GET /sse", "", []string{"Connection: Upgrade", "Upgrade: TLS/1.2"}},
		{"DELETE /mcp", "", []string{"Mcp-Session-Id: s"}},
	} {
		if got := g.send(c.line, c.body, c.headers...); got != "200 "+c.body {
			t.Errorf("%s %.200s: got %.200s", c.line, c.body, got)
		}
	}
}

func TestRequireHeadersAsksOlderCallersToo(t *testing.T) {
	g := newGuarded(t, careless, func(o *Options) { o.RequireHeaders = true }, usualTools...)
	g.expectIn(g.post(call("get", inEurope)), "400 ", "-32020", "Mcp-Param-Region is missing")
	g.expectIn(g.post(call("get", inEurope), "Mcp-Param-Region: eu"), "ran")
	g.expectIn(g.post(call("ping", "{}")), "ran")
}

func TestEveryRequestOfARefusedBatchIsAnswered(t *testing.T) {
	g := newGuarded(t, careless, nil, usualTools...)
	batch := `[{"jsonrpc":"2.0","id":"a","method":"ping"},{"jsonrpc":"2.0","method":"notifications/initialized"},` +
		call("hidden", "{}") + "]"
	g.expectIn(g.post(batch), `200 [{"jsonrpc":"2.0","id":"a","error":{"code":-32600`,
		`"}},{"jsonrpc":"2.0","id":1,"error":{"code":-32602`)
}

func TestNoCatalogDeniesEveryToolAndNothingElse(t *testing.T) {
	g := newGuarded(t, &mcptest.Mock{Tools: usualTools, SkipStandardHeaders: true}, nil, usualTools...)
	g.SetCatalog(nil)
	g.expectIn(g.post(call("ping", "{}")), "there is no catalog")
	g.expectIn(g.post(listRequest), `{"tools":[]}`)
	g.expectIn(g.post(`{"jsonrpc":"2.0","id":1,"method":"server/discover"}`), "supportedVersions")
}

func TestAuditRefusesNothing(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}
	g := newGuarded(t, http.HandlerFunc(echo), func(o *Options) { o.Audit = true }, usualTools...)
	for _, body := range []string{call("hidden", "{}"), "no JSON", strings.Repeat("x", 2<<20)} {
		if got := g.post(body); got != "200 "+body {
			t.Errorf("got %.200s", got)
		}
	}
	g.expectIn(g.logged(), "Would refuse a request", "NotAdmitted", "Unreadable", "TooLarge")

	listed := listReply(mcptest.Plain("ping", "changed"), mcptest.Plain("hidden", ""))
	g.server.Set(answering(http.StatusOK, listed))
	if got := g.post(listRequest); got != "200 "+listed || testutil.ToFloat64(g.metrics.removedTools) != 1 ||
		testutil.ToFloat64(g.metrics.replacedTools) != 1 {
		t.Errorf("got %s", got)
	}
	g.post(listRequest)
	g.expectIn(g.logged(), `"tool":"hidden","removed":true`, `"tool":"ping","removed":false,"replaced":true`)
	if lines := strings.Count(g.logged(), "Would change a list"); lines != 2 {
		t.Errorf("two lists gave %d lines", lines)
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	g := newGuarded(t, careless, nil, usualTools...)
	g.expectIn(g.post(call("ping", `"{}"`)), `400 {"jsonrpc":"2.0","id":1,`, "arguments that are an object")
	g.expectIn(g.post(call("ping", `{"a":1,"a":2}`)), "the same key twice")
	g.expectIn(g.post(`{"jsonrpc":"2.0","method":"ping","id":"`+strings.Repeat("x", inbound.MaxFieldBytes)+`"}`),
		`{"jsonrpc":"2.0","error"`, "limit of 1 KiB")
	g.expectIn(g.post("["+strings.Repeat(listRequest+",", inbound.MaxBatch)+listRequest+"]"), "limit of 1,000 messages")
	g.expectIn(g.send("POST /oauth/token", "code=1", "Content-Type: "+formType), "--oauth-paths")
}

func TestAServerThatIsDownGives502(t *testing.T) {
	g := newGuarded(t, careless, nil, usualTools...)
	g.server.Stop()
	g.expectIn(g.post(call("ping", "{}")), `502 {"jsonrpc":"2.0","id":1,"error"`, "cannot be reached")
}

func TestAnHTTPSUpstreamIsNotToldOfThePlainHop(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%q %q", r.Header["X-Forwarded-Proto"], r.Header["Via"])
	}))
	defer server.Close()
	g := newGuarded(t, careless, func(o *Options) {
		o.Upstream, _ = url.Parse(server.URL)
		o.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
	})
	g.expectIn(g.send("GET /", "", "Accept: "), `200 [] ["1.1 mcpadmit-guard"]`)
	g.expectIn(g.send("GET /", "", "X-Forwarded-Proto: http", "Via: 2 a"), `200 [] ["2 a" "1.1 mcpadmit-guard"]`)
	g.expectIn(g.send("GET /", "", "X-Forwarded-Proto: https"), `200 ["https"]`)
}

func TestAServerCannotRemoveTheGuardsVia(t *testing.T) {
	g := newGuarded(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "Via")
	}), nil)
	response := g.open("GET /", nil)
	defer response.Body.Close()
	g.expectIn(response.Header.Get("Via"), "mcpadmit-guard")
}

func TestAnUpstreamThatLeadsBackToTheGuardEndsIn508(t *testing.T) {
	for _, audits := range []bool{false, true} {
		var g *guarded
		back := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if len(r.Header["Via"]) <= 2*maxGuards { // or a fault would never end
				g.ServeHTTP(w, r)
			}
		}))
		defer back.Close()
		g = newGuarded(t, careless, func(o *Options) {
			o.Upstream, _ = url.Parse(back.URL)
			o.Audit = audits
		}, usualTools...)
		g.expectIn(g.post(call("ping", "{}")), "the upstream leads back to a guard", "508 ")
	}
}

func TestARefusalSaysWhyAToolIsNotAdmitted(t *testing.T) {
	g := newGuarded(t, careless, nil)
	underApproval := catalogtest.Backend{Spec: v1alpha1.MCPBackendSpec{Approval: v1alpha1.Approval{Required: true}}}
	g.SetCatalog(underApproval.Catalog(ping, mcptest.BadAnnotation("move")))
	for name, want := range map[string]string{"ping": "held", "move": "excluded", "other": "unknown"} {
		g.expectIn(g.post(call(name, "{}")), "the tool is not admitted: it is "+want)
	}
}

func TestAHeaderIsCheckedAmongAnyNumberOfArguments(t *testing.T) {
	g := newGuarded(t, careless, nil, usualTools...)
	for _, count := range []int{inbound.MaxMembers - 2, inbound.MaxMembers - 1, inbound.MaxMembers, inbound.MaxMembers + 1} {
		var others string
		for i := range count {
			others += fmt.Sprintf(`"k%d":0,`, i)
		}
		headers := modern("get", "Mcp-Param-Region: eu")
		g.expectIn(g.post(call("get", "{"+others+`"r\u0065gion":"eu"}`), headers...), "ran")
		g.expectIn(g.post(call("get", "{"+others+`"region":"us"}`), headers...), "does not match")
		g.expectIn(g.post(call("get", `{"region":"eu",`+others+`"REGION":"us"}`), headers...), "only in case")
	}
}
