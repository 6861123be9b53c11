package runner

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/credential"
	"github.com/mcpadmit/mcpadmit/internal/controller/verify"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// gatewayLister lists one gateway of spec.verify, one listing at a time.
type gatewayLister struct {
	// current is nil between listings.
	current *inflightCheck
	// shared keeps the gateway's last listing in memory for other backends.
	shared *sharedListing
	tokens egress.TokenCache
}

// TakeGateways returns the outcomes of the gateways' listings that have ended.
func (w *Worker) TakeGateways(p *policy.Policy) (outcomes []verify.Outcome) {
	for key, lister := range w.gateways {
		current := lister.current
		if current == nil || current.outcome.Request == p.Request && !current.ended.Load() {
			continue
		}
		if current.outcome.Request == p.Request {
			listed := current.gateway
			lister.shared = current.shared
			outcomes = append(outcomes, verify.Outcome{
				Key: key, StartedAt: listed.startedAt, Served: listed.served, Failure: listed.failure,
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
			lister.current = w.start(asked, w.listingGateway(planned, p.Timeout, &lister.tokens))
		}
	}
	return again
}

func (l *gatewayLister) stop() {
	if l.current != nil {
		l.current.release()
	}
}

func (w *Worker) listingGateway(planned verify.Check, timeout time.Duration, tokens *egress.TokenCache) work {
	entry := planned.Entry.DeepCopy()
	return func(ctx, _ context.Context, current *inflightCheck, _ *slot, phases *phaseTimer) func() {
		phases.enter("verify")
		reached, loader, err := w.connectTo(ctx, entry.URL, entry.TLS, entry.Auth, tokens)
		if err != nil {
			current.gateway = gatewayListing{startedAt: time.Now(), failure: failure.From(err)}
			return nil
		}
		current.shared = w.runner.gateways.of(w.audienceOf(ctx, reached, loader))
		current.gateway = current.shared.get(ctx, planned.After, timeout, func() (map[string]rule.Likeness, error) {
			served, err := w.listGateway(ctx, reached, timeout)
			if err != nil && ctx.Err() == nil {
				cause := failure.From(err)
				w.logger(
					backend.Target{},
				).Info("A gateway could not be listed", "reason", cause.Reason, "message", cause.Message)
			}
			return served, err
		})
		return nil
	}
}

// audienceOf returns who may share a listing: those with the same URL and identity that may reach its addresses.
func (w *Worker) audienceOf(ctx context.Context, reached connection, loader *credential.Loader) audience {
	shared := audience{url: reached.target.String(), identity: loader.Presented(reached.identity)}
	targets := []*url.URL{reached.target}
	if oauth := reached.identity.OAuth; oauth != nil {
		targets = append(targets, oauth.TokenURL)
	}
	for _, target := range targets {
		if reached.network.Objection(ctx, target.Hostname()) != nil {
			shared.namespace = w.key.Namespace
		}
	}
	return shared
}

func (w *Worker) listGateway(
	ctx context.Context, reached connection, timeout time.Duration,
) (_ map[string]rule.Likeness, err error) {
	defer containPanic(w.key, &err)
	memory := w.runner.memory.open(backend.PriorityRoutine)
	defer memory.close()
	listing, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	memory.onEvict(func() { cancel(errEvicted) })

	limits := check.Limits{Timeout: timeout, Reserve: memory.reserve, OnDecode: memory.decode}
	served, err := check.ListServed(listing, reached.client(), limits)
	return served, evictedOr(listing, err)
}
