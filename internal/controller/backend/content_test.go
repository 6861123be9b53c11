package backend_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// declaring is a server with the tools get and chart, whose content is read at each request.
func declaring(content func() mcptest.Content) http.HandlerFunc {
	tools := serving(mcptest.Annotated("get"), mcptest.WithView)
	return func(w http.ResponseWriter, r *http.Request) {
		request, c := mcptest.Peek(r), content()
		result, isContent := map[string]string{
			"server/discover": fmt.Sprintf(`{"supportedVersions":["2026-07-28"],"instructions":%q,`+
				`"capabilities":{"tools":{},"prompts":{},"resources":{}}}`, c.Instructions),
			"prompts/list":   fmt.Sprintf(`{"prompts":[{"name":"review","description":%q}]}`, c.Prompt),
			"resources/read": fmt.Sprintf(`{"contents":[{"uri":%q,"text":%q}]}`, mcptest.ViewURI, c.View),
		}[request.Method]
		if isContent {
			mcptest.WriteResult(w, request, result)
			return
		}
		tools.ServeHTTP(w, r)
	}
}

func saying(text string) http.HandlerFunc {
	return declaring(func() mcptest.Content { return mcptest.Saying(text) })
}

func (s *simulation) catalog() *catalog.Catalog {
	payload := s.api.payload(catalog.ConfigMapName(orders.Name))
	c, err := catalog.FromConfigMap(payload.Data, payload.BinaryData)
	s.must(err)
	return c
}

// expectContent takes the verdicts on the prompt, the instructions and any view.
func (s *simulation) expectContent(want string) {
	s.Helper()
	var verdicts []string
	for _, item := range s.published.Verdict.OnlyContent().Tools {
		switch {
		case item.Pinned():
			verdicts = append(verdicts, "pinned")
		case item.Admitted:
			verdicts = append(verdicts, "admitted")
		default:
			verdicts = append(verdicts, item.Cause().Rule)
		}
	}
	s.expect("the content", strings.Join(verdicts, " "), want)
}

// approveAll approves what is listed, and what gated pods have.
func (s *simulation) approveAll() {
	s.edit(func(spec *v1alpha1.MCPBackendSpec) {
		if spec.Approval.Digests == nil {
			spec.Approval.Digests, spec.Approval.Content = map[string]v1alpha1.DigestList{}, map[string]v1alpha1.DigestList{}
		}
		items := slices.Clone(s.published.Verdict.Tools)
		for _, gated := range s.state.Report.GatedTools {
			items = append(items, gated.Tool)
		}
		for _, item := range items {
			approvals, name := spec.Approval.Digests, rule.PublicName(item.Name)
			if item.IsContent() {
				approvals = spec.Approval.Content
			}
			approvals[name] = append(approvals[name], v1alpha1.Digest(item.Digest))
		}
	})
	s.run(time.Minute)
}

func (s *simulation) requireApprovalBehindAGuard() {
	s.object.Spec.Guard, s.object.Spec.Approval.Required = &v1alpha1.Guard{}, true
	s.run(time.Minute)
	s.expectContent("NotApproved NotApproved NotApproved")
	s.approveAll()
	s.settle("chart get")
	s.expectContent("admitted admitted admitted")
}

func TestAChangeOfContentCostsNoToolAndNoProbe(t *testing.T) {
	t.Parallel()
	for _, budget := range []publish.Budget{publish.DefaultBudget, {}} {
		simulate(t, saying("Old."), func(s *simulation) {
			s.cacheBudget = budget
			s.restart()
			s.requireApprovalBehindAGuard()
			calls := s.calls()
			s.afterStep = func() { s.expectAdmitted("chart get") }
			s.server.Set(saying("New."))
			s.run(10 * time.Minute)
			s.expectContent("pinned pinned NotApproved")
			served, _ := s.catalog().ContentDefinition("server/instructions")
			s.expect("the instructions", string(served), `"Old."`)
			s.expect("probes", s.calls(), calls)
			s.expect(
				"the counts",
				*s.object.Status.Content,
				v1alpha1.ToolCounts{Listed: 3, Guarded: 2, Pinned: 2, Excluded: 1, Held: 1},
			)
			s.expect("the Events", strings.Contains(fmt.Sprint(s.events), "ContentChanged server/instructions"), true)
			s.expect("exports", s.exports[len(s.exports)-1], "chart get")

			writes := len(s.catalogs)
			s.restart()
			s.run(time.Hour)
			s.expect("catalog writes after a restart", len(s.catalogs), writes)
			s.approveAll()
			s.expectContent("admitted admitted admitted")
		})
	}
}

func TestWithoutApprovalContentPassesAndNoViewIsRead(t *testing.T) {
	t.Parallel()
	simulate(t, saying("Old."), func(s *simulation) {
		s.settle("chart get")
		s.expectContent("admitted admitted")
		s.expect("reads", len(s.server.Requests("resources/read"))+len(s.server.Requests("resources/list")), 0)
		s.expect("closed kinds", s.catalog().Index().Content.Closed, "[]")
		s.expect("warnings", len(s.object.Status.Warnings), 0)

		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Content.Exclude = []v1alpha1.Pattern{"prompt/*"} })
		s.run(time.Second)
		s.expectContent("FilteredByPolicy admitted")
		s.expect("the warning", s.object.Status.Warnings[0].Reason, "ContentNotEnforced")
		s.expect("status.excludedContent", s.object.Status.ExcludedContent[0].Name, "prompt/review")
		s.expect("status.excludedTools", len(s.object.Status.ExcludedTools), 0)

		s.govern("requireApproval: true")
		s.expectContent("FilteredByPolicy NotApproved NotApproved")
	})
}

func TestAViewThatNoListHasCanBeApprovedOnceItIsNamed(t *testing.T) {
	t.Parallel()
	const card = "ui://cards/1"
	simulate(t, saying("Old."), func(s *simulation) {
		s.requireApprovalBehindAGuard()
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Content.Unlisted = []string{"view/" + card} })
		s.run(time.Minute)
		s.expectContent("admitted admitted NotApproved admitted")
		s.expect("it may be read", s.catalog().AdmitsResource(card), false)
		s.approveAll()
		s.expect("it may be read", s.catalog().AdmitsResource(card), true)
	})
}

func TestUnlistedContentThatTheServerCannotHaveIsReported(t *testing.T) {
	t.Parallel()
	simulate(t, saying("Old."), func(s *simulation) {
		s.requireApprovalBehindAGuard()
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Content.Unlisted = []string{"skill/" + mcptest.SkillURI} })
		s.run(time.Minute)
		s.expectWarnings("ContentNotListed")
	})
}

func TestTheCatalogKnowsOfSkillsBeforeTheFirstIsListed(t *testing.T) {
	t.Parallel()
	isGreeting := func(r mcptest.Request) bool { return r.Method == "server/discover" }
	withExtension := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mcptest.WriteResult(w, mcptest.Peek(r), `{"supportedVersions":["2026-07-28"],"instructions":"Old.",`+
			`"capabilities":{"tools":{},"prompts":{},"resources":{},"extensions":{"io.modelcontextprotocol/skills":{}}}}`)
	})
	simulate(t, saying("Old."), func(s *simulation) {
		s.requireApprovalBehindAGuard()
		s.expect("it is a plain resource", s.catalog().AdmitsResource(mcptest.SkillURI), true)
		s.server.Set(mcptest.Divert(isGreeting, withExtension, saying("Old.")))
		s.run(10 * time.Minute)
		s.afterStep = func() { s.expect("it may be read", s.catalog().AdmitsResource(mcptest.SkillURI), false) }
		s.restart()
		s.run(10 * time.Minute)
	})
}

func TestAnExpiredCatalogAdmitsNoContentThatIsOnlyApproved(t *testing.T) {
	t.Parallel()
	const unseen = "prompt/unseen"
	simulate(t, saying("Old."), func(s *simulation) {
		s.requireApprovalBehindAGuard()
		s.edit(func(spec *v1alpha1.MCPBackendSpec) {
			spec.Approval.Content[unseen] = spec.Approval.Content["prompt/review"]
			spec.StaleAfter = &metav1.Duration{Duration: time.Hour}
		})
		s.run(time.Minute)
		s.server.Set(mcptest.Status(503))
		s.restart()
		s.run(time.Minute)
		s.expect("it is admitted", s.catalog().AdmitsContent(unseen), true)
		s.run(2 * time.Hour)
		s.afterStep = func() { s.expect("it is admitted", s.catalog().AdmitsContent(unseen), false) }
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Suspend = true })
		s.restart()
		s.run(time.Hour)

		s.afterStep = func() {}
		s.server.Set(saying("Old."))
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Suspend = false })
		s.run(time.Hour)
		s.expect("it is admitted again", s.catalog().AdmitsContent(unseen), true)
	})
}

func TestAServerWithoutContentGetsNoFurtherRequest(t *testing.T) {
	t.Parallel()
	simulate(t, serving(mcptest.Plain("a", "")), func(s *simulation) {
		s.approve(mcptest.Plain("a", ""))
		s.settle("a")
		before := s.requests()
		s.poll()
		s.expect("the requests of a check", s.requests()-before, 2)
	})
}

func TestAFailureToListContentCostsNothing(t *testing.T) {
	t.Parallel()
	var pages atomic.Int64
	for name, broken := range map[string]http.HandlerFunc{
		"hangs": mcptest.Hang, "fails": mcptest.Status(500), "breaks off": mcptest.Abort,
		"never ends": func(w http.ResponseWriter, r *http.Request) {
			mcptest.WriteResult(w, mcptest.Peek(r), fmt.Sprintf(`{"prompts":[],"nextCursor":"%d"}`, pages.Add(1)%50))
		},
	} {
		t.Run(name, func(t *testing.T) {
			listsPrompts := func(r mcptest.Request) bool { return r.Method == "prompts/list" }
			simulate(t, mcptest.Divert(listsPrompts, broken, saying("Old.")), func(s *simulation) {
				s.run(6 * time.Second)
				s.expectAdmitted("chart get")
				s.expectCondition("Reachable", "True/Listed")
				s.expect("the warning", s.object.Status.Warnings[0].Reason, "ContentNotListed")

				s.server.Set(saying("Old."))
				s.run(10 * time.Second)
				s.expectContent("admitted admitted")
				s.expect("warnings", len(s.object.Status.Warnings), 0)

				s.server.Set(mcptest.Divert(listsPrompts, broken, saying("Old.")))
				s.afterStep = func() { s.expectContent("admitted admitted") }
				s.run(20 * time.Minute)
				s.restart()
				s.run(20 * time.Minute)
			})
		})
	}
}

func TestInstructionsThatAreNeverTheSame(t *testing.T) {
	t.Parallel()
	var counter atomic.Int64
	for name, text := range map[string]func() string{
		"a counter": func() string { return fmt.Sprint(counter.Add(1)) },
		"the time":  func() string { return time.Now().Format(time.RFC3339) },
	} {
		t.Run(name, func(t *testing.T) {
			varying := declaring(
				func() mcptest.Content { return mcptest.Content{Instructions: text(), Prompt: "Steady."} },
			)
			simulate(t, varying, func(s *simulation) {
				s.run(20 * time.Minute)
				s.expectContent("admitted admitted")
				s.expectWarnings("UnstableDefinition")
				s.expect("replicas", s.object.Status.Replicas == nil, true)
				before := len(s.server.Requests("tools/list"))
				s.run(time.Hour)
				s.expect("an hour has few listings", len(s.server.Requests("tools/list"))-before < 16, true)

				s.server.Set(declaring(func() mcptest.Content { return mcptest.Content{Instructions: "Steady."} }))
				s.run(20 * time.Minute)
				s.expectWarnings("")
			})
		})
	}
}

func TestTheGateHoldsNewInstructions(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]func(*simulation){
		"until they are approved": (*simulation).approveAll,
		"or left out": func(s *simulation) {
			s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Content.Exclude = []v1alpha1.Pattern{"server/instructions"} })
			s.run(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, mcptest.Status(503), func(s *simulation) {
				s.addPods(saying("Old."), "v1-a")
				s.requireApprovalBehindAGuard()
				s.addPod("v2-a", declaring(func() mcptest.Content {
					return mcptest.Content{Instructions: "New.", Prompt: "Old.", View: "Old."}
				}), true)
				s.run(10 * time.Minute)
				s.expectGate("v2-a", "NotApproved")
				s.expectContent("admitted admitted admitted")
				s.restart()
				s.run(time.Minute)
				s.expectGate("v2-a", "NotApproved")
				release(s)
				s.expect("the pod is let in", s.pod("v2-a").Ready, true)
			})
		})
	}
}

func TestValidationsOfContent(t *testing.T) {
	t.Parallel()
	simulate(t, saying("Old."), func(s *simulation) {
		s.settle("chart get")
		s.govern(validating("tool.name != 'chart'"))
		s.expectContent("admitted admitted")
		s.govern(validating("tool.nmae == ''"))
		s.server.Set(saying("New."))
		s.run(10 * time.Minute)
		s.expectContent("admitted admitted")

		s.govern(`validations: [{name: short, kind: instructions, expression: "size(instructions) < 3"},
			{name: small, kind: view, expression: "view.contents.all(c, c.text.bytes < 100)"},
			{name: named, kind: prompt, expression: "prompt.name == 'review'"}]`)
		s.run(time.Minute)
		s.expectContent("admitted PolicyViolation admitted")
		s.expectAdmitted("chart get")
		s.expect("closed kinds", s.catalog().Index().Content.Closed, "[instructions prompt view]")
		s.expect("status.policies", s.object.Status.Policies, "[{p0 Enforce false 0 1}]")

		s.govern(validating("prompt.name == 'review'"))
		s.expect("the error", s.policies[0].Err,
			"validation v: it reads prompt, and the validation is of the kind tool; set its kind to prompt")
	})
}
