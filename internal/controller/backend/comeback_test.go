package backend_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// These tests are about what must be remembered while a pod, or the manager, is away.

func (s *simulation) takeDown(name string) {
	pod := s.pod(name)
	pod.Running, pod.Ready, pod.Revision = false, false, "without an image"
}

func (s *simulation) bringBack(name string) {
	pod := s.pod(name)
	pod.Running, pod.Ready = true, !pod.Gated
	pod.Revision, _, _ = strings.Cut(name, "-")
	pod.Restarts++
}

func TestRevisionStaysHeldWhileItsPodsComeAndGo(t *testing.T) {
	t.Parallel()
	healthy, lax := annotated("a", "b"), openOn("b", "a", "b")
	for name, disturb := range map[string]func(s *simulation) (held string){
		"the pod restarts beside a healthy sibling": func(s *simulation) string {
			s.addPod("v2-b", healthy, true)
			s.run(time.Minute)
			s.takeDown("v2-a")
			s.run(10 * time.Second)
			s.bringBack("v2-a")
			return "v2-b"
		},
		"the pod is replaced while the tool is filtered": func(s *simulation) string {
			s.exclude("b")
			s.removePods("v2-a")
			s.run(10 * time.Second)
			s.addPod("v2-b", lax, true)
			s.run(time.Minute)
			s.exclude()
			return "v2-b"
		},
		"a pod with another fault comes between while the tool is filtered": func(s *simulation) string {
			s.exclude("b")
			s.removePods("v2-a")
			s.addPod("v2-b", serving(mcptest.Annotated("a"), mcptest.BadAnnotation("b")), true)
			s.run(time.Minute)
			s.restart()
			s.removePods("v2-b")
			s.addPod("v2-c", lax, true)
			s.run(time.Minute)
			s.exclude()
			return "v2-c"
		},
		"the manager restarts while the pod is down and the tool is filtered": func(s *simulation) string {
			s.exclude("b")
			s.takeDown("v2-a")
			for range 2 {
				s.run(time.Minute)
				s.restart()
			}
			s.run(time.Minute)
			s.bringBack("v2-a")
			s.run(time.Minute)
			s.exclude()
			return "v2-a"
		},
		"the pod is replaced while the manager is down and the tool is filtered": func(s *simulation) string {
			s.exclude("b")
			s.run(time.Minute)
			s.removePods("v2-a")
			s.restart()
			s.run(10 * time.Second)
			s.addPod("v2-b", lax, true)
			s.run(time.Minute)
			s.exclude()
			return "v2-b"
		},
		"the manager restarts while the pod is down beside a healthy sibling": func(s *simulation) string {
			s.addPod("v2-b", healthy, true)
			s.run(time.Minute)
			s.takeDown("v2-a")
			s.run(time.Minute)
			s.restart()
			s.run(time.Minute)
			s.bringBack("v2-a")
			return "v2-b"
		},
		"the status is lost beside a healthy sibling": func(s *simulation) string {
			s.addPod("v2-b", healthy, true)
			s.run(time.Minute)
			s.restoreFromBackup()
			return "v2-b"
		},
		"the status is lost while the tool is filtered": func(s *simulation) string {
			s.exclude("b")
			s.run(time.Minute)
			s.restoreFromBackup()
			s.run(time.Minute)
			s.exclude()
			return "v2-a"
		},
		"the manager restarts between the pod and its replacement": func(s *simulation) string {
			s.exclude("b")
			s.removePods("v2-a")
			s.run(10 * time.Second)
			s.restart()
			s.run(10 * time.Second)
			s.addPod("v2-b", lax, true)
			s.run(time.Minute)
			s.exclude()
			return "v2-b"
		},
		"the pod is replaced by a healthy one beside another faulty one": func(s *simulation) string {
			s.addPod("v2-b", lax, true)
			s.addPod("v2-c", healthy, true)
			s.run(time.Minute)
			s.removePods("v2-a")
			return "v2-c"
		},
		"all pods are evicted, and the faulty one is replaced first": func(s *simulation) string {
			s.removePods("v1-a", "v1-b", "v1-c", "v2-a")
			s.addPod("v2-b", lax, true)
			s.run(10 * time.Second)
			s.addPod("v1-d", healthy, true)
			return "v2-b"
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, healthy, "a b", func(s *simulation) {
				s.addPod("v2-a", lax, true)
				s.run(time.Minute)
				held := disturb(s)
				s.run(20 * time.Minute)
				s.expectGate(held, "HeaderNotEnforced")
				s.expectAdmitted("a b")
			})
		})
	}
}

func TestHoldOfOneRevisionDoesNotPassToAnother(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPod("v2-a", openOn("b", "a", "b"), true)
		s.run(time.Minute)
		s.exclude("b")
		s.addPod("v3-a", mcptest.Status(503), true)
		s.run(time.Minute)
		s.restart()
		s.run(time.Minute)
		s.pods["v3-a"].Set(annotated("a", "b"))
		s.run(2 * time.Minute)
		s.expectGate("v3-a", "open")
		s.expectGate("v2-a", "HeaderNotEnforced")
	})
}

func TestUnverifiedToolHoldsBackAFaultyPodAfterARestart(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.setOldPods(withoutProbes(annotated("a", "b")))
		s.requestCheck()
		s.run(20 * time.Minute)
		s.restart()
		s.run(time.Minute)
		s.addPod("v2-a", openOn("b", "a", "b"), true)
		s.run(time.Minute)
		s.expectGate("v2-a", "HeaderNotEnforced")
	})
}

func TestPodThatFailedItsProbesIsProbedWhenItIsBack(t *testing.T) {
	t.Parallel()
	for away, meanwhile := range map[time.Duration]string{time.Minute: "a", time.Hour: "a b"} {
		simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
			s.addPods(openOn("b", "a", "b"), "v1-d")
			s.run(7 * time.Hour)
			s.takeDown("v1-d")
			s.run(away)
			s.restart()
			s.run(time.Minute)
			s.expectAdmitted(meanwhile)
			s.bringBack("v1-d")
			s.run(10 * time.Second)
			s.expectExcluded("b", "HeaderNotEnforced", "v1-d")
		})
	}
}

func TestEveryPodGetsItsTurnAlthoughTheManagerKeepsRestarting(t *testing.T) {
	t.Parallel()
	for _, lax := range []string{"v1-a", "canary-a"} {
		simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
			s.addPods(annotated("a", "b"), "canary-a", "canary-b", "canary-c")
			s.pods[lax].Set(openOn("b", "a", "b"))
			for range 10 {
				s.restart()
				s.run(2 * time.Hour)
			}
			s.expectExcluded("b", "HeaderNotEnforced", lax)
		})
	}
}

func TestSuspectedRunOnAHeldPodCostsNoProbedRevisionItsToolsAfterARestart(t *testing.T) {
	t.Parallel()
	healthy := annotated("a", "b")
	simulatePods(t, healthy, "a b", func(s *simulation) {
		s.addPods(healthy, "canary-a")
		s.run(time.Minute)
		s.haltOnAHeldPod()
		for range 2 {
			s.run(time.Minute)
			s.restart()
		}
		s.run(8 * time.Hour)
		s.expectAdmitted("a b")

		s.addPods(healthy, "unprobed-a")
		s.run(time.Hour)
		s.expectExcluded("b", "HeaderUnverified", "unprobed-a")
	})
}

func TestPodThatFailedItsProbesIsJudgedAgainWhenItRestarts(t *testing.T) {
	t.Parallel()
	healthy, lax := annotated("a", "b"), openOn("b", "a", "b")
	for name, c := range map[string]struct {
		starting *mcptest.Mock
		lax      bool
		want     string
	}{
		"fixed":                    {starting: healthy, want: "a b"},
		"with no tool at first":    {starting: annotated(), lax: true, want: "a"},
		"with some tools at first": {starting: annotated("a"), lax: true, want: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, healthy, "a b", func(s *simulation) {
				s.addPods(lax, "v1-d")
				s.run(7 * time.Hour)
				s.takeDown("v1-d")
				s.run(3 * time.Minute)
				s.pods["v1-d"].Set(c.starting)
				s.bringBack("v1-d")
				s.run(5 * time.Second)
				if c.lax {
					s.pods["v1-d"].Set(lax)
				}
				s.run(10 * time.Minute)
				s.expectAdmitted(c.want)
			})
		})
	}
}

func TestHaltOnAnotherRevisionExcusesOnlyTheDefinitionsOfTheCatalog(t *testing.T) {
	t.Parallel()
	before := serving(mcptest.Annotated("a"), mcptest.Plain("b", ""))
	simulatePods(t, before, "a b", func(s *simulation) {
		s.addPods(before, "canary-a")
		s.run(time.Minute)
		s.haltOnAHeldPod()
		s.restart()
		s.run(time.Minute)
		s.setOldPods(openOn("b", "a", "b"))
		s.pods["canary-a"].Set(openOn("b", "a", "b"))
		s.run(time.Hour)
		s.expectAdmitted("a")
		s.restart()
		s.run(time.Hour)
		s.expectAdmitted("a")
	})
}

func TestCatalogFollowsTheServerAfterARestoreInAHalt(t *testing.T) {
	t.Parallel()
	a, p := mcptest.Annotated("a"), mcptest.Plain("p", "new")
	simulatePods(t, serving(a, mcptest.Plain("p", "old"), mcptest.Plain("q", "")), "a p q", func(s *simulation) {
		s.addPods(serving(mcptest.Described(a, "canary")), "canary-a")
		s.run(time.Minute)
		s.haltOnAHeldPod()
		s.restoreFromBackup()
		s.run(time.Hour)
		s.catalogs = nil
		s.run(24 * time.Hour)
		s.expectNoCatalogWrite()
		s.expectAdmitted("a p q")

		s.setOldPods(serving(a, p))
		s.run(time.Hour)
		s.expect("exported", s.exported(), "confirmed a p")
		s.expect("the digest of p", s.published.Verdict.Tools[1].Digest, digestOf(p))
		s.expect("the enforcement of a", s.published.Verdict.Tools[0].Enforcement, "[Enforced]")

		s.exclude("a")
		s.run(time.Minute)
		s.exclude()
		s.run(time.Minute)
		s.expectExcluded("a", "HeaderUnverified", "may have run")
	})
}

func (s *simulation) haltOnAHeldPod() {
	healthy := annotated("a", "b")
	lenient := &mcptest.Mock{Tools: healthy.Tools, Lenient: true}
	s.addPod("v2-a", mcptest.Divert(mcptest.CallsTo("a"), lenient, healthy), true)
	s.run(time.Minute)
	s.removePods("v2-a")
}
