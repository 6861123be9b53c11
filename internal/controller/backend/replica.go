package backend

import (
	"crypto/sha256"
	"iter"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// replica is something that can be listed: one pod, or the URL.
type replica struct {
	pod    Pod
	target Target
	role   role
	// leavesAt is when a pod that no longer gets traffic stops counting.
	leavesAt time.Time

	// list is the last good one, if any, and cohort names the ledger that has observed it.
	list   *list
	cohort string
	polls  polls
	// firstListed is when it first answered, since it started.
	firstListed time.Time
	// failure is set while listings fail, except after a single stray failure.
	failure      *failure.Error
	failingSince time.Time
	// olderAt is when it may be believed to speak only an older protocol. It is zero unless that is in doubt.
	olderAt time.Time
	gate    *Gate
}

// list is a good listing, which all replicas that gave the same one share.
type list struct {
	*check.Listing
	content contentHash
}

type contentHash = [sha256.Size]byte

func (l *list) isSameAs(other *list) bool {
	if l == nil || other == nil {
		return false
	}
	sameHidden := slices.EqualFunc(l.Hidden, other.Hidden, func(a, b *rule.Tool) bool { return a.Digest == b.Digest })
	sameReference := l.HasReference == other.HasReference && (l.ReferenceFailure == nil) == (other.ReferenceFailure == nil)
	return l.content == other.content && l.Server == other.Server && l.Credentials == other.Credentials && sameHidden && sameReference
}

func (r *replica) isURL() bool { return r.target.ID == "" }

// affectsVerdict reports whether the replica's list is part of the verdict.
func (r *replica) affectsVerdict() bool { return r.role == serving || r.role == leaving }

func (r *replica) isChecked() bool { return r.role == serving || r.role == candidate }

// isPending reports whether a listing is owed, so that what is known of the replica may be out of date.
func (r *replica) isPending(p *policy.Policy) bool {
	isRetrying := r.polls.failures > 0 && r.failure == nil
	return r.polls.isOwed(p) || isRetrying || !r.olderAt.IsZero()
}

// answers reports whether the replica's last listing gave its list.
func (r *replica) answers() bool {
	return r.isChecked() && r.list != nil && r.polls.hasRun && r.polls.failures == 0 && r.olderAt.IsZero()
}

// replicas yields the pods, the oldest first, and then the URL if it is in use.
func (s *State) replicas() iter.Seq[*replica] {
	return func(yield func(*replica) bool) {
		for i := range s.pods {
			if !yield(&s.pods[i]) {
				return
			}
		}
		if s.url.role != unused {
			yield(&s.url)
		}
	}
}

// find returns the first replica that matches, or nil.
func (s *State) find(matches func(*replica) bool) *replica {
	for r := range s.replicas() {
		if matches(r) {
			return r
		}
	}
	return nil
}

func (s *State) awaitsListings(p *policy.Policy) bool {
	return s.find(func(r *replica) bool { return r.role == serving && r.isPending(p) }) != nil
}

// usesURL reports whether the verdict rests on the URL, and not on pods.
func (s *State) usesURL() bool { return s.url.role == serving && s.url.list != nil }

// nearest returns the replica if it has a list, or else a pod of its revision that has one, or nil.
func (s *State) nearest(r *replica) *replica {
	if r.list != nil {
		return r
	}
	return s.find(func(other *replica) bool { return other.list != nil && other.pod.Revision == r.pod.Revision })
}

// relist asks for a listing of each replica that matches.
func (s *State) relist(matches func(*replica) bool) {
	for r := range s.replicas() {
		if r.isChecked() && matches(r) {
			r.polls.again = true
		}
	}
}

// view is one of the different lists that count, with the oldest pod that gave it.
type view struct {
	*list
	pod, cohort string
}

// views returns the lists that the verdict rests on, the oldest pod's first.
func (s *State) views() []view {
	var views []view
	if s.usesURL() {
		for _, l := range s.balancer.listsBeside(s.url.list) {
			views = append(views, view{list: l})
		}
		return views
	}
	for _, r := range s.pods {
		isNew := !slices.ContainsFunc(views, func(v view) bool { return v.list == r.list && v.cohort == r.cohort })
		if r.affectsVerdict() && r.list != nil && isNew {
			views = append(views, view{r.list, r.pod.Name, r.cohort})
		}
	}
	return views
}

// unreachableRevisions returns the oldest pod of each revision that gets traffic, and of which no pod has answered its last listing.
func (s *State) unreachableRevisions() []*replica {
	if s.usesURL() {
		return nil
	}
	isCovered := map[string]bool{}
	for _, r := range s.pods {
		isCovered[r.pod.Revision] = isCovered[r.pod.Revision] || r.affectsVerdict() && r.list != nil && r.failure == nil
	}
	var found []*replica
	for i, r := range s.pods {
		if r.role == serving && !isCovered[r.pod.Revision] {
			found, isCovered[r.pod.Revision] = append(found, &s.pods[i]), true
		}
	}
	return found
}
