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
		"| yes | unchecked guard | 2 | 0 | 0 |",
	)

	w.expectPolicy(name, "Ready=True")
	w.policy("p", fmt.Sprintf(rule, "renamed", "!has(argument.force)"))
	w.expectPolicy(name, "Ready=False", "call rule renamed: line 1")
	w.restart()
	b.recheck()
	w.steady(answers("/gentle refuses this call"))
}
