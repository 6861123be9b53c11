package guard

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/disguise"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestARuleRefusesWithAToolResult(t *testing.T) {
	g := newGuarded(t, careless, nil)
	g.SetCatalog(catalogtest.WithRules(disguise.Rule).Catalog(disguise.Tool, mcptest.Plain("other", "")))
	const refusal = `"result":{"resultType":"complete","content":[{"type":"text","text":"mcpadmit guard: the rule limits ` +
		`refuses this call. Stay within the limits."}],"isError":true}`
	forbidden := disguise.Call(7, `{"path":"/SECRET"}`)
	g.expectIn(g.post(forbidden), `200 {"jsonrpc":"2.0","id":7,`+refusal)
	g.expectIn(g.post(forbidden, "Accept: "+jsonType), "200 ", refusal)
	g.expectIn(g.post("["+disguise.Call(1, "{}")+","+forbidden+"]"), `"id":1,"error"`, `"id":7,`+refusal)
	g.expectIn(g.post(disguise.Call(1, `{"pAtH":"/"}`)), `could take the key \"pAtH\"`)
	g.expectRequests(0)
	if log := g.logged(); strings.Contains(log, "SECRET") || strings.Contains(log, "pAtH") {
		t.Errorf("the log holds an argument: %s", log)
	}
	g.expectIn(g.post(disguise.Call(1, disguise.AllowedArguments)), `"ran"`)
	g.expectIn(g.post(call("other", `{"path":"/etc","Path":1}`)), `"ran"`)
}

func TestARuleSeesTheHost(t *testing.T) {
	g := newGuarded(t, careless, nil)
	onHost := v1alpha1.CallRule{Name: "r", Expression: `headers["host"].startsWith("127.0.0.1:")`}
	g.SetCatalog(catalogtest.WithRules(onHost).Catalog(disguise.Tool))
	g.expectIn(g.post(disguise.Call(1, "{}")), `"ran"`)
}

func TestARuleTrustsNoHeaderThatTheServerWillNotGet(t *testing.T) {
	for _, source := range []string{`headers["x-tenant"] == "a"`, `"X-Tenant" in headers`, `headers[?"x-tenant"].hasValue()`, `headers.all(k, v, v != "b")`} {
		g := newGuarded(t, careless, nil)
		g.SetCatalog(catalogtest.WithRules(v1alpha1.CallRule{Name: "r", Expression: source}).Catalog(disguise.Tool))
		post := func(connection string) string {
			return g.post(disguise.Call(1, "{}"), "X-Tenant: a", "Upgrade: h2c", "Connection: "+connection)
		}
		g.expectIn(post("Upgrade, HTTP2-Settings"), `"ran"`)
		g.expectIn(post("keep-alive, x-TENANT"), "Connection names a header")
	}
}

func TestAnAuditOfRulesRefusesNothing(t *testing.T) {
	audited := disguise.Rule
	audited.Action = v1alpha1.AuditCall
	for _, c := range []struct {
		rule        v1alpha1.CallRule
		guardAudits bool
	}{{audited, false}, {disguise.Rule, true}} {
		g, calls := newLogging(t, careless, func(o *Options) { o.Audit = c.guardAudits })
		g.SetCatalog(catalogtest.WithRules(c.rule).Catalog(disguise.Tool))
		g.expectIn(g.post(disguise.Call(1, `{"force":true}`)), `"ran"`)
		g.expectIn(calls(1), `"outcome":"ok"`, `"wouldRefuse":"limits"`)
	}
}

// isForbidden reads arguments as a handler on encoding/json does, which ignores case and takes the last of two keys.
func isForbidden(arguments []byte) bool {
	read := struct {
		Path, URL string
		Force     bool
		Pipeline  []map[string]any
	}{Path: "/data", URL: "https://example.com"}
	_ = json.Unmarshal(arguments, &read) // a careless handler goes on with what it has got
	target, err := url.Parse(read.URL)
	writes := func(stage map[string]any) bool {
		_, hasOut := stage["$out"]
		return hasOut
	}
	return !strings.HasPrefix(path.Clean(read.Path)+"/", "/data/") || read.Force || err != nil ||
		!strings.EqualFold(strings.TrimSuffix(target.Hostname(), "."), "example.com") ||
		slices.ContainsFunc(read.Pipeline, writes)
}

// FuzzCallRules requires that go-sdk's handler gets nothing forbidden from a body that the guard would forward.
func FuzzCallRules(f *testing.F) {
	allowed := disguise.Call(1, disguise.AllowedArguments)
	f.Add([]byte(allowed))
	for _, arguments := range disguise.ForbiddenArguments {
		f.Add([]byte(disguise.Call(1, arguments)))
		f.Add([]byte("[" + allowed + "," + disguise.Call(2, arguments) + "]"))
	}
	g := New(Options{
		Upstream: &url.URL{}, MaxBodyBytes: 1 << 20, MemoryBytes: 8 << 20, Log: slog.New(slog.DiscardHandler),
	})
	g.SetCatalog(catalogtest.WithRules(disguise.Rule).Catalog(disguise.Tool))
	isForwarded := func(ctx context.Context, body []byte) bool {
		incoming := httptest.NewRequestWithContext(ctx, http.MethodPost, "/mcp", io.NopCloser(bytes.NewReader(body)))
		incoming.Header.Set("Content-Type", jsonType)
		r := &request{Request: incoming, share: new(g.memory.share(forBody))}
		defer r.dropBody()
		return g.check(httptest.NewRecorder(), r) == nil && !r.has("notifications/cancelled")
	}
	if !isForwarded(f.Context(), []byte(allowed)) || len(goSDKReadings([]byte(allowed))) != 1 {
		f.Fatal("an allowed call does not reach the handler")
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if !isForwarded(t.Context(), body) {
			return
		}
		for _, read := range goSDKReadings(body) {
			if isForbidden([]byte(read.arguments)) {
				t.Fatalf("the handler gets %s from %q", read.arguments, body)
			}
		}
	})
}

func TestARealClientSeesTheRefusalAndGoesOn(t *testing.T) {
	server := mcptest.NewSDK("s", disguise.Tool)
	g := newGuarded(t, server.Stateless(), nil)
	g.SetCatalog(catalogtest.WithRules(disguise.Rule).Catalog(disguise.Tool))
	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: g.url + "/mcp"}, nil)
	g.must(err)
	defer func() { _ = session.Close() }()
	for _, force := range []bool{true, false} {
		result, err := session.CallTool(
			t.Context(),
			&mcp.CallToolParams{Name: "act", Arguments: map[string]bool{"force": force}},
		)
		g.must(err)
		if result.IsError != force || (server.Runs.Load() == 0) != force {
			t.Errorf("with force %t, the result is %+v after %d runs", force, result, server.Runs.Load())
		}
	}
}
