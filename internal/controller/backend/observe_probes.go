package backend

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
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

	last lastBatch
}

// lastBatch is about the last probes of a cohort.
type lastBatch struct {
	pod   string
	round int
	at    time.Time
	// failed is true if the pod did not answer them.
	failed bool
}

// blame stays with a pod that has failed its probes, until it passes them.
type blame struct {
	cohort string
	// wasAway is true if the pod has restarted, or left the cohort, since it was last probed.
	wasAway bool
}

const urlCohort = "URL"

func (c cohort) keepsVerdicts(now time.Time) bool {
	return !c.keepVerdictsUntil.IsZero() && (now.Before(c.keepVerdictsUntil) || c.ledger.InProgress())
}

// isExcused reports whether the cohort has been probed, and a pod of another revision keeps it from being so again.
// The definitions in the catalog keep their verdicts, even if a restart has lost the evidence.
func (c cohort) isExcused() bool { return c.isProbed && c.ledger.IsStoppedForAnotherRevision() }

// blames reports whether probes have left a header unproven on this very pod.
func (c cohort) blames(pod string) bool {
	return c.last.pod == pod && c.ledger.WorstEnforcement() != catalog.Enforced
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
		c = cohort{ledger: o.stored, isProbed: restored.Probed, last: lastBatch{pod: restored.ProbedPod}}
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
	subject.Incomplete = o.isMissing(false) || o.sampling.recount.wasRaised()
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
	r.probedAt = o.now
	if batch.Probed && r.counts() {
		o.ended.lastProbe = o.now
	}
	c := o.cohorts[key]
	c.ledger = batch.Ledger
	c.last = lastBatch{pod: r.pod.Name, round: batch.Round(), at: o.now, failed: batch.Failure != ""}
	if c.ledger.WorstEnforcement() == catalog.NotEnforced && !r.isURL() {
		r.blame.cohort = key
	} else if r.blame.cohort == key && c.ledger.IsComplete() {
		r.blame = blame{}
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

// followFailedPods starts a round where the pod that has failed the probes is gone, or has been away for long.
// The others may pass them. It starts another when that pod is back.
func (o *observation) followFailedPods() {
	for key, c := range o.cohorts {
		pod := o.podNamed(c.last.pod)
		if c.last.pod == "" || pod != nil && o.mayAnswerFor(pod, key) {
			continue
		}
		worst := c.ledger.WorstEnforcement()
		if worst == catalog.NotEnforced || worst != catalog.Enforced && c.ledger.IsComplete() {
			c.ledger = c.ledger.WithNewRound(o.now)
		}
		c.last = lastBatch{}
		o.cohorts[key] = c
	}
	for r := range o.replicas() {
		if r.blame.cohort != "" {
			o.probeAgainIfBack(r)
		}
	}
}

// probeAgainIfBack takes a pod that has failed its probes. It may have been fixed, or others may have passed since.
func (o *observation) probeAgainIfBack(r *replica) {
	if r.list == nil || r.cohort != r.blame.cohort {
		r.blame.wasAway = true
		return
	}
	c := o.cohorts[r.cohort]
	blamesAnother := c.last.pod != r.pod.Name && c.ledger.WorstEnforcement() == catalog.NotEnforced
	if !r.blame.wasAway || !r.answers() || !c.ledger.IsComplete() || blamesAnother {
		return
	}
	r.blame.wasAway = false
	c.ledger = c.ledger.WithNewRound(o.now)
	c.last = lastBatch{pod: r.pod.Name, round: c.ledger.Round()}
	o.cohorts[r.cohort] = c
}

// mayAnswerFor reports whether a pod is in a cohort, or is likely to be back in it soon.
func (o *observation) mayAnswerFor(r *replica, cohort string) bool {
	if r.list != nil {
		mayBeStarting := r.blame.cohort == cohort && r.settling.isOpen(r.polls.lastListed)
		return r.cohort == cohort || mayBeStarting
	}
	return !r.pod.Terminating && (r.failingSince.IsZero() || o.now.Sub(r.failingSince) < evidence.Grace(o.policy))
}

// probeTarget returns the replica that takes a cohort's next probes, or nil if none can. Rounds take turns,
// the newest pod first, since like pods may differ in what they have mounted. They stay with a pod that has failed.
func (f *facts) probeTarget(key string) *replica {
	c := f.cohorts[key]
	var previous, next *replica
	for r := range f.replicas() {
		if r.cohort != key || !r.answers() {
			continue
		}
		if r.pod.Name == c.last.pod {
			previous = r
		} else if next == nil || !r.probedAt.After(next.probedAt) {
			next = r
		}
	}
	if c.last.pod == "" {
		return cmp.Or(next, previous)
	}
	worst := c.ledger.WorstEnforcement()
	switch {
	case worst == catalog.NotEnforced:
		return previous
	case !c.last.failed && (worst != catalog.Enforced || c.last.round == c.ledger.Round()):
		return cmp.Or(previous, next)
	}
	return cmp.Or(next, previous)
}

// hasProbesDue reports whether a cohort can be probed by a time.
func (f *facts) hasProbesDue(key string, by time.Time) bool {
	at, ok := f.cohorts[key].ledger.NextProbe(by)
	return ok && !at.After(by) && f.probeTarget(key) != nil
}

func (o *observation) awaitsFirstProbes() (awaits bool) {
	for key, c := range o.cohorts {
		if !c.awaitedSince.IsZero() && !o.hasProbesDue(key, o.now.Add(maxProbePause)) {
			c.awaitedSince = time.Time{}
			o.cohorts[key] = c
		}
	}
	return slices.ContainsFunc(o.views(), func(v view) bool { return !o.cohorts[v.cohort].awaitedSince.IsZero() })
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
