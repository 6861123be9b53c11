package expression

import (
	"errors"
	"regexp/syntax"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// CEL charges next to nothing for some operations that copy or repeat a value, so a few of them in a row could fill
// the memory. This file charges for every value by the size that it has when it is written out.

// These functions return their argument. They give a cost to steps for which CEL has no hook. No source can name them.
const (
	chargeValue   = "@chargeValue"
	chargePattern = "@chargePattern"
)

// ownFunction declares one that this package adds to expressions.
func ownFunction(name string, arguments int, binding ...cel.OverloadOpt) cel.EnvOption {
	return cel.Function(
		name,
		cel.Overload(name, slices.Repeat([]*cel.Type{cel.DynType}, arguments), cel.DynType, binding...),
	)
}

func unchanged(value ref.Val) ref.Val { return value }

func checkedPattern(pattern ref.Val) ref.Val {
	if patternSize(pattern) > maxPatternSize {
		return types.WrapErr(errPatternTooLarge)
	}
	return pattern
}

// addCharges wraps the lists and maps that an expression builds, and the patterns that it computes.
func addCharges(checked *ast.AST) error {
	ed := newEditor(checked)
	var err error
	visit(checked.Expr(), func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind {
			ed.keepLinear(e)
		}
		if holdsComputedValues(e) {
			ed.wrap(e, chargeValue)
			return
		}
		if e.Kind() != ast.CallKind || e.AsCall().FunctionName() != overloads.Matches {
			return
		}
		args := e.AsCall().Args()
		if pattern := args[len(args)-1]; isComputed(pattern) {
			ed.wrap(pattern, chargePattern)
		} else if patternSize(pattern.AsLiteral()) > maxPatternSize {
			err = errPatternTooLarge
		}
	})
	return err
}

func (ed *editor) keepLinear(e ast.Expr) {
	loop := e.AsComprehension()
	e.SetKindCase(ed.NewComprehensionTwoVar(e.ID(), loop.IterRange(), loop.IterVar(), loop.IterVar2(),
		loop.AccuVar(), loop.AccuInit(), ed.repeatable(loop.LoopCondition()), loop.LoopStep(), loop.Result()))
}

func isComputed(e ast.Expr) bool { return e.Kind() != ast.LiteralKind }

func holdsComputedValues(e ast.Expr) bool {
	switch e.Kind() {
	case ast.ListKind:
		return slices.ContainsFunc(e.AsList().Elements(), isComputed)
	case ast.MapKind:
		return slices.ContainsFunc(e.AsMap().Entries(), func(entry ast.EntryExpr) bool {
			return isComputed(entry.AsMapEntry().Key()) || isComputed(entry.AsMapEntry().Value())
		})
	default:
		return false
	}
}

// sizeCosts goes by the name of a function, since CEL knows no overload where an argument has the type dyn.
type sizeCosts struct{}

// CallCost implements interpreter.ActualCostEstimator. It returns nil where CEL's own cost will do.
func (sizeCosts) CallCost(function, overload string, args []ref.Val, result ref.Val) *uint64 {
	switch function {
	case chargeValue, "optional.unwrap", "unwrapOpt":
		return costOf(result)
	case cleanPathFunction, isUnderFunction, urlFunction:
		return costOf(args...)
	case tryFunction, bindFunction, wholeFunction, iteratedFunction, includesFunction, partForFunction,
		collectFunction, settledFunction, nullAsEmptyFunction:
		return new(uint64(0))
	case containsFunction, intersectsFunction, equivalentFunction:
		return new(1 + costOfSearching(args[0])*costOfSearching(args[1]))
	case operators.Equals, operators.NotEquals:
		// For row == null, CEL would ask for the size of the row, and so make the result depend on its reading.
		if (args[0].Type() == types.MapType) != (args[1].Type() == types.MapType) {
			return new(uint64(1))
		}
	case operators.In:
		if args[1].Type() == types.ListType {
			return new(costOfSearching(args[1]))
		}
	case chargePattern:
		return new(patternSize(args[0]))
	case mapInsert:
		return costOf(args[1:]...)
	case operators.Add:
		if _, isAccumulator := args[0].(traits.MutableLister); isAccumulator {
			return nil // the step of a macro, whose new element has been charged
		}
		if overload == "" || overload == overloads.AddList {
			return costOf(result)
		}
	case overloads.TypeConvertBytes, overloads.TypeConvertString:
		if overload == "" {
			return costOf(result)
		}
	}
	return nil
}

func costOfSearching(value ref.Val) uint64 {
	if list, isList := wholeOf(value).(traits.Lister); isList {
		return uint64(max(lengthOf(list), 1))
	}
	return 1
}

const (
	// bytesPerUnit is CEL's own rate for joining strings.
	bytesPerUnit = 10
	// bytesPerValue makes each element of a list or a map cost one unit.
	bytesPerValue = bytesPerUnit
	maxBytes      = MaxCost * bytesPerUnit
)

func costOf(values ...ref.Val) *uint64 {
	var size uint64
	for _, value := range values {
		size = addSize(size, value)
	}
	return new(size / bytesPerUnit)
}

// addSize counts a value each time that it occurs. It stops once the sum is more than any evaluation can pay for.
func addSize(sum uint64, value ref.Val) uint64 {
	sum += bytesPerValue
	switch v := wholeOf(value).(type) {
	case types.String:
		sum += uint64(len(v))
	case types.Bytes:
		sum += uint64(len(v))
	case *types.Optional:
		if v.HasValue() {
			sum = addSize(sum, v.GetValue())
		}
	case traits.Iterable:
		for elements := v.Iterator(); sum <= maxBytes && elements.HasNext() == types.True; {
			element := elements.Next()
			sum = addSize(sum, element)
			if mapper, isMap := v.(traits.Mapper); isMap {
				sum = addSize(sum, mapper.Get(element))
			}
		}
	}
	return sum
}

const (
	maxPatternBytes = 4096
	// maxPatternSize is in instructions of the compiled pattern, of which the 7 bytes of a{1000} make a thousand.
	maxPatternSize = 10_000
)

var errPatternTooLarge = errors.New("the pattern is too large once its repetitions are written out")

// patternSize is zero for what is no valid pattern, which matches then reports.
func patternSize(pattern ref.Val) uint64 {
	text, _ := pattern.(types.String)
	if len(text) > maxPatternBytes {
		return maxPatternSize + 1
	}
	parsed, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return 0
	}
	return instructionsOf(parsed)
}

func instructionsOf(pattern *syntax.Regexp) uint64 {
	size := uint64(1)
	if pattern.Op == syntax.OpLiteral {
		size = uint64(len(pattern.Rune))
	}
	for _, part := range pattern.Sub {
		size += instructionsOf(part)
	}
	if times := max(pattern.Min, pattern.Max); pattern.Op == syntax.OpRepeat && times > 1 {
		size *= uint64(times)
	}
	return size
}
