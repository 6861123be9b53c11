package backend_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const policyCalls = `calls: [{name: short, tools: [put], expression: "size(arguments.query) < 9"}]`

func (s *simulation) setCalls(rules ...v1alpha1.CallRule) {
	s.edit(func(spec *v1alpha1.MCPBackendSpec) {
		spec.Guard, spec.Calls = &v1alpha1.Guard{Mode: v1alpha1.GuardExternal}, rules
	})
	s.run(time.Minute)
}

func onPut(name, expression string) v1alpha1.CallRule {
	return v1alpha1.CallRule{Name: name, Tools: []v1alpha1.Pattern{"put*"}, Expression: expression}
}

// expectCalls takes the tools in service with their needs, and the rules in the catalog.
func (s *simulation) expectCalls(tools, rules string) {
	s.Helper()
	var needs, published []string
	verdict := s.state.Wanted.Catalog.Verdict
	for _, tool := range verdict.Tools {
		if tool.Admitted {
			needs = append(needs, fmt.Sprint(tool.Name, tool.Needs()))
		}
	}
	for _, r := range verdict.Calls {
		published = append(published, fmt.Sprint(r.ID(), r.Except, r.Audit))
	}
	s.expect("the needs", needs, "["+tools+"]")
	s.expect("the rules", published, "["+rules+"]")
}

func (s *simulation) expectWarnings(want string) {
	s.Helper()
	var reasons []string
	for _, warning := range s.object.Status.Warnings {
		reasons = append(reasons, warning.Reason)
	}
	s.expect("the warnings", reasons, "["+want+"]")
}

func TestAPolicysCallRuleNeedsAGuard(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("get", "put"), func(s *simulation) {
		s.settle("get put")
		s.govern("mode: Audit, " + policyCalls)
		s.expectCalls("get[] put[]", "p0/short[] true")
		s.expectWarnings("PolicyAudit")

		s.govern(policyCalls)
		s.expectExcluded("put", "GuardRequired", "MCPPolicy p0")
		s.setCalls()
		s.expectCalls("get[] put[CallRules]", "p0/short[] false")
		s.expectExports("get")

		requests := s.requests()
		s.govern(policyCalls + ", exceptions: [{backend: shop/orders, tools: [put], waives: [short], reason: r}]")
		s.expectCalls("get[] put[]", "")
		s.govern(policyCalls)
		s.expectCalls("get[] put[CallRules]", "p0/short[] false")
		s.expect("requests", s.requests(), requests)
	})
}

func TestACallRuleThatDoesNotCompileNeitherOpensNorEmpties(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("get", "put"), func(s *simulation) {
		s.settle("get put")
		s.setCalls(onPut("first", "arguments.query =="))
		s.expectCalls("get[] put[]", "")
		s.expectCondition(v1alpha1.ConditionReady, "False/InvalidCallRule")

		s.setCalls(onPut("first", "arguments.query == 'a'"))
		s.expectCondition(v1alpha1.ConditionReady, "True/CatalogPublished")
		s.setCalls(onPut("renamed", "arguments.query =="))
		s.server.Set(annotated("get", "get2", "put", "put2"))
		for range 2 {
			s.run(10 * time.Minute)
			s.expectCalls("get[] get2[] put[CallRules]", "first[] false")
			s.expectExcluded("put2", "PolicyNotReady", "renamed does not compile")
			s.restart()
		}
		s.setCalls(onPut("renamed", "true"))
		s.expectCalls("get[] get2[] put[CallRules] put2[CallRules]", "renamed[] false")
	})
}

func TestACallRuleIsInForceDuringAnOutage(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("get", "put"), func(s *simulation) {
		s.settle("get put")
		s.server.Set(mcptest.Status(503))
		s.restart()
		s.setCalls(onPut("r", "false"))
		s.expectCalls("get[] put[CallRules]", "r[] false")
		s.expectExports("get")
	})
}

func TestARolloutUnderACallRuleChangesNothing(t *testing.T) {
	t.Parallel()
	simulate(t, mcptest.Status(503), func(s *simulation) {
		s.addPods(annotated("get", "put"), "v1-a")
		s.setCalls(onPut("r", "true"))
		s.edit(func(spec *v1alpha1.MCPBackendSpec) {
			spec.Rules = []v1alpha1.RuleOverride{{Name: "HeaderUnverified", Action: "Exclude"}}
		})
		s.run(10 * time.Minute)
		s.addPods(annotated("get", "put"), "v2-a")
		s.addPod("v3-a", annotated("get", "put"), true)
		s.run(10 * time.Minute)
		s.expect("the gated pod is let in", s.pod("v3-a").Ready, true)
		s.expectCalls("get[] put[CallRules]", "r[] false")
		s.expectCondition(v1alpha1.ConditionReplicasAgree, "True/AllAgree")
		s.expect("the last change", s.object.Status.RecentChanges[0].Reason, "CallRules")
		s.expect("changes", len(s.object.Status.RecentChanges), 1)
	})
}

func TestWarningsAboutCallRules(t *testing.T) {
	t.Parallel()
	dispatcher := `{"name":"put","inputSchema":{"type":"object","properties":{"tool":{},"args":{}}}}`
	simulate(t, serving(dispatcher), func(s *simulation) {
		s.settle("put")
		s.expectWarnings("DispatcherTool")
		s.setCalls(onPut("r", "'x-user' in headers && has(arguments.args.tool)"))
		s.expectWarnings("DispatcherTool")
		s.setCalls(onPut("r", "has(arguments.tool) && 'tool' in arguments && arguments.?tool.hasValue()"))
		s.expectWarnings("DispatcherTool")
		s.setCalls(onPut("r", "!has(arguments.tool_name)"))
		s.expectWarnings("CallRuleMismatch DispatcherTool")
		s.catalogs = nil
		s.restart()
		s.run(time.Hour)
		s.expectNoCatalogWrite()
		s.setCalls(onPut("r", "arguments.tool == 'get'"))
		s.expectWarnings("")
		s.setCalls(v1alpha1.CallRule{Name: "r", Tools: []v1alpha1.Pattern{"pu"}, Expression: "true"})
		s.expectWarnings("CallRuleMismatch DispatcherTool")
	})
	several := `{"name":"put","inputSchema":{"type":"object","properties":{"calls":{"items":{"$ref":"#/$defs/call"}}},` +
		`"$defs":{"call":{"properties":{"tool":{},"args":{}}}}}}`
	simulate(t, serving(several), func(s *simulation) {
		s.settle("put")
		s.setCalls(onPut("r", "size(arguments.calls) < 5 && 'tool' in headers"))
		s.expectWarnings("DispatcherTool")
		s.setCalls(onPut("r", "arguments.calls.all(call, call.tool == 'get')"))
		s.expectWarnings("")
	})
	pair := `{"properties":{"tool":{},"args":{}}}`
	inTurn := `{"name":"put","inputSchema":{"type":"object","properties":{"first":` + pair + `,"then":` + pair + `}}}`
	simulate(t, serving(inTurn), func(s *simulation) {
		s.settle("put")
		s.setCalls(onPut("r", "arguments.first.tool == 'get'"))
		s.expectWarnings("DispatcherTool")
	})
}
