package controller

import (
	"context"
	"crypto/tls"
	"net/url"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/credential"
	"github.com/mcpadmit/mcpadmit/internal/egress"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/slots"
)

// run is one check in the background.
type run struct {
	request request
	started time.Time
	// release cancels the check. Once it has ended, that frees its slot and its memory allowance.
	release context.CancelFunc

	// ended is set after the fields below.
	ended      atomic.Bool
	result     *check.Result
	err        error
	connection connection
}

// connection is how a check reached its backend.
type connection struct {
	network  egress.Network
	target   *url.URL
	tls      *tls.Config
	identity egress.Identity
	// credentials changes when one of its Secrets does.
	credentials string
}

func (c connection) client() *mcpclient.Client {
	return mcpclient.New(egress.New(c.network, c.target, c.tls, c.identity))
}

func (t *tracked) stopCheck() {
	if t.running != nil {
		t.running.release()
		t.running = nil
	}
}

// takeEndedCheck returns a check that has ended, for the caller to release. One that serves an older request is dropped.
func (t *tracked) takeEndedCheck(backend *v1alpha1.MCPBackend) *run {
	if t.running != nil && t.running.request != requestOf(backend) {
		t.stopCheck()
	}
	ended := t.running
	if ended == nil || !ended.ended.Load() {
		return nil
	}
	t.running = nil
	return ended
}

func (r *Reconciler) startCheck(backend *v1alpha1.MCPBackend, t *tracked, priority int) {
	current := &run{request: requestOf(backend), started: time.Now()}
	input := check.Input{
		Spec: backend.Spec.DeepCopy(), RequestedAt: current.request.requestedAt, Generation: backend.Generation, Slice: r.options.ProbeSlice,
		Previous: check.Previous{Cache: t.cache, ProtocolVersion: t.status.ProtocolVersion, Probe: *t.status.Probe.DeepCopy()},
	}
	if t.catalog != nil {
		input.Previous.Verdict, input.Previous.Memory = t.catalog.Verdict, t.catalog.Memory
	}
	pool := r.slots
	if priority == priorityEdit {
		pool = r.editSlots
	}
	t.running = current
	current.release = r.background.start(func(ctx context.Context) {
		slot, err := pool.Acquire(ctx, priority)
		if err != nil {
			return
		}
		defer slot.Release()
		var endHooks func()
		input.Hooks, endHooks = r.hooks(current, slot)
		defer endHooks()

		current.result, current.err = r.check(ctx, t, current, input)
		input.Hooks.Phase("")
		if ctx.Err() != nil {
			return
		}
		r.countCheck(current)
		current.ended.Store(true)
		enqueue(r.queue, t.key, priority)
		<-ctx.Done() // the outcome takes up room until it is published
	})
}

// hooks time the phases, and keep the check's claims on shared room. The phase "" ends the last one.
func (r *Reconciler) hooks(current *run, slot *slots.Slot) (hooks check.Hooks, end func()) {
	phase, since := check.Phase("queue"), current.started
	hooks.Phase = func(next check.Phase) {
		r.options.Metrics.ObservePhase(string(phase), time.Since(since))
		switch phase, since = next, time.Now(); next {
		case check.Listing, check.Probing:
			slot.CountFor(backendPatience)
		case check.Rules: // a list that is built to be costly must not keep its slot
			slot.CountFor(rulesPatience)
		default:
			slot.Count()
		}
	}
	classes := 0
	hooks.AwaitMemory = func(ctx context.Context, class int) error {
		if class == classes { // the reference listing shares the room of the first
			select {
			case r.largeListings[class] <- struct{}{}:
				classes++
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	return hooks, func() {
		for _, room := range r.largeListings[:classes] {
			<-room
		}
	}
}

func (r *Reconciler) countCheck(ended *run) {
	if ended.err != nil {
		r.options.Metrics.CountCheck(string(failure.From(ended.err).Reason), nil)
	} else {
		r.options.Metrics.CountCheck(v1alpha1.ReasonListed, ended.result.Probe.Outcomes)
	}
}

// check reads the credentials anew, so that a rotated Secret is used, and runs the pipeline.
func (r *Reconciler) check(ctx context.Context, t *tracked, current *run, input check.Input) (_ *check.Result, err error) {
	defer containPanic(t.key, &err)
	spec, reached := input.Spec, &current.connection
	if reached.target, err = egress.ParseURL(string(spec.URL)); err != nil {
		return nil, err
	}
	reached.network = r.network(t.key.Namespace)
	loader := &credential.Loader{Reader: r.live, Namespace: t.key.Namespace, Target: reached.target}
	if reached.tls, err = loader.TLS(ctx, spec.TLS); err != nil {
		return nil, err
	}
	if reached.identity, err = loader.Identity(ctx, spec.Auth, &t.tokens); err != nil {
		return nil, err
	}
	reached.credentials = loader.Versions()
	input.Client, input.Credentials = reached.client(), reached.credentials
	defer input.Client.Close()

	if wider := *reached; spec.HiddenTools.ReferenceAuth != nil {
		if wider.identity, input.ReferenceFailure = loader.Identity(ctx, spec.HiddenTools.ReferenceAuth, &t.referenceTokens); input.ReferenceFailure == nil {
			input.Reference = wider.client()
		}
	}
	return check.Run(ctx, input)
}

func (r *Reconciler) network(namespace string) egress.Network {
	// Each probe dials anew, so an answer serves for a while.
	const freshFor = 10 * time.Second
	type answer struct {
		service string
		selects bool
		at      time.Time
	}
	var last atomic.Pointer[answer]

	network := r.options.Network
	network.Policy = &egress.Policy{
		Namespace: namespace, ClusterDomain: r.options.ClusterDomain, Grants: r.options.Grants,
		SelectsPods: func(ctx context.Context, name string) (bool, error) {
			if known := last.Load(); known != nil && known.service == name && time.Since(known.at) < freshFor {
				return known.selects, nil
			}
			service := &corev1.Service{}
			if err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, service); err != nil {
				return false, client.IgnoreNotFound(err)
			}
			selects := service.Spec.Type != corev1.ServiceTypeExternalName && len(service.Spec.Selector) > 0
			last.Store(&answer{name, selects, time.Now()})
			return selects, nil
		},
	}
	return network
}
