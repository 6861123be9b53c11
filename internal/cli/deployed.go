package cli

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// deployed is the toolSource of a backend in the cluster.
type deployed struct {
	*snapshot
	byName  map[string][]*policy.Tool
	history review.History
	// historyErr says why the history is incomplete. Approval works without it.
	historyErr error
}

func deployedFrom(s *snapshot) *deployed {
	d := &deployed{snapshot: s, byName: byName(s.reviewable())}
	d.history, d.historyErr = s.review.History()
	return d
}

func (s *snapshot) approvals(tool string) []string { return s.approved[tool] }

// policyRequiresApproval reports whether an MCPPolicy holds tools, whatever the spec says.
func (s *snapshot) policyRequiresApproval() bool {
	return slices.ContainsFunc(s.backend.Status.Policies, func(applied v1alpha1.AppliedPolicy) bool {
		return applied.RequiresApproval && applied.Mode == v1alpha1.Enforce
	})
}

func (s *snapshot) requiresApproval() bool {
	return s.backend.Spec.Approval.Required || s.policyRequiresApproval()
}

func (d *deployed) definition(name, digest string) []byte {
	stored := d.review.Definitions[name]
	candidates := [][]byte{[]byte(stored.Pending), []byte(stored.Admitted)}
	for _, tool := range d.byName[name] {
		candidates = append(candidates, d.definitions(tool.Served()), []byte(d.review.Spare[tool.Digest]))
	}
	for _, definition := range d.history.Tools[rule.ItemNamed(name)].Definitions {
		candidates = append(candidates, []byte(definition))
	}
	return findDefinition(digest, candidates...)
}

// lastApproved prefers the one that was served last.
// Others can edit the review record, so a definition counts only if the spec approves it.
func (d *deployed) lastApproved(tool *policy.Tool) []byte {
	approved := d.approvals(tool.Name)
	digests := append(slices.Clone(approved), canonical.Digest([]byte(d.review.Definitions[tool.Name].Admitted)))
	for _, current := range d.byName[tool.Name] {
		if current.Admitted {
			digests = append(digests, current.Served().Digest)
		}
	}
	for _, digest := range slices.Backward(digests) {
		definition := d.definition(tool.Name, digest)
		if definition == nil || digest == tool.Digest {
			continue
		}
		if slices.Contains(approved, digest) || slices.Contains(approved, rule.SortedDigest(definition)) {
			return definition
		}
	}
	return nil
}

// removed has the tools that a held pod lacks, and those that have vanished. Under approval, it has the latter
// only as long as they are approved.
func (d *deployed) removed() []string {
	isApproved := map[string]bool{}
	for name, digests := range d.approved {
		isApproved[rule.Label(name)] = len(digests) > 0
	}
	labels := slices.DeleteFunc(d.vanished(),
		func(label string) bool { return d.requiresApproval() && !isApproved[label] })
	for _, item := range d.review.Pods.Unlisted {
		if len(d.gated()) > 0 {
			labels = append(labels, item.Label)
		}
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

func (d *deployed) covers(name string) bool {
	hasFailed := slices.ContainsFunc(d.catalog.Verdict.Findings, func(f rule.Finding) bool {
		return f.Rule == rule.ContentNotListed.Name
	})
	kind := rule.KindOf(name)
	isUnread := kind != nil && kind.IsCostly && !d.requiresApproval()
	return !rule.IsContent(name) || !hasFailed && !isUnread && d.catalog.ContentSize < store.WithoutExclusions
}

// previousDigest returns that of the definition that the tool's own replaced, or "".
func (d *deployed) previousDigest(tool *policy.Tool) string {
	for _, event := range slices.Backward(d.history.Tools[tool.Item()].Events) {
		if event.Digest == tool.Digest && event.PreviousDigest != "" {
			return event.PreviousDigest
		}
	}
	return ""
}
