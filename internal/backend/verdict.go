package backend

import (
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/store"
)

// decide judges the last listing and its evidence, and the tools whose loss is not yet confirmed.
func (s *State) decide(p *policy.Policy) policy.Verdict {
	observed := policy.Observation{Endpoints: []policy.Endpoint{s.listing.Facts(s.ledger)}}
	if vanished, ok := s.vanished(); ok {
		observed.Endpoints = append(observed.Endpoints, vanished)
	}
	return policy.Decide(p, observed)
}

// conclude ends a check that got a listing.
func (s *State) conclude(p *policy.Policy, verdict policy.Verdict, definitions store.Definitions, now time.Time) {
	s.listing.heldSince = time.Time{}
	s.endCheck(p, nil)
	r := &s.Report
	r.Server, r.ReferenceFailure, r.LastSuccess = s.listing.Server, s.listing.ReferenceFailure, s.polls.lastListed
	r.Probe, r.Renewal, r.Probing = s.ledger.Status(), s.ledger.Renewal(), s.ledger.InProgress()
	if r.FirstSuccess.IsZero() && s.ledger.MayResume(lossWindow(p), now) {
		r.Probing = true
	}

	// Anyone who can edit a ConfigMap may have written an unvouched catalog, so nothing of it may become part of a trusted one.
	if s.Wanted.Unvouched && (r.Probing || r.Renewal.Restored || r.Renewal.Failing != "" || s.absences.anyPending(listedTool)) {
		r.Probing = true
		s.publish(p, policy.Restrict(p, s.Wanted.Catalog.Verdict, verdict), s.ledger.Memory(), definitions, now)
		return
	}
	s.Wanted.Unvouched, s.Wanted.expired = false, false
	isFirst := r.FirstSuccess.IsZero()
	if s.recovery.underWay && s.recovery.firstListed.IsZero() {
		s.recovery.firstListed = s.polls.lastListed
	}
	s.publish(p, verdict, s.ledger.Memory(), definitions, now)
	if r.Probing {
		return
	}
	r.Settled = p.Revision
	if isFirst && s.recovery.isOver(p, r.Renewal, s.polls.lastListed) {
		r.FirstSuccess, s.recovery = now, recovery{}
		s.tell(policy.Changes(nil, s.Wanted.Catalog.Verdict, stamp(now)))
	}
}

// restrict takes away what a newer verdict excludes, while the rest of it must wait.
func (s *State) restrict(p *policy.Policy, newer policy.Verdict, definitions store.Definitions, now time.Time) {
	if c := s.Wanted.Catalog; c != nil {
		s.publishIfChanged(p, policy.Restrict(p, c.Verdict, newer), definitions, now)
	}
}

// applyEvidence acts on what a slice of probes has shown against tools, when the check cannot end yet.
func (s *State) applyEvidence(p *policy.Policy, shown policy.Verdict, now time.Time) {
	memory := s.ledger.Memory()
	if s.Wanted.Catalog == nil {
		if memory.Signs != nil {
			s.publish(p, policy.Verdict{}, memory, nil, now) // so that a restart does not lift them
		}
		return
	}
	shown.Tools = slices.DeleteFunc(shown.Tools, isMerelyUnproven)
	s.publish(p, policy.Restrict(p, s.Wanted.Catalog.Verdict, shown), memory, s.listing.kept.Definitions(), now)
}

// isMerelyUnproven reports an exclusion for want of evidence, as opposed to one for a fault or by choice.
func isMerelyUnproven(tool policy.Tool) bool {
	return !tool.Admitted && !slices.ContainsFunc(tool.Findings, func(f rule.Finding) bool {
		return f.Action == rule.Exclude && f.Rule != rule.HeaderUnverified.Name && !f.Presumed
	})
}

// lacksDefinitions reports whether a verdict newly admits or holds a tool whose definition is not at hand.
func (s *State) lacksDefinitions(verdict policy.Verdict, definitions store.Definitions) bool {
	wasAdmitted, wasHeld := map[string]bool{}, map[string]bool{}
	if c := s.Wanted.Catalog; c != nil {
		for _, tool := range c.Verdict.Tools {
			wasAdmitted[tool.Digest], wasHeld[tool.Digest] = tool.Admitted, tool.Held()
		}
	}
	return slices.ContainsFunc(verdict.Tools, func(tool policy.Tool) bool {
		isNew := tool.Admitted && !wasAdmitted[tool.Digest] || tool.Held() && !wasHeld[tool.Digest]
		return isNew && definitions(&tool.Tool) == nil
	})
}

// Allowance is what a backend's gateway objects may allow.
type Allowance struct {
	// Names are the admitted tools, if Confirmed.
	Names []string
	// Confirmed is false until the first good check. Until then, an object only loses the names that Refuses picks.
	Confirmed bool
	Refuses   func(name string) bool
}

// Allowance returns what the gateway objects may allow. The state must have a catalog.
func (s State) Allowance(p *policy.Policy) Allowance {
	verdict := s.Wanted.Catalog.Verdict
	if !s.Report.FirstSuccess.IsZero() {
		return Allowance{Names: verdict.AdmittedNames(), Confirmed: true}
	}
	excluded := map[string]bool{}
	for _, tool := range verdict.Tools {
		excluded[tool.Name] = !tool.Admitted && !isMerelyUnproven(tool)
	}
	return Allowance{Refuses: func(name string) bool { return s.Wanted.expired || excluded[name] || p.RefusesName(name) }}
}
