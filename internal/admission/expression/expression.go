// Package expression compiles and evaluates the CEL of validations and of call rules. It does no I/O.
package expression

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/interpreter"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Costs are in CEL's units, of which a core does several million a second.
const (
	// MaxCost bounds one evaluation.
	MaxCost = 250_000
	// maxUsualCost bounds it for an ordinary tool, since a fleet has tens of thousands of those.
	maxUsualCost = 20_000
)

// The errors of Evaluate, beside those of CEL itself.
var (
	ErrFalse     = errors.New("the expression is false")
	ErrTooCostly = fmt.Errorf("it costs more than the limit of %d", MaxCost)
)

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	Source string
	// ReadsBackend is true if its result may change with the backend's URL.
	ReadsBackend bool
	ReadsHeaders bool
	// Names are set for a call rule.
	Names

	program cel.Program
	// untracked takes inputs of under safeBytes. For a short expression, tracking its cost is a third of the work.
	untracked cel.Program
	safeBytes int
	// inReadings is made when a call first needs it.
	inReadings func() (cel.Program, error)
}

// multipliesText matches overloads. CEL charges their cost only after it has built the result.
var multipliesText = regexp.MustCompile(`^(string_replace|string_format|list_join)`)

var errMultipliesText = errors.New(
	"format, replace and join are not available, since their results can outgrow the memory; " +
		"put strings together with +")

// Compile refuses an expression that is invalid, gives no boolean, reads another kind than the given one,
// or is too costly for an ordinary tool.
func Compile(source string, kind *wire.Kind) (*Program, error) {
	compiled, err := compile(validationEnvironment, source, func(p *Program, checked *ast.AST) error {
		for _, reference := range checked.ReferenceMap() {
			p.ReadsBackend = p.ReadsBackend || reference.Name == "backend"
		}
		return checkVariables(checked, kind)
	})
	if err != nil {
		return nil, err
	}
	if cost, _ := compiled.Evaluate(NewInput([]byte(usualTool), Backend{})); cost > maxUsualCost {
		return nil, fmt.Errorf(
			"it costs more than %d for an ordinary tool; use fewer nested loops, or a shorter pattern", maxUsualCost)
	}
	return compiled, nil
}

// compile shows inspect the expression as it was written.
func compile(
	environment func() (*cel.Env, error), source string, inspect func(*Program, *ast.AST) error,
) (*Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1,
			strings.TrimSuffix(first.Message, " (in container '')"))
	}
	if result := checked.OutputType(); !result.IsExactType(cel.BoolType) {
		return nil, fmt.Errorf(
			"its result has the type %s, and must be a bool; compare it with something, as in == true", result)
	}
	for _, reference := range checked.NativeRep().ReferenceMap() {
		if slices.ContainsFunc(reference.OverloadIDs, multipliesText.MatchString) {
			return nil, errMultipliesText
		}
	}
	compiled := &Program{Source: source}
	if err := inspect(compiled, checked.NativeRep()); err != nil {
		return nil, err
	}
	compiled.program, err = plan(env, checked, cel.CostLimit(MaxCost))
	if err == nil && compiled.safeBytes > 0 {
		compiled.untracked, err = env.Program(checked, cel.EvalOptions(cel.OptOptimize))
	}
	if err != nil {
		return nil, err
	}
	return compiled, nil
}

func plan(env *cel.Env, checked *cel.Ast, options ...cel.ProgramOption) (cel.Program, error) {
	if err := addCharges(checked.NativeRep()); err != nil {
		return nil, err
	}
	return env.Program(checked, append(options, cel.CostTracking(sizeCosts{}), cel.EvalOptions(cel.OptOptimize))...)
}

// checkVariables refuses the variable of another kind, with which the expression would fail on every item.
func checkVariables(checked *ast.AST, kind *wire.Kind) error {
	for id, reference := range checked.ReferenceMap() {
		// A comprehension may have a variable of the same name, and of another type.
		typeName := strings.ToLower(checked.GetType(id).TypeName())
		isObject := typeName == reference.Name && objectTypes[checked.GetType(id).TypeName()] != nil
		isInstructions := reference.Name == wire.Instructions.Name && typeName == "string"
		of := strings.Replace(reference.Name, "hints", wire.Tool.Name, 1)
		if (isObject || isInstructions) && of != "backend" && of != kind.Name {
			return fmt.Errorf("it reads %s, and the validation is of the kind %s; set its kind to %s",
				reference.Name, kind.Name, of)
		}
	}
	return nil
}

// Evaluate returns what the evaluation cost, and nil if the input satisfies the expression.
func (p *Program) Evaluate(input interpreter.Activation) (cost uint64, _ error) {
	return run(p.program, input)
}

func run(program cel.Program, input interpreter.Activation) (cost uint64, _ error) {
	value, details, err := program.Eval(input)
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok &&
		cancelled.Cause == interpreter.CostLimitExceeded {
		return MaxCost, ErrTooCostly
	}
	if actual := details.ActualCost(); actual != nil {
		cost = *actual
	}
	if err != nil {
		return cost, err
	}
	if value.Value() != true {
		return cost, ErrFalse
	}
	return cost, nil
}

const usualTool = `{
	"name": "search_orders", "title": "Search orders",
	"description": "Searches the orders of one customer by status and date. It returns one page of results, with the newest order first.",
	"annotations": {"readOnlyHint": true, "openWorldHint": false},
	"inputSchema": {"type": "object", "required": ["customer"], "properties": {
		"customer": {"type": "string", "description": "The ID of the customer."},
		"status": {"type": "string", "enum": ["open", "shipped", "cancelled"]},
		"since": {"type": "string", "format": "date"},
		"limit": {"type": "integer", "minimum": 1, "maximum": 100},
		"cursor": {"type": "string"}
	}}
}`
