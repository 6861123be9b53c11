package backend

import (
	"context"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// governance completes the cluster policies, before the three stages. A validation needs a tool's definition, so
// its results are kept, by expression and digest.
type governance struct {
	// revision and request are those under which the validations were evaluated. Expressions see the URL.
	revision    string
	request     policy.Request
	evaluations policy.Evaluations
	// isEvaluating is true while a costly policy has work left for the next step.
	isEvaluating bool
	// spared is set while an enforced policy or a call rule does not compile. It holds the definitions that were
	// admitted when it broke, so that a passing exclusion does not become a lasting one.
	spared map[string]bool
}

// stepBudget is the cost of expressions that one policy may run up in one step.
// A costly one must not hold up the fleet.
const stepBudget = 50_000

// govern evaluates the validations on the definitions that are new to them, and returns what the policies know.
func (s *State) govern(
	p *policy.Policy, outcomes []*Outcome, definitions store.Definitions,
) (governance, policy.Knowledge) {
	if !p.ReadsDefinitions() {
		return governance{}, policy.Knowledge{}
	}
	g := s.governance
	isRevised := g.revision != p.ClusterRevision || g.request != p.Request
	g.revision, g.request = p.ClusterRevision, p.Request
	if isRevised || g.isEvaluating || HasListing(outcomes) {
		work := policy.Evaluation{Definitions: definitions, Budget: stepBudget}
		work.Earlier = []policy.Evaluations{g.evaluations}
		for _, outcome := range outcomes {
			// The listing has done this in the background, unless the policies have changed since it began.
			if outcome.Listing != nil {
				work.Earlier = append(work.Earlier, outcome.Evaluations)
			}
		}
		work.Tools = slices.AppendSeq(listedTools(outcomes), s.Tools())
		evaluations, isDone := p.Evaluate(context.Background(), work)
		g.evaluations, g.isEvaluating = evaluations, !isDone
	}

	known := policy.Knowledge{Evaluations: g.evaluations, Unfinished: g.isEvaluating}
	if !p.IsBroken() {
		g.spared = nil
		known.Admitted = s.verdicts.AdmittedDigests()
		return g, known
	}
	if g.spared == nil {
		g.spared = s.protectedDigests()
	}
	known.Admitted = g.spared
	return g, known
}

// protectedDigests returns every definition that is served of the tools that are admitted, since all must pass.
func (s *State) protectedDigests() map[string]bool {
	protected, digests := s.verdicts.protectedTools(), map[string]bool{}
	for _, tool := range s.verdicts.Tools {
		digests[tool.Digest] = protected[tool.Item()]
		digests[tool.Served().Digest] = protected[tool.Item()]
	}
	for _, v := range s.facts.views() {
		for _, tool := range v.Tools {
			digests[tool.Digest] = protected[tool.Item()]
		}
	}
	return digests
}
