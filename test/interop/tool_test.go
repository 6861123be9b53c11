//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const (
	servedFile = "testdata/served.json"
	hiddenTool = "hidden"
)

type tool struct {
	Name        string
	InputSchema schema
}

type schema struct {
	Type       any
	Required   []string
	Properties map[string]property
	Header     string `json:"x-mcp-header"`
}

// property is a schema that may also be the bare value true.
type property struct{ schema }

func (p *property) UnmarshalJSON(text []byte) error {
	if string(text) == "true" {
		return nil
	}
	return json.Unmarshal(text, &p.schema)
}

// mirror is an argument that a header repeats.
type mirror struct {
	header   string
	path     []string
	required bool
	// other is a value that the body never has.
	other string
}

func (m mirror) pointer() string {
	return "/inputSchema/properties/" + strings.Join(m.path, "/properties/") + "/x-mcp-header"
}

// toolCall is a tools/call that nothing has spoiled.
type toolCall struct {
	name      string
	arguments map[string]any
	header    http.Header
}

// honestCall returns a valid call with every annotated and every required argument.
func (t tool) honestCall() (toolCall, []mirror) {
	call := toolCall{name: t.Name, header: http.Header{"Mcp-Method": {"tools/call"}, "Mcp-Name": {t.Name}}}
	var mirrors []mirror
	var fill func(object schema, path []string, required bool) map[string]any
	fill = func(object schema, path []string, required bool) map[string]any {
		values := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
			p, path, listed := object.Properties[name], append(slices.Clone(path), name),
				slices.Contains(object.Required, name)
			switch value, other := samples(p.Type); {
			case p.Properties != nil:
				values[name] = fill(p.schema, path, required && listed)
			case p.Header != "":
				values[name] = value
				call.header.Set("Mcp-Param-"+p.Header, fmt.Sprint(value))
				mirrors = append(mirrors, mirror{"Mcp-Param-" + p.Header, path, required && listed, other})
			case listed:
				values[name] = value
			}
		}
		return values
	}
	call.arguments = fill(t.InputSchema, nil, true)
	return call, mirrors
}

func samples(kind any) (value any, other string) {
	switch kind {
	case "integer":
		return 7, "8"
	case "boolean":
		return true, "false"
	}
	return "north", "south"
}

// A lie makes one header of an honest call disagree with the body.
type lie func(toolCall, mirror)

func differing(c toolCall, m mirror) { c.header.Set(m.header, m.other) }
func missing(c toolCall, m mirror)   { c.header.Del(m.header) }
func repeated(c toolCall, m mirror)  { c.header.Add(m.header, m.other) }

func orphan(c toolCall, m mirror) {
	object := c.arguments
	for _, name := range m.path[:len(m.path)-1] {
		object = object[name].(map[string]any)
	}
	delete(object, m.path[len(m.path)-1])
}

func (t tool) lyingCall(tell lie, m mirror) toolCall {
	call, _ := t.honestCall()
	tell(call, m)
	return call
}
