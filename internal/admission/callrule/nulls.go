package callrule

import (
	"cmp"
	"errors"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
)

// A server may take the nulls of each field for values or for absent ones, so a call must pass in every combination.
// A reading is the choices that an evaluation has made so far. It makes each when it first needs it.

// maxReadings bounds those of one condition, since a rule can pose any problem of logic.
// It has room for ten fields that all depend on each other.
const maxReadings = 1 << 10

const (
	errNullAsAbsent expression.Refusal = "a server could take a null for an absent argument, and the rule needs a value"
	errManyNulls    expression.Refusal = "it has too many nulls to check; if you mean no value, leave the argument out"
)

// madeChoice has the range of a choice, which earlier ones may have narrowed.
type madeChoice struct {
	*choice
	least, most int
}

// choose starts with the least, so the first reading is the call as it was sent.
func (c *call) choose(one *choice, least, most int) int {
	if !one.isMade {
		one.set(least)
		c.reading = append(c.reading, madeChoice{one, least, most})
	}
	return one.absent
}

// keepChoices takes back all but the first ones.
func (c *call) keepChoices(count int) {
	for _, made := range c.reading[count:] {
		made.unset()
	}
	c.reading = c.reading[:count]
}

// nextReading leaves the first choices as they are. It returns false once the others have had all their values.
func (c *call) nextReading(fixed int) bool {
	for len(c.reading) > fixed {
		if last := c.reading[len(c.reading)-1]; last.absent < last.most {
			last.set(last.absent + 1)
			return true
		}
		c.keepChoices(len(c.reading) - 1)
	}
	return false
}

// Try implements expression.Readings. If the choices that a condition makes cannot change its result, it takes them
// back. Otherwise it leaves those of its first reading, for the condition around it to vary.
func (c *call) Try(condition func() ref.Val) ref.Val {
	fixed := len(c.reading)
	result := condition()
	first := slices.Clone(c.reading[fixed:])
	for tried := 1; c.doubt == nil && c.nextReading(fixed); tried++ {
		if tried == maxReadings {
			c.doubt = errManyNulls
			break
		}
		if truthOf(condition()) != truthOf(result) {
			c.keepChoices(fixed)
			for _, made := range first {
				c.choose(made.choice, made.least, made.most)
			}
			break
		}
	}
	return result
}

// truthOf takes the result of a condition, and gives nil for any error.
func truthOf(result ref.Val) ref.Val {
	if types.IsBool(result) {
		return result
	}
	return nil
}

// evaluateReadings returns nil if a call passes as it was sent, and in every other reading of its nulls.
func (r compiled) evaluateReadings(c *call) error {
	if err := r.evaluate(c); err != nil || len(c.reading) == 0 {
		return err
	}
	c.keepChoices(0)
	err := r.program.EvaluateReadings(c)
	switch {
	case errors.Is(err, expression.ErrTooCostly):
		err = errManyNulls
	case err == nil && len(c.reading) > 0: // the result depends on these choices
		err = errNullAsAbsent
	}
	return cmp.Or(c.doubt, err)
}
