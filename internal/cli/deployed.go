package cli

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
)

// deployed is the toolSource of a backend in the cluster.
type deployed struct {
	*snapshot
	history review.History
	// historyErr says why the history is incomplete. Approval works without it.
	historyErr error
}

func deployedFrom(s *snapshot) *deployed {
	d := &deployed{snapshot: s}
	d.history, d.historyErr = s.review.History()
	return d
}

func (s *snapshot) isApproved(tool, digest string) bool {
	return slices.Contains(s.backend.Spec.Approval.Digests[tool], v1alpha1.Digest(digest))
}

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
	tool := &rule.Tool{Name: name, Digest: digest}
	for _, definition := range [][]byte{
		d.definitions(tool), d.review.PendingOf(tool), []byte(d.review.Definitions[name].Admitted),
		d.history.Tools[tool.Item()].Definition(digest),
	} {
		if len(definition) > 0 && canonical.Digest(definition) == digest {
			return definition
		}
	}
	return nil
}

// lastApproved prefers the one that was admitted last.
// Others can edit the review record, so a definition counts only if the spec approves it.
func (d *deployed) lastApproved(tool *policy.Tool) []byte {
	var digests []string
	for _, digest := range d.backend.Spec.Approval.Digests[tool.Name] {
		digests = append(digests, string(digest))
	}
	digests = append(digests, canonical.Digest([]byte(d.review.Definitions[tool.Name].Admitted)))
	for _, current := range d.catalog.Verdict.Tools {
		if current.Name == tool.Name && current.Admitted {
			digests = append(digests, current.Digest) // the pending one is a gated pod's
		}
	}
	for _, digest := range slices.Backward(digests) {
		if digest == tool.Digest || !d.isApproved(tool.Name, digest) {
			continue
		}
		if definition := d.definition(tool.Name, digest); definition != nil {
			return definition
		}
	}
	return nil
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
