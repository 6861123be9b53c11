package backend_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// balanced sends one request in so many to the second replica.
func balanced(seed uint64, oneIn int, first, second http.Handler) http.Handler {
	random := rand.New(rand.NewPCG(seed, 0))
	return mcptest.Divert(func(mcptest.Request) bool { return random.IntN(oneIn) == 0 }, second, first)
}

func plain(names ...string) *mcptest.Mock {
	mock := &mcptest.Mock{}
	for _, name := range names {
		mock.Tools = append(mock.Tools, mcptest.Plain(name, ""))
	}
	return mock
}

func TestReplicasBehindAURLCauseThreeExportWritesAtMost(t *testing.T) {
	t.Parallel()
	stamped := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			serving(mcptest.Plain("both", time.Now().String()), mcptest.Plain(name, "")).ServeHTTP(w, r)
		}
	}
	for name, replicas := range map[string][2]http.Handler{
		"one tool each":   {plain("both", "x"), plain("both", "y")},
		"one tool more":   {plain("both"), plain("both", "y")},
		"with timestamps": {stamped("x"), stamped("y")},
	} {
		for seed := range uint64(8) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				simulate(t, balanced(seed, 2, replicas[0], replicas[1]), func(s *simulation) {
					s.run(4 * time.Hour)
					s.restart()
					s.run(4 * time.Hour)
					s.expect(fmt.Sprintf("the writes %q are few", s.exports), len(s.exports) <= 3, true)
					s.expectCondition("ReplicasAgree", "False/ListsDiffer")
					s.expect("a few listings a poll", len(s.server.Requests("server/discover")) < 600, true)
				})
			})
		}
	}
}

func TestFaultOnEitherReplicaKeepsItsToolOut(t *testing.T) {
	t.Parallel()
	good, bad := plain("a", "b"), serving(mcptest.Plain("a", ""), mcptest.BadAnnotation("b"))
	for _, oneIn := range []int{2, 8} {
		simulate(t, balanced(1, oneIn, good, bad), func(s *simulation) {
			s.run(3 * time.Hour)
			s.settle("a")
			s.run(12 * time.Hour)
			s.restart()
			s.run(time.Hour)
			s.expectExports()
			s.expectCondition("ReplicasAgree", "False/VerdictsDiffer")

			s.server.Set(good)
			s.run(7 * time.Minute)
			s.expectExports("a b")
			s.expectCondition("ReplicasAgree", "Unknown/ReplicasNotVisible")
		})
	}
}

func TestRollbackBehindAURLIsFollowed(t *testing.T) {
	t.Parallel()
	for _, next := range []*mcptest.Mock{annotated("a", "new"), annotated("a", "old", "new"), annotated("a"), serving(mcptest.BadAnnotation("a"))} {
		simulate(t, annotated("a", "old"), func(s *simulation) {
			s.settle("a old")
			s.server.Set(next)
			s.run(20 * time.Minute)
			s.server.Set(annotated("a", "old"))
			s.run(7 * time.Minute)
			s.expectAdmitted("a old")
			s.expect("size step", s.published.Size, 0)
			s.expectCondition("ReplicasAgree", "Unknown/ReplicasNotVisible")
		})
	}
}

func TestToolThatOneReplicaLacksIsNotBlamedForIt(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a", "x"), func(s *simulation) {
		s.settle("a x")
		lists := 0
		inTurn := func(r mcptest.Request) bool {
			if r.Method == "tools/list" && r.Header.Get("Mcp-Method") == r.Method {
				lists++
			}
			return lists%2 == 1
		}
		s.server.Set(mcptest.Divert(inTurn, serving(mcptest.Annotated("a"), mcptest.Plain("y", "")), annotated("a", "x")))
		s.run(time.Hour)
		s.server.Set(balanced(1, 2, serving(mcptest.Annotated("a"), mcptest.Plain("y", "")), annotated("a", "x")))
		s.run(time.Hour)
		s.restart()
		s.run(time.Hour)
		s.expectExports("a x y")
	})
}
