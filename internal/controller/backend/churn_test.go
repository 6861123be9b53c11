package backend_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// Whatever happens to pods and to the manager, once all is calm no tool is admitted that a ready pod fails, and one that all of them pass is.
func TestCatalogFollowsThePods(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			releases := []release{randomRelease(random), randomRelease(random), randomRelease(random)}
			simulate(t, mcptest.Status(503), func(s *simulation) {
				s.addPods(releases[0], "0-first")
				for step := range 40 {
					s.disturb(random, releases, step)
					s.run([]time.Duration{time.Millisecond, time.Second, 40 * time.Second, 17 * time.Minute}[random.IntN(4)])
					if random.IntN(4) == 0 {
						s.calm(releases)
						s.expectTruthOf(releases)
					}
				}
			})
		})
	}
}

func (s *simulation) disturb(random *rand.Rand, releases []release, step int) {
	pod := &s.service.Pods[random.IntN(len(s.service.Pods))]
	switch random.IntN(12) {
	case 0:
		s.restart()
	case 1:
		s.restoreFromBackup()
	case 2:
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.URL += "x" })
	case 3:
		s.credentials += "x"
	case 4, 5, 6:
		i := random.IntN(len(releases))
		s.addPod(fmt.Sprint(i, "-", step), releases[i], random.IntN(3) == 0)
	case 7, 8:
		if len(s.service.Pods) > 1 {
			s.removePods(pod.Name)
		}
	case 9:
		pod.Running, pod.Ready = false, false
	default:
		troubles := []http.Handler{mcptest.Status(500), annotated(), mcptest.Limited(7), mcptest.Divert(mcptest.IsCall, mcptest.Status(503), releases[pod.Revision[0]-'0'])}
		s.pods[pod.Name].Set(troubles[random.IntN(len(troubles))])
		pod.Restarts++
	}
}

func (s *simulation) calm(releases []release) {
	for i := range s.service.Pods {
		pod := &s.service.Pods[i]
		s.pods[pod.Name].Set(releases[pod.Revision[0]-'0'])
		pod.Running, pod.Ready = true, !pod.Gated
	}
	s.run(20 * time.Minute)
	s.expect("runs", releases[0].Runs.Load()+releases[1].Runs.Load()+releases[2].Runs.Load(), 0)
}

func (s *simulation) expectTruthOf(releases []release) {
	s.Helper()
	for _, name := range []string{"a", "b", "c", "d"} {
		ready := slices.DeleteFunc(slices.Clone(s.service.Pods), func(pod backend.Pod) bool { return !pod.Ready })
		listing, passing := 0, 0
		for _, pod := range ready {
			r := releases[pod.Revision[0]-'0']
			if slices.ContainsFunc(r.Tools, func(tool string) bool { return strings.Contains(tool, `"name":"`+name+`"`) }) {
				listing++
			}
			if slices.Contains(r.admissible, name) {
				passing++
			}
		}
		if isDecided := listing == 0 || passing < listing || passing == len(ready); isDecided {
			s.expect(fmt.Sprint(name, " on ", ready), slices.Contains(s.published.Verdict.AdmittedNames(), name), passing == len(ready))
		}
	}
	s.expect("size step", s.published.Size, 0)
}
