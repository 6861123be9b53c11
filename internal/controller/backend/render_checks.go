package backend

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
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

// Next is what to check next.
type Next struct {
	Request policy.Request
	// Listings has an entry for every replica that may be checked, with a zero At if no listing of it is planned.
	Listings []Check
	// Probes is the next batch, or nil. Only one may run at a time, so that a suspected run stops all probes.
	Probes *Check
	// StepAt, unless zero, is when to step again even if no check has ended.
	StepAt time.Time
}

// Planned identifies a check. Its outcome must carry it.
type Planned struct {
	Request  policy.Request
	Step     int
	Target   Target
	Priority Priority
	// Cohort is set for probes.
	Cohort string
}

// Check is a listing or a batch of probes, and what it needs.
type Check struct {
	Planned
	At time.Time
	// Urgent is true if a verdict waits for it.
	Urgent bool

	// Answers is true if the target's last listing was good.
	Answers     bool
	Cache       check.Cache
	LastVersion string
	// SkipsTurn is true for a random half of the listings of a URL. A round-robin balancer would otherwise
	// take listings with as many requests as it has replicas to the same one each time.
	SkipsTurn bool
	// Content has the kinds to list beside the tools.
	Content []*wire.Kind
	// Governance has the validations to evaluate on the listing, and the results that are known.
	Governance *policy.Governance

	Ledger evidence.Ledger
}

func (r *rendering) planChecks() {
	r.Request, r.StepAt = r.policy.Request, r.nextStep()
	if r.policy.Suspend {
		return
	}
	r.Probes = r.nextProbes()
	polls := r.nextPolls()
	for replica := range r.facts.replicas() {
		if replica.isChecked() {
			r.Listings = append(r.Listings, r.nextListing(replica, polls[replica]))
		}
	}
}

// nextStep returns when the passing of time alone changes a verdict or a gate, or zero.
func (r *rendering) nextStep() time.Time {
	f, p := &r.facts, r.policy
	if p.Known.Unfinished {
		return r.now
	}
	times := []time.Time{f.staleAt(p), p.RevisedAt}
	if !r.verdicts.exists {
		times = append(times, f.firstCatalogAt(p))
	}
	if limit, ok := p.MaxCatalogAge(); ok {
		times = append(times, f.outdatedAt(p, limit))
	}
	for _, limit := range p.AuditedAgeLimits() {
		times = append(times, f.outdatedAt(p, limit))
	}
	if p.IsEnforced() && (f.phase != complete || r.verdicts.firstSuccess.IsZero()) {
		times = append(times, f.graceEnd(p))
	}
	for replica := range f.replicas() {
		times = append(times, replica.leavesAt, replica.gateDeadline(p))
		if replica.pod.Gated {
			times = append(times, f.noneReadySince.Add(comebackTime))
		}
	}
	for _, pod := range f.pods {
		times = append(times, pod.rechecks.nextAt, pod.confirmationAt(p))
		if pod.pod.Held || len(pod.blame.suspected) > 0 {
			times = append(times, pod.silentSince.Add(comebackTime), pod.silentSince.Add(evidence.Grace(p)))
		}
	}
	for _, gate := range r.verdicts.gates {
		times = append(times, gate.openSince.Add(gateWriteTime))
	}
	return Earliest(slices.DeleteFunc(times, func(at time.Time) bool { return !at.After(r.now) })...)
}

func (r *rendering) plan(target *replica, priority Priority, at time.Time) Check {
	planned := Planned{Request: r.policy.Request, Step: r.facts.step, Target: target.target, Priority: priority}
	planned.Target.Serves = target.role == serving
	return Check{Planned: planned, At: at}
}

// nextListing takes the time of the replica's next poll, which is zero if it is not its turn.
func (r *rendering) nextListing(target *replica, poll time.Time) Check {
	f, polls := &r.facts, target.polls
	listing := r.plan(target, PriorityRoutine, poll)
	gate := r.gateOf(target)
	switch {
	case polls.plannedIn == 0 || polls.request != r.policy.Request:
		listing = r.plan(target, r.firstPriority(), r.now)
		listing.Urgent = true
	case target.isOwed(r.policy), r.mustFetchDefinitions(target):
		listing = r.plan(target, f.ended.priority, r.now)
		listing.Urgent = true
	case polls.failures > 0:
		listing = r.plan(target, polls.priority, polls.due)
		listing.Urgent = target.failure == nil || target.isURL()
	case target.olderList != nil:
		listing.At = Earliest(polls.due, target.downgrade.until)
	case gate != nil && gate.Reason == v1alpha1.ReasonChecking:
		listing.At = Earliest(poll, target.settling.relistAt(polls.lastListed))
	}
	listing.Answers, listing.LastVersion = target.answers(), f.lastVersion(target)
	listing.SkipsTurn = target.isURL() && target.list != nil && f.draw(r.now)%2 == 0
	listing.Governance, listing.Content = &r.policy.Governance, r.policy.ContentToList()
	if known := cmp.Or(f.nearest(target),
		f.find(func(other *replica) bool { return other.list != nil })); known != nil {
		listing.Cache = known.list.Cache
	}
	if samples := f.sampling.foundLists(); target.isURL() && len(samples) > 0 {
		listing.Cache = samples[len(samples)-1].Cache
	}
	return listing
}

// mustFetchDefinitions picks one replica of each list that has a definition which is needed, and not at hand.
func (r *rendering) mustFetchDefinitions(target *replica) bool {
	hasList := func(other *replica) bool {
		return other.list == target.list && other.role == serving && other.answers()
	}
	if r.facts.find(hasList) != target {
		return false
	}
	isLacking := func(tool *rule.Tool) bool { return r.verdicts.lacking[tool.Digest] }
	return target.polls.plannedIn < r.Wanted.relistFrom || slices.ContainsFunc(target.list.Tools, isLacking)
}

// firstPriority ranks a replica's first listing for a request. After a restart, most requests have been served before.
func (r *rendering) firstPriority() Priority {
	wanted, served := r.policy.Request, r.facts.ended.beforeRestart
	switch {
	case r.facts.ended.hasListed:
		return PriorityEdit
	case served == wanted && !r.verdicts.firstSuccess.IsZero():
		return PriorityRoutine
	case served == wanted, served.Revision == policy.Revision{} && wanted.Revision.Generation == 1:
		return PriorityNew
	}
	return PriorityEdit
}

// nextPolls picks one replica of each cohort: the one that has waited longest. So like pods are listed in turn.
func (r *rendering) nextPolls() map[*replica]time.Time {
	byCohort := map[string][]*replica{}
	for member := range r.facts.replicas() {
		if member.answers() {
			byCohort[member.cohort] = append(byCohort[member.cohort], member)
		}
	}
	byAge := func(a, b *replica) int { return a.polls.lastListed.Compare(b.polls.lastListed) }
	polls := make(map[*replica]time.Time, len(byCohort))
	for _, members := range byCohort {
		polls[slices.MinFunc(members, byAge)] = r.nextPoll(slices.MaxFunc(members, byAge))
	}
	return polls
}

// nextPoll returns when to list a cohort, given the replica of it that was listed last.
func (r *rendering) nextPoll(last *replica) time.Time {
	f, listedAt := &r.facts, last.polls.lastListed
	c := f.cohorts[last.cohort]
	// A cluster policy may have cut the interval since.
	at := Earliest(last.polls.due, listedAt.Add(r.policy.Interval))
	if forProbes, ok := c.ledger.NextListing(); ok {
		at = Earliest(at, forProbes)
	}
	if !c.ledger.InProgress() && c.keepVerdictsUntil.After(listedAt) {
		at = Earliest(at, c.keepVerdictsUntil)
	}
	if len(f.cohorts) > 1 {
		at = Earliest(at, f.split.relistAt(listedAt))
	}
	if last.role == serving {
		at = Earliest(at, f.lastAbsence().relistAt(listedAt), f.sampling.recount.relistAt(listedAt))
	}
	if last.role == serving && r.verdicts.recovering {
		at = Earliest(at, f.startup.relistAt(listedAt))
	}
	return at
}

// nextProbes lets the cohorts take turns.
func (r *rendering) nextProbes() (first *Check) {
	f := &r.facts
	for _, key := range slices.Sorted(maps.Keys(f.cohorts)) {
		c := f.cohorts[key]
		at, isDue := c.ledger.NextProbe(r.now)
		target := f.probeTarget(key)
		if !isDue || target == nil {
			continue
		}
		// A pod that is about to be listed may be the one whose turn it is, or have other tools.
		if f.has(func(o *replica) bool {
			return o.isChecked() && o.pod.Revision == target.pod.Revision && o.isOwed(r.policy)
		}) {
			continue
		}
		batch := r.plan(target, PriorityRoutine, at)
		batch.Cohort, batch.Ledger = key, c.ledger.ForReplica(target.target.ID)
		if target.counts() && !c.awaitedSince.IsZero() {
			batch.Priority, batch.Urgent = f.ended.priority+1, true
		} else if !target.counts() && c.ledger.InProgress() {
			batch.Priority = PriorityEdit // a rollout waits for it
		}
		if first == nil || cmp.Or(at.Compare(first.At), c.turn.at.Compare(f.cohorts[first.Cohort].turn.at)) < 0 {
			first = &batch
		}
	}
	return first
}
