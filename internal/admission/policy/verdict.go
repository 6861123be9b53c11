package policy

import (
	"iter"
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Verdict is the decision on one listing. Its slices are shared between versions, and never changed.
type Verdict struct {
	// Tools are sorted by name, then digest. The content follows them.
	Tools []Tool
	// Hidden tools are never admitted.
	Hidden []Tool
	// Findings are about the backend as a whole.
	Findings []rule.Finding
	// Authenticated is true if some admitted definition may have been listed with credentials.
	Authenticated bool
	// HasSkills is true if the server declares that extension.
	HasSkills bool
	// ApprovedAs holds, by digest, the approval of each definition that is approved in sorted order.
	ApprovedAs   map[string]string
	ContentRules catalog.ContentRules
	Calls        []catalog.CallRule
}

// Tool is a tool with all its findings.
type Tool struct {
	rule.Tool
	// Enforcement parallels Headers. It is nil unless the tool was chosen for probing.
	Enforcement []catalog.Enforcement
	// Admitted is also true for a tool that is Guarded.
	Admitted bool
	// Pin is set for a tool that is Pinned.
	Pin *Pin
	// others is a pointer since few tools have any, and a fleet has many tools.
	others *otherDefinitions
}

// Cause returns the first finding that excludes the tool, which is a fault if it has any, or nil.
func (t *Tool) Cause() *rule.Finding {
	if i := slices.IndexFunc(t.Findings, func(f rule.Finding) bool { return f.Action == rule.Exclude }); i >= 0 {
		return &t.Findings[i]
	}
	return nil
}

// GuardedFor returns the finding for which an admitted tool is safe only behind the guard, or nil. A pin comes first.
func (t *Tool) GuardedFor() *rule.Finding {
	isCause := func(f rule.Finding) bool { return f.Action == rule.Guard }
	if t.Pinned() {
		isCause = func(f rule.Finding) bool { return f.Rule == rule.Pinned.Name }
	}
	if i := slices.IndexFunc(t.Findings, isCause); i >= 0 && t.Admitted {
		return &t.Findings[i]
	}
	return nil
}

// needsGuard is about headers. A call rule follows from the name alone, and so is the same on every replica.
func needsGuard(f rule.Finding) bool { return f.Action == rule.Guard && f.IsProbed() }

// NeedsGuard reports whether some finding would exclude the tool but for the guard.
func (t *Tool) NeedsGuard() bool { return slices.ContainsFunc(t.Findings, needsGuard) }

// LacksGuard reports whether some finding excludes the tool that a guard could make up for.
func (t *Tool) LacksGuard() bool {
	return slices.ContainsFunc(t.Findings, func(f rule.Finding) bool {
		r := rule.Named(f.Rule)
		return f.Action == rule.Exclude && r != nil && r.Guardable
	})
}

// Guarded reports whether the tool is admitted behind the guard, and nowhere else.
func (t *Tool) Guarded() bool { return t.GuardedFor() != nil }

// Needs returns what a reader must do to make the tool safe.
func (t *Tool) Needs() (needs []catalog.Need) {
	if t.Admitted && t.NeedsGuard() {
		needs = append(needs, catalog.NeedHeaders)
	}
	if t.Pinned() {
		needs = append(needs, catalog.NeedPin)
	}
	if t.Admitted && t.Has(rule.CallRules) {
		needs = append(needs, catalog.NeedCallRules)
	}
	return needs
}

// Sound reports whether the tool is admitted as the server has it. It is then Exportable, unless a call rule guards it.
func (t *Tool) Sound() bool { return t.Admitted && !t.Pinned() && !t.NeedsGuard() }

// Exportable reports whether the tool is admitted for every reader of the catalog.
func (t *Tool) Exportable() bool { return t.Admitted && !t.Guarded() }

// guardedLike returns the tool with the findings for which another is guarded.
func (t *Tool) guardedLike(other *Tool) Tool {
	like := *t
	like.Findings = union(t.Findings, slices.DeleteFunc(slices.Clone(other.Findings), func(f rule.Finding) bool {
		return !needsGuard(f)
	}))
	if t.Digest == other.Digest {
		like.Enforcement = worse(t.Enforcement, other.Enforcement)
	}
	return like
}

// Faulty reports whether the tool is excluded for a fault, and not just by a filter, a policy or missing approval.
func (t *Tool) Faulty() bool {
	cause := t.Cause()
	return cause != nil && cause.Kind() != rule.Policy
}

// Denied reports whether a validation or a call rule of an MCPPolicy excludes the tool.
func (t *Tool) Denied() bool { return t.Has(rule.PolicyViolation) || t.Has(rule.GuardRequired) }

// Held reports whether the tool is excluded only because it is not approved.
func (t *Tool) Held() bool {
	cause := t.Cause()
	return cause != nil && cause.Rule == rule.NotApproved.Name
}

// Waiting reports whether the tool is new, and only waits for other replicas or for its probe.
func (t *Tool) Waiting() bool {
	cause := t.Cause()
	return cause != nil && cause.Rule == rule.AdmissionPending.Name
}

// MerelyUnproven reports whether the tool is excluded only because probe results are missing.
func (t *Tool) MerelyUnproven() bool { return !t.Admitted && !t.isFoundTo(rule.Exclude) }

// AwaitsEvidence reports whether the tool is excluded or guarded only because probe results are missing.
func (t *Tool) AwaitsEvidence() bool {
	return !t.Sound() && !t.Pinned() && !t.isFoundTo(rule.Exclude) && !t.isFoundTo(rule.Guard)
}

// isFoundTo reports whether some finding has an action, and rests on more than a lack of probe results.
func (t *Tool) isFoundTo(action rule.Action) bool {
	return slices.ContainsFunc(t.Findings, func(f rule.Finding) bool {
		return f.Action == action && f.Rule != rule.HeaderUnverified.Name && f.Rule != rule.CallRules.Name &&
			!f.Presumed
	})
}

// Warned reports whether the tool is admitted with a warning.
func (t *Tool) Warned() bool {
	return t.Exportable() && slices.ContainsFunc(t.Findings, func(f rule.Finding) bool { return f.Action == rule.Warn })
}

// CatalogHeaders returns the tool's headers as they are published.
func (t *Tool) CatalogHeaders() []catalog.Header {
	var headers []catalog.Header
	for i, header := range t.Headers {
		enforcement := catalog.Unverified
		if i < len(t.Enforcement) {
			enforcement = t.Enforcement[i]
		}
		headers = append(headers, catalog.Header{
			Name: header.Name, Path: header.Path, Type: header.Type, Enforcement: enforcement,
		})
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

// worse returns the worse of two enforcements of each header of one definition.
func worse(a, b []catalog.Enforcement) []catalog.Enforcement {
	if len(a) != len(b) {
		return a
	}
	a = slices.Clone(a)
	for i := range a {
		if a[i] == catalog.Enforced || b[i] == catalog.NotEnforced {
			a[i] = b[i]
		}
	}
	return a
}

// OnlyTools returns the verdict without its content.
func (v Verdict) OnlyTools() Verdict {
	v.Tools, _ = rule.SplitContent(v.Tools)
	return v
}

// OnlyContent returns the verdict with its content in place of its tools.
func (v Verdict) OnlyContent() Verdict {
	_, v.Tools = rule.SplitContent(v.Tools)
	return v
}

// All yields the listed tools and content.
func (v Verdict) All() iter.Seq[*rule.Tool] {
	return func(yield func(*rule.Tool) bool) {
		for i := range v.Tools {
			if !yield(&v.Tools[i].Tool) {
				return
			}
		}
	}
}

// AllServed is All, with each pinned tool's approved definition in place of its own.
func (v Verdict) AllServed() iter.Seq[*rule.Tool] {
	return func(yield func(*rule.Tool) bool) {
		for i := range v.Tools {
			if !yield(v.Tools[i].Served()) {
				return
			}
		}
	}
}

// ByItem indexes the listed tools. Of several with one name, the first stands for all.
func (v Verdict) ByItem() map[rule.Item]*Tool {
	index := make(map[rule.Item]*Tool, len(v.Tools))
	for i := range slices.Backward(v.Tools) {
		index[v.Tools[i].Item()] = &v.Tools[i]
	}
	return index
}

// Judged is ByItem without the tools that are waiting.
func (v Verdict) Judged() map[rule.Item]*Tool {
	index := v.ByItem()
	maps.DeleteFunc(index, func(_ rule.Item, tool *Tool) bool { return tool.Waiting() })
	return index
}

// AdmittedDigests has an entry for the digest of each listed tool, which is true if it is admitted, and for each pin.
func (v Verdict) AdmittedDigests() map[string]bool {
	digests := make(map[string]bool, len(v.Tools))
	for _, tool := range v.Tools {
		digests[tool.Digest] = tool.Admitted
		digests[tool.Served().Digest] = tool.Admitted
	}
	return digests
}

// ExportableNames returns the sorted names of the tools that are admitted for every reader.
func (v Verdict) ExportableNames() []string {
	var names []string
	for _, tool := range v.OnlyTools().Tools {
		if tool.Exportable() {
			names = append(names, tool.Name)
		}
	}
	return names
}

// Counts sums up the tools.
func (v Verdict) Counts() v1alpha1.ToolCounts { return count(v.OnlyTools().Tools) }

// ContentCounts sums up the content.
func (v Verdict) ContentCounts() v1alpha1.ToolCounts { return count(v.OnlyContent().Tools) }

func count(tools []Tool) (counts v1alpha1.ToolCounts) {
	for _, tool := range tools {
		counts.Listed++
		switch {
		case tool.Guarded():
			counts.Guarded++
		case tool.Admitted:
			counts.Admitted++
		case tool.Held():
			counts.Held++
		}
		if tool.Pinned() {
			counts.Pinned++
		}
		if tool.Warned() {
			counts.Warned++
		}
	}
	counts.Excluded = counts.Listed - counts.InService()
	return counts
}
