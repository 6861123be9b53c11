package backend_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestDefinitionsThatAreNotKeptAreReadBack(t *testing.T) {
	t.Parallel()
	simulate(t, mixed(), func(s *simulation) {
		s.cacheBudget = publish.Budget{}
		s.restart()
		s.settle("get list put")
		reads := s.api.reads
		s.run(time.Hour)
		s.expect("reads while nothing changes", s.api.reads, reads)

		s.server.Set(mcptest.Status(503))
		s.api.refusesReads = true
		s.govern(readOnlyOnly)
		s.expectNoCatalogWrite()
		s.api.refusesReads = false
		s.run(time.Second)
		s.expect("what is left", []any{s.admitted(), s.published.Size}, []any{"get list", store.Whole})

		s.govern(readOnlyOnly, "requireApproval: true")
		s.expectAdmitted("")
		s.expect("the held definition", s.record().Definitions["get"].Pending != "", true)
		s.expect("the history", s.story("put"), "Excluded PolicyViolation")
	})
}

func TestDefinitionsThatAreLostAreListedAgain(t *testing.T) {
	t.Parallel()
	for budget, listings := range map[publish.Budget]int{publish.DefaultBudget: 0, {}: 1} {
		simulate(t, plain("a", "b"), func(s *simulation) {
			s.cacheBudget = budget
			s.restart()
			s.settle("a b")
			digest, before := s.published.Digest, len(s.server.Requests("tools/list"))
			clear(s.api.configMaps)
			s.run(time.Second)
			s.expect("the catalog", []any{s.published.Digest, len(s.api.configMaps)}, []any{digest, 1})
			s.expect("listings", len(s.server.Requests("tools/list"))-before, listings)
		})
	}
}

func TestEachChangeIsReportedOnceWhereverTheManagerStops(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change        func(*simulation)
		story, events string
	}{
		"a policy": {func(s *simulation) { s.govern(readOnlyOnly) }, "Excluded PolicyViolation", "[ToolExcluded put]"},
		"a listing": {func(s *simulation) {
			s.server.Set(serving(append(mixed().Tools[:2], mcptest.BadAnnotation("put"))...))
			s.poll()
		}, "Changed, Excluded InvalidHeaderName", "[ToolChanged put ToolExcluded put]"},
	} {
		// The writes are the review record, the next digest, the catalog and the status.
		for write := 1; write <= 5; write++ {
			t.Run(fmt.Sprint(name, write), func(t *testing.T) {
				simulate(t, mixed(), func(s *simulation) {
					s.settle("get list put")
					s.api.crashAt = write
					c.change(s)
					s.run(time.Minute)
					s.restart()
					s.run(time.Minute)
					s.expectAdmitted("get list")
					s.expect("the history", s.story("put"), c.story)
					s.expect("Events", s.events, c.events)
					s.expect("status.recentChanges", len(s.object.Status.RecentChanges), len(s.events))
				})
			})
		}
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only ages the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It is not parallel, since it measures the heap. make bench measures the whole fleet.
func TestHeldDefinitionsTakeNoMemoryOutsideTheCache(t *testing.T) {
	// A fleet of 700 must fit in 576 MiB, beside a full cache, and with room for garbage and connections.
	const limit = (576<<20/2 - 49<<20) / 700
	tools := incompressible(400, 0, 478<<10/400-70, func(name string) string { return mcptest.Plain(name, "") })
	for _, restarts := range []bool{false, true} {
		simulate(t, &mcptest.Mock{Tools: tools}, func(s *simulation) {
			s.cacheBudget = publish.Budget{}
			s.restart()
			s.run(time.Minute)
			s.govern("requireApproval: true")
			if restarts {
				s.restart()
			}
			s.run(6 * time.Minute)
			s.expect("held definitions", len(s.record().Definitions), 400)

			with := liveHeap()
			s.state, *s.publisher = backend.State{}, publish.Publisher{Cache: s.publisher.Cache}
			kept := with - liveHeap()
			s.expect(fmt.Sprint(kept, " bytes for one backend are within ", limit), 0 < kept && kept < limit, true)
		})
	}
}
