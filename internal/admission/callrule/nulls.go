package callrule

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
)

// A server may take a null member for a value or for an absent one, so a call must pass in both readings.
// They are combined by key, since a call can have too many members to combine each with each.

// nulls are the keys of the null members that the evaluations of one rule have met in one call.
type nulls struct {
	// named are the sorted keys that the rule names. It can hardly tell the others apart, so they all count as "".
	named []string
	met   []string
}

// reading has a bit for each key that has been met, which is set if its nulls count as absent.
type reading int

const asSent, withoutNulls reading = 0, -1

// isAbsent takes the key of a null member.
func (n *nulls) isAbsent(key string, in reading) bool {
	if _, isNamed := slices.BinarySearch(n.named, key); !isNamed {
		key = ""
	}
	if !slices.Contains(n.met, key) {
		n.met = append(n.met, key)
	}
	return in>>slices.Index(n.met, key)&1 == 1
}

// allows reports whether a reading is about the keys that have been met. Each evaluation may meet more of them.
func (n *nulls) allows(r reading) bool { return r>>len(n.met) == 0 }

// maxReadingsCost has room for two readings of the largest call, or for nine named nulls in a small one.
const maxReadingsCost, costPerReading = 4 * expression.MaxCost, 1000

const (
	errNullAsAbsent expression.Refusal = "a server could take a null for an absent argument, and the rule needs a value"
	errManyNulls    expression.Refusal = "it has too many nulls to check; if you mean no value, leave the argument out"
)

// judge returns nil if a call passes in every reading.
func (r compiled) judge(sent call) *Failure {
	if r.program == nil {
		return &Failure{CallRule: r.CallRule, Cause: causeOf(errUncompiled)}
	}
	sent.nulls = &nulls{named: r.program.Members}
	spent, err := r.evaluate(sent, asSent)
	if err != nil {
		return &Failure{CallRule: r.CallRule, Cause: causeOf(err), IsDueToNull: r.passesWithoutNulls(sent)}
	}
	for next := asSent + 1; sent.nulls.allows(next); next++ {
		if spent > maxReadingsCost {
			return &Failure{CallRule: r.CallRule, Cause: causeOf(errManyNulls)}
		}
		cost, err := r.evaluate(sent, next)
		if err != nil {
			return &Failure{
				CallRule:    r.CallRule,
				Cause:       causeOf(errNullAsAbsent),
				IsDueToNull: r.passesWithoutNulls(sent),
			}
		}
		spent += cost + costPerReading
	}
	return nil
}

func (r compiled) passesWithoutNulls(sent call) bool {
	if len(sent.nulls.met) == 0 {
		return false
	}
	_, err := r.evaluate(sent, withoutNulls)
	return err == nil
}
