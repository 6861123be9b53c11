package expression

import (
	"maps"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

var jsonObject = cel.MapType(cel.StringType, cel.DynType)

// objectTypes gives the variables fixed fields. A misspelled field then fails to compile,
// where otherwise it would fail on every tool and exclude them all.
var objectTypes = map[string]map[string]*cel.Type{
	"Tool": {
		"name": cel.StringType, "title": cel.StringType, "description": cel.StringType,
		"inputSchema": jsonObject, "outputSchema": jsonObject, "annotations": cel.ObjectType("Annotations"),
		"icons": cel.ListType(jsonObject), "execution": jsonObject, "_meta": jsonObject,
	},
	"Annotations": {
		"title": cel.StringType, "readOnlyHint": cel.BoolType, "destructiveHint": cel.BoolType,
		"idempotentHint": cel.BoolType, "openWorldHint": cel.BoolType,
	},
	"Hints": {
		"readOnly": cel.BoolType, "destructive": cel.BoolType, "idempotent": cel.BoolType, "openWorld": cel.BoolType,
	},
	"Prompt": {
		"name": cel.StringType, "title": cel.StringType, "description": cel.StringType,
		"arguments": cel.ListType(jsonObject), "icons": cel.ListType(jsonObject), "_meta": jsonObject,
	},
	"Template": {
		"uriTemplate": cel.StringType, "name": cel.StringType, "title": cel.StringType, "description": cel.StringType,
		"mimeType": cel.StringType, "annotations": jsonObject, "icons": cel.ListType(jsonObject), "_meta": jsonObject,
	},
	"View":    {"uri": cel.StringType, "contents": cel.ListType(jsonObject), "_meta": jsonObject},
	"Skill":   {"uri": cel.StringType, "frontmatter": jsonObject, "resources": cel.DynType, "_meta": jsonObject},
	"Backend": {"namespace": cel.StringType, "name": cel.StringType, "url": cel.StringType},
}

// newEnvironment adds to the functions that all expressions have.
func newEnvironment(options ...cel.EnvOption) (*cel.Env, error) {
	return cel.NewEnv(append([]cel.EnvOption{
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Strings(), ext.Sets(), ext.Bindings(), ext.TwoVarComprehensions(),
		ownFunction(chargeValue, 1, cel.UnaryBinding(unchanged)),
		ownFunction(chargePattern, 1, cel.UnaryBinding(checkedPattern)),
	}, options...)...)
}

var validationEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return newEnvironment(
		withObjectTypes,
		cel.HomogeneousAggregateLiterals(), // a call rule needs [null, false]
		cel.Variable("tool", cel.ObjectType("Tool")),
		cel.Variable("hints", cel.ObjectType("Hints")),
		cel.Variable(wire.Instructions.Name, cel.StringType),
		cel.Variable(wire.Prompt.Name, cel.ObjectType("Prompt")),
		cel.Variable(wire.Template.Name, cel.ObjectType("Template")),
		cel.Variable(wire.View.Name, cel.ObjectType("View")),
		cel.Variable(wire.Skill.Name, cel.ObjectType("Skill")),
		cel.Variable("backend", cel.ObjectType("Backend")),
	)
})

func withObjectTypes(env *cel.Env) (*cel.Env, error) {
	return cel.CustomTypeProvider(typeProvider{env.CELTypeProvider()})(env)
}

// typeProvider tells the type checker of objectTypes. At run time their values are maps.
type typeProvider struct{ types.Provider }

func (p typeProvider) FindStructType(name string) (*types.Type, bool) {
	if objectTypes[name] == nil {
		return p.Provider.FindStructType(name)
	}
	return types.NewTypeTypeWithParam(cel.ObjectType(name)), true
}

func (p typeProvider) FindStructFieldNames(name string) ([]string, bool) {
	if objectTypes[name] == nil {
		return p.Provider.FindStructFieldNames(name)
	}
	return slices.Sorted(maps.Keys(objectTypes[name])), true
}

func (p typeProvider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if objectTypes[name][field] == nil {
		return p.Provider.FindStructFieldType(name, field)
	}
	return &types.FieldType{Type: objectTypes[name][field]}, true
}
