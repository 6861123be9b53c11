package policy

import (
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// exceptionsThatAdmit returns a finding for each exception that waives something which would exclude or guard the tool.
func (p *Policy) exceptionsThatAdmit(tool *Tool, ofServer []rule.Finding) (findings []rule.Finding) {
	for _, a := range p.enforced {
		for _, exception := range a.waivers {
			waived := slices.IndexFunc(exception.Waives, func(name string) bool {
				return anyWaives([]v1alpha1.Exception{exception}, name, tool.Name) &&
					p.wouldRestrict(a, name, tool, ofServer)
			})
			if waived < 0 {
				continue
			}
			until := ""
			if exception.ExpiresAt != nil {
				until = " until " + exception.ExpiresAt.UTC().Format(time.RFC3339)
			}
			finding := rule.PolicyException.At("", "An exception waives %s%s. Its reason is: %s",
				exception.Waives[waived], until, exception.Reason)
			finding.Policy = a.Name
			findings = append(findings, finding)
		}
	}
	return findings
}

// wouldRestrict takes the name of a validation, of a call rule, or of a rule that has a floor.
func (p *Policy) wouldRestrict(a applied, name string, tool *Tool, ofServer []rule.Finding) bool {
	fails := func(v validation) bool {
		return v.name == name && p.Known.Evaluations.results[v.program.Source][tool.Digest].failure != nil
	}
	hasFired := func(f floor) bool {
		isOfRule := func(finding rule.Finding) bool { return finding.Rule == f.rule }
		return f.source == name && f.action == rule.Exclude &&
			(slices.ContainsFunc(tool.Findings, isOfRule) || slices.ContainsFunc(ofServer, isOfRule))
	}
	denies := func(r v1alpha1.CallRule) bool { return r.Name == name && r.Denies() && isAbout(r, tool.Name) }
	return slices.ContainsFunc(a.validations, fails) || slices.ContainsFunc(a.floors, hasFired) ||
		slices.ContainsFunc(a.calls.inForce, denies)
}
