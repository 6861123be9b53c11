package policy

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// callRules is one spec.calls, of a backend or of an MCPPolicy.
type callRules struct {
	// inForce compile. broken are those of the spec that do not, and err says why.
	inForce, broken []v1alpha1.CallRule
	err             error
}

func compileCalls(spec []v1alpha1.CallRule) (c callRules) {
	for _, r := range spec {
		if _, err := expression.CompileCall(r.Expression); err != nil {
			c.broken = append(c.broken, r)
			c.err = errors.Join(c.err, fmt.Errorf("call rule %s: %w", r.Name, err))
		} else {
			c.inForce = append(c.inForce, r)
		}
	}
	return c
}

// maxEarlierCalls is the bound of spec.calls.
const maxEarlierCalls = 32

// keeping returns the rules with the earlier ones that none replaces, as long as any is broken.
// An edit that breaks a rule may also have renamed it.
func (c callRules) keeping(earlier []v1alpha1.CallRule) callRules {
	if c.err == nil {
		return c
	}
	kept := slices.DeleteFunc(slices.Clone(earlier), func(r v1alpha1.CallRule) bool {
		_, err := expression.CompileCall(r.Expression) // this release may refuse it too
		return err != nil || hasCallRule(c.inForce, r.Name)
	})
	c.inForce = slices.Concat(c.inForce, kept[:min(len(kept), maxEarlierCalls)])
	return c
}

func hasCallRule(rules []v1alpha1.CallRule, name string) bool {
	return slices.ContainsFunc(rules, func(r v1alpha1.CallRule) bool { return r.Name == name })
}

func isAbout(r v1alpha1.CallRule, tool string) bool {
	return !rule.IsContent(tool) && catalog.CallRule{Tools: patternTexts(r.Tools)}.AppliesTo(tool)
}

// CallRulesErr says which of the backend's own call rules do not compile, or is nil.
func (p *Policy) CallRulesErr() error { return p.calls.err }

// KeepCallRules leaves the backend's rules of the last verdict in force, as far as a broken one takes their place.
func (p *Policy) KeepCallRules(last Verdict) {
	var earlier []v1alpha1.CallRule
	for _, published := range last.Calls {
		r := v1alpha1.CallRule{Name: published.Name, Expression: published.Expression, Message: published.Message}
		for _, pattern := range published.Tools {
			r.Tools = append(r.Tools, v1alpha1.Pattern(pattern))
		}
		if published.Audit {
			r.Action = v1alpha1.AuditCall
		}
		if published.Policy == "" {
			earlier = append(earlier, r)
		}
	}
	p.calls = p.calls.keeping(earlier)
}

// published returns the rules as the catalog has them. a is zero for the backend's own.
func (c callRules) published(a applied) (rules []catalog.CallRule) {
	for _, r := range c.inForce {
		entry := catalog.CallRule{
			Name:       r.Name,
			Tools:      patternTexts(r.Tools),
			Expression: r.Expression,
			Message:    r.Message,
			Audit:      !r.Denies(),
		}
		if a.Cluster != nil {
			entry.Policy, entry.Audit = a.Name, entry.Audit || !a.IsEnforced()
		}
		for _, exception := range a.waivers {
			switch {
			case !slices.Contains(exception.Waives, r.Name):
			case len(exception.Tools) == 0:
				entry.Except = append(entry.Except, "*")
			default:
				entry.Except = append(entry.Except, patternTexts(exception.Tools)...)
			}
		}
		rules = append(rules, entry)
	}
	return rules
}

func patternTexts(patterns []v1alpha1.Pattern) (texts []string) {
	for _, pattern := range patterns {
		texts = append(texts, string(pattern))
	}
	return texts
}

// callRules returns those of the policies, and then the backend's own.
func (p *Policy) callRules() (rules []catalog.CallRule) {
	for _, a := range slices.Concat(p.enforced, p.audited) {
		rules = append(rules, a.calls.published(a)...)
	}
	return append(rules, p.calls.published(applied{})...)
}

// callRulesFor leaves out the rules of policies that apply to none of the tools.
// The backend's own all stay, since the catalog is their only record.
func (p *Policy) callRulesFor(tools []Tool) []catalog.CallRule {
	rules := slices.DeleteFunc(p.callRules(), func(r catalog.CallRule) bool {
		return r.Policy != "" && !slices.ContainsFunc(tools, func(t Tool) bool { return t.isUnder(r) })
	})
	if len(rules) == 0 {
		return nil
	}
	return rules
}

func (t *Tool) isUnder(r catalog.CallRule) bool { return !t.IsContent() && r.AppliesTo(t.Name) }

// DeniesCalls reports whether some rule may refuse a call of a tool.
func (p *Policy) DeniesCalls(tool string) bool { return len(p.callFindings(tool)) > 0 }

// limitsProperty reports whether a Deny rule on a tool compares the property at a pointer with some text.
// Below the top, it goes by names.
func (p *Policy) limitsProperty(tool, pointer string) bool {
	parent, name := path.Split(pointer)
	isProperty := strings.HasSuffix(parent, "/properties/")
	return isProperty && slices.ContainsFunc(p.callRules(), func(r catalog.CallRule) bool {
		compared := programOf(r).ComparedMembers
		if parent == "/inputSchema/properties/" {
			compared = programOf(r).ComparedArguments
		}
		return !r.Audit && r.AppliesTo(tool) && slices.Contains(compared, name)
	})
}

// callFindings returns one for each MCPPolicy with a Deny rule on a tool, and one for the backend's own rules.
func (p *Policy) callFindings(tool string) (findings []rule.Finding) {
	add := func(c callRules, a applied, policy string) {
		var names []string
		for _, r := range c.inForce {
			if r.Denies() && isAbout(r, tool) && !a.waives(r.Name, tool) {
				names = append(names, r.Name)
			}
		}
		if names == nil {
			return
		}
		finding := rule.CallRules.At("", "The guard checks each call by these rules: %s.", strings.Join(names, ", "))
		if !p.HasGuard {
			finding = rule.GuardRequired.At("",
				"Only a guard can check each call by these rules: %s.", strings.Join(names, ", "))
		}
		finding.Policy = policy
		findings = append(findings, finding)
	}
	for _, a := range p.enforced {
		add(a.calls, a, a.Name)
	}
	add(p.calls, applied{}, "")
	return findings
}

// brokenCallRule returns a finding if one of the backend's Deny rules on a tool does not compile.
func (p *Policy) brokenCallRule(tool string) []rule.Finding {
	i := slices.IndexFunc(p.calls.broken, func(r v1alpha1.CallRule) bool { return r.Denies() && isAbout(r, tool) })
	if i < 0 {
		return nil
	}
	finding := rule.PolicyNotReady.At("",
		"The call rule %s does not compile, so it admits no new definition.", p.calls.broken[i].Name)
	return []rule.Finding{finding.WithFix("Correct the rule in spec.calls. The condition Ready says what is wrong.")}
}

// declarationKey is where Evaluations has whether a definition declares an argument. It is no valid expression.
func declarationKey(argument string) string { return "@declares " + argument }

func programOf(r catalog.CallRule) *expression.Program {
	program, _ := expression.CompileCall(r.Expression) // only those that compile are in force
	return program
}

// withCallRuleWarnings replaces what an earlier decision said of rules that do not fit their tools.
func (p *Policy) withCallRuleWarnings(v Verdict) []rule.Finding {
	findings := slices.DeleteFunc(v.Findings, func(f rule.Finding) bool { return f.Rule == rule.CallRuleMismatch.Name })
	for _, r := range v.Calls {
		if problem := p.mismatchOf(r, v.OnlyTools().Tools); problem != "" {
			finding := rule.CallRuleMismatch.At("", "The call rule %s %s.", r.Name, problem)
			finding.Policy = r.Policy
			findings = append(findings, finding)
		}
	}
	return findings
}

// mismatchOf goes by the tools in service, since a restart does not know the definitions of the others.
func (p *Policy) mismatchOf(r catalog.CallRule, listed []Tool) (problem string) {
	tools := slices.DeleteFunc(slices.Clone(listed), func(t Tool) bool { return !t.isUnder(r) })
	if len(tools) == 0 && len(listed) > 0 {
		return "matches no listed tool"
	}
	tools = slices.DeleteFunc(tools, func(t Tool) bool { return !t.Admitted })
	for _, argument := range programOf(r).Arguments {
		mayDeclare := func(t Tool) bool {
			return p.Known.Evaluations.results[declarationKey(argument)][t.Served().Digest].failure == nil
		}
		if len(tools) > 0 && !slices.ContainsFunc(tools, mayDeclare) {
			return "reads the argument " + safetext.Quote(argument) + ", which none of its tools in service declares"
		}
	}
	return ""
}
