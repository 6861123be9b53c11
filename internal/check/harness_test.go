package check

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// backend checks one server again and again, carrying memory over as the operator does.
type backend struct {
	*mcptest.Server
	t     *testing.T
	input Input
	last  *Result
}

func newBackend(t *testing.T, handler http.Handler) *backend {
	b := &backend{t: t, input: Input{Spec: &v1alpha1.MCPBackendSpec{}, Generation: 1}}
	b.input.Spec.Default()
	b.moveTo(handler)
	return b
}

func (b *backend) moveTo(handler http.Handler) {
	b.Server = mcptest.Serve(handler)
	b.t.Cleanup(b.Stop)
	b.input.Client = b.client(nil)
}

func (b *backend) client(header http.Header) *mcpclient.Client {
	return mcpclient.New(egress.New(egress.SystemNetwork(), b.Endpoint(), nil, egress.Identity{Header: header}))
}

// check returns how many tools/call requests it sent.
func (b *backend) check() int {
	b.t.Helper()
	before := len(b.Requests("tools/call"))
	result, err := Run(b.t.Context(), b.input)
	if err != nil {
		b.t.Fatal(err)
	}
	b.last = result
	b.input.Previous = Previous{Cache: result.Cache, Verdict: result.Verdict, Memory: result.Probe.Memory, Probe: result.Probe.Status}
	return len(b.Requests("tools/call")) - before
}

// summary is "+admitted -excluded:Rule,Rule ?hidden !BackendRule".
func summary(result *Result) string {
	var parts []string
	describe := func(prefix string, findings []rule.Finding) {
		var rules []string
		for _, f := range findings {
			rules = append(rules, f.Rule)
		}
		parts = append(parts, strings.TrimSuffix(prefix+":"+strings.Join(slices.Compact(rules), ","), ":"))
	}
	for _, tool := range result.Verdict.Tools {
		describe(map[bool]string{true: "+", false: "-"}[tool.Admitted]+tool.Name, tool.Findings)
	}
	for _, tool := range result.Verdict.Hidden {
		describe("?"+tool.Name, tool.Findings)
	}
	for _, f := range result.Verdict.Findings {
		parts = append(parts, "!"+f.Rule)
	}
	return strings.Join(parts, " ")
}

// expect checks, compares the summary, and returns how many tools/call requests were sent.
func (b *backend) expect(want string) int {
	b.t.Helper()
	calls := b.check()
	if got := summary(b.last); got != want {
		b.t.Fatalf("\n got %s\nwant %s\n%+v", got, want, b.last.Verdict)
	}
	return calls
}

func (b *backend) expectMessage(tool, text string) {
	b.t.Helper()
	if got := b.last.Verdict.ByLabel()[tool].Cause().Message(); !strings.Contains(got, text) {
		b.t.Errorf("%q lacks %q", got, text)
	}
}

func readOnly(definition string) string {
	return strings.Replace(definition, `{`, `{"annotations":{"readOnlyHint":true},`, 1)
}

func callsTo(tool string) func(mcptest.Request) bool {
	return func(r mcptest.Request) bool { return r.Params.Name == tool }
}

func isCall(r mcptest.Request) bool { return r.Method == "tools/call" }

func expectRuns(t *testing.T, want int64, mocks ...*mcptest.Mock) {
	t.Helper()
	var runs int64
	for _, mock := range mocks {
		runs += mock.Runs.Load()
	}
	if runs != want {
		t.Errorf("handlers ran %d times, want %d", runs, want)
	}
}
