package backend

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
)

// Step returns the state that follows, with the objects that it wants, and what to do next.
// service is nil unless the URL names one. outcomes are those of the checks that have ended, probes first.
func Step(s State, p *policy.Policy, service *Service, outcomes []*Outcome, now time.Time) (State, Next) {
	s.pods, s.cohorts = slices.Clone(s.pods), maps.Collect(maps.All(s.cohorts))
	s.atStart = unpackedCatalog{s.Wanted.Catalog, s.Wanted.Catalog.Definitions()}
	p, outcomes = s.govern(p, outcomes, now)
	s.takePolicy(p, now)
	podsChanged := s.takePods(p, service, now)
	s.fallBackToURL()
	if podsChanged {
		s.forgetUnusedCohorts()
		s.url.polls.again = s.url.polls.again || s.usesURL() // where pods cannot be reached, it alone can show what has changed
		s.absences = s.absencesAfter(p, false, now)
		s.assess(p, nil, now)
	}
	for _, outcome := range outcomes {
		s.takeOutcome(p, outcome, now)
	}
	if s.Wanted.Catalog == nil && (p.Suspend || s.Report.Failure != nil || s.recovery.underWay || isDue(s.firstCatalogAt(p), now)) {
		s.publish(p, policy.Verdict{}, s.ledger.Memory(), nil, now)
	}
	s.expire(p, now)
	s.decideGates(p, now)
	s.reportReplicas(p, now)
	s.noteGovernance(p, outcomes)
	s.dropDefinitions(now)
	s.atStart = unpackedCatalog{}
	return s, s.next(p, now)
}

// takePolicy applies what needs no check: a stricter policy takes tools away at once.
func (s *State) takePolicy(p *policy.Policy, now time.Time) {
	if s.request == p.Request {
		return
	}
	s.request, s.Asked = p.Request, now
	if p.Suspend {
		s.outageSince, s.paused = time.Time{}, true
	}
	s.tighten(p, now)
}

// tighten holds the catalog to a policy without a check. The catalog has one definition of each tool, and other replicas may serve one that is refused.
func (s *State) tighten(p *policy.Policy, now time.Time) {
	if s.Wanted.Catalog == nil {
		return
	}
	verdict := policy.Tighten(p, s.inForce())
	if views := s.views(); len(views) > 1 {
		for _, v := range views {
			served := v.StaticVerdict(p)
			served.Tools = slices.DeleteFunc(served.Tools, func(tool policy.Tool) bool { return !p.Refuses(&tool.Tool) })
			verdict = policy.Restrict(p, verdict, served)
		}
	}
	s.publishIfChanged(p, verdict, s.definitions(nil), now)
}

func (s *State) takeOutcome(p *policy.Policy, outcome *Outcome, now time.Time) {
	if outcome.Probes != nil { // whatever it was for, since it may hold a sign that a tool ran
		s.takeProbes(p, outcome, now)
		return
	}
	r := s.find(func(r *replica) bool { return r.isChecked() && r.target.ID == outcome.Target.ID })
	if r == nil || outcome.Request != p.Request {
		return
	}
	s.served, s.hasRun, s.priority = outcome.Request, true, outcome.Priority
	if outcome.Failure != nil {
		s.takeFailure(p, r, outcome, now)
	} else {
		s.takeListing(p, r, outcome, now)
	}
}

// maxHold bounds the wait of a verdict whose probes keep being interrupted.
const maxHold = 10 * time.Second

func (s *State) takeProbes(p *policy.Policy, outcome *Outcome, now time.Time) {
	s.recordProbes(outcome, now)
	views := s.views()
	s.chooseStoredLedger(views)
	s.Report.Probe = s.ledger.Status()
	if !slices.ContainsFunc(views, func(v view) bool { return v.cohort == outcome.Cohort }) {
		s.storeSigns(p, now) // a pod that gets no traffic changes no verdict
		return
	}
	if outcome.Probes.Probed {
		s.Report.LastProbe = now
	}

	staysHeld := outcome.Interrupted && !s.heldSince.IsZero() && now.Sub(s.heldSince) < maxHold && s.awaitsProbes(views, now)
	if staysHeld || s.awaitsListings(p) || !s.isAnswering() {
		s.applyEvidence(p, s.decide(p, views, now).Verdict, now)
		return
	}
	s.concludeOrRelist(p, views, nil, now)
}

// storeSigns puts new signs that a tool ran in the catalog, so that they outlast the loss of the status.
func (s *State) storeSigns(p *policy.Policy, now time.Time) {
	var memory evidence.Memory
	if s.Wanted.Catalog != nil {
		memory = s.Wanted.Catalog.Memory
	}
	if signs := s.ledger.Memory().SuspectedRuns; signs != nil && !reflect.DeepEqual(signs, memory.SuspectedRuns) {
		memory.SuspectedRuns = signs
		s.publish(p, s.inForce(), memory, nil, now)
	}
}
