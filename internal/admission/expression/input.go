package expression

import (
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
)

// Backend is what expressions see of an MCPBackend.
type Backend struct{ Namespace, Name, URL string }

// Input is one tool, or one item of content. It reads the definition only as far as expressions ask for it.
type Input struct {
	backend     Backend
	tool, hints func() any
}

// NewInput takes a definition.
func NewInput(definition []byte, backend Backend) *Input {
	return &Input{
		backend: backend,
		tool:    sync.OnceValue(func() any { return toolOf(definition) }),
		hints:   sync.OnceValue(func() any { return hintsOf(definition) }),
	}
}

// ResolveName implements interpreter.Activation.
func (in *Input) ResolveName(name string) (any, bool) {
	switch name {
	case "tool":
		return in.tool(), true
	case "hints":
		return in.hints(), true
	case "backend":
		return map[string]string{"namespace": in.backend.Namespace, "name": in.backend.Name, "url": in.backend.URL},
			true
	}
	// The definition of content has one member, which is named like its variable.
	members, _ := in.tool().(map[string]any)
	content, isThere := members[name]
	return content, isThere
}

// Parent implements interpreter.Activation.
func (*Input) Parent() interpreter.Activation { return nil }

func toolOf(definition []byte) any {
	var tool map[string]any
	if err := json.Unmarshal(definition, &tool); err != nil {
		return types.NewErr("the definition cannot be read as CEL values")
	}
	return tool
}

// hintsOf fills in the specification's defaults.
// It gives destructiveHint and idempotentHint no meaning for a read-only tool.
func hintsOf(definition []byte) any {
	var tool struct {
		Annotations struct {
			ReadOnly    bool  `json:"readOnlyHint"`
			Destructive *bool `json:"destructiveHint"`
			Idempotent  bool  `json:"idempotentHint"`
			OpenWorld   *bool `json:"openWorldHint"`
		} `json:"annotations"`
	}
	if err := json.Unmarshal(definition, &tool); err != nil {
		return types.NewErr("the annotations are malformed")
	}
	given := tool.Annotations
	return map[string]bool{
		"readOnly":    given.ReadOnly,
		"destructive": !given.ReadOnly && (given.Destructive == nil || *given.Destructive),
		"idempotent":  given.ReadOnly || given.Idempotent,
		"openWorld":   given.OpenWorld == nil || *given.OpenWorld,
	}
}
