package expression

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
)

// linearFunctions take at most one pass over their arguments, and give nothing larger.
var linearFunctions = []string{
	operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional,
	operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater,
	operators.GreaterEquals, operators.In, operators.Index, operators.OptIndex, operators.OptSelect,
	"orValue", "hasValue", overloads.Size, overloads.StartsWith, overloads.EndsWith,
	cleanPathFunction, isUnderFunction, urlFunction, "getScheme", "getHostname", "getPort", "getPath",
}

// safeBytes returns a size of input below which an expression cannot cost too much. It is zero if none is known.
func safeBytes(checked *ast.AST, source string) int {
	isLinear := true
	visit(checked.Expr(), func(e ast.Expr) {
		isOtherCall := e.Kind() == ast.CallKind && !slices.Contains(linearFunctions, e.AsCall().FunctionName())
		isLinear = isLinear && !isOtherCall && e.Kind() != ast.ComprehensionKind && !holdsComputedValues(e)
	})
	if !isLinear {
		return 0
	}
	return max(MaxCost/stepsOf(checked.Expr())-len(source), 0) // no step costs more than a unit for each byte
}
