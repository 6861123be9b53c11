package backend

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
)

// cohort is the evidence on a group of identical replicas, so only one is probed. That is the URL, whose key is urlCohort, or
// a revision. The pods of a revision form several cohorts only while they list different tools or schemas.
type cohort struct {
	ledger evidence.Ledger
	// request is the one under which the ledger last observed its lists.
	request policy.Request
	// bridgedUntil is set until the first round is complete. Tools keep their verdicts while
	// that round makes progress, and for the length of grace afterwards.
	bridgedUntil time.Time
	grace        time.Duration
	// turn moves the probes on to another pod when they fail.
	turn     int
	probedAt time.Time
}

const urlCohort = ""

func (c cohort) isBridged(now time.Time) bool {
	return !c.bridgedUntil.IsZero() && (now.Before(c.bridgedUntil) || c.ledger.InProgress())
}

// forked returns the cohort for another list of the same revision. The first may have been that of a pod that was still starting, so it is bridged too.
func (c cohort) forked(p *policy.Policy, now time.Time) cohort {
	if c.bridgedUntil.IsZero() {
		c.grace = evidence.Grace(p)
		c.bridgedUntil = now.Add(c.grace)
	}
	return c
}

func (c cohort) resumed(gap time.Duration, now time.Time) cohort {
	c.ledger = c.ledger.Resume(gap, now)
	if !c.bridgedUntil.IsZero() {
		c.bridgedUntil = c.bridgedUntil.Add(gap)
	}
	return c
}

// setCohort also passes on the cohort's signs that a tool ran, since they hold for all.
func (s *State) setCohort(key string, c cohort) {
	if c.ledger.IsComplete() {
		c.bridgedUntil = time.Time{}
	}
	s.cohorts[key] = c
	s.shareSigns(c.ledger)
}

func (s *State) shareSigns(newest evidence.Ledger) {
	s.ledger = s.ledger.WithSuspectedRunsOf(newest)
	for key, c := range s.cohorts {
		c.ledger = c.ledger.WithSuspectedRunsOf(newest)
		s.cohorts[key] = c
	}
}

// observe puts a replica that has just been listed in its cohort. A new one starts from the evidence on before, if that has a list.
func (s *State) observe(p *policy.Policy, r *replica, before replica, now time.Time) {
	if !r.isURL() {
		r.cohort = r.pod.Revision + " " + r.list.Subject()
	}
	if _, exists := s.cohorts[r.cohort]; !exists && before.list != nil {
		s.cohorts[r.cohort] = s.cohorts[before.cohort].forked(p, now)
	} else if !exists {
		s.cohorts[r.cohort] = s.newCohort(p, r, now)
	}
	s.forgetUnusedCohorts()
	for _, key := range slices.Sorted(maps.Keys(s.cohorts)) {
		// A new policy may ask for probes of a cohort whose pods cannot be listed just now.
		c := s.cohorts[key]
		if key == r.cohort || c.request != p.Request {
			c.ledger, c.request = c.ledger.Observe(s.subjectOf(p, key, now), p, now), p.Request
			s.setCohort(key, c)
		}
	}
}

func (s *State) newCohort(p *policy.Policy, r *replica, now time.Time) cohort {
	c := cohort{ledger: s.ledger}
	if s.ledger.PodRevision() != r.pod.Revision {
		c.ledger = evidence.Ledger{}.WithSuspectedRunsOf(s.ledger)
	} else if r.isURL() {
		return c // its ledger has the old evidence, and bridges by itself
	}
	if s.ledger.IsAbout(r.list.URL) {
		c.grace = evidence.Grace(p)
	}
	c.bridgedUntil = now.Add(c.grace)
	return c
}

func (s *State) forgetUnusedCohorts() {
	maps.DeleteFunc(s.cohorts, func(key string, _ cohort) bool {
		return s.find(func(r *replica) bool { return r.list != nil && r.cohort == key }) == nil
	})
}

// subjectOf returns what is to be probed on a cohort: the targets of all its lists.
func (s *State) subjectOf(p *policy.Policy, key string, now time.Time) evidence.Listing {
	var lists []*list
	var revision string
	for r := range s.replicas() {
		if r.list != nil && r.cohort == key && !slices.Contains(lists, r.list) {
			lists, revision = append(lists, r.list), r.pod.Revision
		}
	}
	if key == urlCohort {
		lists = s.balancer.listsBeside(s.url.list)
	}

	subject := lists[0].ForProbes(lists[0].StaticVerdict(p))
	for _, l := range lists[1:] {
		subject = subject.With(l.ForProbes(l.StaticVerdict(p)))
	}
	subject.PodRevision = revision
	subject.Incomplete = s.absences.anyPending(listedTool)
	subject.HiddenIncomplete = s.absences.anyPending(hiddenTool) || slices.ContainsFunc(lists, func(l *list) bool { return l.ReferenceFailure != nil })
	if key == urlCohort {
		subject.PodsBehind = s.servingRevisions()
		if len(s.balancer.seen) > 0 && now.Sub(s.balancer.since) < p.ProbeInterval {
			subject = s.withoutPartialTargets(subject, lists)
		}
	}
	return subject
}

// withoutPartialTargets leaves out the tools that some replica behind a URL lacks, since it would let every lie about them pass.
func (s *State) withoutPartialTargets(subject evidence.Listing, lists []*list) evidence.Listing {
	all := len(subject.Targets)
	for _, l := range lists {
		names := check.Names(l.Tools)
		subject.Targets = slices.DeleteFunc(subject.Targets, func(target evidence.Target) bool { return !target.Hidden && !names[target.Name] })
	}
	if s.balancer.lacksReplica() { // before the restart, only the tools that all replicas list had evidence
		ledger := s.cohorts[urlCohort].ledger
		subject.Targets = slices.DeleteFunc(subject.Targets, func(target evidence.Target) bool { return !ledger.Knows(target) })
	}
	subject.Incomplete = subject.Incomplete || len(subject.Targets) < all
	return subject
}

func (s *State) servingRevisions() string {
	var revisions []string
	for _, r := range s.pods {
		if r.affectsVerdict() {
			revisions = append(revisions, r.pod.Revision)
		}
	}
	slices.Sort(revisions)
	return strings.Join(slices.Compact(revisions), " ")
}

// probeTarget returns the replica that takes a cohort's probes, or nil if none answers.
func (s *State) probeTarget(key string) *replica {
	var members []*replica
	for r := range s.replicas() {
		if r.cohort == key && r.answers() {
			members = append(members, r)
		}
	}
	if len(members) == 0 {
		return nil
	}
	return members[s.cohorts[key].turn%len(members)]
}

// hasProbesDue reports whether a cohort can be probed right now.
func (s *State) hasProbesDue(key string, now time.Time) bool {
	at, ok := s.cohorts[key].ledger.NextProbe(now)
	return ok && !at.After(now) && s.probeTarget(key) != nil
}

// recordProbes takes in a slice of probes. Its signs count even if its cohort is gone.
func (s *State) recordProbes(outcome *Outcome, now time.Time) {
	result := outcome.Probes
	c, exists := s.cohorts[outcome.Cohort]
	if !exists {
		s.shareSigns(result.Ledger)
		return
	}
	c.ledger, c.probedAt = result.Ledger, now
	if result.Probed && !c.bridgedUntil.IsZero() {
		c.bridgedUntil = now.Add(c.grace)
	}
	if result.Failure != "" {
		c.turn++
	}
	s.setCohort(outcome.Cohort, c)
}

// renewal sums up the evidence of the cohorts that count.
func (s *State) renewal(p *policy.Policy, views []view, now time.Time) evidence.Renewal {
	var sum evidence.Renewal
	for _, v := range views {
		c := s.cohorts[v.cohort]
		one := c.ledger.Renewal()
		if c.isBridged(now) && len(c.ledger.Targets()) > 0 {
			one.Borrowed, one.Restored = true, true
			if trouble := c.ledger.StallReason(); trouble != "" && !c.ledger.InProgress() {
				one.Failing, one.ExpiresAt = trouble, c.bridgedUntil
			}
		}
		sum = sum.With(one)
	}
	for _, r := range s.unreachableRevisions() {
		expiry := r.failingSince.Add(evidence.Grace(p))
		if r.failure != nil && now.Before(expiry) && len(s.ledger.Targets()) > 0 {
			sum = sum.With(evidence.Renewal{Failing: "pod " + r.pod.Name + " cannot be listed", ExpiresAt: expiry})
		}
	}
	return sum
}
