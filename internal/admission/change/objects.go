package change

import (
	"cmp"
	"maps"
	"slices"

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

func (s schema) hasProperty(name string) bool {
	_, isThere := asObject(s.get("properties"))[name]
	return isThere
}

func (s shape) hasProperty(name string) bool {
	return slices.ContainsFunc(s.node, func(part schema) bool { return part.hasProperty(name) })
}

func (c *comparison) declares(s shape, name string) bool {
	return s.hasProperty(name) || slices.ContainsFunc(s.node, func(part schema) bool {
		required := c.listOf(part, "required")
		return required != nil && required.forms[form(name)]
	})
}

func (s shape) isRoot() bool { return len(s.node) > 0 && s.node[0].at == "/inputSchema" }

// conditionalPropertiesOf returns the places of the members that a shape declares only under a condition, by name.
func (c *comparison) conditionalPropertiesOf(s shape) map[string]string {
	var branches []schema
	for _, part := range s.node {
		for _, keyword := range []string{"then", "else"} {
			if part.has(keyword) && part.has("if") {
				branches = append(branches, part.child(keyword))
			}
		}
		for _, keyword := range []string{"dependentSchemas", "dependencies"} {
			if !c.spend(stepsPerSchema * len(asObject(part.get(keyword)))) {
				break
			}
			for _, name := range slices.Sorted(maps.Keys(asObject(part.get(keyword)))) {
				branches = append(branches, part.member(keyword, name))
			}
		}
	}
	places := map[string]string{}
	for i := 0; i < len(branches) && c.spend(1); i++ {
		for _, one := range c.shapesOf(node{branches[i]}).all {
			for j := 0; j < len(one.node) && c.spend(1+stepsPerSchema*len(asObject(one.node[j].get("properties")))); j++ {
				for name := range asObject(one.node[j].get("properties")) {
					places[name] = below(one.node[j].at, "properties", name)
				}
			}
		}
	}
	return places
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
	// An empty properties says that there are none, unless the schema also spells out that it takes others.
	return !s.isRoot() && !slices.ContainsFunc(s.node, func(part schema) bool {
		return len(asObject(part.get("properties"))) > 0 || part.has("properties") && len(rest) == 0
	})
}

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

// placeOfProperty returns "" if the shape has none of that name.
func (s shape) placeOfProperty(name string) string {
	if i := slices.IndexFunc(s.node, func(part schema) bool { return part.hasProperty(name) }); i >= 0 {
		return below(s.node[i].at, "properties", name)
	}
	return ""
}

// limits says on which members the keywords bear that the comparison cannot follow.
type limits struct {
	exist, coversAll bool
	names            map[string]bool
}

var keywordsOnAnyMember = []string{
	"$ref", "$dynamicRef", "minProperties", "maxProperties", "propertyNames", "patternProperties",
	"additionalProperties", "unevaluatedProperties",
}

// limitsOn takes every key and string in those keywords for the name of a member.
func (c *comparison) limitsOn(parts []any) limits {
	l := limits{exist: len(parts) > 0, names: map[string]bool{}}
	for len(parts) > 0 && !l.coversAll {
		part := parts[len(parts)-1]
		parts = append(parts[:len(parts)-1], asList(part)...)
		for key, member := range asObject(part) {
			l.names[key], parts = true, append(parts, member)
		}
		if name, isText := part.(string); isText {
			l.names[name] = true
		}
		isTrivial := kindOf(part) == boolean || kindOf(part) == record && len(asObject(part)) == 0
		l.coversAll = isTrivial || !c.spend(1+len(asList(part))+len(asObject(part)))
	}
	l.coversAll = l.coversAll ||
		slices.ContainsFunc(keywordsOnAnyMember, func(name string) bool { return l.names[name] })
	return l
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
