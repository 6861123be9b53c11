package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
)

// HashContents returns the contents of a resources/read with a digest and a size in place of each text and blob.
// Both are those of the file, so a blob is decoded first.
func HashContents(contents []byte) []byte {
	var h ContentsHasher
	if _, hasEnded := h.Scan(contents); !hasEnded {
		return contents
	}
	return h.Hashed
}

// ContentsHasher is HashContents for an array that comes in pieces. It keeps no text, so a view may have any size.
type ContentsHasher struct {
	// Hashed is valid JSON only if the array is, apart from the insides of the hashed strings.
	Hashed []byte

	cursor jsonscan.Cursor
	// keyAt is where in Hashed the last string begins, and partsEnd where the last whole part ends.
	keyAt, partsEnd int
	// body is set inside a string that is being hashed.
	body *stringHasher
}

// memberDepth is that of the members of the array's elements.
const memberDepth = 2

// Scan takes the array from its opening bracket on, and returns how much of p belongs to it.
func (h *ContentsHasher) Scan(p []byte) (length int, hasEnded bool) {
	for length < len(p) && !hasEnded {
		rest := p[length:]
		if h.cursor.InString {
			length += h.scanString(rest)
			continue
		}
		length++
		switch rest[0] {
		case '"':
			h.beginString()
			continue
		case '{', '[':
			h.cursor.Depth++
		case '}', ']':
			h.cursor.Depth--
		}
		h.Hashed = append(h.Hashed, rest[0])
		if rest[0] == '}' && h.cursor.Depth == memberDepth-1 {
			h.partsEnd = len(h.Hashed)
		}
		hasEnded = h.cursor.Depth <= 0
	}
	return length, hasEnded
}

// Forget drops what has been hashed, for a caller that only needs to find the end.
func (h *ContentsHasher) Forget() { h.Hashed, h.keyAt, h.partsEnd = h.Hashed[:0], 0, 0 }

// CutParts returns the parts that have ended, as an array, and leaves one empty part in their place.
func (h *ContentsHasher) CutParts() []byte {
	const placeholder = "[{}"
	if h.partsEnd <= len(placeholder) {
		return []byte("[]")
	}
	parts := append(bytes.Clone(h.Hashed[:h.partsEnd]), ']')
	h.Hashed = append([]byte(placeholder), h.Hashed[h.partsEnd:]...)
	h.keyAt = max(h.keyAt-h.partsEnd, 0) + len(placeholder)
	h.partsEnd = len(placeholder)
	return parts
}

func (h *ContentsHasher) beginString() {
	h.cursor.InString = true
	quotedKey, isValue := bytes.CutSuffix(bytes.TrimSpace(h.Hashed[h.keyAt:]), []byte(":"))
	if isValue && h.cursor.Depth == memberDepth {
		if key := TextAt(quotedKey); key == "text" || key == "blob" {
			h.body = &stringHasher{sum: sha256.New(), isBase64: key == "blob"}
			return
		}
	}
	h.keyAt = len(h.Hashed)
	h.Hashed = append(h.Hashed, '"')
}

func (h *ContentsHasher) scanString(p []byte) int {
	length := h.cursor.SkipString(p)
	switch {
	case h.body == nil:
		h.Hashed = append(h.Hashed, p[:length]...)
	case h.cursor.InString:
		h.body.write(p[:length])
	default:
		h.body.write(p[:length-1])
		h.body.endEscapes()
		h.body.endGroup()
		h.Hashed = fmt.Appendf(h.Hashed, `{"bytes":%d,"digest":"sha256:%x"}`, h.body.size, h.body.sum.Sum(nil))
		h.body = nil
	}
	return length
}

// stringHasher hashes what a JSON string says, however it is escaped and cut into pieces.
type stringHasher struct {
	sum  hash.Hash
	size int
	// escapes holds the last one, or the last two if the first begins a surrogate pair.
	escapes []byte
	// lastAt is where in escapes the last one begins.
	lastAt          int
	quoted, decoded []byte

	isBase64 bool
	// group holds the characters of a blob that make no three bytes yet.
	group []byte
}

func (s *stringHasher) write(p []byte) {
	for len(p) > 0 {
		if s.isInEscape() {
			s.escapes, p = append(s.escapes, p[0]), p[1:]
			continue
		}
		if p[0] == '\\' {
			if !isHighSurrogate(s.escapes[s.lastAt:]) || len(s.escapes) > maxEscapeBytes {
				s.endEscapes()
			}
			s.lastAt = len(s.escapes)
			s.escapes, p = append(s.escapes, p[0]), p[1:]
			continue
		}
		s.endEscapes()
		plain, _, _ := bytes.Cut(p, []byte{'\\'})
		s.add(plain)
		p = p[len(plain):]
	}
}

const maxEscapeBytes = 64

func (s *stringHasher) isInEscape() bool {
	last := s.escapes[s.lastAt:]
	return len(last) == 1 || len(last) > 1 && last[1] == 'u' && len(last) < len(`\u0000`)
}

func isHighSurrogate(escape []byte) bool {
	return len(escape) == len(`\u0000`) && escape[2]|0x20 == 'd' && strings.IndexByte("89abAB", escape[3]) >= 0
}

func (s *stringHasher) endEscapes() {
	if len(s.escapes) == 0 {
		return
	}
	s.quoted = append(append(append(s.quoted[:0], '"'), s.escapes...), '"')
	var err error
	if s.decoded, err = jsontext.AppendUnquote(s.decoded[:0], s.quoted); err != nil {
		// Parsers disagree on such an escape, so it must not hash like any text. No UTF-8 has this byte.
		s.decoded = append(append(s.decoded[:0], 0xff), bytes.ToLower(s.escapes)...)
	}
	s.add(s.decoded)
	s.escapes, s.lastAt = s.escapes[:0], 0
}

func (s *stringHasher) add(text []byte) {
	if !s.isBase64 {
		s.addBytes(text)
		return
	}
	for _, character := range text {
		if character != '\r' && character != '\n' {
			s.group = append(s.group, character)
		}
		if len(s.group) == 4 {
			s.endGroup()
		}
	}
}

func (s *stringHasher) endGroup() {
	var decoded [3]byte
	length, err := base64.RawStdEncoding.Decode(decoded[:], bytes.TrimRight(s.group, "="))
	if err != nil {
		_, _ = s.sum.Write(s.group) // without adding to the size, so that it hashes like no valid blob
	}
	s.addBytes(decoded[:length])
	s.group = s.group[:0]
}

func (s *stringHasher) addBytes(p []byte) {
	_, _ = s.sum.Write(p) // writing to a hash cannot fail
	s.size += len(p)
}
