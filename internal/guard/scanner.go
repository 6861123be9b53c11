package guard

import (
	"bytes"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxListBytes is the operator's limit for a whole listing.
const maxListBytes = 32 << 20

// listScanner passes JSON-RPC messages on as their bytes arrive, and holds back only the array result.tools,
// which it has filtered. It goes by that shape and not by IDs, since the request may have gone through another replica,
// or an earlier connection. A decoder would not do, because it keeps each string whole,
// and a result can be one string of any size.
type listScanner struct {
	out    io.Writer
	filter func(tools []byte) ([]byte, error)
	// isAudit passes on what would otherwise be errUnreadableList.
	isAudit bool
	// shortensTTL keeps result.ttlMs under ten seconds.
	// The server's value says nothing of when the catalog will change.
	shortensTTL bool
	position
}

// position is where in a message the scanner is.
type position struct {
	// depth counts the open objects and arrays, but not the array of a batch.
	depth               int
	inString, isEscaped bool
	// lastString is the start of the last string near the top, and key is what it says once a colon has followed it.
	lastString []byte
	key        string
	inResult   bool

	// inTTL holds in the number at result.ttlMs, and ttlDigits counts what has been passed on of it.
	inTTL     bool
	ttlDigits int

	// hasList is set once the message has had a list.
	hasList   bool
	isHolding bool
	held      []byte
}

// maxKeyBytes holds "result" with every letter escaped.
const maxKeyBytes = 40

// endMessage fails if the message ends in the middle of a list.
func (s *listScanner) endMessage() error {
	if s.isHolding && !s.isAudit {
		return errUnreadableList
	}
	_, err := s.out.Write(s.held)
	s.position = position{lastString: s.lastString[:0]}
	return err
}

func (s *listScanner) write(p []byte) error {
	start := 0 // of the bytes that have been neither passed on nor held
	for i := 0; i < len(p); i++ {
		if s.inString {
			i += s.scanString(p[i:]) - 1
			continue
		}
		if s.shortensTTL && s.isExcessTTL(p[i]) {
			if _, err := s.out.Write(p[start:i]); err != nil {
				return err
			}
			start = i + 1
			continue
		}
		wasHolding := s.isHolding
		s.scanStructure(p[i])
		switch {
		case s.isHolding && !wasHolding:
			// Go's JSON decoders lay a second list over the first, which makes new definitions out of admitted ones.
			if s.hasList && !s.isAudit {
				return errUnreadableList
			}
			s.hasList = true
			if _, err := s.out.Write(p[start:i]); err != nil {
				return err
			}
			start = i
		case wasHolding && !s.isHolding:
			if err := s.release(p[start : i+1]); err != nil {
				return err
			}
			start = i + 1
		}
	}
	if s.isHolding {
		return s.hold(p[start:])
	}
	_, err := s.out.Write(p[start:])
	return err
}

// writeAsOneLine is write for JSON that a client may read as an event stream. Without line breaks, it holds no event.
func (s *listScanner) writeAsOneLine(p []byte) error {
	p = bytes.ReplaceAll(p, []byte{'\n'}, []byte{' '})
	return s.write(bytes.ReplaceAll(p, []byte{'\r'}, []byte{' '}))
}

const maxTTLDigits = 4

// isExcessTTL reports whether a byte of result.ttlMs comes after its first four digits, or after its integer part.
func (s *listScanner) isExcessTTL(b byte) bool {
	isDigit := '0' <= b && b <= '9'
	if isDigit && s.depth == 2 && s.inResult && s.key == "ttlMs" {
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

func (s *listScanner) scanStructure(b byte) {
	key := s.key
	switch b {
	case ' ', '\t', '\r', '\n':
		return
	case '"':
		s.inString, s.lastString = true, append(s.lastString[:0], b)
	case ':':
		if s.depth <= 2 {
			unquoted, _ := jsontext.AppendUnquote(nil, s.lastString) // one that was cut short is no key of ours
			s.key = string(unquoted)
			return
		}
	case '{':
		s.inResult = s.inResult || s.depth == 1 && strings.EqualFold(key, "result")
		s.depth++
	case '[':
		s.isHolding = s.isHolding || s.depth == 2 && s.inResult && strings.EqualFold(key, "tools")
		if s.depth > 0 {
			s.depth++
		}
	case '}', ']':
		s.depth = max(s.depth-1, 0)
		s.isHolding = s.isHolding && s.depth > 2
		s.inResult = s.inResult && s.depth > 1
		s.hasList = s.hasList && s.depth > 0
	}
	s.key = ""
}

// scanString returns how many bytes belong to the string, with its closing quote.
func (s *listScanner) scanString(p []byte) (length int) {
	for s.inString && length < len(p) {
		text, _, hasQuote := bytes.Cut(p[length:], []byte{'"'})
		backslashes := len(text) - len(bytes.TrimRight(text, `\`))
		s.isEscaped = (backslashes%2 == 1) != (s.isEscaped && backslashes == len(text))
		length += len(text)
		if hasQuote {
			length++
			s.inString, s.isEscaped = s.isEscaped, false
		}
	}
	if s.depth <= 2 {
		s.lastString = append(s.lastString, p[:min(length, maxKeyBytes-len(s.lastString))]...)
	}
	return length
}

func (s *listScanner) hold(p []byte) error {
	if len(s.held)+len(p) > maxListBytes && !s.isAudit {
		return errUnreadableList
	}
	s.held = append(s.held, p...)
	return nil
}

// release filters the array that ends with last.
func (s *listScanner) release(last []byte) error {
	tools := last
	if s.held != nil {
		if err := s.hold(last); err != nil {
			return err
		}
		tools, s.held = s.held, nil
	}
	filtered, err := s.filter(tools)
	if err != nil {
		return err
	}
	_, err = s.out.Write(filtered)
	return err
}
