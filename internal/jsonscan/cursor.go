// Package jsonscan finds where JSON values end by their strings and brackets alone, and checks nothing else.
// So one broken value does not spoil its neighbours.
package jsonscan

import (
	"bytes"
	"encoding/binary"
)

// Cursor follows the strings and brackets of JSON that comes in pieces. It keeps nothing.
// Every byte of every result passes here, so it is written for speed.
type Cursor struct {
	Depth    int
	InString bool
	// IsLost is true if SkipNested has stopped at a comment, a single quote, or a double quote inside a word.
	// A lenient parser may see other strings and brackets from there on.
	IsLost bool
	// InWord is true unless a string may start at the next byte.
	InWord bool

	isEscaped bool
}

// SkipString returns how many bytes belong to the string, with its closing quote.
func (c *Cursor) SkipString(p []byte) int {
	for from := 0; ; {
		end := len(p)
		if quote := bytes.IndexByte(p[from:], '"'); quote >= 0 {
			end = from + quote
		}
		backslashes := end - len(bytes.TrimRight(p[:end], `\`))
		isEscaped := (backslashes%2 == 1) != (c.isEscaped && backslashes == end)
		switch {
		case end == len(p):
			c.isEscaped = isEscaped
			return end
		case !isEscaped:
			c.InString, c.isEscaped, c.InWord = false, false, true
			return end + 1
		}
		from = skipEscapedQuotes(p, end+1)
	}
}

// skipEscapedQuotes goes through JSON inside a string eight bytes at a time.
// It stops before a quote that does not follow exactly one backslash.
func skipEscapedQuotes(p []byte, at int) int {
	for ; at >= 2 && at+8 <= len(p); at += 8 {
		window := p[at-2 : at+8]
		quotes := matches(wordAt(window[2:]), '"')
		escaped := matches(wordAt(window[1:]), '\\') &^ matches(wordAt(window), '\\')
		if quotes&^escaped != 0 {
			break
		}
	}
	return at
}

// wordAt returns eight bytes as one word.
func wordAt(p []byte) uint64 { return binary.LittleEndian.Uint64(p) }

const ones, lowBits, highBits = 0x0101010101010101, 0x7f * ones, 0x80 * ones

// matches has the high bit set in each byte of a word that is b, which must be ASCII.
func matches(word, b uint64) uint64 { return ^(((word&lowBits ^ ones*b) + lowBits) | word) & highBits }

// SkipNested returns how many bytes it takes until the depth has fallen to floor, or else the length of p.
// It also returns when the cursor gets lost.
func (c *Cursor) SkipNested(p []byte, floor int) (at int) {
	for c.IsLost = false; at < len(p) && c.Depth > floor && !c.IsLost; {
		if c.InString {
			at += c.SkipString(p[at:])
		}
		at += c.skipBlocks(p[at:], floor)
		at += c.skipBytes(p[at:], floor)
	}
	return at
}

// SkipToEnd is SkipNested down to the depth of zero, for a caller to whom lenient parsers do not matter.
func (c *Cursor) SkipToEnd(p []byte) (at int) {
	for at < len(p) && c.Depth > 0 {
		at += c.SkipNested(p[at:], 0)
	}
	return at
}

// skipBytes stops at the start of a string.
func (c *Cursor) skipBytes(p []byte, floor int) (at int) {
	for ; at < len(p) && c.Depth > floor && !c.InString && !c.IsLost; at++ {
		switch p[at] {
		case '"':
			c.InString, c.IsLost = true, c.InWord
		case '{', '[':
			c.Depth++
		case '}', ']':
			c.Depth--
		case '/', '#', '\'':
			c.IsLost = true
		}
		c.InWord = !MayPrecedeString(p[at])
	}
	return at
}

// MayPrecedeString reports whether JSON allows a string right after a byte.
func MayPrecedeString(b byte) bool {
	switch b {
	case '{', '[', ',', ':', ' ', '\t', '\r', '\n':
		return true
	}
	return false
}
