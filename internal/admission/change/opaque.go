package change

import (
	"slices"
	"strings"
)

// hiddenLimits returns the parts of an old shape that may refuse values in a way that the comparison cannot follow.
func (c *comparison) hiddenLimits(old shape, k kind) (parts []any) {
	for _, s := range old.node {
		for _, name := range s.constraints() {
			if keywords[name].isOpaque && keywords[name].limits&k != 0 && !s.isHarmless(name) {
				parts = append(parts, object{name: s.get(name)})
			}
		}
	}
	for _, chosen := range old.choices {
		if c.mayFitSibling(old, k, chosen) {
			parts = append(parts, chosen.holder.get("oneOf"))
		}
	}
	return parts
}

// isHarmless is true for an opaque keyword that refuses nothing, or that other code takes care of.
func (s schema) isHarmless(keyword string) bool {
	switch keyword {
	case "propertyNames": // zod writes this for every record
		names := s.child(keyword)
		return names.types()&text != 0 && slices.Equal(names.constraints(), []string{"type"})
	case "unevaluatedProperties":
		return s.has("additionalProperties") || s.restKeyword() == keyword
	}
	return false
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

// compareOpaque reports the keywords that are new or changed, and whose effect cannot be worked out.
func (c *comparison) compareOpaque(old, later shape, k kind) (findings []Change) {
	for _, s := range later.node {
		for _, name := range s.constraints() {
			isOpaque := keywords[name].isOpaque && keywords[name].limits&k != 0
			switch at := below(s.at, name); {
			case !isOpaque, s.isHarmless(name), c.hasAlready(old.node, s, name):
			case name == "pattern" && c.refusesSomeText(old, s):
				findings = append(findings, found(Breaking, at, "%s must now match a pattern.", subject(s.at)))
			default:
				findings = append(findings,
					found(Unknown, at, "%s has a new or changed %s, which may refuse calls.", subject(s.at), name))
			}
		}
	}
	for _, chosen := range later.choices {
		if !c.hasAlready(old.node, chosen.holder, "oneOf") && c.mayFitSibling(old, k, chosen) {
			findings = append(findings, found(Unknown, below(chosen.holder.at, "oneOf"),
				"%s may now fit two branches of a oneOf, which would refuse it.", subject(chosen.holder.at)))
		}
	}
	return findings
}

// refusesSomeText tries a few strings on a new pattern.
func (c *comparison) refusesSomeText(old shape, s schema) bool {
	length := min(max(old.least("minLength"), 1), 1000)
	return slices.ContainsFunc([]string{"a", "A", "0", " ", "/", "é"}, func(character string) bool {
		sample := strings.Repeat(character, length)
		return c.takes(old.node, sample) == yes && c.matches(s.get("pattern"), sample) == no
	})
}
