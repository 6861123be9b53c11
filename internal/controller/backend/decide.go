package backend

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// decision is a verdict, and what policy.Combined says of it.
type decision struct {
	policy.Verdict
	waiting map[string]bool
	recalls bool
}

func (s *State) inForce() policy.Verdict {
	if s.Wanted.Catalog == nil {
		return policy.Verdict{}
	}
	return s.Wanted.Catalog.Verdict
}

// decide judges the lists that count and their evidence, and the tools whose loss is not yet confirmed.
func (s *State) decide(p *policy.Policy, views []view, now time.Time) decision {
	var replicas []policy.Replica
	for _, v := range views {
		c := s.cohorts[v.cohort]
		replicas = append(replicas, policy.Replica{Endpoint: v.Facts(c.ledger), Pod: v.pod, Unfinished: c.isBridged(now)})
	}
	caution := policy.Caution{NewTools: s.balancer.lacksReplica() || s.absences.anyByRollout(), Exclusions: map[string]bool{}}
	isSomeListUnknown := s.balancer.lacksReplica()
	for _, r := range s.unreachableRevisions() {
		isLasting := r.failure != nil && (now.Sub(r.failingSince) >= evidence.Grace(p) || len(s.inForce().Tools) == 0)
		if isLasting {
			replicas = append(replicas, unverifiable(r, cmp.Or(r.list, views[0].list)))
		}
		if s.nearest(r) == nil {
			isSomeListUnknown, caution.NewTools = true, caution.NewTools || !isLasting
		}
	}
	for _, tool := range s.inForce().Tools {
		// The cause may lie with a pod that cannot be heard, or that has only just stopped listing the tool.
		_, wasDropped := s.dropped[tool.Name]
		isStillRefused := (tool.Held() || tool.Denied()) && p.Refuses(&tool.Tool)
		if (isSomeListUnknown || wasDropped) && (tool.Faulty() || isStillRefused) {
			caution.Exclusions[tool.Label()] = true
		}
	}

	combined := policy.Combine(p, s.inForce(), replicas, caution)
	if vanished, ok := s.vanished(views); ok {
		combined.Endpoints = append(combined.Endpoints, vanished)
	}
	return decision{policy.Decide(p, combined.Observation), combined.Waiting, combined.Recalls}
}

// unverifiable returns the facts to assume for a revision that gets traffic and cannot be listed. It is taken to serve its last list, or else that of another.
func unverifiable(r *replica, like *list) policy.Replica {
	facts := policy.Endpoint{Tools: like.StaticFacts().Tools}
	for i, tool := range facts.Tools {
		if len(tool.Headers) > 0 {
			finding := rule.HeaderUnverified.At(tool.Headers[0].Pointer(), "The pod gets traffic, but no pod of its revision can be listed (%s).", r.failure.Reason)
			facts.Tools[i].Enforcement = slices.Repeat([]catalog.Enforcement{catalog.Unverified}, len(tool.Headers))
			facts.Tools[i].Findings = append(slices.Clone(tool.Findings), finding.WithFix("Fix the pod or remove it. The condition ReplicasAgree says how its listing fails."))
		}
	}
	return policy.Replica{Endpoint: facts, Pod: r.pod.Name}
}
