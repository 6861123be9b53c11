package rule

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// FirstDifference returns a JSON Pointer to the first place at which two definitions of a tool differ.
// The order of a schema's required, enum and type means nothing, and is no difference.
func FirstDifference(a, b []byte) (pointer string, differ bool) {
	at, differ := firstDifference(parseUnordered(a), parseUnordered(b), nil)
	return at.pointer(), differ
}

// Unordered returns digests of a definition that ignore the order of sets: one of all but its output schema,
// and one of that schema, which is "" if there is none. Both are "" unless it is a well-formed JSON object.
func Unordered(definition []byte) (outline, outputSchema string) {
	tool, isObject := parseUnordered(definition).(map[string]any)
	if !isObject {
		return "", ""
	}
	if schema, hasSchema := tool["outputSchema"]; hasSchema {
		outputSchema = canonical.Digest(canonical.Append(nil, schema))
	}
	delete(tool, "outputSchema")
	return canonical.Digest(canonical.Append(nil, tool)), outputSchema
}

// Sorted returns the canonical form of a definition with its sets in order, or nil if it has none.
// Users commit digests of this form, so it must never change.
func Sorted(definition []byte) []byte {
	tool := parseUnordered(definition)
	if tool == nil {
		return nil
	}
	return canonical.Append(make([]byte, 0, len(definition)), tool)
}

// SortedDigest returns the digest that approves a definition with its sets in any order, or "".
func SortedDigest(definition []byte) string {
	if sorted := Sorted(definition); sorted != nil {
		return canonical.Digest(sorted)
	}
	return ""
}

func parseUnordered(definition []byte) any {
	tool, err := canonical.Parse(definition)
	if err != nil {
		return nil
	}
	sortSets(step(tool, "inputSchema"))
	sortSets(step(tool, "outputSchema"))
	return tool
}

// sortSets takes a schema, or a list of them.
func sortSets(value any) {
	if schemas, ok := value.([]any); ok {
		for _, schema := range schemas {
			sortSets(schema)
		}
	}
	schema, _ := value.(map[string]any)
	for keyword, member := range schema {
		switch keyword {
		case "required", "enum", "type":
			set, _ := member.([]any)
			sortValues(set)
		case "const", "default", "examples": // these hold values, whatever their keys are called
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies":
			named, _ := member.(map[string]any)
			sortSets(slices.Collect(maps.Values(named)))
		default:
			sortSets(member)
		}
	}
}

// sortValues orders JSON values by the bytes of their canonical forms.
func sortValues(values []any) {
	type entry struct {
		form  []byte
		value any
	}
	entries := make([]entry, len(values))
	for i, value := range values {
		entries[i] = entry{canonical.Append(nil, value), value}
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.form, b.form) })
	for i, e := range entries {
		values[i] = e.value
	}
}

func firstDifference(a, b any, at *path) (*path, bool) {
	objectA, isObjectA := a.(map[string]any)
	objectB, isObjectB := b.(map[string]any)
	if !isObjectA || !isObjectB {
		return at, !reflect.DeepEqual(a, b)
	}
	for _, key := range slices.Concat(sortedKeys(objectA), sortedKeys(objectB)) {
		_, isInA := objectA[key]
		_, isInB := objectB[key]
		if isInA != isInB {
			return at.child(key), true
		}
	}
	for _, key := range sortedKeys(objectA) {
		if place, differ := firstDifference(objectA[key], objectB[key], at.child(key)); differ {
			return place, true
		}
	}
	return nil, false
}
