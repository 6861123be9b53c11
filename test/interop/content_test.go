//go:build interop

package interop

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// allOf returns, as JSON, all that a real client is told by a server. It reads each resource that never changes.
func allOf(t *testing.T, url string) string {
	t.Helper()
	agent, err := cluster.Connect(url)
	must(t, err)
	defer func() { _ = agent.Close() }()
	var all []any
	note := func(result any, err error) { all = append(all, result, err == nil) }
	note(agent.InitializeResult().Instructions, nil)
	note(agent.ListTools(t.Context(), nil))
	note(agent.ListPrompts(t.Context(), nil))
	note(agent.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "simple-prompt"}))
	note(agent.ListResourceTemplates(t.Context(), nil))
	for resource, err := range agent.Resources(t.Context(), nil) {
		must(t, err)
		note(resource, nil)
		note(agent.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: resource.URI}))
	}
	text, err := json.Marshal(all)
	must(t, err)
	return string(text)
}

// Not parallel, since a control plane would slow the tests that wait on paced probes.
func TestRealContentWorksWholeOnceApproved(t *testing.T) {
	c := startOperator(t)
	for name, server := range map[string]struct{ argument, sample string }{
		"everything": {"stdio", "Server Instructions"}, "basic-vanillajs": {"--stdio", "DOCTYPE"},
	} {
		t.Run(name, func(t *testing.T) {
			upstream := mcptest.Serve(bridgeTo(t, "@modelcontextprotocol/server-"+name, server.argument))
			t.Cleanup(upstream.Stop)
			u := &upgrade{T: t, cluster: c, name: name}
			guard := u.deploy(upstream.Endpoint().String())
			direct := allOf(t, upstream.Endpoint().String())
			if guarded := allOf(t, guard.URL); guarded != direct || !strings.Contains(direct, server.sample) {
				t.Errorf("got %.2000s\nand directly %.2000s", guarded, direct)
			}
		})
	}
}
