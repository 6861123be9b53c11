package change

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

func (c *comparison) requiredBy(s shape) (names []string) {
	for _, part := range s.node {
		for _, name := range asList(part.get("required")) {
			if name, isText := name.(string); isText {
				names = append(names, name)
			}
		}
	}
	c.spend(len(names))
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *comparison) propertiesOf(s shape) (names []string) {
	for _, part := range s.node {
		names = slices.AppendSeq(names, maps.Keys(asObject(part.get("properties"))))
	}
	c.spend(len(names))
	slices.Sort(names)
	return slices.Compact(names)
}

func (s schema) hasProperty(name string) bool { return asObject(s.get("properties"))[name] != nil }

func (s shape) hasProperty(name string) bool {
	return slices.ContainsFunc(s.node, func(part schema) bool { return part.hasProperty(name) })
}

func (s shape) declares(name string) bool {
	return s.hasProperty(name) || slices.ContainsFunc(s.node, func(part schema) bool {
		return slices.Contains(asList(part.get("required")), any(name))
	})
}

// restKeyword returns the keyword that limits the members which the schema does not name, or "".
func (s schema) restKeyword() string {
	if s.has("additionalProperties") {
		return "additionalProperties"
	}
	evaluators := []string{"$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "dependencies"}
	if s.has("unevaluatedProperties") && !slices.ContainsFunc(evaluators, s.has) {
		return "unevaluatedProperties"
	}
	return ""
}

// property returns what a member must satisfy, leaving patternProperties aside.
func (s shape) property(name string) (n node) {
	for _, part := range s.node {
		if part.hasProperty(name) {
			n = append(n, part.member("properties", name))
		} else if rest := part.restKeyword(); rest != "" && !part.has("patternProperties") {
			n = append(n, part.child(rest))
		}
	}
	return n
}

// rest returns what the members without a name or a pattern must satisfy.
func (s shape) rest() (n node) {
	for _, part := range s.node {
		if rest := part.restKeyword(); rest != "" {
			n = append(n, part.child(rest))
		}
	}
	return n
}

func (s shape) hasPatterns() bool {
	return slices.ContainsFunc(s.node, func(part schema) bool { return part.has("patternProperties") })
}

// isMap reports whether a shape declares members of any name: by a schema for them, or by naming none at all.
func (s shape) isMap() bool {
	rest := s.rest()
	switch {
	case s.hasPatterns():
		return true
	case slices.ContainsFunc(rest, func(part schema) bool { return part.value == false }):
		return false
	case slices.ContainsFunc(rest, func(part schema) bool { return len(part.constraints()) > 0 }):
		return true
	}
	return !slices.ContainsFunc(s.node, func(part schema) bool {
		return part.at == "/inputSchema" || len(asObject(part.get("properties"))) > 0
	})
}

func (c *comparison) compareObjects(old, later shape) (findings []Change) {
	hidden := c.costlyForm(c.hiddenLimits(old, record))
	// A limit that the comparison cannot follow bears on the members that it names.
	add := func(name string, more ...Change) {
		c.spend(len(more) * len(hidden) / 256)
		if len(more) > 0 && (strings.Contains(hidden, form(name)) || mayLimitAnyMember.MatchString(hidden)) {
			more = doubted(more)
		}
		findings = append(findings, more...)
	}

	wasRequired, declared := c.requiredBy(old), c.propertiesOf(old)
	for _, name := range c.requiredBy(later) {
		if _, isKnown := slices.BinarySearch(wasRequired, name); !isKnown {
			at := later.placeOf("required")
			argument := subject(below(string(jsontext.Pointer(at).Parent()), "properties", name))
			add(name, found(Breaking, at, "%s is now required.", argument).endingPin())
		}
	}
	isNowMap := later.isMap() && len(c.propertiesOf(later)) == 0
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(declared, wasRequired)))) {
		c.spend(len(old.node) + len(later.node))
		before := old.property(name)
		if old.hasProperty(name) && !later.hasProperty(name) && !isNowMap && !c.isEmpty(before, lookAhead) {
			holder := slices.IndexFunc(old.node, func(part schema) bool { return part.hasProperty(name) })
			at := old.node[holder].member("properties", name).at
			add(name, found(Breaking, at, "%s%s", subject(at), isGone).endingPin())
			continue
		}
		add(name, c.compareNodes(before, later.property(name))...)
	}
	if old.isMap() {
		findings = append(findings, c.compareMaps(old, later, hidden != form([]any{}))...)
	}
	return append(findings, c.comparePatterns(old, later)...)
}

var mayLimitAnyMember = regexp.MustCompile(
	`"(\$ref|\$dynamicRef|m..Properties|propertyNames|patternProperties|(additional|unevaluated)Properties)":|:(false|true|\{\})`,
)

// compareMaps is about the members that the old shape takes without naming them. They are no arguments of their own.
func (c *comparison) compareMaps(old, later shape, isDoubtful bool) []Change {
	findings := slices.Clone(c.compareNodes(old.rest(), later.rest()))
	for _, name := range c.propertiesOf(later) {
		if !old.declares(name) {
			findings = append(findings, c.compareNodes(old.property(name), later.property(name))...)
		}
	}
	for i := range findings {
		findings[i].EndsPin = findings[i].EndsPin && len(old.rest()) > 0 && len(old.rest()[0].constraints()) > 0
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
