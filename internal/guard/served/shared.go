package served

import (
	"bytes"
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// The operator's identity may see more than a caller, and the caller's own definition is not admitted. So the
// functions of this file keep what both have. Their first argument is the admitted side, and the second the caller's.
// A constraint that differs is left out, since the server still checks it, while one that is too narrow blocks calls.

func sharedTool(ours, theirs object) object {
	tool := sharedMembers(without(ours, "inputSchema"), theirs)
	tool["inputSchema"] = sharedSchema(ours["inputSchema"], theirs["inputSchema"])

	// Without its visibility, a tool that only views may call would be shown to the model.
	meta, _ := ours["_meta"].(object)
	ui, _ := meta["ui"].(object)
	if visibility, isSet := ui["visibility"].([]any); isSet {
		member(member(tool, "_meta"), "ui")["visibility"] = sharedElements(visibility, []any{"model", "app"})
	}
	return tool
}

// member returns the object under a key, which it adds if need be.
func member(parent object, key string) object {
	if parent[key] == nil {
		parent[key] = object{}
	}
	child, _ := parent[key].(object)
	return child
}

// sharedMembers is for any object that is no schema.
func sharedMembers(ours, theirs object) object {
	shared := object{}
	for key, value := range ours {
		other, isShared := theirs[key]
		inner, isObject := value.(object)
		otherInner, isOtherObject := other.(object)
		switch {
		case isObject && isOtherObject:
			shared[key] = sharedMembers(inner, otherInner)
		case isShared && equal(value, other):
			shared[key] = value
		}
	}
	return shared
}

func equal(a, b any) bool { return bytes.Equal(canonical.Append(nil, a), canonical.Append(nil, b)) }

func sharedElements(ours, theirs any) []any {
	ourElements, _ := ours.([]any)
	theirElements, _ := theirs.([]any)
	isTheirs := map[string]bool{}
	for _, element := range theirElements {
		isTheirs[string(canonical.Append(nil, element))] = true
	}
	return slices.DeleteFunc(slices.Clone(ourElements), func(element any) bool {
		return !isTheirs[string(canonical.Append(nil, element))]
	})
}

// sharedSchema takes a schema, or a list of them as a tuple has.
func sharedSchema(ours, theirs any) any {
	switch ours := ours.(type) {
	case []any:
		theirTuple, _ := theirs.([]any)
		theirTuple = slices.Concat(theirTuple, make([]any, len(ours)))
		tuple := make([]any, len(ours))
		for i := range ours {
			tuple[i] = sharedSchema(ours[i], theirTuple[i])
		}
		return tuple
	case object:
		theirSchema, _ := theirs.(object)
		shared := object{}
		// In order, so that anyOf is known before oneOf.
		for _, keyword := range slices.Sorted(maps.Keys(ours)) {
			shareKeyword(shared, keyword, ours[keyword], theirSchema)
		}
		// The caller's tool may need a property that is left out, and then no call could be valid.
		kept, _ := shared["properties"].(object)
		if theirProperties, _ := theirSchema["properties"].(object); len(theirProperties) > len(kept) {
			delete(shared, "additionalProperties")
			delete(shared, "unevaluatedProperties")
		}
		return shared
	}
	if ours == theirs { // a boolean
		return ours
	}
	return object{}
}

func shareKeyword(shared object, keyword string, ours any, theirSchema object) {
	theirs, isShared := theirSchema[keyword]
	switch keyword {
	// These are no words for a model. Without the annotation, a client would not send a header that the guard needs.
	case "type", "x-mcp-header":
		shared[keyword] = ours
	// Some models refuse an array without items.
	case "items", "prefixItems":
		shared[keyword] = sharedSchema(ours, theirs)
	case "additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems":
		if isShared {
			shared[keyword] = sharedSchema(ours, theirs)
		}
	case "properties", "patternProperties", "$defs", "definitions":
		shared[keyword] = sharedByName(ours, theirs)
	case "enum", "required", "examples":
		if elements := sharedElements(ours, theirs); len(elements) > 0 {
			shared[keyword] = elements
		}
	case "allOf", "anyOf", "oneOf":
		branches, areWhole := sharedBranches(ours, theirs)
		// Branches that have lost constraints may overlap, and oneOf would refuse a value that fits two.
		if keyword == "oneOf" && !areWhole {
			keyword = "anyOf"
		}
		if len(branches) > 0 && shared[keyword] == nil {
			shared[keyword] = branches
		}
	// A part of a value means something else, and a part of not or if would refuse more.
	default:
		if isShared && equal(ours, theirs) {
			shared[keyword] = ours
		}
	}
}

func sharedByName(ours, theirs any) object {
	ourSchemas, _ := ours.(object)
	theirSchemas, _ := theirs.(object)
	shared := object{}
	for name, schema := range ourSchemas {
		if other, isShared := theirSchemas[name]; isShared {
			shared[name] = sharedSchema(schema, other)
		}
	}
	return shared
}

// sharedBranches pairs the branches that are of one kind in their order, and leaves out those that have no partner.
func sharedBranches(ours, theirs any) (shared []any, areWhole bool) {
	ourBranches, _ := ours.([]any)
	theirBranches, _ := theirs.([]any)
	unpaired := map[string][]any{}
	for _, branch := range theirBranches {
		kind := kindOf(branch)
		unpaired[kind] = append(unpaired[kind], branch)
	}
	areWhole = true
	for _, branch := range ourBranches {
		kind := kindOf(branch)
		if len(unpaired[kind]) == 0 {
			continue
		}
		kept := sharedSchema(branch, unpaired[kind][0])
		unpaired[kind] = unpaired[kind][1:]
		shared = append(shared, kept)
		areWhole = areWhole && equal(kept, branch)
	}
	return shared, areWhole
}

// kindOf tells the branches of a union apart: by their value, their reference, their type and their discriminator.
func kindOf(branch any) string {
	schema, _ := branch.(object)
	properties, _ := schema["properties"].(object)
	discriminators := object{}
	for name, property := range properties {
		if property, _ := property.(object); property["const"] != nil {
			discriminators[name] = property["const"]
		}
	}
	types := schema["type"]
	if _, isList := types.([]any); isList {
		types = "several" // their order means nothing
	}
	return string(canonical.Append(nil, []any{schema["const"], schema["$ref"], types, discriminators}))
}
