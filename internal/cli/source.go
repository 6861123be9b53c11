package cli

import (
	"cmp"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// toolSource is where diff and approve get tools from: the cluster, or a build that --from names.
type toolSource interface {
	reviewable() []policy.Tool
	notListed(tool string) error
	// approvals returns the digests that are approved for a tool.
	approvals(tool string) []string
	// definition returns the one that has this digest, as it is or with its sets in order, or nil.
	definition(tool, digest string) []byte
	// lastApproved returns the approved definition that the tool's own is to replace, or nil.
	lastApproved(tool *policy.Tool) []byte
	// removed returns the labels of the tools that the release no longer has.
	removed() []string
	// covers reports whether the source would have an item of this name, if the server had it.
	covers(name string) bool
}

// findDefinition returns the candidate that has a digest, or else its sorted form if that has, or nil.
func findDefinition(digest string, candidates ...[]byte) []byte {
	candidates = slices.DeleteFunc(candidates, func(definition []byte) bool { return len(definition) == 0 })
	for _, definition := range candidates {
		if canonical.Digest(definition) == digest {
			return definition
		}
	}
	for _, definition := range candidates {
		if sorted := rule.Sorted(definition); sorted != nil && canonical.Digest(sorted) == digest {
			return sorted
		}
	}
	return nil
}

// approvalOf returns the digest that approves a listed tool, and whether it is approved already.
// Otherwise it is the one that holds for any order of the tool's sets, if its definition is at hand.
func approvalOf(source toolSource, tool *policy.Tool) (digest string, isApproved bool) {
	approved := source.approvals(tool.Name)
	if slices.Contains(approved, tool.Digest) {
		return tool.Digest, true
	}
	digest = cmp.Or(rule.SortedDigest(source.definition(tool.Name, tool.Digest)), tool.Digest)
	return digest, slices.Contains(approved, digest)
}

func isApprovedIn(source toolSource) func(tool, digest string) bool {
	return func(tool, digest string) bool { return slices.Contains(source.approvals(tool), digest) }
}

// obstacle returns the finding that would exclude the tool even if it were approved, or nil.
func obstacle(tool *policy.Tool) *rule.Finding {
	for i, f := range tool.Findings {
		if f.Action == rule.Exclude && f.Rule != rule.NotApproved.Name {
			return &tool.Findings[i]
		}
	}
	return nil
}

func byName(tools []policy.Tool) map[string][]*policy.Tool {
	index := make(map[string][]*policy.Tool, len(tools))
	for i := range tools {
		index[tools[i].Name] = append(index[tools[i].Name], &tools[i])
	}
	return index
}
