package backend_test

import (
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// Two definitions of one tool. The catalog can hold only one of them.
var (
	reading  = mcptest.ReadOnly(mcptest.Plain("a", ""))
	deleting = mcptest.Plain("a", "deletes")
)

func TestStricterPolicyJudgesTheDefinitionsOfAllPods(t *testing.T) {
	for name, tighten := range map[string]func(*simulation){
		"a validation":           func(s *simulation) { s.govern(readOnlyOnly) },
		"the backend's own spec": func(s *simulation) { s.approve(reading) },
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, serving(reading), "a", func(s *simulation) {
				s.addPods(serving(deleting), "v2-a")
				s.settle("a")
				s.setSuspend(true)
				tighten(s)
				s.expectAdmitted("")
			})
		})
	}
}

func TestDeniedToolStaysOutWhileItsPodCannotBeHeard(t *testing.T) {
	for name, trouble := range map[string]func(*simulation){
		"the manager restarts": func(s *simulation) { s.pods["canary-x"].Set(mcptest.Status(502)); s.restart() },
		"the pod restarts": func(s *simulation) {
			s.pods["canary-x"].Set(annotated())
			s.pod("canary-x").Restarts++
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, serving(reading), "a", func(s *simulation) {
				s.govern(readOnlyOnly)
				s.addPods(serving(deleting), "canary-x")
				s.settle("")
				trouble(s)
				s.run(20 * time.Second)
				s.expectExports()
			})
		})
	}
}

func TestBrokenPolicyKeepsAToolWithTwoDefinitions(t *testing.T) {
	simulatePods(t, serving(reading), "a", func(s *simulation) {
		s.addPods(serving(deleting), "canary-x")
		s.settle("a")
		s.govern(validating("typo"))
		s.run(time.Hour)
		s.expectExports()
	})
}

func TestRollbackAfterAPolicyEditBringsTheToolBack(t *testing.T) {
	simulatePods(t, serving(reading), "a", func(s *simulation) {
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Interval.Duration = 6 * time.Hour })
		s.govern(readOnlyOnly)
		s.addPods(serving(deleting), "canary-x")
		s.settle("")
		s.govern(validating("hints.readOnly && tool.name != 'x'"))
		s.removePods("canary-x")
		s.run(time.Minute)
		s.expectAdmitted("a")
	})
}
