package change

import (
	"maps"
	"slices"
	"strings"
)

// sameness is one question whether two schemas have the same constraints, whatever their words and the order of sets.
type sameness struct {
	*comparison
	// assumed holds the pairs that have been met. They are the same if nothing differs in the end.
	assumed map[[2]uintptr]bool
}

func (c *comparison) ask(question func(sameness) bool) bool {
	q := sameness{c, map[[2]uintptr]bool{}}
	isSame := question(q)
	if isSame {
		maps.Copy(c.sameness, q.assumed)
	}
	return isSame
}

func (c *comparison) areSame(a, b node) bool {
	return c.ask(func(q sameness) bool { return slices.EqualFunc(a, b, q.schemas) })
}

// interdependent holds the keywords whose meaning depends on others beside them.
var interdependent = map[string][]string{
	"if": {"then", "else"}, "then": {"if"}, "else": {"if"},
	"contains": {"minContains", "maxContains"}, "minContains": {"contains"}, "maxContains": {"contains"},
}

// hasAlready reports whether a node has a keyword as a schema has it.
func (c *comparison) hasAlready(n node, s schema, keyword string) bool {
	names := append([]string{keyword}, interdependent[keyword]...)
	return slices.ContainsFunc(n, func(other schema) bool {
		return c.ask(func(q sameness) bool {
			if strings.HasPrefix(keyword, "unevaluated") {
				return q.schemas(other, s)
			}
			return !slices.ContainsFunc(names, func(name string) bool { return !q.keyword(other, s, name) })
		})
	})
}

func (q sameness) schemas(a, b schema) bool {
	if asObject(a.value) == nil || asObject(b.value) == nil {
		// nil is a broken reference.
		return a.value != nil && kindOf(a.value) == kindOf(b.value) && q.costlyForm(a.value) == q.costlyForm(b.value)
	}
	pair := [2]uintptr{a.identity(), b.identity()}
	if isSame, isKnown := q.sameness[pair]; isKnown || q.assumed[pair] {
		return isSame || !isKnown
	}
	q.assumed[pair] = true
	names := a.constraints()
	isSame := q.spend(1+len(asObject(a.value))+len(asObject(b.value))) && slices.Equal(names, b.constraints()) &&
		!slices.ContainsFunc(names, func(name string) bool { return !q.keyword(a, b, name) })
	if !isSame {
		q.sameness[pair] = false
	}
	return isSame
}

func (q sameness) keyword(a, b schema, name string) bool {
	first, second := a.get(name), b.get(name)
	switch r := keywords[name].role; {
	case !q.spend(1):
		return false
	case !a.has(name) || !b.has(name):
		return a.has(name) == b.has(name)
	case name == "$ref":
		return q.schemas(a.target(), b.target())
	case name == "$dynamicRef", name == "$recursiveRef":
		return false // where it leads depends on the way to it
	case r == subschemasByName:
		return q.members(a, b, name)
	case r == subschema && kindOf(first) == array && kindOf(second) == array:
		return q.elements(a, b, name)
	case r == subschema:
		return q.schemas(a.child(name), b.child(name))
	case (r == wordSet || r == settingSet) && kindOf(first) == array:
		one, other := q.listOf(a, name).forms, q.listOf(b, name).forms
		return q.spend(len(one)) && maps.Equal(one, other)
	}
	return q.costlyForm(first) == q.costlyForm(second)
}

func (q sameness) elements(a, b schema, keyword string) bool {
	if len(asList(a.get(keyword))) != len(asList(b.get(keyword))) {
		return false
	}
	for i, element := range a.elements(keyword) {
		if !q.spend(1) || !q.schemas(element, b.element(keyword, i)) {
			return false
		}
	}
	return true
}

func (q sameness) members(a, b schema, keyword string) bool {
	first, second := asObject(a.get(keyword)), asObject(b.get(keyword))
	if len(first) != len(second) || !q.spend(len(first)) {
		return false
	}
	// In order, so that the budget runs out at the same place each time.
	return !slices.ContainsFunc(slices.Sorted(maps.Keys(first)), func(name string) bool {
		return !q.schemas(a.member(keyword, name), b.member(keyword, name))
	})
}
