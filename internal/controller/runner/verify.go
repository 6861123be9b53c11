package runner

import (
	"context"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/verify"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// gatewayLister lists one gateway of spec.verify, one listing at a time.
type gatewayLister struct {
	// current is nil between listings.
	current   *inflightCheck
	startedAt time.Time
	tokens    egress.TokenCache
}

// TakeGateways returns the outcomes of the gateways' listings that have ended.
func (w *Worker) TakeGateways(p *policy.Policy) (outcomes []verify.Outcome) {
	for key, lister := range w.gateways {
		current := lister.current
		if current == nil || current.outcome.Request == p.Request && !current.ended.Load() {
			continue
		}
		if current.outcome.Request == p.Request {
			outcomes = append(outcomes, verify.Outcome{
				Key: key, StartedAt: lister.startedAt, Names: current.names, Failure: current.outcome.Failure,
			})
		}
		current.release()
		lister.current = nil
	}
	return outcomes
}

// ScheduleGateways starts the listings that are due. It returns when to call it again, or zero.
func (w *Worker) ScheduleGateways(p *policy.Policy, checks []verify.Check, now time.Time) (again time.Time) {
	for key, lister := range w.gateways {
		if !slices.ContainsFunc(checks, func(planned verify.Check) bool { return planned.Key == key }) {
			lister.stop()
			delete(w.gateways, key)
		}
	}
	for _, planned := range checks {
		if w.gateways[planned.Key] == nil {
			w.gateways[planned.Key] = &gatewayLister{}
		}
		switch lister := w.gateways[planned.Key]; {
		case lister.current != nil:
		case now.Before(planned.At):
			again = backend.Earliest(again, planned.At)
		default:
			asked := backend.Outcome{Planned: backend.Planned{Request: p.Request, Priority: backend.PriorityRoutine}}
			lister.startedAt = now
			lister.current = w.start(asked, w.listingGateway(planned.Entry.DeepCopy(), p.Timeout, &lister.tokens))
		}
	}
	return again
}

func (l *gatewayLister) stop() {
	if l.current != nil {
		l.current.release()
	}
}

func (w *Worker) listingGateway(entry *v1alpha1.Verification, timeout time.Duration, tokens *egress.TokenCache) work {
	return func(ctx, _ context.Context, current *inflightCheck, _ *slot, phases *phaseTimer) func() {
		phases.enter("verify")
		memory := w.runner.memory.open(backend.PriorityRoutine)
		listing, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		memory.onEvict(func() { cancel(errEvicted) })

		limits := check.Limits{Timeout: timeout, Reserve: memory.reserve, OnDecode: memory.decode}
		var err error
		current.names, err = w.connectAndListNames(listing, entry, limits, tokens)
		memory.close()
		if err != nil && ctx.Err() == nil {
			current.outcome.Failure = failure.From(evictedOr(listing, err))
			w.logger(backend.Target{}).Info("A gateway could not be listed", "reason", current.outcome.Failure.Reason,
				"message", current.outcome.Failure.Message)
		}
		return nil
	}
}

func (w *Worker) connectAndListNames(
	ctx context.Context, entry *v1alpha1.Verification, limits check.Limits, tokens *egress.TokenCache,
) (_ []string, err error) {
	defer containPanic(w.key, &err)
	reached, _, err := w.connectTo(ctx, entry.URL, entry.TLS, entry.Auth, tokens)
	if err != nil {
		return nil, err
	}
	return check.ListNames(ctx, reached.client(), limits)
}
