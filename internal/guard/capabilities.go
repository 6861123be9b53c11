package guard

import (
	"hash/maphash"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// withListChanged returns a server's capabilities with tools.listChanged set, unless it has no tools.
// Behind the guard a list changes with the catalog, and the guard tells sessions so, whatever the server does.
func withListChanged(capabilities []byte) (declared []byte, hasTools bool) {
	var all, tools map[string]jsontext.Value
	if json.Unmarshal(capabilities, &all) != nil || json.Unmarshal(all["tools"], &tools) != nil || tools == nil {
		return capabilities, false
	}
	if string(tools["listChanged"]) == "true" {
		return capabilities, true
	}
	options := json.JoinOptions(json.Deterministic(true), jsontext.PreserveRawStrings(true), jsontext.EscapeForJS(true))
	tools["listChanged"] = jsontext.Value("true")
	all["tools"], _ = json.Marshal(tools, options) // both have just been read
	declared, _ = json.Marshal(all, options)
	return declared, true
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

// declare returns the capabilities that the caller gets, and notes whether its session may be told of changes.
func (r *relay) declare(capabilities []byte) []byte {
	declared, hasTools := withListChanged(capabilities)
	if r.request.has(methodInitialize) {
		r.guard.sessions.toolless.set(r.response.Header.Get(wire.SessionHeader), !hasTools)
	} else {
		r.stream.isToolless = !hasTools
		r.scanner.declare = nil // no later result on the stream is that of initialize
	}
	return declared
}

// sessionSet holds hashes of session IDs. The empty ID stands for all callers of a server that gives none.
type sessionSet struct {
	mutex  sync.Mutex
	hashes map[uint64]bool
}

// maxSessionSet bounds the memory, since few clients end their sessions.
const maxSessionSet = 100_000

var sessionSeed = maphash.MakeSeed()

func (s *sessionSet) set(id string, isMember bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !isMember {
		delete(s.hashes, maphash.String(sessionSeed, id))
		return
	}
	if s.hashes == nil || len(s.hashes) == maxSessionSet {
		s.hashes = map[uint64]bool{}
	}
	s.hashes[maphash.String(sessionSeed, id)] = true
}

func (s *sessionSet) has(id string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.hashes[maphash.String(sessionSeed, id)]
}
