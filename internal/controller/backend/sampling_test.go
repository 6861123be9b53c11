package backend_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// balanced sends one request in so many to the second replica.
func balanced(seed uint64, oneIn int, first, second http.Handler) http.Handler {
	return mcptest.Divert(atRandom(seed, oneIn), second, first)
}

func plain(names ...string) *mcptest.Mock {
	mock := &mcptest.Mock{}
	for _, name := range names {
		mock.Tools = append(mock.Tools, mcptest.Plain(name, ""))
	}
	return mock
}

// balancedByConnection sends every other connection to the second replica.
func balancedByConnection(seed int64, first, second http.Handler) http.Handler {
	return mcptest.Divert(func(r mcptest.Request) bool {
		return rand.New(rand.NewPCG(uint64(seed), uint64(r.Connection))).IntN(2) == 0
	}, second, first)
}

// bothBalancers runs a test behind a balancer of requests, and behind one of connections.
func bothBalancers(t *testing.T, seeds int, test func(t *testing.T, balance func(a, b http.Handler) http.Handler)) {
	for seed := range int64(seeds) {
		t.Run(fmt.Sprint("requests ", seed), func(t *testing.T) {
			test(t, func(a, b http.Handler) http.Handler { return balanced(uint64(seed), 2, a, b) })
		})
		t.Run(fmt.Sprint("connections ", seed), func(t *testing.T) {
			test(t, func(a, b http.Handler) http.Handler { return balancedByConnection(seed, a, b) })
		})
	}
}

func TestReplicasBehindAURLWriteTheExportOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		a, b     http.Handler
		listings int
	}{
		"one tool each":   {plain("both", "x"), plain("both", "y"), 200},
		"one tool more":   {plain("both"), plain("both", "y"), 200},
		"with timestamps": {timestamped("both", "x"), timestamped("both", "y"), 750},
	} {
		t.Run(name, func(t *testing.T) {
			bothBalancers(t, 2, func(t *testing.T, balance func(a, b http.Handler) http.Handler) {
				simulate(t, balance(c.a, c.b), func(s *simulation) {
					s.run(30 * time.Minute)
					s.restart()
					s.run(20 * time.Minute)
					s.expect("writes", len(s.exports), 1)
					s.expectCondition("ReplicasAgree", "False/ListsDiffer")
					s.expect("a few listings a poll", s.server.Listings() < c.listings, true)
				})
			})
		})
	}
}

func TestUnapprovedDefinitionOnOneReplicaKeepsItsToolOut(t *testing.T) {
	t.Parallel()
	approved, other := mcptest.Plain("a", "approved"), mcptest.Plain("a", "other")
	bothBalancers(t, 3, func(t *testing.T, balance func(a, b http.Handler) http.Handler) {
		simulate(t, serving(approved), func(s *simulation) {
			s.approve(approved)
			s.settle("a")
			s.server.Set(balance(serving(approved), serving(other)))
			s.run(6 * time.Hour)
			s.expectExports("")
			s.expect("warnings", s.published.Verdict.Tools[0].Has(rule.UnstableDefinition), false)
		})
	})
}

func TestRestartSamplesOnlyIfTheListDiffersFromTheCatalog(t *testing.T) {
	t.Parallel()
	steady := serving(mcptest.Annotated("a"), mcptest.BadAnnotation("b"), mcptest.Plain("c", ""))
	simulate(t, steady, func(s *simulation) {
		s.settle("a c")
		listings := s.server.Listings()
		s.restart()
		s.run(time.Minute)
		s.expect("listings", s.server.Listings()-listings, 1)

		fixed := serving(mcptest.Annotated("a"), mcptest.Plain("b", ""), mcptest.Plain("c", ""))
		isFirstListing := until(time.Now().Add(1500 * time.Microsecond))
		both := balancedByConnection(1, steady, fixed)
		s.server.Set(mcptest.Divert(isFirstListing, delayed(time.Millisecond, fixed), both))
		s.restart()
		s.run(time.Minute)
		s.expectExports()
		s.expectCondition("ReplicasAgree", "False/VerdictsDiffer")
	})
}

func TestToolOfOneReplicaWaitsThroughRestartsAndARestore(t *testing.T) {
	t.Parallel()
	bothBalancers(t, 2, func(t *testing.T, balance func(a, b http.Handler) http.Handler) {
		simulate(t, plain("a"), func(s *simulation) {
			s.run(time.Minute)
			s.server.Set(balance(plain("a"), plain("a", "b")))
			s.run(time.Hour)
			for _, restart := range []func(){s.restart, s.restart, s.restoreFromBackup} {
				restart()
				s.run(10 * time.Second)
				s.expectCondition("ReplicasAgree", "False/ListsDiffer")
			}
			s.expectExports()
		})
	})
}

func TestUpgradeAndRollbackOfOneProcessAreFollowedAtOnce(t *testing.T) {
	t.Parallel()
	old := []string{mcptest.Plain("a", "old"), mcptest.Annotated("b")}
	upgraded := serving(mcptest.Plain("a", "new"), mcptest.Described(mcptest.Optional("b"), "new"))
	simulate(t, serving(old...), func(s *simulation) {
		s.approve(old...)
		s.settle("a b")
		for range 3 {
			s.server.Set(upgraded)
			s.requestCheck()
			s.run(2 * time.Second)
			s.expectAdmitted("")
			s.server.Set(serving(old...))
			s.requestCheck()
			s.run(2 * time.Second)
			s.expectAdmitted("a b")
			s.expect("size step", s.published.Size, store.Whole)
			s.expectCondition("ReplicasAgree", "Unknown/ReplicasNotVisible")
		}
	})
}

func TestRateLimitEndsSamplingAndIsNoOutage(t *testing.T) {
	t.Parallel()
	simulate(t, plain("a"), func(s *simulation) {
		s.settle("a")
		s.server.Set(&limited{next: plain("a", "b"), refuse: mcptest.Limited, requests: 10, window: time.Minute})
		s.run(10 * time.Minute)
		s.expect("Events", s.events, "[ToolAdded b]")
	})
}

func TestFaultOnEitherReplicaKeepsItsToolOut(t *testing.T) {
	t.Parallel()
	good, bad := plain("a", "b"), serving(mcptest.Plain("a", ""), mcptest.BadAnnotation("b"))
	for _, oneIn := range []int{2, 8} {
		simulate(t, balanced(1, oneIn, good, bad), func(s *simulation) {
			s.run(3 * time.Hour)
			s.settle("a")
			s.run(4 * time.Hour)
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
	for _, next := range []*mcptest.Mock{
		annotated("a", "new"), annotated("a", "old", "new"), annotated("a"), serving(mcptest.BadAnnotation("a")),
	} {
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
	lacking := serving(mcptest.Optional("a"), mcptest.Plain("y", ""))
	bothBalancers(t, 3, func(t *testing.T, balance func(a, b http.Handler) http.Handler) {
		whole := serving(mcptest.Optional("a"), mcptest.ReadOnly(mcptest.Optional("x")))
		simulate(t, whole, func(s *simulation) {
			s.settle("a x")
			s.server.Set(balance(lacking, whole))
			s.requestCheck()
			s.run(time.Hour)
			s.restart()
			s.run(7 * time.Hour)
			s.expectExports()
			s.expectCondition("HeadersEnforced", "True/AllEnforced")
			s.expectExcluded("y", "AdmissionPending", "Only some of the replicas")
		})
	})
}

func TestToolThatOnlyALaxReplicaHasIsExcluded(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a", "x"), func(s *simulation) {
		s.settle("a x")
		s.server.Set(balancedByConnection(1, annotated("a"), openOn("x", "a", "x")))
		s.requestCheck()
		s.run(time.Minute)
		s.expectExcluded("x", "HeaderNotEnforced", "")
	})
}

func TestServerThatLosesItsToolsDuringARoundIsNotBlamed(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a", "b"), func(s *simulation) {
		s.settle("a b")
		s.requestCheck()
		s.run(600 * time.Millisecond) // calibration is over
		s.server.Set(mcptest.Divert(until(time.Now().Add(20*time.Second)), annotated(), annotated("a", "b")))
		s.run(20 * time.Minute)
		s.expectNoCatalogWrite()
		s.expectCondition("HeadersEnforced", "True/AllEnforced")
	})
}

// inTurn is a round-robin balancer that no other traffic shifts.
func inTurn(replicas ...http.Handler) http.HandlerFunc {
	var requests atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		replicas[int(requests.Add(1))%len(replicas)].ServeHTTP(w, r)
	}
}

func TestRoundRobinHidesNoReplica(t *testing.T) {
	t.Parallel()
	good, bad := plain("a", "x"), serving(mcptest.Plain("a", ""), mcptest.BadAnnotation("x"))
	for _, replicas := range [][]http.Handler{{good, bad}, {bad, good}, {good, good, bad, good}} {
		simulate(t, inTurn(replicas...), func(s *simulation) {
			s.run(2 * time.Hour)
			s.expectExcluded("x", "InvalidHeaderName", "")
		})
	}
}

func TestRoundRobinOverReplicasThatLackAToolChangesNothing(t *testing.T) {
	t.Parallel()
	whole, lacking := annotated("a", "x"), annotated("a")
	for _, replicas := range [][]http.Handler{{whole, lacking}, {lacking, whole}, {whole, lacking, lacking}} {
		simulate(t, whole, func(s *simulation) {
			s.settle("a x")
			s.server.Set(inTurn(replicas...))
			s.requestCheck()
			s.run(time.Hour)
			s.expectExports()
		})
	}
}
