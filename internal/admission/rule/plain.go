package rule

import (
	"encoding/json"
	"slices"
	"strings"
)

// plainlyValid reports that a schema uses only everyday keywords, in ways that are valid in every
// dialect. Most do, and the metaschema costs more than all other rules together. False decides nothing.
func plainlyValid(value any) bool {
	schema, ok := value.(map[string]any)
	if !ok {
		return false
	}
	for keyword, member := range schema {
		if !plainKeyword(keyword, member) {
			return false
		}
	}
	return true
}

func plainKeyword(keyword string, value any) bool {
	switch keyword {
	case annotation, "default", "const":
		return true
	case "$schema", "$ref", "title", "description", "format", "pattern":
		return describe(value) == aString
	case "type":
		list, isList := value.([]any)
		return isTypeName(value) || isList && distinctStrings(list) && every(list, isTypeName)
	case "required", "enum":
		list, _ := value.([]any)
		return distinctStrings(list)
	case "minimum", "maximum":
		_, isNumber := value.(json.Number)
		return isNumber
	case "minLength", "maxLength", "minItems", "maxItems":
		number, isNumber := value.(json.Number)
		return isNumber && !strings.ContainsAny(string(number), "-.eE")
	case "items":
		return plainlyValid(value)
	case "additionalProperties":
		return describe(value) == aBoolean || plainlyValid(value)
	case "anyOf", "oneOf", "allOf":
		list, _ := value.([]any)
		return len(list) > 0 && every(list, plainlyValid)
	case "properties", "$defs", "definitions":
		members, isObject := value.(map[string]any)
		for _, member := range members {
			if !plainlyValid(member) {
				return false
			}
		}
		return isObject
	}
	return false
}

func every(list []any, holds func(any) bool) bool {
	return !slices.ContainsFunc(list, func(element any) bool { return !holds(element) })
}

func isTypeName(value any) bool {
	name, _ := value.(string)
	return slices.Contains([]string{"string", "integer", "number", "boolean", "object", "array", "null"}, name)
}

func distinctStrings(list []any) bool {
	seen := make(map[string]bool, len(list))
	for _, element := range list {
		text, isString := element.(string)
		if !isString || seen[text] {
			return false
		}
		seen[text] = true
	}
	return len(list) > 0
}
