package cli

import (
	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

// gatedTool is a tool as a pod serves it that the readiness gate holds back.
type gatedTool struct {
	policy.Tool
	pod string
}

// gated reads them from the status, which only the operator writes.
func (s *snapshot) gated() []gatedTool {
	if s.backend.Status.Replicas == nil {
		return nil
	}
	var tools []gatedTool
	inCatalog := s.catalog.Verdict.ByItem()
	for _, entry := range s.backend.Status.Replicas.GatedTools {
		// The status has a name only in its printed form.
		name := rule.NameIn(s.review.PendingOf(&rule.Tool{Digest: string(entry.Digest)}))
		if current := inCatalog[rule.ItemLabelled(entry.Name)]; current != nil {
			name = current.Name
		} else if typed := rule.ParseName(entry.Name); name == "" && shellSafe(typed) != "" {
			name = typed
		}
		finding := rule.Finding{
			Rule: entry.Reason, Action: rule.Exclude, Pointer: entry.Pointer,
			Problem: rule.ProblemIn(entry.Message, entry.Fix), Advice: entry.Fix,
		}
		tool := rule.Tool{Name: name, Digest: string(entry.Digest), Findings: []rule.Finding{finding}}
		tools = append(tools, gatedTool{policy.Tool{Tool: tool}, entry.Pod})
	}
	return tools
}

// reviewable returns the tools of the catalog, and then the definitions for whose approval a gated pod waits.
func (s *snapshot) reviewable() []policy.Tool {
	tools := append([]policy.Tool{}, s.catalog.Verdict.Tools...)
	inCatalog := s.catalog.Verdict.ByItem()
	for _, gated := range s.gated() {
		current := inCatalog[gated.Item()]
		if gated.Held() && (current == nil || current.Digest != gated.Digest) {
			tools = append(tools, gated.Tool)
		}
	}
	return tools
}

// explainGate says which pods are held back, and why.
func (s *snapshot) explainGate(p *report.Printer) {
	replicas := s.backend.Status.Replicas
	if replicas == nil {
		return
	}
	for _, revision := range replicas.Revisions {
		if revision.Gated > 0 {
			p.Line(report.Yellow, "The readiness gate %s holds back %s of revision %s. %s",
				v1alpha1.ReadinessGate, report.Count(int(revision.Gated), "pod"), revision.Name, revision.Message)
		}
	}
}

// explainGatedTool reports whether a gated pod serves the tool.
func (s *snapshot) explainGatedTool(p *report.Printer, name string) (found bool) {
	for _, gated := range s.gated() {
		if gated.Name != name && !isLabelOf(gated.Label(), name) {
			continue
		}
		if s.isAdmitted(gated.Label()) {
			p.Line(report.Yellow,
				"Pod %s is held back, because %s would be excluded if the pod got traffic", gated.pod, gated.Label())
		} else {
			p.Line(report.Yellow,
				"Pod %s, which is held back, has a definition of %s that needs approval", gated.pod, gated.Label())
		}
		p.Line(report.Plain, "  Digest %s", gated.Digest)
		finding := gated.Findings[0]
		p.Finding(finding, finding.Advice) // an earlier release has left the fix in the message alone
		found = true
	}
	return found
}

func (s *snapshot) isAdmitted(label string) bool {
	tool := s.catalog.Verdict.ByItem()[rule.ItemLabelled(label)]
	return tool != nil && tool.Admitted
}

// warnOfGatedFaults says that approval does not let in a pod that a fault holds back.
func (s *snapshot) warnOfGatedFaults(p *report.Printer) {
	for _, gated := range s.gated() {
		if gated.Faulty() {
			p.Line(report.Yellow, "Pod %s stays held back by %s on %s, which approval does not change.", gated.pod,
				gated.Cause().Rule, gated.Label())
			return
		}
	}
}
