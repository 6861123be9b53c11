package evidence

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// suspectedRuns are the tools that a probe may have run.
// They go by the tool's name, so that no new definition or revision lifts them.
type suspectedRuns struct {
	// request is a hash of the last requested-at. Only a new value lifts them.
	request     string
	halt        *v1alpha1.ProbeHalt
	quarantined []v1alpha1.SuspectTool
	suspects    map[string]suspicion
}

// suspicion counts the odd replies in the current probe of one tool.
type suspicion struct {
	last v1alpha1.SuspectTool
	// unexplained counts those that no made-up name has got, and inARow those to the current request.
	unexplained, inARow int
	// probesInARow counts the probes before this one that each had an unexplained reply.
	probesInARow int
}

func (s suspicion) isOneShort() bool { return s.unexplained > 0 || s.probesInARow >= 2 }

// maxExplainedInARow bounds the tries of a tool that takes its server down, so that made-up names then fail like it.
const maxExplainedInARow = 5

const resumeProbesFix = "Check the server's logs, and make it validate every call before dispatch. " +
	"The operator probes again once the annotation " +
	v1alpha1.RequestedAtAnnotation + " has a new value."

func (s suspectedRuns) clone() suspectedRuns {
	suspects := make(map[string]suspicion, len(s.suspects))
	maps.Copy(suspects, s.suspects)
	s.suspects = suspects
	return s
}

func (s suspectedRuns) stopsAll() bool {
	return s.halt != nil || len(s.quarantined) >= v1alpha1.MaxStatusEntries
}

func (s suspectedRuns) quarantineOf(target Target) *v1alpha1.SuspectTool {
	if len(s.quarantined) == 0 {
		return nil
	}
	label := target.Label()
	if i := slices.IndexFunc(s.quarantined, func(tool v1alpha1.SuspectTool) bool {
		return tool.Name == label
	}); i >= 0 {
		return &s.quarantined[i]
	}
	return nil
}

// Suspect counts an odd reply to a real name, and reports whether that quarantines the tool.
func (b *Batch) Suspect(t Task, reply string, explained bool, now time.Time) bool {
	label := t.Target.Label()
	found := b.runs.suspects[label]
	found.inARow++
	quarantines := !explained && found.isOneShort() || found.inARow >= maxExplainedInARow
	if !explained {
		found.unexplained++
	} else if found.last.Reply == reply {
		found.unexplained, found.probesInARow = 0, 0 // that explains the earlier ones too
	}
	found.last = v1alpha1.SuspectTool{
		Name: label, Since: stamp(now), Reply: reply, Trait: t.Kind.traitName(), Revision: b.subject.podRevision,
	}
	b.HasSuspicion = true
	if !quarantines {
		b.runs.suspects[label] = found
		return false
	}
	delete(b.runs.suspects, label)
	b.runs.quarantined = append(slices.Clip(b.runs.quarantined), found.last)
	b.work.stall = nil
	b.countSuspectedRun()
	return true
}

func (b *Batch) countSuspectedRun() {
	b.Outcomes["may_have_run"]++
	b.HasSuspicion = true
	b.Probed = true
}

// GotOddReply reports whether the last request that named the tool got an odd reply.
func (l Ledger) GotOddReply(target Target) bool { return l.runs.suspects[target.Label()].inARow > 0 }

// IsOneShort reports whether the next unexplained reply quarantines the tool.
func (l Ledger) IsOneShort(target Target) bool { return l.runs.suspects[target.Label()].isOneShort() }

// Answered records that a request that names the tool got a proper refusal.
func (b *Batch) Answered(target Target) {
	if found, ok := b.runs.suspects[target.Label()]; ok {
		found.inARow = 0
		b.runs.suspects[target.Label()] = found
	}
}

// endProbe ends the suspicion of a tool whose probe had no unexplained reply.
func (s *suspectedRuns) endProbe(target Target) {
	if found := s.suspects[target.Label()]; found.unexplained > 0 {
		s.suspects[target.Label()] = suspicion{last: found.last, probesInARow: found.probesInARow + 1}
	} else {
		delete(s.suspects, target.Label())
	}
}

func (s suspectedRuns) haltObstruction() Obstruction {
	if s.halt == nil {
		return Obstruction{"100 tools are quarantined, so probing has stopped (ProbeMayHaveRun)", resumeProbesFix}
	}
	return Obstruction{
		"a probe of " + s.halt.Name +
			" returned a result, so that tool may have run, and probing has stopped (ProbeMayHaveRun)", resumeProbesFix,
	}
}

func quarantineObstruction(tool *v1alpha1.SuspectTool) Obstruction {
	return Obstruction{
		"probes of the tool kept getting " + tool.Reply +
			", so it may have run, and it is quarantined (ProbeMayHaveRun)", resumeProbesFix,
	}
}

// takeRequest reports whether requested-at has a new value. That lifts the suspected runs, and ends all waiting.
func (l *Ledger) takeRequest(requestedAt string) bool {
	if requestedAt == "" || hash(requestedAt) == l.request {
		return false
	}
	l.request = hash(requestedAt)
	if l.runs.request != l.request { // otherwise another ledger of the backend has lifted them, and these are new
		l.runs = suspectedRuns{request: l.request}.clone()
	}
	if stall := l.work.stall; stall != nil && stall.byHalt {
		l.work.stall = nil
	}
	l.work.changeBackoffs(func(b *backoff) { b.retryAt = time.Time{} })
	return true
}

// WithSuspectedRunsOf returns the ledger with the suspected runs of another. They hold for all pods of a backend.
func (l Ledger) WithSuspectedRunsOf(other Ledger) Ledger {
	l.runs = other.runs
	return l
}

// RecordHalt stops all probes. The tool that gave a result loses its evidence at once.
func (b *Batch) RecordHalt(target Target) {
	b.runs.halt = &v1alpha1.ProbeHalt{
		Name: target.Label(), Generation: b.subject.policy.generation, Revision: b.subject.podRevision,
	}
	cause := b.runs.haltObstruction()
	b.evidence[target.key()] = dated{Outcome: Outcome{
		Endpoint: b.subject.endpoint, Passed: b.evidence[target.key()].Passed, Unverified: cause.Why, Fix: cause.Fix,
	}}
	b.countSuspectedRun()
}

// SuspectedRun tells of one tool that may have run.
type SuspectedRun struct{ Tool, Message string }

// Describe returns them in words, a halt first. s may be nil.
func (s *SuspectedRuns) Describe() []SuspectedRun {
	if s == nil {
		return nil
	}
	var all []SuspectedRun
	if s.Halt != nil {
		all = append(all, SuspectedRun{
			s.Halt.Name, "A probe of " + s.Halt.Name + " returned a result instead of an error, " +
				"so the tool may have run once, with placeholder arguments. All probes have stopped.",
		})
	}
	for _, tool := range s.Quarantined {
		all = append(all, SuspectedRun{tool.Name, "A probe of " + tool.Name + " got " + tool.Reply +
			" more than once, so the tool may have run, with placeholder arguments. It is no longer probed."})
	}
	return all
}
