package change

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// compareOutputs finds the members of a result that are gone, no longer promised, or of another type.
// None of that ends a pin, since the guard serves no output schema that the server does not list.
func (c *comparison) compareOutputs(before, after object) []Change {
	const member = "outputSchema"
	if before[member] == nil || form(before[member]) == form(after[member]) {
		return nil
	}
	if after[member] == nil {
		return []Change{found(Breaking, "/"+member, "The tool no longer promises a structured result.")}
	}
	earlier, wasReadable := rootOf(before, member)
	later, isReadable := rootOf(after, member)
	if !wasReadable || !isReadable {
		return tooComplex("/" + member)
	}
	return c.compareResults(union{{earlier}}, union{{later}})
}

// union is what a part of a result satisfies: one of these nodes.
type union []node

// distinct keeps a cycle of references from making ever longer unions.
func (u union) distinct() (nodes union, key string) {
	var keys []string
	isSeen := map[string]bool{}
	for _, n := range u {
		if one := n.key(); !isSeen[one] {
			isSeen[one] = true
			nodes, keys = append(nodes, n), append(keys, one)
		}
	}
	return nodes, strings.Join(keys, "|")
}

func (c *comparison) shapesOfUnion(u union) (all shapes) {
	for _, n := range u {
		more := c.shapesOf(n)
		all.all = append(all.all, more.all...)
		all.isIncomplete = all.isIncomplete || more.isIncomplete
	}
	return all
}

// promisedKinds goes by the listed values only where no type is declared.
func (s shapes) promisedKinds() (kinds kind) {
	for _, one := range s.all {
		kinds |= one.kinds
		if one.types != anyKind {
			kinds |= one.types
		}
	}
	return kinds
}

func (s shapes) ofKind(k kind) []shape {
	return slices.DeleteFunc(slices.Clone(s.all), func(one shape) bool { return one.kinds&k == 0 })
}

func (c *comparison) compareResults(before, after union) []Change {
	before, beforeKey := before.distinct()
	after, afterKey := after.distinct()
	at := cmp.Or(slices.Concat(after...).placeOf("type"), slices.Concat(before...).placeOf())
	if len(before) == 0 || len(after) == 0 || slices.EqualFunc(before, after, c.areSame) {
		return nil
	}
	return c.once([2]string{beforeKey, afterKey}, func() (findings []Change) {
		earlier, later := c.shapesOfUnion(before), c.shapesOfUnion(after)
		promised := earlier.promisedKinds()
		if earlier.mayBeNull() {
			promised |= null
		}
		switch {
		case earlier.isIncomplete, later.isIncomplete, !c.spend(1 + len(earlier.all) + len(later.all)):
			return tooComplex(at)
		case later.kinds()&^promised != 0:
			return []Change{
				found(Breaking, at, "%s was %s, and is now %s.", subject(at), earlier.kinds(), later.kinds()),
			}
		case later.mayBeNull() && promised&null == 0:
			findings = append(findings, found(Unknown, slices.Concat(after...).placeOf("nullable"),
				"%s is now nullable, so the server may send null.", subject(at)))
		}
		return slices.Concat(findings,
			c.compareResultMembers(earlier.ofKind(record), later.ofKind(record)),
			c.compareResultItems(earlier.ofKind(array), later.ofKind(array)))
	})
}

func (c *comparison) compareResultItems(earlier, later []shape) (findings []Change) {
	length := 0
	for _, s := range slices.Concat(earlier, later) {
		length = max(length, s.tupleLength())
	}
	for i := 0; i <= length && c.spend(len(earlier)+len(later)); i++ {
		items := func(all []shape) (u union) {
			for _, s := range all {
				u = append(u, s.item(i))
			}
			return u
		}
		findings = append(findings, c.compareResults(items(earlier), items(later))...)
	}
	return findings
}

// resultMember is one member of the objects that a part of a result may be.
type resultMember struct {
	union
	at string
	// required counts the shapes that require it.
	required int
}

func (c *comparison) resultMembers(all []shape) (members map[string]resultMember, rest union) {
	members = map[string]resultMember{}
	for _, s := range all {
		required := c.requiredBy(s)
		names := slices.Concat(c.propertiesOf(s), required)
		slices.Sort(names)
		if !c.spend(8 * len(names) * len(s.node)) {
			break
		}
		for _, name := range slices.Compact(names) {
			member := members[name]
			member.at = cmp.Or(member.at, s.placeOfProperty(name), below(s.at(), "properties", name))
			member.union = append(member.union, s.property(name))
			if _, isRequired := slices.BinarySearch(required, name); isRequired {
				member.required++
			}
			members[name] = member
		}
		if s.isMap() {
			rest = append(rest, s.rest())
		}
	}
	return members, rest
}

func (c *comparison) compareResultMembers(earlier, later []shape) []Change {
	if len(later) == 0 {
		return nil
	}
	before, restBefore := c.resultMembers(earlier)
	after, restAfter := c.resultMembers(later)
	if !c.spend(1) {
		return tooComplex(cmp.Or(later[0].at(), "/outputSchema"))
	}
	findings := slices.Clone(c.compareResults(restBefore, restAfter))
	for _, name := range slices.Sorted(maps.Keys(before)) {
		old, current := before[name], after[name]
		at := old.at
		switch {
		case current.union == nil:
			findings = append(findings, lost(at))
		case old.required == len(earlier) && current.required < len(later):
			findings = append(findings,
				found(Breaking, earlier[0].placeOf("required"), "%s may now be missing.", subject(at)))
		}
		findings = append(findings, c.compareResults(old.union, current.union)...)
	}
	return findings
}
