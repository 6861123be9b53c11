package backend_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// Here pods of one revision list the same tools, and some of them do not enforce the header of b.
// Once a probe has reached such a pod, nothing that happens to its siblings or to the manager may clear it.
func TestNoSiblingClearsAPodInRandomHistories(t *testing.T) {
	t.Parallel()
	pauses := []time.Duration{20 * time.Second, time.Minute, time.Minute, 4 * time.Minute, 17 * time.Minute}
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
				h := &siblings{
					simulation: s, random: rand.New(rand.NewPCG(uint64(seed), 2)),
					lax: map[string]bool{}, downSince: map[string]time.Time{},
				}
				for range 30 {
					h.disturb()
					h.runAndCheck(pauses[h.random.IntN(len(pauses))])
				}
				h.repair()
				s.run(6 * time.Minute)
				s.expectAdmitted("a b")
				s.expect("held pods", len(s.state.Wanted.Gates), 0)
			})
		})
	}
}

type siblings struct {
	*simulation
	random    *rand.Rand
	lax       map[string]bool
	downSince map[string]time.Time
}

func (h *siblings) disturb() {
	pod := h.service.Pods[h.random.IntN(len(h.service.Pods))].Name
	action := h.random.IntN(14)
	h.Logf("%s: action %d, pod %s, lax %v", time.Now().Format(time.TimeOnly), action, pod, h.lax)
	switch action {
	case 0:
		h.restart()
	case 1:
		h.restoreFromBackup()
	case 2, 3:
		h.requestCheck()
	case 4, 5, 6, 7:
		name := fmt.Sprint("v", 1+h.random.IntN(2), "-", len(h.pods))
		h.lax[name] = h.random.IntN(2) == 0
		h.addPod(name, annotated("a", "b"), true)
		if h.lax[name] {
			h.pods[name].Set(openOn("b", "a", "b"))
		}
	case 8, 9:
		if pod != "v1-a" {
			h.removePods(pod)
		}
	case 10, 11, 12:
		if !h.pod(pod).Running {
			h.bringBack(pod)
		} else if pod != "v1-a" {
			h.takeDown(pod)
			h.downSince[pod] = time.Now()
		}
	case 13:
		h.exclude("b")
		h.run(time.Minute)
		h.exclude()
	}
}

func (h *siblings) isCaught(pod backend.Pod) bool {
	return h.lax[pod.Name] && slices.ContainsFunc(h.pods[pod.Name].Requests("tools/call"), mcptest.CallsTo("b"))
}

func (h *siblings) runAndCheck(d time.Duration) {
	h.Helper()
	before := slices.DeleteFunc(slices.Clone(h.service.Pods), func(pod backend.Pod) bool { return !h.isCaught(pod) })
	wasExcluded := h.admitted() == "a"
	h.catalogs, h.events = nil, nil
	h.run(d)
	h.expect("a is admitted throughout", slices.Contains(h.catalogs, "") || slices.Contains(h.catalogs, "b"), false)
	for _, pod := range h.service.Pods {
		h.expect("b is admitted beside "+pod.Name, pod.Ready && h.isCaught(pod) && h.admitted() == "a b", false)
	}
	for _, pod := range before {
		revision, _, _ := strings.Cut(pod.Name, "-")
		mayBeBack := pod.Running || time.Since(h.downSince[pod.Name]) < 15*time.Minute
		if pod.Ready && wasExcluded {
			h.expect("b is readmitted beside "+pod.Name, slices.Contains(h.catalogs, "a b"), false)
		}
		hasPassed := func(event string) bool { return strings.HasPrefix(event, "Passed "+revision) }
		if pod.Held && mayBeBack {
			h.expect("a gate opens beside "+pod.Name, slices.ContainsFunc(h.events, hasPassed), false)
		}
	}
}

func (h *siblings) repair() {
	for _, pod := range h.service.Pods {
		h.pods[pod.Name].Set(annotated("a", "b"))
		h.bringBack(pod.Name)
	}
}
