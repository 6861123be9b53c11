package policy

import (
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// otherDefinitions are those that the catalog names beside a tool's own.
type otherDefinitions struct {
	alternatives []catalog.Alternative
	approved     []string
}

// Alternatives are as in the catalog.
func (t *Tool) Alternatives() []catalog.Alternative {
	if t.others == nil {
		return nil
	}
	return t.others.alternatives
}

// Approved is as in the catalog.
func (t *Tool) Approved() []string {
	if t.others == nil {
		return nil
	}
	return t.others.approved
}

// SetOthers replaces Alternatives and Approved.
func (t *Tool) SetOthers(alternatives []catalog.Alternative, approved []string) {
	t.others = nil
	if len(alternatives)+len(approved) > 0 {
		t.others = &otherDefinitions{alternatives, approved}
	}
}

// alternativesTo returns the other definitions that pass on some replica.
func alternativesTo(tool *Tool, versions []served) []catalog.Alternative {
	byDigest := map[string]Tool{}
	for _, version := range versions {
		// The digest of an unstable definition is never listed again.
		if version.Digest == tool.Digest || version.unproven || version.Has(rule.UnstableDefinition) {
			continue
		}
		if known, isKnown := byDigest[version.Digest]; isKnown {
			version.Enforcement = worse(known.Enforcement, version.Enforcement)
		}
		byDigest[version.Digest] = version.Tool
	}
	var alternatives []catalog.Alternative
	for digest, version := range byDigest {
		alternatives = append(alternatives, catalog.Alternative{Digest: digest, Headers: version.CatalogHeaders()})
	}
	slices.SortFunc(alternatives, func(a, b catalog.Alternative) int { return strings.Compare(a.Digest, b.Digest) })
	return alternatives[:min(len(alternatives), v1alpha1.MaxDigestsPerTool)]
}

// headersOf returns those of the tool's definition or alternative with a digest, or nil.
func (t *Tool) headersOf(digest string) []catalog.Header {
	if t.Digest == digest {
		return t.CatalogHeaders()
	}
	for _, alternative := range t.Alternatives() {
		if alternative.Digest == digest {
			return alternative.Headers
		}
	}
	return nil
}

// allowedOthers returns the alternatives that the policy still allows, and the approved digests beside them.
func (p *Policy) allowedOthers(tool *Tool) (alternatives []catalog.Alternative, approved []string) {
	if !tool.Admitted {
		return nil, nil
	}
	named := []string{tool.Served().Digest}
	for _, alternative := range tool.Alternatives() {
		other := &rule.Tool{Name: tool.Name, Digest: alternative.Digest}
		// The catalog lacks its text, so after a restart a validation can judge it only once it is listed again.
		if _, isUnevaluated := p.Unevaluated(other); !isUnevaluated && !p.Refuses(other) && other.Digest != named[0] {
			alternatives = append(alternatives, alternative)
			named = append(named, alternative.Digest)
		}
	}
	if tool.IsContent() {
		return alternatives, nil // ContentRules has its approvals
	}
	for _, digest := range p.Approval.Digests[tool.Name] {
		if !slices.Contains(named, string(digest)) && !p.mustSeeDefinitions(tool.Name) {
			approved = append(approved, string(digest))
		}
	}
	slices.Sort(approved)
	return alternatives, slices.Compact(approved)
}

// mustSeeDefinitions reports whether more is asked of a tool's definition than the static rules do by default.
// A guard checks only those, so an approval would be a way around the rest.
func (p *Policy) mustSeeDefinitions(tool string) bool {
	isValidated := slices.ContainsFunc(p.enforced, func(a applied) bool {
		applies := func(v validation) bool { return a.asks(v, tool) }
		return a.isBrokenFor(tool) || slices.ContainsFunc(a.validations, applies)
	})
	return isValidated || slices.ContainsFunc(rule.All, func(r *rule.Rule) bool {
		action, _ := p.action(r, tool)
		isRaised := r.Kind == rule.Static && !r.Locked && r.Default != rule.Exclude && action == rule.Exclude
		return isRaised && (!rule.IsContent(tool) || r == rule.UnstableDefinition)
	})
}
