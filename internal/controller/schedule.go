package controller

import (
	"math/rand/v2"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

const (
	firstBackoff = time.Second
	maxBackoff   = time.Minute

	// A flood of announcements costs no more than the shortest interval would.
	announcementSpacing = 5 * time.Second
	announcementBurst   = 5
)

// jitter takes up to a tenth off, so that backends created together drift apart.
func jitter(d time.Duration) time.Duration {
	return d - rand.N(d/10+1) //nolint:gosec // no secret
}

func backoff(retries int, limit time.Duration) time.Duration {
	return jitter(min(firstBackoff<<min(retries, 16), limit))
}

func retryDelay(backend *v1alpha1.MCPBackend, retries int) time.Duration {
	return backoff(retries, min(maxBackoff, backend.Spec.Interval.Duration))
}

// schedule starts a check if one is due, and otherwise says when it will be.
func (r *Reconciler) schedule(backend *v1alpha1.MCPBackend, t *tracked, next *alarm) {
	if t.stream != nil && t.stream.generation != backend.Generation {
		t.stopStream()
	}
	if backend.Spec.Suspend || t.running != nil {
		return
	}

	wanted, announced, subscribed := requestOf(backend), t.announced.Load(), t.subscribed.Load() && t.failure == nil
	var priority int
	switch {
	case t.checked != wanted:
		priority = t.priorityOf(wanted)
	case announced && t.announcements.AllowN(next.now, 1):
		priority = priorityEdit
	case !next.now.Before(t.due) && t.retries > 0:
		priority = priorityRetry
	case !next.now.Before(t.due), subscribed && t.announcements.AllowN(next.now, 1):
		priority = priorityRoutine
	default:
		if next.set(t.due); announced || subscribed {
			next.set(next.now.Add(time.Duration((1 - t.announcements.TokensAt(next.now)) * float64(announcementSpacing))))
		}
		return
	}
	t.announced.Store(false)
	t.subscribed.Store(false)
	r.startCheck(backend, t, priority)
}

// priorityOf ranks a request that this process has not served. After a restart, most have been served before.
func (t *tracked) priorityOf(wanted request) int {
	served := request{t.status.ObservedGeneration, t.status.LastHandledRequestedAt}
	switch {
	case t.status.ObservedGeneration < 1 && wanted.generation == 1:
		return priorityNew
	case served == wanted && t.checked == request{} && t.catalog != nil:
		return priorityRoutine
	}
	return priorityEdit
}

// planNextCheck sets when to check again, after a check that left work or did not.
func (t *tracked) planNextCheck(backend *v1alpha1.MCPBackend, now time.Time, retry bool) {
	switch {
	case retry:
		t.due = now.Add(retryDelay(backend, t.retries))
		t.retries++
	case t.unfinished:
		t.due, t.retries = now, 0
	default:
		t.due, t.retries = now.Add(jitter(backend.Spec.Interval.Duration)), 0
	}
}

// retryWrites comes back for problems that mend without any event that the operator watches.
func (t *tracked) retryWrites(backend *v1alpha1.MCPBackend, needed bool, next *alarm) {
	if !needed {
		t.writeRetries = 0
		return
	}
	next.set(next.now.Add(retryDelay(backend, t.writeRetries)))
	t.writeRetries++
}
