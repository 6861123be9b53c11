package change

import (
	"iter"
	"slices"
	"unicode/utf8"
)

// answer says whether a schema takes a value. The least of several answers is their conjunction.
type answer int

const (
	no answer = iota
	maybe
	yes
)

func answerOf(isTrue bool) answer {
	if isTrue {
		return yes
	}
	return no
}

func (a answer) negated() answer { return yes - a }

// takes is a validator for the values of an enum. A library's would not keep to the budget.
func (c *comparison) takes(n node, value any) answer { return c.takesAll(slices.All(n), value, 0) }

func (c *comparison) takesAll(schemas iter.Seq2[int, schema], value any, depth int) answer {
	all := yes
	for _, s := range schemas {
		if !c.spend(1) {
			return maybe
		}
		all = min(all, c.takesValue(s, value, depth+1))
	}
	return all
}

// maxDepth ends a cycle of references.
const maxDepth = 64

func (c *comparison) takesValue(s schema, value any, depth int) answer {
	if isAllowed, isBoolean := s.value.(bool); isBoolean {
		return answerOf(isAllowed)
	}
	if asObject(s.value) == nil || depth > maxDepth || !c.spend(1+len(asObject(s.value))) {
		return maybe
	}
	k, all := kindOf(value), yes
	for _, name := range s.constraints() {
		if keywords[name].limits&k != 0 && all != no {
			all = min(all, c.passes(s, name, value, depth))
		}
	}
	return all
}

func (c *comparison) passes(s schema, keyword string, value any, depth int) answer {
	takes := func(other schema) answer { return c.takesValue(other, value, depth+1) }
	if slices.Contains(listingKeywords, keyword) && c.listOf(s, keyword) != nil {
		return answerOf(c.listOf(s, keyword).forms[c.costlyForm(value)])
	}
	switch keyword {
	case "type":
		return answerOf(s.types()&kindOf(value) != 0)
	case "$ref":
		return takes(s.target())
	case "allOf":
		return c.takesAll(s.elements(keyword), value, depth)
	case "anyOf", "oneOf":
		return c.takesOne(s, keyword, value, depth)
	case "not":
		return takes(s.child(keyword)).negated()
	case "then", "else":
		if !s.has("if") {
			return yes
		}
		isSkipped := takes(s.child("if"))
		if keyword == "then" {
			isSkipped = isSkipped.negated()
		}
		return max(isSkipped, takes(s.child(keyword)))
	case "if", "nullable":
		return yes
	}
	return c.isWithinLimit(s, keyword, value)
}

func (c *comparison) takesOne(s schema, keyword string, value any, depth int) answer {
	var counts [yes + 1]int
	for _, branch := range s.elements(keyword) {
		if !c.spend(1) {
			return maybe
		}
		counts[c.takesValue(branch, value, depth+1)]++
	}
	switch {
	case keyword == "anyOf" && counts[yes] > 0:
		return yes
	case counts[yes] > 1:
		return no
	case counts[maybe] > 0:
		return maybe
	}
	return answerOf(counts[yes] == 1)
}

// isWithinLimit does not look into arrays and objects, which few enums have.
func (c *comparison) isWithinLimit(s schema, keyword string, value any) answer {
	words, _ := value.(string)
	switch exact := exactly(value); {
	case !c.spend(len(words) / 256):
		return maybe
	case keyword == "minLength":
		return answerOf(utf8.RuneCountInString(words) >= s.count(keyword, 0))
	case keyword == "maxLength":
		return answerOf(utf8.RuneCountInString(words) <= s.count(keyword, unlimited))
	case keyword == "pattern":
		return c.matches(s.get(keyword), words)
	case keywords[keyword].limits != number || exact == nil || hasOddNumber(node{s}):
		return maybe
	case keyword == "multipleOf":
		return answerOf(isMultiple(exact, exactly(s.get(keyword))))
	default:
		return answerOf(isInRange(node{s}, exact, kindOf(value)))
	}
}

// costlyForm is form for a value that may be asked for again and again.
func (c *comparison) costlyForm(value any) string {
	encoded := form(value)
	c.spend(len(encoded) / 8)
	return encoded
}
