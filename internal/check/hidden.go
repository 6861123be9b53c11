package check

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/rule"
)

func declaredDefinitions(spec *v1alpha1.MCPBackendSpec) [][]byte {
	var definitions [][]byte
	for _, declared := range spec.HiddenTools.Declared {
		name, _ := jsontext.AppendQuote(nil, declared.Name) // invalid UTF-8 is replaced
		schema := declared.InputSchema.Raw
		if schema == nil {
			schema = []byte("null")
		}
		definitions = append(definitions, slices.Concat([]byte(`{"name":`), name, []byte(`,"inputSchema":`), schema, []byte("}")))
	}
	return definitions
}

// hiddenTools returns the tools of the sources that are not listed, and that have or try to
// have headers. Of several with one name, the one from the earliest source counts.
func (in *inspector) hiddenTools(listed []policy.Tool, sources ...[][]byte) []policy.Tool {
	var hidden []policy.Tool
	var taken map[string]bool
	for _, source := range sources {
		if len(source) == 0 {
			continue
		}
		if taken == nil {
			taken = names(listed)
		}
		unlisted := slices.DeleteFunc(slices.Clone(source), func(raw []byte) bool { return taken[rule.NameOf(raw)] })
		for _, tool := range in.inspect(unlisted) {
			if !taken[tool.Name] && (len(tool.Headers) > 0 || isBroken(&tool)) {
				hidden = append(hidden, policy.Tool{Tool: tool})
			}
			taken[tool.Name] = true
		}
	}
	sortByName(hidden)
	return hidden
}

// withRemembered adds the hidden tools that a failed reference listing would otherwise make us forget.
func withRemembered(found policy.Verdict, remembered []policy.Tool) []policy.Tool {
	taken := names(slices.Concat(found.Tools, found.Hidden))
	hidden := slices.Concat(found.Hidden, slices.DeleteFunc(slices.Clone(remembered), func(tool policy.Tool) bool { return taken[tool.Name] }))
	sortByName(hidden)
	return hidden
}

// isBroken reports a finding after which the tool's headers cannot be known.
func isBroken(tool *rule.Tool) bool {
	return slices.ContainsFunc(tool.Findings, func(f rule.Finding) bool { return rule.Named(f.Rule).Locked })
}

func names(tools []policy.Tool) map[string]bool {
	set := make(map[string]bool, len(tools))
	for _, tool := range tools {
		set[tool.Name] = true
	}
	return set
}

func sortByName(tools []policy.Tool) {
	slices.SortStableFunc(tools, func(a, b policy.Tool) int { return strings.Compare(a.Name, b.Name) })
}
