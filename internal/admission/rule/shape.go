package rule

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

const (
	aString  = "a string"
	aBoolean = "a boolean"
	anObject = "an object"
	anArray  = "an array"
	aNumber  = "a number"
)

var (
	toolFields = map[string]string{
		"name": aString, "title": aString, "description": aString, "icons": anArray,
		"inputSchema": anObject, "outputSchema": anObject, "annotations": anObject, "_meta": anObject,
	}
	annotationFields = map[string]string{
		"title": aString, "readOnlyHint": aBoolean, "destructiveHint": aBoolean,
		"idempotentHint": aBoolean, "openWorldHint": aBoolean,
	}
	iconFields = map[string]string{"src": aString, "mimeType": aString, "sizes": anArray, "theme": aString}
)

// checkShape compares a tool with the specification's Tool type. Unknown fields are allowed.
func (in *inspection) checkShape(tool map[string]any) {
	in.checkFields(tool, nil, toolFields, "name", "inputSchema")
	if tool["name"] == "" {
		in.reportWithFix(MalformedTool, pathOf("name"), "Give the tool a name.", "The name is empty.")
	}
	if input, ok := tool["inputSchema"].(map[string]any); ok && input["type"] != "object" {
		in.reportWithFix(MalformedTool, pathOf("inputSchema", "type"),
			`Set "type": "object" at the root of inputSchema.`,
			`The root type is %s, not "object".`, showMember(input, "type"))
	}
	if annotations, ok := tool["annotations"].(map[string]any); ok {
		in.checkFields(annotations, pathOf("annotations"), annotationFields)
	}
	// Only 2025-11-25 has this field, and its clients refuse a list in which it is wrong.
	if execution, ok := tool["execution"]; ok && in.expect(execution, pathOf("execution"), anObject) {
		members, _ := execution.(map[string]any)
		if support, isSet := members["taskSupport"]; isSet && support != "forbidden" && support != "optional" &&
			support != "required" {
			in.report(MalformedTool, pathOf("execution", "taskSupport"),
				`This is %s, not "forbidden", "optional" or "required".`, show(support))
		}
	}
	icons, _ := tool["icons"].([]any)
	for i, icon := range icons {
		in.checkIcon(icon, pathOf("icons", strconv.Itoa(i)))
	}
}

func (in *inspection) checkIcon(value any, at *path) {
	if !in.expect(value, at, anObject) {
		return
	}
	icon, _ := value.(map[string]any)
	in.checkFields(icon, at, iconFields, "src")
	if theme, ok := icon["theme"].(string); ok && theme != "light" && theme != "dark" {
		in.report(MalformedTool, at.child("theme"), `The theme is %s, not "light" or "dark".`, show(theme))
	}
	sizes, _ := icon["sizes"].([]any)
	for i, size := range sizes {
		in.expect(size, at.below("sizes", strconv.Itoa(i)), aString)
	}
}

func (in *inspection) checkFields(object map[string]any, at *path, kinds map[string]string, required ...string) {
	for _, field := range required {
		if _, ok := object[field]; !ok {
			in.reportWithFix(MalformedTool, at.child(field), "Add "+field+", "+kinds[field]+".",
				"The required field %s is missing.", field)
		}
	}
	for _, field := range sortedKeys(object) {
		if kind, known := kinds[field]; known {
			in.expect(object[field], at.child(field), kind)
			continue
		}
		for known := range kinds {
			if !strings.EqualFold(field, known) {
				continue
			}
			if _, both := object[known]; both {
				in.reportWithFix(MalformedTool, at.child(field), "Send each key once.",
					"This key differs from %s only in letter case, and some parsers confuse the two.", known)
			}
		}
	}
}

func (in *inspection) expect(value any, at *path, kind string) bool {
	if describe(value) == kind {
		return true
	}
	fix := "Send " + kind + ", or leave an optional field out."
	if value == nil {
		fix += " In Python, dump the tool with exclude_none=True, by_alias=True."
	}
	in.reportWithFix(MalformedTool, at, fix, "This is %s, not %s.", describe(value), kind)
	return false
}

func describe(value any) string {
	switch value.(type) {
	case string:
		return aString
	case bool:
		return aBoolean
	case map[string]any:
		return anObject
	case []any:
		return anArray
	case json.Number:
		return aNumber
	}
	return "null"
}

func show(value any) string {
	return safetext.Line(string(canonical.Append(nil, value)), 80)
}

func showMember(object map[string]any, key string) string {
	if value, ok := object[key]; ok {
		return show(value)
	}
	return "missing"
}

// allowsType reports whether a schema names a type, alone or in a list.
func allowsType(schema map[string]any, name string) bool {
	declared := schema["type"]
	list, _ := declared.([]any)
	return declared == name || slices.ContainsFunc(list, func(element any) bool { return element == name })
}
