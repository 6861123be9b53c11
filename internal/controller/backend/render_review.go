package backend

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// maxUnreported bounds the changes that wait while the status cannot be written.
const maxUnreported = 10_000

// renderReview brings the review record up to date. It reads the record only if it may have to change it.
func (r *rendering) renderReview(previous *store.Catalog, last verdicts) {
	r.recordApprovals()
	next, stamp := r.Wanted.Catalog, metav1.NewTime(r.now).Rfc3339Copy()
	var changes []v1alpha1.ToolChange
	if previous != nil && previous != next {
		changes = policy.Changes(&previous.Verdict, next.Verdict, stamp)
		r.classify(changes, previous.Verdict, next.Verdict)
	}
	// Tools that await their first probe are no news. What the server changed since a backup belongs in the history.
	isFirstCheck := last.firstSuccess.IsZero()
	if isFirstCheck {
		changes = slices.DeleteFunc(changes, func(c v1alpha1.ToolChange) bool {
			return c.Change != v1alpha1.ToolChanged && c.Change != v1alpha1.ToolRemoved
		})
	}
	var fresh, recorded []v1alpha1.ToolChange
	if len(changes) > 0 {
		fresh, recorded = r.readRecord().Split(changes)
		published := review.Publication{Previous: previous, Next: next, Changes: fresh, Definitions: r.definitions}
		*r.record = r.record.WithHistory(published)
	}

	// A definition for which there was no room gets its turn at a later listing.
	holdsTools := slices.ContainsFunc(next.Verdict.Tools, func(t policy.Tool) bool { return t.AwaitsApproval() })
	if len(changes) > 0 || holdsTools && (r.hasListing || previous != next) {
		r.readRecord()
		*r.record = r.record.After(review.Step{
			ApprovalRequired: r.policy.RequiresApproval(),
			Previous:         last.Verdict, Next: next.Verdict, Definitions: r.definitions,
		})
	}
	if isFirstCheck {
		fresh, recorded = nil, nil
	}
	if isFirstCheck && !r.verdicts.firstSuccess.IsZero() {
		fresh, recorded = r.readRecord().Split(policy.Changes(nil, next.Verdict, stamp))
	}
	if len(fresh) > 0 {
		*r.record = r.record.With(fresh)
	}
	r.report(slices.Concat(recorded, fresh))
	r.recordSpare()
	r.recordPods()
	if r.record != nil && !r.record.Equal(r.archive.Record()) {
		r.Review = new(r.record.Payload())
	}
}

// classify names the classes of each changed definition, if the old one is at hand.
func (r *rendering) classify(changes []v1alpha1.ToolChange, previous, next policy.Verdict) {
	before, after := sync.OnceValue(previous.Judged), sync.OnceValue(next.Judged)
	for i, entry := range changes {
		if entry.Change != v1alpha1.ToolChanged {
			continue
		}
		item := rule.ItemLabelled(entry.Name)
		old, current := r.definitions(&before()[item].Tool), r.definitions(&after()[item].Tool)
		if old != nil && current != nil {
			changes[i].Classes = change.NameClasses(change.Compare(old, current))
		}
	}
}

func (r *rendering) readRecord() review.Record {
	if r.record == nil {
		r.record = new(r.archive.Record())
	}
	return *r.record
}

// recordApprovals puts the digests that an edit added or withdrew in the history.
// The first step of a process has nothing to compare, so a new backend or a restart writes nothing.
func (r *rendering) recordApprovals() {
	p, previous := r.policy, r.Wanted.approvals
	next := review.Approvals{Generation: p.Revision.Generation, Digests: p.Approval.Digests, ApprovedBy: p.ApprovedBy}
	if previous != nil && previous.Differ(next) {
		record := r.readRecord().WithApprovals(*previous, next, metav1.NewTime(r.now).Rfc3339Copy())
		r.record = &record
	}
	r.Wanted.approvals = &next
}

// recordSpare keeps what a person must read in order to let a gated pod in. It also keeps the excluded tools whose
// order varies, or a restart would take their next order for a change.
func (r *rendering) recordSpare() {
	var tools []*rule.Tool
	for _, gated := range r.Report.GatedTools {
		if gated.Has(rule.NotApproved) {
			tools = append(tools, &gated.Tool.Tool)
		}
	}
	lists := r.facts.lists()
	for i := range r.verdicts.Tools {
		tool := &r.verdicts.Tools[i]
		if tool.Admitted || tool.Has(rule.NotApproved) {
			continue // the catalog or the record has it already
		}
		isReordered := slices.ContainsFunc(lists, func(l *list) bool { return l.reordered[tool.Digest] })
		if isReordered || r.Wanted.spareDigests.Has(tool.Digest) {
			tools = append(tools, &tool.Tool)
		}
	}
	digests := sets.New[string]()
	for _, tool := range tools {
		digests.Insert(tool.Digest)
	}
	mayHaveMore := len(tools) > 0 && r.hasListing
	if r.Report.HasReplicas && (mayHaveMore || !digests.Equal(r.Wanted.spareDigests)) {
		r.record = new(r.readRecord().WithSpare(tools, r.definitions))
		r.Wanted.spareDigests = digests
	}
}

// recordPods keeps what speaks against pods and revisions, since no new check may be able to show it again.
func (r *rendering) recordPods() {
	pods := review.Pods{Groups: r.podGroups(), Held: r.heldRevisions(), Unlisted: r.unlistedByHeldPods()}
	if !reflect.DeepEqual(pods, r.Wanted.pods) {
		r.readRecord()
		r.record.Pods, r.Wanted.pods = pods, pods
	}
}

// unlistedByHeldPods keeps what the record has until a held pod has been listed again, as after a restart.
func (r *rendering) unlistedByHeldPods() []rule.Item {
	for _, gate := range r.verdicts.gates {
		if len(gate.lost) > 0 {
			return gate.unlisted[:min(len(gate.unlisted), maxUnlisted)]
		}
	}
	if len(r.heldRevisions()) > 0 {
		return r.Wanted.pods.Unlisted
	}
	return nil
}

// maxUnlisted keeps the record within its ConfigMap.
const maxUnlisted = 1000

// podGroups has the held pods even without blame, since the revision of a pod that is down cannot be seen.
func (r *rendering) podGroups() (groups []review.PodGroup) {
	var blames []blame
	for _, pod := range r.facts.pods {
		if !pod.pod.Held && len(pod.blame.suspected) == 0 {
			continue
		}
		group := review.PodGroup{Revision: pod.pod.Revision, FailedAs: pod.blame.failedAs}
		if !pod.blame.failedAt.IsZero() {
			group.FailedAt = pod.blame.failedAt.Unix()
		}
		if pod.list == nil && !pod.silentSince.IsZero() {
			group.SilentSince = pod.silentSince.Unix()
		}
		i := 0
		for ; i < len(groups); i++ {
			isAlike := groups[i].Revision == group.Revision && groups[i].SilentSince == group.SilentSince
			if isAlike && blames[i].equals(pod.blame) {
				break
			}
		}
		if i == len(groups) {
			if len(pod.blame.suspected) > 0 {
				group.Suspected = pod.blame.suspected
				group.Failed = slices.SortedFunc(maps.Keys(pod.blame.failed), rule.CompareItems)
			}
			groups, blames = append(groups, group), append(blames, pod.blame)
		}
		groups[i].UIDs = append(groups[i].UIDs, pod.pod.UID)
	}
	return groups
}

// heldRevisions returns nil if there is none, as a record that is read back has it.
func (r *rendering) heldRevisions() map[string][]review.HeldTool {
	held := map[string][]review.HeldTool{}
	for revision, tools := range r.verdicts.heldFor {
		if len(tools) > 0 || r.facts.wasHeld(revision) {
			held[revision] = []review.HeldTool{}
		}
		for _, tool := range tools {
			entry := review.HeldTool{Name: tool.Name, Digest: tool.Digest, Rule: tool.Cause().Rule}
			held[revision] = append(held[revision], entry)
		}
	}
	if len(held) == 0 {
		return nil
	}
	return held
}

// report adds changes, the oldest first, to the status and the news.
func (s *State) report(changes []v1alpha1.ToolChange) {
	if len(changes) == 0 {
		return
	}
	newest := slices.Clone(changes[:min(len(changes), v1alpha1.MaxRecentChanges)])
	slices.Reverse(newest)
	recent := slices.Concat(newest, s.Report.RecentChanges)
	s.Report.RecentChanges = recent[:min(len(recent), v1alpha1.MaxRecentChanges)]
	s.News.Changes = slices.Concat(s.News.Changes[max(0, len(s.News.Changes)-maxUnreported):], changes)
}
