package rule

import (
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/jsregexp"
)

// The TypeScript 1 client compiles every output schema with Ajv as it lists, as draft-07 whatever the
// schema's dialect, and fails if one does not compile. This file visits the subschemas that Ajv would.

// ajvKeywords has the keywords that Ajv compiles, and the kinds of value that it takes for each. nil stands for any.
var ajvKeywords = func() map[string][]string {
	aSchema := []string{anObject, aBoolean}
	table := map[string][]string{}
	for keywords, kinds := range map[string][]string{
		"$comment const id":               nil,
		"type":                            {aString, anArray},
		"nullable uniqueItems":            {aBoolean},
		"enum required allOf anyOf oneOf": {anArray},
		"properties patternProperties dependencies": {anObject},
		"items": {anObject, aBoolean, anArray},
		"not if then else contains propertyNames additionalItems additionalProperties":                  aSchema,
		"$ref pattern format formatMinimum formatMaximum formatExclusiveMinimum formatExclusiveMaximum": {aString},
		"minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems " +
			"minProperties maxProperties": {aNumber},
	} {
		for keyword := range strings.FieldsSeq(keywords) {
			table[keyword] = kinds
		}
	}
	return table
}()

// acceptsAll reports a schema that Ajv does not compile, since it has no keyword that Ajv knows.
func acceptsAll(value any) bool {
	schema, isObject := value.(map[string]any)
	return isObject && countAjvKeywords(schema) == 0 || value == true
}

func countAjvKeywords(schema map[string]any) (count int) {
	for keyword := range ajvKeywords {
		if _, isUsed := schema[keyword]; isUsed {
			count++
		}
	}
	return count
}

func (w *schemaWalk) breaksAjv(at *path, fix, format string, args ...any) {
	w.reportWithFix(BreaksClients, at, fix,
		"The TypeScript 1 client refuses the whole list, since %s.", fmt.Sprintf(format, args...))
}

// checkAjv takes a walk that has found all subschemas of an output schema.
func (w *schemaWalk) checkAjv() {
	w.checkAjvIdentifiers()
	queue, queued := []*subschema{w.found[0]}, map[*subschema]bool{w.found[0]: true}
	for ; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		w.checkAjvKeywords(s)
		w.checkAjvReference(s)
		children := []*subschema{s.target}
		for _, value := range compiledBelow(s.value) {
			if object, ok := value.(map[string]any); ok {
				children = append(children, w.subschemaOf(object))
			}
		}
		for _, child := range children {
			if child != nil && !queued[child] && !acceptsAll(child.value) {
				queue, queued[child] = append(queue, child), true
			}
		}
	}
}

// compiledBelow returns the subschemas that Ajv compiles along with a schema.
func compiledBelow(schema map[string]any) (below []any) {
	keywords := []string{"not", "contains", "propertyNames", "additionalProperties", "items", "allOf", "oneOf"}
	if branches, _ := schema["anyOf"].([]any); !slices.ContainsFunc(branches, acceptsAll) {
		keywords = append(keywords, "anyOf")
	}
	if describe(schema["items"]) == anArray {
		keywords = append(keywords, "additionalItems")
	}
	if schema["if"] != nil && (restricts(schema["then"]) || restricts(schema["else"])) {
		keywords = append(keywords, "if", "then", "else")
	}
	for _, keyword := range keywords {
		if list, isList := schema[keyword].([]any); isList {
			below = append(below, list...)
		} else if schema[keyword] != nil {
			below = append(below, schema[keyword])
		}
	}
	for _, keyword := range []string{"properties", "patternProperties", "dependencies"} {
		members, _ := schema[keyword].(map[string]any)
		for _, name := range sortedKeys(members) {
			below = append(below, members[name])
		}
	}
	return below
}

// restricts takes a subschema that may be absent.
func restricts(value any) bool { return value != nil && !acceptsAll(value) }

// unorderedFormats are those that Ajv knows, and cannot compare.
var unorderedFormats = strings.Fields(
	"duration uri uri-reference uri-template url email hostname ipv4 ipv6 regex uuid json-pointer " +
		"json-pointer-uri-fragment relative-json-pointer byte int32 int64 float double")

func (w *schemaWalk) checkAjvKeywords(s *subschema) {
	for _, keyword := range sortedKeys(s.value) {
		value, at := s.value[keyword], s.at.child(keyword)
		kinds, known := ajvKeywords[keyword]
		format, _ := s.get("format").(string)
		switch {
		case keyword == "$async" && value == true && s.level > 1 && w.found[0].value["$async"] != true:
			w.breaksAjv(at, "Remove $async.", "a subschema has $async and the root schema does not")
		case !known:
		case kinds != nil && !slices.Contains(kinds, describe(value)):
			w.breaksAjv(at, "Use the keyword as JSON Schema draft-07 and later define it.", "%s is %s, and not %s",
				keyword, describe(value), strings.Join(kinds, " or "))
		case keyword == "id":
			w.breaksAjv(at, "Write $id, or remove the keyword.", "it does not support the keyword id")
		case keyword == "enum" && reflect.ValueOf(value).Len() == 0:
			w.breaksAjv(at, "Give the enum a value, or leave the property out.", "the enum is empty")
		case keyword == "nullable":
			w.checkAjvNullable(s)
		case keyword == "pattern":
			w.checkAjvPattern(fmt.Sprint(value), at)
		case keyword == "patternProperties":
			w.checkAjvPatternProperties(s)
		case strings.HasPrefix(keyword, "format") && keyword != "format" &&
			(format == "" || slices.Contains(unorderedFormats, format)):
			w.breaksAjv(at, "Remove the keyword.", "%s works only with a date or time format", keyword)
		}
	}
}

func (w *schemaWalk) checkAjvNullable(s *subschema) {
	const fix = `Remove nullable. To allow null, put "null" in a list of types, or in anyOf.`
	switch {
	case s.value["type"] == nil:
		w.breaksAjv(s.at.child("nullable"), fix, "nullable is used without type")
	case s.value["nullable"] == false && allowsType(s.value, "null"):
		w.breaksAjv(s.at.child("nullable"), fix, "nullable is false, yet the type allows null")
	}
}

func (w *schemaWalk) checkAjvPattern(pattern string, at *path) {
	if err := jsregexp.Check(pattern); err != nil {
		w.breaksAjv(at, javaScriptFix, "in the pattern %s %v", show(pattern), err)
	}
}

func (w *schemaWalk) checkAjvPatternProperties(s *subschema) {
	patterns, _ := s.value["patternProperties"].(map[string]any)
	if restricts(s.value["additionalProperties"]) ||
		slices.ContainsFunc(slices.Collect(maps.Values(patterns)), restricts) {
		for _, pattern := range sortedKeys(patterns) {
			w.checkAjvPattern(pattern, s.at.below("patternProperties", pattern))
		}
	}
}

func (w *schemaWalk) checkAjvReference(s *subschema) {
	reference, ok := s.get("$ref").(string)
	if !ok {
		return
	}
	const fix = `Refer to a schema under $defs, with "%" written as "%25", or to the root as "#".`
	_, fragment, _ := strings.Cut(reference, "#")
	_, undecodable := url.PathUnescape(fragment)
	isAnchorOfRoot := s.target == w.found[0] && fragment != "" && fragment[0] != '/'
	switch {
	case s.isDangling, undecodable != nil, isAnchorOfRoot:
		w.breaksAjv(s.at.child("$ref"), fix, "it cannot resolve the reference %s", show(reference))
	case w.leadsBackToItself(s):
		w.breaksAjv(s.at.child("$ref"), "Point the reference at a schema that is more than another reference.",
			"the reference %s leads only to itself", show(reference))
	}
}

// leadsBackToItself follows subschemas that hold nothing but a reference. No real schema has a long chain of those.
func (w *schemaWalk) leadsBackToItself(start *subschema) bool {
	s := start
	for range MaxSchemaLevels {
		if s.target == nil || s.level == 1 || countAjvKeywords(s.value) > 1 {
			return false
		}
		s = s.target
		if s == start {
			return true
		}
	}
	return false
}

var ajvAnchor = regexp.MustCompile(`^[A-Za-z_][-A-Za-z0-9._]*$`)

// checkAjvIdentifiers covers all subschemas, since Ajv collects their identifiers before it compiles any.
func (w *schemaWalk) checkAjvIdentifiers() {
	if id, _ := w.found[0].value["$id"].(string); strings.HasPrefix(id, "urn:") && strings.Count(id, ":") == 1 {
		w.breaksAjv(w.found[0].at.child("$id"), "Write the URN as urn:NAMESPACE:NAME.", "the URN has no namespace")
	}
	for _, s := range w.found[1:] {
		for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
			if anchor, ok := s.get(keyword).(string); ok && !ajvAnchor.MatchString(anchor) {
				w.breaksAjv(s.at.child(keyword),
					"Use letters, digits, dots, hyphens and underscores, and begin with a letter.",
					"the anchor %s is invalid", show(anchor))
			}
		}
		if s.twin != nil && !reflect.DeepEqual(s.value, s.twin.value) {
			w.breaksAjv(&s.at, "Give each subschema its own $id or anchor.",
				"another subschema has the same $id or anchor")
		}
	}
}
