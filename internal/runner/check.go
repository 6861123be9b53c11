package runner

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/backend"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/metrics"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/probe"
)

// inflightCheck is a listing, or a slice of probes, in the background.
type inflightCheck struct {
	action   backend.Action
	request  policy.Request
	priority backend.Priority
	// release cancels the check, or frees what it holds once it has ended. interrupt asks it to end early, with an outcome.
	release, interrupt context.CancelFunc

	// ended is set after the fields below.
	ended      atomic.Bool
	outcome    backend.Outcome
	connection connection
}

func (w *Worker) start(spec *v1alpha1.MCPBackendSpec, next backend.Next) {
	r := w.runner
	current := &inflightCheck{action: next.Action, request: next.Request, priority: next.Priority}
	current.outcome = backend.Outcome{Request: next.Request, Priority: next.Priority}
	slots := r.checks
	if next.Priority >= backend.PriorityEdit {
		slots = r.edits
	}
	interrupted, interrupt := context.WithCancel(context.Background())
	w.inflight, current.interrupt = current, interrupt

	cancel := r.background.start(func(ctx context.Context) {
		defer context.AfterFunc(ctx, interrupt)()
		phases := &phaseTimer{metrics: r.options.Metrics, phase: "queue", since: time.Now()}
		held, err := slots.acquire(interrupted, next.Priority)
		if err == nil {
			defer held.release()
		}
		switch {
		case err != nil:
			current.outcome.Probes = &probe.Result{Ledger: next.Ledger} // no listing is interrupted; it is cancelled
		case next.Action == backend.Probe:
			phases.enter("probe")
			held.countFor(backendPatience)
			w.probe(ctx, interrupted, spec, next, current)
			held.count()
		default:
			memory := r.memory.open(next.Priority)
			defer memory.close()
			w.list(ctx, spec, next, current, room{held, memory, phases})
			held.count()
		}
		phases.enter("")
		if ctx.Err() != nil {
			return
		}
		priority := next.Priority
		current.outcome.Interrupted = interrupted.Err() != nil
		if current.outcome.Interrupted {
			priority = backend.PriorityEdit
		}
		current.ended.Store(true)
		r.wake(w.key, priority)
		<-ctx.Done()
	})
	current.release = func() {
		cancel()
		interrupt()
	}
}

// room is a listing's share of the process.
type room struct {
	slot   *slot
	memory *claim
	phases *phaseTimer
}

func (w *Worker) list(ctx context.Context, spec *v1alpha1.MCPBackendSpec, next backend.Next, current *inflightCheck, held room) {
	held.phases.enter("list")
	held.slot.countFor(backendPatience)
	listing, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	held.memory.onEvict(func() { cancel(errEvicted) })
	input := check.Input{Spec: spec, Cache: next.Cache, LastVersion: next.LastVersion, Reserve: held.memory.reserve, Received: func() {
		held.memory.stopReading()
		held.phases.enter("rules")
		held.slot.countFor(rulesPatience) // a list that is built to be costly must not keep its slot
	}}

	err := w.connectAndList(listing, input, current)
	if err != nil && errors.Is(context.Cause(listing), errEvicted) {
		err = errEvicted
	}
	switch {
	case ctx.Err() != nil:
	case err != nil:
		cause := failure.From(err)
		current.outcome = backend.Outcome{Request: next.Request, Priority: next.Priority, Failure: cause}
		held.memory.close()
		w.runner.options.Metrics.CountCheck(string(cause.Reason))
		log.Log.Info("The check failed", "namespace", w.key.Namespace, "name", w.key.Name, "reason", cause.Reason, "message", cause.Message)
	default:
		w.runner.options.Metrics.CountCheck(v1alpha1.ReasonListed)
	}
}

func (w *Worker) connectAndList(ctx context.Context, input check.Input, current *inflightCheck) (err error) {
	defer containPanic(w.key, &err)
	reached, loader, err := w.connect(ctx, input.Spec)
	if err != nil {
		return err
	}
	current.connection = reached
	input.Client, input.Credentials = reached.client(), loader.Versions()
	if auth := input.Spec.HiddenTools.ReferenceAuth; auth != nil {
		reached.identity, input.ReferenceFailure = loader.Identity(ctx, auth, &w.referenceTokens)
		if input.ReferenceFailure == nil {
			input.Reference = reached.client()
		}
	}
	current.outcome.Listing, current.outcome.Definitions, err = check.List(ctx, input)
	return err
}

func (w *Worker) probe(ctx, interrupted context.Context, spec *v1alpha1.MCPBackendSpec, next backend.Next, current *inflightCheck) {
	result, err := w.connectAndProbe(ctx, interrupted, spec, next.Ledger)
	if err != nil {
		result = probe.NotRun(next.Ledger, failure.From(err).Reason, time.Now())
	}
	current.outcome.Probes = &result
	w.runner.options.Metrics.CountProbes(result.Outcomes)
	if result.Failure != "" && ctx.Err() == nil {
		log.Log.Info("The probes failed", "namespace", w.key.Namespace, "name", w.key.Name, "message", result.Failure)
	}
}

func (w *Worker) connectAndProbe(ctx, interrupted context.Context, spec *v1alpha1.MCPBackendSpec, ledger probe.Ledger) (_ probe.Result, err error) {
	defer containPanic(w.key, &err)
	reached, _, err := w.connect(ctx, spec)
	if err != nil {
		return probe.Result{}, err
	}
	client := reached.client()
	defer client.Close()
	return probe.Run(ctx, client, ledger, probe.Options{Slice: w.runner.options.ProbeSlice, Interrupt: interrupted}), nil
}

// phaseTimer times the phases of a check. The phase "" ends the last one.
type phaseTimer struct {
	metrics *metrics.Fleet
	phase   string
	since   time.Time
}

func (t *phaseTimer) enter(phase string) {
	t.metrics.ObservePhase(t.phase, time.Since(t.since))
	t.phase, t.since = phase, time.Now()
}
