package catalog

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/glob"
)

// CallRule is a condition on the calls of some tools.
type CallRule struct {
	Name string `json:"name"`
	// Policy is the MCPPolicy that the rule comes from. It is empty for the backend's own.
	Policy string `json:"policy,omitempty"`
	// Tools holds patterns of names, and is empty for all tools. Except holds those that an exception takes out.
	Tools  []string `json:"tools,omitempty"`
	Except []string `json:"except,omitempty"`
	// Expression is in CEL.
	Expression string `json:"expression"`
	Message    string `json:"message,omitempty"`
	// Audit is true if a call that fails the rule is only logged.
	Audit bool `json:"audit,omitzero"`
}

// ID is NAME, or POLICY/NAME.
func (r CallRule) ID() string {
	if r.Policy == "" {
		return r.Name
	}
	return r.Policy + "/" + r.Name
}

// AppliesTo takes the name of a tool.
func (r CallRule) AppliesTo(tool string) bool {
	matches := func(pattern string) bool { return glob.Match(pattern, tool) }
	return (len(r.Tools) == 0 || slices.ContainsFunc(r.Tools, matches)) && !slices.ContainsFunc(r.Except, matches)
}
