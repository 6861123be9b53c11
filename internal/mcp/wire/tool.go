package wire

import (
	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
)

// NameOf returns the name in a tool's definition, or "". The rest of the definition may be broken or missing.
func NameOf(raw []byte) (name string) {
	members, _ := jsonscan.Members(raw, "name")
	_ = json.Unmarshal(members["name"], &name, canonical.Lenient...) // anything but a string is no name
	return name
}
