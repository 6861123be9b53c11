package change

import "slices"

// tupleKeywords returns the keyword of a schema's leading items, or "", and that of the others.
func (s schema) tupleKeywords() (leading, rest string) {
	switch {
	case kindOf(s.get("items")) == array:
		return "items", "additionalItems"
	case s.has("prefixItems"):
		return "prefixItems", "items"
	}
	return "", "items"
}

// tupleLength returns how many leading items have schemas of their own.
func (s shape) tupleLength() (length int) {
	for _, part := range s.node {
		leading, _ := part.tupleKeywords()
		length = max(length, len(asList(part.get(leading))))
	}
	return length
}

// item returns what the item at an index must satisfy.
func (s shape) item(i int) (n node) {
	for _, part := range s.node {
		leading, rest := part.tupleKeywords()
		if i < len(asList(part.get(leading))) {
			n = append(n, part.element(leading, i))
		} else if part.has(rest) {
			n = append(n, part.child(rest))
		}
	}
	return n
}

// mostItems is maxItems, or less if some item can have no value.
func (c *comparison) mostItems(s shape, levels int) int {
	most := s.most("maxItems")
	for i := range min(s.tupleLength()+1, most) {
		if !c.spend(len(s.node)) {
			break
		}
		if c.isEmpty(s.item(i), levels-1) {
			return i
		}
	}
	return most
}

func (s shape) hasUniqueItems() bool {
	return slices.ContainsFunc(s.node, func(part schema) bool { return part.get("uniqueItems") == true })
}

func (c *comparison) compareArrays(old, later shape) []Change {
	most := c.mostItems(old, lookAhead)
	findings := compareCounts(old, later, most, "minItems", "maxItems")
	if later.hasUniqueItems() && !old.hasUniqueItems() && most > 1 {
		at := later.placeOf("uniqueItems")
		findings = append(findings, found(Breaking, at, "%s must now have unique items.", subject(at)))
	}
	// There may be too few different values for a long array, or none that can occur twice.
	if old.hasUniqueItems() || old.tupleLength() > 0 && later.hasUniqueItems() {
		findings = doubted(findings)
	}
	for i := range min(max(old.tupleLength(), later.tupleLength())+1, most) {
		if !c.spend(len(old.node) + len(later.node)) {
			return append(findings, tooComplex(later.at())...)
		}
		findings = append(findings, c.compareNodes(old.item(i), later.item(i))...)
	}
	return findings
}
