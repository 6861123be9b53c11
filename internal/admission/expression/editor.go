package expression

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// editor changes a checked expression in place.
type editor struct {
	ast.ExprFactory
	checked *ast.AST
	lastID  int64
}

func newEditor(checked *ast.AST) *editor {
	return &editor{ExprFactory: ast.NewExprFactory(), checked: checked, lastID: ast.MaxID(checked)}
}

func (ed *editor) newID() int64 {
	ed.lastID++
	return ed.lastID
}

func (ed *editor) ident(name string) ast.Expr { return ed.NewIdent(ed.newID(), name) }

// call takes one of this package's functions, whose overload has the same name.
func (ed *editor) call(function string, args ...ast.Expr) ast.Expr {
	id := ed.newID()
	ed.checked.SetReference(id, ast.NewFunctionReference(function))
	return ed.NewCall(id, function, args...)
}

// move returns what e is, under a new ID, so that e can be replaced.
func (ed *editor) move(e ast.Expr) ast.Expr {
	moved := ed.NewUnspecifiedExpr(ed.newID())
	moved.SetKindCase(e)
	ed.checked.SetType(moved.ID(), ed.checked.GetType(e.ID()))
	if reference := ed.checked.ReferenceMap()[e.ID()]; reference != nil {
		ed.checked.SetReference(moved.ID(), reference)
	}
	return moved
}

// replace turns e into a call of one of this package's functions.
func (ed *editor) replace(e ast.Expr, function string, args ...ast.Expr) {
	e.SetKindCase(ed.NewCall(e.ID(), function, args...))
	ed.checked.SetReference(e.ID(), ast.NewFunctionReference(function))
}

func (ed *editor) wrap(e ast.Expr, function string) { ed.replace(e, function, ed.move(e)) }

// repeatable works around CEL's cost tracker, which keeps the values of every turn of a loop on a stack that it
// searches at each step: 20,000 turns would take half a second. After an ||, it cuts the stack at the ID of each
// operand. So a condition becomes "condition || false", in which false has the ID of the last turn's result.
func (ed *editor) repeatable(condition ast.Expr) ast.Expr {
	id := ed.newID()
	return ed.NewCall(id, operators.LogicalOr, condition, ed.NewLiteral(id, types.False))
}
