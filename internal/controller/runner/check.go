package runner

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/probe"
)

// inflightCheck is a listing, or a batch of probes, in the background.
type inflightCheck struct {
	// release cancels the check, or frees what it holds once it has ended.
	// interrupt asks it to end early, with an outcome.
	release, interrupt context.CancelFunc

	// ended is set after the fields below. Those of the outcome that say what was asked are set from the start.
	ended      atomic.Bool
	outcome    backend.Outcome
	connection connection
	// gateway is what a gateway has listed, and shared is where that came from.
	gateway gatewayListing
	shared  *sharedListing
}

// work does a check in its slot. What it returns, if anything, is called once the outcome has been published.
type work func(
	ctx, interrupted context.Context, current *inflightCheck, held *slot, phases *phaseTimer,
) (cleanUp func())

func (w *Worker) start(asked backend.Outcome, do work) *inflightCheck {
	r := w.runner
	slots := r.checks
	if asked.Priority >= backend.PriorityEdit {
		slots = r.edits
	}
	interrupted, interrupt := context.WithCancel(context.Background())
	current := &inflightCheck{outcome: asked, interrupt: interrupt}

	cancel := r.background.start(func(ctx context.Context) {
		defer context.AfterFunc(ctx, interrupt)()
		phases := &phaseTimer{metrics: r.options.Metrics, phase: "queue", since: time.Now()}
		if held, err := slots.acquire(interrupted, asked.Priority); err == nil {
			defer held.release()
			held.countFor(firstBytePatience)
			if cleanUp := do(ctx, interrupted, current, held, phases); cleanUp != nil {
				defer cleanUp()
			}
			held.count()
		}
		phases.enter("")
		if ctx.Err() != nil {
			return
		}
		priority := asked.Priority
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
	return current
}

func (w *Worker) listing(spec *v1alpha1.MCPBackendSpec, planned backend.Check) work {
	return func(ctx, _ context.Context, current *inflightCheck, held *slot, phases *phaseTimer) func() {
		phases.enter("list")
		memory := w.runner.memory.open(planned.Priority)
		listing, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		memory.onEvict(func() { cancel(errEvicted) })
		input := check.Input{
			Spec: spec, ReachesOnePod: planned.Target.Pod != "", Cache: planned.Cache, LastVersion: planned.LastVersion,
			SkipsTurn: planned.SkipsTurn, Content: planned.Content, OnDecode: memory.decode,
		}
		hasAnswered := sync.OnceFunc(func() { held.countFor(backendPatience) })
		input.Reserve = func(ctx context.Context, bytes int) error {
			hasAnswered()
			return memory.reserve(ctx, bytes)
		}
		input.Received = func() {
			memory.stopReading()
			phases.enter("rules")
			held.countFor(rulesPatience) // a list that is built to be costly must not keep its slot
		}

		err := evictedOr(listing, w.connectAndList(listing, input, planned.Governance, current))
		switch {
		case ctx.Err() != nil:
		case failure.Is(err, failure.MeshSidecar): // nothing was tried, and the URL is checked instead
			current.outcome.Failure = failure.From(err)
		case err != nil:
			cause := failure.From(err)
			current.outcome.Failure, current.outcome.Listing, current.outcome.Definitions = cause, nil, nil
			memory.close()
			w.runner.options.Metrics.CountCheck(string(cause.Reason))
			w.logger(planned.Target).Info("The check failed", "reason", cause.Reason, "message", cause.Message)
		default:
			w.runner.options.Metrics.CountCheck(v1alpha1.ReasonListed)
		}
		return memory.close
	}
}

// evictedOr returns the real cause if a listing failed because it had to give up its memory.
func evictedOr(listing context.Context, err error) error {
	if err != nil && errors.Is(context.Cause(listing), errEvicted) {
		return errEvicted
	}
	return err
}

func (w *Worker) logger(target backend.Target) logr.Logger {
	logger := log.Log.WithValues("namespace", w.key.Namespace, "name", w.key.Name)
	if target.Pod != "" {
		return logger.WithValues("pod", target.Pod)
	}
	return logger
}

func (w *Worker) connectAndList(
	ctx context.Context, input check.Input, governance *policy.Governance, current *inflightCheck,
) (err error) {
	defer containPanic(w.key, &err)
	reached, loader, err := w.connect(ctx, input.Spec, current.outcome.Target)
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
	listing, definitions, err := check.List(ctx, input)
	if err != nil {
		return err
	}
	current.outcome.Listing, current.outcome.Definitions = listing, definitions
	// Here a costly expression holds up this backend alone, where in the reconcile it would take a worker from all.
	current.outcome.Evaluations, _ = governance.EvaluateValidations(ctx, policy.Evaluation{
		Tools: listing.Tools, Definitions: definitions, Earlier: []policy.Evaluations{governance.Known.Evaluations},
	})
	return ctx.Err()
}

func (w *Worker) probing(spec *v1alpha1.MCPBackendSpec, ledger evidence.Ledger) work {
	return func(ctx, interrupted context.Context, current *inflightCheck, held *slot, phases *phaseTimer) func() {
		phases.enter("probe")
		held.countFor(backendPatience)
		result, err := w.connectAndProbe(ctx, interrupted, spec, current.outcome.Target, ledger)
		if err != nil {
			result = ledger.NotRun(failure.From(err).Reason, time.Now())
		}
		current.outcome.Probes = result
		w.runner.options.Metrics.CountProbes(result.Outcomes)
		if result.Failure != "" && ctx.Err() == nil {
			w.logger(current.outcome.Target).Info("The probes failed", "message", result.Failure)
		}
		return nil
	}
}

func (w *Worker) connectAndProbe(
	ctx, interrupted context.Context, spec *v1alpha1.MCPBackendSpec, target backend.Target, ledger evidence.Ledger,
) (_ *evidence.Batch, err error) {
	defer containPanic(w.key, &err)
	reached, _, err := w.connect(ctx, spec, target)
	if err != nil {
		return nil, err
	}
	client := reached.client()
	defer client.Close()
	options := probe.Options{Duration: w.runner.options.ProbeBatch, Interrupt: interrupted, Reserve: w.reserveForProbes}
	return probe.Run(ctx, client, ledger, options), nil
}

// reserveForProbes puts the listings that confirm a probe under the memory budget.
func (w *Worker) reserveForProbes(ctx context.Context, cancel func()) (onRead func(bytes int) error, release func()) {
	memory := w.runner.memory.open(backend.PriorityRoutine)
	memory.onEvict(cancel)
	return func(bytes int) error { return memory.reserve(ctx, bytes) }, memory.close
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
