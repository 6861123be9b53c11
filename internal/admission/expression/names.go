package expression

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Names are those that a call rule uses. Each list is sorted.
type Names struct {
	// Arguments are those that it reads, or asks for with has or in.
	Arguments []string
	// ComparedArguments are those that it compares with a text. ComparedMembers is the same at any depth.
	ComparedArguments, ComparedMembers []string
	// SoughtKeys are the texts that it looks for among the keys that a loop has taken from an object.
	// A pattern counts as one text.
	SoughtKeys []string
}

// origin says what the value of an expression may be made of.
type origin struct {
	// variable is set if the value may be arguments or headers itself.
	variable string
	// arguments and members name the members that it may hold, and texts has the literals.
	arguments, members, texts []string
	// hasKeys is true if it may hold keys that a loop has taken, and isCopy if it may hold a map that a loop has built.
	hasKeys, isCopy bool
	isOfHeader      bool
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func merge(parts ...origin) (all origin) {
	for _, part := range parts {
		all = origin{
			variable: cmp.Or(all.variable, part.variable), arguments: union(all.arguments, part.arguments),
			members: union(all.members, part.members), texts: union(all.texts, part.texts),
			hasKeys: all.hasKeys || part.hasKeys, isCopy: all.isCopy || part.isCopy,
			isOfHeader: all.isOfHeader || part.isOfHeader,
		}
	}
	return all
}

// tracer follows values through an expression.
type tracer struct {
	Names
	checked *ast.AST
	err     error
}

// namesIn refuses an expression that names a credential.
func namesIn(checked *ast.AST) (Names, error) {
	t := &tracer{checked: checked}
	t.trace(checked.Expr(), map[string]origin{
		ArgumentsVariable: {variable: ArgumentsVariable}, HeadersVariable: {variable: HeadersVariable},
	})
	return t.Names, t.err
}

func (t *tracer) trace(e ast.Expr, scope map[string]origin) (found origin) {
	operand, name := memberOf(e)
	switch {
	case e.Kind() == ast.IdentKind:
		return scope[e.AsIdent()]
	case textOf(e) != "":
		return origin{texts: []string{textOf(e)}}
	case name != "":
		found = t.traceMember(t.trace(operand, scope), name, e.AsCall().FunctionName() == operators.In)
	case e.Kind() == ast.ComprehensionKind:
		found = t.traceLoop(e, scope)
	default:
		var parts []origin
		for _, child := range ast.NavigateExpr(t.checked, e).Children() {
			parts = append(parts, t.trace(child, scope))
		}
		if function := e.AsCall().FunctionName(); slices.Contains(comparisons, function) || isSetFunction(function) {
			t.compare(parts[0], parts[1])
			t.compare(parts[1], parts[0])
		}
		found = merge(parts...)
	}
	switch t.checked.GetType(e.ID()).Kind() {
	case types.BoolKind, types.IntKind, types.TypeKind: // as from has, size and type
		return origin{}
	default:
		return found
	}
}

var comparisons = []string{
	operators.Equals, operators.NotEquals, operators.In, operators.Index, operators.OptIndex,
	overloads.StartsWith, overloads.EndsWith, overloads.Contains, overloads.Matches,
}

func (t *tracer) compare(value, other origin) {
	if value.hasKeys {
		t.SoughtKeys = union(t.SoughtKeys, other.texts)
	}
	if len(other.texts)+len(other.members) > 0 || other.isOfHeader {
		t.ComparedArguments = union(t.ComparedArguments, value.arguments)
		t.ComparedMembers = union(t.ComparedMembers, value.members)
	}
}

// traceMember also takes "name" in operand, which may be a search in a list.
func (t *tracer) traceMember(operand origin, name string, isSearch bool) origin {
	names := []string{name}
	if operand.isCopy {
		t.SoughtKeys = union(t.SoughtKeys, names)
	}
	if isSearch {
		t.compare(operand, origin{texts: names})
	}
	switch operand.variable {
	case ArgumentsVariable:
		t.Arguments = union(t.Arguments, names)
		return origin{arguments: names, members: names}
	case HeadersVariable:
		if wire.IsCredentialHeader(name) {
			t.err = fmt.Errorf("it reads the header %s, and rules never see credentials", name)
		}
		return origin{isOfHeader: true}
	}
	return origin{members: names, isCopy: operand.isCopy}
}

func (t *tracer) traceLoop(e ast.Expr, outer map[string]origin) origin {
	loop, scope := e.AsComprehension(), maps.Clone(outer)
	if isBinding(e) {
		scope[loop.AccuVar()] = t.trace(loop.AccuInit(), outer)
		return t.trace(loop.Result(), scope)
	}
	element := t.trace(loop.IterRange(), outer)
	element.variable = ""
	scope[loop.IterVar2()] = element
	element.hasKeys = element.hasKeys || t.checked.GetType(loop.IterRange().ID()).Kind() != types.ListKind
	scope[loop.IterVar()] = element
	built := t.trace(loop.LoopStep(), scope)
	built.isCopy = built.isCopy || loop.AccuInit().Kind() == ast.MapKind
	return built
}

// memberOf knows a.b, has(a.b), a.?b, a["b"], a[?"b"] and "b" in a. For anything else, the name is empty.
func memberOf(e ast.Expr) (operand ast.Expr, name string) {
	if e.Kind() == ast.SelectKind {
		return e.AsSelect().Operand(), e.AsSelect().FieldName()
	}
	switch args := e.AsCall().Args(); e.AsCall().FunctionName() {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		return args[0], textOf(args[1])
	case operators.In:
		return args[1], textOf(args[0])
	}
	return nil, ""
}

// textOf returns "" unless an expression is a string literal.
func textOf(e ast.Expr) string {
	literal, _ := e.AsLiteral().(types.String)
	return string(literal)
}
