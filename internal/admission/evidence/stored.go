package evidence

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// A ledger is stored in two parts, since a catalog must not change unless a verdict does:
// Memory has what probes showed, and the status has when. Only this file knows of that.

// Memory is kept in the catalog. Its JSON form is a stored format.
type Memory struct {
	// Outcomes are by Target.key. Earlier releases used a letter and the tool's digest.
	Outcomes map[string]Outcome `json:"outcomes,omitempty"`
	Traits   Traits             `json:"traits,omitzero"`
	// StandardPassed says which wrong standard header passed, if any.
	StandardPassed string `json:"standardPassed,omitempty"`
	// LegacyVersion is the older version that initialize opened, if any.
	LegacyVersion string `json:"legacyVersion,omitempty"`
	// Caught holds hashes of the names of tools about which a lie has passed.
	Caught []string `json:"caught,omitempty"`
	// SuspectedRuns are in the status too, so that they survive the loss of either.
	SuspectedRuns *SuspectedRuns `json:"signs,omitzero"`
}

// SuspectedRuns are the tools that a probe may have run. Their JSON form is a stored format.
type SuspectedRuns struct {
	Request     string                 `json:"request,omitempty"`
	Halt        *v1alpha1.ProbeHalt    `json:"halt,omitzero"`
	Quarantined []v1alpha1.SuspectTool `json:"quarantined,omitempty"`
	// Probed names the revisions that had been probed before. The status says so too, but a backup drops that.
	Probed []string `json:"probed,omitempty"`
}

// fitStatus is false for nil, and for forged suspected runs that would make every write of the status fail.
func (s *SuspectedRuns) fitStatus() bool {
	if s == nil || len(s.Request) > 64 || len(s.Quarantined) > v1alpha1.MaxStatusEntries {
		return false
	}
	isLine := func(text string) bool { return safetext.Line(text, 256) == text }
	const maxRevisionBytes = 272
	if s.Halt != nil && (!isLine(s.Halt.Name) || len(s.Halt.Revision) > maxRevisionBytes) {
		return false
	}
	return !slices.ContainsFunc(s.Quarantined, func(tool v1alpha1.SuspectTool) bool {
		isTooLong := len(tool.Trait) > 32 || len(tool.Revision) > maxRevisionBytes
		return isTooLong || !isLine(tool.Name) || !isLine(tool.Reply) || tool.Since.IsZero()
	})
}

// What the lies about the server report when they pass. These are stored, joined, in Memory.StandardPassed.
//
//nolint:gosec // no passwords
const (
	MethodPassed = "tools/list passed with the header Mcp-Method: prompts/list"
	NamePassed   = "a call whose Mcp-Name named another tool than its body did not get -32020"
)

// Memory returns the part of the ledger that goes in the catalog.
func (l Ledger) Memory() Memory {
	memory := Memory{
		Traits: l.traits, StandardPassed: l.standardPassed(),
		LegacyVersion: l.server[LegacyLie].passed, Caught: l.caught,
	}
	if len(l.evidence) > 0 {
		memory.Outcomes = make(map[string]Outcome, len(l.evidence))
	}
	for key, known := range l.evidence {
		known.Mixed = false
		memory.Outcomes[key] = known.Outcome
	}
	if l.runs.halt != nil || len(l.runs.quarantined) > 0 {
		memory.SuspectedRuns = &SuspectedRuns{
			Request: l.runs.request, Halt: l.runs.halt, Quarantined: l.runs.quarantined,
		}
	}
	return memory
}

// Status returns the part of the ledger that goes in the status.
func (l Ledger) Status() v1alpha1.ProbeStatus {
	status := v1alpha1.ProbeStatus{
		Subject: l.subject.revision, Revision: l.subject.podRevision, Request: l.runs.request, Halt: l.runs.halt,
		Quarantined: l.runs.quarantined,
	}
	for _, label := range slices.Sorted(maps.Keys(l.runs.suspects)) {
		if found := l.runs.suspects[label]; found.unexplained > 0 && len(status.Resting) < v1alpha1.MaxStatusEntries {
			status.Resting = append(status.Resting, found.last)
		}
	}
	if l.round.started.IsZero() {
		return status
	}
	status.RoundStartTime = new(stamp(l.round.started))
	for _, at := range l.round.repeats {
		status.RepeatTimes = append(status.RepeatTimes, stamp(at))
	}
	if l.work.stall.isLasting() {
		status.FailingSince = new(stamp(l.work.stall.since))
	}
	status.RoundOpen = l.wasOpen || !l.IsComplete()
	return status
}

func stamp(at time.Time) metav1.Time { return metav1.NewTime(at).Rfc3339Copy() }

// Restore rebuilds a ledger. Unless the status knows of a finished round, all evidence is due at the first listing.
func Restore(memory Memory, status v1alpha1.ProbeStatus) Ledger {
	const earlier, current = 1, 2
	l := Ledger{
		traits: memory.Traits, caught: memory.Caught, round: round{number: current},
		runs: restoreSuspectedRuns(memory.SuspectedRuns, status),
	}.clone()
	l.wasOpen = status.RoundOpen || status.RoundStartTime == nil
	for key, outcome := range memory.Outcomes {
		l.evidence[key] = dated{Outcome: outcome, round: current, revision: status.Subject}
		if l.wasOpen {
			l.evidence[key] = dated{Outcome: outcome, round: earlier}
		}
	}
	for kind, description := range map[TaskKind]string{MethodLie: MethodPassed, NameLie: NamePassed} {
		if strings.Contains(memory.StandardPassed, description) {
			l.server[kind].passed = description
		}
	}
	l.server[LegacyLie].passed = memory.LegacyVersion
	l.subject.revision, l.subject.podRevision, l.request = status.Subject, status.Revision, l.runs.request
	if status.RoundStartTime == nil {
		return l
	}

	l.round.started, l.round.changed = status.RoundStartTime.Time, status.RoundOpen
	for _, at := range status.RepeatTimes {
		l.round.repeats = append(l.round.repeats, at.Time)
	}
	if !status.RoundOpen && memory.Traits.Orphan != "" {
		l.traitRounds = [len(traitTasks)]int{current, current}
		if memory.Traits.UnsafeInteger != "" {
			l.traitRounds[UnsafeIntegerTask-OrphanTask] = current
		}
	}
	// These lies come first in a round, so evidence on a tool shows that they have been told.
	switch hasEvidence := len(memory.Outcomes) > 0; {
	case !status.RoundOpen && hasEvidence:
		l.server[MethodLie].round, l.server[NameLie].round, l.server[LegacyLie].round = current, current, current
	case !status.RoundOpen:
		l.server[MethodLie].round, l.server[NameLie].round = current, current
	case hasEvidence:
		l.server[MethodLie].round, l.server[NameLie].round, l.server[LegacyLie].round = earlier, earlier, earlier
	}
	if since := status.FailingSince; since != nil {
		l.work.stall = &backoff{
			since: since.Time, lasting: true, byHalt: l.runs.stopsAll(),
			cause: Obstruction{"probes have kept failing", RetryFix},
		}
		for kind := range ToolTask { // doing these again is no progress
			l.work.attempts[taskID{kind: kind}] = attempt{furthest: math.MaxInt}
		}
	}
	return l
}

func restoreSuspectedRuns(inCatalog *SuspectedRuns, status v1alpha1.ProbeStatus) suspectedRuns {
	s := suspectedRuns{request: status.Request, halt: status.Halt, quarantined: status.Quarantined}.clone()
	for _, tool := range status.Resting {
		s.suspects[tool.Name] = suspicion{last: tool, unexplained: 1, inARow: 1}
	}
	switch {
	case !inCatalog.fitStatus():
	case inCatalog.Request != s.request && s.halt == nil && len(s.quarantined) == 0:
		s.request, s.halt, s.quarantined = inCatalog.Request, inCatalog.Halt, inCatalog.Quarantined
	case inCatalog.Request == s.request:
		s.halt = cmp.Or(s.halt, inCatalog.Halt)
		if len(inCatalog.Quarantined) > len(s.quarantined) { // the list only grows
			s.quarantined = inCatalog.Quarantined
		}
	}
	return s
}

// migrate moves the evidence that an earlier release kept by the tool's digest.
func (l *Ledger) migrate(target Target) {
	for _, letter := range []string{"a", "b", "c"} {
		if known, ok := l.evidence[letter+target.Digest]; ok && target.Hidden == (letter == "c") {
			delete(l.evidence, letter+target.Digest)
			l.evidence[target.key()] = known
		}
	}
}
