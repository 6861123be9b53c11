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
	// SoughtKeys are those that it reads, or compares with the keys that a loop has taken. They are by the name of the
	// member that holds their object, which is "" for the arguments themselves, or else AnyObject.
	SoughtKeys map[string][]string
}

// AnyObject stands for the name of a member that an expression computes.
const AnyObject = "*"

// origin says what the value of an expression may be made of.
type origin struct {
	// variable is set if the value may be arguments or headers itself.
	variable string
	// arguments and members name the members that it may hold, and texts has the literals.
	arguments, members, texts []string
	// objects names, as in SoughtKeys, those that it may hold. With hasKeys, it may hold keys that a loop took from them.
	objects    []string
	hasKeys    bool
	isOfHeader bool
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func merge(parts ...origin) (all origin) {
	for _, part := range parts {
		all = origin{
			variable: cmp.Or(all.variable, part.variable), arguments: union(all.arguments, part.arguments),
			members: union(all.members, part.members), texts: union(all.texts, part.texts),
			objects: union(all.objects, part.objects), hasKeys: all.hasKeys || part.hasKeys,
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
	t := &tracer{checked: checked, Names: Names{SoughtKeys: map[string][]string{}}}
	t.trace(checked.Expr(), map[string]origin{
		ArgumentsVariable: {variable: ArgumentsVariable, objects: []string{""}},
		HeadersVariable:   {variable: HeadersVariable},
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
		found = t.traceCall(e.AsCall().FunctionName(), parts)
	}
	switch t.checked.GetType(e.ID()).Kind() {
	case types.BoolKind, types.IntKind, types.TypeKind: // as from has, size and type
		return origin{}
	default:
		return found
	}
}

var (
	indexes          = []string{operators.Index, operators.OptIndex}
	wholeComparisons = append([]string{operators.Equals, operators.NotEquals, operators.In}, indexes...)
	partComparisons  = []string{overloads.StartsWith, overloads.EndsWith, overloads.Contains, overloads.Matches}
)

// traceCall also takes the parts of a list or a map, which have no function.
func (t *tracer) traceCall(function string, parts []origin) origin {
	isWhole := slices.Contains(wholeComparisons, function) || isSetFunction(function)
	if isWhole || slices.Contains(partComparisons, function) {
		t.compare(parts[0], parts[1], isWhole)
		t.compare(parts[1], parts[0], isWhole)
	}
	if slices.Contains(indexes, function) {
		return memberIn(parts[0])
	}
	return merge(parts...)
}

// memberIn returns the origin of a member or an element whose key is not known.
func memberIn(container origin) origin {
	container.variable, container.objects = "", union(container.objects, []string{AnyObject})
	return container
}

func (t *tracer) compare(value, other origin, isWhole bool) {
	if value.hasKeys && isWhole {
		t.seek(value.objects, other.texts)
	}
	if len(other.texts)+len(other.members) > 0 || other.isOfHeader {
		t.ComparedArguments = union(t.ComparedArguments, value.arguments)
		t.ComparedMembers = union(t.ComparedMembers, value.members)
	}
}

func (t *tracer) seek(objects, keys []string) {
	for _, object := range objects {
		if len(keys) > 0 {
			t.SoughtKeys[object] = union(t.SoughtKeys[object], keys)
		}
	}
}

// traceMember also takes "name" in operand, which may be a search in a list.
func (t *tracer) traceMember(operand origin, name string, isSearch bool) origin {
	names := []string{name}
	t.seek(operand.objects, names)
	if isSearch {
		t.compare(operand, origin{texts: names}, true)
	}
	switch operand.variable {
	case ArgumentsVariable:
		t.Arguments = union(t.Arguments, names)
		return origin{arguments: names, members: names, objects: names}
	case HeadersVariable:
		if wire.IsCredentialHeader(name) {
			t.err = fmt.Errorf("it reads the header %s, and rules never see credentials", name)
		}
		return origin{isOfHeader: true}
	}
	return origin{members: names, objects: names, texts: operand.texts}
}

func (t *tracer) traceLoop(e ast.Expr, outer map[string]origin) origin {
	loop, scope := e.AsComprehension(), maps.Clone(outer)
	if isBinding(e) {
		scope[loop.AccuVar()] = t.trace(loop.AccuInit(), outer)
		return t.trace(loop.Result(), scope)
	}
	element := t.trace(loop.IterRange(), outer)
	scope[loop.IterVar2()] = memberIn(element)
	element.variable = ""
	element.hasKeys = element.hasKeys || t.checked.GetType(loop.IterRange().ID()).Kind() != types.ListKind
	scope[loop.IterVar()] = element
	return t.trace(loop.LoopStep(), scope)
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
