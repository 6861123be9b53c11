package backend

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// blame holds the tools that a pod has yet to pass. Like pods may differ in what they have mounted, so one
// pod's pass clears no other. Its sets are shared, and never changed in place.
type blame struct {
	// suspected are the tools that have failed on some pod of its cohort, and failed those that have on this one.
	suspected, failed sets.Set[rule.Item]
	// failedAs is the ID of the target on which they failed. It tells whether the pod has restarted since.
	failedAs string
}

func (b blame) equals(other blame) bool {
	return b.failedAs == other.failedAs && b.failed.Equal(other.failed) && b.suspected.Equal(other.suspected)
}

// after returns the blame with what probes have shown of its pod.
func (b blame) after(results evidence.Results, target Target) blame {
	passed, failed := seenOn(results.Passed, target), seenOn(results.Failed, target)
	b.suspected = b.suspected.Difference(passed).Union(failed)
	b.failed = b.failed.Difference(passed).Union(failed)
	if len(failed) > 0 {
		b.failedAs = target.ID
	} else if len(b.failed) == 0 {
		b.failedAs = ""
	}
	return b
}

func seenOn(results map[rule.Item]string, target Target) sets.Set[rule.Item] {
	items := sets.New[rule.Item]()
	for item, replica := range results {
		if replica == target.ID {
			items.Insert(item)
		}
	}
	return items
}

// noteResults takes a pod that has just been probed.
func (o *observation) noteResults(r *replica, ledger evidence.Ledger) {
	next := r.blame.after(ledger.Results(), r.target)
	if !next.equals(r.blame) {
		r.blame, r.nextExtraRound = next, time.Time{}
	}
}

// followBlame has a cohort's pods suspected of what one has failed, and starts a round for a pod that could be cleared.
func (o *observation) followBlame() {
	for key, c := range o.cohorts {
		if key == urlCohort {
			continue
		}
		results := c.ledger.Results()
		o.suspect(key, sets.KeySet(results.Failed))
		if c.ledger.InProgress() {
			continue
		}
		r := o.nextToClear(key, results)
		if r == nil {
			continue
		}
		c.ledger = c.ledger.WithNewRound(o.now)
		if _, canProbe := c.ledger.NextProbe(o.now); canProbe {
			c.last = lastBatch{pod: r.pod.Name, round: c.ledger.Round()}
			r.nextExtraRound = o.now.Add(evidence.Grace(o.policy))
			o.cohorts[key] = c
		}
	}
}

func (o *observation) suspect(cohort string, tools sets.Set[rule.Item]) {
	for r := range o.replicas() {
		switch {
		case r.cohort != cohort, r.blame.suspected.IsSuperset(tools):
		case tools.IsSuperset(r.blame.suspected):
			r.blame.suspected = tools
		default:
			r.blame.suspected = r.blame.suspected.Union(tools)
		}
	}
}

// nextToClear returns the newest pod whose blame a round might lift, or nil.
// While a pod that has failed a tool is there, or may be back, the others need not be probed for that tool.
func (o *observation) nextToClear(cohort string, results evidence.Results) (next *replica) {
	failedByRevision := map[string]sets.Set[rule.Item]{}
	for i := range o.pods {
		if r := &o.pods[i]; len(r.blame.failed) > 0 && r.mayAnswer(o.policy, o.now) && r.mayBeIn(cohort) {
			failedByRevision[r.pod.Revision] = r.blame.failed.Union(failedByRevision[r.pod.Revision])
		}
	}
	for r := range o.replicas() {
		if r.cohort != cohort || !r.answers() || o.now.Before(r.nextExtraRound) {
			continue
		}
		for item := range r.blame.suspected.Intersection(results.Probeable) {
			_, isShown := results.Failed[item]
			isOutdated := r.blame.failed.Has(item) && (r.blame.failedAs != r.target.ID || !isShown)
			if isOutdated || !failedByRevision[r.pod.Revision].Has(item) {
				next = r
			}
		}
	}
	return next
}

// mayBeIn reports whether a pod is in a cohort, or might be once it has started.
func (r *replica) mayBeIn(cohort string) bool { return r.cohort == cohort || r.mayBeStarting() }

func (r *replica) mayBeStarting() bool { return r.list == nil || r.settling.isOpen(r.polls.lastListed) }

// mayAnswer is false for a pod that is on its way out, or has been silent for long.
func (r *replica) mayAnswer(p *policy.Policy, now time.Time) bool {
	isSilent := !r.failingSince.IsZero() && now.Sub(r.failingSince) >= evidence.Grace(p)
	return r.list != nil || !r.pod.Terminating && !isSilent
}

// unclearedTools returns, by revision, the tools that some pod has yet to pass, although no ledger shows their failure.
func (f *facts) unclearedTools(p *policy.Policy, now time.Time) map[string]sets.Set[rule.Item] {
	byRevision, byCohort := map[string]sets.Set[rule.Item]{}, map[string]evidence.Results{}
	for i := range f.pods {
		r := &f.pods[i]
		if len(r.blame.suspected) == 0 || !p.Probes || !r.mayAnswer(p, now) {
			continue
		}
		results, isKnown := byCohort[r.cohort]
		if !isKnown {
			results = f.cohorts[r.cohort].ledger.Results()
			byCohort[r.cohort] = results
		}
		tools := r.blame.suspected.Clone()
		maps.DeleteFunc(tools, func(item rule.Item, _ sets.Empty) bool {
			_, isShown := results.Failed[item]
			return isShown || !results.Probeable.Has(item) && !r.mayBeStarting()
		})
		byRevision[r.pod.Revision] = tools.Union(byRevision[r.pod.Revision])
	}
	return byRevision
}
