package probe

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// record takes in the outcome of a whole probe of one tool.
func (l *Ledger) record(target Target, outcome Outcome) {
	before, known := l.evidence[target.key()]
	if !outcome.enforced() { // only a probe that no lie got past has earned the right to forget one
		outcome.Passed = withPassed(before.Passed, outcome.Passed...)
	}
	outcome.Endpoint = l.subject.endpoint
	if outcome.enforced() || len(outcome.Passed) > 0 {
		l.setCaught(target, !outcome.enforced())
	}
	l.evidence[target.key()] = evidence{Outcome: outcome, round: l.round.number, revision: l.subject.revision}
	l.round.changed = l.round.changed || !known || before.name() != outcome.name()
	l.round.mixed = l.round.mixed || outcome.mixed
	l.work.finish(taskID{toolTask, target.key()})
	l.work.stall = nil
	l.signs.endProbe(target)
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
	l.setCaught(target, true)
	l.evidence[target.key()] = known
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

func (l *Ledger) recordServerLie(kind taskKind, passed string) {
	l.round.changed = l.round.changed || l.server[kind].passed != passed
	l.server[kind] = serverFact{passed: passed, round: l.round.number}
	l.work.finish(taskID{kind: kind})
}
