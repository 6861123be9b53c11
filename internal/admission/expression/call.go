package expression

import (
	"fmt"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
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
		cel.CustomTypeAdapter(LazyAdapter),
		cel.Variable(ToolVariable, cel.StringType),
		cel.Variable(ArgumentsVariable, jsonObject),
		cel.Variable(HeadersVariable, cel.MapType(cel.StringType, cel.StringType)),
	})...)
})

// Lazy is a part of the arguments that is decoded only if an expression reads it.
type Lazy interface{ Decode() ref.Val }

// LazyAdapter decodes Lazy values. The environment needs it too, since lists and maps hand them to loops as they are.
var LazyAdapter lazyAdapter

type lazyAdapter struct{}

func (lazyAdapter) NativeToValue(native any) ref.Val {
	if lazy, isLazy := native.(Lazy); isLazy {
		return lazy.Decode()
	}
	return types.DefaultTypeAdapter.NativeToValue(native)
}

// compiledCalls spares a compilation to each reconcile of a backend, and to each new catalog in the guard.
var compiledCalls = lru.New(2048)

// CompileCall refuses the expression of a call rule if it is invalid, gives no boolean, or names a credential.
func CompileCall(source string) (*Program, error) {
	cached, _ := compiledCalls.Get(source)
	if program, isCached := cached.(*Program); isCached {
		return program, nil
	}
	program, err := compile(callEnvironment, source, func(p *Program, checked *ast.AST) error {
		for _, m := range membersOf(checked) {
			if m.operand == HeadersVariable && wire.IsCredentialHeader(m.name) {
				return fmt.Errorf("it reads the header %s, and rules never see credentials", m.name)
			}
			p.noteMember(m)
		}
		for _, reference := range checked.ReferenceMap() {
			p.ReadsHeaders = p.ReadsHeaders || reference.Name == HeadersVariable
		}
		p.safeBytes = safeBytes(checked, source)
		p.inReadings = sync.OnceValues(func() (cel.Program, error) { return planInReadings(source) })
		return nil
	})
	if err == nil {
		compiledCalls.Add(source, program)
	}
	return program, err
}

// EvaluateCall is Evaluate for a call rule. It takes the size of all that the rule can read.
func (p *Program) EvaluateCall(input interpreter.Activation, inputBytes int) error {
	program := p.program
	if inputBytes < p.safeBytes {
		program = p.untracked
	}
	_, err := run(program, input)
	return err
}

// maxReadingsCost leaves room to try the conditions of the largest call several times.
const maxReadingsCost = 8 * MaxCost

var readingsEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	env, err := callEnvironment()
	if err != nil {
		return nil, err
	}
	return env.Extend(append(slices.Clip(readingFunctions), fusingMacros)...)
})

func planInReadings(source string) (cel.Program, error) {
	env, err := readingsEnvironment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, issues.Err()
	}
	addTries(checked.NativeRep())
	return plan(env, checked, cel.CostLimit(maxReadingsCost), cel.CustomDecoratorV2(planReadings))
}

// EvaluateReadings is EvaluateCall, in which each condition goes through the input's Readings.
func (p *Program) EvaluateReadings(input interpreter.Activation) error {
	program, err := p.inReadings()
	if err != nil {
		return err
	}
	_, err = run(program, input)
	return err
}

// member is one that an expression names. Its operand is empty unless that is a variable.
type member struct {
	operand, name  string
	isPresenceTest bool
}

func (p *Program) noteMember(m member) {
	if m.operand == ArgumentsVariable {
		p.Arguments = withName(p.Arguments, m.name)
	}
	if m.operand == ArgumentsVariable && !m.isPresenceTest {
		p.ArgumentValues = withName(p.ArgumentValues, m.name)
	}
	if m.operand != HeadersVariable && !m.isPresenceTest {
		p.MemberValues = withName(p.MemberValues, m.name)
	}
}

func withName(sorted []string, name string) []string {
	i, isThere := slices.BinarySearch(sorted, name)
	if isThere {
		return sorted
	}
	return slices.Insert(sorted, i, name)
}

func membersOf(checked *ast.AST) (members []member) {
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if m := memberOf(e); m.name != "" {
			members = append(members, m)
		}
	}))
	return members
}

// memberOf knows a.b, has(a.b), a.?b, a["b"], a[?"b"] and "b" in a. For anything else, the name is empty.
func memberOf(e ast.Expr) member {
	if e.Kind() == ast.SelectKind {
		selection := e.AsSelect()
		return member{selection.Operand().AsIdent(), selection.FieldName(), selection.IsTestOnly()}
	}
	textOf := func(key ast.Expr) string {
		literal, _ := key.AsLiteral().(types.String)
		return string(literal)
	}
	switch args := e.AsCall().Args(); e.AsCall().FunctionName() {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		return member{operand: args[0].AsIdent(), name: textOf(args[1])}
	case operators.In:
		return member{operand: args[1].AsIdent(), name: textOf(args[0]), isPresenceTest: true}
	}
	return member{}
}
