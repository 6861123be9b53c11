package expression

import (
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"k8s.io/utils/lru"
)

// The variables of a call rule.
const (
	ToolVariable      = "tool"
	ArgumentsVariable = "arguments"
	HeadersVariable   = "headers"
)

var callEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return newEnvironment(slices.Concat(pathFunctions, urlFunctions, presenceOptions, []cel.EnvOption{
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
	program, err := compile(callEnvironment, source, func(p *Program, checked *ast.AST) (err error) {
		for _, reference := range checked.ReferenceMap() {
			p.ReadsHeaders = p.ReadsHeaders || reference.Name == HeadersVariable
		}
		p.safeBytes = safeBytes(checked, source)
		p.inReadings = sync.OnceValues(func() (cel.Program, error) { return planInReadings(source) })
		p.Names, err = namesIn(checked)
		allowNullParents(checked)
		return err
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
	return env.Extend(readingFunctions...)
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
	allowNullParents(checked.NativeRep())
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
