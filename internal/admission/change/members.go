package change

import (
	"maps"
	"slices"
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

// placeOfProperty returns "" if the shape has none of that name.
func (s shape) placeOfProperty(name string) string {
	if i := slices.IndexFunc(s.node, func(part schema) bool { return part.hasProperty(name) }); i >= 0 {
		return below(s.node[i].at, "properties", name)
	}
	return ""
}
