package policy

import (
	"cmp"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Pin is the approved definition that the guard serves while a tool's own awaits approval. It is a stored format.
type Pin struct {
	Digest string `json:"digest"`
	// Outline is that of the tool's own definition, as rule.Unordered gives it.
	Outline string `json:"outline,omitempty"`
	// Classes names those of the changes between the two.
	Classes string `json:"classes,omitempty"`
}

// Pinned reports whether the tool is in service with an approved definition in place of its own.
func (t *Tool) Pinned() bool { return t.Admitted && t.Pin != nil }

// AwaitsApproval reports whether the tool's own definition must be approved, be it pinned, held or faulty too.
func (t *Tool) AwaitsApproval() bool { return t.Has(rule.NotApproved) || t.Has(rule.Pinned) }

// Served identifies the definition that the catalog holds for the tool.
func (t *Tool) Served() *rule.Tool {
	if t.Pinned() {
		return &rule.Tool{Name: t.Name, Digest: t.Pin.Digest}
	}
	return &t.Tool
}

// WithoutPins returns the policy under which a changed tool is held, whatever has changed.
func (p *Policy) WithoutPins() *Policy {
	unpinned := *p
	unpinned.holdsEveryChange = true
	return &unpinned
}

func (p *Policy) unapproved(tool *rule.Tool) []rule.Finding {
	if !p.RequiresApproval() || p.Approves(tool) {
		return nil
	}
	finding := rule.NotApproved.At("", "The definition is none of those that are approved.")
	if len(p.Approval.Digests[tool.Name]) == 0 {
		finding = rule.NotApproved.At("", "No definition of this %s is approved.", tool.Noun())
	}
	// After a restart, what the catalog says of the change stands until the next listing.
	for _, earlier := range tool.Findings {
		if earlier.Rule == finding.Rule && strings.HasPrefix(earlier.Problem, hasChanged) {
			finding.Problem = earlier.Problem
		}
	}
	if compared, isCompared := p.comparisonOf(tool); isCompared {
		note := compared.obstacle
		if note == "" && !p.HasGuard {
			note = "With spec.guard, the " + tool.Noun() + " would stay in service with its approved definition."
		}
		finding = rule.NotApproved.At("", "%s", strings.TrimSpace(compared.summary()+" "+note))
	}
	finding.Policy = p.approvalPolicy()
	return []rule.Finding{finding}
}

const hasChanged = "The definition has changed"

func (c comparison) summary() string {
	if c.Classes == "" {
		return hasChanged + " only in the order of a set, and is not approved."
	}
	return hasChanged + " (" + c.Classes + "), and is not approved."
}

// comparisonOf returns that of a definition with its base, as long as the base is approved.
func (p *Policy) comparisonOf(tool *rule.Tool) (_ comparison, isCompared bool) {
	compared, base := p.Known.Reviews.comparisons[tool.Digest], p.Known.Reviews.bases[tool.Name]
	return compared, base != nil && base.Digest == compared.Digest && p.Approves(base)
}

// pin puts the approved definition in the place of one against which nothing speaks but the want of approval.
func (p *Policy) pin(tool *Tool) {
	tool.Pin = nil
	compared, isCompared := p.comparisonOf(&tool.Tool)
	if !isCompared || compared.obstacle != "" || !p.HasGuard || p.holdsEveryChange || !tool.Held() {
		return
	}
	// The rules and the policies may have become stricter since the base was admitted.
	base := &Tool{Tool: *p.Known.Reviews.bases[tool.Name]}
	if p.hasFault(base) || len(p.violations(&base.Tool)) > 0 || len(p.notReady(&base.Tool)) > 0 {
		return
	}
	held := tool.Cause()
	action, demandedBy := p.action(rule.Pinned, tool.Name)
	if action == rule.Exclude {
		*held = rule.NotApproved.At("", "%s The rule Pinned is set to Exclude.", compared.summary())
		held.Policy = cmp.Or(demandedBy, p.approvalPolicy())
		return
	}
	*held = rule.Pinned.At("", "%s The approved one is pinned in its place.", compared.summary())
	held.Action = action
	tool.Pin = &compared.Pin
	if !p.Authenticates {
		tool.Pin.Outline = ""
	}
}
