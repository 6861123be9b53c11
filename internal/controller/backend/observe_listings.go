package backend

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// noteOutcome takes in how a listing of a replica ended.
func (o *observation) noteOutcome(r *replica, outcome *Outcome) {
	wasAsked := r.polls.plannedIn < r.polls.askedIn
	r.polls.request, r.polls.priority = outcome.Request, outcome.Priority
	r.polls.plannedIn = outcome.Step
	o.ended.hasListed, o.ended.priority = true, outcome.Priority
	switch {
	case outcome.Failure == nil:
		o.noteAnswer(r, outcome.Listing)
		o.noteListing(r, outcome, wasAsked)
	case r.isURL() && len(o.sampling.found) > 0: // the URL has just answered, and may have a rate limit
		o.accept(r, o.endSampling(true), wasAsked)
	default:
		o.noteFailure(r, outcome.Failure)
	}
}

func (o *observation) noteAnswer(r *replica, listing *check.Listing) {
	wait, shortLists := o.policy.Interval, 0
	if len(listing.OnlyTools()) == 0 || len(listing.ContentFailures) > 0 {
		shortLists = r.polls.shortLists + 1
		wait = failure.Backoff(shortLists, firstEmptyRetry, wait)
	}
	r.polls.due = o.now.Add(o.jitter(wait, o.now))
	r.polls.lastListed = o.now
	r.polls.failures, r.polls.shortLists = 0, shortLists
	r.failure, r.failingSince, r.silentSince = nil, time.Time{}, time.Time{}
	o.endSilence()
	if r.role == serving {
		o.noteService()
	}
}

// endSilence keeps the time in which nothing answered from counting against any pod.
func (o *observation) endSilence() {
	for i, r := range o.pods {
		if !r.silentSince.IsZero() && !o.allSilentSince.IsZero() {
			silentAlone := max(o.allSilentSince.Sub(r.silentSince), 0)
			o.pods[i].silentSince = o.now.Add(-silentAlone)
		}
	}
	o.allSilentSince = time.Time{}
}

// noteService takes in that a replica which gets traffic answers.
func (o *observation) noteService() {
	if !o.startup.wasRaised() {
		o.startup = newDoubt(o.policy, o.now)
	}
	if o.ended.paused {
		o.resume()
	}
	o.ended.lastListed = o.now
}

// resume ends an outage, whose length counts against no evidence, no pod and no missing tool.
func (o *observation) resume() {
	gap := o.now.Sub(o.ended.lastListed)
	o.stored = o.stored.Resume(gap, o.now)
	for key, c := range o.cohorts {
		o.cohorts[key] = c.resumed(gap, o.now)
	}
	for r := range o.replicas() {
		if r.failure != nil {
			r.failingSince = o.now
		}
	}
	for item, found := range o.missing {
		found.doubt = doubt{}
		o.missing[item] = found
	}
	o.ended.outageSince, o.ended.paused = time.Time{}, false
}

func (o *observation) noteListing(r *replica, outcome *Outcome, wasAsked bool) {
	o.forgetOtherURL(outcome.Listing.URL)
	fresh := o.inKnownOrder(r, o.withUnlistedContent(r, outcome.Listing))
	if o.doubtsProtocol(r, fresh) {
		r.olderList = fresh
		return
	}
	r.olderList = nil
	if r.isURL() && o.sample(fresh, outcome.Announced) {
		r.polls.askedIn = o.step
		return
	}
	if r.isURL() {
		fresh = o.endSampling(false)
	}
	o.accept(r, fresh, wasAsked)
}

// withUnlistedContent keeps what a replica, or else one like it, had shown of the content that it now fails to list.
func (o *observation) withUnlistedContent(r *replica, listing *check.Listing) *check.Listing {
	if known := o.nearest(r); known != nil {
		return listing.WithContentOf(known.list.Listing)
	}
	if len(o.served) > 0 && o.stored.IsAbout(listing.URL) {
		return listing.WithContentOf(o.served[0].Listing)
	}
	return listing
}

// accept makes a list that of a replica.
func (o *observation) accept(r *replica, fresh *list, wasAsked bool) {
	// before is what the replica, or else a pod like it, had shown.
	before := *cmp.Or(o.nearest(r), r)
	lost := before.list.namesLackingIn(fresh)
	if !r.settling.wasRaised() || len(lost) > 0 {
		r.settling = newDoubt(o.policy, o.now)
	}
	r.list = fresh
	for sibling := range o.replicas() {
		if sibling.pod.Revision == r.pod.Revision && sibling.list.isSameAs(fresh) {
			sibling.list = fresh
		}
	}
	o.joinCohort(r, before)

	switch {
	case r.isURL() && before.list == nil:
		o.relist(func(other *replica) bool { return other != r }) // the pods may have come back just now
	case !r.isURL() && before.list != nil && !before.list.isSameAs(fresh) && !wasAsked:
		o.listSiblings(r, before.cohort != r.cohort)
	}
	if r.role == serving {
		if !r.isURL() {
			o.url, o.sampling = replica{}, sampling{}
			o.noteDropped(lost)
		}
		o.noteMissing()
		o.confirmMissing()
		fresh.Listing = o.withoutMissing(fresh.Listing)
	}
	o.updateLedgers(r.cohort, !before.list.isSameAs(fresh))
}

// listSiblings follows a change on one pod. Like pods tend to change together, but not in the same second.
func (o *observation) listSiblings(r *replica, hasOtherTools bool) {
	o.relist(func(other *replica) bool { return other != r && other.pod.Revision == r.pod.Revision })
	// A second look must not bring a third, or a list that always changes would be polled twice a minute.
	isSecondLook := isDue(o.split.until, o.now) && o.now.Sub(o.split.until) < doubtWindow(o.policy)
	if hasOtherTools && !isSecondLook {
		o.split = newDoubt(o.policy, o.now)
	}
}

// doubtsProtocol is true for a while after a server seems to fall back to an older protocol,
// since one bad reply from a proxy looks the same.
func (o *observation) doubtsProtocol(r *replica, fresh *list) bool {
	isDowngrade := o.lastVersion(r) == wire.ModernVersion && fresh.Server.ProtocolVersion != wire.ModernVersion
	if !isDowngrade || r.role != serving || r.pod.Gated || !o.stored.IsAbout(fresh.URL) {
		return false
	}
	if r.olderList == nil {
		r.downgrade = newDoubt(o.policy, o.now)
	}
	return r.downgrade.isOpen(o.now)
}

func (o *observation) forgetOtherURL(url string) {
	for r := range o.replicas() {
		if r.list != nil && r.list.URL != url {
			r.list, o.sampling = nil, sampling{}
		}
	}
}

// inKnownOrder gives a tool the definition that is known already, if the two differ only in the order of a set.
// A server may pick another order at each start or listing, and that must change nothing downstream.
func (o *observation) inKnownOrder(r *replica, listing *check.Listing) *list {
	fresh := &list{Listing: listing, hash: listing.Hash()}
	if r.list.isSameAs(fresh) && !o.policy.RequiresApproval() {
		return fresh
	}
	known := o.knownVersions()
	if len(known) == 0 {
		return fresh
	}
	reordered := map[string]bool{}
	listing = listing.WithDefinitions(func(tool *rule.Tool) []byte {
		versions := append(slices.Clip(known[tool.Name]), tool)
		approved := slices.DeleteFunc(slices.Clone(versions), func(v *rule.Tool) bool { return !o.policy.Approves(v) })
		for _, version := range slices.Concat(approved, versions) {
			if version.Digest == tool.Digest {
				break
			}
			if definition := o.definitions(version); isReordering(o.definitions(tool), definition) {
				reordered[version.Digest] = true
				return definition
			}
		}
		return nil
	})
	return &list{listing, listing.Hash(), reordered}
}

func isReordering(a, b []byte) bool {
	if len(a) == 0 || len(a) != len(b) {
		return false
	}
	_, differ := rule.FirstDifference(a, b)
	return !differ
}

// knownVersions returns, by name, the different tools that are listed or were so a moment ago.
func (o *observation) knownVersions() map[string][]*rule.Tool {
	var tools []*rule.Tool
	for _, l := range slices.Concat(o.served, o.lists()) {
		tools = append(append(tools, l.Tools...), l.Hidden...)
	}
	for _, found := range o.missing {
		tools = append(tools, found.tool)
	}
	tools = append(tools, o.policy.Known.Reviews.Bases()...)
	known := map[string][]*rule.Tool{}
	for _, tool := range tools {
		if !slices.ContainsFunc(known[tool.Name], func(other *rule.Tool) bool { return other.Digest == tool.Digest }) {
			known[tool.Name] = append(known[tool.Name], tool)
		}
	}
	return known
}

func (o *observation) noteFailure(r *replica, cause *failure.Error) {
	p := o.policy
	wasHealthy := r.polls.failures == 0 && o.ended.outageSince.IsZero() && !o.ended.lastSuccess.IsZero()
	r.polls.failures++
	r.silentSince = Earliest(r.silentSince, o.now)
	if wasHealthy && cause.MayBeStray() && (r.isURL() || cause.RetryAfter == 0) {
		r.polls.due = o.now.Add(max(quietRetry, cause.RetryAfter))
		return
	}
	wait := max(o.jitter(Backoff(r.polls.failures, p), o.now), cause.RetryAfter)
	if !r.isURL() && o.usesURL() && o.url.failure == nil {
		wait = o.jitter(p.Interval, o.now) // no pod is expected to answer
	}
	isNews := r.failure == nil
	r.polls.due, r.polls.priority = o.now.Add(wait), PriorityRetry
	r.failure, r.failingSince = cause, Earliest(r.failingSince, o.now)
	r.olderList = nil

	hasSibling := o.has(func(other *replica) bool {
		return other.pod.Revision == r.pod.Revision && other.counts() && other.answers()
	})
	if hasSibling && o.now.Sub(r.failingSince) >= evidence.Grace(p) {
		r.list = nil // from now on the sibling's list is used for it
	}
	if isNews && r.role == serving && !r.isURL() {
		o.listWitnesses()
	}
	o.fallBackToURL()
	o.noteMissing()
}

// listWitnesses lists other pods, to tell one pod's failure from an outage.
// Each that fails has two more listed, so an outage is found quickly.
func (o *observation) listWitnesses() {
	wanted := 2
	o.relist(func(r *replica) bool {
		isOld := o.now.Sub(r.polls.lastListed) > witnessAge
		isWitness := wanted > 0 && r.role == serving && r.answers() && !r.isOwed(o.policy) && isOld
		if isWitness {
			wanted--
		}
		return isWitness
	})
}
