package backend_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var histories = flag.Int("histories", 24, "how many random histories each property test plays")

// A history is a random series of things that happen to pods, policies, approvals and the manager.
// The README's promises are checked after every reconcile, and the whole truth whenever all is calm.
func TestPromisesHoldInRandomHistories(t *testing.T) {
	t.Parallel()
	pauses := []time.Duration{time.Millisecond, time.Second, 40 * time.Second, 4 * time.Minute, 17 * time.Minute}
	seeds := []int{79} // it crashes just as the stored evidence passes to another revision
	for seed := range *histories {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, mcptest.Status(503), func(s *simulation) {
				h := newHistory(s, uint64(seed))
				s.afterStep = h.checkPromises
				for range 40 {
					h.disturb()
					if h.detours.IntN(20) == 0 {
						h.misdirect()
					}
					s.run(pauses[h.random.IntN(len(pauses))])
					if h.random.IntN(5) == 0 {
						h.calm()
						h.checkTruth()
					}
				}
			})
		})
	}
}

var toolNames = []string{"a", "b", "c", "d"}

// history knows the truth about a simulation.
type history struct {
	*simulation
	random *rand.Rand
	// detours has a source of its own, so that a seed plays the same history around them.
	detours *rand.Rand
	// requestsSeen counts, by server, the requests that have been checked for Secrets.
	requestsSeen map[*mcptest.Server]int
	releases     []release
	// troubled holds the pods that do not behave like their release.
	troubled map[string]bool
	// servedAt is when each release last got traffic, and troubledAt is when any pod was last troubled.
	servedAt   map[int]time.Time
	troubledAt time.Time
	// distrustedAt is when the catalog was last restored from a backup.
	distrustedAt time.Time
	// denies is true while a cluster policy denies the tool "d", and demandsApproval while one requires approval.
	denies, demandsApproval bool
	wasAdmitted             []string
}

func newHistory(s *simulation, seed uint64) *history {
	h := &history{
		simulation: s, random: rand.New(rand.NewPCG(seed, 1)), detours: rand.New(rand.NewPCG(seed, 2)),
		requestsSeen: map[*mcptest.Server]int{},
		troubled:     map[string]bool{}, servedAt: map[int]time.Time{},
	}
	for range 3 {
		h.releases = append(h.releases, randomRelease(h.random))
	}
	if seed%3 == 0 {
		s.cacheBudget = publish.Budget{}
		s.restart()
	}
	if seed%2 == 1 { // the promises are then about the export
		s.object.Spec.Guard = &v1alpha1.Guard{}
		s.object.Spec.Gateways = []v1alpha1.Gateway{{Name: "export", ToolHive: &v1alpha1.ToolHive{}}}
	}
	s.addPods(h.releases[0], "0-first")
	return h
}

func releaseOf(pod backend.Pod) int { return int(pod.Revision[0] - '0') }

func (h *history) disturb() {
	pod := &h.service.Pods[h.random.IntN(len(h.service.Pods))]
	action := h.random.IntN(20)
	h.Logf("%s: action %d, pod %s", time.Now().Format(time.TimeOnly), action, pod.Name)
	switch action {
	case 0:
		h.restart()
	case 1:
		h.api.crashAt = 1 + h.random.IntN(4)
	case 2:
		h.distrustedAt = time.Now()
		h.restoreFromBackup()
	case 3:
		h.rotateSecret()
	case 4:
		h.requestCheck()
	case 5, 6, 7, 8:
		i := h.random.IntN(len(h.releases))
		latency := time.Duration(h.random.IntN(20)) * time.Millisecond
		h.addPod(fmt.Sprint(i, "-", len(h.pods)), delayed(latency, h.releases[i]), h.random.IntN(2) == 0)
	case 9, 10, 11:
		if len(h.service.Pods) > 1 {
			h.removePods(pod.Name)
		}
	case 12:
		pod.Running, pod.Ready = false, false
	case 13, 14:
		h.trouble(pod)
	case 15:
		h.changePolicy()
	case 16:
		h.edit(func(spec *v1alpha1.MCPBackendSpec) {
			spec.Tools.Exclude = [][]v1alpha1.Pattern{nil, nil, {"a"}, {"b"}}[h.random.IntN(4)]
		})
	case 17:
		h.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Approval.Required = h.random.IntN(3) == 0 })
	default:
		h.approveRelease(h.releases[h.random.IntN(len(h.releases))])
	}
}

// misdirect tries for a while to have the Secret sent where it must not go, or a private address dialled.
func (h *history) misdirect() {
	url, origins, pods := h.object.Spec.URL, h.api.secretOrigins, h.service.Pods
	h.troubled["the URL"] = true
	h.rotateSecret()
	elsewhere := []string{"http://127.0.0.2", "http://127.0.0.1:81", "http://10.0.0.1"}[h.detours.IntN(3)]
	switch h.detours.IntN(3) {
	case 0:
		h.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.URL = v1alpha1.URL(elsewhere + "/mcp") })
	case 1:
		h.api.secretOrigins += ",http://10.0.0.1"
		h.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.URL = "http://10.0.0.1/mcp" })
	case 2:
		h.server.Set(http.RedirectHandler(elsewhere+"/mcp", http.StatusTemporaryRedirect))
	}
	h.service.Pods = nil // so that the URL is checked
	h.run(time.Minute)
	h.server.Set(mcptest.Status(503))
	h.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.URL = url })
	h.api.secretOrigins, h.service.Pods = origins, pods
}

func (h *history) trouble(pod *backend.Pod) {
	own := h.releases[releaseOf(*pod)]
	troubles := []http.Handler{
		mcptest.Status(500), mcptest.Limited(7), http.HandlerFunc(mcptest.Hang),
		annotated(), withoutProbes(own),
	}
	h.pods[pod.Name].Set(troubles[h.random.IntN(len(troubles))])
	h.troubled[pod.Name] = true
	pod.Restarts += int32(h.random.IntN(2))
}

func (h *history) changePolicy() {
	h.denies, h.demandsApproval = h.random.IntN(2) == 0, h.random.IntN(4) == 0
	var specs []string
	if h.denies {
		specs = append(specs, validating("tool.name != 'd'"))
	}
	if h.demandsApproval {
		specs = append(specs, "requireApproval: true")
	}
	h.setPolicies(specs...)
}

func (h *history) approveRelease(r release) {
	h.edit(func(spec *v1alpha1.MCPBackendSpec) {
		if spec.Approval.Digests == nil {
			spec.Approval.Digests = map[string]v1alpha1.DigestList{}
		}
		for name, digest := range r.digests {
			if !slices.Contains(spec.Approval.Digests[name], digest) {
				spec.Approval.Digests[name] = append(spec.Approval.Digests[name], digest)
			}
		}
	})
}

func (h *history) calm() {
	h.Logf("%s: calm", time.Now().Format(time.TimeOnly))
	for i := range h.service.Pods {
		pod := &h.service.Pods[i]
		h.pods[pod.Name].Set(h.releases[releaseOf(*pod)])
		pod.Running, pod.Ready = true, !pod.Gated
	}
	h.run(20 * time.Minute)
	clear(h.troubled)
	h.run(10 * time.Minute)
}

// allows is the truth about the backend's spec and the cluster's policies.
func (h *history) allows(name string, digest v1alpha1.Digest) bool {
	spec := h.object.Spec
	isApproved := !spec.Approval.Required && !h.demandsApproval || slices.Contains(spec.Approval.Digests[name], digest)
	return isApproved && !slices.Contains(spec.Tools.Exclude, v1alpha1.Pattern(name)) && (!h.denies || name != "d")
}

func (h *history) passes(r release, name string) bool {
	return slices.Contains(r.admissible, name) && h.allows(name, r.digests[name])
}

func (h *history) fails(r release, name string) bool {
	return r.digests[name] != "" && !h.passes(r, name)
}

func (h *history) checkPromises() {
	h.Helper()
	h.checkDestinations()
	if h.published == nil {
		return
	}
	for _, pod := range h.service.Pods {
		if pod.Ready || h.isLetIn(pod.Name) {
			h.servedAt[releaseOf(pod)] = time.Now()
		}
	}
	if len(h.troubled) > 0 {
		h.troubledAt = time.Now()
	}
	admitted := h.published.Verdict.ExportableNames()
	for _, name := range toolNames {
		is, was := slices.Contains(admitted, name), slices.Contains(h.wasAdmitted, name)
		if is && !was {
			h.checkAdmission(name)
		}
		if was && !is {
			h.checkLoss(name)
		}
	}
	h.wasAdmitted = admitted
	h.expect("the catalog has its definitions", h.published.Size, store.Whole)
	for _, tool := range h.published.Verdict.Tools {
		isAllowed := h.allows(tool.Name, v1alpha1.Digest(tool.Served().Digest))
		h.expect("promise 6: "+tool.Name+" is admitted against a policy", tool.Admitted && !isAllowed, false)
	}
	for _, r := range h.releases {
		h.expect("promise 3: tools that ran", r.Runs.Load(), 0)
	}
	h.checkGates(admitted)
}

func (h *history) checkDestinations() {
	h.Helper()
	for address := range h.dialed.Range {
		isGranted := netip.MustParseAddrPort(address.(string)).Addr().IsLoopback()
		h.expect(fmt.Sprint("promise 5: ", address, " may be dialled"), isGranted, true)
	}
	for _, server := range append(slices.Collect(maps.Values(h.pods)), h.server) {
		requests := server.RequestsFrom(h.requestsSeen[server])
		h.requestsSeen[server] += len(requests)
		for _, request := range requests {
			if request.Header.Get("X-Key") != "" {
				h.expect("promise 5: the host that gets the Secret", request.Host, "127.0.0.1")
			}
		}
	}
}

func (h *history) checkAdmission(name string) {
	h.Helper()
	for _, pod := range h.service.Pods {
		isFaulty := pod.Ready && !h.troubled[pod.Name] && h.fails(h.releases[releaseOf(pod)], name)
		h.expect("promise 2: "+name+" is admitted although it fails on "+pod.Name, isFaulty, false)
	}
}

// checkLoss looks for the cause of a tool's loss: a release that fails or lacks it, trouble, or a distrusted backup.
func (h *history) checkLoss(name string) {
	h.Helper()
	isGoverned := len(h.policies) > 0
	hasCause := time.Since(h.troubledAt) < 10*time.Minute || isGoverned && time.Since(h.distrustedAt) < time.Hour
	for i, r := range h.releases {
		mayServe := slices.ContainsFunc(h.service.Pods, func(pod backend.Pod) bool { return releaseOf(pod) == i })
		hasCause = hasCause || (mayServe || time.Since(h.servedAt[i]) < time.Hour) && !h.passes(r, name)
	}
	h.expect("promises 1 and 4: "+name+" is lost for a cause", hasCause, true)
}

func (h *history) checkGates(admitted []string) {
	h.Helper()
	for _, gate := range h.state.Wanted.Gates {
		if gate.Reason != v1alpha1.ReasonGatePassed || time.Since(h.troubledAt) < time.Minute {
			continue
		}
		for _, name := range admitted {
			isLost := h.fails(h.releases[releaseOf(*h.pod(gate.Pod))], name)
			h.expect(gate.Pod+" has passed its gate although it fails "+name, isLost, false)
		}
	}
}

// checkTruth expects no admitted tool that a ready pod fails or that all lack, and every tool that all of them pass.
func (h *history) checkTruth() {
	h.Helper()
	ready := slices.DeleteFunc(slices.Clone(h.service.Pods), func(pod backend.Pod) bool { return !pod.Ready })
	h.expect("some pod is ready", len(ready) > 0, true)
	for _, name := range toolNames {
		listing, passing := 0, 0
		for _, pod := range ready {
			if h.releases[releaseOf(pod)].digests[name] != "" {
				listing++
			}
			if h.passes(h.releases[releaseOf(pod)], name) {
				passing++
			}
		}
		if h.object.Spec.Guard != nil {
			h.checkTruthBehindTheGuard(name, ready, listing)
		}
		isAdmitted := slices.Contains(h.published.Verdict.ExportableNames(), name)
		if listing == 0 || passing < listing || passing == len(ready) {
			h.expect(fmt.Sprint(name, " is admitted on ", ready), isAdmitted, passing == len(ready))
		}
	}
	for item, tool := range h.history().Tools {
		for i := 1; i < len(tool.Events); i++ {
			isDouble := tool.Events[i] == tool.Events[i-1] && tool.Events[i].Change != review.DigestApproved
			h.expect(fmt.Sprint("the history of ", item.Label, " has a double: ", tool.Events), isDouble, false)
		}
	}
}

func (h *history) checkTruthBehindTheGuard(name string, ready []backend.Pod, listing int) {
	h.Helper()
	passing := 0
	for _, pod := range ready {
		if r := h.releases[releaseOf(pod)]; slices.Contains(r.guardable, name) && h.allows(name, r.digests[name]) {
			passing++
		}
	}
	tool := h.published.Verdict.ByItem()[rule.ItemLabelled(name)]
	if tool != nil && tool.Pinned() {
		h.expect(fmt.Sprint(name, " is pinned on ", ready), passing < listing, true)
		return
	}
	if listing == 0 || passing < listing || passing == len(ready) {
		h.expect(fmt.Sprint(name, " is in service on ", ready), tool != nil && tool.Admitted, passing == len(ready))
	}
}
