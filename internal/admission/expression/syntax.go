package expression

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/parser"
)

// accumulator is the variable in which the loop of a macro keeps its result.
const accumulator = parser.HiddenAccumulatorName

// The step of transformMap and transformMapEntry, and its overload for the latter.
const mapInsert, mapInsertOfMap = "cel.@mapInsert", "@mapInsert_map_map"

// visit comes to the parts of an expression before the expression itself.
func visit(e ast.Expr, visitor func(ast.Expr)) { ast.PostOrderVisit(e, ast.NewExprVisitor(visitor)) }

func stepsOf(e ast.Expr) (steps int) {
	visit(e, func(ast.Expr) { steps++ })
	return steps
}

func mentions(e ast.Expr, variable string) (isMentioned bool) {
	visit(e, func(part ast.Expr) { isMentioned = isMentioned || part.AsIdent() == variable })
	return isMentioned
}

// isBinding reports whether an expression is what cel.bind expands to: a loop over no elements.
func isBinding(e ast.Expr) bool {
	return e.Kind() == ast.ComprehensionKind && e.AsComprehension().IterVar() == "#unused"
}
