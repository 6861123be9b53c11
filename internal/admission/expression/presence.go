package expression

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// In a call rule, has(arguments.options.force) fails if the options are no object, since they may be JSON inside a
// string. A null is the exception: it has no members for any server, and models send it for an object they do not mean.

const nullAsEmptyFunction = "@nullAsEmpty"

var presenceOptions = []cel.EnvOption{
	cel.EnableErrorOnBadPresenceTest(true), ownFunction(nullAsEmptyFunction, 1, cel.UnaryBinding(nullAsEmpty)),
}

var emptyObject = types.NewStringStringMap(types.DefaultTypeAdapter, map[string]string{})

func nullAsEmpty(value ref.Val) ref.Val {
	optional, isOptional := value.(*types.Optional)
	switch {
	case value == types.NullValue:
		return emptyObject
	case isOptional && optional.HasValue() && optional.GetValue() == types.NullValue:
		return types.OptionalNone
	}
	return value
}

// allowNullParents wraps each value that an expression asks for a member which may be absent.
func allowNullParents(checked *ast.AST) {
	ed := newEditor(checked)
	visit(checked.Expr(), func(e ast.Expr) {
		var parent ast.Expr
		function := e.AsCall().FunctionName()
		switch {
		case e.Kind() == ast.SelectKind:
			parent = e.AsSelect().Operand()
		case function == operators.Index, function == operators.OptIndex, function == operators.OptSelect:
			parent = e.AsCall().Args()[0]
		default:
			return
		}
		mayBeAbsent := e.AsSelect().IsTestOnly() || function == operators.OptIndex || function == operators.OptSelect ||
			checked.GetType(parent.ID()).TypeName() == types.OptionalType.TypeName()
		if mayBeAbsent && parent.AsIdent() != ArgumentsVariable {
			ed.wrap(parent, nullAsEmptyFunction)
		}
	})
}
