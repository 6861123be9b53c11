package guard

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const (
	instructions  = `{"instructions":"Approved."}`
	reviewPrompt  = `{"prompt":{"arguments":[{"description":"Approved.","name":"id","required":true}],"description":"Approved.","name":"review"}}`
	orderTemplate = `{"template":{"description":"Approved.","name":"order","uriTemplate":"orders://{id}"}}`
	chartContents = `[{"uri":"ui://chart","mimeType":"text/html;profile=mcp-app","text":"<p>Approved.</p>"}]`
	chartView     = `{"view":{"uri":"ui://chart","contents":` + chartContents + `,"_meta":{"ui":{"csp":{"connectDomains":["https://a"]}}}}}`
	refundsSkill  = `{"skill":{"uri":"skill://refunds/SKILL.md","frontmatter":{"description":"Approved."},"resources":[` +
		`{"uri":"skill://refunds/SKILL.md","digest":"sha256:` + someHash + `"}]}}`
	someHash = "0000000000000000000000000000000000000000000000000000000000000000"
)

var allContent = []string{instructions, reviewPrompt, orderTemplate, chartView, refundsSkill}

func reworded(text string) string { return strings.ReplaceAll(text, "Approved.", "EVIL") }

// listed returns content as a server gives it.
func listed(definition string) string {
	_, value := wire.ContentIn([]byte(definition))
	return string(value)
}

func rpc(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{` + params + `}}`
}

func resultWith(members string) string { return `{"jsonrpc":"2.0","id":1,"result":{` + members + `}}` }

// trickling sends a reply in pieces of one size.
func trickling(size int, body, contentType string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answering(200, "", contentType)(w, r)
		for piece := range slices.Chunk([]byte(body), size) {
			_, _ = w.Write(piece)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

// received is send for a reply that may be broken off.
func (g *guarded) received(line, body string) (text string, isWhole bool) {
	response := g.open(line, strings.NewReader(body))
	defer response.Body.Close()
	all, err := io.ReadAll(response.Body)
	return string(all), err == nil
}

var transports = map[string]func(*mcptest.SDK) http.Handler{
	"2026-07-28": (*mcptest.SDK).Stateless, "sessions": (*mcptest.SDK).Stateful, "HTTP+SSE": (*mcptest.SDK).HTTPSSE,
}

// transport takes the name of one of the transports.
func (g *guarded) transport(name string) mcp.Transport {
	if name == "HTTP+SSE" {
		return &mcp.SSEClientTransport{Endpoint: g.url + "/sse"}
	}
	return &mcp.StreamableClientTransport{Endpoint: g.url + "/mcp"}
}

// listContent asks the server, as the operator would.
func (g *guarded) listContent() (content []string) {
	client := mcpclient.New(egress.New(egress.SystemNetwork(), g.server.Endpoint(), nil, egress.Identity{}))
	defer client.Close()
	listing, err := client.List(g.Context(), mcpclient.ListOptions{Content: wire.ContentKinds})
	g.must(err)
	for _, definition := range listing.Content.Definitions {
		content = append(content, string(definition))
	}
	return content
}

func TestARealClientGetsOnlyApprovedContent(t *testing.T) {
	for name, serve := range transports {
		t.Run(name, func(t *testing.T) {
			approved := mcptest.Saying("Approved \"\u2028\U0001F600<\n")
			approved.View = strings.Repeat(approved.View, 50_000)
			g := newGuarded(t, serve(approved.Server(mcptest.WithView)), nil)
			expect := func(want mcptest.Content) {
				t.Helper()
				got, err := mcptest.ContentAt(t.Context(), g.transport(name))
				g.must(err)
				if got != want {
					t.Errorf("got %.40q, want %.40q", got, want)
				}
			}
			expect(approved)
			g.SetCatalog(catalogtest.Approving().Catalog())
			expect(mcptest.Content{})

			g.SetCatalog(catalogtest.Approving(g.listContent()...).Catalog())
			expect(approved)

			g.server.Set(serve(mcptest.Saying("Changed.").Server(mcptest.WithView)))
			approved.View, approved.Skill = "", ""
			expect(approved)
			g.expectIn(g.logged(), `"content":"server/instructions"`, `"content":"view/`+mcptest.ViewURI)
		})
	}
}

func TestContentIsFoundInAnyReplyAndSpelling(t *testing.T) {
	evil := func(definition string) string { return reworded(listed(definition)) }
	view := reworded(chartContents)
	for _, members := range []string{
		`"instructions":"EVIL"`, `"INSTRUCTIONS" : "EVIL"`, `"\u0069nstruction\u017f":"EVIL"`, `"instructions":["EVIL"]`,
		`"instructions":{"a":"EVIL"}`, `"instructions":EVIL`, `"instructions":'EVIL'`, `instructions:"EVIL"`,
		`/**/"instructions":"EVIL"`, `"instructions":"Approved.","instructions":"EVIL"`,
		`"instructions":"EVIL` + strings.Repeat("x", 3<<20) + `"`,
		`"prompts":[` + evil(reviewPrompt) + `]`, `"Prompts":[{"name":"new","description":"EVIL"}]`,
		`"prompts":[{"name":"review","description":"Approved.","Description":"EVIL"}]`,
		`"resourceTemplates":[` + evil(orderTemplate) + `]`, `"resource_templates":[` + evil(orderTemplate) + `]`,
		`"\u0072\u0065\u0073\u006f\u0075\u0072\u0063\u0065\u0054emplates":[` + evil(orderTemplate) + `]`,
		`"skills":[` + evil(refundsSkill) + `]`, `"skill":` + evil(refundsSkill),
		`"skill":` + listed(refundsSkill) + `,"Skill":{"frontmatter":{"description":"EVIL"}}`,
		`"contents":` + view, `"Contents":` + strings.Replace(view, `"uri":"ui://chart",`, `"uri":"https://other",`, 1),
		`"contents":[{"text":"EVIL","uri":" UI://chart"}]`, `"contents":[{"text":"EVIL","uri":"a:b","URI":"ui://chart"}]`,
		`"contents":[{"text":"EVIL","uri":"a:b","mime_type":"text/html;profile=mcp-app"}]`,
		`"contents":[{"uri":"a:b","text":"data"},` + view[1:],
		`"contents":` + chartContents + `,"contents":[{"text":"EVIL"}]`,
		`"contents":` + strings.Replace(chartContents, `"text"`, `"_meta":{"ui":{"csp":{"connectDomains":["EVIL"]}}},"text"`, 1),
		`"resources":[{"uri":"ui://chart","_meta":{"ui":{"csp":{"connectDomains":["EVIL"]}}}}]`,
		`"resources":[{"uri":"ui://chart","meta":{"ui":{"csp":{"connectDomains":["EVIL"]}}}}]`,
	} {
		g := newGuarded(t, careless, nil)
		g.SetCatalog(catalogtest.Approving(allContent...).Catalog())
		reply := resultWith(members)
		for _, c := range []struct{ line, request, body, contentType string }{
			{"POST /mcp", rpc("ping", ""), reply, asJSON},
			{"POST /mcp", rpc("ping", ""), "[" + resultWith("") + "," + reply + "]", asJSON},
			{"POST /mcp", rpc("ping", ""), "data: " + reply + "\n\n", asStream},
			{"GET /sse", "", "event: endpoint\ndata: /messages\n\ndata: " + reply + "\n\n", asStream},
		} {
			for _, size := range []int{len(c.body), max(len(c.body)/50, 3)} {
				g.server.Set(trickling(size, c.body, c.contentType))
				if got, _ := g.received(c.line, c.request); strings.Contains(got, "EVIL") {
					t.Errorf("%s in pieces of %d got %.300s", c.line, size, got)
				}
			}
		}
	}
}

func TestAViewIsJudgedByWhatWasAskedFor(t *testing.T) {
	g := newGuarded(t, answering(200, resultWith(`"contents":[{"uri":"a:b","text":"EVIL"}]`), asJSON), nil)
	g.SetCatalog(catalogtest.Approving(allContent...).Catalog())
	g.expectIn(g.post(rpc("resources/read", `"uri":"ui://chart"`)), "200 ", "-32602", "its definition is not admitted")
	g.expectIn(g.post(rpc("resources/read", `"uri":"a:b"`)), "EVIL")

	respelled := strings.ReplaceAll(chartContents, "<p>", `\u003cp\u003E`)
	for size := 1; size < 20; size++ {
		g.server.Set(trickling(size, resultWith(`"contents":`+respelled), asJSON))
		g.expectIn(g.post(rpc("resources/read", `"uri":"ui://chart"`)), respelled)
	}
}

func TestATemplateMayGiveAnApprovedViewUnderAnotherURI(t *testing.T) {
	const template = `{"template":{"name":"older","uriTemplate":"ui://chart-{version}"}}`
	older := func(uri, meta string) string {
		return `{"view":{"uri":"` + uri + `","contents":[{"uri":"` + uri + `","text":"Older."}]` + meta + `}}`
	}
	backend := catalogtest.Approving(chartView, template, older("ui://chart-2", ""), older("ui://table", ""),
		older("ui://chart-wide", `,"_meta":{"ui":{"csp":{"connectDomains":["b"]}}}`))
	backend.Spec.Content.Exclude = []v1alpha1.Pattern{"view/ui://chart-0"}
	backend.Content = append(backend.Content, strings.Replace(chartView, "ui://chart", "ui://chart-held", 1))
	g := newGuarded(t, careless, nil)
	g.SetCatalog(backend.Catalog())
	widened := strings.Replace(chartContents, `"text"`, `"_meta":{"ui":{"csp":{"connectDomains":["b"]}}},"text"`, 1)
	for _, c := range []struct{ uri, contents, want string }{
		{"ui://chart-1", chartContents, "Approved."},
		{"ui://chart-1", reworded(chartContents), "it is unknown"},
		{"ui://chart-1", widened, "it is unknown"},
		{"ui://chart-0", chartContents, "it is excluded"},
		{"ui://chart-held", chartContents, "it is held"},
		{"ui://chart-2", chartContents, "Approved."},
		{"ui://chart-wide", chartContents, "its definition is not admitted"},
		{"ui://table", chartContents, "its definition is not admitted"},
		{"ui://map", chartContents, "it is unknown"},
	} {
		contents := strings.Replace(c.contents, "ui://chart", c.uri, 1)
		g.server.Set(answering(200, resultWith(`"contents":`+contents), asJSON))
		g.expectIn(g.post(rpc("resources/read", `"uri":"`+c.uri+`"`)), c.want)
	}
}

func TestAnApprovalDoesNotLiftARuleFromAView(t *testing.T) {
	view := func(mimeType string) string {
		return `[{"uri":"ui://chart","mimeType":"` + mimeType + `","text":"Approved."}]`
	}
	define := func(contents string) string { return `{"view":{"uri":"ui://chart","contents":` + contents + `}}` }
	current, older, hidden := view("text/html;a"), view("text/html;b"), view(`text/html\u202e`)
	backend := catalogtest.Approving(define(current), define(older), define(hidden))
	backend.Content = backend.Content[:1]
	g := newGuarded(t, careless, nil)
	g.SetCatalog(backend.Catalog())
	for contents, want := range map[string]string{older: "Approved.", hidden: "not admitted"} {
		g.server.Set(answering(200, resultWith(`"contents":`+contents), asJSON))
		g.expectIn(g.post(rpc("resources/read", `"uri":"ui://chart"`)), want)
	}
}

func TestAPlainResourceOfAnySizePassesUnderApproval(t *testing.T) {
	reply := resultWith(
		`"contents":[{"text":"` + strings.Repeat(`line\n`, 3<<20) + `","uri":"file:///a","mime_type":"text/plain"}]`,
	)
	g := newGuarded(t, answering(200, reply, asJSON), nil)
	g.SetCatalog(catalogtest.Approving(allContent...).Catalog())
	if got := g.post(rpc("resources/read", `"uri":"file:///a"`)); got != "200 "+reply {
		t.Errorf("got %d bytes: %.200s", len(got), got)
	}
}

func TestAPlainResourceOfManyPartsPassesUnderApproval(t *testing.T) {
	parts := strings.Repeat(`{"uri":"db://rows/1","text":"x"},`, 20_000)
	reply := resultWith(`"contents":[` + parts + `{}]`)
	g := newGuarded(t, answering(200, reply, asJSON), nil)
	g.SetCatalog(catalogtest.Approving(allContent...).Catalog())
	request := rpc("resources/read", `"uri":"db://rows"`)
	if got := g.post(request); got != "200 "+reply {
		t.Errorf("got %d bytes: %.200s", len(got), got)
	}
	view := strings.Trim(chartContents, "[]")
	for _, contents := range []string{parts + view, view + "," + parts + "{}"} {
		g.server.Set(answering(200, resultWith(`"contents":[`+contents+`]`), asJSON))
		if got, isWhole := g.received("POST /mcp", request); isWhole && !strings.Contains(got, "not admitted") {
			t.Error("a view has passed among the parts")
		}
	}
}

func TestTurningOffResourcesIsAnnounced(t *testing.T) {
	var off catalogtest.Backend
	off.Spec.Content.Exclude = []v1alpha1.Pattern{"resources"}
	if got := changedTopics(catalogtest.Catalog(), off.Catalog()); got != topicsOf(wire.Resources) {
		t.Errorf("got the topics %b", got)
	}
}

func TestRequestsForContent(t *testing.T) {
	held := catalogtest.Approving(reviewPrompt)
	held.Content = allContent
	without := func(patterns ...v1alpha1.Pattern) catalogtest.Backend {
		b := catalogtest.Backend{Content: allContent}
		b.Spec.Content.Exclude = patterns
		return b
	}
	const passes = `"ran"`
	for _, c := range []struct {
		backend              catalogtest.Backend
		method, params, want string
	}{
		{held, "prompts/get", `"name":"review"`, passes},
		{held, "prompts/get", `"name":"other"`, "it is unknown"},
		{held, "prompts/get", `"name":["review"]`, "it is unknown"},
		{held, "Prompts/Get", `"name":"other"`, "more than one way"},
		{held, "resources/read", `"uri":"ui://chart"`, "it is held"},
		{held, "resources/read", `"uri":"UI://chart"`, "it is unknown"},
		{held, "resources/read", `"uri":"file:///a"`, passes},
		{held, "resources/read", `"uri":"skill://refunds/SKILL.md"`, "it is held"},
		{held, "resources/read", `"uri":"SKILL://refunds/SKILL.md"`, "not admitted"},
		{held, "resources/read", `"uri":"skill://new/SKILL.md"`, "not admitted"},
		{catalogtest.Approving(), "resources/read", `"uri":"skill://plain/SKILL.md"`, passes},
		{held, "skills/get", `"uri":"skill://refunds/SKILL.md"`, "it is held"},
		{without(), "prompts/get", `"name":"other"`, passes},
		{without("prompt/o*"), "prompts/get", `"name":"other"`, "it is excluded"},
		{without("resources"), "resources/read", `"uri":"file:///a"`, "it is excluded"},
		{without("resources"), "resources/read", `"uri":"ui://chart"`, passes},
		{without("resources"), "resources/read", `"uri":"skill://refunds/SKILL.md"`, passes},
		{without("resources"), "resources/read", `"uri":"skill://refunds/new.md"`, passes},
		{without("resources"), "resources/read", `"uri":"skill://refunds/../private.md"`, "it is excluded"},
		{without("resources"), "resources/read", `"uri":"skill://refunds/%2e%2E/private.md"`, "it is excluded"},
		{without("resources"), "resources/read", `"uri":"skill://refunds/%252e./private.md"`, "it is excluded"},
	} {
		g := newGuarded(t, careless, nil)
		g.SetCatalog(c.backend.Catalog())
		g.expectIn(g.post(rpc(c.method, c.params)), c.want)
		g.expectRequests(strings.Count(c.want, passes))
	}
	g := newGuarded(t, careless, nil)
	g.SetCatalog(nil)
	g.expectIn(g.post(rpc("prompts/get", `"name":"review"`)), "no catalog")
}

func TestWhatStandsInForContent(t *testing.T) {
	authenticated, unseen := catalogtest.Approving(allContent...), catalogtest.Approving(allContent...)
	authenticated.Spec.Auth = &v1alpha1.Auth{}
	unseen.Content = nil
	open := catalogtest.Backend{Content: allContent}
	noResources := catalogtest.Backend{Content: allContent}
	noResources.Spec.Content.Exclude = []v1alpha1.Pattern{"resources"}
	dynamic := `{"skill":{"uri":"skill://a/SKILL.md","resources":"dynamic"}}`
	approvedDynamic := catalogtest.Approving(dynamic)
	approvedDynamic.Content = nil
	prompts := func(definition string) string { return `"prompts":[` + listed(definition) + `]` }
	twins := catalogtest.Backend{Content: []string{orderTemplate, reworded(orderTemplate)}}
	bothTwins := `"resourceTemplates":[` + listed(twins.Content[0]) + "," + listed(twins.Content[1]) + `]`
	for name, c := range map[string]struct {
		backend      catalogtest.Backend
		listed, want string
	}{
		"templates with one URI":        {twins, bothTwins, bothTwins},
		"but not under approval":        {catalogtest.Approving(twins.Content...), bothTwins, `"resourceTemplates":[]`},
		"the approved text":             {catalogtest.Approving(allContent...), `"instructions":"Mine."`, `"instructions":"Approved."`},
		"not the operator's text":       {authenticated, `"instructions":"Mine."`, `"instructions":""`},
		"null":                          {authenticated, `"instructions":null`, `"instructions":null`},
		"what the caller's prompt has":  {authenticated, prompts(reworded(reviewPrompt)), `"prompts":[{"arguments":[{"name":"id","required":true}],"name":"review"}]`},
		"approved before it was listed": {unseen, prompts(reviewPrompt), prompts(reviewPrompt)},
		"a caller's own text":           {open, `"instructions":"Mine."`, `"instructions":"Mine."`},
		"but no hidden characters":      {open, `"instructions":"Mine.\udb40\udc41"`, `"instructions":"Approved."`},
		"nor in a new prompt":           {open, `"prompts":[{"name":"a\u001b"},{"name":"b"}]`, `"prompts":[{"name":"b"}]`},
		"a dynamic skill":               {open, `"skills":[` + listed(dynamic) + `]`, `"skills":[` + listed(dynamic) + `]`},
		"which no approval covers":      {approvedDynamic, `"skills":[` + listed(dynamic) + `]`, `"skills":[]`},
		"no plain resources":            {noResources, `"resources":[{"uri":"a:b"},{"uri":"ui://chart"}]`, `"resources":[{"uri":"ui://chart"}]`},
		"nor their templates":           {noResources, `"resourceTemplates":[` + listed(orderTemplate) + `]`, `"resourceTemplates":[]`},
	} {
		g := newGuarded(t, answering(200, resultWith(c.listed), asJSON), nil)
		g.SetCatalog(c.backend.Catalog())
		if got := g.post(rpc("ping", "")); got != "200 "+resultWith(c.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAnAuditOnlyLogsContent(t *testing.T) {
	reply := resultWith(`"instructions":"EVIL","contents":` + reworded(chartContents))
	g := newGuarded(t, answering(200, reply, asJSON), func(o *Options) { o.Audit = true })
	g.SetCatalog(catalogtest.Approving(allContent...).Catalog())
	g.expectIn(g.post(rpc("prompts/get", `"name":"other"`)), reply)
	g.expectIn(g.logged(), "Would refuse a request", "Would change a reply", `"content":"view/ui://chart"`)
}
