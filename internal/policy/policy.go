package policy

import (
	"slices"
	"unicode/utf8"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// withActions returns a copy of the findings with the spec's actions. For the backend itself, tool is "".
func withActions(spec *v1alpha1.MCPBackendSpec, tool string, findings []rule.Finding) []rule.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		r := rule.Named(findings[i].Rule)
		if r == nil {
			continue // stored by a later release
		}
		findings[i].Action = r.Default
		for _, override := range spec.Rules {
			if override.Name == r.Name && !r.Locked && (len(override.Tools) == 0 || firstMatch(override.Tools, tool) != "") {
				findings[i].Action = rule.Action(override.Action)
			}
		}
	}
	return findings
}

func policyFindings(spec *v1alpha1.MCPBackendSpec, tool *rule.Tool) []rule.Finding {
	if pattern := firstMatch(spec.Tools.Exclude, tool.Name); pattern != "" {
		return []rule.Finding{rule.FilteredByPolicy.At("/name", "The name matches %s in spec.tools.exclude.", safetext.Quote(string(pattern)))}
	}
	if firstMatch(spec.Tools.Include, tool.Name) == "" {
		return []rule.Finding{rule.FilteredByPolicy.At("/name", "The name matches nothing in spec.tools.include.")}
	}
	if !spec.Approval.Required {
		return nil
	}
	switch approved := spec.Approval.Digests[tool.Name]; {
	case len(approved) == 0:
		return []rule.Finding{rule.NotApproved.At("", "No definition of this tool is approved.")}
	case !slices.Contains(approved, v1alpha1.Digest(tool.Digest)):
		return []rule.Finding{rule.NotApproved.At("", "The definition is none of those that are approved.")}
	}
	return nil
}

func firstMatch(patterns []v1alpha1.Pattern, name string) v1alpha1.Pattern {
	for _, pattern := range patterns {
		if matches(string(pattern), name) {
			return pattern
		}
	}
	return ""
}

// matches knows * and ?. Unlike path.Match, its * crosses a slash, so "delete_*" cannot be slipped past.
func matches(pattern, name string) bool {
	p, n := 0, 0
	star, resume := -1, 0
	for n < len(name) {
		_, width := utf8.DecodeRuneInString(name[n:])
		switch {
		case p < len(pattern) && pattern[p] == '*':
			if p++; p == len(pattern) {
				return true
			}
			star, resume = p, n
		case p < len(pattern) && pattern[p] == '?':
			p, n = p+1, n+width
		case p+width <= len(pattern) && pattern[p:p+width] == name[n:n+width]:
			p, n = p+width, n+width
		case star >= 0:
			_, skipped := utf8.DecodeRuneInString(name[resume:])
			resume += skipped
			p, n = star, resume
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}
