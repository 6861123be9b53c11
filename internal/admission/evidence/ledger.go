package evidence

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Ledger is all that probes have shown of one URL, or of one set of like pods. The zero value knows nothing.
// Its exported methods change nothing in place: they return a new ledger.
type Ledger struct {
	subject subject
	round   round

	// evidence is by Target.key.
	evidence map[string]dated
	traits   Traits
	// traitRounds has the round in which each trait was last tried.
	traitRounds [len(traitTasks)]int
	// caught holds hashes of the names of tools about which a lie has passed.
	// It outlasts their absence, and a new schema.
	caught []string
	server [serverLies]serverFact
	runs   suspectedRuns
	// request is a hash of the last requested-at that it has followed.
	request string

	// replica is where the next probes go, and orphanReplica where that trait was last tried.
	replica, orphanReplica string

	work work
	// wasOpen is true from a restart to the first listing, if a round was under way.
	wasOpen bool
}

// subject is what the last listing and the policy ask to have probed.
type subject struct {
	// revision is endpoint, and a hash of the server's name and version and of the credentials.
	endpoint, revision string
	fingerprint        string
	podRevision        string
	// targets are sorted, the safest first.
	targets []Target
	// olderProtocol is set if the server does not speak the modern one.
	olderProtocol string
	withheld      wire.Withheld
	policy        settings
}

// settings is the part of a policy that concerns probes.
type settings struct {
	enabled                              bool
	generation                           int64
	interval, renewAfter, grace, timeout time.Duration
}

// round is a pass over all targets. Evidence from an earlier one is due for renewal.
type round struct {
	number  int
	started time.Time
	// changed is true if it must be repeated once it has ended, and mixed if that must go on.
	changed, mixed bool
	repeats        []time.Time
	// outdated is true if the revision has changed since it began.
	outdated bool
	// isRepeat is true while it confirms what an earlier one has found, on all tools or on some.
	isRepeat bool
}

func (l Ledger) clone() Ledger {
	evidence := make(map[string]dated, len(l.evidence))
	maps.Copy(evidence, l.evidence)
	l.evidence = evidence
	l.runs = l.runs.clone()
	l.work = l.work.clone()
	return l
}

// Observe takes in a good listing. It opens a round if one is due, and lets evidence expire.
func (l Ledger) Observe(listing Listing, p *policy.Policy, now time.Time) Ledger {
	l = l.clone()
	before, wasInProgress := l.subject, l.InProgress() || l.wasOpen
	l.subject = subjectOf(listing, p)
	l.wasOpen = false
	if listing.Incomplete {
		l.subject.fingerprint = before.fingerprint
	}
	for _, target := range l.subject.targets {
		l.migrate(target)
	}
	forced := l.takeRequest(p.RequestedAt)
	if !l.canProbe() {
		return Ledger{subject: l.subject, runs: l.runs, request: l.request, caught: l.caught}
	}

	l.forgetOtherTools(listing, now)
	newRevision := before.revision != l.subject.revision
	if newRevision || before.fingerprint != "" && before.fingerprint != l.subject.fingerprint {
		l.round.changed = true
		l.round.outdated = l.round.outdated || newRevision
		l.work.recalibrate() // new replicas may answer
	}
	// Replicas of two versions take turns to answer, so starting again for each would never end a long round.
	goesOn := wasInProgress && l.InProgress() && strings.HasPrefix(before.revision, l.subject.endpoint) &&
		!l.round.started.IsZero()
	if forced || !goesOn && !now.Before(l.nextRound()) {
		l.openRound(now)
	}
	l.settle(now)
	l.expire(now)
	return l
}

func subjectOf(listing Listing, p *policy.Policy) subject {
	s := subject{
		endpoint: hash(listing.URL), fingerprint: listing.fingerprint(), podRevision: listing.PodRevision,
		withheld: listing.Server.Withheld, targets: slices.Clone(listing.Targets),
		policy: settings{
			enabled: p.Probes, generation: p.Revision.Generation, interval: p.Interval, renewAfter: p.ProbeInterval,
			grace: Grace(p), timeout: p.Timeout,
		},
	}
	s.revision = s.endpoint +
		hash(listing.Server.Info.Name, listing.Server.Info.Version, listing.Credentials+listing.PodsBehind)
	if version := listing.Server.ProtocolVersion; version != wire.ModernVersion {
		s.olderProtocol = version
	}
	slices.SortFunc(s.targets, func(a, b Target) int {
		return cmp.Or(a.risk()-b.risk(), strings.Compare(a.key(), b.key()))
	})
	return s
}

// IsAbout reports whether the ledger is about this URL, or about none yet.
func (l Ledger) IsAbout(url string) bool {
	return l.subject.revision == "" || strings.HasPrefix(l.subject.revision, hash(url))
}

// MayMeetReplicas reports whether each request may be answered by another replica, as behind a load balancer.
func (l Ledger) MayMeetReplicas() bool { return l.subject.podRevision == "" }

// PodRevision returns the revision of the pods that the ledger is about, or "" for a URL.
func (l Ledger) PodRevision() string { return l.subject.podRevision }

// Round numbers the rounds of this process.
func (l Ledger) Round() int { return l.round.number }

// IsRepeat reports whether the round is there to confirm what the one before it found.
func (l Ledger) IsRepeat() bool { return l.round.isRepeat }

// HasEvidence reports whether any tool has been probed.
func (l Ledger) HasEvidence() bool { return len(l.evidence) > 0 }

// Targets returns those of the last listing.
func (l Ledger) Targets() []Target { return l.subject.targets }

func (l Ledger) canProbe() bool { return l.subject.policy.enabled && l.subject.olderProtocol == "" }

// forgetOtherTools keeps the evidence on targets, and on tools that may be back in a moment.
func (l *Ledger) forgetOtherTools(listing Listing, now time.Time) {
	wanted := map[string]bool{}
	for _, target := range listing.Targets {
		wanted[target.key()] = true
	}
	for key, known := range l.evidence {
		switch {
		case wanted[key], listing.HiddenIncomplete && strings.HasPrefix(key, hiddenPrefix):
			known.missingSince = time.Time{}
		case listing.Incomplete && known.missingSince.IsZero():
			known.missingSince = now
		case !listing.Incomplete || now.Sub(known.missingSince) > maxMissing:
			delete(l.evidence, key)
			continue
		}
		l.evidence[key] = known
	}
	maps.DeleteFunc(l.work.attempts, func(id taskID, _ attempt) bool { return id.key != "" && !wanted[id.key] })
	if len(l.evidence) == 0 && len(listing.Targets) == 0 {
		l.traits, l.orphanReplica = Traits{}, ""
		clear(l.traitRounds[:])
		l.server[LegacyLie] = serverFact{}
	}
}

func (l *Ledger) openRound(now time.Time) {
	l.round.number++
	l.round.changed = l.round.changed || l.round.started.IsZero()
	l.round.started, l.round.outdated = now, false
	l.round.isRepeat = len(l.round.repeats) > 0 && !now.Before(l.round.repeats[0])
	l.round.repeats = slices.DeleteFunc(slices.Clone(l.round.repeats), func(at time.Time) bool {
		return !now.Before(at)
	})
	l.work.startRound()
}

// settle draws the conclusions of a round that has gone as far as it can for now.
func (l *Ledger) settle(now time.Time) {
	l.settleStall(now)
	for _, target := range l.subject.targets {
		// Evidence from another URL bridges a round that makes progress, and no more.
		if known, ok := l.evidence[target.key()]; ok && known.Endpoint != l.subject.endpoint &&
			l.failureOf(target) != nil {
			delete(l.evidence, target.key())
		}
	}
	if l.InProgress() {
		return
	}
	if l.traits.Orphan == Refused && !l.hasEnforced() {
		l.traits.Orphan, l.orphanReplica = "", "" // it would be out of date by the time that it is needed
		clear(l.traitRounds[:])
	}
	l.planRepeats(now)
}

func (l Ledger) hasEnforced() bool {
	for _, known := range l.evidence {
		if known.enforced() {
			return true
		}
	}
	return false
}

func (l Ledger) allEnforced() bool {
	for _, known := range l.evidence {
		if !known.enforced() {
			return false
		}
	}
	return !l.isAccepted(OrphanTask) || !slices.ContainsFunc(l.subject.targets, hasOptionalHeader)
}

// planRepeats has a change confirmed, since replicas that are on their way out may have answered.
// No other replica answers for a pod, so it is asked again only if it failed, as it may while it starts.
func (l *Ledger) planRepeats(now time.Time) {
	r, isPod := &l.round, !l.MayMeetReplicas()
	switch {
	case len(l.evidence) == 0 && len(l.subject.targets) == 0, isPod && l.allEnforced():
		r.repeats = nil
	case isPod && r.isRepeat: // pods that differ would have each other repeated for ever
	case r.changed:
		r.repeats = l.repeatsFrom(now)
	case r.mixed && len(r.repeats) == 0:
		r.repeats = l.repeatsFrom(now)[1:]
	}
	r.changed, r.mixed = false, false
	r.isRepeat = r.isRepeat && !l.IsComplete()
}

// RepeatTimes returns when to confirm what a probe has shown at some time, given the interval of the listings.
func RepeatTimes(shownAt time.Time, interval time.Duration) (early, late time.Time) {
	return shownAt.Add(min(earlyRepeat, interval)), shownAt.Add(min(lateRepeat, 5*interval))
}

func (l Ledger) repeatsFrom(now time.Time) []time.Time {
	early, late := RepeatTimes(now, l.subject.policy.interval)
	if planned := l.round.repeats; len(planned) > 0 && planned[0].Before(early) {
		early = planned[0] // a list that keeps changing must not put it off for ever
	}
	return []time.Time{early, late}
}
