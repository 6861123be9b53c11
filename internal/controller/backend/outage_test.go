package backend_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var unavailable = mcptest.Status(http.StatusServiceUnavailable)

func TestARolloutThatEndsAnOutageCostsNoTool(t *testing.T) {
	for _, isGated := range []bool{false, true} {
		t.Run(fmt.Sprint("gated: ", isGated), func(t *testing.T) {
			healthy := annotated("a", "b")
			simulatePods(t, healthy, "a b", func(s *simulation) {
				s.setOldPods(unavailable)
				s.run(time.Hour)
				s.addPod("v2-a", healthy, isGated)
				s.run(2 * time.Minute)
				s.removePods("v1-a", "v1-b", "v1-c")
				s.run(10 * time.Minute)
				if len(s.exports) != 1 {
					s.Errorf("the exports were %q", s.exports)
				}
			})
		})
	}
}

func TestAnOutageOfAllPodsOpensNoGate(t *testing.T) {
	for _, firstBack := range []string{"v1-a", "v2-b"} {
		t.Run(firstBack, func(t *testing.T) {
			healthy, lax := annotated("a", "b"), openOn("b", "a", "b")
			simulatePods(t, healthy, "a b", func(s *simulation) {
				s.addPod("v2-a", lax, true)
				s.run(time.Minute)
				s.addPod("v2-b", healthy, true)
				s.run(time.Hour)
				for _, pod := range s.pods {
					pod.Set(unavailable)
				}
				s.run(time.Hour)
				s.pods[firstBack].Set(healthy)
				s.run(4 * time.Minute)
				s.setOldPods(healthy)
				s.pods["v2-a"].Set(lax)
				s.pods["v2-b"].Set(healthy)
				s.run(20 * time.Minute)
				s.expectGate("v2-a", "HeaderNotEnforced")
				s.expectGate("v2-b", "HeaderNotEnforced")
				s.expectAdmitted("a b")
			})
		})
	}
}

func TestAnOutageDoesNotReviveTheBlameOfAPodThatIsLongGone(t *testing.T) {
	healthy := annotated("a", "b")
	simulatePods(t, healthy, "a b", func(s *simulation) {
		s.addPods(openOn("b", "a", "b"), "v1-d")
		s.run(7 * time.Hour)
		s.pods["v1-d"].Set(unavailable)
		s.run(14 * time.Hour)
		s.expectAdmitted("a b")
		before := len(s.exports)
		s.setOldPods(unavailable)
		s.run(10 * time.Minute)
		for _, name := range []string{"v1-a", "v1-b", "v1-c"} {
			s.pods[name].Set(healthy)
		}
		s.run(time.Hour)
		if len(s.exports) != before {
			s.Errorf("the exports were %q", s.exports)
		}
	})
}
