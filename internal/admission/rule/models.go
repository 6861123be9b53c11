package rule

import (
	"slices"
	"strings"
)

// What model APIs are reported to refuse. One such tool fails every request that offers it to the model.

const maxModelNameBytes = 64

func (in *inspection) checkModelFields(tool map[string]any) {
	name := in.tool.Name
	if strings.Contains(name, ".") {
		in.reportWithFix(ModelIncompatible, pathOf("name"), "Replace the dot with _ or -.",
			"The APIs of Anthropic and Bedrock refuse a tool name that has a dot.")
	}
	if len(name) > maxModelNameBytes {
		in.reportWithFix(ModelIncompatible, pathOf("name"),
			"Shorten the name, and leave room for the prefix that clients add.",
			"The name has %d characters. The APIs of Bedrock and OpenAI refuse more than 64.", len(name))
	}
	if tool["description"] == "" {
		in.reportWithFix(ModelIncompatible, pathOf("description"), "Describe the tool.",
			"The API of Bedrock refuses an empty description.")
	}
}

// checkModelSchema takes the subschemas of an input schema, the root first.
func (in *inspection) checkModelSchema(subschemas []*subschema) {
	root := subschemas[0]
	for _, keyword := range []string{"oneOf", "anyOf", "allOf", "not", "enum"} {
		if !root.has(keyword) {
			continue
		}
		apis := "The APIs of Anthropic, OpenAI and Bedrock refuse"
		if keyword == "not" || keyword == "enum" {
			apis = "The API of OpenAI refuses"
		}
		in.reportWithFix(ModelIncompatible, root.at.child(keyword),
			"Move it below a property, or check the arguments in the handler.",
			"%s %s at the root of an input schema.", apis, keyword)
	}
	properties, _ := root.value["properties"].(map[string]any)
	for _, name := range sortedKeys(properties) {
		if !IsUsualName(name) || len(name) > maxModelNameBytes {
			in.reportWithFix(ModelIncompatible, root.at.below("properties", name),
				"Use at most 64 letters, digits, underscores, dots and hyphens.",
				"The API of Anthropic refuses the property name %s.", show(name))
		}
	}

	for _, s := range subschemas {
		switch items := s.get("items"); {
		case items == nil && allowsType(s.value, "array"):
			in.reportWithFix(ModelIncompatible, &s.at, "Add items, with the schema of the elements.",
				"The APIs of OpenAI and Gemini refuse an array without items.")
		case describe(items) == anArray:
			in.reportWithFix(ModelIncompatible, s.at.child("items"), "Give items one schema for all elements.",
				"The API of Anthropic refuses items as an array, even in draft-07.")
		}
		if values, _ := s.get("enum").([]any); slices.ContainsFunc(values, func(v any) bool { return v == "" }) {
			in.reportWithFix(ModelIncompatible, s.at.child("enum"),
				"Remove the empty value, and make the property optional.",
				"The API of Gemini refuses an empty string in an enum.")
		}
	}
}
