package backend_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// The releases of one tool with a header. All but the last can stand in for one another.
var (
	original     = mcptest.Described(mcptest.Annotated("get"), "Original.")
	reworded     = mcptest.Described(mcptest.Annotated("get"), "Reworded.")
	rewritten    = mcptest.Described(mcptest.Annotated("get"), "Rewritten.")
	incompatible = strings.ReplaceAll(reworded, `"query"`, `"text"`)
)

// guardServes returns the definition of "get" as a guard reads it from the catalog, with its needs.
func (s *simulation) guardServes() (definition string, needs []catalog.Need) {
	payload := s.api.payload(catalog.ConfigMapName(orders.Name))
	c, _ := catalog.FromConfigMap(payload.Data, payload.BinaryData) // nil serves nothing
	c = c.WithGuarded(catalog.NeedHeaders, catalog.NeedPin)
	tool, _ := c.Tool("get")
	served, _ := c.Definition("get")
	return string(served), tool.Needs
}

func (s *simulation) expectPinnedTo(approved string) {
	s.Helper()
	served, needs := s.guardServes()
	s.expect("what the guard serves", digestOf(served), digestOf(approved))
	s.expect("the needs", needs, "[Pin]")
	s.expect("pinned tools", s.object.Status.Tools.Pinned, 1)
}

// expectNoGap fails from now on if the guard loses the tool after any reconcile.
func (s *simulation) expectNoGap() {
	s.afterStep = func() {
		served, _ := s.guardServes()
		s.expect("the tool is in service", served != "", true)
	}
}

func (s *simulation) release(definitions ...string) {
	s.server.Set(serving(definitions...))
	s.run(6 * time.Minute)
}

func withPin(t *testing.T, test func(s *simulation)) {
	t.Helper()
	for _, budget := range []publish.Budget{publish.DefaultBudget, {}} {
		simulate(t, serving(original), func(s *simulation) {
			s.cacheBudget = budget
			s.restart()
			s.object.Spec.Guard = &v1alpha1.Guard{}
			s.approve(original)
			s.settle("get")
			s.expectNoGap()
			s.release(reworded)
			s.expectPinnedTo(original)
			test(s)
		})
	}
}

func TestAPinOutlastsRestartsAndRestores(t *testing.T) {
	t.Parallel()
	withPin(t, func(s *simulation) {
		s.expectExports()
		s.expect("Events", s.events, "[ToolChanged get ToolGuarded get]")
		s.expect("the classes", s.history().Tools[rule.ItemLabelled("get")].Events[0].Classes, "Text")
		s.expect("the warning", s.object.Status.Warnings[0].Reason, "Pinned")
		writes := len(s.catalogs)
		s.restart()
		s.run(time.Hour)
		s.expect("catalog writes", len(s.catalogs), writes)

		s.release(rewritten)
		s.server.Set(mcptest.Status(503))
		delete(s.api.configMaps, review.ConfigMapName(orders.Name))
		s.restoreFromBackup()
		s.run(time.Hour)
		s.release(rewritten)
		s.expectPinnedTo(original)

		s.afterStep = nil
		s.loseCatalog()
		s.run(time.Hour)
		s.expectPinnedTo(original)
	})
}

// A slow server shows its new release long before the check has taken all its samples.
func TestApprovingAndPruningInTheMiddleOfACheckLeavesNoGap(t *testing.T) {
	t.Parallel()
	simulate(t, serving(original), func(s *simulation) {
		s.object.Spec.Guard = &v1alpha1.Guard{}
		s.approve(original)
		s.settle("get")
		s.expectNoGap()
		s.server.Set(delayed(time.Second, serving(reworded)))
		s.requestCheck()
		s.run(10 * time.Second)
		_, needs := s.guardServes()
		s.expect("the needs", needs, "[Pin]")
		s.expect("the check has ended", s.object.Status.LastHandledRequestedAt != "", false)

		s.edit(func(spec *v1alpha1.MCPBackendSpec) {
			spec.Approval.Digests = map[string]v1alpha1.DigestList{"get": {v1alpha1.Digest(digestOf(reworded))}}
		})
		s.run(10 * time.Minute)
		served, _ := s.guardServes()
		s.expect("what the guard serves", digestOf(served), digestOf(reworded))
	})
}

func TestAPinEnds(t *testing.T) {
	t.Parallel()
	expectServed := func(s *simulation, want string) {
		s.Helper()
		served, needs := s.guardServes()
		s.expect("what is served, and its needs", fmt.Sprint(digestOf(served), needs), digestOf(want)+"[]")
	}
	for name, test := range map[string]func(s *simulation){
		"with an approval": func(s *simulation) {
			s.approve(reworded)
			expectServed(s, reworded)
		},
		"with an approval in place of the old one": func(s *simulation) {
			s.restart()
			s.object.Spec.Approval.Digests = nil
			s.approve(string(rule.Sorted([]byte(reworded))))
			expectServed(s, reworded)
		},
		"with a rollback": func(s *simulation) {
			s.release(original)
			expectServed(s, original)
		},
		"with a release that breaks the tool, until one mends it": func(s *simulation) {
			s.afterStep = nil
			s.release(incompatible)
			s.expectExcluded("get", "NotApproved", `and is not approved. The argument "query" is gone.`)
			writes := len(s.catalogs)
			s.restart()
			s.run(time.Hour)
			s.expect("catalog writes", len(s.catalogs), writes)
			s.release(rewritten)
			s.expectPinnedTo(original)
		},
		"with a fault": func(s *simulation) {
			s.afterStep = nil
			s.release(mcptest.Described(mcptest.Annotated("get"), "Hidden\U000E0041"))
			s.expect("tools in service", s.object.Status.Tools.InService(), 0)
		},
		"when the approval is withdrawn, even in an outage": func(s *simulation) {
			s.afterStep = nil
			s.server.Set(mcptest.Status(503))
			s.object.Spec.Approval.Digests = nil
			s.approve(rewritten)
			s.expectExcluded("get", "NotApproved", "none of those")
		},
		"when a policy refuses the approved words": func(s *simulation) {
			s.afterStep = nil
			s.govern(validating(`!tool.description.contains("Original")`))
			s.expectExcluded("get", "NotApproved", "")
		},
		"when the rule excludes": func(s *simulation) {
			s.afterStep = nil
			s.govern("rules: [{name: Pinned, action: Exclude}]")
			s.expectExcluded("get", "NotApproved", "MCPPolicy p0: The definition has changed (Text)")
		},
		"without a guard": func(s *simulation) {
			s.afterStep = nil
			s.setGuard(nil)
			s.expectExcluded("get", "NotApproved", "With spec.guard, the tool would stay in service")
			s.setGuard(&v1alpha1.Guard{})
			s.expectPinnedTo(original)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withPin(t, test)
		})
	}
}

func TestTheGateHoldsAChangeThatWouldBePinned(t *testing.T) {
	t.Parallel()
	simulate(t, mcptest.Status(503), func(s *simulation) {
		other := mcptest.Plain("other", "")
		s.object.Spec.Guard = &v1alpha1.Guard{}
		s.addPods(serving(original, other), "v1-a")
		s.approve(original, other)
		s.settle("get other")
		s.addPod("v2-a", serving(reworded), true)
		s.run(time.Minute)
		s.expectGate("v2-a", "NotApproved")
		s.expect("the message names the classes", strings.Contains(s.state.Wanted.Gates[0].Message, "(Text)"), true)
		s.expect("what the pod lacks", s.record().Pods.Unlisted, []rule.Item{rule.ItemLabelled("other")})
		s.expectAdmitted("get other")

		s.addPod("v2-b", serving(reworded), false)
		s.addPod("v3-a", serving(rewritten), true)
		s.run(10 * time.Minute)
		s.expectPinnedTo(original)
		s.expectGate("v3-a", "NotApproved")
	})
}

func TestAHeldRevisionWaitsForTheReviewWhenOlderPodsMakeTheSameChange(t *testing.T) {
	t.Parallel()
	simulate(t, mcptest.Status(503), func(s *simulation) {
		s.object.Spec.Guard = &v1alpha1.Guard{}
		s.addPods(serving(original), "v1-a")
		s.approve(original)
		s.settle("get")
		s.addPod("v2-a", serving(reworded), true)
		s.run(time.Minute)
		s.expectGate("v2-a", "NotApproved")

		s.pods["v1-a"].Set(serving(reworded))
		s.restart()
		s.run(time.Hour)
		s.expectPinnedTo(original)
		s.expectGate("v2-a", "NotApproved")

		s.approve(reworded)
		s.run(time.Minute)
		s.expectGate("v2-a", "open")
	})
}

func TestAnApprovalHoldsForAnyOrderOnAFreshCluster(t *testing.T) {
	t.Parallel()
	const sorted = `{"inputSchema":{"properties":{"p":{"enum":["x","y","z"]},"q":{"type":["null","string"]},` +
		`"region":{"type":"string","x-mcp-header":"Region"}},"required":["p","q","region"],"type":"object"},"name":"get"}`
	simulate(t, shuffling("get"), func(s *simulation) {
		s.approve(sorted)
		s.settle("get")
		s.expectNoGap()
		writes := len(s.catalogs)
		s.restart()
		s.run(time.Hour)
		s.expect("catalog writes and Events", fmt.Sprint(len(s.catalogs), s.events), fmt.Sprint(writes, " []"))
		s.server.Set(mcptest.Status(503))
		s.restoreFromBackup()
		s.run(time.Hour)
	})
}

// In rollouts between releases that can stand in for one another, the tool is always in service, the guard serves only
// approved words, and the export has the tool only while every pod's definition is approved.
func TestPinsHoldInRandomHistories(t *testing.T) {
	t.Parallel()
	releases := []string{original, reworded, rewritten}
	pauses := []time.Duration{time.Millisecond, time.Second, 40 * time.Second, 6 * time.Minute}
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, mcptest.Status(503), func(s *simulation) {
				random := rand.New(rand.NewPCG(uint64(seed), 3))
				isApproved := func(definition string) bool {
					return slices.Contains(s.object.Spec.Approval.Digests["get"], v1alpha1.Digest(digestOf(definition)))
				}
				if seed%2 == 0 {
					s.cacheBudget = publish.Budget{}
					s.restart()
				}
				s.object.Spec.Guard = &v1alpha1.Guard{}
				s.addPods(serving(original), "0-first")
				s.approve(original)
				s.settle("get")
				s.afterStep = func() {
					served, _ := s.guardServes()
					s.expect("an approved definition is served", served != "" && isApproved(served), true)
				}
				for range 25 {
					i, action := random.IntN(len(releases)), random.IntN(12)
					s.Logf("action %d, release %d", action, i)
					switch {
					case action == 0:
						s.restart()
					case action == 1:
						s.restoreFromBackup()
					case action == 2:
						s.api.crashAt = 1 + random.IntN(4)
					case action == 3 && seed%3 == 0 && !isApproved(releases[i]):
						s.approve(releases[i])
					case action < 8:
						s.addPod(fmt.Sprint(i, "-", len(s.pods)), serving(releases[i]), false)
					case len(s.service.Pods) > 1:
						s.removePods(s.service.Pods[random.IntN(len(s.service.Pods))].Name)
					}
					s.run(pauses[random.IntN(len(pauses))])
				}
				s.run(time.Hour)
				isWaiting := slices.ContainsFunc(s.service.Pods, func(pod backend.Pod) bool {
					return !isApproved(releases[releaseOf(pod)])
				})
				s.expect("the tool is pinned", s.published.Verdict.Tools[0].Pinned(), isWaiting)
				s.expect("the tool is exported", s.admitted() == "get", !isWaiting)
			})
		})
	}
}

func TestAnExceptionThatAdmitsAToolIsNamed(t *testing.T) {
	t.Parallel()
	simulate(t, mixed(), func(s *simulation) {
		s.setPolicies(readOnlyOnly + ", exceptions: [{backend: " + orders.Namespace + "/" + orders.Name +
			", waives: [v], reason: Migration.}]")
		s.settle("get list put")
		for _, tool := range s.published.Verdict.Tools {
			isNamed := strings.Contains(fmt.Sprint(tool.Findings), "An exception waives v. Its reason is: Migration.")
			s.expect(tool.Name+" names the exception", isNamed, tool.Name == "put")
		}
	})
}

func TestAFailedReadCostsNoTool(t *testing.T) {
	t.Parallel()
	unsorted := mcptest.Described(mcptest.Annotated("get"), "Approved beforehand.")
	for _, release := range []string{rewritten, unsorted} {
		withPin(t, func(s *simulation) {
			s.approve(string(rule.Sorted([]byte(unsorted))))
			s.cacheBudget = publish.Budget{}
			s.restart()
			s.run(time.Hour)

			expectNoGap := s.afterStep
			s.api.refusesReads = true
			s.afterStep = func() {
				s.api.refusesReads = s.api.refusesReads && s.unstepped == nil
				expectNoGap()
			}
			s.release(release)
			s.expect("a read has failed", s.api.refusesReads, false)
			s.expect("the tool is pinned", s.published.Verdict.Tools[0].Pinned(), release == rewritten)
		})
	}
}

func TestAPinUnderAPolicyOutlastsTheLossOfItsRecord(t *testing.T) {
	t.Parallel()
	withPin(t, func(s *simulation) {
		s.govern(validating(`tool.name != "x"`))
		delete(s.api.configMaps, review.ConfigMapName(orders.Name))
		s.server.Set(mcptest.Status(503))
		s.restart()
		s.run(time.Hour)
		s.expectPinnedTo(original)
	})
}
