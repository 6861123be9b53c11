package backend

import (
	"time"

	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/probe"
)

func (s *State) takeListing(p *policy.Policy, r *replica, outcome *Outcome, now time.Time) {
	wasAskedAgain, wasEdited := r.polls.again, r.polls.request.Revision != p.Revision
	r.polls.succeed(s.id, p, outcome, now)
	r.failure, r.failingSince = nil, time.Time{}
	if r.role == serving {
		s.endOutage(now)
	}
	if s.doubtsProtocol(p, r, outcome.Listing, now) {
		s.restrict(p, r, outcome.Listing, outcome.Definitions, now)
		return
	}

	fresh := &list{Listing: outcome.Listing, content: outcome.Listing.Content(), since: now}
	s.forgetOtherURL(fresh.URL)
	before, wasUnlisted := s.nearest(r), r.list == nil
	var previous *list
	if before != nil {
		previous, r.cohort = before.list, before.cohort
	}
	r.list = fresh
	switch {
	case r.isURL():
		isExplained := outcome.Announced || wasEdited || previous != nil && previous.Credentials != fresh.Credentials
		s.balancer = s.balancer.after(fresh, isExplained, now)
		if wasUnlisted {
			s.relist(func(other *replica) bool { return !other.isURL() }) // the pods may have come back just now
		}
	case r.role == serving:
		s.url, s.balancer = replica{}, balancer{}
	}
	if r.role == serving {
		s.absences = s.absencesAfter(p, true, now)
		fresh.Listing = s.absences.withoutVanished(fresh.Listing)
	}
	if !r.isURL() && previous != nil && !previous.isSameAs(fresh) && !wasAskedAgain {
		// Like pods tend to change together, but not in the same second.
		s.relist(func(other *replica) bool { return other != r && other.pod.Revision == r.pod.Revision })
		s.secondLookAt = now.Add(lossWindow(p))
	}
	s.share(fresh, previous, r.pod.Revision)
	s.observe(p, r, before != nil, now)

	if r.role == serving {
		s.assess(p, outcome.Definitions, now)
		if !s.heldSince.IsZero() {
			s.restrict(p, r, fresh.Listing, outcome.Definitions, now)
		}
	}
	s.keepDefinitions(p, r, outcome.Definitions, now)
}

// doubtsProtocol holds until a server that was modern has been old for a while, since a stray reply can make it look old.
func (s *State) doubtsProtocol(p *policy.Policy, r *replica, listed *check.Listing, now time.Time) bool {
	isDowngrade := s.lastVersion(r) == mcpclient.ModernVersion && listed.Server.ProtocolVersion != mcpclient.ModernVersion
	if isDowngrade && r.role == serving && s.Wanted.Catalog != nil && s.ledger.IsAbout(listed.URL) {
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
func (s *State) share(fresh, previous *list, revision string) {
	if previous.isSameAs(fresh) {
		fresh.since = previous.since
	}
	for r := range s.replicas() {
		if r.pod.Revision == revision && r.list.isSameAs(fresh) {
			fresh.since, r.list = Earliest(fresh.since, r.list.since), fresh
		}
	}
}

// endOutage takes the time without a good listing off all that expires only while listings succeed.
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
	if !r.isURL() && now.Sub(r.failingSince) >= probe.Grace(p) {
		r.list = nil
	}
	if r.role != serving {
		return
	}
	if isNews && !r.isURL() {
		// Only a listing of the others tells one pod's trouble from an outage.
		s.relist(func(other *replica) bool {
			return other.role == serving && other.answers() && other.polls.lastListed.Before(now.Add(-time.Second))
		})
	}
	s.fallBackToURL()
	s.absences = s.absencesAfter(p, false, now)
	s.assess(p, nil, now)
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
