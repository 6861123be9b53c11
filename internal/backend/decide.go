package backend

import (
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/probe"
	"github.com/mcpadmit/mcpadmit/internal/rule"
)

// decision is a verdict, and the names of the new tools that it leaves out until every replica lists them.
type decision struct {
	policy.Verdict
	waiting map[string]bool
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
	// With a replica that lists nothing, every tool keeps its state unless something speaks against it.
	addsNothing := s.balancer.lacksReplica() || s.absences.anyByRollout()
	for _, r := range s.unlisted() {
		if r.failure == nil || now.Sub(r.failingSince) < probe.Grace(p) && len(s.inForce().Tools) > 0 {
			addsNothing = true
		} else {
			replicas = append(replicas, unverifiable(r, views[0].list))
		}
	}
	if addsNothing {
		replicas = append(replicas, policy.Replica{})
	}

	combined := policy.Combine(p, s.inForce(), replicas)
	if vanished, ok := s.vanished(views); ok {
		combined.Endpoints = append(combined.Endpoints, vanished)
	}
	return decision{policy.Decide(p, combined.Observation), combined.Waiting}
}

// unverifiable stands for a revision that gets traffic and cannot be listed. It is taken to serve the same tools as another.
func unverifiable(r *replica, like *list) policy.Replica {
	facts := policy.Endpoint{Tools: like.StaticFacts().Tools}
	for i, tool := range facts.Tools {
		if len(tool.Headers) > 0 {
			finding := rule.HeaderUnverified.At(tool.Headers[0].Pointer(), "The pod gets traffic, but no pod of its revision can be listed (%s).", r.failure.Reason)
			facts.Tools[i].Findings = append(slices.Clone(tool.Findings), finding.WithFix("Fix the pod or remove it. The condition ReplicasAgree says how its listing fails."))
		}
	}
	return policy.Replica{Endpoint: facts, Pod: r.pod.Name}
}
