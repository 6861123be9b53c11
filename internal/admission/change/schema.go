package change

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// kind is a set of the kinds of JSON value.
type kind uint8

const (
	null kind = 1 << iota
	boolean
	integer
	fraction
	text
	array
	record

	number  = integer | fraction
	anyKind = record<<1 - 1
)

type typeName struct {
	name  string
	kinds kind
}

var typeNames = []typeName{
	{"string", text}, {"number", number}, {"integer", integer}, {"number", fraction}, {"boolean", boolean},
	{"array", array}, {"object", record}, {"null", null},
}

func (k kind) String() string {
	if k == anyKind {
		return "of any type"
	}
	var names []string
	for _, t := range typeNames {
		if k&t.kinds == t.kinds {
			names = append(names, t.name)
			k &^= t.kinds
		}
	}
	return cmp.Or(strings.Join(names, " or "), "forbidden")
}

// each yields the single kinds of a set.
func (k kind) each(yield func(kind) bool) {
	for one := null; one <= record; one <<= 1 {
		if k&one != 0 && !yield(one) {
			return
		}
	}
}

func kindOf(value any) kind {
	switch value := value.(type) {
	case bool:
		return boolean
	case json.Number:
		if exact := exactly(value); exact != nil && !exact.IsInt() {
			return fraction
		}
		return integer
	case string:
		return text
	case []any:
		return array
	case object:
		return record
	}
	return null
}

// keyword describes one keyword of JSON Schema. Its zero value is that of an annotation, or of an unknown field.
type keyword struct {
	role role
	// limits holds the kinds of value that the keyword can refuse.
	limits kind
	// since and until are the first and the last dialect that has it, or zero.
	since, until int
	// isOpaque is true if the comparison can only tell whether the keyword has stayed the same.
	isOpaque bool
}

var keywords = map[string]keyword{
	"$schema": {role: setting}, "$id": {role: setting}, "$anchor": {role: setting}, "x-mcp-header": {role: setting},
	"$defs": {role: subschemasByName}, "definitions": {role: subschemasByName},

	"type": {role: settingSet, limits: anyKind}, "enum": {role: wordSet, limits: anyKind},
	"const": {limits: anyKind, since: 6}, "$ref": {role: setting, limits: anyKind},
	"allOf": {role: subschema, limits: anyKind}, "anyOf": {role: subschema, limits: anyKind},
	"oneOf":         {role: subschema, limits: anyKind},
	"not":           {role: subschema, limits: anyKind, isOpaque: true},
	"if":            {role: subschema, limits: anyKind, since: 7, isOpaque: true},
	"then":          {role: subschema, limits: anyKind, since: 7, isOpaque: true},
	"else":          {role: subschema, limits: anyKind, since: 7, isOpaque: true},
	"$dynamicRef":   {role: setting, limits: anyKind, since: 2020, isOpaque: true},
	"$recursiveRef": {role: setting, limits: anyKind, since: 2019, until: 2019, isOpaque: true},

	"nullable": {role: setting, limits: null},

	"minimum": {role: setting, limits: number}, "exclusiveMinimum": {role: setting, limits: number},
	"maximum": {role: setting, limits: number}, "exclusiveMaximum": {role: setting, limits: number},
	"multipleOf": {role: setting, limits: number},

	"minLength": {role: setting, limits: text}, "maxLength": {role: setting, limits: text},
	"pattern": {role: setting, limits: text, isOpaque: true}, "format": {role: setting, limits: text, isOpaque: true},

	"items": {role: subschema, limits: array}, "prefixItems": {role: subschema, limits: array, since: 2020},
	"additionalItems": {role: subschema, limits: array, until: 2019}, "uniqueItems": {role: setting, limits: array},
	"minItems": {role: setting, limits: array}, "maxItems": {role: setting, limits: array},
	"contains":         {role: subschema, limits: array, since: 6, isOpaque: true},
	"minContains":      {role: setting, limits: array, since: 2019, isOpaque: true},
	"maxContains":      {role: setting, limits: array, since: 2019, isOpaque: true},
	"unevaluatedItems": {role: subschema, limits: array, since: 2019, isOpaque: true},

	"properties": {role: subschemasByName, limits: record}, "required": {role: settingSet, limits: record},
	"additionalProperties":  {role: subschema, limits: record},
	"patternProperties":     {role: subschemasByName, limits: record, isOpaque: true},
	"propertyNames":         {role: subschema, limits: record, since: 6, isOpaque: true},
	"minProperties":         {role: setting, limits: record, isOpaque: true},
	"maxProperties":         {role: setting, limits: record, isOpaque: true},
	"dependencies":          {role: subschemasByName, limits: record, isOpaque: true},
	"dependentRequired":     {role: setting, limits: record, since: 2019, isOpaque: true},
	"dependentSchemas":      {role: subschemasByName, limits: record, since: 2019, isOpaque: true},
	"unevaluatedProperties": {role: subschema, limits: record, since: 2019, isOpaque: true},
}

// schema is a subschema at its place in a tool.
type schema struct {
	value   any
	at      string
	resolve func(object) rule.Resolved
	rule.Resolved
}

// rootOf returns a tool's input or output schema. isReadable is false if that is no object, or past the limits.
func rootOf(tool object, member string) (root schema, isReadable bool) {
	if asObject(tool[member]) == nil {
		return root, false
	}
	root.resolve = rule.Resolve(asObject(tool[member]), member)
	if root.resolve == nil {
		return root, false
	}
	return root.with(tool[member], "/"+member), true
}

// with returns another subschema of the same root.
func (s schema) with(value any, at string) schema {
	s = schema{value: value, at: at, resolve: s.resolve, Resolved: s.resolve(asObject(value))}
	// This is how generators write false, since some clients refuse a boolean schema.
	if negated := s.get("not"); negated == true || kindOf(negated) == record && len(asObject(negated)) == 0 {
		s.value = false
	}
	return s
}

// lookUp finds a keyword only if it limits values in the schema's dialect.
func (s schema) lookUp(name string) (value any, isSet bool) {
	members, k := asObject(s.value), keywords[name]
	isBesideReference := s.Dialect <= 7 && name != "$ref" && members["$ref"] != nil
	if k.limits == 0 || s.Dialect < k.since || k.until != 0 && s.Dialect > k.until || isBesideReference {
		return nil, false
	}
	value, isSet = members[name]
	return value, isSet
}

func (s schema) get(name string) any {
	value, _ := s.lookUp(name)
	return value
}

func (s schema) has(name string) bool {
	_, isSet := s.lookUp(name)
	return isSet
}

var keywordNames = slices.Sorted(maps.Keys(keywords))

// constraints returns the keywords that limit values, in order. Its cost does not grow with unknown members.
func (s schema) constraints() []string {
	var names []string
	if members := asObject(s.value); len(members) < len(keywordNames) {
		names = slices.Sorted(maps.Keys(members))
	} else {
		names = slices.Clone(keywordNames)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !s.has(name) })
}

func (s schema) child(keyword string) schema { return s.with(s.get(keyword), below(s.at, keyword)) }

func (s schema) member(keyword, name string) schema {
	return s.with(asObject(s.get(keyword))[name], below(s.at, keyword, name))
}

func (s schema) element(keyword string, i int) schema {
	return s.with(asList(s.get(keyword))[i], below(s.at, keyword, strconv.Itoa(i)))
}

func (s schema) elements(keyword string) iter.Seq2[int, schema] {
	return func(yield func(int, schema) bool) {
		for i := range asList(s.get(keyword)) {
			if !yield(i, s.element(keyword, i)) {
				return
			}
		}
	}
}

func (s schema) target() schema { return s.with(s.Target, s.TargetPointer) }

func (s schema) identity() uintptr { return reflect.ValueOf(asObject(s.value)).Pointer() }

// types returns the kinds that the keyword type allows.
func (s schema) types() (kinds kind) {
	declared := s.get("type")
	if declared == nil || len(asList(declared)) > len(typeNames) {
		return anyKind
	}
	for _, t := range typeNames {
		if declared == t.name || slices.Contains(asList(declared), any(t.name)) {
			kinds |= t.kinds
		}
	}
	return kinds
}

// node is what one place of a call must satisfy: all of these schemas.
type node []schema

func (n node) key() string {
	var key []byte
	for _, s := range n {
		if asObject(s.value) == nil && s.value != true {
			key = append(key, s.at...)
		}
		key = binary.LittleEndian.AppendUint64(key, uint64(s.identity()))
	}
	return string(key)
}

// placeOf returns where the node has one of some keywords, or else where it starts.
func (n node) placeOf(names ...string) string {
	for _, s := range n {
		if i := slices.IndexFunc(names, s.has); i >= 0 {
			return below(s.at, names[i])
		}
	}
	if len(n) == 0 {
		return ""
	}
	return n[0].at
}
