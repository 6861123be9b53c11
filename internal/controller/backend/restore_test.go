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
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// exported returns what is left of a gateway object that allows a, b and c.
func (s *simulation) exported() string {
	allowed := s.state.Allowance(s.policy(), time.Now())
	if allowed.Confirmed {
		return "confirmed " + strings.Join(allowed.Names, " ")
	}
	return strings.Join(slices.DeleteFunc([]string{"a", "b", "c"}, allowed.Refuses), " ")
}

func TestUnconfirmedCatalogStaysAndCanOnlyLoseTools(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a", "b", "c"), func(s *simulation) {
		s.settle("a b c")
		s.server.Set(mcptest.Status(503))
		s.restoreFromBackup()
		s.run(24 * time.Hour)
		s.expectNoCatalogWrite()
		s.expect("Events", s.events, "[CatalogAdopted  ServerError ]")
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Tools.Exclude = []v1alpha1.Pattern{"c"} })
		s.run(time.Minute)
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Tools.Exclude = nil })
		s.restart()

		// Neither a server that is still starting nor one whose probes fail confirms it.
		s.server.Set(annotated())
		s.run(20 * time.Second)
		s.server.Set(withoutProbes(annotated("a", "b", "c", "d")))
		s.run(10 * time.Minute)
		s.expectAdmitted("a b")
		s.expect("the status has a digest", s.object.Status.Catalog != nil, false)
		s.expect("exported", s.exported(), "a b")
		s.expectCondition("Ready", "Unknown/Checking")

		s.server.Set(annotated("a", "b", "c", "d"))
		s.run(6 * time.Minute)
		s.expect("exported", s.exported(), "confirmed a b c d")
		s.expectCondition("Ready", "True/CatalogPublished")
	})
}

func TestUnconfirmedEvidenceIsNotBelieved(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.settle("a")
		s.server.Set(version("1", false, "a"))
		s.restoreFromBackup()
		s.run(5 * time.Second)
		s.expect("exported", s.exported(), "confirmed ")
	})
}

func TestTamperedCatalogIsEmptiedAndExportsStay(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a", "b", "c"), func(s *simulation) {
		s.object.Spec.StaleAfter = &metav1.Duration{Duration: time.Hour}
		s.settle("a b c")
		s.server.Set(mcptest.Status(503))
		s.loseCatalog()
		s.step()
		s.expectAdmitted("")
		s.expectCondition("Ready", "Unknown/Checking")
		s.restart()
		s.run(59 * time.Minute)
		s.expect("exported", s.exported(), "a b c")
		s.run(2 * time.Minute)
		s.expect("exported after staleAfter", s.exported(), "")
	})
}

func TestNoiseAfterALostCatalogReachesNoExport(t *testing.T) {
	t.Parallel()
	whole := annotated("a", "b", "c")
	for lasts, noisy := range map[time.Duration]http.Handler{
		20 * time.Second: annotated(), 5 * time.Minute: withoutProbes(whole),
	} {
		simulate(t, whole, func(s *simulation) {
			s.settle("a b c")
			s.server.Set(noisy)
			s.loseCatalog()
			s.run(lasts)
			s.expect("exported", s.exported(), "a b c")
			s.server.Set(whole)
			s.run(6 * time.Minute)
			s.expect("exported", s.exported(), "confirmed a b c")
		})
	}
}

func TestRestoredServerMustStayOldToCountAsOld(t *testing.T) {
	t.Parallel()
	sdk := mcptest.NewSDK("s", mcptest.Annotated("a"))
	simulate(t, sdk.Stateless(), func(s *simulation) {
		s.settle("a")
		s.server.Set(mcptest.Divert(until(time.Now().Add(time.Second)), sdk.Stateful(), sdk.Stateless()))
		s.restoreFromBackup()
		s.run(time.Minute)
		s.expectNoCatalogWrite()
		s.expect("exported", s.exported(), "confirmed a")
	})
}

func incompressible(count, nameBytes, descriptionBytes int, definition func(string) string) (tools []string) {
	noise := mcptest.Noise()
	for i := range count {
		tools = append(tools,
			mcptest.Described(definition(fmt.Sprint("t", i, noise(nameBytes))), noise(descriptionBytes)))
	}
	return tools
}

func TestTooLargeKeepsOnlyWhatWasThere(t *testing.T) {
	t.Parallel()
	simulate(t, &mcptest.Mock{Tools: []string{mcptest.Plain("changed", "old"), mcptest.Plain("kept", "")}},
		func(s *simulation) {
			s.settle("changed kept")
			bare := func(name string) string { return `{"name":"` + name + `","inputSchema":{"type":"object"}}` }
			s.server.Set(&mcptest.Mock{
				Tools: append(incompressible(4900, 120, 0, bare), mcptest.Plain("changed", "new"),
					mcptest.Plain("kept", "")),
			})
			s.poll()
			s.expectAdmitted("kept")
			s.expectExcluded("changed", "CatalogTooLarge", "")
		})
}

func TestDefinitionsTooLargeToKeepAreListedAgain(t *testing.T) {
	t.Parallel()
	mock := &mcptest.Mock{}
	for _, name := range numbered(12) {
		mock.Tools = append(mock.Tools, mcptest.Described(mcptest.Annotated(name), strings.Repeat("x", 200_000)))
	}
	simulate(t, mcptest.Divert(mcptest.IsCall, annotated(numbered(12)...), mock), func(s *simulation) {
		s.cacheBudget = publish.Budget{}
		s.restart()
		s.run(time.Minute)
		s.expect("catalogs", s.catalogs, []string{"", strings.Join(numbered(12), " ")})
		s.expect("Events", s.events, "[]")
		s.expect("size and listings", []any{s.published.Size, s.server.Listings()},
			[]any{store.Compressed, 2})
	})
}
