package backend

import (
	"cmp"
	"crypto/sha256"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// facts are what has been seen of a backend. Only observe changes them.
type facts struct {
	id catalog.Backend
	// step counts the steps. It tells whether a check was planned before something happened, or after.
	step  int
	phase phase

	// request is the current one, and requestedAt is when it was first seen.
	request     policy.Request
	requestedAt time.Time
	// policies is the revision of the cluster policies, and governedSince is when it was first seen.
	policies      string
	governedSince time.Time
	// needsPolicyReview is true until the lists have been compared with changed cluster policies.
	needsPolicyReview bool

	// hasService is true if the URL names a Service whose pods can be known.
	hasService       bool
	unknownEndpoints int
	pods             []replica
	// noneReadySince is set while the Service has no ready pod.
	noneReadySince time.Time
	// allSilentSince is set while no replica answers, not even one that gets no traffic.
	allSilentSince time.Time
	// held has the revisions that the gate holds back. The time is set once none of their pods is left.
	held     map[string]time.Time
	url      replica
	sampling sampling

	cohorts map[string]cohort
	// stored is the ledger that is written to the cluster: that of the oldest cohort that gets traffic.
	// Storing all would rewrite the catalog for every rollout. It has the suspected runs of all cohorts.
	stored evidence.Ledger
	// restored holds, by name, what the status said of each revision before a restart.
	restored map[string]v1alpha1.RevisionStatus

	// served are the lists that last got traffic. After a restart, it is one list with the catalog's tools.
	served []*list
	// servedBy names the revisions on which the last good check rested.
	servedBy string
	missing  map[listed]absence
	// startup doubts the first list of this process, and split the lists of a revision whose pods differ.
	startup, split doubt

	ended progress
}

// phase says whether the facts are enough for a verdict.
type phase int

const (
	// checking is the phase while a listing, a first batch of probes or an evaluation is awaited.
	checking phase = iota
	// failed is the phase in which nothing answers.
	failed
	// complete is the only phase in which a tool can be admitted.
	complete
)

// progress is about the checks that have ended.
type progress struct {
	// request is that of the last check, and failure is how it failed, if it did.
	request policy.Request
	failure *failure.Error
	// beforeRestart is the request that an earlier process had served.
	beforeRestart policy.Request
	// hasListed is true once a listing has ended in this process, and priority is that of the last.
	hasListed bool
	priority  Priority

	lastListed, lastSuccess, lastProbe time.Time
	// outageSince is set once failures have been reported.
	outageSince time.Time
	// paused is true after an outage, a suspension or a restart, until the next good listing.
	paused bool
}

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
	// settling doubts that the list is whole, after the first listing and after one that has lost tools.
	settling doubt
	// downgrade doubts that the replica speaks only an older protocol.
	// Until it ends, olderList can only take tools away.
	downgrade doubt
	olderList *list

	polls    polls
	probedAt time.Time
	blame    blame
	rechecks rechecks
	// failure is set while listings fail, except after a single stray failure.
	failure *failure.Error
	// failingSince is set with failure, and while the pod is not running.
	failingSince time.Time
	// silentSince is like failingSince, but only an answer ends it, and no restart.
	silentSince time.Time
}

// polls is the record of one replica's listings.
type polls struct {
	// request and priority are those of the last listing that ended.
	request  policy.Request
	priority Priority
	// plannedIn is the step that planned that listing, or zero. askedIn is the last step that asked for another.
	plannedIn, askedIn int

	due, lastListed time.Time
	// failures and shortLists count those in a row. A list is short if it has no tool, or lacks a kind of content.
	failures, shortLists int
}

// list is a good listing, which all replicas that gave the same one share.
type list struct {
	*check.Listing
	hash [sha256.Size]byte
	// reordered holds the digests of the tools that were listed with their sets in another order.
	reordered map[string]bool
}

func (l *list) isSameAs(other *list) bool {
	if l == nil || other == nil {
		return false
	}
	sameHidden := slices.EqualFunc(l.Hidden, other.Hidden, func(a, b *rule.Tool) bool { return a.Digest == b.Digest })
	sameReference := l.HasReference == other.HasReference &&
		(l.ReferenceFailure == nil) == (other.ReferenceFailure == nil)
	sameServer := l.Server == other.Server && l.Credentials == other.Credentials && l.HasSkills == other.HasSkills
	sameGaps := slices.Equal(l.SkippedContent, other.SkippedContent) &&
		maps.EqualFunc(
			l.ContentFailures,
			other.ContentFailures,
			func(a, b *failure.Error) bool { return a.Reason == b.Reason },
		)
	return l.hash == other.hash && sameServer && sameHidden && sameReference && sameGaps
}

func (r *replica) isURL() bool { return r.target.ID == "" }

// counts reports whether the replica's list is part of the verdict.
func (r *replica) counts() bool { return r.role == serving || r.role == leaving }

func (r *replica) isChecked() bool { return r.role == serving || r.role == candidate }

// isOwed reports whether the replica must be listed at once.
// A listing that was under way when it was asked does not do.
func (r *replica) isOwed(p *policy.Policy) bool {
	return r.polls.plannedIn == 0 || r.polls.request != p.Request || r.polls.plannedIn < r.polls.askedIn
}

// isPending reports whether what is known of the replica may be out of date.
func (r *replica) isPending(p *policy.Policy) bool {
	isRetrying := r.polls.failures > 0 && r.failure == nil
	return r.isOwed(p) || isRetrying || r.olderList != nil
}

// answers reports whether the replica's last listing gave its list.
func (r *replica) answers() bool {
	return r.isChecked() && r.list != nil && r.polls.plannedIn > 0 && r.polls.failures == 0 && r.olderList == nil
}

// replicas yields the pods, the oldest first, and then the URL, unless they are unused.
func (f *facts) replicas() iter.Seq[*replica] {
	return func(yield func(*replica) bool) {
		for i := range f.pods {
			if f.pods[i].role != unused && !yield(&f.pods[i]) {
				return
			}
		}
		if f.url.role != unused {
			yield(&f.url)
		}
	}
}

// find returns the first replica that matches, or nil.
func (f *facts) find(matches func(*replica) bool) *replica {
	for r := range f.replicas() {
		if matches(r) {
			return r
		}
	}
	return nil
}

func (f *facts) has(matches func(*replica) bool) bool { return f.find(matches) != nil }

func (f *facts) awaitsListings(p *policy.Policy) bool {
	return f.has(func(r *replica) bool { return r.role == serving && r.isPending(p) })
}

func (f *facts) isAnswering() bool {
	return f.has(func(r *replica) bool { return r.role == serving && r.list != nil && r.failure == nil })
}

// usesURL reports whether the verdict rests on the URL, and not on pods.
func (f *facts) usesURL() bool { return f.url.role == serving && f.url.list != nil }

// nearest returns the replica if it has a list, or else a pod of its revision that has one, or nil.
func (f *facts) nearest(r *replica) *replica {
	if r.list != nil {
		return r
	}
	return f.find(func(other *replica) bool { return other.list != nil && other.pod.Revision == r.pod.Revision })
}

// lastVersion returns the protocol that a replica is believed to speak, or "".
func (f *facts) lastVersion(r *replica) string {
	if known := f.nearest(r); known != nil {
		return known.list.Server.ProtocolVersion
	}
	if len(f.served) > 0 {
		return f.served[0].Server.ProtocolVersion
	}
	return ""
}

// lists returns each list once, whether or not it counts.
func (f *facts) lists() []*list {
	all := slices.Concat(f.sampling.others, f.sampling.foundLists())
	for r := range f.replicas() {
		for _, l := range []*list{r.list, r.olderList} {
			if l != nil && !slices.Contains(all, l) {
				all = append(all, l)
			}
		}
	}
	return all
}

// view is one of the different lists that count, with the pod that gave it and is most to blame.
type view struct {
	*list
	pod, cohort string
}

// views returns the lists that the verdict rests on, the oldest pod's first.
func (f *facts) views() []view {
	var views []view
	if f.usesURL() {
		for _, l := range f.listsBehindURL() {
			views = append(views, view{list: l, cohort: f.url.cohort})
		}
		return views
	}
	var blames []blame
	for _, r := range f.pods {
		if !r.counts() || r.list == nil {
			continue
		}
		i := slices.IndexFunc(views, func(v view) bool { return v.list == r.list && v.cohort == r.cohort })
		if i < 0 {
			views = append(views, view{r.list, r.pod.Name, r.cohort})
			blames = append(blames, r.blame)
		} else if r.blame.outweighs(blames[i]) {
			views[i].pod, blames[i] = r.pod.Name, r.blame
		}
	}
	for i, b := range blames {
		if len(b.suspected) > 0 && len(b.failed) == 0 {
			views[i].pod = cmp.Or(f.failedPodThatIsDown(views[i].cohort), views[i].pod)
		}
	}
	return views
}

// failedPodThatIsDown returns the pod for whose fault a cohort's other pods are suspected, or "".
func (f *facts) failedPodThatIsDown(cohort string) string {
	for _, r := range slices.Backward(f.pods) {
		if r.list == nil && len(r.blame.failed) > 0 && r.pod.Revision == f.cohorts[cohort].ledger.PodRevision() {
			return r.pod.Name
		}
	}
	return ""
}

// provisionalViews returns the lists that are not believed yet. They can take tools away, and admit none.
func (f *facts) provisionalViews() (views []view) {
	if found := f.sampling.found; len(found) > 0 { // each earlier sample has had its step
		views = append(views, view{list: found[len(found)-1].list})
	}
	for r := range f.replicas() {
		if r.olderList != nil && r.counts() {
			views = append(views, view{list: r.olderList, pod: r.pod.Name})
		}
	}
	return views
}

// unreachableRevisions returns the oldest pod of each revision that gets traffic, and of which no pod answers.
func (f *facts) unreachableRevisions() []*replica {
	if f.usesURL() {
		return nil
	}
	isCovered := map[string]bool{}
	for _, r := range f.pods {
		if r.counts() && r.list != nil && r.failure == nil {
			isCovered[r.pod.Revision] = true
		}
	}
	var found []*replica
	for i, r := range f.pods {
		if r.role == serving && !isCovered[r.pod.Revision] {
			found = append(found, &f.pods[i])
			isCovered[r.pod.Revision] = true
		}
	}
	return found
}

func (f *facts) servingRevisions() string {
	var revisions []string
	for _, r := range f.pods {
		if r.counts() {
			revisions = append(revisions, r.pod.Revision)
		}
	}
	slices.Sort(revisions)
	return strings.Join(slices.Compact(revisions), " ")
}

func referenceFailure(views []view) *failure.Error {
	for _, v := range views {
		if v.ReferenceFailure != nil {
			return v.ReferenceFailure
		}
	}
	return nil
}
