package policy

import (
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// audit warns on each tool that a policy in Audit mode would exclude.
// It changes the findings of decided, whose tools parallel those of facts.
func (p *Policy) audit(decided, facts Verdict) {
	for i, tool := range decided.Tools {
		if tool.Has(rule.PolicyAudit) {
			decided.Tools[i].Findings = slices.DeleteFunc(slices.Clone(tool.Findings), func(f rule.Finding) bool {
				return f.Rule == rule.PolicyAudit.Name
			})
		}
	}
	for _, a := range p.audited {
		for i, objection := range p.objections(a, facts) {
			var warnings []rule.Finding
			if objection != nil {
				warnings = []rule.Finding{auditFinding(*objection, facts.Tools[i].Noun())}
			} else if _, isComplete := p.validate(a, &facts.Tools[i].Tool); !isComplete {
				warnings = findingsOf(facts.Tools[i].Findings, rule.PolicyAudit, a.Name)
			}
			decided.Tools[i].Findings = slices.Concat(decided.Tools[i].Findings, warnings)
		}
	}
}

func auditFinding(objection rule.Finding, noun string) rule.Finding {
	finding := rule.PolicyAudit.At(objection.Pointer,
		"In Enforce mode, %s would exclude the %s. %s", objection.Rule, noun, objection.Problem)
	finding.Policy = objection.Policy
	if objection.Rule == rule.NotApproved.Name {
		return finding.WithFix("Approve the " + noun + " with kubectl mcpadmit approve, before the policy is enforced.")
	}
	return finding.WithFix(objection.Fix())
}

// objections returns, for each tool, the finding by which one policy would exclude it if it were enforced, or nil.
// It takes the same path as Enforce mode, so the two cannot differ.
func (p *Policy) objections(a applied, facts Verdict) []*rule.Finding {
	alone := *p
	alone.enforced = []applied{a}
	var withholding *Withholding
	if slices.Contains(p.Known.Outdated, a.Name) {
		withholding = &Withholding{Finding: AgeLimit{a.Name, a.maxCatalogAge}.Finding()}
	}

	objections := make([]*rule.Finding, len(facts.Tools))
	for i, tool := range alone.judge(facts, withholding).Tools {
		j := slices.IndexFunc(tool.Findings, func(f rule.Finding) bool {
			return excludesFor(f, a.Name) && f.Rule != rule.PolicyNotReady.Name
		})
		if j >= 0 {
			objections[i] = &tool.Findings[j]
		}
	}
	return objections
}

func excludesFor(f rule.Finding, policy string) bool {
	return f.Action == rule.Exclude && f.Policy == policy
}

// Applied lists the cluster policies, each with the count of tools that it excludes, or would.
// A tool counts for every policy that objects to it.
func (p *Policy) Applied(v Verdict) []v1alpha1.AppliedPolicy {
	var all []v1alpha1.AppliedPolicy
	for _, a := range slices.Concat(p.enforced, p.audited) {
		entry := v1alpha1.AppliedPolicy{Name: a.Name, Mode: a.Mode, RequiresApproval: a.requireApproval}
		for i, objection := range p.objections(a, v) {
			isNamed := slices.ContainsFunc(v.Tools[i].Findings, func(f rule.Finding) bool {
				return excludesFor(f, a.Name) || f.Rule == rule.PolicyAudit.Name && f.Policy == a.Name
			})
			switch {
			case objection == nil && !isNamed:
			case v.Tools[i].IsContent():
				entry.ExcludedContent++
			default:
				entry.ExcludedTools++
			}
		}
		all = append(all, entry)
	}
	slices.SortFunc(all, func(a, b v1alpha1.AppliedPolicy) int { return strings.Compare(a.Name, b.Name) })
	return all
}
