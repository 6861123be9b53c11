package wire

import (
	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
)

// NameOf returns the name in a tool's definition, or "". The rest of the definition may be broken or missing.
func NameOf(raw []byte) string { return TextAt(raw, "name") }

// TextAt returns the string at a path of keys, or "" if there is anything else.
func TextAt(raw []byte, path ...string) (text string) {
	_ = json.Unmarshal(jsonscan.Member(raw, path...), &text, canonical.Lenient...)
	return text
}
