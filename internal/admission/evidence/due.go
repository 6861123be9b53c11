package evidence

import (
	"cmp"
	"slices"
	"time"
)

// TaskKind says what a task finds out.
type TaskKind int

// The kinds of task. The first three are the lies that name no real tool, and the last three are the traits.
const (
	MethodLie TaskKind = iota
	NameLie
	LegacyLie
	CalibrationTask
	ToolTask
	OrphanTask
	RepeatedTask
	UnsafeIntegerTask

	serverLies = LegacyLie + 1
)

// IsServerLie reports whether the task names no real tool.
func (k TaskKind) IsServerLie() bool { return k < serverLies }

// Task is a series of requests that leads to one piece of evidence.
type Task struct {
	Kind TaskKind
	// Target is empty unless the task names a real tool.
	Target Target
}

// taskID has a Target.key if the task is about a tool.
type taskID struct {
	kind TaskKind
	key  string
}

func (t Task) id() taskID {
	if t.Target.Tool == nil {
		return taskID{kind: t.Kind}
	}
	return taskID{t.Kind, t.Target.key()}
}

func (l Ledger) isDue(target Target) bool { return l.evidence[target.key()].round != l.round.number }

// dueTasks returns what the round still lacks, in order. Quarantined tools are left out.
func (l Ledger) dueTasks() []Task {
	if !l.canProbe() {
		return nil
	}
	var server, tools []Task
	for kind := range serverLies {
		if l.server[kind].round != l.round.number && (kind != LegacyLie || len(l.subject.targets) > 0) {
			server = append(server, Task{Kind: kind})
		}
	}
	for _, target := range l.subject.targets {
		if l.isDue(target) && l.runs.quarantineOf(target) == nil {
			tools = append(tools, Task{ToolTask, target})
		}
	}
	// New tools are out until they are probed, so they go first, and then those that have waited longest.
	slices.SortStableFunc(tools, func(a, b Task) int {
		return cmp.Compare(l.evidence[a.Target.key()].round, l.evidence[b.Target.key()].round)
	})

	// Verdicts wait for the traits, so they are tried as soon as no safer tool can follow.
	traits, place := l.dueTraits(), 0
	for i, t := range tools {
		if len(traits) > 0 && t.Target.risk() < traits[0].Target.risk() {
			place = i + 1
		}
	}
	return slices.Concat(server, tools[:place], traits, tools[place:])
}

// safestEnforced returns the tool on which to try a trait, or nil.
func (l Ledger) safestEnforced(trait TaskKind) *Target {
	for i, target := range l.subject.targets {
		if trait == UnsafeIntegerTask && !slices.ContainsFunc(target.Headers, IsUnbounded) {
			continue
		}
		if !l.isDue(target) && l.evidence[target.key()].enforced() && l.runs.quarantineOf(target) == nil {
			return &l.subject.targets[i]
		}
	}
	return nil
}

// NextTask returns the task to do next, and from when. It returns false if there is none.
func (l Ledger) NextTask(now time.Time) (Task, time.Time, bool) {
	due := l.dueTasks()
	if len(due) == 0 || l.runs.stopsAll() {
		return Task{}, time.Time{}, false
	}
	readyAt := func(t Task) time.Time { return l.work.attempts[t.id()].backoff.notBefore(now) }
	first := slices.MinFunc(due, func(a, b Task) int { return readyAt(a).Compare(readyAt(b)) })
	return first, l.work.stall.notBefore(readyAt(first)), true
}

// NextProbe returns when Run has something to do, which is not before now. It returns false if nothing is due.
func (l Ledger) NextProbe(now time.Time) (time.Time, bool) {
	_, at, ok := l.NextTask(now)
	return at, ok
}

// InProgress reports whether the round has work left that is not failing.
func (l Ledger) InProgress() bool {
	return !l.runs.stopsAll() && !l.work.stall.isLasting() && l.hasUntroubledTask()
}

// IsComplete reports whether the round has no work left.
func (l Ledger) IsComplete() bool { return len(l.dueTasks()) == 0 }

// StallReason says why the round makes no progress, or returns "".
func (l Ledger) StallReason() string {
	for _, t := range l.dueTasks() {
		if failing := l.failureOfTask(t.id()); failing != nil {
			return failing.cause.Why
		}
	}
	return ""
}

// MayResume reports whether the round has stalled for less than a time,
// as it does under a rate limit that gives no Retry-After.
func (l Ledger) MayResume(within time.Duration, now time.Time) bool {
	return !l.runs.stopsAll() && l.work.stall != nil && now.Sub(l.work.stall.since) < within
}

func (l Ledger) hasUntroubledTask() bool {
	return slices.ContainsFunc(l.dueTasks(), func(t Task) bool { return l.work.attempts[t.id()].backoff == nil })
}

func (l Ledger) nextRound() time.Time {
	if l.round.outdated {
		return l.round.started
	}
	at := l.round.started.Add(l.subject.policy.renewAfter)
	if len(l.round.repeats) > 0 && l.round.repeats[0].Before(at) {
		return l.round.repeats[0]
	}
	return at
}

// NextListing returns when Observe will open a round or let evidence expire.
// It returns false if the next poll is soon enough.
func (l Ledger) NextListing() (time.Time, bool) {
	if !l.canProbe() || len(l.subject.targets) == 0 {
		return time.Time{}, false
	}
	var times []time.Time
	if !l.InProgress() {
		times = append(times, l.nextRound())
	}
	for _, target := range l.subject.targets {
		if failing := l.failingRenewal(target); failing != nil {
			times = append(times, l.expiryOf(failing))
		}
	}
	for _, kind := range traitTasks {
		if failing := l.failingTrait(kind); failing != nil {
			times = append(times, l.expiryOf(failing))
		}
	}
	if len(times) == 0 {
		return time.Time{}, false
	}
	return slices.MinFunc(times, time.Time.Compare), true
}
