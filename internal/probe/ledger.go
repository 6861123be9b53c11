package probe

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/policy"
)

// Ledger is all that probes have shown of one backend. The zero value knows nothing.
// Its exported methods change nothing in place: they return a new ledger.
type Ledger struct {
	subject subject
	round   round

	// evidence is by Target.key.
	evidence    map[string]evidence
	traits      Traits
	traitsRound int
	server      [serverLies]serverFact
	signs       signs

	work work
	// restored is set from a restart to the first complete listing, which tells what the stored evidence is about.
	restored *bookmark
}

// subject is what the last listing and the policy ask to have probed.
type subject struct {
	// revision is endpoint, and a hash of the server's name and version and of the credentials.
	endpoint, revision string
	fingerprint        string
	// targets are sorted, the safest first.
	targets []Target
	// olderProtocol is set if the server does not speak the modern one.
	olderProtocol string
	policy        settings
}

// settings is the part of a policy that concerns probes.
type settings struct {
	enabled                       bool
	generation                    int64
	interval, renewAfter, timeout time.Duration
}

// grace is how long old evidence bridges a renewal that fails.
func (s settings) grace() time.Duration { return min(15*time.Minute, s.renewAfter) }

// round is a pass over all targets. Evidence from an earlier one is due for renewal.
type round struct {
	number  int
	started time.Time
	// changed holds if it must be repeated once it has ended, and mixed if that must go on.
	changed, mixed bool
	repeats        []time.Time
}

func (l Ledger) clone() Ledger {
	evidence := make(map[string]evidence, len(l.evidence))
	maps.Copy(evidence, l.evidence)
	l.evidence = evidence
	l.signs = l.signs.clone()
	l.work = l.work.clone()
	return l
}

// Observe takes in a good listing. It opens a round if one is due, and lets evidence expire.
func (l Ledger) Observe(listing Listing, p *policy.Policy, now time.Time) Ledger {
	l = l.clone()
	before := l.subject
	l.subject = subjectOf(listing, p)
	if listing.Incomplete {
		l.subject.fingerprint = before.fingerprint
	}
	if l.restored != nil {
		l.placeRestored(before.revision)
	}
	if !listing.Incomplete {
		l.restored = nil
	}
	forced := l.takeRequest(p.RequestedAt)
	if !l.canProbe() {
		return Ledger{subject: l.subject, signs: l.signs}
	}

	if !listing.Incomplete {
		l.forgetOtherTools(listing)
	}
	if before.fingerprint != "" && before.fingerprint != l.subject.fingerprint {
		l.round.changed = true
		l.work.recalibrate() // a new list may come from new replicas
	}
	newRevision := before.revision != l.subject.revision || l.round.started.IsZero()
	if newRevision || forced || !l.InProgress() && !now.Before(l.nextRound()) {
		l.openRound(now)
		l.round.changed = l.round.changed || newRevision
	}
	l.settle(now)
	l.expire(now)
	return l
}

func subjectOf(listing Listing, p *policy.Policy) subject {
	s := subject{
		endpoint: hash(listing.URL), fingerprint: listing.fingerprint(), targets: slices.Clone(listing.Targets),
		policy: settings{enabled: p.Probes, generation: p.Revision.Generation, interval: p.Interval, renewAfter: p.ProbeInterval, timeout: p.Timeout},
	}
	s.revision = s.endpoint + hash(listing.Server.Info.Name, listing.Server.Info.Version, listing.Credentials)
	if version := listing.Server.ProtocolVersion; version != mcpclient.ModernVersion {
		s.olderProtocol = version
	}
	slices.SortFunc(s.targets, func(a, b Target) int { return strings.Compare(a.place(), b.place()) })
	return s
}

// IsAbout reports whether the ledger is about this URL, or about none yet.
func (l Ledger) IsAbout(url string) bool {
	return l.subject.revision == "" || strings.HasPrefix(l.subject.revision, hash(url))
}

// Targets returns those of the last listing.
func (l Ledger) Targets() []Target { return l.subject.targets }

func (l Ledger) canProbe() bool { return l.subject.policy.enabled && l.subject.olderProtocol == "" }

// forgetOtherTools keeps only the evidence on targets, and passed lies about tools that are merely held or filtered.
func (l *Ledger) forgetOtherTools(listing Listing) {
	wanted := map[string]bool{}
	for _, tool := range listing.Tools {
		if tool.Call != nil {
			wanted[tool.Call.Key] = len(l.evidence[tool.Call.Key].Passed) > 0
		}
	}
	for _, target := range listing.Targets {
		wanted[target.key()] = true
	}
	maps.DeleteFunc(l.evidence, func(key string, _ evidence) bool {
		return !wanted[key] && (!listing.HiddenIncomplete || !strings.HasPrefix(key, hiddenPrefix))
	})
	maps.DeleteFunc(l.work.attempts, func(id taskID, _ attempt) bool { return id.key != "" && !wanted[id.key] })
	if len(l.evidence) == 0 && len(listing.Targets) == 0 {
		l.traits, l.traitsRound = Traits{}, 0
		l.server[legacyLie] = serverFact{}
	}
}

func (l *Ledger) openRound(now time.Time) {
	l.round.number++
	l.round.started = now
	if l.restored != nil {
		l.restored = &bookmark{open: true} // none of it is from this round
	}
	l.round.repeats = slices.DeleteFunc(slices.Clone(l.round.repeats), func(at time.Time) bool { return !now.Before(at) })
	l.work.startRound()
}

// record takes in the outcome of a whole probe of one tool.
func (l *Ledger) record(target Target, outcome Outcome) {
	before, known := l.evidence[target.key()]
	if !outcome.enforced() { // only a probe that no lie got past has earned the right to forget one
		outcome.Passed = withPassed(before.Passed, outcome.Passed...)
	}
	outcome.Endpoint = l.subject.endpoint
	l.evidence[target.key()] = evidence{Outcome: outcome, round: l.round.number, revision: l.subject.revision}
	l.round.changed = l.round.changed || !known || before.name() != outcome.name()
	l.round.mixed = l.round.mixed || outcome.mixed
	l.work.finish(taskID{toolTask, target.key()})
	l.work.stall = nil
	l.signs.acquit(target)
}

// recordPassed takes in the lies that passed in a probe that was cut short. The tool stays due.
func (l *Ledger) recordPassed(target Target, passed []PassedLie) {
	if len(passed) == 0 {
		return
	}
	known, ok := l.evidence[target.key()]
	if !ok {
		known.Outcome = Outcome{Endpoint: l.subject.endpoint, Unverified: "its probe has not finished", Fix: waitFix}
	}
	l.round.changed = l.round.changed || len(known.Passed) == 0
	known.Passed = withPassed(known.Passed, passed...)
	l.evidence[target.key()] = known
}

func (l *Ledger) recordTraits(traits Traits) {
	l.round.changed = l.round.changed || l.traits != traits
	l.traits, l.traitsRound = traits, l.round.number
	maps.DeleteFunc(l.work.attempts, func(id taskID, _ attempt) bool { return id.kind == traitsTask })
	l.work.stall = nil
}

// recordAcceptedOrphan takes in that lie at once, in case the other trait is never learned.
func (l *Ledger) recordAcceptedOrphan() {
	l.round.changed = l.round.changed || l.traits.Orphan != Accepted
	l.traits.Orphan = Accepted
}

func (l *Ledger) recordServerLie(kind taskKind, passed string) {
	l.round.changed = l.round.changed || l.server[kind].passed != passed
	l.server[kind] = serverFact{passed: passed, round: l.round.number}
	l.work.finish(taskID{kind: kind})
}

// settle draws the conclusions of a round that has gone as far as it can for now.
func (l *Ledger) settle(now time.Time) {
	l.settleStall(now)
	for _, target := range l.subject.targets {
		// Evidence from another URL bridges a round that makes progress, and no more.
		if known, ok := l.evidence[target.key()]; ok && known.Endpoint != l.subject.endpoint && l.failureOf(target) != nil {
			delete(l.evidence, target.key())
		}
	}
	if l.InProgress() {
		return
	}
	if l.traits.Orphan == Refused && !l.hasEnforced() {
		l.traits.Orphan = "" // it would be out of date by the time that it is needed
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

// planRepeats has a change confirmed, since replicas that are on their way out may have answered.
func (l *Ledger) planRepeats(now time.Time) {
	r, interval := &l.round, l.subject.policy.interval
	soon, late := now.Add(min(2*time.Minute, interval)), now.Add(min(10*time.Minute, 5*interval))
	switch {
	case len(l.evidence) == 0 && len(l.subject.targets) == 0:
		r.repeats = nil
	case r.changed && len(r.repeats) > 0 && r.repeats[0].Before(soon):
		r.repeats = []time.Time{r.repeats[0], late} // a list that keeps changing must not put it off for ever
	case r.changed:
		r.repeats = []time.Time{soon, late}
	case r.mixed && len(r.repeats) == 0:
		r.repeats = []time.Time{late}
	}
	r.changed, r.mixed = false, false
}
