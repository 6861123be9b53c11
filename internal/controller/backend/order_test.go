package backend_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// shuffling lists tools whose required, enum and type have a new order at each listing.
func shuffling(names ...string) http.HandlerFunc {
	random := rand.New(rand.NewPCG(1, 0))
	var mutex sync.Mutex
	shuffled := func(values ...string) string {
		mutex.Lock()
		defer mutex.Unlock()
		random.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		return `["` + strings.Join(values, `","`) + `"]`
	}
	return func(w http.ResponseWriter, r *http.Request) {
		mock := &mcptest.Mock{}
		for _, name := range names {
			mock.Tools = append(mock.Tools,
				fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object","required":%s,"properties":{`+
					`"region":{"type":"string","x-mcp-header":"Region"},"p":{"enum":%s},"q":{"type":%s}}}}`,
					name, shuffled("region", "p", "q"), shuffled("x", "y", "z"), shuffled("string", "null")))
		}
		mock.ServeHTTP(w, r)
	}
}

func TestOrderOfSetsCostsNothing(t *testing.T) {
	t.Parallel()
	names := numbered(5)
	var costs []string
	for _, handler := range []http.Handler{annotated(names...), shuffling(names...)} {
		simulate(t, handler, func(s *simulation) {
			s.run(14 * time.Minute)
			s.restart()
			s.cacheBudget = publish.Budget{}
			s.run(14 * time.Minute)
			s.restart()
			s.run(14 * time.Minute)
			s.expectAdmitted(strings.Join(names, " "))
			costs = append(costs, fmt.Sprint(s.calls(), len(s.catalogs), s.events, s.object.Status.Warnings))
		})
	}
	if costs[0] != costs[1] {
		t.Errorf("calls, writes, Events and warnings: a steady server has %s, and this one %s", costs[0], costs[1])
	}
}

func TestOrderOfSetsDelaysNoNewTool(t *testing.T) {
	t.Parallel()
	simulate(t, shuffling(numbered(20)...), func(s *simulation) {
		s.settle(strings.Join(numbered(20), " "))
		s.server.Set(shuffling(numbered(21)...))
		s.poll()
		s.run(5 * time.Second)
		s.expectAdmitted(strings.Join(numbered(21), " "))
	})
}

func TestOrderOfSetsChangesNoExcludedToolAfterARestart(t *testing.T) {
	t.Parallel()
	for _, excludeB := range []func(s *simulation){
		func(s *simulation) { s.exclude("b") },
		func(s *simulation) { s.setPolicies(validating("tool.name != 'b'")) },
	} {
		simulate(t, shuffling("a", "b"), func(s *simulation) {
			excludeB(s)
			s.settle("a")
			for range 3 {
				s.restart()
				s.run(time.Minute)
			}
			s.expect("Events", s.events, "[]")
			s.expectNoCatalogWrite()
		})
	}
}

func TestOrderOfSetsMakesNoReplicaAndKeepsAnApproval(t *testing.T) {
	t.Parallel()
	simulatePods(t, shuffling("a"), "a", func(s *simulation) {
		s.expect("lists", s.object.Status.Replicas.Lists, 1)
		tool := s.published.Verdict.Tools[0]
		s.approve(string(s.api.payload("orders-catalog").Definitions()(&tool.Tool)))
		s.addPod("v2-a", shuffling("a"), true)
		s.run(time.Minute)
		s.expectGate("v2-a", "open")
		s.removePods("v1-a", "v1-b", "v1-c", "v2-a")
		s.run(time.Minute)
		s.addPods(shuffling("a"), "v3-a")
		s.run(time.Hour)
		s.expectExports()
		s.expect("its history", s.story("a"), "Approved")
	})
}

func TestApprovedOrderWinsOverTheKnownOne(t *testing.T) {
	t.Parallel()
	known := mcptest.Annotated("a")
	reordered := strings.Replace(known, `["region","query"]`, `["query","region"]`, 1)
	simulate(t, serving(known), func(s *simulation) {
		s.settle("a")
		s.server.Set(serving(reordered))
		s.approve(reordered)
		s.run(time.Minute)
		s.expectAdmitted("a")
	})
}

func TestUnstableDefinitionIsWarnedOfAndIsNoReplica(t *testing.T) {
	t.Parallel()
	expectWarning := func(s *simulation) {
		warnings := s.object.Status.Warnings
		s.expect("warnings", len(warnings), 1)
		s.expect("the warning", []string{warnings[0].Reason, warnings[0].Pointer}, "[UnstableDefinition /description]")
	}
	simulate(t, timestamped("a"), func(s *simulation) {
		s.run(time.Hour)
		expectWarning(s)
		s.expectCondition("ReplicasAgree", "Unknown/ReplicasNotVisible")
		s.expect("one check takes samples", s.server.Listings() < 14+32, true)
	})
	simulatePods(t, timestamped("a"), "a", func(s *simulation) {
		expectWarning(s)
		s.expectCondition("ReplicasAgree", "True/AllAgree")
	})
}
