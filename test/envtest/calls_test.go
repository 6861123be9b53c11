package envtest

import (
	"fmt"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/disguise"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestAPolicysCallRuleThroughTheGuard(t *testing.T) {
	w := governedWorld(t)
	server := mcptest.NewSDK("s", disguise.Tool, mcptest.Plain("other", ""))
	b := w.backend("b", server.Stateless(), "guard: {mode: External}")
	b.expectReady()
	guard := b.guard()
	agent := w.agentOf(guard)
	answers := func(want string) func() error {
		return func() error {
			text, err := agent.Call("act", map[string]any{"force": true})
			w.must(err)
			return contains(text, want)
		}
	}
	w.await(answers("act ran"))

	const rule = "calls: [{name: %s, tools: [act], expression: %q, message: Do not force it.}]"
	name := w.policy("p", fmt.Sprintf(rule, "gentle", "!has(arguments.force)"))
	w.await(answers("/gentle refuses this call. Do not force it."))
	w.expectIn(w.kubectl("mcpadmit", "why", "b", "act"), "act is guarded", "CallRules")
	w.await(func() error { return contains(guard.Output(), `"outcome":"refused"`, `"rule":"`+name+`/gentle"`) })
	metrics, err := guard.Get("/metrics")
	w.must(err)
	w.expectIn(metrics, `outcome="ok",tool="other"} 0`, `outcome="refused",tool="act"}`)
	w.expectIn(
		w.kubectl("mcpadmit", "report", "-o", "markdown"),
		"| ` act ` | guarded | destructive, open-world |",
		name+"/gentle refuses calls of act unless !has(arguments.force)",
		"| yes | external guard (unchecked) | 2 | 0 | 0 |",
	)

	w.expectPolicy(name, "Ready=True")
	w.policy("p", fmt.Sprintf(rule, "renamed", "!has(argument.force)"))
	w.expectPolicy(name, "Ready=False", "call rule renamed: line 1")
	w.restart()
	b.recheck()
	w.steady(answers("/gentle refuses this call"))
}

func TestCallRuleValidation(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	for spec, want := range map[string]string{
		`calls: [{name: r, expression: "true"}]`:                          "only a guard enforces spec.calls",
		`guard: {}, calls: [{name: r, expression: "true", action: Warn}]`: "Unsupported value",
		`guard: {callerHeader: Authorization}`:                            "holds a credential",
		`guard: {callerHeader: Mcp-Param-Region}`:                         "holds a credential",
		`guard: {mode: External, callerHeader: X-User}`:                   "takes no other field",
	} {
		_, err := w.cluster.Apply("---\n{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPBackend, metadata: {name: b}, "+
			"spec: {url: 'http://b/mcp', "+spec+"}}", "--namespace", w.namespace)
		w.expectIn(fmt.Sprint(err), want)
	}
}
