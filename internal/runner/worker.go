package runner

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/backend"
	"github.com/mcpadmit/mcpadmit/internal/egress"
	"github.com/mcpadmit/mcpadmit/internal/policy"
)

// Worker runs the checks of one backend, one at a time. Only that backend's reconciles may call it.
type Worker struct {
	runner *Runner
	key    types.NamespacedName

	inflight *inflightCheck
	stream   *stream
	// The stream raises announced when the list has changed, and subscribed when it may have before the stream was open.
	announced, subscribed signal
	// The token caches are safe for checks and streams to use.
	tokens, referenceTokens egress.TokenCache
}

// signal asks for a listing. A flood of them costs no more than the shortest interval would.
type signal struct {
	raised atomic.Bool
	limit  *rate.Limiter
}

const (
	signalSpacing = 5 * time.Second
	signalBurst   = 5
)

// dueAt returns when the signal may have its listing, or zero if it is not raised.
func (s *signal) dueAt(now time.Time) time.Time {
	if !s.raised.Load() {
		return time.Time{}
	}
	return now.Add(time.Duration(max(0, 1-s.limit.TokensAt(now)) * float64(signalSpacing)))
}

// NewWorker returns the worker of a backend. Stop it when the backend is gone.
func (r *Runner) NewWorker(key types.NamespacedName) *Worker {
	w := &Worker{runner: r, key: key}
	w.announced.limit = rate.NewLimiter(rate.Every(signalSpacing), signalBurst)
	w.subscribed.limit = rate.NewLimiter(rate.Every(signalSpacing), signalBurst)
	return w
}

// Stop ends everything that runs for the backend.
func (w *Worker) Stop() {
	if w.inflight != nil {
		w.inflight.release()
		w.inflight = nil
	}
	w.stopStream()
}

// Take returns the outcome of a check that has ended, or nil. Call release once it is
// published: until then it keeps its slot and its memory, so that a backlog of writes holds up more listings.
func (w *Worker) Take(p *policy.Policy) (outcome *backend.Outcome, release func()) {
	ended := w.inflight
	if ended == nil || !ended.ended.Load() {
		return nil, func() {}
	}
	w.inflight = nil
	if ended.action == backend.List && ended.outcome.Request == p.Request {
		w.followStream(p, ended)
	}
	taken := time.Now()
	return &ended.outcome, func() {
		ended.release()
		w.runner.options.Metrics.ObservePhase("publish", time.Since(taken))
	}
}

// Schedule starts the next check if it is due, or a listing if a change was announced.
// It returns when to call it again, or zero if the end of a check will tell.
func (w *Worker) Schedule(spec *v1alpha1.MCPBackendSpec, next backend.Next, now time.Time) time.Time {
	if w.stream != nil && w.stream.revision != next.Request.Revision {
		w.stopStream()
	}
	var announcedAt, subscribedAt time.Time
	if next.Action != backend.Nothing {
		announcedAt = w.announced.dueAt(now)
	}
	if w.stream != nil && !next.Urgent {
		subscribedAt = w.subscribed.dueAt(now)
	}
	isAnnounced := announcedAt.Equal(now)

	if w.inflight != nil && !w.makeWay(next.Request, isAnnounced) {
		if isAnnounced {
			return time.Time{}
		}
		return announcedAt
	}
	switch {
	case next.Action == backend.Nothing:
		return time.Time{}
	case isAnnounced:
		w.announced.limit.AllowN(now, 1)
		next.Action, next.Priority = backend.List, backend.PriorityEdit
	case subscribedAt.Equal(now):
		w.subscribed.limit.AllowN(now, 1)
		next.Action, next.Priority = backend.List, w.stream.catchUp
	case now.Before(next.At):
		return backend.Earliest(next.At, announcedAt, subscribedAt)
	}
	if next.Action == backend.List {
		w.announced.raised.Store(false)
		w.subscribed.raised.Store(false)
	}
	w.start(spec.DeepCopy(), next)
	return time.Time{}
}

// makeWay ends a check that serves an older request, or that would keep an announced change
// waiting behind the fleet. It reports whether the check is gone; probes have an outcome to give first.
func (w *Worker) makeWay(request policy.Request, isAnnounced bool) bool {
	current := w.inflight
	isOutdated := current.request != request
	switch {
	case current.action == backend.Probe && (isOutdated || isAnnounced):
		current.interrupt()
	case isOutdated, isAnnounced && current.priority < backend.PriorityEdit:
		current.release()
		w.inflight = nil
	}
	return w.inflight == nil
}
