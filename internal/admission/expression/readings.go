package expression

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// An input can have too many readings to evaluate the whole expression in each. But most conditions give the same
// result in all readings of what they look at. This file rewrites an expression to try each condition on its own.

// ReadingsVariable is the name under which the input of EvaluateReadings gives its Readings.
const ReadingsVariable = "@readings"

// Readings are the ways in which an input can be read.
type Readings interface {
	// Try returns the result of a condition, which it may evaluate many times.
	Try(condition func() ref.Val) ref.Val
}

// Ambiguous is a map with members that some readings leave out.
type Ambiguous interface {
	// Whole has all members, and does not depend on the reading.
	Whole() traits.Mapper
	// Includes takes a key of Whole.
	Includes(key ref.Val) bool
}

const (
	tryFunction, bindFunction       = "@try", "@bind"
	wholeFunction, includesFunction = "@whole", "@includes"
	rangeVariable                   = "@range"
)

var readingFunctions = []cel.EnvOption{
	ownFunction(tryFunction, 1), ownFunction(bindFunction, 3),
	ownFunction(wholeFunction, 1, cel.UnaryBinding(wholeOf)),
	ownFunction(includesFunction, 2, cel.BinaryBinding(func(container, key ref.Val) ref.Val {
		ambiguous, isAmbiguous := container.(Ambiguous)
		return types.Bool(!isAmbiguous || ambiguous.Includes(key))
	})),
}

func wholeOf(value ref.Val) ref.Val {
	if ambiguous, isAmbiguous := value.(Ambiguous); isAmbiguous {
		return ambiguous.Whole()
	}
	return value
}

// addTries wraps the whole expression, and each condition in it.
func addTries(checked *ast.AST) {
	ed := newEditor(checked)
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind {
			ed.rewriteLoop(e)
		}
	}))
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		for _, condition := range conditionsOf(e) {
			ed.try(condition)
		}
	}))
	ed.try(checked.Expr())
}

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

// rewriteLoop has a loop visit all members of a map, and ask in its condition whether the reading includes each.
// A member that makes no difference to the loop is then tried on its own, and not with all the others.
func (ed *editor) rewriteLoop(e ast.Expr) {
	loop := e.AsComprehension()
	if over := loop.IterRange(); over.Kind() == ast.ListKind && over.AsList().Size() == 0 { // as cel.bind has it
		ed.bind(e, loop.AccuVar(), loop.AccuInit(), loop.Result())
		return
	}
	conditions := conditionsOf(loop.LoopStep())
	if conditions == nil {
		return
	}
	// The step of a macro is "result && condition", "result || condition" or "condition ? more : result".
	condition := conditions[len(conditions)-1]
	isIncluded := ed.call(
		includesFunction,
		ed.NewIdent(ed.newID(), rangeVariable),
		ed.NewIdent(ed.newID(), loop.IterVar()),
	)
	otherwise := types.Bool(loop.LoopStep().AsCall().FunctionName() == operators.LogicalAnd)
	ed.replace(condition, operators.Conditional, isIncluded, ed.move(condition), ed.NewLiteral(ed.newID(), otherwise))

	over := ed.move(loop.IterRange())
	ed.replace(loop.IterRange(), wholeFunction, ed.NewIdent(ed.newID(), rangeVariable))
	ed.bind(e, rangeVariable, over, ed.move(e))
}

func (ed *editor) bind(e ast.Expr, name string, value, body ast.Expr) {
	ed.replace(e, bindFunction, ed.NewLiteral(ed.newID(), types.String(name)), value, body)
}

// planReadings puts steps in place of the functions that evaluate their own arguments.
func planReadings(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, isCall := step.(interpreter.InterpretableCall)
	switch {
	case isCall && call.Function() == tryFunction:
		return lazyCall{call, call.Args(), execTry}, nil
	case isCall && call.Function() == bindFunction:
		return lazyCall{call, call.Args(), execBind}, nil
	}
	return step, nil
}

type lazyCall struct {
	interpreter.InterpretableCall
	args []interpreter.InterpretableV2
	exec func(*interpreter.ExecutionFrame, []interpreter.InterpretableV2) ref.Val
}

func (c lazyCall) Exec(frame *interpreter.ExecutionFrame) ref.Val { return c.exec(frame, c.args) }

func (c lazyCall) Eval(input interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(input))
}

func execTry(frame *interpreter.ExecutionFrame, args []interpreter.InterpretableV2) ref.Val {
	variable, _ := frame.ResolveName(ReadingsVariable)
	readings, _ := variable.(Readings)
	return readings.Try(func() ref.Val { return args[0].Exec(frame) })
}

// execBind evaluates the value at once. cel.bind would do so at its first use, and keep it for the next reading.
func execBind(frame *interpreter.ExecutionFrame, args []interpreter.InterpretableV2) ref.Val {
	name, _ := args[0].Exec(frame).(types.String)
	inner := frame.Push(binding{string(name), args[1].Exec(frame)})
	defer inner.Pop()
	return args[2].Exec(inner)
}

// binding is an interpreter.Activation with one variable.
type binding struct {
	name  string
	value ref.Val
}

func (b binding) ResolveName(name string) (any, bool) { return b.value, name == b.name }

func (binding) Parent() interpreter.Activation { return nil }
