package backend_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// slowStarter does not enforce the headers of b in its first 20 seconds.
func slowStarter() http.Handler {
	return mcptest.Divert(until(time.Now().Add(20*time.Second)), openOn("b", "a", "b"), annotated("a", "b"))
}

func TestAFailedPodThatKeepsRestartingDoesNotStopTheTurns(t *testing.T) {
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.addPods(openOn("b", "a", "b"), "v1-d")
		s.run(7 * time.Hour)
		s.expectAdmitted("a")
		s.addPods(openOn("a", "a", "b"), "v1-e")
		for range 2 {
			s.takeDown("v1-d")
			s.run(10 * time.Second)
			s.bringBack("v1-d")
			s.run(4 * time.Hour)
		}
		s.expectAdmitted("")
	})
}

func TestEachPodsFailureIsConfirmed(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		t.Run(fmt.Sprint("the manager restarts: ", restarts), func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.addPods(openOn("b", "a", "b"), "v1-d")
				s.run(7 * time.Hour)
				s.addPods(slowStarter(), "v1-e")
				s.run(time.Second)
				s.requestCheck()
				s.run(time.Minute)
				if restarts {
					s.restart()
				}
				s.run(20 * time.Minute)
				s.removePods("v1-d")
				s.run(5 * time.Minute)
				s.expectAdmitted("a b")
			})
		})
	}
}

func TestOnePodsPassCancelsNoOthersConfirmation(t *testing.T) {
	for _, gap := range []time.Duration{30 * time.Second, 110 * time.Second} {
		t.Run(gap.String(), func(t *testing.T) {
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				s.addPods(openOn("b", "a", "b"), "v1-d", "v1-e")
				s.run(13 * time.Hour)
				for _, name := range []string{"v1-e", "v1-d"} {
					s.takeDown(name)
					s.run(time.Second)
					s.pods[name].Set(slowStarter())
					s.bringBack(name)
					s.run(gap)
				}
				s.run(15 * time.Minute)
				s.expectAdmitted("a b")
			})
		})
	}
}
