package expression

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
)

// A list that filter or map has built depends on the readings of all its elements together. These macros join
// the loop that builds it to an all or an exists that follows, so that each element is tried on its own.
var fusingMacros = cel.Macros(
	cel.ReceiverMacro(operators.All, 2, fusing(parser.MakeAll, types.True, maxFusedSteps)),
	cel.ReceiverMacro(operators.Exists, 2, fusing(parser.MakeExists, types.False, maxFusedSteps)),
)

const elementVariable = "@element"

// maxFusedSteps bounds what is copied, which doubles with each loop of a chain.
const maxFusedSteps = 2000

// fusing takes a quantifier, and the condition that leaves its result as it is. list.map(x, kept, value).all(y, c)
// becomes list.all(x, kept ? c : true), with y bound to the value, and fails wherever building the list would.
func fusing(quantifier cel.MacroFactory, neutral types.Bool, maxSteps int) cel.MacroFactory {
	return func(f cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
		kept, value := partsOfBuiltList(f, target)
		if value == nil || stepsOf(target) > maxSteps {
			return quantifier(f, target, args)
		}
		loop := target.AsComprehension()
		// The condition must not see x, since it may mean another variable of that name.
		ofElement := func(e ast.Expr) ast.Expr {
			return newBinding(f, loop.IterVar(), f.NewIdent(elementVariable), f.Copy(e))
		}
		overKept := func(quantifier cel.MacroFactory, neutral types.Bool, condition ast.Expr) ast.Expr {
			condition = f.NewCall(operators.Conditional, ofElement(kept), condition, f.NewLiteral(neutral))
			fused, _ := fusing(quantifier, neutral, maxSteps/2)( // only the name of the variable could be wrong
				f, f.Copy(loop.IterRange()), []ast.Expr{f.NewIdent(elementVariable), condition})
			return fused
		}
		hasValue := f.NewMemberCall("hasValue", f.NewCall("optional.of", ofElement(value)))
		canBeBuilt := overKept(parser.MakeAll, types.True, hasValue)
		result := overKept(quantifier, neutral, newBinding(f, args[0].AsIdent(), ofElement(value), args[1]))
		return f.NewCall(operators.Conditional, canBeBuilt, result, f.NewLiteral(types.False)), nil
	}
}

// partsOfBuiltList takes what filter and map expand to, whose step is "kept ? list + [value] : list", or only the sum.
// It returns nil for any other expression.
func partsOfBuiltList(f cel.MacroExprFactory, e ast.Expr) (kept, value ast.Expr) {
	loop := e.AsComprehension()
	if e.Kind() != ast.ComprehensionKind || loop.HasIterVar2() || loop.AccuInit().Kind() != ast.ListKind {
		return nil, nil
	}
	kept, step := f.NewLiteral(types.True), loop.LoopStep().AsCall()
	if step.FunctionName() == operators.Conditional {
		kept, step = step.Args()[0], step.Args()[1].AsCall()
	}
	if step.FunctionName() != operators.Add {
		return nil, nil
	}
	return kept, step.Args()[1].AsList().Elements()[0]
}

func stepsOf(e ast.Expr) (steps int) {
	ast.PostOrderVisit(e, ast.NewExprVisitor(func(ast.Expr) { steps++ }))
	return steps
}

// newBinding returns what cel.bind expands to.
func newBinding(f cel.MacroExprFactory, name string, value, body ast.Expr) ast.Expr {
	return f.NewComprehension(f.NewList(), "#unused", name, value, f.NewLiteral(types.False), f.NewIdent(name), body)
}
