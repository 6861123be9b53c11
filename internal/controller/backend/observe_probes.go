package backend

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
)

// cohort is the evidence on a group of like replicas, of which one at a time is probed. That is the URL, or a
// revision. The pods of a revision form several cohorts only while they list different tools or schemas.
type cohort struct {
	ledger evidence.Ledger
	// request and policies are those under which the ledger last observed its lists, in the step observedIn.
	request    policy.Request
	policies   string
	observedIn int
	// keepVerdictsUntil is set until the first round is complete. Tools keep their verdicts while
	// that round makes progress, and for the length of grace afterwards.
	keepVerdictsUntil time.Time
	grace             time.Duration
	// awaitedSince is set while the verdict waits for a first batch of probes.
	awaitedSince time.Time
	// isProbed is true once a round has been complete, in this process or an earlier one.
	isProbed bool

	turn turn
	// probedPod is the last that has had its turn. Repeats and rechecks are out of turn.
	probedPod string
}

// turn says which pod has a cohort's round.
type turn struct {
	pod   string
	round int
	// at is when its last probes ended, and failed is true if it did not answer them.
	at     time.Time
	failed bool
}

const urlCohort = "URL"

func (c cohort) keepsVerdicts(now time.Time) bool {
	return !c.keepVerdictsUntil.IsZero() && (now.Before(c.keepVerdictsUntil) || c.ledger.InProgress())
}

// isExcused reports whether the cohort has been probed, and a pod of another revision keeps it from being so again.
// The definitions in the catalog keep their verdicts, even if a restart has lost the evidence.
func (c cohort) isExcused() bool { return c.isProbed && c.ledger.IsStoppedForAnotherRevision() }

// memory returns the evidence for the catalog to hold. While probes are stopped, it says who may be excused.
func (f *facts) memory() evidence.Memory {
	memory := f.stored.Memory()
	if memory.SuspectedRuns == nil {
		return memory
	}
	probed := sets.New[string]()
	for name, revision := range f.restored {
		if revision.Probed {
			probed.Insert(name)
		}
	}
	for key, c := range f.cohorts {
		if c.isProbed && key != urlCohort {
			probed.Insert(c.ledger.PodRevision())
		}
	}
	memory.SuspectedRuns.Probed = slices.Sorted(maps.Keys(probed))
	return memory
}

func (c cohort) resumed(gap time.Duration, now time.Time) cohort {
	c.ledger = c.ledger.Resume(gap, now)
	if !c.keepVerdictsUntil.IsZero() {
		c.keepVerdictsUntil = c.keepVerdictsUntil.Add(gap)
	}
	return c
}

// setCohort also passes on the cohort's suspected runs, since they hold for all.
func (o *observation) setCohort(key string, c cohort) {
	if c.ledger.IsComplete() {
		c.keepVerdictsUntil = time.Time{}
		c.isProbed = c.isProbed || !c.ledger.IsStoppedForAnotherRevision()
	}
	o.cohorts[key] = c
	o.shareSuspectedRuns(c.ledger)
}

func (o *observation) shareSuspectedRuns(newest evidence.Ledger) {
	o.stored = o.stored.WithSuspectedRunsOf(newest)
	for key, c := range o.cohorts {
		c.ledger = c.ledger.WithSuspectedRunsOf(newest)
		o.cohorts[key] = c
	}
}

// joinCohort takes a replica that has just been listed. A new cohort starts from the evidence on before, if it has any.
func (o *observation) joinCohort(r *replica, before replica) {
	r.cohort = urlCohort
	if !r.isURL() {
		r.cohort = r.pod.Revision + " " + r.list.Subject()
	}
	if _, exists := o.cohorts[r.cohort]; exists {
		return
	}
	c, isFork := o.cohorts[before.cohort]
	if !isFork {
		restored := o.restored[r.pod.Revision]
		c = cohort{ledger: o.stored, isProbed: restored.Probed, probedPod: restored.ProbedPod}
	}
	if c.ledger.PodRevision() != r.pod.Revision {
		c.ledger = evidence.Ledger{}.WithSuspectedRunsOf(o.stored)
	} else if r.isURL() {
		o.cohorts[r.cohort] = c // its ledger has the old evidence, and keeps the verdicts by itself
		return
	}
	// A fork keeps them too, since the first list may have been that of a pod that was still starting.
	if c.keepVerdictsUntil.IsZero() && (isFork || o.stored.IsAbout(r.list.URL)) {
		c.grace = evidence.Grace(o.policy)
	}
	c.keepVerdictsUntil = cmp.Or(c.keepVerdictsUntil, o.now.Add(c.grace))
	o.cohorts[r.cohort] = c
}

func (o *observation) forgetUnusedCohorts() {
	maps.DeleteFunc(o.cohorts, func(key string, _ cohort) bool {
		return !o.has(func(r *replica) bool { return r.list != nil && r.cohort == key })
	})
}

// updateLedgers shows a cohort's ledger its lists. A new policy may also ask for probes of
// another cohort, whose pods cannot be listed just now.
func (o *observation) updateLedgers(listed string, hasChanged bool) {
	o.forgetUnusedCohorts()
	for _, key := range slices.Sorted(maps.Keys(o.cohorts)) {
		c := o.cohorts[key]
		isOutdated := c.request != o.request || c.policies != o.policies
		if key != listed && !isOutdated {
			continue
		}
		wasDue := o.hasProbesDue(key, o.now)
		o.updateLedger(key)
		if o.hasProbesDue(key, o.now) && (!wasDue || hasChanged || isOutdated) {
			c = o.cohorts[key]
			c.awaitedSince = Earliest(c.awaitedSince, o.now)
			o.cohorts[key] = c
		}
	}
}

func (o *observation) updateLedger(key string) {
	var lists []*list
	var revision string
	for r := range o.replicas() {
		if r.list != nil && r.cohort == key && !slices.Contains(lists, r.list) {
			lists = append(lists, r.list)
			revision = r.pod.Revision
		}
	}
	if key == urlCohort {
		lists = o.listsBehindURL()
	}
	subject := lists[0].ForProbes(lists[0].StaticVerdict(o.policy))
	for _, l := range lists[1:] {
		subject = subject.With(l.ForProbes(l.StaticVerdict(o.policy)))
	}
	subject.PodRevision = revision
	subject.Incomplete = o.isMissingTool() || o.sampling.recount.wasRaised()
	subject.HiddenIncomplete = o.isMissing(true)
	if key == urlCohort {
		subject.PodsBehind = o.servingRevisions()
	}

	c := o.cohorts[key]
	c.ledger = c.ledger.Observe(subject, o.policy, o.now)
	c.request, c.policies = o.request, o.policies
	c.observedIn = o.step
	o.setCohort(key, c)
}

// noteProbes takes in a batch. What it says of a pod that has left the cohort is dropped, but for suspected runs.
func (o *observation) noteProbes(outcome *Outcome) {
	batch, key := outcome.Probes, outcome.Cohort
	r := o.find(func(r *replica) bool { return r.list != nil && r.cohort == key && r.pod.Name == outcome.Target.Pod })
	if r == nil {
		if batch.HasSuspicion || outcome.Request == o.request {
			o.shareSuspectedRuns(batch.Ledger)
		}
		return
	}
	if batch.Probed && r.counts() {
		o.ended.lastProbe = o.now
	}
	c := o.cohorts[key]
	if !c.ledger.IsRepeat() {
		r.probedAt, c.probedPod = o.now, r.pod.Name
	}
	c.ledger = batch.Ledger
	c.turn = turn{pod: r.pod.Name, round: batch.Round(), at: o.now, failed: batch.Failure != ""}
	if !r.isURL() {
		r.blame = o.blameAfter(r, c.ledger.Results())
	}
	if batch.Probed && !c.keepVerdictsUntil.IsZero() {
		c.keepVerdictsUntil = o.now.Add(c.grace)
	}
	missedListing := c.observedIn > outcome.Step
	isCutShort := outcome.Interrupted || batch.HasSuspicion || missedListing
	if !isCutShort || o.now.Sub(c.awaitedSince) >= maxProbeWait {
		c.awaitedSince = time.Time{}
	}
	o.setCohort(key, c)
	if missedListing {
		o.updateLedger(key)
	}
}

// claim orders the replicas of a cohort for its next probes. The lowest goes first.
type claim int

const (
	hasTheRound claim = iota
	hasFailureToConfirm
	awaitsItsTurn
	hasNotAnswered
)

func (c cohort) claimOf(r *replica) claim {
	switch {
	case r.pod.Name == c.turn.pod && c.turn.failed:
		return hasNotAnswered
	case r.pod.Name == c.turn.pod && c.turn.round == c.ledger.Round():
		return hasTheRound
	case c.ledger.IsRepeat() && len(r.blame.failed) > 0:
		return hasFailureToConfirm
	}
	return awaitsItsTurn
}

// probeTarget returns the replica that takes a cohort's next probes, or nil if none can.
// Of those with the same claim, it is the newest among the ones that have waited longest.
func (f *facts) probeTarget(key string) *replica {
	c := f.cohorts[key]
	var next *replica
	for r := range f.replicas() {
		if r.cohort != key || !r.answers() {
			continue
		}
		if next == nil || cmp.Or(cmp.Compare(c.claimOf(r), c.claimOf(next)), r.probedAt.Compare(next.probedAt)) <= 0 {
			next = r
		}
	}
	return next
}

// hasProbesDue reports whether a cohort can be probed by a time.
func (f *facts) hasProbesDue(key string, by time.Time) bool {
	at, ok := f.cohorts[key].ledger.NextProbe(by)
	return ok && !at.After(by) && f.probeTarget(key) != nil
}

// endWaitsForProbes lets the verdict go on without the first probes of a cohort that cannot be probed just now.
func (o *observation) endWaitsForProbes() {
	for key, c := range o.cohorts {
		if !c.awaitedSince.IsZero() && !o.hasProbesDue(key, o.now.Add(maxProbePause)) {
			c.awaitedSince = time.Time{}
			o.cohorts[key] = c
		}
	}
}

func (f *facts) awaitsFirstProbes() bool {
	return slices.ContainsFunc(f.views(), func(v view) bool { return !f.cohorts[v.cohort].awaitedSince.IsZero() })
}

// renewal sums up the evidence of the cohorts that count.
func (f *facts) renewal(p *policy.Policy, now time.Time) evidence.Renewal {
	var sum evidence.Renewal
	for _, v := range f.views() {
		c := f.cohorts[v.cohort]
		one := c.ledger.Renewal()
		if c.keepsVerdicts(now) && len(c.ledger.Targets()) > 0 {
			one.Borrowed, one.Restored = true, true
			if trouble := c.ledger.StallReason(); trouble != "" && !c.ledger.InProgress() {
				one.Failing, one.ExpiresAt = trouble, c.keepVerdictsUntil
			}
		}
		sum = sum.With(one)
	}
	for _, r := range f.unreachableRevisions() {
		expiry := r.failingSince.Add(evidence.Grace(p))
		if r.failure != nil && now.Before(expiry) && len(f.stored.Targets()) > 0 {
			sum = sum.With(evidence.Renewal{Failing: "pod " + r.pod.Name + " cannot be listed", ExpiresAt: expiry})
		}
	}
	return sum
}
