package backend

import (
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

func (s *State) takeListing(p *policy.Policy, r *replica, outcome *Outcome, now time.Time) {
	wasAskedAgain, wasEdited := r.polls.again, r.polls.request.Revision != p.Revision
	r.polls.succeed(s.id, p, outcome, now)
	r.failure, r.failingSince = nil, time.Time{}
	r.firstListed = Earliest(r.firstListed, now)
	if r.role == serving {
		s.endOutage(now)
	}
	if s.doubtsProtocol(p, r, outcome.Listing, now) {
		s.restrict(p, r, outcome.Listing, outcome.Definitions, now)
		return
	}

	s.forgetOtherURL(outcome.Listing.URL)
	var before replica // what the replica, or else a pod like it, had shown
	if nearest := s.nearest(r); nearest != nil {
		before = *nearest
	}
	r.list = &list{Listing: outcome.Listing, content: outcome.Listing.Content()}
	if r.isURL() {
		s.noteListOfURL(before.list, outcome.Announced || wasEdited, now)
	} else if r.role == serving {
		s.url, s.balancer = replica{}, balancer{}
		s.noteDropped(p, before.list, r.list, now)
	}
	if r.role == serving {
		s.absences = s.absencesAfter(p, true, now)
		r.list.Listing = s.absences.withoutVanished(r.list.Listing)
	}
	s.share(r)
	s.observe(p, r, before, now)
	if !r.isURL() && before.list != nil && !before.list.isSameAs(r.list) && !wasAskedAgain {
		s.followChange(p, r, before.cohort != r.cohort, now)
	}

	if r.role == serving {
		s.assess(p, outcome.Definitions, now)
		if !s.heldSince.IsZero() {
			s.restrict(p, r, r.list.Listing, outcome.Definitions, now)
		}
	}
	s.keepDefinitions(p, r, outcome.Definitions, now)
}

// noteListOfURL takes the URL's previous list, which may be nil. isExplained holds if an edit or an announcement accounts for any change.
func (s *State) noteListOfURL(previous *list, isExplained bool, now time.Time) {
	s.dropped = nil
	isRotated := previous != nil && previous.Credentials != s.url.list.Credentials
	s.balancer = s.balancer.after(s.url.list, isExplained || isRotated, now)
	if previous == nil {
		s.relist(func(other *replica) bool { return !other.isURL() }) // the pods may have come back just now
	}
}

// noteDropped keeps a pod that lists too little while it starts from lifting the exclusions that it has caused.
func (s *State) noteDropped(p *policy.Policy, previous, fresh *list, now time.Time) {
	dropped := map[string]time.Time{}
	for name, believedAt := range s.dropped {
		if now.Before(believedAt) {
			dropped[name] = believedAt
		}
	}
	if previous != nil && previous.content != fresh.content {
		had, has := check.Names(previous.Tools), check.Names(fresh.Tools)
		for _, tool := range s.inForce().Tools {
			if !tool.Admitted && had[tool.Name] && !has[tool.Name] {
				dropped[tool.Name] = now.Add(lossWindow(p))
			}
		}
	}
	s.dropped = dropped
}

// followChange lists the other pods of a revision. Like pods tend to change together, but not in the same second, so it may plan a second look.
func (s *State) followChange(p *policy.Policy, r *replica, hasOtherTools bool, now time.Time) {
	s.relist(func(other *replica) bool { return other != r && other.pod.Revision == r.pod.Revision })
	// A second look must not bring a third, or a list that always changes would be polled twice a minute.
	isSecondLook := !now.Before(s.secondLookAt) && now.Sub(s.secondLookAt) < lossWindow(p)
	if hasOtherTools && !isSecondLook {
		s.secondLookAt = now.Add(lossWindow(p))
	}
}

// doubtsProtocol is true for a while after a server seems to fall back to an older protocol, since one bad reply from a proxy looks the same.
func (s *State) doubtsProtocol(p *policy.Policy, r *replica, listed *check.Listing, now time.Time) bool {
	isDowngrade := s.lastVersion(r) == wire.ModernVersion && listed.Server.ProtocolVersion != wire.ModernVersion
	if isDowngrade && r.role == serving && !r.pod.Gated && s.Wanted.Catalog != nil && s.ledger.IsAbout(listed.URL) {
		r.olderAt = Earliest(r.olderAt, now.Add(lossWindow(p)))
		if now.Before(r.olderAt) {
			return true
		}
	}
	r.olderAt = time.Time{}
	return false
}

func (s *State) lastVersion(r *replica) string {
	if known := s.nearest(r); known != nil {
		return known.list.Server.ProtocolVersion
	}
	return s.Report.Server.ProtocolVersion
}

func (s *State) forgetOtherURL(url string) {
	for r := range s.replicas() {
		if r.list != nil && r.list.URL != url {
			r.list, s.balancer = nil, balancer{}
		}
	}
}

// share lets the pods of a revision that gave the same list refer to one copy of it.
func (s *State) share(listed *replica) {
	for r := range s.replicas() {
		if r.pod.Revision == listed.pod.Revision && r.list.isSameAs(listed.list) {
			r.list = listed.list
		}
	}
}

// endOutage extends the deadlines of probe evidence by the length of the outage.
func (s *State) endOutage(now time.Time) {
	if s.paused {
		gap := now.Sub(s.lastListed)
		s.ledger = s.ledger.Resume(gap, now)
		for key, c := range s.cohorts {
			s.cohorts[key] = c.resumed(gap, now)
		}
		for r := range s.replicas() {
			if r.failure != nil {
				r.failingSince = now
			}
		}
	}
	s.lastListed, s.outageSince, s.paused = now, time.Time{}, false
}

func (s *State) takeFailure(p *policy.Policy, r *replica, outcome *Outcome, now time.Time) {
	cause := outcome.Failure
	// One stray reply from a healthy backend is not worth a write, or an alert.
	isHealthy := r.polls.failures == 0 && s.outageSince.IsZero() && !s.Report.LastSuccess.IsZero()
	quiet := isHealthy && cause.MayBeStray() && (r.isURL() || cause.RetryAfter == 0)
	r.polls.fail(s.id, p, outcome, quiet, now)
	if quiet {
		return
	}
	isNews := r.failure == nil
	r.failure, r.failingSince, r.olderAt = cause, Earliest(r.failingSince, now), time.Time{}
	if !r.isURL() && s.usesURL() && s.url.failure == nil {
		r.polls.due = now.Add(jitter(p.Interval, s.id, now)) // no pod is expected to answer
	}
	sibling := s.find(func(other *replica) bool {
		return other.pod.Revision == r.pod.Revision && other.affectsVerdict() && other.answers()
	})
	if sibling != nil && now.Sub(r.failingSince) >= evidence.Grace(p) {
		r.list = nil // from now on the sibling's list is used for it
	}
	if r.role != serving {
		return
	}
	if isNews && !r.isURL() {
		s.listWitnesses(now)
	}
	s.fallBackToURL()
	s.absences = s.absencesAfter(p, false, now)
	s.assess(p, nil, now)
}

// listWitnesses lists other pods, to tell one pod's failure from an outage. Each that fails has two more listed, so an outage is found quickly.
func (s *State) listWitnesses(now time.Time) {
	wanted := 2
	s.relist(func(r *replica) bool {
		isWitness := wanted > 0 && r.role == serving && r.answers() && !r.polls.again && now.Sub(r.polls.lastListed) > time.Second
		if isWitness {
			wanted--
		}
		return isWitness
	})
}

// fallBackToURL has the URL checked while no pod answers at its own address.
func (s *State) fallBackToURL() {
	if s.find(func(r *replica) bool { return !r.isURL() && r.role == serving && r.failure == nil }) == nil {
		s.url.role = serving
	}
}

// reportOutage ends a check in which nothing answered.
func (s *State) reportOutage(p *policy.Policy, now time.Time) {
	s.outageSince, s.paused = Earliest(s.outageSince, now), true
	s.heldSince, s.needsDefinitions = time.Time{}, false
	s.absences = absences{} // a server that starts again gets its time again
	s.endCheck(p, s.outageCause())
}

func (s *State) outageCause() *failure.Error {
	cause := s.url.failure
	if pod := s.find(func(r *replica) bool { return r.role == serving }); !pod.isURL() {
		return pod.namedFailure()
	}
	if s.hasService && failure.Is(cause, failure.DNSFailed, failure.ConnectionRefused, failure.ConnectionFailed, failure.Timeout, failure.ServerError) {
		return &failure.Error{Reason: failure.NoReadyPods, Message: "The Service has no ready pod. Check its selector, and that its workload is running and not scaled to zero."}
	}
	return cause
}

// namedFailure names the pod, unless the check failed before the pod was asked anything.
func (r *replica) namedFailure() *failure.Error {
	if failure.Is(r.failure, failure.SecretRefused, failure.InvalidCredential, failure.TokenRequestFailed, failure.LookupFailed) {
		return r.failure
	}
	return &failure.Error{Reason: r.failure.Reason, Message: "Pod " + r.pod.Name + ": " + r.failure.Message}
}
