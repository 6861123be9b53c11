package backend

import (
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

func (s *State) isAnswering() bool {
	return s.find(func(r *replica) bool { return r.role == serving && r.list != nil && r.failure == nil }) != nil
}

func (s *State) awaitsProbes(views []view, now time.Time) bool {
	return slices.ContainsFunc(views, func(v view) bool { return s.hasProbesDue(v.cohort, now) })
}

// assess ends the check, unless its verdict must wait. fresh are the definitions of a listing that has just ended, or nil.
func (s *State) assess(p *policy.Policy, fresh store.Definitions, now time.Time) {
	views, awaitsListings := s.views(), s.awaitsListings(p)
	switch {
	case !s.isAnswering() && awaitsListings:
	case !s.isAnswering():
		s.reportOutage(p, now)
	// Without the first slice, a new tool would be excluded only to be admitted a moment later.
	case awaitsListings, s.awaitsProbes(views, now) && !s.needsDefinitions:
		s.heldSince = Earliest(s.heldSince, now)
	default:
		s.concludeOrRelist(p, views, fresh, now)
	}
}

// concludeOrRelist first has lists fetched again if the verdict needs definitions that were not kept.
func (s *State) concludeOrRelist(p *policy.Policy, views []view, fresh store.Definitions, now time.Time) {
	decided, definitions := s.decide(p, views, now), s.definitions(fresh)
	hasAllThereIs := fresh != nil && (len(views) == 1 || s.needsDefinitions)
	if !hasAllThereIs && s.lacksDefinitions(decided.Verdict, definitions) && s.relistEachList() {
		s.needsDefinitions, s.heldSince = true, Earliest(s.heldSince, now)
		s.applyEvidence(p, decided.Verdict, now)
		return
	}
	s.conclude(p, views, decided, definitions, now)
}

// relistEachList asks for one more listing of each list that is served, and reports whether there is any.
func (s *State) relistEachList() bool {
	asked := map[*list]bool{}
	s.relist(func(r *replica) bool {
		isFirst := r.role == serving && r.answers() && !asked[r.list]
		if isFirst {
			asked[r.list] = true
		}
		return isFirst
	})
	return len(asked) > 0
}

func (s *State) endCheck(p *policy.Policy, cause *failure.Error) {
	s.Report.Request, s.Report.Failure = p.Request, cause
	if p.RequestedAt != "" {
		s.Report.HandledRequestedAt = safetext.Bound(p.RequestedAt, 256)
	}
}

// chooseStoredLedger picks one, since storing all would rewrite the catalog for every rollout. After a restart, the others are probed again.
func (s *State) chooseStoredLedger(views []view) {
	if len(views) > 0 {
		s.ledger = s.cohorts[views[0].cohort].ledger
	}
}

// conclude ends a check that got a listing.
func (s *State) conclude(p *policy.Policy, views []view, decided decision, definitions store.Definitions, now time.Time) {
	s.heldSince, s.needsDefinitions, s.concludedOn = time.Time{}, false, s.servingRevisions()
	s.chooseStoredLedger(views)
	s.endCheck(p, nil)
	r := &s.Report
	r.Server, r.ReferenceFailure, r.LastSuccess = views[0].Server, referenceFailure(views), s.lastListed
	r.Probe, r.Renewal, r.Agreement = s.ledger.Status(), s.renewal(p, views, now), s.agreement(p, views, now)
	r.Probing = slices.ContainsFunc(views, func(v view) bool {
		ledger := s.cohorts[v.cohort].ledger
		return s.probeTarget(v.cohort) != nil && (ledger.InProgress() || r.FirstSuccess.IsZero() && ledger.MayResume(lossWindow(p), now))
	})

	// Anyone who can edit a ConfigMap may have written an unconfirmed catalog, so nothing of it may become part of a trusted one.
	if s.Wanted.Unconfirmed && (r.Probing || decided.recalls || r.Renewal.Restored || r.Renewal.Failing != "" || s.absences.anyPending(listedTool)) {
		r.Probing = true
		s.publish(p, policy.Restrict(p, s.Wanted.Catalog.Verdict, decided.Verdict), s.ledger.Memory(), definitions, now)
		return
	}
	s.Wanted.Unconfirmed, s.Wanted.expired = false, false
	if len(s.Wanted.waiting) > 0 {
		s.Wanted.settled, s.Wanted.settledAt = s.Wanted.waiting, now
	} else if now.Sub(s.Wanted.settledAt) > lossWindow(p) {
		s.Wanted.settled = nil
	}
	s.Wanted.waiting = decided.waiting
	isFirst := r.FirstSuccess.IsZero()
	if s.recovery.underWay && s.recovery.firstListed.IsZero() {
		s.recovery.firstListed = s.lastListed
	}
	s.publish(p, decided.Verdict, s.ledger.Memory(), definitions, now)
	if r.Probing {
		return
	}
	r.Settled = p.Revision
	if isFirst && s.recovery.isOver(p, r.Renewal, s.lastListed) {
		r.FirstSuccess, s.recovery = now, recovery{}
		s.recordChanges(policy.Changes(nil, s.Wanted.Catalog.Verdict, stamp(now)))
	}
}

// restrict takes away what the static rules exclude from one replica's listing, while the rest of the verdict must wait.
func (s *State) restrict(p *policy.Policy, r *replica, listed *check.Listing, definitions store.Definitions, now time.Time) {
	c := s.Wanted.Catalog
	if c == nil {
		return
	}
	alone := policy.Combine(p, policy.Verdict{}, []policy.Replica{{Endpoint: listed.StaticFacts(), Pod: r.pod.Name}}, policy.Caution{})
	s.publishIfChanged(p, policy.Restrict(p, c.Verdict, policy.Decide(p, alone.Observation)), definitions, now)
}

// applyEvidence acts on what a slice of probes has shown against tools, when the check cannot end yet.
func (s *State) applyEvidence(p *policy.Policy, shown policy.Verdict, now time.Time) {
	memory := s.ledger.Memory()
	if s.Wanted.Catalog == nil {
		if memory.SuspectedRuns != nil {
			s.publish(p, policy.Verdict{}, memory, nil, now) // so that a restart does not lift them
		}
		return
	}
	shown.Tools = slices.DeleteFunc(shown.Tools, func(tool policy.Tool) bool { return tool.MerelyUnproven() })
	s.publish(p, policy.Restrict(p, s.Wanted.Catalog.Verdict, shown), memory, s.definitions(nil), now)
}

// Allowance is what a backend's gateway objects may allow.
type Allowance struct {
	// Names are the admitted tools, if Confirmed.
	Names []string
	// Settled holds those that have waited for a rollout, and need not wait again.
	Settled map[string]bool
	// Confirmed is false until the first good check. Until then, an object only loses the names that Refuses picks.
	Confirmed bool
	Refuses   func(name string) bool
}

// Allowance returns what the gateway objects may allow. The state must have a catalog.
func (s State) Allowance(p *policy.Policy, now time.Time) Allowance {
	verdict := s.Wanted.Catalog.Verdict
	if !s.Report.FirstSuccess.IsZero() {
		return Allowance{Names: verdict.AdmittedNames(), Settled: s.Wanted.settled, Confirmed: true}
	}
	excluded := map[string]bool{}
	for _, tool := range verdict.Tools {
		excluded[tool.Name] = !tool.Admitted && !tool.MerelyUnproven()
	}
	// Otherwise a backend that is created again, and never checked, would keep an export that no policy has judged.
	isUnjudged := p.IsEnforced() && !now.Before(s.graceEnd(p)) && (s.Report.LastSuccess.IsZero() || p.Suspend || s.Report.Failure != nil)
	return Allowance{Refuses: func(name string) bool { return s.Wanted.expired || isUnjudged || excluded[name] || p.RefusesName(name) }}
}
