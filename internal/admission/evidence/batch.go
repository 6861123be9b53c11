package evidence

import (
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Batch is a copy of a ledger in which probes record what they find. Unlike a Ledger, it changes in place.
type Batch struct {
	Ledger
	// Outcomes counts the probes of tools by how they ended.
	Outcomes map[string]int
	// Probed is true once any evidence has been recorded.
	Probed bool
	// HasSuspicion is true once a reply has suggested that a tool ran.
	HasSuspicion bool
	// Failure describes the last failure that a quick retry did not cure, if any.
	Failure string
}

// Begin returns a batch that starts from the ledger.
func (l Ledger) Begin() *Batch { return &Batch{Ledger: l.clone(), Outcomes: map[string]int{}} }

// End draws the conclusions of the batch.
func (b *Batch) End(now time.Time) { b.settle(now) }

// Timeout is how long a request may take.
func (l Ledger) Timeout() time.Duration { return l.subject.policy.timeout }

// Withheld returns the capabilities that the server refused in its listing.
func (l Ledger) Withheld() wire.Withheld { return l.subject.withheld }

// Progress counts the targets that the round has probed, and all of them.
func (l Ledger) Progress() (done, total int) {
	for _, target := range l.subject.targets {
		if !l.isDue(target) {
			done++
		}
	}
	return done, len(l.subject.targets)
}

// RefusalsNeeded returns how often a task's lie must be refused: as usual, or far more often if it has passed before.
func (l Ledger) RefusalsNeeded(t Task, usually int) int {
	var hasPassed bool
	switch {
	case t.Kind.IsServerLie():
		hasPassed = l.server[t.Kind].passed != ""
	case t.Kind == CalibrationTask:
		hasPassed = l.work.wary
	case t.Kind == ToolTask:
		hasPassed = l.wasCaught(t.Target)
	default:
		hasPassed = l.isAccepted(t.Kind)
	}
	if hasPassed {
		return refusalsToForget
	}
	return usually
}

// Answers returns the usable replies that a task has got so far.
func (l Ledger) Answers(t Task) []Answer { return l.work.attempts[t.id()].answers }

// AddAnswer records a usable reply to a task.
func (b *Batch) AddAnswer(t Task, got Answer) { b.work.addAnswer(t.id(), got) }

// Fail records a setback. If it lasts, isHealthy is asked whether the server answers other requests as it should.
// The failure is then held against this task alone, so that one tool's broken route or rate limit costs no other.
func (b *Batch) Fail(t Task, setback *Setback, now time.Time, isHealthy func() bool) {
	wasStalled := b.work.stall.isLasting()
	b.work.fail(t.id(), setback, b.subject.policy, now)
	failsAlone, stall := b.work.attempts[t.id()].backoff != nil, b.work.stall
	if failsAlone || stall.isLasting() {
		b.Failure = setback.Why
		b.Outcomes["lost"]++
	}
	switch {
	case failsAlone || !stall.isLasting():
	case t.Kind.IsServerLie():
		b.work.singleOut(t.id())
		if wasStalled {
			b.work.stall = stall // it is older than this failure, and nothing shows that it is over
		}
	case b.work.calibration != nil && isHealthy():
		b.work.singleOut(t.id())
	}
}

// NotRun returns a batch that could send nothing, such as for want of a Secret.
func (l Ledger) NotRun(reason failure.Reason, now time.Time) *Batch {
	setback := Noise(Answer{Broken: string(reason)}.Summary())
	b := l.Begin()
	next, _, _ := l.NextTask(now)
	b.work.fail(next.id(), setback, l.subject.policy, now)
	b.Failure = setback.Why
	b.End(now)
	return b
}
