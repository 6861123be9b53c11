package backend

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Priority orders checks and reconciles. Higher ones go first.
type Priority int

// The priorities. The probes that a verdict waits for get one more than their listing had.
const (
	PriorityEdit    Priority = 100
	PriorityPolicy  Priority = 50
	PriorityNew     Priority = 0
	PriorityRoutine Priority = -100
	PriorityRetry   Priority = -110
)

// Next is what to do next.
type Next struct {
	Request policy.Request
	// Listings has an entry for every replica that may be checked, with a zero At if no listing of it is planned.
	Listings []Check
	// Probes is the next slice, or nil. It must not start while a listing of its target is due or under way.
	Probes *Check
	// StepAt, unless zero, is when to step again even if no check has ended.
	StepAt time.Time
}

// Check is a listing or a slice of probes, and what it needs.
type Check struct {
	Target   Target
	At       time.Time
	Priority Priority
	// Urgent holds if a verdict waits for it, so that only an announced change may go first.
	Urgent bool

	// Answers holds if the target's last listing was good.
	Answers     bool
	Cache       check.Cache
	LastVersion string
	// Governance has the validations to evaluate on the listing, and the results that are known.
	Governance *policy.Governance

	Cohort string
	Ledger evidence.Ledger
}

// polls is the schedule of one replica's listings.
type polls struct {
	// request and priority are those of the last listing that ended. hasRun is false until one has.
	request  policy.Request
	priority Priority
	hasRun   bool
	// again asks for a listing at once.
	again bool

	due, lastListed time.Time
	// failures and emptyLists count those in a row.
	failures, emptyLists int
}

func (l *polls) isOwed(p *policy.Policy) bool { return !l.hasRun || l.request != p.Request || l.again }

const (
	quietRetry   = 250 * time.Millisecond
	firstBackoff = time.Second
	maxBackoff   = time.Minute
)

// Backoff returns the wait after a number of failures in a row.
func Backoff(failures int, p *policy.Policy) time.Duration {
	return failure.Backoff(failures, firstBackoff, min(maxBackoff, p.Interval))
}

// jitter takes up to a tenth off, so that backends created together drift apart.
func jitter(d time.Duration, id catalog.Backend, now time.Time) time.Duration {
	sum := fnv.New32a()
	fmt.Fprint(sum, id, now.UnixNano())
	return d - d/10_000*time.Duration(sum.Sum32()%1000)
}

func (l *polls) succeed(id catalog.Backend, p *policy.Policy, outcome *Outcome, now time.Time) {
	wait, emptyLists := p.Interval, 0
	// A server that was deployed together with its backend may still be registering its tools.
	if len(outcome.Listing.Tools) == 0 {
		wait, emptyLists = failure.Backoff(l.emptyLists+1, 2*firstBackoff, wait), l.emptyLists+1
	}
	*l = polls{
		request: outcome.Request, priority: outcome.Priority, hasRun: true,
		due: now.Add(jitter(wait, id, now)), lastListed: now, emptyLists: emptyLists,
	}
}

func (l *polls) fail(id catalog.Backend, p *policy.Policy, outcome *Outcome, quiet bool, now time.Time) {
	l.request, l.priority, l.hasRun = outcome.Request, outcome.Priority, true
	l.again = false
	l.failures++
	wait := quietRetry
	if !quiet {
		wait = jitter(Backoff(l.failures, p), id, now)
		l.priority = PriorityRetry
	}
	l.due = now.Add(max(wait, outcome.Failure.RetryAfter))
}

// Earliest returns the first of the times, where zero means never.
func Earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, at := range times {
		if first.IsZero() || !at.IsZero() && at.Before(first) {
			first = at
		}
	}
	return first
}

func (s *State) next(p *policy.Policy, now time.Time) Next {
	next := Next{Request: p.Request, StepAt: s.nextExpiry(p, now)}
	if p.Suspend {
		return next
	}
	next.Probes = s.nextProbes(p, now)
	polls := s.nextPolls(p)
	for r := range s.replicas() {
		next.StepAt = Earliest(next.StepAt, r.leavesAt)
		if deadline := r.gateDeadline(p); deadline.After(now) {
			next.StepAt = Earliest(next.StepAt, deadline)
		}
		if r.gate != nil && r.gate.Open && r.gate.whyHeld(now) == "" {
			next.StepAt = Earliest(next.StepAt, r.gate.openSince.Add(maxWriteTime))
		}
		if !r.isChecked() {
			continue
		}
		listing := s.nextListing(p, r, polls[r], now)
		if next.Probes != nil && next.Probes.Urgent && !listing.Urgent {
			listing.At = time.Time{}
		}
		next.Listings = append(next.Listings, listing)
	}
	return next
}

func (s *State) nextListing(p *policy.Policy, r *replica, poll, now time.Time) Check {
	listing := Check{Target: r.target, At: poll, Priority: PriorityRoutine, Answers: r.answers(), LastVersion: s.lastVersion(r)}
	listing.Governance = &p.Governance
	listing.Target.Serves = r.role == serving
	if known := cmp.Or(s.nearest(r), s.find(func(other *replica) bool { return other.list != nil })); known != nil {
		listing.Cache = known.list.Cache
	}
	switch {
	case !r.polls.hasRun || r.polls.request != p.Request:
		listing.At, listing.Priority, listing.Urgent = now, s.priorityOf(p.Request), true
	case r.polls.again:
		listing.At, listing.Priority, listing.Urgent = now, s.priority, true
	case r.polls.failures > 0:
		listing.At, listing.Priority, listing.Urgent = r.polls.due, r.polls.priority, r.failure == nil || r.isURL()
	case !r.olderAt.IsZero():
		listing.At = Earliest(r.polls.due, r.olderAt)
	case r.gate != nil && r.gate.relistAt.After(r.polls.lastListed):
		listing.At = Earliest(poll, r.gate.relistAt)
	}
	return listing
}

// nextPolls picks one replica of each cohort: the one that has waited longest. So like pods are listed in turn.
func (s *State) nextPolls(p *policy.Policy) map[*replica]time.Time {
	type turns struct{ oldest, newest *replica }
	byCohort := map[string]turns{}
	for r := range s.replicas() {
		if !r.answers() {
			continue
		}
		t := cmp.Or(byCohort[r.cohort], turns{r, r})
		if r.polls.lastListed.Before(t.oldest.polls.lastListed) {
			t.oldest = r
		}
		if r.polls.lastListed.After(t.newest.polls.lastListed) {
			t.newest = r
		}
		byCohort[r.cohort] = t
	}
	polls := make(map[*replica]time.Time, len(byCohort))
	for _, t := range byCohort {
		polls[t.oldest] = s.nextPoll(p, t.newest)
	}
	return polls
}

// nextPoll returns when to list a cohort, given the replica of it that was listed last.
func (s *State) nextPoll(p *policy.Policy, r *replica) time.Time {
	c := s.cohorts[r.cohort]
	at := Earliest(r.polls.due, r.polls.lastListed.Add(p.Interval)) // a cluster policy may have cut the interval since
	onceAt := func(wanted time.Time) {
		if wanted.After(r.polls.lastListed) {
			at = Earliest(at, wanted)
		}
	}
	if forProbes, ok := c.ledger.NextListing(); ok {
		at = Earliest(at, forProbes)
	}
	if !c.ledger.InProgress() {
		onceAt(c.bridgedUntil)
	}
	if len(s.cohorts) > 1 {
		onceAt(s.secondLookAt)
	}
	if r.role == serving {
		at = Earliest(at, s.absences.nextConfirmation(), s.recovery.confirmAt(p, s.lastListed))
		for _, believedAt := range s.dropped {
			onceAt(believedAt)
		}
	}
	if r.isURL() && s.balancer.isSearching() {
		onceAt(r.polls.lastListed.Add(searchPause(p)))
	}
	return at
}

// nextProbes lets the cohorts take turns, one slice at a time, so that a sign that a tool ran stops them all.
func (s *State) nextProbes(p *policy.Policy, now time.Time) *Check {
	var first *Check
	var firstProbedAt time.Time
	views := s.views()
	for _, key := range slices.Sorted(maps.Keys(s.cohorts)) {
		c, r := s.cohorts[key], s.probeTarget(key)
		at, ok := c.ledger.NextProbe(now)
		if !ok || r == nil || r.polls.isOwed(p) {
			continue
		}
		slice := &Check{Target: r.target, At: at, Priority: PriorityRoutine, Cohort: key, Ledger: c.ledger}
		counts := slices.ContainsFunc(views, func(v view) bool { return v.cohort == key })
		if counts && !s.heldSince.IsZero() && !at.After(now) {
			slice.Priority, slice.Urgent = s.priority+1, true
		} else if !counts && c.ledger.InProgress() {
			slice.Priority = PriorityEdit // a rollout waits for it
		}
		if first == nil || cmp.Or(at.Compare(first.At), c.probedAt.Compare(firstProbedAt)) < 0 {
			first, firstProbedAt = slice, c.probedAt
		}
	}
	return first
}

// priorityOf ranks the first listing of a replica for a request. After a restart, most requests have been served before.
func (s *State) priorityOf(wanted policy.Request) Priority {
	switch {
	case s.hasRun:
		return PriorityEdit
	case s.served == wanted && !s.Report.FirstSuccess.IsZero():
		return PriorityRoutine
	case s.served == wanted, s.served.Revision == policy.Revision{} && wanted.Revision.Generation == 1:
		return PriorityNew
	}
	return PriorityEdit
}
