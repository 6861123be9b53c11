package guard

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// The errors for a list that is not passed on.
var (
	errUnreadableList = errors.New("the server's list cannot be read, so it cannot be filtered")
	errLongList       = errors.New("the server's list is over the limit of 32 MiB, so it cannot be filtered")
	errNotJSON        = errors.New("the server's reply is not JSON, so it cannot be filtered")
)

// scanner passes JSON-RPC messages on as their bytes arrive, but gives each member of a result that holds items,
// such as result.tools, to a filter.
// It goes by that shape and not by IDs, since the request may have gone through another replica, or an earlier
// connection. A decoder would not do, because it keeps each string whole, and a result can be one string of any size.
type scanner struct {
	out *output
	// newFilter is nil if the scanner only looks for the ID.
	newFilter func(out *output, key string, first byte) (valueFilter, *wire.Kind)
	// shortensTTL keeps result.ttlMs under ten seconds.
	// The server's value says nothing of when the catalog will change.
	shortensTTL bool
	// cutsOtherText ends text that is not JSON before its next brace, or at once inside a result, since a
	// lenient client might find items there. Other such text passes, like the keep-alives of some streams.
	cutsOtherText bool
	// declare rewrites result.capabilities. It is nil unless a message may be the reply to initialize.
	declare func(capabilities []byte) []byte
	// endObject, if set, is called at the end of a message, and at that of each message in a batch.
	endObject func()
	// endResponse, if set, is called at the end of each message that has a result or an error.
	endResponse func(id []byte, ended outcome)
	position
}

// position is where in a message the scanner is.
type position struct {
	// Its depth does not count the array of a batch.
	jsonscan.Cursor
	// lastString is the start of the last string near the top, and key is what it says once a colon has followed it.
	lastString []byte
	key        string
	inResult   bool
	// afterString is true if only white space has followed the last string.
	afterString bool
	// isOtherText is true from the first sign that the message is not JSON.
	isOtherText bool

	// id is the text of the message's ID, which inID says is being read.
	id   []byte
	inID bool

	hasMethod, isBatch bool
	// outcome is empty unless the message is a response.
	outcome outcome

	// inTTL is true in the number at result.ttlMs, and ttlDigits counts what has been passed on of it.
	inTTL     bool
	ttlDigits int

	// capabilities is set while the scanner is in result.capabilities, and holds it back.
	capabilities []byte

	// filter is set while the scanner is in its value. filtered has the kinds that the message has had a filter for.
	filter   valueFilter
	filtered []*wire.Kind
	// contents is the filter of result.contents, which has the last word when the ID is known.
	contents *contentsFilter
	// failure is why the message must not reach the caller. The rest of it is read only to find its ID.
	failure error
}

// maxKeyBytes holds "resource_templates" with every letter escaped.
const maxKeyBytes = 128

// resultDepth is that of the members of a result.
const resultDepth = 2

// endMessage returns the message's ID, and why it must not reach the caller, if so.
func (s *scanner) endMessage() (id []byte, failure error) {
	if s.filter != nil {
		s.filter.close()
		s.fail(errUnreadableList)
	}
	id, failure = bytes.TrimSpace(s.id), s.failure
	s.position = position{lastString: s.lastString[:0]}
	return id, failure
}

func (s *scanner) fail(err error) { s.failure = cmp.Or(s.failure, err) }

func (s *scanner) write(p []byte) {
	start := 0 // of the bytes that have not been passed on
	for i := 0; i < len(p); {
		switch {
		case s.isOtherText && s.cutsOtherText && s.inResult:
			s.pass(p[start:i])
			s.fail(errNotJSON)
			return
		case s.isOtherText && s.cutsOtherText:
			harmless, _, hasBrace := bytes.Cut(p[i:], []byte{'{'})
			s.pass(p[start : i+len(harmless)])
			if hasBrace {
				s.fail(errNotJSON)
			}
			return
		case s.filter != nil:
			i += s.scanFiltered(p[i:])
			start = i
		case s.capabilities != nil:
			i += s.scanCapabilities(p[i:])
			start = i
		case s.Depth > resultDepth:
			i += s.SkipNested(p[i:], resultDepth)
			s.isOtherText = s.IsLost
		case s.InString:
			i += s.scanString(p[i:])
		case s.shortensTTL && s.isExcessTTL(p[i]):
			s.pass(p[start:i])
			i++
			start = i
		case s.declare != nil && p[i] == '{' && s.Depth == resultDepth && s.inResult && s.key == "capabilities":
			s.pass(p[start:i])
			s.scanStructure('{')
			s.capabilities = []byte{'{'}
			i++
			start = i
		case s.key != "" && s.Depth == resultDepth && s.inResult && s.newFilter != nil && p[i] > ' ' && s.beginFilter(p[i]):
			s.pass(p[start:i])
			start = i
		default:
			s.scanStructure(p[i])
			i++
		}
	}
	s.pass(p[start:])
}

func (s *scanner) pass(p []byte) {
	if s.failure == nil {
		s.out.write(p)
	}
}

// beginFilter takes the first byte of a member of the result, and reports whether that needs a filter.
func (s *scanner) beginFilter(first byte) bool {
	filter, kind := s.newFilter(s.out, s.key, first)
	if filter == nil {
		return false
	}
	// Go's JSON decoders lay a second list over the first, which makes new definitions out of admitted ones.
	if slices.Contains(s.filtered, kind) {
		s.fail(errUnreadableList)
	} else {
		s.filtered = append(s.filtered, kind)
	}
	if contents, isOfContents := filter.(*contentsFilter); isOfContents {
		s.contents = contents
	}
	filter.fail(s.failure)
	s.filter, s.key, s.afterString, s.InWord = filter, "", false, true
	return true
}

func (s *scanner) scanFiltered(p []byte) int {
	length, hasEnded := s.filter.write(p)
	s.fail(s.filter.err())
	if hasEnded {
		s.filter.close()
		s.filter = nil
	}
	return length
}

const maxTTLDigits = 4

// isExcessTTL reports whether a byte of result.ttlMs comes after its first four digits, or after its integer part.
func (s *scanner) isExcessTTL(b byte) bool {
	isDigit := '0' <= b && b <= '9'
	if isDigit && s.Depth == resultDepth && s.inResult && s.key == "ttlMs" {
		s.inTTL, s.ttlDigits = true, 0
	}
	s.inTTL = s.inTTL && (isDigit || strings.IndexByte(".eE+-", b) >= 0)
	if !s.inTTL {
		return false
	}
	if !isDigit {
		s.ttlDigits = maxTTLDigits
	}
	s.ttlDigits++
	return s.ttlDigits > maxTTLDigits
}

func (s *scanner) scanStructure(b byte) {
	isInWord := s.InWord
	s.InWord = !jsonscan.MayPrecedeString(b)
	if b == ' ' || b == '\t' || b == '\r' || b == '\n' {
		return
	}
	key := s.key
	s.isOtherText = s.isOutOfPlace(b) || b == '"' && isInWord
	s.key, s.afterString = "", b == '"'
	s.inID = s.inID && b != ',' && b != '}'
	if s.inID {
		s.keepID([]byte{b})
	}
	s.noteOutcome(key, b)
	switch b {
	case '"':
		s.InString, s.lastString = true, append(s.lastString[:0], b)
	case ':':
		s.beginValue()
	case '{':
		s.inResult = s.inResult || s.Depth == 1 && strings.EqualFold(key, "result")
		s.Depth++
	case '[':
		if s.Depth > 0 {
			s.Depth++
		}
		s.isBatch = s.isBatch || s.Depth == 0
	case '}', ']':
		s.leaveContainer()
	}
}

// noteOutcome takes the first byte of a value, and its key.
func (s *scanner) noteOutcome(key string, first byte) {
	switch {
	case key == "result" && s.Depth == 1 && first == '{':
		s.outcome = outcomeOK
	case key == "error" && s.Depth == 1 && first == '{':
		s.outcome = outcomeError
	case key == "isError" && s.Depth == resultDepth && s.inResult && first == 't':
		s.outcome = outcomeToolError
	}
}

func (s *scanner) leaveContainer() {
	s.Depth = max(s.Depth-1, 0)
	s.inResult = s.inResult && s.Depth > 1
	if s.Depth > 0 {
		return
	}
	if s.contents != nil {
		s.fail(s.contents.endResponse(s.id))
	}
	if s.endResponse != nil && s.outcome != "" {
		s.endResponse(s.id, s.outcome)
	}
	if s.endObject != nil {
		s.endObject()
	}
	s.filtered, s.contents, s.outcome = nil, nil, ""
	if s.isBatch && s.failure == nil { // otherwise the ID is that of the error
		s.id = nil
	}
}

// isOutOfPlace reports whether a byte outside a string may mean to a lenient parser what it does not to the scanner.
// Words are let through, since Python writes NaN, and so is a byte order mark.
func (s *scanner) isOutOfPlace(b byte) bool {
	switch {
	case b == ':':
		return !s.afterString
	case b == '"', b == ',', b == '{', b == '}':
		return false
	case b >= utf8.RuneSelf:
		return s.Depth > 0
	}
	return !unicode.IsLetter(rune(b)) && strings.IndexByte(`[]+-.0123456789`, b) < 0
}

// foreignEscape matches a string with an escape that JSON lacks, such as \x74.
var foreignEscape = regexp.MustCompile(`^([^\\]|\\.)*\\[^"\\/bfnrtu]`)

// beginValue is called at a colon.
func (s *scanner) beginValue() {
	// A string that was cut short fails to unquote, and is none of the keys that matter.
	unquoted, err := jsontext.AppendUnquote(make([]byte, 0, maxKeyBytes), s.lastString)
	s.isOtherText = s.isOtherText || err != nil && foreignEscape.Match(s.lastString)
	s.key = string(unquoted)
	s.inID = s.Depth == 1 && s.key == "id" && s.id == nil
	s.hasMethod = s.hasMethod || s.Depth == 1 && s.key == "method"
}

func (s *scanner) scanString(p []byte) int {
	length := s.SkipString(p)
	s.lastString = append(s.lastString, p[:min(length, maxKeyBytes-len(s.lastString))]...)
	s.keepID(p[:length])
	return length
}

func (s *scanner) keepID(p []byte) {
	if s.inID {
		s.id = append(s.id, p[:min(len(p), inbound.MaxFieldBytes-len(s.id))]...)
	}
}
