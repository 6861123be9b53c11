// Package policy decides what is admitted, from a spec, findings and the previous verdict. It does no I/O.
package policy

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Verdict is the decision on one listing. Its slices are shared between versions, and never changed.
type Verdict struct {
	// Tools are sorted by name, then digest.
	Tools []Tool
	// Hidden tools are never admitted.
	Hidden []Tool
	// Findings are about the backend as a whole.
	Findings []rule.Finding
}

// Tool is a tool with all its findings.
type Tool struct {
	rule.Tool
	// Enforcement parallels Headers. It is nil unless the tool was chosen for probing.
	Enforcement []catalog.Enforcement
	Admitted    bool
}

// Cause returns the first finding that excludes the tool, which is a fault if it has any, or nil.
func (t *Tool) Cause() *rule.Finding {
	if i := slices.IndexFunc(t.Findings, func(f rule.Finding) bool { return f.Action == rule.Exclude }); i >= 0 {
		return &t.Findings[i]
	}
	return nil
}

// Faulty reports whether more than policy excludes the tool.
func (t *Tool) Faulty() bool {
	cause := t.Cause()
	return cause != nil && cause.Kind() != rule.Policy
}

// Held reports whether the tool is excluded only for want of approval.
func (t *Tool) Held() bool {
	cause := t.Cause()
	return cause != nil && cause.Rule == rule.NotApproved.Name
}

// Warned reports whether the tool is admitted with a warning.
func (t *Tool) Warned() bool {
	return t.Admitted && slices.ContainsFunc(t.Findings, func(f rule.Finding) bool { return f.Action == rule.Warn })
}

// CatalogHeaders returns the tool's headers as they are published.
func (t *Tool) CatalogHeaders() []catalog.Header {
	var headers []catalog.Header
	for i, header := range t.Headers {
		enforcement := catalog.Unverified
		if i < len(t.Enforcement) {
			enforcement = t.Enforcement[i]
		}
		headers = append(headers, catalog.Header{Name: header.Name, Path: header.Path, Type: header.Type, Enforcement: enforcement})
	}
	return headers
}

// WorstEnforcement sums up the tool's headers.
func (t *Tool) WorstEnforcement() catalog.Enforcement {
	switch {
	case slices.Contains(t.Enforcement, catalog.NotEnforced):
		return catalog.NotEnforced
	case len(t.Enforcement) == 0, slices.Contains(t.Enforcement, catalog.Unverified):
		return catalog.Unverified
	}
	return catalog.Enforced
}

// AdmittedNames returns the sorted names of the admitted tools.
func (v Verdict) AdmittedNames() []string {
	var names []string
	for _, tool := range v.Tools {
		if tool.Admitted {
			names = append(names, tool.Name)
		}
	}
	return names
}

// Counts sums up the listing.
func (v Verdict) Counts() v1alpha1.ToolCounts {
	var counts v1alpha1.ToolCounts
	for _, tool := range v.Tools {
		counts.Listed++
		if tool.Admitted {
			counts.Admitted++
		}
		if tool.Warned() {
			counts.Warned++
		}
	}
	counts.Excluded = counts.Listed - counts.Admitted
	return counts
}

// Decide applies a spec to findings. What an earlier spec added to them is dropped.
func Decide(spec *v1alpha1.MCPBackendSpec, found Verdict) Verdict {
	decided := Verdict{Tools: slices.Clone(found.Tools), Hidden: slices.Clone(found.Hidden), Findings: withActions(spec, "", found.Findings)}

	var unchecked []rule.Finding
	for i := range decided.Hidden {
		hidden := &decided.Hidden[i]
		hidden.Findings = withActions(spec, hidden.Name, hidden.Findings)
		excludes := func(f rule.Finding) bool { return f.Rule == rule.HiddenToolUnchecked.Name && f.Action == rule.Exclude }
		if unchecked == nil && slices.ContainsFunc(hidden.Findings, excludes) {
			unchecked = []rule.Finding{rule.HiddenToolUnchecked.At("", "The server does not check the headers of the hidden tool %s.", hidden.Label())}
			unchecked[0].Action = rule.Exclude
		}
	}

	for i := range decided.Tools {
		tool := &decided.Tools[i]
		own := slices.DeleteFunc(withActions(spec, tool.Name, tool.Findings), func(f rule.Finding) bool {
			return f.Kind() == rule.Backend || f.Kind() == rule.Policy
		})
		withheld := slices.DeleteFunc(withActions(spec, tool.Name, found.Findings), func(f rule.Finding) bool { return f.Action != rule.Exclude })
		tool.Findings = slices.Concat(own, unchecked, withheld, policyFindings(spec, &tool.Tool))
		tool.Admitted = tool.Cause() == nil
	}
	return decided
}

// Tighten applies a spec without a new check: it may take tools away, and adds none.
func Tighten(spec *v1alpha1.MCPBackendSpec, previous Verdict) Verdict {
	next := Decide(spec, previous)
	for i, before := range previous.Tools {
		if !before.Admitted && next.Tools[i].Admitted {
			next.Tools[i] = before
		}
	}
	return next
}

// Withhold excludes the admitted tools that keep does not spare. keep may be nil.
func Withhold(v Verdict, why rule.Finding, keep func(*Tool) bool) Verdict {
	v.Tools = slices.Clone(v.Tools)
	for i := range v.Tools {
		if tool := &v.Tools[i]; tool.Admitted && (keep == nil || !keep(tool)) {
			tool.Findings, tool.Admitted = slices.Concat(tool.Findings, []rule.Finding{why}), false
		}
	}
	return v
}
