package runner

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/verify"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// Worker runs the checks of one backend. Only that backend's reconciles may call it.
type Worker struct {
	runner *Runner
	key    types.NamespacedName

	// listings are by the ID of their target. There is one batch of probes at most.
	listings map[string]*inflightCheck
	probes   *inflightCheck
	stream   *stream
	gateways map[verify.Key]*gatewayLister
	// The stream raises announced when the list has changed, and subscribed when it may have before
	// the stream was open.
	announced, subscribed signal
	// The token caches are safe for checks and streams to use.
	tokens, referenceTokens egress.TokenCache
	// requestedAt is the last value of that annotation.
	requestedAt string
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
	w := &Worker{runner: r, key: key, listings: map[string]*inflightCheck{}, gateways: map[verify.Key]*gatewayLister{}}
	w.announced.limit = rate.NewLimiter(rate.Every(signalSpacing), signalBurst)
	w.subscribed.limit = rate.NewLimiter(rate.Every(signalSpacing), signalBurst)
	return w
}

// Stop ends everything that runs for the backend.
func (w *Worker) Stop() {
	for _, listing := range w.listings {
		listing.release()
	}
	clear(w.listings)
	if w.probes != nil {
		w.probes.release()
		w.probes = nil
	}
	w.stopStream()
	for _, lister := range w.gateways {
		lister.stop()
	}
}

// Take returns the outcomes of the checks that have ended. Call release once they are
// published: until then they keep their slots and their memory, so that a backlog of writes holds up more listings.
func (w *Worker) Take(p *policy.Policy) (outcomes []*backend.Outcome, release func()) {
	ended := w.takeEnded()
	for _, check := range ended {
		outcomes = append(outcomes, &check.outcome)
		if check.outcome.Probes == nil && check.outcome.Request == p.Request {
			w.followStream(p, check)
		}
	}
	taken := time.Now()
	return outcomes, func() {
		for _, check := range ended {
			check.release()
			w.runner.options.Metrics.ObservePhase("publish", time.Since(taken))
		}
	}
}

func (w *Worker) takeEnded() (ended []*inflightCheck) {
	if w.probes != nil && w.probes.ended.Load() {
		ended, w.probes = append(ended, w.probes), nil
	}
	for _, id := range slices.Sorted(maps.Keys(w.listings)) {
		if listing := w.listings[id]; listing.ended.Load() {
			ended = append(ended, listing)
			delete(w.listings, id)
		}
	}
	return ended
}

// Pods that keep failing get only some of a backend's listings, so that they cannot hold up a new pod.
const maxListings, maxRetries = 16, 4

// Schedule starts the checks that are due, and a listing if a change was announced.
// It returns when to call it again, or zero if the end of a check will tell.
func (w *Worker) Schedule(spec *v1alpha1.MCPBackendSpec, next backend.Next, now time.Time) (again time.Time) {
	w.endOutdated(next)
	// A person who has just granted a role asks for a check, and the old token does not carry that role.
	if w.requestedAt != next.Request.RequestedAt {
		w.requestedAt = next.Request.RequestedAt
		w.tokens.Clear()
		w.referenceTokens.Clear()
		for _, lister := range w.gateways {
			lister.tokens.Clear()
		}
	}
	listings, announced, again := w.withSignals(next, now)
	// The urgent ones first.
	for _, urgent := range []bool{true, false} {
		for i, listing := range listings {
			if listing.Urgent != urgent || listing.At.IsZero() {
				continue
			}
			if now.Before(listing.At) {
				again = backend.Earliest(again, listing.At)
			} else if w.makeWay(listing, i == announced) {
				w.startListing(spec, listing, i == announced, now)
			}
		}
	}

	switch batch := next.Probes; {
	case batch == nil, w.probes != nil, w.listings[batch.Target.ID] != nil:
	case now.Before(batch.At):
		again = backend.Earliest(again, batch.At)
	default:
		// The empty batch is the outcome if it is interrupted before it begins.
		outcome := backend.Outcome{Planned: batch.Planned, Probes: batch.Ledger.Begin()}
		w.probes = w.start(outcome, w.probing(spec.DeepCopy(), batch.Ledger))
	}
	return again
}

// endOutdated ends what serves an older request, or a pod that is gone. Probes have an outcome to give first.
func (w *Worker) endOutdated(next backend.Next) {
	isOutdated := func(check *inflightCheck) bool {
		return check.outcome.Request != next.Request || indexOf(next.Listings, check.outcome.Target.ID) < 0
	}
	for id, listing := range w.listings {
		if isOutdated(listing) {
			listing.release()
			delete(w.listings, id)
		}
	}
	if w.probes != nil && isOutdated(w.probes) {
		w.probes.interrupt()
	}
	switch {
	case w.stream == nil:
	case w.stream.revision != next.Request.Revision:
		w.stopStream()
	case indexOf(next.Listings, w.stream.targetID) < 0:
		w.stopStream()
		w.subscribed.raised.Store(true) // the listing of another pod opens the next stream
	}
}

func indexOf(listings []backend.Check, targetID string) int {
	return slices.IndexFunc(listings, func(listing backend.Check) bool { return listing.Target.ID == targetID })
}

// withSignals brings forward the listing that a signal asks for.
// It returns its index if a change was announced, or else -1, and when a signal is due.
func (w *Worker) withSignals(
	next backend.Next, now time.Time,
) (listings []backend.Check, announced int, again time.Time) {
	i := slices.IndexFunc(next.Listings, func(listing backend.Check) bool {
		return listing.Target.Serves && listing.Answers
	})
	catchUp := backend.PriorityRoutine
	if w.stream != nil {
		i, catchUp = indexOf(next.Listings, w.stream.targetID), w.stream.catchUp
	}
	if i < 0 {
		return next.Listings, -1, time.Time{}
	}
	listings = slices.Clone(next.Listings)
	signalled := &listings[i]
	announcedAt := w.announced.dueAt(now)
	if announcedAt.Equal(now) {
		signalled.At, signalled.Priority, signalled.Urgent = now, backend.PriorityEdit, true
		return listings, i, time.Time{}
	}
	isVerdictWaiting := signalled.Urgent || next.Probes != nil && next.Probes.Urgent
	if subscribedAt := w.subscribed.dueAt(now); !subscribedAt.IsZero() && !isVerdictWaiting {
		signalled.At, signalled.Priority = backend.Earliest(signalled.At, subscribedAt), catchUp
	}
	return listings, -1, announcedAt
}

// makeWay reports whether a listing that is due can start now.
// An announced change does not wait behind the fleet with a routine listing.
func (w *Worker) makeWay(listing backend.Check, isAnnounced bool) bool {
	id := listing.Target.ID
	if current := w.listings[id]; current != nil && isAnnounced && current.outcome.Priority < backend.PriorityEdit {
		current.release()
		delete(w.listings, id)
	}
	limit := maxListings
	if listing.Priority == backend.PriorityRetry {
		limit = maxRetries
	}
	return w.listings[id] == nil && len(w.listings) < limit
}

func (w *Worker) startListing(spec *v1alpha1.MCPBackendSpec, listing backend.Check, isAnnounced bool, now time.Time) {
	// What it finds may need probes at once. The listing does not wait for them to end.
	if listing.Urgent && w.probes != nil {
		w.probes.interrupt()
	}
	if isAnnounced {
		w.announced.limit.AllowN(now, 1)
	} else if w.subscribed.dueAt(now).Equal(now) {
		w.subscribed.limit.AllowN(now, 1)
	}
	// This listing sees whatever they were raised for.
	if w.stream == nil && listing.Target.Serves || w.stream != nil && w.stream.targetID == listing.Target.ID {
		isAnnounced = w.announced.raised.Swap(false) || isAnnounced
		w.subscribed.raised.Store(false)
	}
	outcome := backend.Outcome{Planned: listing.Planned, Announced: isAnnounced}
	w.listings[listing.Target.ID] = w.start(outcome, w.listing(spec.DeepCopy(), listing))
}
