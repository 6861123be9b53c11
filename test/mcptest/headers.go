package mcptest

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
)

// The mock checks headers with code of its own, so that a fault in the product cannot hide in both.

type definition struct {
	Name        string          `json:"name"`
	InputSchema json.RawMessage `json:"inputSchema"`
}

// find returns the definition that has the name, or nil.
func find(definitions []string, name string) *definition {
	quoted, _ := json.Marshal(name)
	for _, text := range definitions {
		if !strings.Contains(text, string(quoted)) {
			continue // parsing a long list for every call would be slow
		}
		var tool definition
		if json.Unmarshal([]byte(text), &tool) == nil && tool.Name == name {
			return &tool
		}
	}
	return nil
}

// headersAgree compares an argument, and those inside it, with the headers that its schema declares.
func (m *Mock) headersAgree(schema, argument json.RawMessage, header http.Header) bool {
	var declared struct {
		Header     string                     `json:"x-mcp-header"`
		Properties map[string]json.RawMessage `json:"properties"`
	}
	_ = json.Unmarshal(schema, &declared) // a boolean schema declares nothing
	if declared.Header != "" && !m.linesAgree(header.Values("Mcp-Param-"+declared.Header), argument) {
		return false
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(argument, &members) // anything but an object has none
	for name, property := range declared.Properties {
		if !m.headersAgree(property, members[name], header) {
			return false
		}
	}
	return true
}

func (m *Mock) linesAgree(lines []string, argument json.RawMessage) bool {
	switch {
	case len(lines) > 1 && !m.AcceptRepeats:
		return false
	case argument == nil:
		return len(lines) == 0 || m.AcceptOrphans
	case len(lines) == 0:
		return false
	}
	text := string(argument)
	_ = json.Unmarshal(argument, &text) // numbers and booleans stay as they are written
	return decodeHeader(lines[0]) == text
}

func decodeHeader(value string) string {
	encoded, isWrapped := strings.CutPrefix(value, "=?base64?")
	if !isWrapped {
		return value
	}
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, "?="))
	return string(decoded)
}
