package backend

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Agreement is the reason and the message of the condition ReplicasAgree.
type Agreement struct{ Reason, Message string }

func (s *State) agreement(p *policy.Policy, views []view, now time.Time) Agreement {
	if a, differ := s.difference(p, views, now); differ {
		return a
	}
	failing := s.find(func(r *replica) bool { return r.role == serving && r.failure != nil })
	switch {
	case s.balancer.lacksReplica():
		return Agreement{v1alpha1.ReasonListsDiffer, "The replicas behind the URL listed different tools before the manager restarted. The manager keeps listing the URL until it has seen them again."}
	case s.usesURL() && s.hasService && failing != nil:
		return Agreement{v1alpha1.ReasonPodsUnreachable, "No pod answers at its own address, so the URL is checked, and replicas cannot be told apart. " + failing.namedFailure().Message}
	case s.usesURL() && s.hasService:
		return Agreement{v1alpha1.ReasonPodsUnreachable, "The Service answers, but has no ready pod. So the URL is checked, and replicas cannot be told apart."}
	case s.usesURL():
		return Agreement{v1alpha1.ReasonReplicasNotVisible, "The URL does not point to a Service with a selector in this namespace, so its replicas cannot be checked one by one."}
	case failing != nil:
		return Agreement{v1alpha1.ReasonPodsUnreachable, "Not every ready pod can be listed. " + failing.namedFailure().Message}
	case s.unknownEndpoints > 0:
		return Agreement{v1alpha1.ReasonUnknownEndpoints, "The Service has ready addresses that do not belong to a pod in this namespace, and they are not checked. Look for an EndpointSlice that was written by hand."}
	case len(views) > 1 && slices.ContainsFunc(views, func(v view) bool { return s.cohorts[v.cohort].isBridged(now) }):
		return Agreement{v1alpha1.ReasonProbing, "A new revision is being probed."}
	}
	return Agreement{v1alpha1.ReasonAllAgree, "Every ready pod lists the same tools, with the same verdicts."}
}

// difference describes the first tool on which two replicas differ, a verdict before a list.
func (s *State) difference(p *policy.Policy, views []view, now time.Time) (Agreement, bool) {
	if len(views) < 2 {
		return Agreement{}, false
	}
	judge := func(v view) map[string]*policy.Tool {
		return policy.Decide(p, policy.Observation{Endpoints: []policy.Endpoint{v.Facts(s.cohorts[v.cohort].ledger)}}).ByLabel()
	}
	first := judge(views[0])
	var lists Agreement
	for _, v := range views[1:] {
		other := judge(v)
		isBridged := s.cohorts[v.cohort].isBridged(now) || s.cohorts[views[0].cohort].isBridged(now)
		labels := slices.Concat(slices.Collect(maps.Keys(first)), slices.Collect(maps.Keys(other)))
		for _, label := range slices.Compact(slices.Sorted(slices.Values(labels))) {
			a, b := side{first[label], views[0].pod}, side{other[label], v.pod}
			if a.tool == nil || b.tool != nil && !a.tool.Admitted {
				a, b = b, a
			}
			switch {
			case b.tool == nil:
				lists = cmp.Or(lists, Agreement{v1alpha1.ReasonListsDiffer, fmt.Sprintf("The tool %s is listed by %s, and not by %s.", label, a.name("one replica"), b.name("another"))})
			case a.tool.Admitted && !b.tool.Admitted && (!isBridged || !b.tool.MerelyUnproven()):
				return Agreement{v1alpha1.ReasonVerdictsDiffer, fmt.Sprintf("The tool %s passes on %s, and %s excludes it on %s.",
					label, a.name("one replica"), b.tool.Cause().Rule, b.name("another"))}, true
			case a.tool.Digest != b.tool.Digest:
				lists = cmp.Or(lists, Agreement{v1alpha1.ReasonListsDiffer, fmt.Sprintf("The tool %s has one definition on %s, and a different one on %s.", label, a.name("one replica"), b.name("another"))})
			}
		}
	}
	return lists, lists.Reason != ""
}

type side struct {
	tool *policy.Tool
	pod  string
}

func (s side) name(unnamed string) string {
	if s.pod == "" {
		return unnamed
	}
	return "pod " + s.pod
}

// reportReplicas waits until no listing is owed, so that fifty new pods cost a few writes of the status and not fifty.
func (s *State) reportReplicas(p *policy.Policy, now time.Time) {
	// After a restart, the stored status knows more of a held pod until that has been checked again.
	awaitsGates := !s.Report.HasReplicas && s.find(func(r *replica) bool { return r.role == candidate && r.pod.Gated && r.gate == nil }) != nil
	if !p.Suspend && (s.Report.Request != p.Request || s.awaitsListings(p) || awaitsGates) {
		return
	}
	s.Report.Replicas, s.Report.GatedTools = s.countReplicas(now), s.gatedTools()
	s.Report.HasReplicas = true
	s.keepGatedDefinitions()
}

func (s *State) countReplicas(now time.Time) *v1alpha1.ReplicasStatus {
	contents := map[contentHash]bool{}
	for _, v := range s.views() {
		contents[v.content] = true
	}
	if !s.hasService && len(contents) < 2 && !s.balancer.lacksReplica() {
		return nil
	}
	counts := &v1alpha1.ReplicasStatus{CheckedBy: v1alpha1.CheckedByPods, Lists: int32(len(contents))} //nolint:gosec // one for each pod at most
	if !s.hasService || s.usesURL() && s.url.failure == nil {
		counts.CheckedBy = v1alpha1.CheckedByURL
	}
	for _, r := range s.pods {
		whyHeld := r.gate.whyHeld(now)
		isHeld := whyHeld != ""
		if !r.pod.Ready && !isHeld {
			continue
		}
		i := slices.IndexFunc(counts.Revisions, func(known v1alpha1.RevisionStatus) bool { return known.Name == r.pod.Revision })
		if i < 0 {
			i = len(counts.Revisions)
			counts.Revisions = append(counts.Revisions, v1alpha1.RevisionStatus{Name: r.pod.Revision, Pod: r.pod.Name})
		}
		revision := &counts.Revisions[i]
		if isHeld {
			counts.Gated++
			revision.Gated++
			revision.Message = cmp.Or(revision.Message, safetext.Line(whyHeld, 2*rule.MaxMessageBytes))
			continue
		}
		counts.Ready++
		revision.Ready++
		if r.answers() {
			counts.Listed++
		}
	}
	counts.Revisions = counts.Revisions[:min(len(counts.Revisions), v1alpha1.MaxRevisions)]
	return counts
}
