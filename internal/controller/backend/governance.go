package backend

import (
	"context"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// governance is what a backend keeps for its cluster policies.
type governance struct {
	// revision is that of the policies which the catalog has been held to, and since is when this process first saw it.
	revision string
	since    time.Time

	evaluations policy.Evaluations
	// isEvaluating holds while a costly policy has work left for the next step.
	isEvaluating bool
	// denied holds the definitions that validations exclude, so that an edited expression needs no listing to judge them.
	denied store.KeptDefinitions
	// spared is set while an enforced policy does not compile.
	spared map[string]bool
	// outdated names the audited policies whose maxCatalogAge has passed.
	outdated []string
	// counted identifies what Report.Policies was counted from.
	counted string
}

// stepBudget is the cost of expressions that one policy may run up in one step, so that a costly one cannot hold up the fleet.
const stepBudget = 50_000

// govern applies a change of the cluster policies, without a check where they only tighten.
// It returns p with what is known of the tools, and the outcomes that the policies can judge.
func (s *State) govern(p *policy.Policy, outcomes []*Outcome, now time.Time) (*policy.Policy, []*Outcome) {
	g := &s.governance
	if p.ClusterRevision == "" && g.revision == "" {
		return p, outcomes
	}
	if s.Wanted.Unconfirmed && p.IsEnforced() {
		s.distrustCatalog()
	}
	isRevised := g.revision != p.ClusterRevision
	if isRevised {
		g.revision, g.since = p.ClusterRevision, now
	}

	mustJudge := isRevised || g.isEvaluating || s.request != p.Request // expressions see the URL
	outcomes = s.evaluate(p, outcomes, mustJudge)
	informed := *p
	informed.Known = policy.Knowledge{Evaluations: g.evaluations, Admitted: s.sparedDigests(p), Outdated: g.outdated}
	if mustJudge {
		s.tighten(&informed, now)
	}
	if mustJudge && (s.mayNeedProbes(&informed) || !g.isEvaluating && s.needsListing(&informed)) {
		s.relistForPolicy()
	}
	return &informed, outcomes
}

// sparedDigests returns the definitions that stay while a policy cannot judge them. For as long as a policy does
// not compile, those are the ones that were admitted when it broke, so that a passing exclusion does not become a lasting one.
func (s *State) sparedDigests(p *policy.Policy) map[string]bool {
	g := &s.governance
	if !p.HasBrokenPolicy() {
		g.spared = nil
		return admittedDigests(s.Wanted.Catalog)
	}
	if g.spared != nil {
		return g.spared
	}
	g.spared = map[string]bool{}
	protected := s.protectedNames()
	for _, tool := range s.inForce().Tools {
		g.spared[tool.Digest] = protected[tool.Name]
	}
	for _, v := range s.views() {
		for _, tool := range v.Tools {
			g.spared[tool.Digest] = protected[tool.Name] // a tool is admitted only if all its definitions pass
		}
	}
	return g.spared
}

// distrustCatalog starts afresh, since the backend's author could have forged an unconfirmed catalog, and the evidence in it.
func (s *State) distrustCatalog() {
	*s = State{
		id: s.id, Wanted: Wanted{Review: s.Wanted.Review, record: s.Wanted.record}, News: News{Recovery: Distrusted},
		Report: Report{HandledRequestedAt: s.Report.HandledRequestedAt, RecentChanges: s.Report.RecentChanges},
		ledger: evidence.Ledger{}.WithSuspectedRunsOf(s.ledger), recovery: recovery{underWay: true}, progress: progress{paused: true},
		atStart: s.atStart, cohorts: map[string]cohort{},
	}
	s.Report.Probe = s.ledger.Status()
}

// evaluate runs the validations on the fresh listings and, if all is set, on the other definitions at hand. It returns the outcomes that it could cover.
func (s *State) evaluate(p *policy.Policy, outcomes []*Outcome, all bool) (covered []*Outcome) {
	g := &s.governance
	if !p.HasValidations() {
		g.evaluations, g.isEvaluating, g.denied = policy.Evaluations{}, false, store.KeptDefinitions{}
		return outcomes
	}
	work := policy.Evaluation{Earlier: []policy.Evaluations{g.evaluations}, Budget: stepBudget}
	for _, outcome := range outcomes {
		if outcome.Listing != nil {
			// The listing has done this in the background, unless the policies have changed since it began.
			fresh, isDone := p.Evaluate(context.Background(), policy.Evaluation{
				Tools: outcome.Listing.Tools, Definitions: outcome.Definitions, Earlier: []policy.Evaluations{outcome.Evaluations, g.evaluations}, Budget: stepBudget,
			})
			if !isDone {
				s.relist(func(r *replica) bool { return r.target.ID == outcome.Target.ID })
				continue
			}
			work.Tools, work.Earlier = append(work.Tools, outcome.Listing.Tools...), append(work.Earlier, fresh)
		}
		covered = append(covered, outcome)
	}
	if !all && len(work.Earlier) == 1 {
		return covered
	}
	work.Tools = append(work.Tools, s.knownTools()...)
	work.Definitions = s.definitionsAtHand(outcomes)
	evaluations, isDone := p.Evaluate(context.Background(), work)
	g.evaluations, g.isEvaluating = evaluations, !isDone
	return covered
}

// knownTools returns the tools of the catalog and of every list. Some come twice.
func (s *State) knownTools() []*rule.Tool {
	var tools []*rule.Tool
	inForce := s.inForce().Tools
	for i := range inForce {
		tools = append(tools, &inForce[i].Tool)
	}
	var lists []*list
	for r := range s.replicas() {
		lists = append(lists, r.list)
	}
	for _, sighted := range s.balancer.seen {
		lists = append(lists, sighted.list)
	}
	for i, l := range lists {
		if l != nil && !slices.Contains(lists[:i], l) {
			tools = append(tools, l.Tools...)
		}
	}
	return tools
}

// definitionsAtHand tries the catalog last, since it must be unpacked.
func (s *State) definitionsAtHand(outcomes []*Outcome) store.Definitions {
	all := s.definitions(s.governance.denied.Definitions()).Or(s.Wanted.record.PendingOf)
	for _, outcome := range outcomes {
		if outcome.Definitions != nil {
			all = all.Or(outcome.Definitions)
		}
	}
	return all.Or(s.atStart.definitions)
}

// mayNeedProbes reports whether a looser policy lets through a tool with headers that has not been chosen for probing.
func (s *State) mayNeedProbes(p *policy.Policy) bool {
	return s.someListHas(p, func(r *replica, tool policy.Tool) bool {
		isTarget := func(target evidence.Target) bool { return target.Name == tool.Name }
		return tool.Admitted && len(tool.Headers) > 0 && !slices.ContainsFunc(s.cohorts[r.cohort].ledger.Targets(), isTarget)
	})
}

// needsListing reports whether a policy has become looser, or needs a definition that is not at hand.
func (s *State) needsListing(p *policy.Policy) bool {
	if p.MayRelease(s.inForce()) || len(s.unevaluated(p)) > 0 {
		return true
	}
	// A definition that the catalog excludes for another reason can wait for the next poll.
	inCatalog := admittedDigests(s.Wanted.Catalog)
	return s.someListHas(p, func(r *replica, tool policy.Tool) bool {
		_, isInCatalog := inCatalog[tool.Digest]
		_, isUnevaluated := p.Unevaluated(&tool.Tool)
		return (r.role == candidate || !isInCatalog) && isUnevaluated && tool.Has(rule.PolicyNotReady)
	})
}

// someListHas reports whether a tool matches, as the static rules and the policy judge it.
func (s *State) someListHas(p *policy.Policy, matches func(*replica, policy.Tool) bool) bool {
	judged := map[*list]bool{}
	return s.find(func(r *replica) bool {
		if r.list == nil || judged[r.list] {
			return false
		}
		judged[r.list] = true
		return slices.ContainsFunc(r.list.StaticVerdict(p).Tools, func(tool policy.Tool) bool { return matches(r, tool) })
	}) != nil
}

func (s *State) relistForPolicy() {
	s.relist(func(*replica) bool { return true })
	for key, c := range s.cohorts {
		c.request = policy.Request{} // so that it chooses its targets again, even if its own pods do not answer
		s.cohorts[key] = c
	}
}

// unevaluated returns, by digest, a finding for each admitted tool whose definition a policy lacks. That takes a catalog without definitions.
func (s *State) unevaluated(p *policy.Policy) map[string]rule.Finding {
	findings := map[string]rule.Finding{}
	for _, tool := range s.inForce().Tools {
		if finding, ok := p.Unevaluated(&tool.Tool); ok && tool.Admitted {
			findings[tool.Digest] = finding
		}
	}
	return findings
}

// noteGovernance ends a step.
func (s *State) noteGovernance(p *policy.Policy, outcomes []*Outcome) {
	g, c := &s.governance, s.Wanted.Catalog
	s.Wanted.Enforced = p.IsEnforced()
	if c == nil || p.ClusterRevision == "" {
		s.Report.Policies, g.counted = nil, ""
		return
	}
	isListed := slices.ContainsFunc(outcomes, func(o *Outcome) bool { return o.Listing != nil })
	if p.HasValidations() && (c != s.atStart.catalog || isListed) {
		var denied []*rule.Tool
		for i := range c.Verdict.Tools {
			if c.Verdict.Tools[i].Denied() {
				denied = append(denied, &c.Verdict.Tools[i].Tool)
			}
		}
		g.denied = store.Keep(denied, s.definitionsAtHand(outcomes))
	}
	if source := c.Digest + p.ClusterRevision; g.counted != source {
		s.Report.Policies, g.counted = p.Applied(c.Verdict), source
	}
}
