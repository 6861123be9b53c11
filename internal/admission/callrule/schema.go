package callrule

import (
	"encoding/json"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// schema is what one subschema says of keys and types.
type schema struct {
	types      typeSet
	properties map[string]*schema
	// spelled holds the names of the properties by their folded forms, and by their loose ones.
	spelled [spellings]map[string]string
	// isEnumerated is true with const or enum, and isTuple if the elements have schemas of their own.
	isEnumerated, isTuple bool
	// others are for the members that properties does not name, and elements for those of an array.
	others, elements []*schema
	// alongside apply, or may apply, to the same value.
	alongside []*schema
}

// place holds every subschema that may apply to one value. It is empty if nothing is known of the value.
type place struct {
	schemas []*schema
	types   typeSet
}

func placeOf(schemas []*schema) (p place) {
	for _, s := range schemas {
		p.types |= s.types
		p.add(s)
	}
	if len(schemas) == 0 {
		p.types = anyType
	}
	return p
}

func (p *place) add(s *schema) {
	if slices.Contains(p.schemas, s) {
		return
	}
	p.schemas = append(p.schemas, s)
	for _, other := range s.alongside {
		p.add(other)
	}
}

// member goes by the schemas that name the key, if any does. A server may convert the value to fit one of them,
// even if another branch would take it as it is.
func (p place) member(key string) place {
	var declared, others []*schema
	for _, s := range p.schemas {
		if property := s.properties[key]; property != nil {
			declared = append(declared, property)
		}
		others = append(others, s.others...)
	}
	if declared == nil {
		return placeOf(others)
	}
	return placeOf(declared)
}

func (p place) element() place {
	var elements []*schema
	for _, s := range p.schemas {
		elements = append(elements, s.elements...)
	}
	return placeOf(elements)
}

func (p place) declares(key string) bool {
	return slices.ContainsFunc(p.schemas, func(s *schema) bool { return s.properties[key] != nil })
}

// spelling is a form that several keys may share.
type spelling int

const (
	folded spelling = iota
	loose
	spellings
)

// declaredAs returns the name of a property that has this form, or "".
func (p place) declaredAs(kind spelling, form string) string {
	for _, s := range p.schemas {
		if name := s.spelled[kind][form]; name != "" {
			return name
		}
	}
	return ""
}

func (p place) isTuple() bool {
	return slices.ContainsFunc(p.schemas, func(s *schema) bool { return s.isTuple })
}

// isUnion reports whether several schemas name the members.
func (p place) isUnion() bool {
	return p.hasSeveral(func(s *schema) bool { return len(s.properties) > 0 })
}

// isDiscriminator reports whether the value of a member may pick a branch of a union.
func (p place) isDiscriminator(key string) bool {
	return p.member(key).hasSeveral(func(s *schema) bool { return s.isEnumerated })
}

func (p place) hasSeveral(matches func(*schema) bool) bool {
	first := slices.IndexFunc(p.schemas, matches)
	return first >= 0 && slices.ContainsFunc(p.schemas[first+1:], matches)
}

// typeSet is a set of JSON's types. Integers count as numbers, and fractionType is set where they need not be whole.
type typeSet uint8

const (
	nullType typeSet = 1 << iota
	booleanType
	numberType
	fractionType
	stringType
	arrayType
	objectType
	anyType = objectType<<1 - 1
)

var typesByName = map[string]typeSet{
	"null": nullType, "boolean": booleanType, "number": numberType | fractionType, "integer": numberType,
	"string": stringType, "array": arrayType, "object": objectType,
}

func typeOf(value any) typeSet {
	switch value.(type) {
	case bool:
		return booleanType
	case json.Number:
		return numberType
	case string:
		return stringType
	case []any:
		return arrayType
	case map[string]any:
		return objectType
	}
	return nullType
}

// inputOf takes the definition of a tool, which may be nil.
func inputOf(definition []byte) place {
	parsed, _ := canonical.Parse(definition) // without one, nothing is known
	tool, _ := parsed.(map[string]any)
	r := schemaReader{root: tool["inputSchema"], read: map[uintptr]*schema{}}
	return placeOf([]*schema{r.schemaOf(r.root)})
}

type schemaReader struct {
	root any
	// read is by the address of an object, so that a cycle of references ends.
	read map[uintptr]*schema
}

func (r schemaReader) schemaOf(value any) *schema {
	keywords, isObject := value.(map[string]any)
	if !isObject {
		return &schema{types: anyType}
	}
	address := reflect.ValueOf(keywords).Pointer()
	if known := r.read[address]; known != nil {
		return known
	}
	s := &schema{
		types:      ownTypes(keywords),
		properties: map[string]*schema{},
		spelled: [spellings]map[string]string{
			{},
			{},
		},
		isEnumerated: keywords["const"] != nil || keywords["enum"] != nil,
		isTuple:      typeOf(keywords["prefixItems"]) == arrayType || typeOf(keywords["items"]) == arrayType,
	}
	r.read[address] = s

	required := r.schemasOf(keywords["allOf"], r.resolve(keywords["$ref"]))
	for _, other := range required {
		s.types &= other.types
	}
	s.alongside = slices.Concat(required, r.schemasOf(keywords["then"], keywords["else"]))
	for _, keyword := range []string{"anyOf", "oneOf"} {
		branches := r.schemasOf(keywords[keyword])
		s.types &= placeOf(branches).types
		s.alongside = append(s.alongside, branches...)
	}

	properties, _ := keywords["properties"].(map[string]any)
	for name, property := range properties {
		s.properties[name] = r.schemaOf(property)
		if isUnannotated(keywords, name) {
			s.properties[name].types = anyType
		}
		s.spelled[folded][fold(name)], s.spelled[loose][loosen(name)] = name, name
	}
	s.others = r.schemasOf(keywords["additionalProperties"])
	patterns, _ := keywords["patternProperties"].(map[string]any)
	for _, property := range patterns {
		s.others = append(s.others, r.schemaOf(property))
	}
	s.elements = r.schemasOf(keywords["items"], keywords["prefixItems"], keywords["additionalItems"])
	return s
}

// schemasOf takes values that are each a schema, a list of them, or nil.
func (r schemaReader) schemasOf(values ...any) (schemas []*schema) {
	for _, value := range values {
		switch value := value.(type) {
		case []any:
			schemas = append(schemas, r.schemasOf(value...)...)
		case map[string]any:
			schemas = append(schemas, r.schemaOf(value))
		case bool:
			if value {
				schemas = append(schemas, r.schemaOf(value))
			}
		}
	}
	return schemas
}

func ownTypes(keywords map[string]any) (types typeSet) {
	names, _ := keywords["type"].([]any)
	for _, name := range append(slices.Clip(names), keywords["type"]) {
		text, _ := name.(string)
		types |= typesByName[text]
	}
	values, _ := keywords["enum"].([]any)
	for _, value := range values {
		types |= typeOf(value)
	}
	if value, isConstant := keywords["const"]; isConstant {
		types |= typeOf(value)
	}
	if types == 0 {
		return anyType
	}
	return types
}

// ownTitle matches the names that Python's str.title leaves as they are.
var ownTitle = regexp.MustCompile(`^[A-Z][a-z]*([0-9]+([A-Z][a-z]*)?)*$`)

// isUnannotated reports whether a property is a parameter without an annotation in Python's SDK. That calls it
// a string, and takes its very name for the title. Yet it takes any value as it is, and unpacks JSON inside a string.
func isUnannotated(parent map[string]any, name string) bool {
	properties, _ := parent["properties"].(map[string]any)
	property, _ := properties[name].(map[string]any)
	parentTitle, _ := parent["title"].(string)
	return strings.HasSuffix(parentTitle, "Arguments") && property["type"] == "string" &&
		property["title"] == name && !ownTitle.MatchString(name)
}

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a reference that is a JSON Pointer into the schema, and returns nil for any other.
func (r schemaReader) resolve(reference any) any {
	text, _ := reference.(string)
	pointer, _ := url.PathUnescape(text)
	steps := strings.Split(pointer, "/")
	if steps[0] != "#" {
		return nil
	}
	value := r.root
	for _, step := range steps[1:] {
		members, _ := value.(map[string]any)
		elements, _ := value.([]any)
		value = members[pointerUnescaper.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(elements) {
			value = elements[i]
		}
	}
	return value
}
