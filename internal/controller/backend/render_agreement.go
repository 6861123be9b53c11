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
)

// Agreement is the reason and the message of the condition ReplicasAgree.
type Agreement struct{ Reason, Message string }

func (f *facts) agreement(p *policy.Policy, views []view, now time.Time) Agreement {
	if difference := f.difference(p, views, now); difference.Reason != "" {
		return difference
	}
	failing := f.find(func(r *replica) bool { return r.role == serving && r.failure != nil })
	switch {
	case f.usesURL() && f.hasService && failing != nil:
		return Agreement{v1alpha1.ReasonPodsUnreachable, "No pod answers at its own address, so the URL is checked, " +
			"and replicas cannot be told apart. " + failing.namedFailure().Message}
	case f.usesURL() && f.hasService:
		return Agreement{v1alpha1.ReasonPodsUnreachable, "The Service answers, but has no ready pod. " +
			"So the URL is checked, and replicas cannot be told apart."}
	case f.usesURL():
		return Agreement{v1alpha1.ReasonReplicasNotVisible, "The URL does not point to a Service with a selector " +
			"in this namespace, so its replicas cannot be checked one by one."}
	case failing != nil:
		return Agreement{v1alpha1.ReasonPodsUnreachable, "Not every ready pod can be listed. " +
			failing.namedFailure().Message}
	case f.unknownEndpoints > 0:
		return Agreement{v1alpha1.ReasonUnknownEndpoints, "The Service has ready addresses that do not belong to a " +
			"pod in this namespace, and they are not checked. Look for an EndpointSlice that was written by hand."}
	case len(views) > 1 &&
		slices.ContainsFunc(views, func(v view) bool { return f.cohorts[v.cohort].keepsVerdicts(now) }):
		return Agreement{v1alpha1.ReasonProbing, "A new revision is being probed."}
	}
	return Agreement{v1alpha1.ReasonAllAgree, "Every ready pod lists the same tools, with the same verdicts."}
}

// difference describes the first tool on which two replicas differ, a verdict before a list. It is zero if none does.
func (f *facts) difference(p *policy.Policy, views []view, now time.Time) (lists Agreement) {
	if len(views) < 2 {
		return lists
	}
	judge := func(v view) map[rule.Item]*policy.Tool {
		return judgeAlone(p, v.Facts(f.cohorts[v.cohort].ledger)).ByItem()
	}
	first := judge(views[0])
	for _, v := range views[1:] {
		other := judge(v)
		isUnfinished := f.cohorts[v.cohort].keepsVerdicts(now) || f.cohorts[views[0].cohort].keepsVerdicts(now)
		items := slices.AppendSeq(slices.Collect(maps.Keys(first)), maps.Keys(other))
		slices.SortFunc(items, rule.CompareItems)
		for _, item := range slices.Compact(items) {
			a, b := side{first[item], views[0].pod}, side{other[item], v.pod}
			if a.tool == nil || b.tool != nil && (!a.tool.Admitted || !a.tool.Sound() && b.tool.Admitted) {
				a, b = b, a
			}
			subject := item.Noun() + " " + item.Label
			one, another := a.name("one replica"), b.name("another")
			var message string
			switch {
			case b.tool == nil:
				message = fmt.Sprintf("The %s is listed by %s, and not by %s.", subject, one, another)
			case a.tool.Admitted && !b.tool.Admitted && (!isUnfinished || !b.tool.MerelyUnproven()):
				return Agreement{v1alpha1.ReasonVerdictsDiffer, fmt.Sprintf(
					"The %s passes on %s, and %s excludes it on %s.", subject, one,
					b.tool.Cause().Rule, another)}
			case a.tool.Sound() && b.tool.Admitted && !b.tool.Sound() && (!isUnfinished || !b.tool.AwaitsEvidence()):
				return Agreement{v1alpha1.ReasonVerdictsDiffer, fmt.Sprintf(
					"The %s passes on %s, and needs the guard for %s on %s.", subject, one,
					b.tool.GuardedFor().Rule, another)}
			case a.tool.Digest != b.tool.Digest && !a.isUnstable() && !b.isUnstable():
				message = fmt.Sprintf("The %s has one definition on %s, and a different one on %s.",
					subject, one, another)
			default:
				continue
			}
			lists = cmp.Or(lists, Agreement{v1alpha1.ReasonListsDiffer, message})
		}
	}
	return lists
}

type side struct {
	tool *policy.Tool
	pod  string
}

func (s side) isUnstable() bool { return s.tool.Has(rule.UnstableDefinition) }

func (s side) name(unnamed string) string {
	if s.pod == "" {
		return unnamed
	}
	return "pod " + s.pod
}
