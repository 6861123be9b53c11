package backend

import (
	"fmt"
	"hash/fnv"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/probe"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Priority orders checks and reconciles. Higher ones go first.
type Priority int

// The priorities. The probes that a verdict waits for get one more than their listing had.
const (
	PriorityEdit    Priority = 100
	PriorityNew     Priority = 0
	PriorityRoutine Priority = -100
	PriorityRetry   Priority = -110
)

// Action is a kind of check.
type Action int

// The actions.
const (
	Nothing Action = iota
	List
	Probe
)

// Next is the next check, and what a check of either kind needs.
type Next struct {
	Action   Action
	At       time.Time
	Priority Priority
	// Urgent holds if the verdict waits for it, so that only an announced change may go first.
	Urgent bool
	// StepAt, unless zero, is when to step again even if no check has ended.
	StepAt time.Time

	Request     policy.Request
	Cache       check.Cache
	LastVersion string
	Ledger      probe.Ledger
}

// polls is the schedule of listings.
type polls struct {
	// request and priority are those of the last listing that ended. After a restart, request is what the status had served.
	request  policy.Request
	priority Priority
	// hasRun is false until one has ended in this process.
	hasRun bool

	due, lastListed time.Time
	// failures and emptyLists count those in a row.
	failures, emptyLists int
	// outageSince is set once failures have been reported.
	outageSince time.Time
	// paused holds after an outage, a suspension or a restart, until the next good listing.
	paused bool
	cache  check.Cache
}

const (
	quietRetry   = 250 * time.Millisecond
	firstBackoff = time.Second
	maxBackoff   = time.Minute
)

// Backoff returns the wait after a number of failures in a row.
func Backoff(failures int, p *policy.Policy) time.Duration {
	return min(firstBackoff<<min(failures-1, 16), maxBackoff, p.Interval)
}

// jitter takes up to a tenth off, so that backends created together drift apart.
func jitter(d time.Duration, id catalog.Backend, now time.Time) time.Duration {
	sum := fnv.New32a()
	fmt.Fprint(sum, id, now.UnixNano())
	return d - d/10_000*time.Duration(sum.Sum32()%1000)
}

func (l *polls) succeed(id catalog.Backend, p *policy.Policy, outcome *Outcome, now time.Time) {
	wait, emptyLists := p.Interval, 0
	// A server that was deployed together with its backend may still be registering its tools.
	if len(outcome.Listing.Tools) == 0 {
		wait, emptyLists = min(wait, 2*firstBackoff<<min(l.emptyLists, 16)), l.emptyLists+1
	}
	*l = polls{
		request: outcome.Request, priority: outcome.Priority, hasRun: true,
		due: now.Add(jitter(wait, id, now)), lastListed: now, emptyLists: emptyLists, cache: outcome.Listing.Cache,
	}
}

func (l *polls) fail(id catalog.Backend, p *policy.Policy, outcome *Outcome, quiet bool, now time.Time) {
	l.request, l.priority, l.hasRun = outcome.Request, outcome.Priority, true
	l.failures++
	wait := quietRetry
	if !quiet {
		wait = jitter(Backoff(l.failures, p), id, now)
		l.priority, l.paused = PriorityRetry, true
		l.outageSince = Earliest(l.outageSince, now)
	}
	l.due = now.Add(max(wait, outcome.Failure.RetryAfter))
}

// Earliest returns the first of the times, where zero means never.
func Earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, at := range times {
		if first.IsZero() || !at.IsZero() && at.Before(first) {
			first = at
		}
	}
	return first
}

func (s *State) next(p *policy.Policy, now time.Time) Next {
	next := Next{
		Action: List, At: now, Priority: PriorityRoutine,
		Request: p.Request, Cache: s.polls.cache, LastVersion: s.Report.Server.ProtocolVersion, Ledger: s.ledger,
	}
	if at, ok := s.expiry(p); ok {
		next.StepAt = at
	}
	switch {
	case p.Suspend:
		next.Action = Nothing
	case !s.polls.hasRun || s.polls.request != p.Request:
		next.Priority, next.Urgent = s.priorityOf(p.Request), true
	case s.polls.failures > 0:
		next.At, next.Priority, next.Urgent = s.polls.due, s.polls.priority, true
	case s.listing == nil:
		next.At = Earliest(s.polls.due, s.absences.nextConfirmation())
	case s.listing.again:
		next.Priority, next.Urgent = s.polls.priority, true
	case !s.listing.heldSince.IsZero():
		next.Action, next.Priority, next.Urgent = Probe, s.polls.priority+1, true
	default:
		next.At = s.nextListing(p)
		if at, ok := s.ledger.NextProbe(now); ok && at.Before(next.At) {
			next.Action, next.At = Probe, at
		}
	}
	return next
}

func (s *State) nextListing(p *policy.Policy) time.Time {
	at := Earliest(s.polls.due, s.absences.nextConfirmation(), s.recovery.confirmAt(p, s.polls.lastListed))
	if forProbes, ok := s.ledger.NextListing(); ok {
		at = Earliest(at, forProbes)
	}
	return at
}

// priorityOf ranks a request that this process has not served. After a restart, most have been served before.
func (s *State) priorityOf(wanted policy.Request) Priority {
	switch {
	case s.polls.hasRun:
		return PriorityEdit
	case s.polls.request == wanted && !s.Report.FirstSuccess.IsZero():
		return PriorityRoutine
	case s.polls.request == wanted, s.polls.request.Revision == policy.Revision{} && wanted.Revision.Generation == 1:
		return PriorityNew
	}
	return PriorityEdit
}
