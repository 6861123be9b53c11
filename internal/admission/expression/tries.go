package expression

import (
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
)

const rangeVariable, keyVariable = "@range", "@key"

// addTries wraps the whole expression and each condition in it, so that each is tried in its own readings.
func addTries(checked *ast.AST) {
	ed := newEditor(checked)
	visit(checked.Expr(), func(e ast.Expr) {
		switch function, args := e.AsCall().FunctionName(), e.AsCall().Args(); {
		case isBinding(e):
			loop := e.AsComprehension()
			ed.bind(e, loop.AccuVar(), loop.AccuInit(), loop.Result())
		case e.Kind() == ast.ComprehensionKind:
			ed.rewriteLoop(e)
		case isSetFunction(function):
			ed.replace(e, "@"+function, args...)
		// A sum of lists looks at its parts only later, and remembers what it has seen.
		case function == operators.Add && args[0].AsIdent() != accumulator:
			ed.wrap(args[0], settledFunction)
			ed.wrap(args[1], settledFunction)
		}
	})
	visit(checked.Expr(), func(e ast.Expr) {
		for _, condition := range conditionsOf(e) {
			ed.try(condition)
		}
	})
	ed.try(checked.Expr())
}

func isSetFunction(name string) bool { return strings.HasPrefix(name, "sets.") }

func conditionsOf(e ast.Expr) []ast.Expr {
	switch args := e.AsCall().Args(); e.AsCall().FunctionName() {
	case operators.LogicalAnd, operators.LogicalOr:
		return args
	case operators.Conditional:
		return args[:1]
	}
	return nil
}

func (ed *editor) try(condition ast.Expr) {
	if condition.Kind() != ast.IdentKind && condition.Kind() != ast.LiteralKind {
		ed.replace(condition, tryFunction, ed.repeatable(ed.move(condition)))
	}
}

// rewriteLoop has a loop visit all members of an Ambiguous value, and ask in each turn about that member alone.
// One that makes no difference to the loop is then tried on its own, and not with all the others.
func (ed *editor) rewriteLoop(e ast.Expr) {
	loop := e.AsComprehension()
	step, builds := loop.LoopStep(), loop.AccuInit().Kind() != ast.LiteralKind
	over, key, value, visited := ed.move(loop.IterRange()), keyVariable, loop.IterVar(), iteratedFunction
	if loop.HasIterVar2() {
		key, value, visited = loop.IterVar(), loop.IterVar2(), wholeFunction
	}
	if loop.HasIterVar2() && mentions(step, key) { // an index depends on the elements before it
		over = ed.call(settledFunction, over)
	}
	if builds {
		ed.addPartFor(step, key)
	} else {
		ed.addIncludes(step, key)
	}
	rewritten := ed.NewComprehensionTwoVar(ed.newID(), ed.call(visited, ed.ident(rangeVariable)), key, value,
		loop.AccuVar(), loop.AccuInit(), loop.LoopCondition(), step, loop.Result())
	if builds {
		rewritten = ed.call(collectFunction, ed.ident(rangeVariable), rewritten)
	}
	ed.bind(e, rangeVariable, over, rewritten)
}

// addIncludes takes the step "result && condition", "result || condition" or "condition ? more : result".
func (ed *editor) addIncludes(step ast.Expr, key string) {
	conditions := conditionsOf(step)
	condition := conditions[len(conditions)-1]
	isIncluded := ed.call(includesFunction, ed.ident(rangeVariable), ed.ident(key))
	otherwise := types.Bool(step.AsCall().FunctionName() == operators.LogicalAnd)
	ed.replace(condition, operators.Conditional, isIncluded, ed.move(condition), ed.NewLiteral(ed.newID(), otherwise))
}

// addPartFor takes the step "result + [value]", or an insert into a map. Either may be "condition ? step : result".
func (ed *editor) addPartFor(step ast.Expr, key string) {
	addition, conditions := step.AsCall(), conditionsOf(step)
	if conditions != nil {
		addition = addition.Args()[1].AsCall()
	}
	function, overload, args := addition.FunctionName(), overloads.AddList, addition.Args()
	empty := func() ast.Expr { return ed.NewList(ed.newID(), nil, nil) }
	if function == mapInsert {
		overload, empty = mapInsertOfMap, func() ast.Expr { return ed.NewMap(ed.newID(), nil) }
	}
	part := args[1]
	if len(args) == 3 { // the result, a key and a value
		part = ed.NewMap(ed.newID(), []ast.EntryExpr{ed.NewMapEntry(ed.newID(), args[1], args[2], false)})
	}
	if conditions != nil {
		part = ed.call(operators.Conditional, conditions[0], part, empty())
	}
	part = ed.call(partForFunction, ed.ident(rangeVariable), ed.ident(key), part, empty())
	step.SetKindCase(ed.NewCall(step.ID(), function, args[0], part))
	ed.checked.SetReference(step.ID(), ast.NewFunctionReference(overload))
}

func (ed *editor) bind(e ast.Expr, name string, value, body ast.Expr) {
	ed.replace(e, bindFunction, ed.NewLiteral(ed.newID(), types.String(name)), value, body)
}
