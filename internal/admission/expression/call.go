package expression

import (
	"fmt"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"k8s.io/utils/lru"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// The variables of a call rule.
const (
	ToolVariable      = "tool"
	ArgumentsVariable = "arguments"
	HeadersVariable   = "headers"
)

var callEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return newEnvironment(slices.Concat(pathFunctions, urlFunctions, []cel.EnvOption{
		// Otherwise has(arguments.options.force) would be false for options that are JSON inside a string.
		cel.EnableErrorOnBadPresenceTest(true),
		cel.Variable(ToolVariable, cel.StringType),
		cel.Variable(ArgumentsVariable, jsonObject),
		cel.Variable(HeadersVariable, cel.MapType(cel.StringType, cel.StringType)),
	})...)
})

// compiledCalls spares a compilation to each reconcile of a backend, and to each new catalog in the guard.
var compiledCalls = lru.New(2048)

// CompileCall refuses the expression of a call rule if it is invalid, gives no boolean, or names a credential.
func CompileCall(source string) (*Program, error) {
	cached, _ := compiledCalls.Get(source)
	if program, isCached := cached.(*Program); isCached {
		return program, nil
	}
	program, err := compile(callEnvironment, source, func(p *Program, checked *ast.AST) error {
		p.Arguments = membersRead(checked, func(operand string) bool { return operand == ArgumentsVariable })
		p.Members = membersRead(checked, func(operand string) bool { return operand != HeadersVariable })
		headers := membersRead(checked, func(operand string) bool { return operand == HeadersVariable })
		if i := slices.IndexFunc(headers, wire.IsCredentialHeader); i >= 0 {
			return fmt.Errorf("it reads the header %s, and rules never see credentials", headers[i])
		}
		return nil
	})
	if err == nil {
		compiledCalls.Add(source, program)
	}
	return program, err
}

// membersRead returns the sorted members that an expression names. An operand that is no variable has an empty name.
func membersRead(checked *ast.AST, isWanted func(operand string) bool) (names []string) {
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		operand, name := memberOf(e)
		if operand != nil && name != "" && isWanted(operand.AsIdent()) {
			names = append(names, name)
		}
	}))
	slices.Sort(names)
	return slices.Compact(names)
}

// memberOf knows a.b, a.?b, a["b"], a[?"b"] and "b" in a. For anything else, the operand is nil or the name is empty.
func memberOf(e ast.Expr) (operand ast.Expr, name string) {
	if e.Kind() == ast.SelectKind {
		return e.AsSelect().Operand(), e.AsSelect().FieldName()
	}
	var key ast.Expr
	switch args := e.AsCall().Args(); e.AsCall().FunctionName() {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		operand, key = args[0], args[1]
	case operators.In:
		operand, key = args[1], args[0]
	default:
		return nil, ""
	}
	literal, _ := key.AsLiteral().(types.String)
	return operand, string(literal)
}
