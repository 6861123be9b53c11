package backend

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Stored is what the cluster holds of a backend.
type Stored struct {
	Status v1alpha1.MCPBackendStatus
	// Catalog matches the digest in the status. If the status has no digest, it matches only its own.
	Catalog *store.Catalog
	// Tampered is true if there was, or should have been, a catalog that is neither.
	Tampered bool
	Record   review.Record
}

// Recovery is what became of a catalog that was not found as the operator had left it.
type Recovery int

// The recoveries.
const (
	Adopted Recovery = iota + 1
	Emptied
	// Distrusted is a catalog that would have been adopted, but for an enforced MCPPolicy.
	Distrusted
)

// Restore returns the state to start from. It is the only reader of what earlier processes have stored.
func Restore(id catalog.Backend, stored Stored) State {
	status, c := stored.Status, stored.Catalog
	s := State{facts: restoreFacts(id, stored), verdicts: restoreVerdicts(stored)}
	s.Wanted.Catalog = c
	recalled := s.verdicts.Verdict
	if s.verdicts.unconfirmed {
		recalled.ApprovedAs = nil // it could be forged
	}
	s.approval.reviews = policy.RecallReviews(recalled)
	s.Wanted.spareDigests = sets.KeySet(stored.Record.Spare)
	s.restorePods(stored.Record.Pods)
	s.Report.HandledRequestedAt, s.Report.RecentChanges = status.LastHandledRequestedAt, status.RecentChanges
	s.Report.Probe = s.facts.stored.Status()
	s.Report.Server.ProtocolVersion = status.ProtocolVersion
	if status.Server != nil {
		s.Report.Server.Info = wire.Implementation(*status.Server)
	}
	switch {
	case s.verdicts.unconfirmed:
		s.News.Recovery = Adopted
	case stored.Tampered:
		s.News.Recovery = Emptied
	case c != nil:
		if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); v1alpha1.IsPublished(ready) {
			s.Report.Settled = policy.Revision{Generation: ready.ObservedGeneration}
		}
		// The last manager has stopped between the catalog and the status.
		if c.Digest != string(status.Catalog.Digest) && status.FirstSuccessTime != nil {
			s.report(stored.Record.Unreported(status.RecentChanges))
		}
	}
	return s
}

func restoreFacts(id catalog.Backend, stored Stored) facts {
	status := stored.Status
	f := facts{id: id, restored: map[string]v1alpha1.RevisionStatus{}}
	f.ended = progress{
		paused: true, lastSuccess: timeOf(status.LastSuccessTime), lastProbe: timeOf(status.LastProbeTime),
	}
	f.ended.lastListed = f.ended.lastSuccess
	f.ended.beforeRestart.Revision.Generation = max(status.ObservedGeneration, 0)
	f.ended.beforeRestart.RequestedAt = status.LastHandledRequestedAt
	reachable := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReachable)
	if reachable != nil && reachable.Status == metav1.ConditionFalse {
		f.ended.outageSince = reachable.LastTransitionTime.Time
		f.allSilentSince = f.ended.outageSince
	}
	if replicas := status.Replicas; replicas != nil {
		for _, revision := range replicas.Revisions {
			f.restored[revision.Name] = revision
		}
		if replicas.CheckedBy == v1alpha1.CheckedByURL {
			f.sampling.count = int(replicas.Lists)
		}
	}

	var memory evidence.Memory
	if c := stored.Catalog; c != nil {
		memory = c.Memory
		served := &check.Listing{Tools: toolsOf(c.Verdict.Tools), Hidden: toolsOf(c.Verdict.Hidden)}
		served.Server.ProtocolVersion = status.ProtocolVersion
		if status.Replicas == nil &&
			slices.ContainsFunc(c.Verdict.Tools, func(t policy.Tool) bool { return t.Waiting() }) {
			f.sampling.count = 2 // the lost status may have counted replicas, for which the tool waits
		}
		if len(memory.Outcomes) > 0 {
			served.Server.ProtocolVersion = cmp.Or(status.ProtocolVersion, wire.ModernVersion) // no other is probed
		}
		f.served = []*list{{Listing: served, hash: served.Hash()}}
	}
	if runs := memory.SuspectedRuns; runs != nil {
		for _, name := range runs.Probed {
			f.restored[name] = v1alpha1.RevisionStatus{Probed: true, ProbedPod: f.restored[name].ProbedPod}
		}
	}
	if stored.Catalog == nil || status.Catalog == nil {
		status.Probe.RoundStartTime = nil // so that all is probed again
	}
	// The evidence in a catalog that is ahead of the status may be about another revision than the status names.
	isAhead := stored.Catalog != nil && status.Catalog != nil && stored.Catalog.Digest != string(status.Catalog.Digest)
	if isAhead && status.Probe.Revision != "" {
		status.Probe.Revision = "unknown"
	}
	f.stored = evidence.Restore(memory, status.Probe)
	return f
}

func toolsOf(judged []policy.Tool) []*rule.Tool {
	tools := make([]*rule.Tool, len(judged))
	for i := range judged {
		tools[i] = &judged[i].Tool
	}
	return tools
}

func restoreVerdicts(stored Stored) verdicts {
	status := stored.Status
	if stored.Catalog == nil {
		return verdicts{recovering: stored.Tampered}
	}
	v := verdicts{Verdict: stored.Catalog.Verdict, exists: true, unconfirmed: status.Catalog == nil}
	if !v.unconfirmed {
		v.firstSuccess = timeOf(status.FirstSuccessTime)
		v.recovering = status.FirstSuccessTime == nil && status.LastSuccessTime != nil
	}
	return v
}

// restorePods leaves out what the operator cannot have written, since others can edit the record.
func (s *State) restorePods(stored review.Pods) {
	s.Wanted.pods = stored
	for _, group := range stored.Groups {
		r := replica{pod: Pod{Revision: group.Revision}, blame: restoreBlame(group)}
		r.rechecks.lastAt = s.facts.ended.lastProbe
		if group.SilentSince != 0 {
			r.silentSince = time.Unix(group.SilentSince, 0)
		}
		for _, r.pod.UID = range group.UIDs {
			s.facts.pods = append(s.facts.pods, r)
		}
	}
	s.facts.held, s.verdicts.heldFor = map[string]time.Time{}, map[string][]policy.Tool{}
	for revision, tools := range stored.Held {
		s.facts.held[revision] = time.Time{}
		for _, held := range tools {
			if rule.Named(held.Rule) == nil || !canonical.IsDigest(held.Digest) {
				continue
			}
			finding := rule.Named(held.Rule).
				At("", "This was found on a pod of the revision before the manager restarted.")
			finding.Action = rule.Exclude
			tool := rule.Tool{Name: held.Name, Digest: held.Digest, Findings: []rule.Finding{finding}}
			s.verdicts.heldFor[revision] = append(s.verdicts.heldFor[revision], policy.Tool{Tool: tool})
		}
	}
}

func restoreBlame(group review.PodGroup) blame {
	b := blame{suspected: map[rule.Item][]string{}, failedAs: group.FailedAs}
	if group.FailedAt != 0 {
		b.failedAt = time.Unix(group.FailedAt, 0)
	}
	for item, rules := range group.Suspected {
		if len(rules) > 0 && !slices.ContainsFunc(rules, func(name string) bool { return !evidence.IsFailure(name) }) {
			b.suspected[item] = rules
		}
	}
	b.failed = sets.New(group.Failed...).Intersection(sets.KeySet(b.suspected))
	return b
}

// distrusted starts afresh, since the backend's author could have forged an unconfirmed catalog and its evidence.
func (s *State) distrusted() State {
	fresh := Restore(s.facts.id, Stored{Tampered: true, Record: review.Record{Pods: s.Wanted.pods}})
	fresh.News.Recovery = Distrusted
	fresh.Report.HandledRequestedAt, fresh.Report.RecentChanges = s.Report.HandledRequestedAt, s.Report.RecentChanges
	fresh.Wanted.spareDigests = s.Wanted.spareDigests
	fresh.facts.step = s.facts.step
	fresh.facts.stored = evidence.Ledger{}.WithSuspectedRunsOf(s.facts.stored)
	fresh.Report.Probe = fresh.facts.stored.Status()
	return fresh
}

func timeOf(at *metav1.Time) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.Time
}
