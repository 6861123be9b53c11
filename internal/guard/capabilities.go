package guard

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// withListChanged returns a server's capabilities with listChanged set in each topic that they have.
// Behind the guard a list changes with the catalog, and the guard tells sessions so, whatever the server does.
func withListChanged(capabilities []byte) []byte {
	var all map[string]jsontext.Value
	if json.Unmarshal(capabilities, &all) != nil {
		return capabilities
	}
	options := json.JoinOptions(json.Deterministic(true), jsontext.PreserveRawStrings(true), jsontext.EscapeForJS(true))
	for _, topic := range wire.Topics {
		var declared map[string]jsontext.Value
		if json.Unmarshal(all[string(topic)], &declared) != nil || declared == nil ||
			string(declared["listChanged"]) == "true" {
			continue
		}
		declared["listChanged"] = jsontext.Value("true")
		all[string(topic)], _ = json.Marshal(declared, options) // both have just been read
		capabilities, _ = json.Marshal(all, options)
	}
	return capabilities
}

// declaredTopics takes capabilities that withListChanged has returned.
func declaredTopics(capabilities []byte) (declared topics) {
	for _, topic := range wire.Topics {
		if string(jsonscan.Member(capabilities, string(topic), "listChanged")) == "true" {
			declared |= topicsOf(topic)
		}
	}
	return declared
}

// scanCapabilities takes the bytes of result.capabilities, and passes the object on once it has ended.
func (s *scanner) scanCapabilities(p []byte) int {
	length := s.SkipNested(p, resultDepth)
	s.isOtherText = s.IsLost
	s.capabilities = append(s.capabilities, p[:length]...)
	if s.Depth == resultDepth || s.IsLost || len(s.capabilities) > maxLineBytes {
		s.pass(s.declare(s.capabilities))
		s.capabilities = nil
	}
	return length
}

// declare takes the capabilities of a session of HTTP+SSE, whose stream stays with this guard.
func (s *stream) declare(capabilities []byte) []byte {
	capabilities = withListChanged(capabilities)
	s.agreed = declaredTopics(capabilities)
	s.relay.scanner.declare = nil // no later result on the stream is that of initialize
	return capabilities
}
