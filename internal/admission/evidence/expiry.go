package evidence

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func (l Ledger) expiryOf(failing *backoff) time.Time {
	return failing.since.Add(l.subject.policy.grace)
}

// settleStall makes a halt count as a stall, and ends a stall that holds up nothing.
func (l *Ledger) settleStall(now time.Time) {
	switch {
	case !l.hasUntroubledTask():
		l.work.stall = nil
	case l.runs.stopsAll():
		since := now
		if l.work.stall.isLasting() {
			since = l.work.stall.since
		}
		l.work.stall = &backoff{since: since, lasting: true, byHalt: true, cause: l.runs.haltObstruction()}
		if l.runs.halt != nil {
			l.work.stall.suspectedOn = l.runs.halt.Revision
		}
	}
}

// failureOfTask returns the lasting failure that keeps a due task from being done, or nil.
func (l Ledger) failureOfTask(id taskID) *backoff {
	if failing := cmp.Or(l.work.attempts[id].backoff, l.work.stall); failing.isLasting() {
		return failing
	}
	return nil
}

func failureByQuarantine(quarantine *v1alpha1.SuspectTool) *backoff {
	return &backoff{
		since: quarantine.Since.Time, lasting: true,
		cause: quarantineObstruction(quarantine), suspectedOn: quarantine.Revision,
	}
}

// failureOf returns the lasting failure that keeps a target from being probed, or nil.
func (l Ledger) failureOf(target Target) *backoff {
	if quarantine := l.runs.quarantineOf(target); quarantine != nil {
		return failureByQuarantine(quarantine)
	}
	if !l.isDue(target) {
		return nil
	}
	return l.failureOfTask(taskID{ToolTask, target.key()})
}

// failingRenewal is failureOf for a target that has evidence to lose.
func (l Ledger) failingRenewal(target Target) *backoff {
	if known, ok := l.evidence[target.key()]; ok && known.isConclusive() {
		return l.unlessExcused(l.failureOf(target))
	}
	return nil
}

// unlessExcused returns nil if probes have stopped because of a pod of another revision.
// That says nothing against this revision, which keeps what it has proven. failing may be nil.
func (l Ledger) unlessExcused(failing *backoff) *backoff {
	if failing != nil && l.isAnotherRevision(failing.suspectedOn) {
		return nil
	}
	return failing
}

// IsStoppedForAnotherRevision reports whether there are suspected runs, and all were on pods of other revisions.
func (l Ledger) IsStoppedForAnotherRevision() bool {
	if halt := l.runs.halt; halt != nil && !l.isAnotherRevision(halt.Revision) {
		return false
	}
	isOwn := func(tool v1alpha1.SuspectTool) bool { return !l.isAnotherRevision(tool.Revision) }
	return (l.runs.halt != nil || len(l.runs.quarantined) > 0) && !slices.ContainsFunc(l.runs.quarantined, isOwn)
}

func (l Ledger) isAnotherRevision(revision string) bool {
	return revision != "" && !l.MayMeetReplicas() && revision != l.subject.podRevision
}

// expire withdraws the evidence in a server's favour once renewing it has failed for too long.
// Evidence against it stays.
func (l *Ledger) expire(now time.Time) {
	hasExpired := func(failing *backoff) bool { return failing != nil && !now.Before(l.expiryOf(failing)) }
	for _, kind := range traitTasks {
		if hasExpired(l.failingTrait(kind)) {
			l.setTrait(kind, Unclear)
			l.setTraitReplica(kind, "")
		}
	}
	for _, target := range l.subject.targets {
		known, isKnown := l.evidence[target.key()]
		failing := l.failureOf(target)
		if !isKnown || !known.isConclusive() || failing == nil {
			continue
		}
		if hasExpired(l.unlessExcused(failing)) {
			known.Unverified, known.Fix = "its last probe result has expired, because "+
				failing.cause.Why, failing.cause.Fix
			known.replica = ""
			l.evidence[target.key()] = known
		}
	}
	for kind := range serverLies {
		if l.server[kind].round != l.round.number && hasExpired(l.unlessExcused(l.failureOfTask(taskID{kind: kind}))) {
			l.server[kind].round = 0
		}
	}
}

// Resume takes a gap between good listings off the time for which renewals have failed.
// An outage must not make evidence expire.
func (l Ledger) Resume(gap time.Duration, now time.Time) Ledger {
	l = l.clone()
	l.work.changeBackoffs(func(b *backoff) {
		b.since = b.since.Add(min(gap, now.Sub(b.since)))
		b.retryAt = now
	})
	return l
}

// Renewal describes how up to date the evidence is.
type Renewal struct {
	// Failing says why some of it cannot be renewed, if so, and ExpiresAt when the first of that ends.
	Failing   string
	ExpiresAt time.Time
	// Borrowed is true if some of it is from another revision of the server,
	// and Restored if that is from before a restart.
	Borrowed, Restored bool
	// Unproven is true if some target has none, because its probes fail.
	Unproven bool
}

// With sums up two ledgers' renewals.
func (r Renewal) With(other Renewal) Renewal {
	if other.Failing != "" && (r.Failing == "" || other.ExpiresAt.Before(r.ExpiresAt)) {
		r.Failing, r.ExpiresAt = other.Failing, other.ExpiresAt
	}
	r.Borrowed = r.Borrowed || other.Borrowed
	r.Restored = r.Restored || other.Restored
	r.Unproven = r.Unproven || other.Unproven
	return r
}

// Renewal sums up the evidence on the targets.
func (l Ledger) Renewal() Renewal {
	var renewal Renewal
	failing := l.failingTrait(OrphanTask)
	for _, target := range l.subject.targets {
		if other := l.failingRenewal(target); other != nil && (failing == nil || other.since.Before(failing.since)) {
			failing = other
		}
		known, ok := l.evidence[target.key()]
		borrowed := ok && known.isConclusive() && known.revision != l.subject.revision
		renewal.Borrowed = renewal.Borrowed || borrowed
		renewal.Restored = renewal.Restored || borrowed && known.revision == ""
		renewal.Unproven = renewal.Unproven || !ok && l.failureOf(target) != nil
	}
	if failing != nil {
		renewal.Failing, renewal.ExpiresAt = failing.cause.Why, l.expiryOf(failing)
	}
	return renewal
}
