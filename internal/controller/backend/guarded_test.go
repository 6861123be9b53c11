package backend_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func (s *simulation) setGuard(guard *v1alpha1.Guard) {
	s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Guard = guard })
	s.guardReady = metav1.Condition{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonGuardServing}
	s.run(10 * time.Second)
}

func (s *simulation) expectGuarded(names string) {
	s.Helper()
	var guarded []string
	for _, tool := range s.published.Verdict.Tools {
		if tool.Guarded() {
			guarded = append(guarded, tool.Name)
		}
	}
	s.expect("guarded", strings.Join(guarded, " "), names)
}

func (s *simulation) warnsOfAudit() bool {
	return strings.Contains(fmt.Sprint(s.object.Status.Warnings), "GuardOnlyAudits")
}

func TestAGuardKeepsTheToolsWhoseHeadersItChecks(t *testing.T) {
	t.Parallel()
	tools := []string{mcptest.Plain("a", ""), mcptest.Optional("b"), mcptest.BadAnnotation("bad")}
	for rule, server := range map[string]http.Handler{
		"HeaderNotEnforced":    &mcptest.Mock{Tools: tools, SkipParamHeaders: true},
		"OrphanHeaderAccepted": &mcptest.Mock{Tools: tools, AcceptOrphans: true},
		"HeaderUnverified":     mcptest.NewSDK("s", tools[:2]...).Stateful(),
	} {
		simulate(t, server, func(s *simulation) {
			s.settle("a")
			s.setGuard(&v1alpha1.Guard{})
			s.expectGuarded("b")
			s.expect("the status", s.object.Status.GuardedTools[0].Reason, rule)
			s.expect("Events", s.events, "[ToolGuarded b]")

			s.restart()
			s.run(time.Hour)
			s.restoreFromBackup()
			s.run(time.Hour)
			s.expectGuarded("b")
			s.expectExports()

			s.server.Set(mcptest.Status(503))
			s.setGuard(nil)
			s.expectGuarded("")
			s.expectExcluded("b", rule, "")
			s.setGuard(&v1alpha1.Guard{})
			s.expectGuarded("") // no tool is added without a check
		})
	}
}

func TestAnActionThatIsSpelledOutCountsBehindAGuard(t *testing.T) {
	t.Parallel()
	simulate(t, version("1", false, "a", "b", "c"), func(s *simulation) {
		s.object.Spec.Guard = &v1alpha1.Guard{Audit: true}
		s.object.Spec.Rules = []v1alpha1.RuleOverride{
			{Name: "HeaderNotEnforced", Action: "Warn", Tools: []v1alpha1.Pattern{"a"}},
			{Name: "HeaderNotEnforced", Action: "Exclude", Tools: []v1alpha1.Pattern{"b"}},
		}
		s.settle("a")
		s.expectGuarded("c")
		s.expect("counts", *s.object.Status.Tools,
			v1alpha1.ToolCounts{Listed: 3, Admitted: 1, Guarded: 1, Excluded: 1, Warned: 1})
		s.expect("the guard audits", s.policy().GuardAudits, true)
		s.expect("a warning says so", s.warnsOfAudit(), true)

		s.govern("rules: [{name: HeaderNotEnforced, action: Warn}]")
		s.expectGuarded("c")
		s.expect("the guard audits", s.policy().GuardAudits, false)
		s.expect("a warning says so", s.warnsOfAudit(), false)
		s.govern("rules: [{name: HeaderNotEnforced, action: Exclude}]")
		s.expectGuarded("")
		s.expectAdmitted("")
	})
}

func TestAHealthyRolloutGuardsNoTool(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.setGuard(&v1alpha1.Guard{})
		s.rollOut(delayed(300*time.Millisecond, version("2", true, "a", "b", "c")), "v1", "v2", 5*time.Second)
		s.run(time.Minute)
		s.expectExports("a b c")
		s.expect("Events", s.events, "[ToolAdded c]")
	})
}

func (s *simulation) addExport() {
	s.edit(func(spec *v1alpha1.MCPBackendSpec) {
		spec.Gateways = []v1alpha1.Gateway{{Name: "export", ToolHive: &v1alpha1.ToolHive{}}}
	})
}

func TestTheGateHoldsAPodThatNeedsAGuardWhichDoesNotCoverItsCallers(t *testing.T) {
	t.Parallel()
	for name, uncover := range map[string]func(*simulation){
		"an export":            (*simulation).addExport,
		"an audit":             func(s *simulation) { s.setGuard(&v1alpha1.Guard{Audit: true}) },
		"a guard that is down": func(s *simulation) { s.guardReady.Status = metav1.ConditionFalse },
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.setGuard(&v1alpha1.Guard{})
				uncover(s)
				s.run(time.Minute)
				s.addPod("v2-a", openOn("b", "a", "b"), true)
				s.run(time.Hour)
				s.expectGate("v2-a", "HeaderNotEnforced")
				s.expectExports()
				gates := fmt.Sprint(s.state.Wanted.Gates)
				s.expect("the gate says why", strings.Contains(gates, "The guard does not make up for that"), true)

				s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Gateways = nil })
				s.setGuard(&v1alpha1.Guard{})
				s.run(5 * time.Minute)
				s.expectGate("v2-a", "open")
				s.expectGuarded("b")
				s.expectCondition("ReplicasAgree", "False/VerdictsDiffer")

				s.removePods("v2-a")
				s.run(time.Minute)
				s.expectAdmitted("a b")
			})
		})
	}
}

func TestAPodThatIsHeldForAnExportStaysSoWhateverBecomesOfTheTool(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*simulation){
		"a filter": func(s *simulation) {
			s.exclude("b")
			s.run(time.Minute)
			s.exclude()
		},
		"old pods that drop it": func(s *simulation) {
			s.addPod("v1-d", serving(mcptest.Annotated("a")), false)
			s.removePods("v1-a", "v1-b", "v1-c")
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.addExport()
				s.setGuard(&v1alpha1.Guard{})
				s.addPod("v2-a", openOn("b", "a", "b"), true)
				s.run(time.Hour)
				disturb(s)
				s.run(time.Hour)
				s.expectGate("v2-a", "HeaderNotEnforced")
			})
		})
	}
}
