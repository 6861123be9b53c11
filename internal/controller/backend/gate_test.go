package backend_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func digestOf(definition string) string {
	digest, _ := catalog.Digest([]byte(definition))
	return digest
}

// approve requires approval, and adds these definitions.
func (s *simulation) approve(definitions ...string) {
	s.edit(func(spec *v1alpha1.MCPBackendSpec) {
		if spec.Approval.Digests == nil {
			spec.Approval = v1alpha1.Approval{Required: true, Digests: map[string]v1alpha1.DigestList{}}
		}
		for _, definition := range definitions {
			name := wire.NameOf([]byte(definition))
			spec.Approval.Digests[name] = append(spec.Approval.Digests[name], v1alpha1.Digest(digestOf(definition)))
		}
	})
	s.run(time.Second)
}

func TestGateHoldsOnlyAPodThatWouldCostATool(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		pod  http.Handler
		want string
	}{
		"the same tools":     {annotated("a", "b"), "open"},
		"a new, faulty tool": {openOn("new", "a", "b", "new"), "open"},
		"an open tool":       {openOn("b", "a", "b"), "HeaderNotEnforced"},
		"a static fault":     {serving(mcptest.Annotated("a"), mcptest.BadAnnotation("b")), "InvalidHeaderName"},
		"an older protocol": {
			mcptest.NewSDK("s", mcptest.Annotated("a"), mcptest.Annotated("b")).Stateful(), "HeaderUnverified",
		},
		"probes that fail": {
			withoutProbes(annotated("a", "b")), "HeaderUnverified",
		},
		"a listing that does": {mcptest.Status(500), "ServerError"},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.addPod("v2-a", c.pod, true)
				s.run(10 * time.Second)
				s.expectGate("v2-a", c.want)
				s.restart()
				s.run(time.Hour)
				s.expectGate("v2-a", c.want)
				s.expectExports()
				if c.want != "open" {
					s.expectNoCatalogWrite()
					s.expect("gated", s.object.Status.Replicas.Gated, 1)
					s.expectCondition("ReplicasAgree", "True/AllAgree")
					s.expectCondition("HeadersEnforced", "True/AllEnforced")
				}
			})
		})
	}
}

func TestApprovalLetsARolloutGoOnWithNoGap(t *testing.T) {
	t.Parallel()
	before, after := mcptest.Annotated("a"), mcptest.Described(mcptest.Annotated("a"), "new")
	simulatePods(t, serving(before), "a", func(s *simulation) {
		s.approve(before)
		s.addPod("v2-a", serving(after), true)
		s.run(time.Hour)
		s.expectGate("v2-a", "NotApproved")
		gated := s.object.Status.Replicas.GatedTools[0]
		s.expect("the status", []any{gated.Pod, gated.Name, gated.Digest}, []any{"v2-a", "a", digestOf(after)})
		record := s.record()
		s.expect("the definition is kept for review",
			record.PendingOf(&rule.Tool{Digest: digestOf(after)}) != nil, true)

		s.approve(after)
		s.run(5 * time.Second)
		s.expectGate("v2-a", "open")
		s.removePods("v1-a", "v1-b", "v1-c")
		s.run(time.Second)
		s.expectExports()
		s.expect("digest", s.published.Verdict.Tools[0].Digest, digestOf(after))
		s.expect("gated tools", len(s.object.Status.Replicas.GatedTools), 0)
	})
}

func TestGateWaitsForAPodThatMayStillBeStarting(t *testing.T) {
	t.Parallel()
	for want, later := range map[string]http.Handler{
		"open": annotated("a"), "HeaderNotEnforced": openOn("b", "a", "b"),
	} {
		simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
			s.addPod("v2-a", annotated("a"), true)
			s.run(20 * time.Second)
			s.expectGate("v2-a", "Checking")
			s.pods["v2-a"].Set(later)
			s.run(15 * time.Second)
			s.expectGate("v2-a", want)
		})
	}
}

func TestGateCausesNoOutage(t *testing.T) {
	t.Parallel()
	lax := openOn("b", "a", "b")
	for want, arrange := range map[string]func(*simulation){
		"NoOtherPodReady v2-a to a": func(s *simulation) { s.removePods("v1-a", "v1-b", "v1-c") },
		"RevisionServes v2-a to a":  func(s *simulation) { s.addPods(lax, "v2-ready") },
		"Suspended v2-a to a b": func(s *simulation) {
			s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Suspend = true })
		},
		"NoOtherPodReady v2-a to a b": func(s *simulation) {
			s.removePods("v1-a", "v1-b", "v1-c")
			s.pods["v2-a"].Set(mcptest.Status(500))
		},
	} {
		for _, wasHeld := range []bool{false, true} {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.addPod("v2-a", lax, true)
				if wasHeld {
					s.run(time.Minute)
					s.expectGate("v2-a", "HeaderNotEnforced")
					s.pod("v2-a").Restarts++
				}
				arrange(s)
				s.run(5 * time.Second)
				if wasHeld && strings.HasPrefix(want, "NoOtherPodReady") {
					s.expect("it waits for the old pods to come back", s.pod("v2-a").Gated, true)
					s.run(5 * time.Minute)
				}
				// What a held pod has shown counts as soon as it is let in, even if it no longer answers.
				want := want
				if wasHeld && want == "NoOtherPodReady v2-a to a b" {
					want = "NoOtherPodReady v2-a to a"
				}
				s.expect(want, slices.Contains(s.events, want), true)
			})
		}
	}
}

func TestFirstPodsOfANewBackendAreLetIn(t *testing.T) {
	t.Parallel()
	simulate(t, mcptest.Status(503), func(s *simulation) {
		s.addPod("v1-a", annotated("a"), true)
		s.addPod("v1-b", annotated("a"), true)
		s.run(5 * time.Second)
		s.expectGate("v1-b", "open")
		s.expect("both are let in to a catalog that has the tool", s.events,
			"[NoOtherPodReady v1-a to a NoOtherPodReady v1-b to a]")
	})
}

func TestGateHoldsARevisionWhosePodsStartOneByOne(t *testing.T) {
	t.Parallel()
	for _, startUp := range []time.Duration{20 * time.Second, 29 * time.Second} {
		simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
			for _, name := range []string{"v2-a", "v2-b"} {
				s.addPod(name,
					mcptest.Divert(until(time.Now().Add(startUp)), annotated("a"), openOn("b", "a", "b")), true)
				s.run(15 * time.Second)
			}
			s.run(10 * time.Minute)
			s.expectGate("v2-a", "HeaderNotEnforced")
			s.expectGate("v2-b", "HeaderNotEnforced")
		})
	}
}

func TestGateOpensForARestlessPodThatDropsATool(t *testing.T) {
	t.Parallel()
	simulatePods(t, plain("a", "b"), "a b", func(s *simulation) {
		s.addPod("v2-a", timestamped("a"), true)
		s.run(35 * time.Second)
		s.expectGate("v2-a", "open")
	})
}

func TestTroubleOfTheOldPodsOpensNoGate(t *testing.T) {
	t.Parallel()
	setOld := func(s *simulation, handler http.Handler) {
		for _, name := range []string{"v1-a", "v1-b", "v1-c"} {
			s.pods[name].Set(handler)
		}
	}
	for name, trouble := range map[string]func(*simulation){
		"their catalog expires": func(s *simulation) {
			s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.StaleAfter = &metav1.Duration{Duration: time.Minute} })
			setOld(s, mcptest.Status(503))
		},
		"they are unready for a moment": func(s *simulation) {
			s.pod("v2-a").Restarts++
			s.removePods("v3-a")
			for _, isReady := range []bool{false, true} {
				for _, name := range []string{"v1-a", "v1-b", "v1-c"} {
					s.pod(name).Ready = isReady
				}
				s.step()
			}
		},
		"the URL is the first to answer after an outage": func(s *simulation) {
			setOld(s, mcptest.Status(503))
			s.run(7 * time.Minute)
			s.server.Set(annotated("a", "b"))
			// The pods answer slowly, so that the URL's listing ends first.
			setOld(s, delayed(10*time.Second, annotated("a", "b")))
			s.requestCheck()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.addPod("v2-a", openOn("b", "a", "b"), true)
				s.addPod("v3-a", mcptest.Status(500), true)
				s.run(time.Minute)
				trouble(s)
				s.run(20 * time.Minute)
				s.expectGate("v2-a", "HeaderNotEnforced")
				s.expect("a pod was let in",
					slices.ContainsFunc(s.service.Pods[3:], func(pod backend.Pod) bool { return pod.Ready }), false)
			})
		})
	}
}

func TestSignOnAGatedPodOutlastsARestore(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		runs := &mcptest.Mock{Tools: annotated("a").Tools, Lenient: true}
		s.addPod("v2-a", mcptest.Divert(mcptest.CallsTo("a"), runs, annotated("a")), true)
		s.run(20 * time.Second)
		s.restoreFromBackup()
		s.run(time.Minute)
		s.expect("runs", runs.Runs.Load(), 1)
	})
}

func (s *simulation) setOldPods(handler http.Handler) {
	for name, server := range s.pods {
		if strings.HasPrefix(name, "v1") {
			server.Set(handler)
		}
	}
}

func (s *simulation) exclude(patterns ...v1alpha1.Pattern) {
	s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Tools.Exclude = patterns })
}

func TestHeldGateOpensOnlyWhenItsOwnFindingIsGone(t *testing.T) {
	t.Parallel()
	healthy := annotated("a", "b")
	for name, takeToolAway := range map[string]func(*simulation){
		"the old pods fail their probes": func(s *simulation) {
			s.setOldPods(withoutProbes(healthy))
			s.requestCheck()
		},
		"it is filtered":       func(s *simulation) { s.exclude("b") },
		"a policy bans it":     func(s *simulation) { s.govern(validating("tool.name != 'b'")) },
		"a canary fails it":    func(s *simulation) { s.addPods(openOn("b", "a", "b"), "canary-x") },
		"the old pods drop it": func(s *simulation) { s.setOldPods(annotated("a")) },
	} {
		for _, restarts := range []bool{false, true} {
			t.Run(fmt.Sprint(name, restarts), func(t *testing.T) {
				simulatePods(t, healthy, "a b", func(s *simulation) {
					s.addPod("v2-a", openOn("b", "a", "b"), true)
					s.run(time.Minute)
					takeToolAway(s)
					s.run(20 * time.Minute)
					s.expect("b is admitted", strings.Contains(s.admitted(), "b"), false)
					if restarts {
						s.restart()
						s.pod("v2-a").Restarts++
					}
					s.addPod("v2-b", openOn("b", "a", "b"), true)
					s.run(time.Minute)

					s.setOldPods(healthy)
					s.removePods("canary-x")
					s.exclude()
					s.govern()
					s.run(10 * time.Minute)
					s.expectGate("v2-a", "HeaderNotEnforced")
					s.expectGate("v2-b", "HeaderNotEnforced")
					s.expectAdmitted("a b")
				})
			})
		}
	}
}

func TestFilteredToolIsJudgedByTheDefinitionOfTheReplacement(t *testing.T) {
	t.Parallel()
	invalid := serving(mcptest.Annotated("a"), mcptest.BadAnnotation("b"))
	withoutHeader := serving(mcptest.Annotated("a"), mcptest.Plain("b", ""))
	for name, c := range map[string]struct {
		held, replacement http.Handler
		want              string
	}{
		"the annotation is mended":  {invalid, annotated("a", "b"), "open"},
		"the annotation is removed": {openOn("b", "a", "b"), withoutHeader, "open"},
		"the annotation stays":      {invalid, invalid, "InvalidHeaderName"},
		"only a probe could tell":   {openOn("b", "a", "b"), annotated("a", "b"), "HeaderNotEnforced"},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.addPod("v2-a", c.held, true)
				s.run(time.Minute)
				s.exclude("b")
				s.removePods("v2-a")
				s.addPod("v2-b", c.replacement, true)
				s.run(time.Minute)
				s.expectGate("v2-b", c.want)
				s.expect("calls to the filtered tool", s.pods["v2-b"].CallsTo("b"), 0)
			})
		})
	}
}

func TestOverrideOpensAHeldGateEvenIfTheToolIsFiltered(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPod("v2-a", openOn("b", "a", "b"), true)
		s.run(time.Minute)
		s.exclude("b")
		s.run(time.Minute)
		s.edit(func(spec *v1alpha1.MCPBackendSpec) {
			spec.Rules = []v1alpha1.RuleOverride{{Name: "HeaderNotEnforced", Action: "Warn"}}
		})
		s.run(time.Minute)
		s.expectGate("v2-a", "open")
	})
}

func TestPodThatComesWhileAToolIsUnverifiedIsHeldForAFault(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.setOldPods(withoutProbes(annotated("a", "b")))
		s.requestCheck()
		s.run(20 * time.Minute)
		s.addPod("v2-a", openOn("b", "a", "b"), true)
		s.addPod("v3-a", annotated("a", "b"), true)
		s.run(time.Minute)
		s.expectGate("v2-a", "HeaderNotEnforced")
		s.expectGate("v3-a", "open")
	})
}

func TestGateStaysShutWhileTheOnlyOldPodMayComeBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ goDown, comeBack func(*simulation) }{
		"a restart": {
			func(s *simulation) { s.pod("v1-a").Running, s.pod("v1-a").Ready = false, false },
			func(s *simulation) { s.pod("v1-a").Running, s.pod("v1-a").Ready = true, true },
		},
		"an eviction": {
			func(s *simulation) { s.removePods("v1-a") },
			func(s *simulation) { s.addPod("v1-d", annotated("a", "b"), true) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.removePods("v1-b", "v1-c")
				s.addPod("v2-a", openOn("b", "a", "b"), true)
				s.run(time.Minute)
				c.goDown(s)
				s.run(time.Minute)
				s.restart()
				s.run(3 * time.Minute)
				c.comeBack(s)
				s.run(time.Hour)
				s.expectGate("v2-a", "HeaderNotEnforced")
				s.expectCondition("Ready", "True/CatalogPublished")
				s.expectExports()
			})
		})
	}
}

func TestGateLetsInAFixWhileTheOldPodCrashes(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		s.removePods("v1-b", "v1-c")
		s.pod("v1-a").Running, s.pod("v1-a").Ready = false, false
		s.addPod("v2-a", annotated("a"), true)
		s.run(5 * time.Second)
		s.expectGate("v2-a", "open")
	})
}

func TestSuspectedRunOnAHeldPodCostsTheProvenRevisionNothing(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]http.Handler{
		"a result":     &mcptest.Mock{Tools: optional("a").Tools, Lenient: true},
		"a quarantine": mcptest.Status(500),
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, optional("a", "b"), "a b", func(s *simulation) {
				s.addPod("v2-a", mcptest.Divert(mcptest.CallsTo("a"), handler, optional("a", "b")), true)
				s.run(time.Minute)
				s.removePods("v2-a")
				calls := s.pods["v1-a"].CallsTo("a") + s.pods["v1-b"].CallsTo("a") + s.pods["v1-c"].CallsTo("a")
				s.run(7 * time.Hour)
				s.restart()
				s.run(24 * time.Hour)
				for _, lose := range []func(){s.restoreFromBackup, s.restart, s.restoreFromBackup} {
					lose()
					s.run(time.Hour)
					s.expectAdmitted("a b")
					s.expectCondition("Ready", "True/CatalogPublished")
				}
				s.expectExports()
				s.expectCondition("HeadersEnforced", "Unknown/ProbeMayHaveRun")
				s.expect("calls",
					s.pods["v1-a"].CallsTo("a")+s.pods["v1-b"].CallsTo("a")+s.pods["v1-c"].CallsTo("a"), calls)
			})
		})
	}
}
