package policy

import (
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Approvals returns the approved digests of tools and of content, by name.
func Approvals[List any](tools, content map[string]List) map[string]List {
	if len(content) == 0 {
		return tools
	}
	all := maps.Collect(maps.All(tools))
	for name, digests := range content {
		all[rule.ContentName(name)] = digests
	}
	return all
}

// SplitApprovals undoes Approvals.
func SplitApprovals[List any](all map[string]List) (tools, content map[string]List) {
	tools, content = map[string]List{}, map[string]List{}
	for name, digests := range all {
		if rule.IsContent(name) {
			content[rule.PublicName(name)] = digests
		} else {
			tools[name] = digests
		}
	}
	return tools, content
}

// ContentToList returns the kinds to ask a server for.
func (p *Policy) ContentToList() []*wire.Kind {
	return slices.DeleteFunc(slices.Clone(wire.ContentKinds), func(kind *wire.Kind) bool {
		reviewsIt := func(a applied) bool { return a.requireApproval || a.kinds[kind] }
		return kind.IsCostly && !p.Approval.Required &&
			!slices.ContainsFunc(slices.Concat(p.enforced, p.audited), reviewsIt)
	})
}

// closes reports whether a caller may get only the content of a kind that the operator has admitted.
func (p *Policy) closes(kind *wire.Kind) bool {
	isValidated := func(a applied) bool { return a.kinds[kind] }
	return p.RequiresApproval() || slices.ContainsFunc(p.enforced, isValidated)
}

// ContentRules returns what a guard must know to judge the content that the operator has not seen.
func (p *Policy) ContentRules() (rules catalog.ContentRules) {
	for _, kind := range wire.ContentKinds {
		if p.closes(kind) {
			rules.Closed = append(rules.Closed, kind.Name)
		}
	}
	for _, pattern := range p.Content.Exclude {
		rules.Exclude = append(rules.Exclude, string(pattern))
	}
	for name, digests := range p.Approval.Content {
		if len(rules.Closed) == 0 || len(digests) == 0 || p.mustSeeDefinitions(rule.ContentName(name)) {
			continue
		}
		if rules.Approved == nil {
			rules.Approved = map[string][]string{}
		}
		for _, digest := range slices.Sorted(slices.Values(digests)) {
			rules.Approved[name] = append(rules.Approved[name], string(digest))
		}
	}
	return rules
}

func (p *Policy) filterContent(name string) []rule.Finding {
	pattern := firstMatch(p.Content.Exclude, name)
	if pattern == "" && rule.KindOf(name) == wire.Template {
		pattern = firstMatch(p.Content.Exclude, catalog.PlainResources)
	}
	if pattern == "" {
		return nil
	}
	finding := rule.FilteredByPolicy.At(
		"",
		"It is left out by %s in spec.content.exclude.",
		safetext.Quote(string(pattern)),
	)
	return []rule.Finding{finding.WithFix("To admit it, change spec.content.")}
}

// withEnforcementWarning replaces what an earlier decision said of content that nothing keeps from callers.
func (p *Policy) withEnforcementWarning(v Verdict) []rule.Finding {
	findings := slices.DeleteFunc(
		v.Findings,
		func(f rule.Finding) bool { return f.Rule == rule.ContentNotEnforced.Name },
	)
	content := v.OnlyContent().Tools
	isRefused := func(t Tool) bool { return !t.Admitted && !t.Waiting() }
	hasDemands := p.RequiresApproval() && len(content) > 0 || len(p.Content.Exclude) > 0
	if p.HasGuard || !hasDemands && !slices.ContainsFunc(content, isRefused) {
		return findings
	}
	return append(findings, rule.ContentNotEnforced.At("",
		"Only a guard keeps unapproved or excluded content from callers, and spec.guard is not set."))
}
