package change

import "slices"

// lookAhead is how many levels of required members are searched for a contradiction.
const lookAhead = 3

// isInhabited is false if a shape certainly takes no value of a kind.
func (c *comparison) isInhabited(s shape, k kind, levels int) bool {
	isShadowed := func(chosen choice) bool { return c.hasCatchAllSibling(chosen, k) }
	if s.kinds&k == 0 || slices.ContainsFunc(s.choices, isShadowed) {
		return false
	}
	if values, isFinite := c.valuesOf(s, k); isFinite {
		return slices.ContainsFunc(values, func(value any) bool { return c.takes(s.node, value) != no })
	}
	switch k {
	case text:
		return s.least("minLength") <= s.most("maxLength")
	case array:
		return s.least("minItems") <= c.mostItems(s, levels)
	case record:
		return !slices.ContainsFunc(c.requiredBy(s), func(name string) bool {
			return c.isEmpty(s.property(name), levels-1)
		})
	}
	return hasNumbers(s.node, k)
}

// isEmpty is true if a node certainly takes no value.
func (c *comparison) isEmpty(n node, levels int) bool {
	return c.forAllShapes(n, levels, func(s shape, k kind) bool { return !c.isInhabited(s, k, levels) })
}

func (c *comparison) forAllShapes(n node, levels int, holds func(shape, kind) bool) bool {
	if levels < 0 {
		return false
	}
	all := c.shapesOf(n)
	for _, s := range all.all {
		for k := range s.kinds.each {
			if !c.spend(1+len(s.node)) || !holds(s, k) {
				return false
			}
		}
	}
	return !all.isIncomplete
}

// areDisjoint is true if a shape certainly refuses every value of a kind that the old one takes.
// Of the old one's objects, only those count that have nothing but declared members.
func (c *comparison) areDisjoint(old, other shape, k kind, levels int) bool {
	if other.kinds&k == 0 || k == record && c.haveOtherTags(old, other) {
		return true
	}
	c.spend(len(old.node) + len(other.node))
	for _, s := range []shape{old, other} {
		if values, isFinite := c.valuesOf(s, k); isFinite {
			return !slices.ContainsFunc(values, func(value any) bool {
				return c.takes(old.node, value) != no && c.takes(other.node, value) != no
			})
		}
	}
	if k != record {
		return !c.isInhabited(shape{node: slices.Concat(old.node, other.node), kinds: k}, k, 0)
	}
	return slices.ContainsFunc(slices.Concat(c.requiredBy(other), c.requiredBy(old)), func(name string) bool {
		if !c.spend(1 + len(old.node)) {
			return false
		}
		if !c.declares(old, name) && !old.isMap() {
			return true
		}
		return c.forAllShapes(old.property(name), levels-1, func(member shape, k kind) bool {
			return c.isDisjointFrom(member, other.property(name), k, levels-1)
		})
	})
}

// tagsOf returns the one value of each required member that has only one.
func (c *comparison) tagsOf(s schema) map[string]string {
	if tags, isKnown := c.tags[s.identity()]; isKnown {
		return tags
	}
	tags := map[string]string{}
	for _, name := range c.requiredBy(shape{node: node{s}}) {
		if list := c.listIn(node{s.member("properties", name)}); list != nil && len(list.values) == 1 {
			tags[name] = form(list.values[0])
		}
	}
	c.tags[s.identity()] = tags
	return tags
}

// haveOtherTags tells the branches of a discriminated union apart in one step, since each is compared with each.
func (c *comparison) haveOtherTags(a, b shape) bool {
	if len(a.node) == 0 || len(b.node) == 0 {
		return false
	}
	tags, others := c.tagsOf(a.node[len(a.node)-1]), c.tagsOf(b.node[len(b.node)-1])
	c.spend(len(tags) / 8)
	for name, value := range tags {
		if others[name] != "" && others[name] != value {
			return true
		}
	}
	return false
}

func (c *comparison) isDisjointFrom(old shape, n node, k kind, levels int) bool {
	others := c.shapesOf(n)
	return !others.isIncomplete && !slices.ContainsFunc(others.all, func(other shape) bool {
		return !c.spend(1) || !c.areDisjoint(old, other, k, levels)
	})
}

// mayFitSibling reports whether a value of the old shape may satisfy a second branch of a oneOf, which refuses it.
func (c *comparison) mayFitSibling(old shape, k kind, chosen choice) bool {
	for i, sibling := range chosen.holder.elements("oneOf") {
		if c.budget < 0 || i != chosen.index && !c.isDisjointFrom(old, node{sibling}, k, lookAhead) {
			return true
		}
	}
	return false
}

const maxCatchAllBranches = 8

// hasCatchAllSibling reports whether a second branch of a oneOf takes every value of a kind.
func (c *comparison) hasCatchAllSibling(chosen choice, k kind) bool {
	for i, sibling := range chosen.holder.elements("oneOf") {
		limitsKind := func(name string) bool { return name != "type" && keywords[name].limits&k != 0 }
		isOpen := sibling.value != false && sibling.types()&k != 0 &&
			!slices.ContainsFunc(sibling.constraints(), limitsKind)
		// Each branch asks this. In a long union, mayFitSibling leaves the same case in doubt.
		if i >= maxCatchAllBranches || !c.spend(1) {
			return false
		}
		if i != chosen.index && isOpen {
			return true
		}
	}
	return false
}
