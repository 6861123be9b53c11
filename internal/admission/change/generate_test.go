package change

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// generator makes schemas, edits and calls from a small world, so that a random search finds a call if there is one.
type generator struct {
	*rand.Rand
	isDraft7 bool
	// tries is what is left for the current call.
	tries *int
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

var (
	names   = []string{"a", "b", "c"}
	scalars = []any{
		nil, true, false, -12, -7, -1, 0, 1, 2, 3, 4, 5, 6, 7, 12, -6.5, -0.5, 0.5, 1.5, 2.5, 3.5, 4.5, 9.5,
		"", "a", "b", "A", "0", "aa", "ab", "b0", "00", "aaa", "abc", "000", "aaaa", "0000", "aaaaa", "00000",
	}
)

func (g generator) tool() object {
	root := g.objectSchema(2)
	root["$defs"] = object{"x": g.objectSchema(1), "y": g.schema(0)}
	if g.isDraft7 {
		root["$schema"] = "http://json-schema.org/draft-07/schema#"
	}
	return object{"name": "t", "inputSchema": root}
}

func (g generator) objectSchema(depth int) object {
	properties, required := object{}, []any{}
	for _, name := range names {
		if g.IntN(3) > 0 {
			properties[name] = g.schema(depth - 1)
			// A required reference could make a cycle that no value ends.
			if g.IntN(3) == 0 && !bytes.Contains(encode(properties[name]), []byte("$defs/x")) {
				required = append(required, name)
			}
		}
	}
	s := object{"type": "object", "properties": properties, "required": required}
	if g.IntN(3) == 0 {
		s["additionalProperties"] = pick[any](g, false, false, true, object{"type": "string"})
	}
	return s
}

func (g generator) schema(depth int) any {
	s := object{}
	switch choice := g.IntN(6 + 7*min(max(depth+1, 0), 1)); choice {
	case 0, 1:
		s["type"] = pick[any](g, "string", "integer", "number", "boolean", []any{"string", "null"},
			[]any{"integer", "string"})
	case 2:
		s["enum"] = []any{pick(g, scalars[:15]...), pick(g, scalars[23:]...)}
	case 3:
		s["type"] = "string"
		g.constrain(s)
	case 4:
		s["type"] = pick(g, "integer", "number")
		g.constrain(s)
	case 5:
		titled := []any{object{"const": "a", "title": "A"}, object{"const": pick(g, scalars...)}}
		return pick[any](g, true, object{pick(g, "oneOf", "anyOf"): titled}, object{},
			object{"const": pick(g, scalars...)}, object{"type": "object"})
	case 6, 7:
		return g.objectSchema(depth)
	case 8:
		s["type"], s["items"] = "array", g.schema(depth-1)
		g.constrain(s)
	case 9:
		s["type"] = "array"
		s[map[bool]string{true: "items", false: "prefixItems"}[g.isDraft7]] = []any{g.schema(-1), g.schema(-1)}
	case 10, 11:
		s[pick(g, "anyOf", "anyOf", "oneOf", "allOf")] = []any{g.schema(depth - 1), g.schema(depth - 1)}
	default:
		s["$ref"] = "#/$defs/x"
		if depth > 0 {
			s["$ref"] = pick(g, "#/$defs/x", "#/$defs/y")
		}
	}
	return s
}

func (g generator) constrain(s object) {
	switch s["type"] {
	case "string":
		maps.Copy(s, pick(g, object{"minLength": g.IntN(3)}, object{"maxLength": g.IntN(5)},
			object{"pattern": pick(g, "^a", "^[a-z]*$", ".*")}))
	case "integer", "number":
		s[pick(g, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")] = g.IntN(5)
		if g.IntN(4) == 0 {
			s["multipleOf"] = pick(g, 1, 2, 3)
		}
	case "array":
		maps.Copy(s, pick(g, object{"minItems": g.IntN(3)}, object{"maxItems": g.IntN(3)}, object{"uniqueItems": true}))
	default:
		maps.Copy(s, pick(g, object{"not": object{"const": "a"}}, object{"description": "Words."},
			object{"if": object{"type": "string"}, "then": object{"minLength": 1}}))
	}
}

// subschemas returns those that are objects, in a fixed order.
func subschemas(value any, r role) (all []object) {
	for _, element := range asList(value) {
		all = append(all, subschemas(element, r)...)
	}
	members := asObject(value)
	if members != nil && r == subschema {
		all = append(all, members)
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if next := r.of(key); next == subschema || next == subschemasByName {
			all = append(all, subschemas(members[key], next)...)
		}
	}
	return all
}

func (g generator) edit(tool object) {
	all := subschemas(tool["inputSchema"], subschema)
	i := g.IntN(len(all))
	s, keys := all[i], slices.Sorted(maps.Keys(all[i]))
	switch choice := g.IntN(8); {
	case i == 0 && choice == 0:
		delete(s, "$schema")
	case s["properties"] != nil && choice < 6:
		properties, name := asObject(s["properties"]), pick(g, names...)
		pick(g, func() { delete(properties, name) }, func() { properties[name] = g.schema(0) },
			func() { s["required"] = []any{name} }, func() { s["additionalProperties"] = pick(g, true, false) })()
	case i == 0, choice < 3:
		g.constrain(s)
	case choice == 3 && len(keys) > 0:
		delete(s, pick(g, keys...))
	case choice == 4:
		inner := maps.Clone(s)
		clear(s)
		s[pick(g, "anyOf", "oneOf", "allOf")] = []any{g.schema(-1), inner}
	default:
		clear(s)
		maps.Copy(s, asObject(g.schema(0)))
	}
}

func encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}

func compile(definition []byte) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("tool.json", parse(definition)["inputSchema"]); err != nil {
		return nil, err
	}
	return compiler.Compile("tool.json")
}

// expand chooses a branch of each union.
func (g generator) expand(s *jsonschema.Schema, depth int) []*jsonschema.Schema {
	parts := slices.Clone(s.AllOf)
	if s.Ref != nil && depth < 8 {
		parts = append(parts, s.Ref)
	}
	for _, union := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
		if len(union) > 0 {
			parts = append(parts, pick(g, union...))
		}
	}
	all := []*jsonschema.Schema{s}
	for _, part := range parts {
		all = append(all, g.expand(part, depth+1)...)
	}
	return all
}

// value returns one that all the schemas take, and that has only the members which they declare.
func (g generator) value(schemas []*jsonschema.Schema, depth int) (value any, ok bool) {
	for range 12 {
		var parts []*jsonschema.Schema
		for _, s := range schemas {
			parts = append(parts, g.expand(s, 0)...)
		}
		for range 8 {
			if *g.tries--; *g.tries < 0 {
				return nil, false
			}
			switch choice := g.IntN(5); {
			case depth == 0, choice == 0 && mayBe(parts, "object"):
				value, ok = g.objectValue(parts, depth)
			case choice == 1 && mayBe(parts, "array"):
				value, ok = g.arrayValue(parts, depth)
			default:
				value, ok = pick(g, scalars...), true
			}
			if ok && !slices.ContainsFunc(parts, func(s *jsonschema.Schema) bool { return s.Validate(value) != nil }) {
				return value, true
			}
		}
	}
	return nil, false
}

func mayBe(parts []*jsonschema.Schema, name string) bool {
	return !slices.ContainsFunc(parts, func(s *jsonschema.Schema) bool {
		return s.Types != nil && !slices.Contains(s.Types.ToStrings(), name)
	})
}

func (g generator) objectValue(parts []*jsonschema.Schema, depth int) (any, bool) {
	isMap := depth > 0 && !slices.ContainsFunc(parts, func(s *jsonschema.Schema) bool {
		return len(s.Properties) > 0 || s.Properties != nil && s.AdditionalProperties == nil
	})
	value := object{}
	for _, name := range append(slices.Clone(names), "other") {
		var schemas []*jsonschema.Schema
		isRequired := false
		for _, s := range parts {
			isRequired = isRequired || slices.Contains(s.Required, name)
			if rest, isSchema := s.AdditionalProperties.(*jsonschema.Schema); s.Properties[name] == nil && isSchema {
				schemas = append(schemas, rest)
			} else if s.Properties[name] != nil {
				schemas = append(schemas, s.Properties[name])
			}
		}
		if isRequired && depth < 8 || (isMap || len(schemas) > 0) && g.IntN(2+depth/3*4) == 0 && depth < 5 {
			if member, ok := g.value(schemas, depth+1); ok {
				value[name] = member
			}
		}
	}
	return value, true
}

func (g generator) arrayValue(parts []*jsonschema.Schema, depth int) (any, bool) {
	value, isTuple := []any{}, false
	for i := 0; i < 4 && g.IntN(4) > depth/3; i++ {
		var schemas []*jsonschema.Schema
		for _, s := range parts {
			leading, _ := s.Items.([]*jsonschema.Schema)
			rest, _ := s.Items.(*jsonschema.Schema)
			if leading = append(leading, s.PrefixItems...); i < len(leading) {
				schemas, isTuple = append(schemas, leading[i]), true
			} else if rest = cmp.Or(rest, s.Items2020); rest != nil {
				schemas = append(schemas, rest)
			}
		}
		item, ok := g.value(schemas, depth+1)
		if i > 0 && g.IntN(4) == 0 {
			item, ok = value[0], !isTuple
		}
		if !ok {
			break
		}
		value = append(value, item)
	}
	return value, true
}
