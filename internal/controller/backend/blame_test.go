package backend_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// These tests are about pods of one revision that do not behave alike.

func TestToolIsReadmittedOnlyOnceEveryPodHasPassedIt(t *testing.T) {
	t.Parallel()
	healthy := serving(mcptest.Annotated("a"), mcptest.Optional("b"))
	for name, lax := range map[string]*mcptest.Mock{
		"a header that differs":     {Tools: healthy.Tools, SkipParamHeaders: true},
		"a header with no argument": {Tools: healthy.Tools, AcceptOrphans: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, healthy, "a b", func(s *simulation) {
				s.setOldPods(lax)
				s.run(7 * time.Hour)
				s.catalogs = nil
				for i, old := range []string{"v1-c", "v1-b", "v1-a"} {
					s.expect("catalogs that admit b", slices.Contains(s.catalogs, "a b"), false)
					s.addPods(healthy, fmt.Sprint("v1-", i))
					s.removePods(old)
					s.run(time.Minute)
					s.restoreFromBackup()
					s.run(time.Minute)
				}
				s.expectAdmitted("a b")
			})
		})
	}
}

func TestPodsThatAllFailCostNoMoreProbesThanOne(t *testing.T) {
	t.Parallel()
	simulatePods(t, openOn("b", "a", "b"), "a", func(s *simulation) {
		calls := s.requestsTo("v1", "tools/call")
		s.addPods(openOn("b", "a", "b"), "v1-d")
		s.run(time.Hour)
		s.restart()
		s.run(time.Hour)
		s.expect("calls", s.requestsTo("v1", "tools/call"), calls)
	})
}

func TestPodThatCannotBeProbedKeepsOutOnlyWhatItHasYetToPass(t *testing.T) {
	t.Parallel()
	healthy := annotated("a", "b")
	simulatePods(t, openOn("b", "a", "b"), "a", func(s *simulation) {
		s.setOldPods(healthy)
		s.pods["v1-a"].Set(withoutProbes(healthy))
		s.requestCheck()
		s.run(2 * time.Hour)
		s.expectExports()
		s.expectExcluded("b", "HeaderNotEnforced", "pod v1-a has not passed")
		s.pods["v1-a"].Set(healthy)
		s.run(21 * time.Minute)
		s.expectExports("a b")
	})
}

func TestPodsThatFailDifferentToolsSettle(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b", "c"), "a b c", func(s *simulation) {
		s.pods["v1-a"].Set(openOn("a", "a", "b", "c"))
		s.pods["v1-b"].Set(openOn("b", "a", "b", "c"))
		s.run(13 * time.Hour)
		s.expectExports("a c", "c")
		calls, writes := s.requestsTo("v1", "tools/call"), s.api.version
		s.run(4 * time.Hour)
		s.expect("calls between rounds", s.requestsTo("v1", "tools/call"), calls)
		s.expect("writes between rounds", s.api.version, writes)
		s.run(24 * time.Hour)
		s.expectExports("a c", "c")
	})
}

func TestToolThatAllPodsFailDoesNotStopTheTurns(t *testing.T) {
	t.Parallel()
	simulatePods(t, openOn("b", "a", "b"), "a", func(s *simulation) {
		s.run(25 * time.Hour)
		s.expectNoCatalogWrite()
		s.addPods(&mcptest.Mock{Tools: annotated("a", "b").Tools, SkipParamHeaders: true}, "v1-d")
		s.run(6 * time.Hour)
		s.expectExcluded("a", "HeaderNotEnforced", "")
	})
}

func TestBlameEndsWithItsCause(t *testing.T) {
	t.Parallel()
	for name, fix := range map[string]func(s *simulation){
		"the annotation is removed": func(s *simulation) {
			s.setOldPods(serving(mcptest.Annotated("a"), mcptest.Plain("b", "")))
			s.restart()
		},
		"the rule is set to Warn": func(s *simulation) {
			s.edit(func(spec *v1alpha1.MCPBackendSpec) {
				spec.Rules = []v1alpha1.RuleOverride{{Name: "HeaderNotEnforced", Action: "Warn"}}
			})
		},
		"the pod keeps crashing and the manager keeps restarting": func(s *simulation) {
			s.pods["v1-a"].Set(mcptest.Status(503))
			for range 3 {
				s.bringBack("v1-a")
				s.run(20 * time.Second)
				s.takeDown("v1-a")
				s.run(5 * time.Minute)
				s.restart()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, openOn("b", "a", "b"), "a", func(s *simulation) {
				s.setOldPods(annotated("a", "b"))
				s.takeDown("v1-a")
				s.requestCheck()
				s.run(time.Minute)
				s.expectAdmitted("a")
				fix(s)
				s.run(time.Minute)
				s.expectAdmitted("a b")
			})
		})
	}
}

func TestToolThatComesBackIsStillFailedByItsPod(t *testing.T) {
	t.Parallel()
	lax := openOn("b", "a", "b")
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPods(lax, "v1-d")
		s.run(7 * time.Hour)
		s.setOldPods(annotated("a"))
		s.run(7 * time.Hour)
		s.setOldPods(annotated("a", "b"))
		s.pods["v1-d"].Set(withoutProbes(lax))
		s.run(time.Hour)
		s.expectExports("a")
	})
}

func TestSiblingsAreProbedOnlyForTheToolThatFailed(t *testing.T) {
	t.Parallel()
	names := numbered(10)
	simulatePods(t, annotated(names...), strings.Join(names, " "), func(s *simulation) {
		s.addPods(openOn("t009", names...), "v1-d")
		s.requestCheck()
		s.run(20 * time.Minute)
		calls := s.pods["v1-a"].CallsTo("t000")
		s.removePods("v1-d")
		s.run(time.Minute)
		s.expectAdmitted(strings.Join(names, " "))
		s.expect("calls to the failed tool", s.pods["v1-a"].CallsTo("t009") > 0, true)
		s.expect("calls to another", s.pods["v1-a"].CallsTo("t000"), calls)
	})
}

func TestHealthySiblingWaitsForAPodThatWasHeldForItsList(t *testing.T) {
	t.Parallel()
	healthy, faulty := annotated("a", "b"), serving(mcptest.Annotated("a"), mcptest.BadAnnotation("b"))
	for name, disturb := range map[string]func(s *simulation){
		"one stray reply": func(s *simulation) {
			s.pods["v2-a"].Set(mcptest.Divert(nth(1), mcptest.Status(503), faulty))
		},
		"a restart of both the pod and the manager": func(s *simulation) {
			s.takeDown("v2-a")
			s.restart()
			s.run(time.Minute)
			s.pods["v2-a"].Set(mcptest.Divert(until(time.Now().Add(10*time.Second)), annotated("a"), faulty))
			s.bringBack("v2-a")
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, healthy, "a b", func(s *simulation) {
				s.addPod("v2-a", faulty, true)
				s.run(time.Minute)
				s.addPod("v2-b", healthy, true)
				s.run(time.Minute)
				disturb(s)
				s.run(10 * time.Minute)
				s.expectGate("v2-b", "InvalidHeaderName")
				s.removePods("v2-a")
				s.run(time.Second)
				s.expectGate("v2-b", "open")
			})
		})
	}
}

func TestEditedRecordOpensNoGate(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"NotApproved", "SensitiveHeader", "NoSuchRule"} {
		simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
			s.addPod("v2-a", withoutProbes(annotated("a", "b")), true)
			s.run(time.Minute)
			record := s.record()
			record.Pods.Groups[0].Suspected = map[rule.Item][]string{rule.ItemLabelled("b"): {name}}
			record.Pods.Held["v2"] = []review.HeldTool{
				{Name: "b", Digest: digestOf(mcptest.Annotated("b")), Rule: name},
			}
			s.api.configMaps[review.ConfigMapName(orders.Name)].BinaryData = record.Payload().BinaryData
			s.restart()
			s.run(time.Minute)
			s.expectGate("v2-a", "HeaderUnverified")
		})
	}
}

func TestPodThatFailsOneToolStillGetsItsTurnForTheOthers(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPods(openOn("b", "a", "b"), "v1-d")
		s.run(7 * time.Hour)
		s.pods["v1-d"].Set(&mcptest.Mock{Tools: annotated("a", "b").Tools, SkipParamHeaders: true})
		s.run(24 * time.Hour)
		s.expectExports("a", "")
	})
}

func TestPodsThatFailOnlyWhileStartingCostMinutes(t *testing.T) {
	t.Parallel()
	healthy := serving(mcptest.Annotated("a"), mcptest.Optional("b"))
	for _, starting := range []*mcptest.Mock{
		{Tools: healthy.Tools, SkipParamHeaders: true}, {Tools: healthy.Tools, AcceptOrphans: true},
	} {
		for _, gap := range []time.Duration{30 * time.Second, time.Minute, 110 * time.Second} {
			simulatePods(t, healthy, "a b", func(s *simulation) {
				for i := range 6 {
					warmsUp := mcptest.Divert(until(time.Now().Add(20*time.Second)), starting, healthy)
					s.addPods(warmsUp, fmt.Sprint("v2-", i))
					s.run(gap)
				}
				s.run(5 * time.Minute)
				s.expectAdmitted("a b")
			})
		}
	}
}

func TestQuarantineLiftsNoBlame(t *testing.T) {
	t.Parallel()
	healthy := annotated("a", "b")
	simulatePods(t, healthy, "a b", func(s *simulation) {
		s.addPod("v2-a", openOn("b", "a", "b"), true)
		s.run(time.Minute)
		s.addPod("v2-b", healthy, true)
		s.run(time.Hour)
		s.pods["v2-a"].Set(mcptest.Divert(mcptest.CallsTo("b"), mcptest.Status(500), healthy))
		s.run(7 * time.Hour)
		s.expect("quarantined tools", len(s.object.Status.Probe.Quarantined), 1)
		s.expectGate("v2-b", "HeaderNotEnforced")
		s.expectExports()
	})
}

func TestFailureStaysWithEachPodThatHadIt(t *testing.T) {
	t.Parallel()
	lax := openOn("b", "a", "b")
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPods(lax, "v1-d", "v1-e")
		s.run(13 * time.Hour)
		s.removePods("v1-e")
		s.takeDown("v1-d")
		s.run(20 * time.Minute)
		s.pods["v1-d"].Set(withoutProbes(lax))
		s.bringBack("v1-d")
		s.run(time.Second)
		s.expectExports("a", "a b", "a")
	})
}

func TestFailedPodIsProbedWhenItIsReadyAgainWithoutARestart(t *testing.T) {
	t.Parallel()
	for _, away := range []time.Duration{10 * time.Second, 2 * time.Minute} {
		simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
			s.addPods(openOn("b", "a", "b"), "v1-d")
			s.run(7 * time.Hour)
			s.takeDown("v1-d")
			s.run(away)
			s.pods["v1-d"].Set(annotated("a", "b"))
			s.bringBack("v1-d")
			s.pod("v1-d").Restarts = 0
			s.run(time.Minute)
			s.expectExports("a", "a b")
		})
	}
}

func TestOutageOfAllPodsClearsNone(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPods(openOn("b", "a", "b"), "v1-d")
		s.run(7 * time.Hour)
		names := []string{"v1-a", "v1-b", "v1-c", "v1-d"}
		for _, name := range names {
			s.takeDown(name)
		}
		s.run(time.Hour)
		for _, name := range names {
			s.bringBack(name)
			s.run(10 * time.Second)
		}
		s.expectExports("a")
	})
}

func TestFailedPodInACrashLoopKeepsTheBlameAndCostsNoCatalogWrite(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPods(openOn("b", "a", "b"), "v1-d")
		s.run(7 * time.Hour)
		s.catalogs = nil
		for range 12 {
			s.takeDown("v1-d")
			s.run(5 * time.Minute)
			s.expectExcluded("b", "HeaderNotEnforced", "Pod v1-d:")
			s.bringBack("v1-d")
			s.run(40 * time.Second)
		}
		s.expectNoCatalogWrite()
	})
}
