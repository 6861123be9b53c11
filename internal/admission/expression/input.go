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

// Hints are what a tool's annotations say, with the specification's defaults.
type Hints struct{ ReadOnly, Destructive, Idempotent, OpenWorld bool }

// HintsOf gives destructiveHint and idempotentHint no meaning for a read-only tool.
func HintsOf(definition []byte) (Hints, error) {
	var tool struct {
		Annotations struct {
			ReadOnly    bool  `json:"readOnlyHint"`
			Destructive *bool `json:"destructiveHint"`
			Idempotent  bool  `json:"idempotentHint"`
			OpenWorld   *bool `json:"openWorldHint"`
		} `json:"annotations"`
	}
	err := json.Unmarshal(definition, &tool)
	given := tool.Annotations
	return Hints{
		ReadOnly:    given.ReadOnly,
		Destructive: !given.ReadOnly && (given.Destructive == nil || *given.Destructive),
		Idempotent:  given.ReadOnly || given.Idempotent,
		OpenWorld:   given.OpenWorld == nil || *given.OpenWorld,
	}, err
}

func hintsOf(definition []byte) any {
	hints, err := HintsOf(definition)
	if err != nil {
		return types.NewErr("the annotations are malformed")
	}
	return map[string]bool{
		"readOnly": hints.ReadOnly, "destructive": hints.Destructive,
		"idempotent": hints.Idempotent, "openWorld": hints.OpenWorld,
	}
}
