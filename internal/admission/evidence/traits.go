package evidence

import (
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Traits are tried on one tool and apply to all. Their JSON form is a stored format.
type Traits struct {
	// Orphan is how a header for an absent argument is treated; empty until tried.
	Orphan           Treatment `json:"orphan,omitempty"`
	RepeatedAccepted bool      `json:"repeatedAccepted,omitzero"`
	// RepeatedUnproven is true if a repeated header was neither accepted nor seen to be refused.
	RepeatedUnproven bool `json:"repeatedUnproven,omitzero"`
	// UnsafeInteger is how a lie about an integer past 2^53 is treated; empty until tried.
	UnsafeInteger Treatment `json:"unsafeInteger,omitempty"`
}

// Treatment is what a server did with a lie.
type Treatment string

// The treatments.
const (
	Refused  Treatment = "Refused"
	Accepted Treatment = "Accepted"
	Unclear  Treatment = "Unclear"
)

var traitTasks = [...]TaskKind{OrphanTask, RepeatedTask, UnsafeIntegerTask}

// IsTrait reports whether the result of the task applies to all tools.
func (k TaskKind) IsTrait() bool { return k >= OrphanTask }

// traitName is stored with a tool that the lie got quarantined.
func (k TaskKind) traitName() string {
	return map[TaskKind]string{
		OrphanTask: "OrphanHeader", RepeatedTask: "RepeatedHeader", UnsafeIntegerTask: "UnsafeInteger",
	}[k]
}

func (l Ledger) traitRound(kind TaskKind) int { return l.traitRounds[kind-OrphanTask] }

func (l *Ledger) setTraitRound(kind TaskKind, round int) { l.traitRounds[kind-OrphanTask] = round }

// treatmentOf returns "" or Unclear for a lie that has not been seen to be accepted or refused.
func (l Ledger) treatmentOf(kind TaskKind) Treatment {
	switch {
	case kind == OrphanTask:
		return l.traits.Orphan
	case kind == UnsafeIntegerTask:
		return l.traits.UnsafeInteger
	case l.traits.RepeatedAccepted:
		return Accepted
	case l.traits.Orphan != "" && !l.traits.RepeatedUnproven:
		return Refused
	}
	return Unclear
}

func (l Ledger) isAccepted(kind TaskKind) bool { return l.treatmentOf(kind) == Accepted }
func (l Ledger) isRefused(kind TaskKind) bool  { return l.treatmentOf(kind) == Refused }

// setTrait takes Unclear as no reason to forget a lie that has passed.
func (l *Ledger) setTrait(kind TaskKind, treatment Treatment) {
	switch {
	case treatment == Unclear && l.isAccepted(kind):
	case kind == OrphanTask:
		l.traits.RepeatedUnproven = !l.isAccepted(RepeatedTask) && !l.isRefused(RepeatedTask)
		l.traits.Orphan = treatment
	case kind == UnsafeIntegerTask:
		l.traits.UnsafeInteger = treatment
	default:
		l.traits.RepeatedAccepted, l.traits.RepeatedUnproven = treatment == Accepted, treatment == Unclear
	}
}

// setTraitReplica follows only the trait that decides whether a header is enforced.
func (l *Ledger) setTraitReplica(kind TaskKind, replica string) {
	if kind == OrphanTask {
		l.orphanReplica = replica
	}
}

// RecordTrait takes in what the server did with the lie of a trait.
func (b *Batch) RecordTrait(t Task, treatment Treatment) {
	b.recordTrait(t.Kind, treatment)
	if b.runs.suspects[t.Target.Label()].unexplained > 0 {
		b.runs.endProbe(t.Target)
	}
	b.Probed = true
}

func (l *Ledger) recordTrait(kind TaskKind, treatment Treatment) {
	before := l.traits
	l.setTrait(kind, treatment)
	l.setTraitReplica(kind, l.replica)
	l.round.changed = l.round.changed || l.traits != before
	l.setTraitRound(kind, l.round.number)
	maps.DeleteFunc(l.work.attempts, func(id taskID, _ attempt) bool { return id.kind == kind })
	l.work.stall = nil
}

// traitQuarantine returns the second tool that a lie got quarantined, or nil. Then it is
// the lie and not the tool, and telling it again would cost one tool after another.
func (l Ledger) traitQuarantine(kind TaskKind) *v1alpha1.SuspectTool {
	caused := slices.DeleteFunc(slices.Clone(l.runs.quarantined), func(tool v1alpha1.SuspectTool) bool {
		return tool.Trait != kind.traitName()
	})
	if len(caused) < 2 {
		return nil
	}
	return &caused[1]
}

// dueTraits returns the traits that this round has yet to try, on the safest tool that it has found enforced.
func (l Ledger) dueTraits() []Task {
	var due []Task
	for _, kind := range traitTasks {
		if l.traitRound(kind) == l.round.number || l.traitQuarantine(kind) != nil {
			continue
		}
		if safest := l.safestEnforced(kind); safest != nil {
			due = append(due, Task{kind, *safest})
		}
	}
	return due
}

// failingTrait returns the lasting failure that keeps a trait that speaks for the server from being renewed, or nil.
func (l Ledger) failingTrait(kind TaskKind) *backoff {
	safest := l.safestEnforced(kind)
	if safest == nil || !l.isRefused(kind) || l.traitRound(kind) == l.round.number {
		return nil
	}
	if quarantine := l.traitQuarantine(kind); quarantine != nil {
		return l.unlessExcused(failureByQuarantine(quarantine))
	}
	return l.unlessExcused(l.failureOfTask(taskID{kind, safest.key()}))
}

// IsUnbounded picks the headers on which UnsafeIntegerTask can be tried.
func IsUnbounded(header rule.Header) bool { return header.Unbounded }
