package wire

import (
	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// NameOf returns the name in a tool's definition, or "".
func NameOf(raw []byte) string {
	var named struct {
		Name string `json:"name"`
	}
	if err := json.Unmarshal(raw, &named, canonical.Lenient...); err != nil {
		return ""
	}
	return named.Name
}
