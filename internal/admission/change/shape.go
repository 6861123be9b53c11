package change

import (
	"slices"
)

// shape is one way to satisfy a node, with a branch chosen at each anyOf and oneOf.
type shape struct {
	// node has each schema on the way. Their references and combinators have been followed.
	node
	kinds kind
	// choices are the branches of oneOf, whose siblings a value must not satisfy.
	choices []choice
}

type choice struct {
	holder schema
	index  int
}

// shapes are all those of a node. They are incomplete if there are too many, or if a reference leads nowhere.
type shapes struct {
	all          []shape
	isIncomplete bool
}

func (s shapes) kinds() (kinds kind) {
	for _, one := range s.all {
		kinds |= one.kinds
	}
	return kinds
}

func (c *comparison) shapesOf(n node) shapes {
	key := n.key()
	if known, isKnown := c.shapes[key]; isKnown {
		c.spend(len(n))
		return known
	}
	e := expansion{comparison: c, isOpen: map[uintptr]bool{}}
	all := []shape{{kinds: anyKind}}
	for _, s := range n {
		all = e.narrow(all, s)
	}
	c.shapes[key] = shapes{all, e.isIncomplete}
	return c.shapes[key]
}

type expansion struct {
	*comparison
	isOpen       map[uintptr]bool
	isIncomplete bool
}

// narrow returns the ways to satisfy one of some shapes, and a schema too.
func (e *expansion) narrow(all []shape, s schema) []shape {
	switch {
	case s.value == true:
		return all
	case s.value == false, len(all) == 0:
		return nil
	case asObject(s.value) == nil, e.isOpen[s.identity()], !e.spend(len(all) * (1 + len(all[0].node))):
		e.isIncomplete = true
		return nil
	}
	e.isOpen[s.identity()] = true
	defer delete(e.isOpen, s.identity())

	all = withSchema(all, s, s.types()&e.listedKinds(s))
	if s.has("$ref") {
		all = e.narrow(all, s.target())
	}
	for _, part := range s.elements("allOf") {
		all = e.narrow(all, part)
	}
	return e.branch(e.branch(all, s, "anyOf"), s, "oneOf")
}

func withSchema(all []shape, s schema, kinds kind) (narrowed []shape) {
	for _, one := range all {
		one.kinds &= kinds
		if !slices.ContainsFunc(one.node, func(other schema) bool { return other.identity() == s.identity() }) {
			one.node = append(slices.Clip(one.node), s)
		}
		if one.kinds != 0 {
			narrowed = append(narrowed, one)
		}
	}
	return narrowed
}

func (e *expansion) branch(all []shape, s schema, keyword string) (branched []shape) {
	if !s.has(keyword) {
		return all
	}
	for i, branch := range s.elements(keyword) {
		e.spend(1)
		for _, one := range e.narrow(all, branch) {
			if keyword == "oneOf" {
				one.choices = append(slices.Clip(one.choices), choice{s, i})
			}
			branched = append(branched, one)
		}
	}
	return branched
}

// listed returns the values to which const or enum limits a schema.
func (s schema) listed() (values []any, isLimited bool) {
	if value, isSet := s.lookUp("const"); isSet {
		return []any{value}, true
	}
	return asList(s.get("enum")), s.has("enum")
}

func (c *comparison) listedKinds(s schema) (kinds kind) {
	values, isLimited := s.listed()
	if !isLimited {
		return anyKind
	}
	c.spend(len(values))
	for _, value := range values {
		kinds |= kindOf(value)
	}
	return kinds
}

// valuesOf returns all values of a kind that a shape may take, if it lists them. Its other keywords may refuse some.
func (c *comparison) valuesOf(s shape, k kind) (values []any, isFinite bool) {
	for _, part := range s.node {
		if listed, isLimited := part.listed(); isLimited {
			c.spend(len(listed))
			return slices.DeleteFunc(slices.Clone(listed), func(value any) bool { return kindOf(value) != k }), true
		}
	}
	switch {
	case k == null:
		return []any{nil}, true
	case k == boolean:
		return []any{true, false}, true
	case k == text && s.most("maxLength") == 0:
		return []any{""}, true
	}
	return nil, false
}

// at returns the place of the schema that the shape's choices have led to.
func (s shape) at() string {
	if len(s.node) == 0 {
		return ""
	}
	return s.node[len(s.node)-1].at
}
