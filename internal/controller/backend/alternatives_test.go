package backend_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// expectOthers checks the digests that the catalog names for its one tool, beside that of the tool itself.
func (s *simulation) expectOthers(alternatives, approved []string) {
	s.Helper()
	digestsOf := func(definitions []string) (digests []string) {
		for _, definition := range definitions {
			digests = append(digests, digestOf(definition))
		}
		return slices.Sorted(slices.Values(digests))
	}
	tool := s.published.Verdict.Tools[0]
	var got []string
	for _, alternative := range tool.Alternatives() {
		got = append(got, alternative.Digest)
	}
	s.expect("alternatives", got, digestsOf(alternatives))
	s.expect("approved digests", tool.Approved(), digestsOf(approved))
}

func TestTheCatalogNamesEveryDefinitionThatPassesOnAReplica(t *testing.T) {
	older, newer := mcptest.Plain("a", "older"), mcptest.Annotated("a")
	simulatePods(t, serving(older), "a", func(s *simulation) {
		s.addPods(serving(newer), "v2-a", "v2-b")
		s.run(time.Minute)
		s.expectOthers([]string{newer}, nil)
		s.expect("its headers", s.published.Verdict.Tools[0].Alternatives()[0].Headers,
			"[{Region [region] string Enforced}]")
		outline, _ := rule.Unordered([]byte(newer))
		s.expect("its outline", s.published.Verdict.Tools[0].Alternatives()[0].Outline, outline)

		s.catalogs = nil
		s.restart()
		s.run(time.Hour)
		s.expectNoCatalogWrite()

		for _, pod := range s.pods {
			pod.Set(serving())
		}
		s.restart()
		s.run(8 * time.Second)
		s.expect("its outline", s.published.Verdict.Tools[0].Alternatives()[0].Outline, outline)
		s.setOldPods(serving(older))
		s.pods["v2-a"].Set(serving(newer))
		s.pods["v2-b"].Set(serving(newer))
		s.run(time.Minute)

		s.removePods("v1-a", "v1-b", "v1-c")
		s.run(time.Minute)
		s.expect("the digest", s.published.Verdict.Tools[0].Digest, digestOf(newer))
		s.expectOthers(nil, nil)
	})
}

func TestTheCatalogNamesApprovedDefinitions(t *testing.T) {
	older, newer := mcptest.Plain("a", "older"), mcptest.Plain("a", "newer")
	simulate(t, serving(older), func(s *simulation) {
		s.settle("a")
		s.approve(older, newer)
		s.expectOthers(nil, []string{newer})

		// The guard can apply neither of these to a definition that the operator has not seen.
		for _, spec := range []string{validating("true"), "rules: [{name: UnportableSchema, action: Exclude}]"} {
			s.govern(spec)
			s.expectOthers(nil, nil)
		}
		s.govern("requireApproval: true")
		s.expectOthers(nil, []string{newer})
		s.edit(func(spec *v1alpha1.MCPBackendSpec) {
			spec.Rules = []v1alpha1.RuleOverride{{Name: "ModelIncompatible", Action: "Exclude"}}
		})
		s.run(time.Second)
		s.expectOthers(nil, nil)
	})
}

func TestAWithdrawnApprovalLeavesTheCatalogDuringAnOutage(t *testing.T) {
	older, newer := mcptest.Plain("a", "older"), mcptest.Plain("a", "newer")
	simulatePods(t, serving(older), "a", func(s *simulation) {
		s.approve(older, newer)
		s.addPods(serving(newer), "v2-a")
		s.run(time.Minute)
		s.expectOthers([]string{newer}, nil)
		for _, pod := range s.pods {
			pod.Set(unavailable)
		}
		s.restart()
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Approval.Digests["a"] = spec.Approval.Digests["a"][:1] })
		s.run(time.Second)
		s.expectAdmitted("a")
		s.expectOthers(nil, nil)
	})
}

func TestTheCatalogSaysWhetherItsDefinitionsMayBePrivate(t *testing.T) {
	server := serving(mcptest.Plain("a", ""))
	simulate(t, server, func(s *simulation) {
		expectAuthenticated := func(want bool) {
			s.Helper()
			s.expect("authenticated", s.published.Verdict.Authenticated, want)
		}
		s.settle("a")
		expectAuthenticated(false)
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Auth = headerFromSecret("X-Key", "secret") })
		s.run(time.Second)
		expectAuthenticated(true)

		s.server.Set(mcptest.Status(http.StatusUnauthorized))
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Auth = nil })
		s.run(time.Minute)
		s.restart()
		s.run(time.Minute)
		expectAuthenticated(true)
		s.server.Set(server)
		s.run(10 * time.Minute)
		expectAuthenticated(false)
	})
}

func TestAnAlternativeThatAValidationCannotJudgeLeavesTheCatalog(t *testing.T) {
	simulatePods(t, serving(mcptest.Plain("a", "older")), "a", func(s *simulation) {
		s.addPods(serving(mcptest.Plain("a", "newer")), "v2-a")
		s.run(time.Minute)
		s.setSuspend(true)
		s.restart()
		s.govern(validating("tool.description == 'older'"))
		s.expectAdmitted("a")
		s.expectOthers(nil, nil)
	})
}

func TestRestoredOutlinesAreNotBelieved(t *testing.T) {
	older, newer := mcptest.Plain("a", "older"), mcptest.Plain("a", "newer")
	simulatePods(t, serving(older), "a", func(s *simulation) {
		s.addPods(serving(newer), "v2-a")
		s.run(time.Minute)
		name, digest := catalog.ConfigMapName(orders.Name), s.published.Digest
		s.published.Verdict.Tools[0].Alternatives()[0].Outline, _ = rule.Unordered([]byte(mcptest.Plain("a", "forged")))
		forged, payload := store.Encode(orders, s.published.Verdict, s.published.Memory,
			s.api.payload(name).Definitions())
		s.api.configMaps[name].Data, s.api.configMaps[name].BinaryData = payload.Data, payload.BinaryData
		s.published = forged
		s.restoreFromBackup()
		s.run(time.Minute)
		s.expect("the catalog", s.published.Digest, digest)
	})
}
