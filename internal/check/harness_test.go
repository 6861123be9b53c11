package check

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// backend is a server, and how it is checked. It needs a synctest bubble, where the pace of probes costs no time.
type backend struct {
	*mcptest.Server
	t       *testing.T
	input   Input
	options Options
	last    *Result
}

func inBubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

func newBackend(t *testing.T, handler http.Handler) *backend {
	b := &backend{Server: mcptest.ServeInMemory(handler), t: t, input: Input{Spec: &v1alpha1.MCPBackendSpec{}}}
	t.Cleanup(b.Stop)
	b.input.Spec.Default()
	b.input.Client = b.client(nil)
	return b
}

func (b *backend) client(header http.Header) *mcpclient.Client {
	return mcpclient.New(egress.New(egress.Network{Dial: b.Dial}, b.Endpoint(), nil, egress.Identity{Header: header}))
}

// check returns how many tools/call requests it sent.
func (b *backend) check() int {
	b.t.Helper()
	before := len(b.Requests("tools/call"))
	var err error
	if b.last, err = Run(b.t.Context(), b.input, b.options); err != nil {
		b.t.Fatal(err)
	}
	return len(b.Requests("tools/call")) - before
}

// summary is "+admitted -excluded:Rule,Rule ?hidden !BackendRule".
func summary(result *Result) string {
	var parts []string
	describe := func(prefix string, findings []rule.Finding) {
		var rules []string
		for _, f := range findings {
			if f.Action != rule.Ignore {
				rules = append(rules, f.Rule)
			}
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
		if f.Action != rule.Ignore {
			parts = append(parts, "!"+f.Rule)
		}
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
	if got := b.last.Verdict.ByItem()[rule.ItemLabelled(tool)].Cause().Message(); !strings.Contains(got, text) {
		b.t.Errorf("%q lacks %q", got, text)
	}
}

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
