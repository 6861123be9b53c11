package change

import "slices"

// valueList holds the values that one keyword lists.
type valueList struct {
	values []any
	forms  map[string]bool
	kinds  kind
}

type listKey struct {
	schema  uintptr
	keyword string
}

// listingKeywords may limit a schema to some values. A union of constants is how an enum gets titles.
var listingKeywords = []string{"const", "enum", "oneOf", "anyOf"}

// listOf returns nil unless a keyword is a list of values. It reads each only once.
func (c *comparison) listOf(s schema, keyword string) *valueList {
	if !s.has(keyword) {
		return nil
	}
	key := listKey{s.identity(), keyword}
	list, isKnown := c.lists[key]
	if isKnown {
		return list
	}
	values, isList := asList(s.get(keyword)), true
	switch keyword {
	case "const":
		values = []any{s.get(keyword)}
	case "oneOf", "anyOf":
		values, isList = constantsIn(s, keyword)
	}
	list = &valueList{values: values, forms: setOf(values)}
	for _, value := range values {
		list.kinds |= kindOf(value)
	}
	if !isList || keyword == "oneOf" && len(list.forms) < len(values) {
		list = nil
	}
	c.lists[key] = list
	return list
}

func constantsIn(s schema, keyword string) (values []any, areAll bool) {
	for _, branch := range s.elements(keyword) {
		value, isConstant := branch.lookUp("const")
		others := slices.DeleteFunc(branch.constraints(),
			func(name string) bool { return name == "const" || name == "type" })
		if !isConstant || len(others) > 0 || branch.types()&kindOf(value) == 0 {
			return nil, false
		}
		values = append(values, value)
	}
	return values, true
}

// listIn returns some list to which a node limits its values, or nil.
func (c *comparison) listIn(n node) *valueList {
	for _, s := range n {
		for _, keyword := range listingKeywords {
			if list := c.listOf(s, keyword); list != nil {
				return list
			}
		}
	}
	return nil
}

func (c *comparison) listedKinds(s schema) kind {
	if list := c.listIn(node{s}); list != nil {
		return list.kinds
	}
	return anyKind
}

// valuesOf returns all values of a kind that a shape may take, if they are few. Its other keywords may refuse some.
func (c *comparison) valuesOf(s shape, k kind) (values []any, isFinite bool) {
	switch list := c.listIn(s.node); {
	case list != nil:
		c.spend(len(list.values))
		return slices.DeleteFunc(slices.Clone(list.values), func(value any) bool { return kindOf(value) != k }), true
	case k == null:
		return []any{nil}, true
	case k == boolean:
		return []any{true, false}, true
	case k == text && s.most("maxLength") == 0:
		return []any{""}, true
	}
	return nil, false
}
