// Package callrule judges the arguments of a call by the rules of spec.calls. It does no I/O.
package callrule

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Rules are those of one tool. They are safe for concurrent use.
type Rules struct {
	ReadsHeaders bool

	tool  string
	rules []compiled
	// schema is read at the first call, since most tools of a large catalog get none.
	schema func() place
}

type compiled struct {
	catalog.CallRule
	// program is nil for a rule that this release cannot compile.
	program *expression.Program
	// soughtKeys are indexed at the first call, like the schema.
	soughtKeys func() soughtKeys
}

func compile(rule catalog.CallRule) compiled {
	program, err := expression.CompileCall(rule.Expression)
	if err != nil {
		return compiled{CallRule: rule} // every call then fails it
	}
	return compiled{rule, program, sync.OnceValue(func() soughtKeys { return newSoughtKeys(program.SoughtKeys) })}
}

// For returns the rules that apply to a tool, or nil if none does. The definition may be nil.
func For(all []catalog.CallRule, tool string, definition []byte) *Rules {
	var rules []compiled
	for _, rule := range all {
		if rule.AppliesTo(tool) {
			rules = append(rules, compile(rule))
		}
	}
	if rules == nil {
		return nil
	}
	readsHeaders := func(r compiled) bool { return r.program != nil && r.program.ReadsHeaders }
	return &Rules{
		ReadsHeaders: slices.ContainsFunc(rules, readsHeaders),
		tool:         tool, rules: rules, schema: sync.OnceValue(func() place { return inputOf(definition) }),
	}
}

// Failure is a rule that a call has failed.
type Failure struct {
	catalog.CallRule
	// Cause is empty if the expression is false. It may quote a key of the arguments, so no log may hold it.
	Cause string
	// IsDueToNull is true if the rule would pass without the nulls, which models send for arguments that they do not mean.
	IsDueToNull bool
}

// Explanation is for the model that made the call.
func (f Failure) Explanation() string {
	text := "the rule " + safetext.Line(f.ID(), 128) + " refuses this call"
	if f.IsDueToNull {
		text += ", because an argument is null; if you mean no value, leave it out"
	} else if f.Cause != "" {
		text += ", because " + f.Cause
	}
	if f.Message == "" {
		return text + "."
	}
	return text + ". " + safetext.Line(f.Message, 512)
}

// largeTurns has large arguments judged two at a time, since their values take several times their size.
var largeTurns = make(chan struct{}, 2)

const largeBytes = 16 << 10

// Judge returns the rules that a call fails. The arguments must be valid JSON without a key twice, or empty.
func (r *Rules) Judge(arguments []byte, header map[string][]string) (failures []Failure) {
	if len(arguments) == 0 || arguments[0] != '{' {
		arguments = []byte("{}") // null
	}
	if len(arguments) > largeBytes {
		largeTurns <- struct{}{}
		defer func() { <-largeTurns }()
	}
	sent := call{tool: r.tool, header: header, arguments: value{text: arguments, at: r.schema()}}
	keysErr := checkKeys(arguments, r.schema())
	for _, rule := range r.rules {
		if keysErr != nil {
			failures = append(failures, Failure{CallRule: rule.CallRule, Cause: causeOf(keysErr)})
			continue
		}
		if failure := rule.judge(sent); failure != nil {
			failures = append(failures, *failure)
		}
	}
	return failures
}

const errUncompiled expression.Refusal = "it needs a newer guard"

// judge returns nil if a call passes in every way in which a server could read it.
func (r compiled) judge(sent call) *Failure {
	if r.program == nil {
		return &Failure{CallRule: r.CallRule, Cause: causeOf(errUncompiled)}
	}
	sent.soughtKeys = r.soughtKeys()
	c := sent
	if err := r.evaluateReadings(&c); err != nil {
		withoutNulls := sent
		withoutNulls.dropsNulls = true
		isPastLimit := errors.Is(err, errManyNulls) || errors.Is(err, expression.ErrTooCostly)
		isDueToNull := c.hasNulls && !isPastLimit && r.evaluate(&withoutNulls) == nil
		return &Failure{CallRule: r.CallRule, Cause: causeOf(err), IsDueToNull: isDueToNull}
	}
	for i := range c.otherSpellings {
		respelled := sent
		respelled.spelling = i + 1
		if r.evaluateReadings(&respelled) != nil {
			return &Failure{CallRule: r.CallRule, Cause: causeOf(errOtherSpelling)}
		}
	}
	return nil
}

func (r compiled) evaluate(c *call) error {
	size := len(c.tool) + len(c.arguments.text)
	if r.program.ReadsHeaders {
		size += sizeOf(c.header)
	}
	err := r.program.EvaluateCall(c, size)
	// The doubt comes first, since || and && would have let it pass.
	return cmp.Or(c.doubt, err)
}

// causeOf never repeats an error of CEL, which may quote a header that the gateway has added.
func causeOf(err error) string {
	refusal, isRefusal := errors.AsType[expression.Refusal](err)
	switch {
	case isRefusal:
		return string(refusal)
	case errors.Is(err, expression.ErrFalse):
		return ""
	case errors.Is(err, expression.ErrTooCostly):
		return string(errTooLarge)
	}
	return "an argument or a header that it reads is missing, or has another type"
}

// Declares reports whether a tool's input schema names an argument.
func Declares(definition []byte, argument string) bool { return inputOf(definition).declares(argument) }
