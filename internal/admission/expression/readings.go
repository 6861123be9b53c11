package expression

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// An input can have too many readings to evaluate the whole expression in each. But most conditions give the same
// result in all readings of what they look at. This file has the functions with which addTries makes use of that.

// ReadingsVariable is the name under which the input of EvaluateReadings gives its Readings.
const ReadingsVariable = "@readings"

// Readings are the ways in which an input can be read.
type Readings interface {
	// Try returns the result of a condition, which it may evaluate many times.
	Try(condition func() ref.Val) ref.Val
}

// Ambiguous is a map or a list with members that some readings leave out.
type Ambiguous interface {
	// Whole has all members, and does not depend on the reading.
	Whole() ref.Val
	// Includes takes a key or an index of Whole.
	Includes(key ref.Val) bool
	// PartFor takes what a loop adds to a list or a map for one member: a list or a map itself, or an error.
	PartFor(key ref.Val, build func() ref.Val) (_ ref.Val, isIncluded bool)
	// Collect takes the sum of what PartFor has returned. Its result may be Ambiguous too.
	Collect(parts ref.Val) ref.Val
}

const (
	tryFunction, bindFunction            = "@try", "@bind"
	wholeFunction, iteratedFunction      = "@whole", "@iterated"
	includesFunction, settledFunction    = "@includes", "@settled"
	partForFunction, collectFunction     = "@partFor", "@collect"
	containsFunction, intersectsFunction = "@sets.contains", "@sets.intersects"
	equivalentFunction                   = "@sets.equivalent"
)

var readingFunctions = []cel.EnvOption{
	ownFunction(tryFunction, 1), ownFunction(bindFunction, 3), ownFunction(partForFunction, 4),
	ownFunction(wholeFunction, 1, cel.UnaryBinding(wholeOf)),
	ownFunction(iteratedFunction, 1, cel.UnaryBinding(iteratedIn)),
	ownFunction(settledFunction, 1, cel.UnaryBinding(Settled)),
	ownFunction(collectFunction, 2, cel.BinaryBinding(collect)),
	ownFunction(includesFunction, 2, cel.BinaryBinding(func(container, key ref.Val) ref.Val {
		return types.Bool(includes(container, key))
	})),
	setFunction(containsFunction, containsAll), setFunction(intersectsFunction, intersect),
	setFunction(equivalentFunction, func(a, b traits.Lister) bool { return containsAll(a, b) && containsAll(b, a) }),
}

func wholeOf(value ref.Val) ref.Val {
	if ambiguous, isAmbiguous := value.(Ambiguous); isAmbiguous {
		return ambiguous.Whole()
	}
	return value
}

func includes(container, key ref.Val) bool {
	ambiguous, isAmbiguous := container.(Ambiguous)
	return !isAmbiguous || ambiguous.Includes(key)
}

// iteratedIn gives a loop with two variables, as its second, what a loop with one would get from the whole.
func iteratedIn(container ref.Val) ref.Val {
	if mapper, isMap := wholeOf(container).(traits.Mapper); isMap {
		return keysTwice{mapper}
	}
	return wholeOf(container)
}

type keysTwice struct{ traits.Mapper }

func (k keysTwice) Get(key ref.Val) ref.Val { return key }

// Settled returns an Ambiguous list as the current reading has it, and any other value as it is.
func Settled(value ref.Val) ref.Val {
	_, isAmbiguous := value.(Ambiguous)
	whole, isList := wholeOf(value).(traits.Lister)
	if !isAmbiguous || !isList {
		return value
	}
	var included []ref.Val
	for i := range lengthOf(whole) {
		if includes(value, i) {
			included = append(included, whole.Get(i))
		}
	}
	return types.NewRefValList(LazyAdapter, included)
}

func lengthOf(list traits.Lister) types.Int {
	length, _ := list.Size().(types.Int)
	return length
}

func collect(container, parts ref.Val) ref.Val {
	if ambiguous, isAmbiguous := container.(Ambiguous); isAmbiguous {
		return ambiguous.Collect(parts)
	}
	return parts
}

// setFunction declares one that takes the place of CEL's, which would ask for the reading of every element.
func setFunction(name string, holds func(a, b traits.Lister) bool) cel.EnvOption {
	return ownFunction(name, 2, cel.BinaryBinding(func(left, right ref.Val) ref.Val {
		a, isList := left.(traits.Lister)
		b, isOtherList := right.(traits.Lister)
		if !isList || !isOtherList {
			return types.NoSuchOverloadErr()
		}
		return types.Bool(holds(a, b))
	}))
}

func containsAll(list, sublist traits.Lister) bool {
	return !hasElement(sublist, func(element ref.Val) bool { return list.Contains(element) != types.True })
}

func intersect(a, b traits.Lister) bool {
	return hasElement(a, func(element ref.Val) bool { return b.Contains(element) == types.True })
}

// Contains is that of a list which may be Ambiguous.
func Contains(list traits.Lister, sought ref.Val) ref.Val {
	return types.Bool(hasElement(list, func(element ref.Val) bool { return sought.Equal(element) == types.True }))
}

// hasElement asks whether the reading includes an element only if that matters.
func hasElement(list traits.Lister, matches func(ref.Val) bool) bool {
	whole, _ := wholeOf(list).(traits.Lister)
	for i := range lengthOf(whole) {
		if matches(whole.Get(i)) && includes(list, i) {
			return true
		}
	}
	return false
}

// planReadings puts steps in place of the functions that evaluate their own arguments.
func planReadings(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if call, isCall := step.(interpreter.InterpretableCall); isCall && lazyFunctions[call.Function()] != nil {
		return lazyCall{call, call.Args(), lazyFunctions[call.Function()]}, nil
	}
	return step, nil
}

type lazyFunction func(*interpreter.ExecutionFrame, []interpreter.InterpretableV2) ref.Val

var lazyFunctions = map[string]lazyFunction{
	tryFunction: execTry, bindFunction: execBind, partForFunction: execPartFor,
}

type lazyCall struct {
	interpreter.InterpretableCall
	args []interpreter.InterpretableV2
	exec lazyFunction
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

// execPartFor takes the container, the key, the part, and an empty one.
func execPartFor(frame *interpreter.ExecutionFrame, args []interpreter.InterpretableV2) ref.Val {
	container, key := args[0].Exec(frame), args[1].Exec(frame)
	build := func() ref.Val { return args[2].Exec(frame) }
	ambiguous, isAmbiguous := container.(Ambiguous)
	if !isAmbiguous {
		return build()
	}
	if part, isIncluded := ambiguous.PartFor(key, build); isIncluded {
		return part
	}
	return args[3].Exec(frame)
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
