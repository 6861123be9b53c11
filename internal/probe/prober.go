// Package probe tests whether a server enforces the headers that its tools declare, without running them.
//
// Every call is spoiled so that the server stops after its header check and before dispatch, and a real
// tool is named only after the server has refused such calls for made-up names. Package evidence says which
// probes are due, and explains the terms.
package probe

import (
	"context"
	"errors"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
)

// Options bound one batch of probes.
type Options struct {
	// Duration, unless zero, ends the batch at the first request after that time.
	Duration time.Duration
	// Interrupt, if set, ends the batch early. A call that names a real tool is still waited for,
	// since its reply may show that the tool ran.
	Interrupt context.Context
	// Progress, if set, is called before each tool.
	Progress func(done, total int)
	// Reserve, if set, is called before each listing. onRead is told of the bytes as they arrive, and may block.
	Reserve func(ctx context.Context, cancel func()) (onRead func(bytes int) error, release func())
}

var (
	errBatchOver = errors.New("the batch is over")
	// errMayHaveRun ends a task whose suspected run is in the ledger.
	errMayHaveRun = errors.New("the tool may have run")
)

// maxPause is the longest wait for a retry within a batch.
const maxPause = 2 * time.Second

// prober does the tasks of a batch.
type prober struct {
	*sender
	*evidence.Batch
	options Options
	// ctx ends all requests, and madeUpCtx those that name no real tool.
	ctx, madeUpCtx context.Context
	started        time.Time
	hasSent        bool

	// listedEverywhere holds the tools that every replica behind a URL was seen to list.
	listedEverywhere map[string]bool

	// current is the task under way.
	current evidence.Task
	// asked counts the task's requests, those that were answered in an earlier batch included.
	asked int
}

// Run does what is due, until the batch ends or the next task must wait.
// It resumes at the very request where the last batch stopped.
func Run(ctx context.Context, client *mcpclient.Client, ledger evidence.Ledger, options Options) *evidence.Batch {
	client.Withhold(ledger.Withheld())
	madeUpCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	if options.Interrupt != nil {
		defer context.AfterFunc(options.Interrupt, cancel)()
	}
	p := &prober{
		sender: newSender(client, ledger.Timeout()), Batch: ledger.Begin(),
		options: options, ctx: ctx, madeUpCtx: madeUpCtx, started: time.Now(),
	}
	for {
		next, ok := p.awaitNext()
		if !ok {
			break
		}
		err := p.perform(next)
		if errors.Is(err, errBatchOver) {
			break
		}
		if setback, ok := errors.AsType[*evidence.Setback](err); ok {
			p.Fail(next, setback, time.Now(), func() bool { return p.confirmCalibration() == nil })
		}
		// A restart must not forget it, so it is stored before anything else is sent.
		if p.HasSuspicion && options.Duration > 0 {
			break
		}
	}
	p.End(time.Now())
	return p.Batch
}

// awaitNext waits out the backoff after a stray reply. Longer waits are for the caller to schedule.
func (p *prober) awaitNext() (evidence.Task, bool) {
	now := time.Now()
	next, at, ok := p.NextTask(now)
	if !ok || !at.After(now) {
		return next, ok
	}
	if at.Sub(now) > maxPause || !p.InProgress() {
		return evidence.Task{}, false
	}
	return next, p.pause(at.Sub(now)) == nil
}

func (p *prober) pause(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-p.madeUpCtx.Done():
		return errBatchOver
	}
}

func (p *prober) begin(t evidence.Task) {
	p.current = t
	p.asked = 0
}

// ask returns the task's next answer: one that it got before it was interrupted, or else a new one.
func (p *prober) ask(send func() (evidence.Answer, error)) (evidence.Answer, error) {
	if earlier := p.Answers(p.current); p.asked < len(earlier) {
		p.asked++
		return earlier[p.asked-1], nil
	}
	if p.madeUpCtx.Err() != nil || p.hasSent && p.options.Duration > 0 && time.Since(p.started) > p.options.Duration {
		return evidence.Answer{}, errBatchOver
	}
	p.hasSent = true
	a, err := send()
	if err == nil {
		p.AddAnswer(p.current, a)
		p.asked++
	}
	return a, err
}

func (p *prober) perform(t evidence.Task) error {
	p.begin(t)
	if t.Kind.IsServerLie() {
		return p.tellServerLie(t)
	}
	if why := obstacle(t.Target.Tool); why != "" {
		p.Record(t.Target, evidence.Outcome{Unverified: why})
		return nil
	}
	if p.Calibration() == nil {
		return p.calibrate()
	}
	if t.Kind.IsTrait() {
		return p.probeTrait(t)
	}
	if p.options.Progress != nil {
		p.options.Progress(p.Progress())
	}
	outcome, err := p.probeTool(t)
	if err != nil {
		p.RecordPassed(t.Target, outcome.Passed)
		return err
	}
	p.Record(t.Target, outcome)
	return nil
}
