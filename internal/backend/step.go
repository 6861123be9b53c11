package backend

import (
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/internal/store"
)

// Step returns the state that follows, with the objects that it wants, and what to do next. outcome is nil if no check has ended.
func Step(s State, p *policy.Policy, outcome *Outcome, now time.Time) (State, Next) {
	s.takePolicy(p, now)
	switch {
	case outcome == nil:
	case outcome.Probes != nil: // whatever it was for, since it may hold a sign that a tool ran
		s.takeProbes(p, outcome, now)
	case outcome.Request != p.Request:
	case outcome.Failure != nil:
		s.takeFailure(p, outcome, now)
	default:
		s.takeListing(p, outcome, now)
	}
	if s.Wanted.Catalog == nil && (p.Suspend || s.Report.Failure != nil || s.News.Recovery == Emptied) {
		s.publish(p, policy.Verdict{}, s.ledger.Memory(), nil, now)
	}
	s.expire(p, now)
	return s, s.next(p, now)
}

// takePolicy applies what needs no check: a stricter policy takes tools away at once.
func (s *State) takePolicy(p *policy.Policy, now time.Time) {
	if s.request == p.Request {
		return
	}
	s.request, s.Asked = p.Request, now
	if p.Suspend {
		s.polls.outageSince = time.Time{}
		s.polls.paused = true
	}
	if c := s.Wanted.Catalog; c != nil {
		s.publishIfChanged(p, policy.Tighten(p, c.Verdict), nil, now)
	}
}

func (s *State) takeFailure(p *policy.Policy, outcome *Outcome, now time.Time) {
	s.listing = nil
	// One stray reply from a healthy backend is not worth a write, or an alert.
	quiet := s.polls.failures == 0 && s.polls.outageSince.IsZero() && !s.Report.LastSuccess.IsZero() && outcome.Failure.MayBeStray()
	s.polls.fail(s.id, p, outcome, quiet, now)
	if quiet {
		return
	}
	s.absences = absences{} // a server that starts again gets its time again
	s.endCheck(p, outcome.Failure)
}

func (s *State) endCheck(p *policy.Policy, cause *failure.Error) {
	s.Report.Request, s.Report.Failure = p.Request, cause
	if p.RequestedAt != "" {
		s.Report.HandledRequestedAt = safetext.Bound(p.RequestedAt, 256)
	}
}

func (s *State) takeListing(p *policy.Policy, outcome *Outcome, now time.Time) {
	if s.polls.paused {
		s.ledger = s.ledger.Resume(now.Sub(s.polls.lastListed), now)
	}
	s.polls.succeed(s.id, p, outcome, now)
	s.absences = s.absencesAfter(p, outcome.Listing, now)
	listed := s.absences.withoutVanished(outcome.Listing)
	static := listed.StaticVerdict(p)
	if s.absences.isPending(modernProtocol) {
		s.listing = nil
		s.restrict(p, static, outcome.Definitions, now)
		return
	}

	subject := listed.ForProbes(static)
	subject.Incomplete, subject.HiddenIncomplete = s.absences.anyPending(listedTool), s.absences.anyPending(hiddenTool) || listed.ReferenceFailure != nil
	s.ledger = s.ledger.Observe(subject, p, now)

	before, current := s.listing, &listing{Listing: listed}
	s.listing = current
	probeAt, hasProbes := s.ledger.NextProbe(now)
	// The verdict waits for the first slice, or a new tool would be excluded only to be admitted a moment later.
	if hasProbes && !probeAt.After(now) && (before == nil || !before.again) {
		current.heldSince = now
		if before != nil && !before.heldSince.IsZero() {
			current.heldSince = before.heldSince
		}
		s.restrict(p, static, outcome.Definitions, now)
	} else {
		s.conclude(p, s.decide(p), outcome.Definitions, now)
	}
	if hasProbes {
		current.kept = store.Keep(s.unpublished(static), outcome.Definitions)
	}
}

// unpublished returns the tools whose definitions a verdict on the listing may need, and that the catalog lacks.
func (s *State) unpublished(static policy.Verdict) []*rule.Tool {
	var published map[string]bool
	if c := s.Wanted.Catalog; c != nil && c.Size < store.WithoutDefinitions {
		published = admittedDigests(c)
	}
	var tools []*rule.Tool
	for i, tool := range static.Tools {
		mayBeNeeded := tool.Admitted && len(tool.Headers) > 0
		if !s.listing.heldSince.IsZero() {
			mayBeNeeded = tool.Admitted || tool.Has(rule.NotApproved)
		}
		if mayBeNeeded && !published[tool.Digest] {
			tools = append(tools, s.listing.Tools[i])
		}
	}
	return tools
}

// maxHold bounds the wait of a verdict whose probes keep being interrupted.
const maxHold = 10 * time.Second

func (s *State) takeProbes(p *policy.Policy, outcome *Outcome, now time.Time) {
	s.ledger = outcome.Probes.Ledger
	s.Report.Probe = s.ledger.Status()
	if outcome.Probes.Probed {
		s.Report.LastProbe = now
	}
	current := *s.listing
	s.listing = &current

	verdict := s.decide(p)
	staysHeld := outcome.Interrupted && !current.heldSince.IsZero() && now.Sub(current.heldSince) < maxHold
	if outcome.Request != p.Request || staysHeld {
		s.applyEvidence(p, verdict, now)
		return
	}
	definitions := current.kept.Definitions()
	if s.lacksDefinitions(verdict, definitions) {
		current.again = true
		s.applyEvidence(p, verdict, now)
		return
	}
	s.conclude(p, verdict, definitions, now)
	if _, hasProbes := s.ledger.NextProbe(now); !hasProbes {
		current.kept = store.KeptDefinitions{}
	}
}

// expire empties a catalog whose checks have failed for too long.
func (s *State) expire(p *policy.Policy, now time.Time) {
	at, ok := s.expiry(p)
	if !ok || now.Before(at) {
		return
	}
	s.Wanted.expired = true
	why := rule.CatalogExpired.At("", "Checks have failed for longer than spec.staleAfter (%s).", p.StaleAfter)
	s.publishIfChanged(p, policy.Withhold(p, s.Wanted.Catalog.Verdict, policy.Withholding{Finding: why}), nil, now)
}

// expiry counts only a failure that this process has seen: the backend may have recovered while the manager was down.
func (s *State) expiry(p *policy.Policy) (time.Time, bool) {
	failing := s.Report.Failure != nil && s.Report.Request.Revision == p.Revision && !s.polls.outageSince.IsZero()
	return s.polls.outageSince.Add(p.StaleAfter), failing && p.StaleAfter > 0 && !s.Wanted.expired
}
