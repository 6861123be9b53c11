package probe

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// signs are the signs that a probe ran a tool. They go by the tool's name, so that no new definition or revision lifts them.
type signs struct {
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

// isOneShort reports whether the next unexplained reply quarantines the tool.
func (s suspicion) isOneShort() bool { return s.unexplained > 0 || s.probesInARow >= 2 }

// maxExplainedInARow bounds the tries of a tool that takes its server down, so that made-up names then fail like it.
const maxExplainedInARow = 5

const resumeProbesFix = "Check the server's logs, and make it validate every call before dispatch. The operator probes again once the annotation " +
	v1alpha1.RequestedAtAnnotation + " has a new value."

func (s signs) clone() signs {
	suspects := make(map[string]suspicion, len(s.suspects))
	maps.Copy(suspects, s.suspects)
	s.suspects = suspects
	return s
}

func (s signs) stopsAll() bool {
	return s.halt != nil || len(s.quarantined) >= v1alpha1.MaxStatusEntries
}

func (s signs) quarantineOf(target Target) *v1alpha1.SuspectTool {
	if len(s.quarantined) == 0 {
		return nil
	}
	label := target.Label()
	if i := slices.IndexFunc(s.quarantined, func(tool v1alpha1.SuspectTool) bool { return tool.Name == label }); i >= 0 {
		return &s.quarantined[i]
	}
	return nil
}

// suspect counts an odd reply to a real name, and reports whether that quarantines the tool.
func (s *signs) suspect(t task, reply string, explained bool, now time.Time) bool {
	target := t.target
	found := s.suspects[target.Label()]
	found.inARow++
	quarantines := !explained && found.isOneShort() || found.inARow >= maxExplainedInARow
	if !explained {
		found.unexplained++
	} else if found.last.Reply == reply {
		found.unexplained, found.probesInARow = 0, 0 // that explains the earlier ones too
	}
	found.last = v1alpha1.SuspectTool{Name: target.Label(), Since: metav1.NewTime(now).Rfc3339Copy(), Reply: reply, Trait: t.kind.traitName()}
	if !quarantines {
		s.suspects[target.Label()] = found
		return false
	}
	delete(s.suspects, target.Label())
	s.quarantined = append(slices.Clip(s.quarantined), found.last)
	return true
}

// answered notes that a request that names the tool got a proper refusal.
func (s *signs) answered(target Target) {
	if found, ok := s.suspects[target.Label()]; ok {
		found.inARow = 0
		s.suspects[target.Label()] = found
	}
}

// endProbe ends the suspicion of a tool whose probe had no unexplained reply.
func (s *signs) endProbe(target Target) {
	if found := s.suspects[target.Label()]; found.unexplained > 0 {
		s.suspects[target.Label()] = suspicion{last: found.last, probesInARow: found.probesInARow + 1}
	} else {
		delete(s.suspects, target.Label())
	}
}

func (s signs) haltObstruction() obstruction {
	if s.halt == nil {
		return obstruction{"100 tools are quarantined, so probing has stopped (ProbeMayHaveRun)", resumeProbesFix}
	}
	return obstruction{"a probe of " + s.halt.Name + " returned a result, so that tool may have run, and probing has stopped (ProbeMayHaveRun)", resumeProbesFix}
}

func quarantineObstruction(tool *v1alpha1.SuspectTool) obstruction {
	return obstruction{"probes of the tool kept getting " + tool.Reply + ", so it may have run, and it is quarantined (ProbeMayHaveRun)", resumeProbesFix}
}

// takeRequest reports whether requested-at has a new value. That lifts the signs, and ends all waiting.
func (l *Ledger) takeRequest(requestedAt string) bool {
	if requestedAt == "" || hash(requestedAt) == l.request {
		return false
	}
	l.request = hash(requestedAt)
	if l.signs.request != l.request { // otherwise another ledger of the backend has lifted them, and these are new
		l.signs = signs{request: l.request}.clone()
	}
	if stall := l.work.stall; stall != nil && stall.byHalt {
		l.work.stall = nil
	}
	l.work.changeBackoffs(func(b *backoff) { b.retryAt = time.Time{} })
	return true
}

// WithSignsOf returns the ledger with the signs of another. They hold for all pods of a backend.
func (l Ledger) WithSignsOf(other Ledger) Ledger {
	l.signs = other.signs
	return l
}

// recordHalt stops all probes. The tool that gave a result loses its evidence at once.
func (l *Ledger) recordHalt(target Target) {
	l.signs.halt = &v1alpha1.ProbeHalt{Name: target.Label(), Generation: l.subject.policy.generation}
	cause := l.signs.haltObstruction()
	l.evidence[target.key()] = evidence{Outcome: Outcome{
		Endpoint: l.subject.endpoint, Passed: l.evidence[target.key()].Passed, Unverified: cause.why, Fix: cause.fix,
	}}
}

// Sign tells of one tool that may have run.
type Sign struct{ Tool, Message string }

// Describe returns the signs in words, a halt first. s may be nil.
func (s *Signs) Describe() []Sign {
	if s == nil {
		return nil
	}
	var all []Sign
	if s.Halt != nil {
		all = append(all, Sign{s.Halt.Name, "A probe of " + s.Halt.Name + " returned a result instead of an error, so the tool may have run once, with placeholder arguments. All probes have stopped."})
	}
	for _, tool := range s.Quarantined {
		all = append(all, Sign{tool.Name, "A probe of " + tool.Name + " got " + tool.Reply +
			" more than once, so the tool may have run, with placeholder arguments. It is no longer probed."})
	}
	return all
}
