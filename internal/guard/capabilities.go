package guard

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// withListChanged returns a server's capabilities with tools.listChanged set, unless it has no tools.
// Behind the guard a list changes with the catalog, and the guard tells sessions so, whatever the server does.
func withListChanged(capabilities []byte) []byte {
	var all, tools map[string]jsontext.Value
	if json.Unmarshal(capabilities, &all) != nil || json.Unmarshal(all["tools"], &tools) != nil || tools == nil ||
		string(tools["listChanged"]) == "true" {
		return capabilities
	}
	options := json.JoinOptions(json.Deterministic(true), jsontext.PreserveRawStrings(true), jsontext.EscapeForJS(true))
	tools["listChanged"] = jsontext.Value("true")
	all["tools"], _ = json.Marshal(tools, options) // both have just been read
	declared, _ := json.Marshal(all, options)
	return declared
}

// scanCapabilities takes the bytes of result.capabilities, and passes the object on once it has ended.
func (s *scanner) scanCapabilities(p []byte) int {
	length := s.SkipNested(p, resultDepth)
	s.isOtherText = s.IsLost
	s.capabilities = append(s.capabilities, p[:length]...)
	if s.Depth == resultDepth || s.IsLost || len(s.capabilities) > maxLineBytes {
		s.pass(withListChanged(s.capabilities))
		s.capabilities = nil
	}
	return length
}
