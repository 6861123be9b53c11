package change

import (
	"slices"
)

// shape is one way to satisfy a node, with a branch chosen at each anyOf and oneOf.
type shape struct {
	// node has each schema on the way. Their references and combinators have been followed.
	node
	// types are the kinds that the keyword type allows, and kinds those of them that no list of values rules out.
	types, kinds kind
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

func (s shapes) types() (types kind) {
	for _, one := range s.all {
		types |= one.types
	}
	return types
}

// mayBeNull also counts OpenAPI's nullable, which some validators follow and others ignore.
func (s shapes) mayBeNull() bool {
	isNullable := func(part schema) bool { return part.get("nullable") == true }
	return slices.ContainsFunc(s.all, func(one shape) bool {
		return one.kinds&null != 0 || slices.ContainsFunc(one.node, isNullable)
	})
}

func (c *comparison) shapesOf(n node) shapes {
	key := n.key()
	if known, isKnown := c.shapes[key]; isKnown {
		c.spend(len(n))
		return known
	}
	e := expansion{comparison: c, isOpen: map[uintptr]bool{}}
	all := []shape{{types: anyKind, kinds: anyKind}}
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
	case asObject(s.value) == nil, e.isOpen[s.identity()], !e.spend(costOfCopying(all)):
		e.isIncomplete = true
		return nil
	}
	e.isOpen[s.identity()] = true
	defer delete(e.isOpen, s.identity())

	all = withSchema(all, s, e.listedKinds(s))
	if s.has("$ref") {
		all = e.narrow(all, s.target())
	}
	for _, part := range s.elements("allOf") {
		e.spend(1)
		all = e.narrow(all, part)
	}
	return e.branch(e.branch(all, s, "anyOf"), s, "oneOf")
}

// stepsPerSchema is the cost of keeping one in memory.
const stepsPerSchema = 8

// costOfCopying counts the memory that shapes keep.
func costOfCopying(all []shape) (steps int) {
	for _, one := range all {
		steps += stepsPerSchema * (1 + len(one.node) + len(one.choices))
	}
	return steps
}

func withSchema(all []shape, s schema, listed kind) (narrowed []shape) {
	for _, one := range all {
		one.types &= s.types()
		one.kinds &= one.types & listed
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
	if !s.has(keyword) || e.listOf(s, keyword) != nil {
		return all
	}
	for i, branch := range s.elements(keyword) {
		if !e.spend(costOfCopying(all) / 2) {
			e.isIncomplete = true
			return nil
		}
		for _, one := range e.narrow(all, branch) {
			if keyword == "oneOf" {
				one.choices = append(slices.Clip(one.choices), choice{s, i})
			}
			branched = append(branched, one)
		}
	}
	return branched
}

// at returns the place of the schema that the shape's choices have led to.
func (s shape) at() string {
	if len(s.node) == 0 {
		return ""
	}
	return s.node[len(s.node)-1].at
}
