package change

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// below returns a pointer. It cuts all but the last step short, or a huge key would be copied for all that it holds.
func below(pointer string, steps ...string) string {
	for _, step := range steps {
		pointer = string(jsontext.Pointer(safetext.Bound(pointer, rule.MaxMessageBytes)).AppendToken(step))
	}
	return pointer
}

// subject names, at the start of a sentence, what the schema at a place describes.
func subject(pointer string) string {
	var name, definition, keyword string
	for step := range jsontext.Pointer(pointer).Tokens() {
		switch {
		case keyword == "properties":
			name += "." + step
		case keyword == "$defs", keyword == "definitions":
			name, definition = "", step
		case step == "items", step == "prefixItems", step == "additionalItems":
			name += "[]"
		case step == "additionalProperties":
			name += ".*"
		default:
			keyword = step
			continue
		}
		keyword = ""
	}
	name = strings.TrimPrefix(name, ".")
	switch isResult := memberOf(pointer) == "outputSchema"; {
	case definition != "" && name == "":
		return "The definition " + safetext.Quote(definition)
	case definition != "":
		return "The member " + safetext.Quote(name) + " of " + safetext.Quote(definition)
	case isResult && name == "":
		return "The result"
	case isResult:
		return "The result's member " + safetext.Quote(name)
	case name == "":
		return "The input"
	}
	return "The argument " + safetext.Quote(name)
}
