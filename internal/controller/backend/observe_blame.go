package backend

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// blame holds the tools that a pod has yet to pass. Like pods may differ in what they have mounted, so one
// pod's pass clears no other. Its maps are shared, and never changed in place.
type blame struct {
	// suspected has the tools that have failed on some pod of its cohort, with the rules that they broke.
	suspected map[rule.Item][]string
	// failed are those that were seen to fail on this pod. failedAs is the ID of its target then,
	// or "" if it has been down since.
	failed   sets.Set[rule.Item]
	failedAs string
	// failedAt is when it last failed anew, in whole seconds. The pod may only have been starting.
	failedAt time.Time
}

func (b blame) equals(other blame) bool {
	return b.failedAs == other.failedAs && b.failedAt.Equal(other.failedAt) && b.failed.Equal(other.failed) &&
		maps.EqualFunc(b.suspected, other.suspected, slices.Equal)
}

func (b blame) hasNewFailure(before blame) bool {
	return len(b.failed) > 0 && (b.failedAs != before.failedAs || !before.failed.IsSuperset(b.failed))
}

// outweighs picks the pod for findings to name, given that of an older one. Turns and rechecks go from the newest
// pod to the oldest, so the newest that has failed and the oldest that is suspected stay the same for longest.
func (b blame) outweighs(older blame) bool {
	return len(b.failed) > 0 || len(b.suspected) > 0 && len(older.suspected) == 0
}

// suspecting returns the blame with the tools that are failing.
func (b blame) suspecting(failing map[rule.Item][]string) blame {
	isKnown := true
	for item, rules := range failing {
		isKnown = isKnown && slices.Equal(b.suspected[item], rules)
	}
	switch {
	case isKnown:
	case len(b.suspected) == 0:
		b.suspected = failing
	default:
		b.suspected = maps.Clone(b.suspected)
		maps.Copy(b.suspected, failing)
	}
	return b
}

// rechecks spaces the probes that a pod gets out of turn.
type rechecks struct {
	count  int
	nextAt time.Time
	// lastAt is when the last one began.
	lastAt time.Time
}

// confirmationAt returns when the pod's failures are next to be confirmed, or zero.
func (r *replica) confirmationAt(p *policy.Policy) time.Time {
	early, late := evidence.RepeatTimes(r.blame.failedAt, p.Interval)
	for _, at := range []time.Time{early, late} {
		if len(r.blame.failed) > 0 && at.After(r.rechecks.lastAt) {
			return at
		}
	}
	return time.Time{}
}

func (r rechecks) next(p *policy.Policy, now time.Time) rechecks {
	if now.Sub(r.nextAt) > evidence.Grace(p) {
		r.count = 0
	}
	return rechecks{r.count + 1, now.Add(failure.Backoff(r.count+1, firstBackoff, evidence.Grace(p))), now}
}

// mayServe is false for a pod that is gone for good, or has not answered for so long that it may be.
func (r *replica) mayServe(within time.Duration, now time.Time) bool {
	isGone := r.pod.Terminating && !r.counts()
	return !isGone && (r.silentSince.IsZero() || now.Sub(r.silentSince) < within)
}

// blamedPods returns the pods with blame that are in a cohort, or may soon be back in it. The oldest comes first.
func (f *facts) blamedPods(key string, p *policy.Policy, now time.Time) (pods []*replica) {
	revision := f.cohorts[key].ledger.PodRevision()
	for i, r := range f.pods {
		belongs := r.cohort == key || r.list == nil && r.pod.Revision == revision
		if belongs && len(r.blame.suspected) > 0 && r.mayServe(evidence.Grace(p), now) {
			pods = append(pods, &f.pods[i])
		}
	}
	return pods
}

// failuresOf counts, by tool, the pods that have failed it.
func failuresOf(pods []*replica) map[rule.Item]int {
	counts := map[rule.Item]int{}
	for _, r := range pods {
		for item := range r.blame.failed {
			counts[item]++
		}
	}
	return counts
}

// maxFailedPods bounds what is stored where all pods fail. The others are merely suspected.
const maxFailedPods = 4

// blameAfter returns the blame of a pod that has just been probed.
func (o *observation) blameAfter(r *replica, results evidence.Results) blame {
	if len(r.blame.suspected) == 0 && len(results.Failed) == 0 {
		return r.blame
	}
	failures := failuresOf(o.blamedPods(r.cohort, o.policy, o.now))
	b := r.blame.suspecting(results.Rules)
	b.suspected, b.failed = maps.Clone(b.suspected), b.failed.Clone()
	for item := range b.suspected {
		// Tools that are no longer listed may come back, but a server can make up any number of them.
		isSurplus := len(b.suspected) > wire.MaxTools && !results.Probeable.Has(item)
		switch {
		case results.Passed[item] == r.target.ID, isSurplus:
			delete(b.suspected, item)
			b.failed.Delete(item)
		case results.Failed[item] == r.target.ID && (b.failed.Has(item) || failures[item] < maxFailedPods):
			b.failed.Insert(item)
			b.failedAs = r.target.ID
		}
	}
	if len(b.failed) == 0 {
		b.failedAs, b.failedAt = "", time.Time{}
	}
	if b.hasNewFailure(r.blame) {
		b.failedAt = o.now.Truncate(time.Second)
	}
	return b
}

// followBlame has all pods of a cohort suspected of what one has failed, and then probes those that might be cleared.
func (o *observation) followBlame() {
	for key, c := range o.cohorts {
		if key == urlCohort {
			continue
		}
		results := c.ledger.Results()
		for r := range o.replicas() {
			if r.cohort == key {
				r.blame = r.blame.suspecting(results.Rules)
			}
		}
		if !c.ledger.InProgress() {
			o.startRecheck(key, results)
		}
	}
}

// startRecheck hands the round to the newest pod that has tools to be probed for, if there is one.
func (o *observation) startRecheck(key string, results evidence.Results) {
	c, pods := o.cohorts[key], o.blamedPods(key, o.policy, o.now)
	failures := failuresOf(pods)
	for _, r := range slices.Backward(pods) {
		if !r.answers() || o.now.Before(r.rechecks.nextAt) {
			continue
		}
		tools := r.toolsToRecheck(results, failures, isDue(r.confirmationAt(o.policy), o.now))
		if len(tools) == 0 {
			continue
		}
		ledger := c.ledger.WithDue(tools)
		if _, canProbe := ledger.NextProbe(o.now); canProbe {
			c.ledger = ledger
			c.turn = turn{pod: r.pod.Name, round: c.ledger.Round(), at: c.turn.at}
			r.rechecks = r.rechecks.next(o.policy, o.now)
			o.cohorts[key] = c
			return
		}
	}
}

// toolsToRecheck returns the tools that a pod might pass now. The pod that has failed a tool might if it has
// been away, if another has passed, or if it was only starting. Its siblings are asked only once it has passed too,
// or is gone.
func (r *replica) toolsToRecheck(
	results evidence.Results, failures map[rule.Item]int, mayHaveStarted bool,
) sets.Set[rule.Item] {
	tools := sets.New[rule.Item]()
	for item := range r.blame.suspected {
		_, isStillFailing := results.Failed[item]
		mayBeFixed := r.blame.failed.Has(item) && (r.blame.failedAs != r.target.ID || !isStillFailing || mayHaveStarted)
		if results.Probeable.Has(item) && (mayBeFixed || failures[item] == 0) {
			tools.Insert(item)
		}
	}
	return tools
}
