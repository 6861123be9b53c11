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
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// simulatePods starts with three pods of revision v1, behind a Service whose own address does not answer.
func simulatePods(t *testing.T, handler http.Handler, admitted string, test func(s *simulation)) {
	t.Helper()
	simulate(t, mcptest.Status(503), func(s *simulation) {
		s.addPods(handler, "v1-a", "v1-b", "v1-c")
		s.settle(admitted)
		test(s)
	})
}

// openOn is a server that does not check the headers of one tool.
func openOn(tool string, names ...string) http.Handler {
	return mcptest.Divert(mcptest.CallsTo(tool), version("1", false, names...), annotated(names...))
}

func serving(definitions ...string) *mcptest.Mock { return &mcptest.Mock{Tools: definitions} }

func (s *simulation) rollOut(handler http.Handler, from, to string, pause time.Duration) {
	for _, suffix := range []string{"-a", "-b", "-c"} {
		s.addPods(handler, to+suffix)
		s.run(pause)
		s.pod(from+suffix).Running, s.pod(from+suffix).Ready = false, false
		s.run(pause)
		s.removePods(from + suffix)
	}
	s.run(time.Minute)
}

func TestCanaryLosesExactlyItsOpenTool(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.expectCondition("ReplicasAgree", "True/AllAgree")
		s.addPods(openOn("b", "a", "b"), "canary-x")
		s.run(3 * time.Second)
		s.expectExcluded("b", "HeaderNotEnforced", "Pod canary-x: ")
		s.expectCondition("ReplicasAgree", "False/VerdictsDiffer")
		s.expectInMessage("ReplicasAgree", "pod canary-x")
		replicas := s.object.Status.Replicas
		s.expect("replicas", []any{replicas.CheckedBy, replicas.Ready, replicas.Listed, replicas.Lists}, "[Pods 4 4 1]")
		s.expect("the canary", []any{replicas.Revisions[1].Name, replicas.Revisions[1].Ready}, "[canary 1]")

		s.restart()
		s.run(time.Hour)
		s.removePods("canary-x")
		s.run(time.Second)
		s.expectExports("a", "a b")
		s.expectCondition("ReplicasAgree", "True/AllAgree")
		s.expect("requests to the Service", len(s.server.Requests("")), 0)
	})
}

func TestStaticFaultOrMissingApprovalOnOnePodExcludes(t *testing.T) {
	t.Parallel()
	good := mcptest.Plain("a", "")
	for ruleName, definition := range map[string]string{
		"InvalidHeaderName": mcptest.BadAnnotation("a"), "NotApproved": mcptest.Plain("a", "new"),
	} {
		simulatePods(t, serving(good), "a", func(s *simulation) {
			s.approve(good)
			s.addPods(serving(definition), "v1-odd")
			s.run(time.Second)
			s.expectExcluded("a", ruleName, "")
			s.expect("digest", s.published.Verdict.Tools[0].Digest, digestOf(definition))
			s.removePods("v1-odd")
			s.run(time.Second)
			s.expectAdmitted("a")
			s.expect("size step", s.published.Size, 0)
		})
	}
}

func TestScalingCostsOneListingAPodAndNoProbe(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		calls, listings := s.requestsTo("", "tools/call"), s.requestsTo("", "server/discover")
		s.expect("calls to the other pods", s.requestsTo("v1-a", "tools/call")+s.requestsTo("v1-b", "tools/call"), 0)
		for i := range 47 {
			s.addPods(annotated("a"), fmt.Sprint("v1-", i))
		}
		s.run(time.Minute)
		s.expect("new listings", s.requestsTo("", "server/discover")-listings, 47)
		s.expect("writes", []int{len(s.catalogs), s.statusWrites}, "[0 1]")

		s.restart()
		s.run(time.Second)
		listings = s.requestsTo("v1-c", "server/discover")
		s.run(50 * 5 * time.Minute)
		s.expect("each pod has its turn", s.requestsTo("v1-c", "server/discover")-listings, 1)
		s.expect("new calls", s.requestsTo("", "tools/call")-calls, 0)
	})
}

func TestHealthyRolloutWritesTheExportOnce(t *testing.T) {
	t.Parallel()
	before := serving(mcptest.Annotated("kept"), mcptest.Annotated("reshaped"), mcptest.Plain("reworded", "old"),
		mcptest.Plain("dropped", ""))
	many := numbered(60) // their probes take more than one slice
	after := annotated(many...)
	after.Tools = append(after.Tools, mcptest.Annotated("kept"), mcptest.Optional("reshaped"),
		mcptest.Plain("reworded", "new"))
	want := "kept reshaped reworded " + strings.Join(many, " ")
	for name, rollOut := range map[string]func(*simulation){
		"slow": func(s *simulation) { s.rollOut(after, "v1", "v2", 4*time.Minute) },
		"fast": func(s *simulation) { s.rollOut(after, "v1", "v2", time.Second) },
		"recreate": func(s *simulation) {
			s.removePods("v1-a", "v1-b", "v1-c")
			s.run(time.Minute)
			s.addPods(after, "v2-a", "v2-b")
			s.run(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulatePods(t, before, "dropped kept reshaped reworded", func(s *simulation) {
				rollOut(s)
				s.expectExports(want)
				s.expect("the new tools need not settle", s.settledAtExport["t059"], true)
				s.expect("exclusions", slices.ContainsFunc(s.events, func(e string) bool {
					return strings.HasPrefix(e, "ToolExcluded")
				}), false)
				s.expect("definition", s.published.Verdict.ByItem()[rule.ItemLabelled("reworded")].Digest,
					digestOf(mcptest.Plain("reworded", "new")))
				s.expect("size step", s.published.Size, 0)
				s.expectCondition("HeadersEnforced", "True/AllEnforced")
				s.run(10 * time.Minute)
				s.expect("later they must", len(s.state.Allowance(s.policy(), time.Now()).Settled), 0)
			})
		})
	}
}

func TestCatalogKeepsItsDefinitionWhilePodsDisagree(t *testing.T) {
	t.Parallel()
	simulatePods(t, serving(mcptest.Plain("a", "old")), "a", func(s *simulation) {
		s.addPods(serving(mcptest.Plain("a", "new"), mcptest.Annotated("b")), "v2-a")
		s.service.Pods = append(s.service.Pods[3:], s.service.Pods[:3]...) // even if the new pod comes first
		s.run(time.Hour)
		s.expect("digest", s.published.Verdict.Tools[0].Digest, digestOf(mcptest.Plain("a", "old")))
		s.expectExports()
		s.expectCondition("ReplicasAgree", "False/ListsDiffer")
	})
}

func TestPassingTroubleOfAPodChangesNoVerdict(t *testing.T) {
	t.Parallel()
	lax := openOn("b", "a", "b")
	for name, trouble := range map[string]func(s *simulation){
		"unreachable": func(s *simulation) { s.pods["canary-x"].Set(mcptest.Status(502)) },
		"hanging":     func(s *simulation) { s.pods["canary-x"].Set(http.HandlerFunc(mcptest.Hang)) },
		"starting":    func(s *simulation) { s.pods["canary-x"].Set(annotated()) },
		"restarting":  func(s *simulation) { s.pod("canary-x").Running, s.pod("canary-x").Ready = false, false },
		"unreachable across a restart of the manager": func(s *simulation) {
			s.pods["canary-x"].Set(mcptest.Status(502))
			s.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.addPods(lax, "canary-x")
				s.settle("a")
				trouble(s)
				s.pod("canary-x").Restarts++
				s.run(20 * time.Second)
				s.expectCondition("Ready", "True/CatalogPublished")
				s.pods["canary-x"].Set(lax)
				s.pod("canary-x").Running, s.pod("canary-x").Ready = true, true
				s.run(time.Hour)
				s.expectExports()
			})
		})
	}
}

func TestRestartedPodIsListedAtOnce(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		s.pods["v1-b"].Set(serving(mcptest.BadAnnotation("a")))
		s.pod("v1-b").Restarts++
		s.run(time.Second)
		s.expectExcluded("a", "InvalidHeaderName", "Pod v1-b: ")
	})
}

func TestChangeOnOnePodHasItsSiblingsListed(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		calls := s.requestsTo("", "tools/call")
		s.pods["v1-a"].Set(annotated("a", "b"))
		s.pods["v1-b"].Set(annotated("a", "b"))
		s.pods["v1-c"].Set(mcptest.Divert(until(time.Now().Add(10*time.Second)), annotated("a"), annotated("a", "b")))
		s.poll()
		s.run(35 * time.Second)
		s.expectExports("a b")
		s.expect("calibration and one tool", s.requestsTo("", "tools/call")-calls < 40, true)
	})
}

func TestRevisionThatCannotBeCheckedCostsHeaderToolsInTheEnd(t *testing.T) {
	t.Parallel()
	tools := serving(mcptest.Annotated("a"), mcptest.Plain("plain", ""))
	for name, broken := range map[string]http.Handler{
		"listed": mcptest.Status(500), "probed": withoutProbes(tools),
	} {
		t.Run(name, func(t *testing.T) {
			simulatePods(t, tools, "a plain", func(s *simulation) {
				s.addPods(broken, "v2-a")
				s.run(14 * time.Minute)
				s.expectExports()
				s.expectCondition("HeadersEnforced", "Unknown/ProbesOverdue")
				s.run(3 * time.Minute)
				s.expectExcluded("a", "HeaderUnverified", "Pod v2-a: ")
				s.pods["v2-a"].Set(tools)
				s.run(6 * time.Minute)
				s.expectExports("plain", "a plain")
			})
		})
	}
}

func TestScaledToZeroIsAnOutage(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		calls := s.requestsTo("", "tools/call")
		s.removePods("v1-a", "v1-b", "v1-c")
		s.run(time.Hour)
		s.expectCondition("Ready", "False/NoReadyPods")
		s.addPods(annotated("a"), "v1-d")
		s.run(time.Second)
		s.expectCondition("Ready", "True/CatalogPublished")
		s.expectNoCatalogWrite()
		s.expect("new calls", s.requestsTo("", "tools/call")-calls, 0)
	})
}

func TestOutageOfAllPodsNamesOne(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		for _, pod := range s.pods {
			pod.Set(mcptest.Status(401))
		}
		s.run(time.Hour)
		s.expectCondition("Ready", "False/Unauthorized")
		s.expectInMessage("Reachable", "Pod v1-a: ")
		s.pods["v1-c"].Set(annotated("a"))
		s.run(2 * time.Minute)
		s.expectCondition("Ready", "True/CatalogPublished")
		s.expectCondition("ReplicasAgree", "Unknown/PodsUnreachable")
		s.expectNoCatalogWrite()
	})
}

func TestURLIsCheckedWhereNoPodAnswers(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.addPods(http.HandlerFunc(mcptest.Abort), "v1-a", "v1-b")
		s.settle("a")
		s.expectCondition("ReplicasAgree", "Unknown/PodsUnreachable")
		s.expect("method", s.object.Status.Replicas.CheckedBy, v1alpha1.CheckedByURL)

		s.server.Set(version("1", false, "a"))
		s.addPod("v2-a", http.HandlerFunc(mcptest.Abort), true)
		s.run(10 * time.Second)
		s.expectGate("v2-a", "open")
		s.expectAdmitted("")

		s.addPods(annotated("a"), "v3-a")
		s.removePods("v1-a", "v1-b", "v2-a")
		s.run(10 * time.Second)
		s.expectAdmitted("a")
		s.expect("method", s.object.Status.Replicas.CheckedBy, v1alpha1.CheckedByPods)
	})
}

func TestMovingFromTheURLToPodsTakesNoToolAway(t *testing.T) {
	t.Parallel()
	names := numbered(60)
	simulate(t, annotated(names...), func(s *simulation) {
		s.settle(strings.Join(names, " "))
		s.addPods(annotated(names...), "v1-a")
		s.restart()
		s.run(time.Hour)
		s.expectExports()
		s.expectCondition("HeadersEnforced", "True/AllEnforced")
	})
}

func TestSignOnOneRevisionStopsAll(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		runs := &mcptest.Mock{Tools: annotated("a").Tools, Lenient: true}
		s.addPods(mcptest.Divert(mcptest.CallsTo("a"), runs, annotated("a")), "v2-a")
		s.run(time.Minute)
		s.expectCondition("HeadersEnforced", "Unknown/ProbeMayHaveRun")
		calls := s.requestsTo("", "tools/call")
		s.removePods("v2-a")
		s.addPods(annotated("a"), "v3-a")
		s.run(7 * time.Hour)
		s.restart()
		s.run(time.Minute)
		s.expect("new calls, and runs", []int{s.requestsTo("", "tools/call") - calls, int(runs.Runs.Load())}, "[0 1]")
		s.requestCheck()
		s.run(time.Minute)
		s.expectAdmitted("a")
		s.expectCondition("HeadersEnforced", "True/AllEnforced")
	})
}

func TestUnknownEndpointsAreReported(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a"), "a", func(s *simulation) {
		s.service.UnknownEndpoints = 1
		s.run(time.Second)
		s.expectCondition("ReplicasAgree", "Unknown/UnknownEndpoints")
	})
}

// timestamped puts the time in every description.
func timestamped(names ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		mock := &mcptest.Mock{}
		for _, name := range names {
			mock.Tools = append(mock.Tools, mcptest.Plain(name, time.Now().String()))
		}
		time.Sleep(time.Millisecond) // so that no two pods tell the same time
		mock.ServeHTTP(w, r)
	}
}

func TestRestlessListsCostOneListingAPodAndPoll(t *testing.T) {
	t.Parallel()
	simulatePods(t, timestamped("a"), "a", func(s *simulation) {
		before := s.requestsTo("", "server/discover")
		s.run(time.Hour)
		s.expect("listings are few", s.requestsTo("", "server/discover")-before <= 3*14, true)
		s.expect("catalog writes are few", len(s.catalogs) <= 14, true)
	})
}

func TestNewRevisionThatFirstListsNothingTakesNoToolAway(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		isWarmingUp := until(time.Now().Add(20 * time.Second))
		busy := mcptest.Divert(func(r mcptest.Request) bool {
			return mcptest.IsCall(r) && isWarmingUp(r)
		}, mcptest.Status(503), annotated("a", "b"))
		s.addPods(mcptest.Divert(until(time.Now().Add(time.Second)), annotated(), busy), "v2-a")
		s.run(5 * time.Minute)
		s.expectExports()
	})
}

func TestExclusionEndsWithItsCauseThoughPodsDiffer(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPods(annotated("a"), "lite-a")
		s.addPods(openOn("b", "a", "b"), "canary-x")
		s.run(time.Minute)
		s.removePods("canary-x")
		s.run(time.Second)
		s.expectExports("a", "a b")
	})
}

func TestExpiredCatalogComesBackThoughOneRevisionDoesNot(t *testing.T) {
	t.Parallel()
	simulatePods(t, plain("a", "b"), "a b", func(s *simulation) {
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.StaleAfter = &metav1.Duration{Duration: time.Minute} })
		s.addPods(mcptest.Status(500), "v2-a")
		for _, pod := range s.pods {
			pod.Set(mcptest.Status(500))
		}
		s.run(10 * time.Minute)
		s.pods["v1-b"].Set(plain("a", "b"))
		s.run(2 * time.Minute)
		s.expectExports("", "a b")
	})
}

func TestPodThatStopsAnsweringLiftsNoExclusion(t *testing.T) {
	t.Parallel()
	good := mcptest.Plain("a", "")
	for _, definition := range []string{mcptest.Plain("a", "not approved"), mcptest.BadAnnotation("a")} {
		simulatePods(t, serving(good), "a", func(s *simulation) {
			s.approve(good)
			s.addPods(serving(definition), "canary-x")
			s.run(time.Minute)
			s.pods["canary-x"].Set(mcptest.Status(401))
			s.run(time.Hour)
			s.restart()
			s.run(time.Hour)
			s.expectExports("")
		})
	}
}

func TestNothingOfAnUnconfirmedCatalogSurvivesPodsThatDiffer(t *testing.T) {
	t.Parallel()
	for _, other := range []http.Handler{plain("a"), mcptest.Status(500)} {
		simulatePods(t, serving(mcptest.Plain("a", ""), mcptest.Plain("x", "forged")), "a x", func(s *simulation) {
			s.removePods("v1-a", "v1-b", "v1-c")
			s.addPods(plain("a", "x"), "v2-a")
			s.addPods(other, "v3-a")
			s.restoreFromBackup()
			s.run(time.Minute)
			s.expectCondition("Ready", "True/CatalogPublished")
			s.expect("digest", s.published.Verdict.ByItem()[rule.ItemLabelled("x")].Digest,
				digestOf(mcptest.Plain("x", "")))
		})
	}
}

func TestRoundsTakeTurnsAndStayWithAPodThatFails(t *testing.T) {
	t.Parallel()
	for _, lax := range []string{"v1-a", "v1-d"} {
		simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
			s.addPods(annotated("a", "b"), "v1-d")
			s.pods[lax].Set(openOn("b", "a", "b"))
			s.run(6 * time.Hour)
			s.expect("the newest pod has the next round", s.object.Status.Replicas.Revisions[0].ProbedPod, "v1-d")
			s.run(12 * time.Hour)
			s.expectExcluded("b", "HeaderNotEnforced", "Pod "+lax+": ")
			s.addPods(annotated("a", "b"), "v1-e")
			s.restart()
			s.run(24 * time.Hour)
			s.expectExports("a")

			s.removePods(lax)
			s.run(10 * time.Second)
			s.expectExports("a", "a b")
		})
	}
}

func TestNewToolSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	simulatePods(t, plain("a"), "a", func(s *simulation) {
		s.addPods(plain("a", "new"), "v2-a")
		s.run(time.Minute)
		s.expectExcluded("new", "AdmissionPending", "Only some of the replicas list it.")
		s.restart()
		s.run(time.Minute)
		s.expect("Events", s.events, "[]")
		s.removePods("v1-a", "v1-b", "v1-c")
		s.run(time.Second)
		s.expect("its history", s.story("new"), "Added")
	})
}

func TestListingThatIsAskedForDuringAnotherFollowsAtOnce(t *testing.T) {
	t.Parallel()
	good, bad := plain("a"), serving(mcptest.Plain("a", "changed"))
	simulatePods(t, good, "a", func(s *simulation) {
		// v1-b has put its old list together, and is slow to send it.
		// Meanwhile, v1-a shows that the revision has changed.
		s.pods["v1-b"].Set(delayed(2*time.Second, good))
		s.pod("v1-b").Restarts++
		s.run(3 * time.Second)
		s.pods["v1-a"].Set(bad)
		s.pods["v1-b"].Set(serving(mcptest.BadAnnotation("a")))
		s.poll()
		s.run(2 * time.Second)
		s.expectExcluded("a", "InvalidHeaderName", "Pod v1-b: ")
	})
}

func TestHangingProbeDelaysNoListing(t *testing.T) {
	t.Parallel()
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.setOldPods(mcptest.Divert(mcptest.CallsTo("a"), http.HandlerFunc(mcptest.Hang), annotated("a", "b")))
		for i := range 20 {
			s.addPods(delayed(time.Second, serving(mcptest.Annotated("a"), mcptest.BadAnnotation("b"))),
				fmt.Sprint("v2-", i))
		}
		s.requestCheck()
		s.run(3500 * time.Millisecond)
		s.expect("a probe hangs", s.requestsTo("v1", "tools/call") > 0, true)
		s.expectExcluded("b", "InvalidHeaderName", "")
		s.run(4 * time.Second)          // the probe times out after ten
		for name, pod := range s.pods { // they outnumber the slots
			s.expect(name+" is listed", len(pod.Requests("tools/list")) > 0, true)
		}
	})
}
