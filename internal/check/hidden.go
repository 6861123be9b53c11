package check

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

func declaredDefinitions(spec *v1alpha1.MCPBackendSpec) [][]byte {
	var definitions [][]byte
	for _, declared := range spec.HiddenTools.Declared {
		name, _ := jsontext.AppendQuote(nil, declared.Name) // invalid UTF-8 is replaced
		schema := declared.InputSchema.Raw
		if schema == nil {
			schema = []byte("null")
		}
		definitions = append(definitions,
			slices.Concat([]byte(`{"name":`), name, []byte(`,"inputSchema":`), schema, []byte("}")))
	}
	return definitions
}

// hiddenTools returns the tools of the sources that are not listed, and that have or try to
// have headers. Of several with one name, the one from the earliest source counts.
func (in *inspector) hiddenTools(listed []*rule.Tool, sources ...[][]byte) []*rule.Tool {
	var hidden []*rule.Tool
	var taken map[string]bool
	for _, source := range sources {
		if len(source) == 0 {
			continue
		}
		if taken == nil {
			taken = Names(listed)
		}
		unlisted := slices.DeleteFunc(slices.Clone(source), func(raw []byte) bool { return taken[wire.NameOf(raw)] })
		for _, tool := range rule.Collate(in.inspect(unlisted, rule.Inspect)) {
			if !taken[tool.Name] && (len(tool.Headers) > 0 || isBroken(tool)) {
				hidden = append(hidden, tool)
			}
			taken[tool.Name] = true
		}
	}
	slices.SortFunc(hidden, rule.Compare)
	return hidden
}

// isBroken reports a finding after which the tool's headers cannot be known.
func isBroken(tool *rule.Tool) bool {
	return slices.ContainsFunc(tool.Findings, func(f rule.Finding) bool { return rule.Named(f.Rule).Locked })
}

// Names returns the set of the tools' names.
func Names(tools []*rule.Tool) map[string]bool {
	set := make(map[string]bool, len(tools))
	for _, tool := range tools {
		set[tool.Name] = true
	}
	return set
}
