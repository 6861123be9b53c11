package evidence

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Record takes in the outcome of a whole probe of one tool.
func (b *Batch) Record(target Target, outcome Outcome) {
	b.record(target, outcome)
	b.Outcomes[outcome.Name()]++
	b.Probed = true
}

// RecordLive takes in the outcome of real calls, which outweighs what spoiled ones suggested.
func (b *Batch) RecordLive(target Target, outcome Outcome) {
	delete(b.evidence, target.key())
	b.record(target, outcome)
}

// MayCallLive is false if the tool may have run already, or if every lie would be refused for the wrong reason.
func (l Ledger) MayCallLive(target Target) bool {
	_, isSuspected := l.runs.suspects[target.Label()]
	hasHalted := l.runs.halt != nil && l.runs.halt.Name == target.Label()
	return !isSuspected && !hasHalted && l.runs.quarantineOf(target) == nil && !l.evidence[target.key()].HonestRejected
}

func (l *Ledger) record(target Target, outcome Outcome) {
	before, known := l.evidence[target.key()]
	if !outcome.enforced() { // only a probe that no lie got past has earned the right to forget one
		outcome.Passed = WithPassed(before.Passed, outcome.Passed...)
	}
	outcome.Endpoint = l.subject.endpoint
	if outcome.enforced() || len(outcome.Passed) > 0 {
		l.setCaught(target, !outcome.enforced())
	}
	l.evidence[target.key()] = dated{
		Outcome: outcome, round: l.round.number, revision: l.subject.revision, replica: l.replica,
	}
	l.round.changed = l.round.changed || !known || before.Name() != outcome.Name()
	l.round.mixed = l.round.mixed || outcome.Mixed
	l.work.finish(taskID{ToolTask, target.key()})
	l.work.stall = nil
	l.runs.endProbe(target)
}

func (l Ledger) wasCaught(target Target) bool {
	return len(l.evidence[target.key()].Passed) > 0 || slices.Contains(l.caught, hash(target.Name))
}

func (l *Ledger) setCaught(target Target, caught bool) {
	switch i := slices.Index(l.caught, hash(target.Name)); {
	case caught && i < 0:
		l.caught = append(slices.Clip(l.caught[max(0, len(l.caught)+1-wire.MaxTools):]), hash(target.Name))
	case !caught && i >= 0:
		l.caught = slices.Concat(l.caught[:i], l.caught[i+1:])
	}
}

// RecordPassed takes in the lies that passed in a probe that was cut short. The tool stays due.
func (b *Batch) RecordPassed(target Target, passed []PassedLie) {
	if len(passed) == 0 {
		return
	}
	known, ok := b.evidence[target.key()]
	if !ok {
		known.Outcome = Outcome{Endpoint: b.subject.endpoint, Unverified: "its probe has not finished", Fix: waitFix}
	}
	b.round.changed = b.round.changed || len(known.Passed) == 0
	known.Passed = WithPassed(known.Passed, passed...)
	known.replica = b.replica
	b.setCaught(target, true)
	b.evidence[target.key()] = known
}

// RecordServerLie takes in how a lie about the server has passed, or "" if it was refused.
func (b *Batch) RecordServerLie(kind TaskKind, passed string) {
	b.round.changed = b.round.changed || b.server[kind].passed != passed
	b.server[kind] = serverFact{passed: passed, round: b.round.number}
	b.work.finish(taskID{kind: kind})
	b.Probed = true
}
