// Package verify compares what gateways serve with a backend's catalog, and says when to list them.
// It does no I/O, and time is an argument.
package verify

import (
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// Key identifies an entry of spec.verify.
type Key struct{ URL, ToolPrefix string }

func keyOf(entry v1alpha1.Verification) Key { return Key{string(entry.URL), entry.ToolPrefix} }

// Check is a listing of one gateway that is planned.
type Check struct {
	Key   Key
	Entry v1alpha1.Verification
	At    time.Time
	// After is the time since which a listing must have started. One that another backend has made will do.
	After time.Time
}

// Outcome is how such a listing ended. Either Served or Failure counts.
type Outcome struct {
	Key       Key
	StartedAt time.Time
	// Served is shared with other backends, and never changed.
	Served  map[string]rule.Likeness
	Failure *failure.Error
}

// State is what is known of one backend's gateways. A copy is a snapshot.
type State struct {
	// Statuses parallels spec.verify. Set it to the stored ones after a restart.
	Statuses []v1alpha1.VerificationStatus
	gateways map[Key]gateway
}

type gateway struct {
	// request and catalogDigest are those for which it was last scheduled.
	request       policy.Request
	catalogDigest string
	dueAt         time.Time
	// changedAt is when either last changed, and isCurrent is true once a listing that started since then has ended.
	changedAt time.Time
	isCurrent bool

	key Key
	// served is the whole of the last listing, if that succeeded, and listedAt is when the last one started.
	served   map[string]rule.Likeness
	listedAt time.Time
	// own holds how each tool has looked on the gateway while it was admitted. It may be served so after a change.
	own map[string]rule.Likeness
	// foreign holds the excluded tools whose name the gateway serves for what is, or may be, another server's tool.
	foreign map[string]doubt
	// triedAt is when the last listing was taken in, however it had ended.
	triedAt     time.Time
	failure     *failure.Error
	failures    int
	differences map[difference]history
	// pastLeaks holds the excluded tools that it served lately, and seems to serve no more.
	pastLeaks map[difference]history
}

// grace is how long a gateway may take to follow the catalog. A change of an export may restart it.
func grace(p *policy.Policy) time.Duration { return min(2*time.Minute, 2*p.Interval) }

// MinPause keeps a catalog that changes often from flooding a gateway that many backends share.
const MinPause = time.Second

// Step returns the state that follows, and the listings to make. The backend's state must have a catalog.
func Step(
	before State, entries []v1alpha1.Verification, s backend.State, p *policy.Policy, outcomes []Outcome,
	others OthersAt, now time.Time,
) (State, []Check) {
	if len(entries) == 0 {
		return State{}, nil
	}
	next := State{gateways: make(map[Key]gateway, len(entries))}
	var checks []Check
	for _, entry := range entries {
		key := keyOf(entry)
		status := v1alpha1.VerificationStatus{URL: key.URL, ToolPrefix: key.ToolPrefix}
		if status.Reason, status.Message = whyNotListed(s, p); status.Reason != "" {
			next.Statuses = append(next.Statuses, status)
			continue
		}

		g, isKnown := before.gateways[key]
		stored := before.statusOf(key)
		if !isKnown {
			g.key = key
			g.differences = lastingDifferences(stored)
		}
		i := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Key == key })
		if i >= 0 {
			g.take(outcomes[i], p, now)
		}
		g.follow(s, p, now)
		g.noteOwners(s.Wanted.Catalog.Verdict.OnlyTools(), others)
		g.noteDifferences(s, p, i >= 0 && outcomes[i].Failure == nil, now)
		if g.listedAt.IsZero() && stored.Served != nil {
			status = stored // a restart changes nothing until the gateway has been listed again
		} else {
			g.describe(&status, stored.Reason, s, p)
		}
		next.gateways[key] = g
		next.Statuses = append(next.Statuses, status)
		checks = append(checks, Check{Key: key, Entry: entry, At: g.nextListing(p), After: g.freshAfter(p, now)})
	}
	return next, checks
}

func whyNotListed(s backend.State, p *policy.Policy) (reason, message string) {
	switch {
	case p.Suspend:
		return v1alpha1.ReasonSuspended, "spec.suspend is set, so the gateway is not listed."
	case s.Report.FirstSuccess.IsZero():
		return v1alpha1.ReasonPending, "The gateway is listed after the backend's first good check."
	}
	return "", ""
}

func (s State) statusOf(key Key) v1alpha1.VerificationStatus {
	for _, status := range s.Statuses {
		if (Key{status.URL, status.ToolPrefix}) == key {
			return status
		}
	}
	return v1alpha1.VerificationStatus{}
}

func (g *gateway) take(outcome Outcome, p *policy.Policy, now time.Time) {
	g.triedAt = now
	if outcome.Failure != nil {
		g.failures++
		g.dueAt = now.Add(max(backend.Backoff(g.failures, p), outcome.Failure.RetryAfter))
		// One stray reply is not worth a write.
		if g.failures > 1 || g.served == nil || !outcome.Failure.MayBeStray() {
			g.served, g.failure, g.listedAt = nil, outcome.Failure, now
		}
		return
	}
	g.served, g.listedAt = outcome.Served, outcome.StartedAt
	g.failure, g.failures = nil, 0
	g.dueAt = outcome.StartedAt.Add(p.Interval)
	g.isCurrent = !outcome.StartedAt.Before(g.changedAt)
	if !g.isCurrent {
		g.dueAt = now.Add(MinPause)
	}
}

// freshAfter returns the time since which a listing tells something new.
func (g *gateway) freshAfter(p *policy.Policy, now time.Time) time.Time {
	return slices.MaxFunc([]time.Time{g.changedAt, g.triedAt, now.Add(-p.Interval)}, time.Time.Compare)
}

// follow asks for a listing if the spec or the catalog has changed.
func (g *gateway) follow(s backend.State, p *policy.Policy, now time.Time) {
	digest := s.Wanted.Catalog.Digest
	if g.request == p.Request && g.catalogDigest == digest {
		return
	}
	if g.request != p.Request || g.failures == 0 {
		g.dueAt = backend.Earliest(g.dueAt,
			slices.MaxFunc([]time.Time{now, g.listedAt.Add(MinPause)}, time.Time.Compare))
	}
	g.request, g.catalogDigest = p.Request, digest
	g.changedAt, g.isCurrent = now, false
}

// nextListing looks more often while a difference is new or seems to be over,
// so that the gateway is soon seen to catch up.
func (g *gateway) nextListing(p *policy.Policy) time.Time {
	at := g.dueAt
	if g.failures > 0 {
		return at
	}
	for _, h := range g.differences {
		pause := MinPause
		if h.cleanListings == 0 {
			pause = max(g.listedAt.Sub(h.since)/2, MinPause)
		}
		at = backend.Earliest(at, g.listedAt.Add(pause))
		if deadline := h.since.Add(grace(p)); deadline.After(g.listedAt) {
			at = backend.Earliest(at, deadline)
		}
	}
	return at
}
