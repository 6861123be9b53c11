package probe

import (
	"context"
	"errors"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
)

// Options bound one slice of probes.
type Options struct {
	// Slice, unless zero, ends the run at the first request after that time.
	Slice time.Duration
	// Interrupt, if set, ends the run early. A call that names a real tool is still waited for, or a sign that it ran would be lost.
	Interrupt context.Context
	// Progress, if set, is called before each tool.
	Progress func(done, total int)
}

// Result is what one slice of probes came to.
type Result struct {
	Ledger Ledger
	// Outcomes counts the probes of tools by how they ended.
	Outcomes map[string]int
	// Probed holds if any evidence was recorded.
	Probed bool
	// Failure describes the last failure that a quick retry did not cure, if any.
	Failure string
}

var (
	errSliceOver = errors.New("the slice is over")
	// errMayHaveRun ends a task whose sign is in the ledger.
	errMayHaveRun = errors.New("the tool may have run")
)

// maxPause is the longest wait for a retry within a slice.
const maxPause = 2 * time.Second

// prober does a ledger's tasks, on a copy of it.
type prober struct {
	*sender
	Result
	options Options
	// ctx ends all requests, and madeUpCtx those that name no real tool.
	ctx, madeUpCtx context.Context
	started        time.Time
	hasSent        bool

	// current is the task under way, and asked counts its requests, those that were answered in an earlier run included.
	current taskID
	asked   int
}

// Run does what is due, until the slice ends or the next task must wait. It resumes at the very request where the last run stopped.
func Run(ctx context.Context, client *mcpclient.Client, ledger Ledger, options Options) Result {
	client.Withhold(ledger.subject.withheld)
	madeUpCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	if options.Interrupt != nil {
		defer context.AfterFunc(options.Interrupt, cancel)()
	}
	p := &prober{
		sender: newSender(client, ledger.subject.policy.timeout), Result: Result{Ledger: ledger.clone(), Outcomes: map[string]int{}},
		options: options, ctx: ctx, madeUpCtx: madeUpCtx, started: time.Now(),
	}
	for {
		next, ok := p.awaitNext()
		if !ok {
			break
		}
		err := p.perform(next)
		if errors.Is(err, errSliceOver) {
			break
		}
		if failed, ok := errors.AsType[*probeError](err); ok {
			p.recordFailure(next, failed)
		}
	}
	p.Ledger.settle(time.Now())
	return p.Result
}

// NotRun is the result of a slice that could send nothing, such as for want of a Secret.
func NotRun(ledger Ledger, reason failure.Reason, now time.Time) Result {
	cause := noise(answer{broken: string(reason)}.summary())
	ledger = ledger.clone()
	next, _, _ := ledger.next(now)
	ledger.work.fail(next.taskID, cause, ledger.subject.policy, now)
	ledger.settle(now)
	return Result{Ledger: ledger, Failure: cause.why}
}

// awaitNext waits out the backoff after a stray reply. Longer waits are for the caller to schedule.
func (p *prober) awaitNext() (task, bool) {
	now := time.Now()
	next, at, ok := p.Ledger.next(now)
	if !ok || !at.After(now) {
		return next, ok
	}
	if at.Sub(now) > maxPause || !p.Ledger.InProgress() {
		return task{}, false
	}
	return next, p.pause(at.Sub(now)) == nil
}

func (p *prober) pause(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-p.madeUpCtx.Done():
		return errSliceOver
	}
}

func (p *prober) begin(id taskID) { p.current, p.asked = id, 0 }

// ask returns the task's next answer: one that it got before it was interrupted, or else a new one.
func (p *prober) ask(send func() (answer, error)) (answer, error) {
	if earlier := p.Ledger.work.attempts[p.current].answers; p.asked < len(earlier) {
		p.asked++
		return earlier[p.asked-1], nil
	}
	if p.madeUpCtx.Err() != nil || p.hasSent && p.options.Slice > 0 && time.Since(p.started) > p.options.Slice {
		return answer{}, errSliceOver
	}
	p.hasSent = true
	a, err := send()
	if err == nil {
		p.Ledger.work.addAnswer(p.current, a)
		p.asked++
	}
	return a, err
}

func (p *prober) perform(t task) error {
	p.begin(t.taskID)
	if t.kind < serverLies {
		return p.tellServerLie(t.kind)
	}
	if why := obstacle(t.target.Tool); why != "" {
		p.record(t.target, Outcome{Unverified: why})
		return nil
	}
	if p.Ledger.work.calibration == nil {
		return p.calibrate()
	}
	if t.kind.isTrait() {
		return p.probeTrait(t)
	}
	p.reportProgress()
	outcome, err := p.probeTool(t)
	if err != nil {
		p.Ledger.recordPassed(t.target, outcome.Passed)
		return err
	}
	p.record(t.target, outcome)
	return nil
}

func (p *prober) record(target Target, outcome Outcome) {
	p.Ledger.record(target, outcome)
	p.Outcomes[outcome.name()]++
	p.Probed = true
}

func (p *prober) reportProgress() {
	if p.options.Progress == nil {
		return
	}
	done := 0
	for _, target := range p.Ledger.subject.targets {
		if !p.Ledger.isDue(target) {
			done++
		}
	}
	p.options.Progress(done, len(p.Ledger.subject.targets))
}

// recordFailure also finds out whether a lasting failure concerns this task alone. One tool's broken route, scope or rate limit must not cost the others.
func (p *prober) recordFailure(t task, err *probeError) {
	work := &p.Ledger.work
	wasStalled := work.stall.isLasting()
	work.fail(t.taskID, err, p.Ledger.subject.policy, time.Now())
	failsAlone := work.attempts[t.taskID].backoff != nil
	if failsAlone || work.stall.isLasting() {
		p.Failure = err.why
		p.Outcomes["lost"]++
	}
	switch stall := work.stall; {
	case failsAlone || !stall.isLasting():
	case t.kind < serverLies:
		work.blame(t.taskID)
		if wasStalled {
			work.stall = stall // it is older than this failure, and nothing shows that it is over
		}
	case work.calibration != nil && p.confirmCalibration() == nil:
		work.blame(t.taskID)
	}
}
