package rule

import (
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// subschemaKeyword says how a keyword holds subschemas, and since which dialect.
type subschemaKeyword struct {
	name   string
	byName bool // an object of schemas, rather than a schema or an array of them
	since  int
}

// Every keyword is walked in every dialect, since clients look for annotations that way.
var subschemaKeywords = []subschemaKeyword{
	{"properties", true, 4}, {"patternProperties", true, 4}, {"definitions", true, 4}, {"dependencies", true, 4},
	{"$defs", true, 2019}, {"dependentSchemas", true, 2019},
	{"additionalProperties", false, 4}, {"items", false, 4}, {"additionalItems", false, 4},
	{"allOf", false, 4}, {"anyOf", false, 4}, {"oneOf", false, 4}, {"not", false, 4},
	{"propertyNames", false, 6}, {"contains", false, 6},
	{"if", false, 7}, {"then", false, 7}, {"else", false, 7},
	{"unevaluatedProperties", false, 2019}, {"unevaluatedItems", false, 2019}, {"contentSchema", false, 2019},
	{"prefixItems", false, 2020},
}

var anySubschemaKeyword = func() (filter keywordFilter) {
	for _, keyword := range subschemaKeywords {
		filter |= bitOf(keyword.name)
	}
	return filter
}()

// subschema is an object schema, and how it was reached.
type subschema struct {
	value    map[string]any
	keywords keywordFilter
	at       path
	level    int
	dialect  *dialect
	base     *url.URL
	// detour is the first keyword on the way here that is not "properties".
	detour string
	// required is true if each property on the way here is required.
	required  bool
	validated bool
	// target is where its $ref leads, if that is an object, and isDangling is true if it leads to no schema.
	target     *subschema
	isDangling bool
	// twin is an earlier subschema with the same $id or anchor.
	twin *subschema
}

// schemaWalk visits each subschema of one input or output schema once.
type schemaWalk struct {
	*inspection
	// found begins with the root.
	found []*subschema
	// seen indexes found. It is nil until subschemaOf needs it, since only a reference leads anywhere twice.
	seen map[uintptr]*subschema
	// resources holds the schemas that have a URI: the root, and those with an $id or an anchor.
	resources map[string]*subschema
	// room has the memory of the first subschemas, which is enough for most schemas.
	room [128]subschema
}

var walks = sync.Pool{New: func() any { return &schemaWalk{resources: map[string]*subschema{}} }}

func newWalk(in *inspection) *schemaWalk {
	w, _ := walks.Get().(*schemaWalk)
	w.inspection = in
	return w
}

// release ends the use of the walk and its subschemas. It leaves a large one to the collector.
func (w *schemaWalk) release() {
	if len(w.found) > len(w.room) {
		return
	}
	clear(w.room[:len(w.found)])
	clear(w.resources)
	w.found = w.found[:0]
	w.seen = nil
	w.inspection = nil
	walks.Put(w)
}

// add records a subschema, and returns its lasting copy.
func (w *schemaWalk) add(s subschema) *subschema {
	var added *subschema
	if len(w.found) < len(w.room) {
		added = &w.room[len(w.found)]
	} else {
		added = new(subschema)
	}
	*added = s
	w.found = append(w.found, added)
	if w.seen != nil {
		w.seen[identity(s.value)] = added
	}
	return added
}

func identity(object map[string]any) uintptr { return reflect.ValueOf(object).Pointer() }

// subschemaOf returns the subschema that an object was visited as, or nil.
func (w *schemaWalk) subschemaOf(object map[string]any) *subschema {
	if w.seen == nil {
		w.seen = make(map[uintptr]*subschema, len(w.found))
		for _, s := range w.found {
			w.seen[identity(s.value)] = s
		}
	}
	return w.seen[identity(object)]
}

func (w *schemaWalk) overLimit() bool { return w.fired[ToolTooLarge] > 0 }

func (w *schemaWalk) visit(value any, s subschema) {
	object, isObject := value.(map[string]any)
	_, isBool := value.(bool)
	if !isObject && !isBool || w.overLimit() || isObject && w.seen[identity(object)] != nil {
		return
	}
	w.subschemas++
	if w.subschemas > MaxSubschemas {
		w.report(ToolTooLarge, pathOf(s.at.steps()[0]), "The tool has more than 10,000 subschemas.")
		return
	}
	if s.level > MaxSchemaLevels {
		w.report(ToolTooLarge, &s.at, "The schema is nested more than 64 levels deep.")
		return
	}
	if !isObject {
		return
	}
	s.value = object
	s.keywords = filterOf(object)
	added := w.add(s)
	w.identify(added)
	w.visitChildren(added)
}

func (w *schemaWalk) visitChildren(s *subschema) {
	if s.keywords&anySubschemaKeyword == 0 {
		return
	}
	for _, keyword := range subschemaKeywords {
		if held := s.get(keyword.name); held != nil {
			w.visitKeyword(s, keyword, held)
		}
	}
}

func (w *schemaWalk) visitKeyword(parent *subschema, keyword subschemaKeyword, held any) {
	child := *parent
	child.level++
	if child.detour == "" && keyword.name != "properties" {
		child.detour = keyword.name
	}
	at := parent.at.child(keyword.name)

	if keyword.byName {
		members, _ := held.(map[string]any)
		for _, name := range sortedKeys(members) {
			member := members[name]
			child.at = *at.child(name)
			// Only an annotation, on the property or below it, makes the search worth its time.
			child.required = parent.required && mayHoldAnnotation(member) && isRequired(parent.value, name)
			w.visit(member, child)
		}
	} else if elements, ok := held.([]any); ok {
		for i, element := range elements {
			child.at = *at.child(strconv.Itoa(i))
			w.visit(element, child)
		}
	} else {
		child.at = *at
		w.visit(held, child)
	}
}

func mayHoldAnnotation(value any) bool {
	schema, _ := value.(map[string]any)
	return schema[annotation] != nil || schema["properties"] != nil
}

func isRequired(schema map[string]any, property string) bool {
	required, _ := schema["required"].([]any)
	return slices.ContainsFunc(required, func(name any) bool { return name == property })
}

// identify applies a schema's $schema, $id and anchors.
func (w *schemaWalk) identify(s *subschema) {
	isRoot := s.level == 1
	own := s.dialect
	if declared, ok := s.get("$schema").(string); ok {
		if known := dialectOf(declared); known != nil {
			own = known
		} else if isRoot {
			w.reportWithFix(InvalidSchema, s.at.child("$schema"),
				"Use one of draft-04, draft-06, draft-07, 2019-09 and 2020-12, or leave $schema out.",
				"The dialect %s is not supported.", show(declared))
		}
	}
	id, _ := s.get(own.idKeyword).(string)
	location, anchor, _ := strings.Cut(id, "#")
	if isRoot || location != "" {
		s.dialect = own
		if resolved, err := resolveURI(s.base, location); err == nil {
			s.base = resolved
		}
		w.register(s.base.String(), s)
	}
	for _, name := range []any{anchor, s.get("$anchor"), s.get("$dynamicAnchor")} {
		if name, ok := name.(string); ok && name != "" {
			w.register(s.base.String()+"#"+name, s)
		}
	}
}

func (w *schemaWalk) register(uri string, s *subschema) {
	if w.resources[uri] == nil {
		w.resources[uri] = s
	} else if w.resources[uri] != s {
		s.twin = w.resources[uri]
	}
}
