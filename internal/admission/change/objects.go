package change

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

func (c *comparison) compareObjects(old, later shape) (findings []Change) {
	hidden := c.limitsOn(c.hiddenLimits(old, record))
	add := func(name string, more ...Change) {
		if hidden.coversAll || hidden.names[name] {
			more = doubted(more)
		}
		findings = append(findings, more...)
	}

	wasRequired := c.requiredBy(old)
	for _, name := range c.requiredBy(later) {
		if _, isKnown := slices.BinarySearch(wasRequired, name); !isKnown && len(findings) < maxFindings {
			at := later.placeOf("required")
			argument := subject(below(string(jsontext.Pointer(at).Parent()), "properties", name))
			add(name, found(Breaking, at, "%s is now required.", argument).endingPin())
		}
	}
	wasConditional, isConditional := c.conditionalPropertiesOf(old), c.conditionalPropertiesOf(later)
	isNowMap := later.isMap() && len(c.propertiesOf(later)) == 0
	names := slices.AppendSeq(slices.Concat(c.propertiesOf(old), wasRequired), maps.Keys(wasConditional))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		more := c.withAllowance(func() []Change {
			if !c.spend(len(old.node) + len(later.node)) {
				return tooComplex(later.at())
			}
			before, at := old.property(name), cmp.Or(old.placeOfProperty(name), wasConditional[name])
			isKept := later.hasProperty(name) || isConditional[name] != "" || isNowMap
			if at != "" && !isKept && !c.isEmpty(before, lookAhead) {
				return []Change{lost(at).endingPin()}
			}
			return c.compareNodes(before, later.property(name))
		})
		add(name, more...)
	}
	if old.isMap() {
		findings = append(findings, c.compareMaps(old, later, hidden.exist)...)
	}
	return append(findings, c.comparePatterns(old, later)...)
}

// compareMaps is about the members that the old shape takes without naming them. They are no arguments of their own.
func (c *comparison) compareMaps(old, later shape, isDoubtful bool) []Change {
	findings := slices.Clone(c.compareNodes(old.rest(), later.rest()))
	hasSchema := slices.ContainsFunc(old.rest(), func(s schema) bool { return len(s.constraints()) > 0 })
	mayEndPin := len(findings)
	for _, name := range c.propertiesOf(later) {
		if !c.spend(len(old.node) + len(later.node)) {
			return append(findings, tooComplex(later.at())...)
		}
		if !c.declares(old, name) {
			findings = append(findings, c.compareNodes(old.property(name), later.property(name))...)
		}
	}
	for i := range findings {
		findings[i].EndsPin = findings[i].EndsPin && hasSchema && i < mayEndPin
	}
	if isDoubtful {
		return doubted(findings)
	}
	return findings
}

// comparePatterns covers what compareOpaque does not: patterns that are gone, and members that a pattern may not cover.
func (c *comparison) comparePatterns(old, later shape) []Change {
	isClosedBy := func(part schema) bool {
		return part.restKeyword() != "" && part.child(part.restKeyword()).value != true
	}
	for _, part := range later.node {
		if !c.spend(len(old.node)) {
			return tooComplex(later.at())
		}
		losesPatterns := old.hasPatterns() && !slices.ContainsFunc(old.node, func(earlier schema) bool {
			return earlier.has("patternProperties") && c.hasAlready(node{part}, earlier, "patternProperties")
		})
		losesNames := part.has("patternProperties") && slices.ContainsFunc(c.propertiesOf(old), func(name string) bool {
			return !part.hasProperty(name)
		})
		if isClosedBy(part) && (losesPatterns || losesNames) {
			return []Change{found(Unknown, part.at, "%s may no longer take members that it took.", subject(part.at))}
		}
	}
	return nil
}
