package policy

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/admission/callrule"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Evaluations holds what validations said of one backend's definitions,
// which are gone by the time that most verdicts are made. It is never changed once made.
type Evaluations struct {
	backend expression.Backend
	// results is by expression, and then by digest.
	results map[string]map[string]result
}

// result is what one expression said of one definition.
type result struct {
	// failure is nil if the definition passes.
	failure error
}

// Evaluation is one batch of work for Evaluate.
type Evaluation struct {
	Tools []*rule.Tool
	// Definitions returns nil for a definition that is not at hand.
	Definitions func(*rule.Tool) []byte
	// Earlier holds results that need not be worked out again.
	Earlier []Evaluations
	// Budget, unless zero, is the cost after which a policy's work is left for a later call. Each policy has its own.
	Budget uint64
}

// HasValidations reports whether some policy has any.
func (g *Governance) HasValidations() bool {
	return slices.ContainsFunc(slices.Concat(g.enforced, g.audited), func(a applied) bool {
		return len(a.validations) > 0
	})
}

// ReadsDefinitions reports whether Evaluate may have anything to do.
func (p *Policy) ReadsDefinitions() bool {
	return p.ClusterRevision != "" || len(p.calls.inForce)+len(p.calls.broken) > 0
}

// Evaluate returns the results for these tools, and the current validations and call rules, alone.
// It reports whether it has done all that it can.
// A ctx that ends makes it skip the rest, like a budget that is spent.
func (p *Policy) Evaluate(ctx context.Context, work Evaluation) (_ Evaluations, isDone bool) {
	evaluated, isDone := p.EvaluateValidations(ctx, work)
	for _, r := range p.callRules() {
		for _, argument := range programOf(r).Arguments {
			evaluated.noteDeclarations(r, argument, work)
		}
	}
	return evaluated, isDone
}

var errUndeclared = errors.New("the argument is not declared")

// noteDeclarations records which of a rule's tools declare an argument.
func (e Evaluations) noteDeclarations(r catalog.CallRule, argument string, work Evaluation) {
	key := declarationKey(argument)
	for _, tool := range work.Tools {
		if tool.IsContent() || !r.AppliesTo(tool.Name) {
			continue
		}
		isIn := func(earlier Evaluations) bool {
			_, isKnown := earlier.results[key][tool.Digest]
			return isKnown
		}
		if i := slices.IndexFunc(work.Earlier, isIn); i >= 0 {
			e.set(key, tool.Digest, work.Earlier[i].results[key][tool.Digest])
			continue
		}
		switch definition := work.Definitions(tool); {
		case definition == nil:
		case callrule.Declares(definition, argument):
			e.set(key, tool.Digest, result{})
		default:
			e.set(key, tool.Digest, result{errUndeclared})
		}
	}
}

// EvaluateValidations is the part of Evaluate that may be costly.
func (g *Governance) EvaluateValidations(ctx context.Context, work Evaluation) (_ Evaluations, isDone bool) {
	policies := slices.Concat(g.enforced, g.audited)
	evaluated := Evaluations{backend: g.backend, results: map[string]map[string]result{}}
	earlier := append(slices.Clone(work.Earlier), evaluated) // two policies may have the same expression
	spent := make([]uint64, len(policies))
	isDone = true
	for _, tool := range work.Tools {
		input := sync.OnceValue(func() *expression.Input { return g.inputOf(work.Definitions(tool)) })
		for i, a := range policies {
			for _, v := range a.validations {
				found, isKnown := g.lookUp(earlier, v.program, tool.Digest)
				switch {
				case v.kind != rule.KindOf(tool.Name):
					continue
				case isKnown:
				case work.Budget > 0 && spent[i] >= work.Budget, ctx.Err() != nil:
					isDone = false
					continue
				case input() == nil:
					continue
				default:
					cost, failure := v.program.Evaluate(input())
					spent[i] += cost
					found = resultOf(failure)
				}
				evaluated.set(v.program.Source, tool.Digest, found)
			}
		}
	}
	return evaluated, isDone
}

func (g *Governance) inputOf(definition []byte) *expression.Input {
	if definition == nil {
		return nil
	}
	return expression.NewInput(definition, g.backend)
}

func (g *Governance) lookUp(all []Evaluations, program *expression.Program, digest string) (result, bool) {
	for _, e := range all {
		if found, ok := e.results[program.Source][digest]; ok && (e.backend == g.backend || !program.ReadsBackend) {
			return found, true
		}
	}
	return result{}, false
}

// resultOf shortens an error of CEL, which may quote any amount of the definition.
func resultOf(failure error) result {
	if failure != nil && !errors.Is(failure, expression.ErrFalse) {
		failure = errors.New(safetext.Line(failure.Error(), 128))
	}
	return result{failure}
}

func (e Evaluations) set(source, digest string, found result) {
	if e.results[source] == nil {
		e.results[source] = map[string]result{}
	}
	e.results[source][digest] = found
}

func (v validation) finding(policy string, failure error) rule.Finding {
	noun := rule.ItemLabelled(v.kind.Prefix).Noun()
	var finding rule.Finding
	switch {
	case !errors.Is(failure, expression.ErrFalse):
		finding = rule.PolicyViolation.At("",
			"The validation %s cannot be evaluated for this %s: %v.", v.name, noun, failure)
	case v.message != "":
		finding = rule.PolicyViolation.At("", "The %s fails the validation %s. %s", noun, v.name, v.message)
	default:
		finding = rule.PolicyViolation.At("",
			"The %s fails the validation %s, which is: %s", noun, v.name, v.program.Source)
	}
	finding.Policy = policy
	return finding
}
